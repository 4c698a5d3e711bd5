"""Seeded OTLP requests with awkward names, units and attributes, all of which Prometheus takes."""

import random

from harness import otlp

START = 1_700_000_000_000
SPAN_MS = 400_000
NAMES = [
    *("http.server.duration", "a..b", "a__b", "9lives", "_lead", "trail_", "x:y", "dash-ed/sl ash"),
    *("größe", "seen.total", "total.seen", "sent_bytes", "bytes.sent", "up.seconds_total"),
    *("use.ratio", "io_per_second", "Camel.Case", "dot."),
]
UNITS = [
    *("", "", "s", "ms", "By", "KiBy", "TiBy", "1", "%", "By/s", "1/s", "/h", "m/s", "{request}"),
    *("{packet}/s", "By/{op}", "widgets", "km.h", "m/s2", "Cel", " s ", "µs", "a-", "bytes"),
]
KEYS = [
    *(
        "http.method",
        "http_method",
        "http-method",
        "Up",
        "9th",
        "_one",
        "__two",
        "__both__",
        "a..b",
    ),
    *("a__b", "größe", "job", "instance", "host.name", "service.name", "a:b", "otel_scope_name"),
]
VALUES = [
    *("GET", "x", "", 'é\n"', True, False, 0, -42, 1.5, 1e21, 1e-7, 100.0, b"\x00\xff", None),
    *(["a", 1, 2.5, True, None], {"b": "<&>", "a": [{}]}),
]
SCOPES = [
    {},
    {"name": "lib", "version": "1.0"},
    {"name": "other", "attributes": otlp.attributes({"is.on": True, "name": "hidden"})},
]


def some_attributes(chance, most):
    return {key: chance.choice(VALUES) for key in chance.sample(KEYS, chance.randint(0, most))}


def exemplars(chance, time):
    ids = {"traceId": chance.randbytes(16).hex(), "spanId": chance.randbytes(8).hex()}
    one = {
        "timeUnixNano": str(time * 10**6 - 1),
        "filteredAttributes": otlp.attributes({"user.id": "u" * chance.choice([3, 100])}),
        **chance.choice([{"asDouble": chance.uniform(-1, 20)}, {"asInt": "7"}]),
        **chance.choice([ids, {}]),
    }
    return chance.choice([[], [one]])


def counts(chance, length, choices=(0, 0, 1, 5, 300)):
    return [chance.choice(choices) for _ in range(length)]


def contents(chance, kind):
    total = {"sum": chance.uniform(0, 100)}
    if kind == "summary":
        listed = [{"quantile": q, "value": chance.random()} for q in (0.0, 0.5, 0.999, 1.0)]
        return {"count": "9", **total, "quantileValues": listed[: chance.randint(0, 4)]}
    if kind == "histogram":
        bounds = sorted(chance.sample([-1.0, 0.0, 1e-7, 0.25, 5.0, 1e21], chance.randint(0, 5)))
        filled = counts(chance, len(bounds) + 1)
        buckets = {"bucketCounts": filled, "explicitBounds": bounds}
        return {"count": sum(filled), **chance.choice([total, total, {}]), **buckets}
    if kind == "exponentialHistogram":
        scale = chance.choice([-4, 0, 3, 8, 9, 11, 20])
        # When Prometheus 3.12 lowers a scale, it misplaces the counts that follow an empty bucket.
        choices = (1, 5, 300) if scale > 8 else (0, 0, 1, 5, 300)
        sides = {
            side: {"offset": chance.randint(-9, 9), "bucketCounts": counts(chance, length, choices)}
            for side, length in (("positive", chance.randint(0, 12)), ("negative", 3))
        }
        zero = chance.randint(0, 2)
        count = zero + sum(sum(side["bucketCounts"]) for side in sides.values())
        return {"count": count, **total, "scale": scale, "zeroCount": zero, **sides}
    return chance.choice([{"asDouble": chance.uniform(0, 9)}, {"asInt": str(2**53 + 2)}])


def some_metric(chance, serial):
    kind = chance.choice(
        ["gauge", "sum", "counter", "histogram", "exponentialHistogram", "summary"]
    )
    of = {**some_attributes(chance, 4), "serial": serial}
    points = []
    for time in sorted(chance.sample(range(START, START + SPAN_MS, 1000), 2)):
        point = otlp.point(time, START - 5000, of, **contents(chance, kind))
        point["timeUnixNano"] = str(time * 10**6 + chance.randrange(10**6))
        if kind != "summary":
            point["exemplars"] = exemplars(chance, time)
        points.append(point)
    if chance.random() < 0.1:
        points[1]["flags"] = 1  # No recorded value.
    metric = otlp.metric(chance.choice(NAMES), kind, points)
    return {**metric, "unit": chance.choice(UNITS), "description": "Generated."}


def requests(seed, count):
    chance = random.Random(seed)
    serials = iter(range(10**6))
    for number in range(count):
        identity = {
            "service.name": "shop",
            "service.namespace": "prod",
            "service.instance.id": f"pod-{number}",
        }
        described = some_attributes(chance, 3)
        described |= {key: value for key, value in identity.items() if chance.random() < 0.7}
        if chance.random() < 0.8 or "service.instance.id" not in described:
            described["number"] = number
        scopes = [
            {
                "scope": scope,
                "schemaUrl": chance.choice(["", "urn:schema"]),
                "metrics": [some_metric(chance, next(serials)) for _ in range(5)],
            }
            for scope in chance.sample(SCOPES, 2)
        ]
        resource = {"attributes": otlp.attributes(described)}
        yield {"resourceMetrics": [{"resource": resource, "scopeMetrics": scopes}]}
