"""Deltas give the rates of their cumulative twins, however they arrive and are read."""

import json
import random

import pytest

from grpc_client import Client, floats, pairs
from harness import otlp, wire
from support import DAY, HOUR, MINUTE, NOW, flush, key, run_millrace, stored, wait_until

MIDNIGHT = NOW // DAY * DAY - DAY
BEGIN = MIDNIGHT - 2 * HOUR + 7_000
KINDS = "counter", "sum", "histogram", "exponentialHistogram"


def contents(kind, small, large):
    if kind in ("counter", "sum"):
        return {"asInt": small + large if kind == "counter" else small - large}
    totals = {"count": small + large, "sum": 1.5 * small + 3 * large}
    if kind == "histogram":
        return {**totals, "bucketCounts": [small, large], "explicitBounds": [2]}
    return {**totals, "scale": 0, "positive": {"bucketCounts": [small, large]}}


def twins(minutes):
    """A request for each minute, with each kind of metric as a delta and as a total."""
    chance, totals, requests = random.Random(1), (0, 0), []
    for minute in range(minutes):
        time, change = BEGIN + minute * MINUTE, (chance.randint(0, 9), chance.randint(0, 9))
        totals = totals[0] + change[0], totals[1] + change[1]
        metrics = []
        for kind in KINDS:
            delta = otlp.point(time, time - MINUTE, {"sent": "delta"}, **contents(kind, *change))
            total = otlp.point(time, 0, {"sent": "total"}, **contents(kind, *totals))
            metrics.append(otlp.metric(kind, kind, [delta], otlp.DELTA))
            metrics.append(otlp.metric(kind, kind, [total]))
        requests.append(otlp.request(*metrics))
    return requests


def send_all(server, requests):
    for request in requests:
        reply = otlp.send(server, request)
        assert (reply.status, reply.body) == (200, b"")


def deltas(name, *changes, length=MINUTE):
    points = [otlp.point(time, time - length, asInt=change) for time, change in changes]
    return otlp.request(otlp.metric(name, "counter", points, otlp.DELTA))


def over(server, query, start, end, step=MINUTE, **more):
    span = {"start": start / 1000, "end": end / 1000, "step": step / 1000}
    answer = server.api("query_range", query=query, **span, **more)
    assert answer["status"] == "success" and "warnings" not in answer, answer
    return answer["data"]


def values(server, query, start, end=None, step=MINUTE):
    result = over(server, query, start, end or start, step)["result"]
    return [float(value) for one in result for _, value in one["values"]]


def assert_twins_agree(server):
    for query in [
        "rate(counter_total{%s}[5m])",
        "increase(counter_total{%s}[1h])",
        "irate(counter_total{%s}[5m])",
        "sum{%s}",
        "delta(sum{%s}[10m])",
        "increase(histogram_bucket{%s}[10m])",
        "increase(histogram_sum{%s}[10m])",
        "histogram_count(increase(exponentialHistogram{%s}[10m]))",
        "histogram_quantile(0.7, rate(exponentialHistogram{%s}[10m]))",
    ]:
        # No window starts just after midnight: a total near zero limits the extrapolation.
        for start, end in [
            (MIDNIGHT - 50 * MINUTE, MIDNIGHT + 4 * MINUTE),
            (MIDNIGHT + 90 * MINUTE, None),
        ]:
            delta, total = (
                values(server, query % f'sent="{how}"', start, end) for how in ("delta", "total")
            )
            assert total and delta == pytest.approx(total), query


def test_any_order_repeats_and_crashes_give_the_same_answers(start):
    requests = twins(240)
    orderly, troubled = (
        start("--grpc.listen-address=127.0.0.1:0", "--label=n=1") for _ in range(2)
    )
    send_all(orderly, requests)
    shuffled = requests + requests[::7]
    random.Random(2).shuffle(shuffled)
    send_all(troubled, shuffled[:100])
    flush(troubled)
    send_all(troubled, shuffled[100:200])
    troubled.kill()
    troubled.start()
    send_all(troubled, shuffled[200:])

    def every_read(server):
        selector = '{__name__=~".+"}'
        thanos = [
            (pairs(one), floats(one)) for one in Client(server).series([("__name__", "=", "sum")])
        ]
        return [
            over(server, selector, BEGIN - HOUR, BEGIN + 5 * HOUR),
            over(server, "rate(counter_total[5m])", BEGIN - HOUR, BEGIN + 5 * HOUR),
            server.api("series", **{"match[]": selector}),
            server.api("labels"),
            stored(server),
            thanos,
        ]

    for server in (orderly, troubled):
        assert_twins_agree(server)
    assert every_read(orderly) == every_read(troubled)
    assert "__delta__" not in repr(every_read(orderly))
    read = stored(orderly)
    assert set(read[key("sum", sent="delta")]) >= set(read[key("sum", sent="total")])


def test_a_lone_delta_counts_in_full(server):
    send_all(server, [deltas("errors", (BEGIN, 5), (BEGIN + 30 * MINUTE, 2))])
    assert values(server, "increase(errors_total[5m])", BEGIN + 2 * MINUTE) == pytest.approx(
        [5], rel=0.06
    )
    assert values(server, "increase(errors_total[2h])", BEGIN + HOUR) == pytest.approx(
        [7], rel=0.02
    )


def test_a_sum_that_may_fall_keeps_its_level_while_it_is_idle(server):
    change = otlp.point(BEGIN, BEGIN - MINUTE, {"sent": "delta"}, asInt=5)
    levels = [
        otlp.point(BEGIN + i * MINUTE, 0, {"sent": "total"}, asInt=5 * (i >= 0))
        for i in range(-15, 15)
    ]
    sums = otlp.metric("queue", "sum", [change], otlp.DELTA), otlp.metric("queue", "sum", levels)
    send_all(server, [otlp.request(*sums)])
    for query, at in [("delta(%s[5m])", 0), ("delta(%s[5m])", 8), ("deriv(%s[5m])", 0), ("%s", 10)]:
        delta, total = (
            values(server, query % f'queue{{sent="{how}"}}', BEGIN + at * MINUTE)
            for how in ("delta", "total")
        )
        assert total and delta == pytest.approx(total), query


@pytest.mark.parametrize("differs_in", ["resource", "scope"])
def test_two_senders_with_equal_labels_and_times_both_count(server, differs_in):
    def request(name, small, large):
        points = {
            k: [otlp.point(BEGIN, BEGIN - MINUTE, **contents(k, small, large))] for k in KINDS
        }
        host = name if differs_in == "resource" else "same"
        made = otlp.request(
            *(otlp.metric(kind, kind, points[kind], otlp.DELTA) for kind in KINDS),
            resource={"service.name": "shop", "host.name": host},
        )
        if differs_in == "scope":
            made["resourceMetrics"][0]["scopeMetrics"][0]["scope"] = {"name": name}
        return made

    requests = [request("a", 1, 0), request("b", 20, 10)]
    send_all(server, requests)
    flush(server)
    assert otlp.send(server, requests[0], "json").status == 200  # A repeat is not a third sender.
    for query, total in {
        "counter_total": 31,
        "sum": 11,
        'histogram_bucket{le="2"}': 21,
        "histogram_count(exponentialHistogram)": 31,
    }.items():
        assert values(server, query, BEGIN) == [total], query
    assert "__delta" not in repr([stored(server), server.api("labels")])


@pytest.mark.parametrize("busy", [0.05, 0.5])
def test_rates_are_not_too_low_when_idle_intervals_are_left_out(server, busy):
    chance, begin = random.Random(4), MIDNIGHT - 12 * HOUR
    sent = [(begin + i * MINUTE, 3) for i in range(600) if chance.random() < busy]
    send_all(server, [deltas("errors", *sent)])
    for window in ("2m", "5m", "15m"):
        query = f"rate(errors_total[{window}])"
        rates = values(server, query, begin - HOUR + 1000, begin + 11 * HOUR, 20_000)
        assert 20 * sum(rates) == pytest.approx(3 * len(sent), rel=0.03), window


@pytest.mark.parametrize("apart", [False, True])
def test_two_libraries_with_one_metric_both_count(start, tmp_path, apart):
    (tmp_path / "config.yml").write_text(json.dumps({"otlp": {"promote_scope_metadata": apart}}))
    server = start(f"--config.file={tmp_path}/config.yml")

    def scope(name, small, large):
        metrics = []
        for kind in KINDS:
            own = contents(kind, small, large)
            points = [otlp.point(BEGIN, BEGIN - MINUTE, of, **own) for of in ({}, {"by": name})]
            metrics.append({**otlp.metric(kind, kind, points, otlp.DELTA), "description": name})
        metrics.append(otlp.metric("level", "gauge", [otlp.point(BEGIN, asInt=1)]))
        return {"scope": {"name": name}, "metrics": metrics}

    scopes = [scope("a", 1, 0), scope("b", 20, 10), scope("c", 300, 100)]
    send_all(server, [{"resourceMetrics": [{"scopeMetrics": scopes}]}] * 2)
    for query, total in {
        "counter_total{%s}": 431,
        "sum{%s}": 211,
        'histogram_bucket{le="2",%s}': 321,
        "histogram_count(exponentialHistogram{%s})": 431,
    }.items():
        for matcher in ('by=""', 'by!=""'):
            assert sum(values(server, query % matcher, BEGIN)) == total, (query, matcher)
    assert set(values(server, "level", BEGIN)) == {1}


def test_deltas_of_two_libraries_that_cannot_be_added_are_reported(server):
    points = {k: otlp.point(BEGIN, BEGIN - MINUTE, **contents(k, 1, 0)) for k in KINDS}
    number = otlp.metric("x_total", "counter", [points["counter"]], otlp.DELTA)
    native = otlp.metric("x_total", KINDS[3], [points[KINDS[3]]], otlp.DELTA)
    scopes = [{"metrics": [number]}, {"metrics": [native]}]
    reply = otlp.send(server, {"resourceMetrics": [{"scopeMetrics": scopes}]})
    assert reply.status == 200 and b"the deltas of two scopes cannot be added" in reply.body


@pytest.mark.parametrize("kind", ["histogram", "exponentialHistogram"])
def test_a_sum_that_is_not_finite_does_not_spoil_the_day(server, kind):
    points = [
        otlp.point(BEGIN + i * MINUTE, **{**contents(kind, 1, 0), "sum": float(text)})
        for i, text in enumerate(["1", "nan", "inf", "2"])
    ]
    reply = otlp.send(server, otlp.request(otlp.metric("x", kind, points, otlp.DELTA)))
    assert reply.body.count(b"the sum of a delta must be a finite number") == 2
    assert values(server, "x_sum or histogram_sum(x)", BEGIN + 3 * MINUTE) == [3]


def test_a_delta_within_a_millisecond_does_not_replace_the_one_before(server):
    send_all(server, [deltas("jobs", (BEGIN, 5)), deltas("jobs", (BEGIN, 2), length=0)])
    assert values(server, "jobs_total", BEGIN + 1000) == [7]


def test_long_ranges_over_blocks_add_the_deltas_up(server):
    first = MIDNIGHT - 6 * DAY
    send_all(server, [deltas("steady", *((first + i * MINUTE, 3) for i in range(1, 6 * 1440)))])
    flush(server)
    days = first + 2 * DAY + 6 * HOUR, first + 5 * DAY + 6 * HOUR, DAY
    assert values(server, "increase(steady_total[1d])", *days) == pytest.approx([3 * 1440] * 4)
    assert values(server, "max_over_time(steady_total[1d])", *days) == [3 * 1440] * 4
    assert values(server, "steady_total", *days) == [3 * 360] * 4


def test_the_result_cache_follows_late_and_deleted_deltas(server):
    chance, reused = random.Random(3), 0
    queries = ["late_total", "increase(late_total[10m])"]
    span = MIDNIGHT - HOUR, MIDNIGHT + HOUR
    # The first lies after the range, and still puts samples into it.
    times = [
        span[1] + 2 * MINUTE,
        *(MIDNIGHT + chance.randint(-100, 80) * MINUTE for _ in range(40)),
    ]
    for number, time in enumerate([None, *times]):
        if number % 10 == 9:
            target = f"/api/v1/admin/tsdb/delete_series?match[]=late_total&start={time // 1000}"
            assert server.request("POST", f"{target}&end={time // 1000 + 900}").status == 204
        elif time:
            send_all(server, [deltas("late", (time, number))])
        for query in queries:
            cached = over(server, query, *span, stats="true")
            assert cached["result"] == over(server, query, *span, nocache="true")["result"], number
            reused += cached["stats"]["cache"]["stepsFromCache"]
    assert reused > 1000


@pytest.mark.parametrize("way", ["remote read", "export"])
def test_a_copy_has_the_deltas_and_fills_a_gap(start, way):
    requests = twins(240)
    del requests[20:50]  # Start times decide the samples around this pause.
    whole, lacking = start(), start()
    send_all(whole, requests)
    send_all(lacking, requests[:60] + requests[100:])
    if way == "export":
        exported = whole.request("GET", '/api/v1/export?match[]={__name__=~".%2B"}').body
        assert lacking.request("POST", "/api/v1/import", exported).status == 200
    else:
        done = run_millrace(
            "import", f"--url=http://{lacking.address}", f"--from=http://{whole.address}"
        )
        assert done.returncode == 0, done.stderr
    assert stored(lacking) == stored(whole)


def test_peers_that_each_got_half_of_the_deltas_agree(start):
    requests = twins(60)
    del requests[20:40]  # Start times decide the samples around this pause.
    whole, odd, even = start(), start(), start()
    send_all(whole, requests)
    send_all(odd, requests[1::2])
    send_all(even, requests[::2])
    for node in (odd, even):
        assert node.stop() == 0
        node.flags = ["--peer.interval=1s", *(f"--peer.url={one.address}" for one in (odd, even))]
        node.start()

    def rates(node):  # A node that is repairing may refuse the query.
        span = {"start": BEGIN / 1000 - 3600, "end": BEGIN / 1000 + 7200, "step": 60}
        queries = (f"rate({name}[5m])" for name in ("counter_total", "exponentialHistogram"))
        return [node.api("query_range", query=query, **span).get("data") for query in queries]

    expected = rates(whole)
    assert all(len(one["result"]) == 2 for one in expected)
    wait_until(lambda: rates(odd) == rates(even) == expected, pause_s=0.2)


def test_naming_the_label_shows_the_deltas(server):
    send_all(server, [deltas("jobs", (BEGIN, 5), (BEGIN + MINUTE, 2))])
    raw = stored(server, [("__delta__", "!=", "")])
    sent = [(BEGIN, wire.bits(5.0)), (BEGIN + MINUTE, wire.bits(2.0))]
    assert raw == {key("jobs_total", __delta__="counter"): sent}
    assert values(server, 'sum_over_time(jobs_total{__delta__!=""}[1h])', BEGIN + MINUTE) == [7]
    elsewhere = server.request(
        "GET", "/api/v1/series?match[]=jobs_total", None, {"X-Scope-OrgID": "a"}
    )
    assert json.loads(elsewhere.body)["data"] == []
