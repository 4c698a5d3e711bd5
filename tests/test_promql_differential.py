"""Compares Millrace's answers to generated queries with those of Prometheus 3, on the same data.

With --prometheus=live, DIFFERENTIAL_SEED and DIFFERENTIAL_QUERIES choose another run.
"""

import collections
import json
import math
import os
import random
import urllib.parse

import pytest

import long_history
from harness import wire
from promql_generator import FEATURES, Generator
from recorded import get_each, replies
from support import DAY, HOUR, flush, own_metrics, store, wait_until

pytestmark = pytest.mark.recorded

SEED = int(os.environ.get("DIFFERENTIAL_SEED", 1))
QUERIES = int(os.environ.get("DIFFERENTIAL_QUERIES", 2000))
START = 1_709_290_800_000  # 2024-03-01 11:00 UTC
SCRAPES = 80


def scrape_times(rng):
    phase = rng.choice([0, 0, 1234])
    gap = rng.randrange(SCRAPES)
    skipped = range(gap, gap + rng.choice([0, 2, 25]))
    return [START + 15_000 * i + phase for i in range(SCRAPES) if i not in skipped]


def floats(rng, is_counter):
    value = 0.0
    for time in scrape_times(rng):
        step = rng.randrange(100) / 4
        value = value + step if is_counter and rng.random() > 0.05 else step
        odd = [wire.STALE_BITS] if is_counter else [wire.STALE_BITS, math.nan, math.inf]
        yield time, rng.choice(odd) if rng.random() < 0.03 else value


def histograms(rng, bounds=()):
    counts, schema, offset = [1] * 4, rng.randrange(2), rng.randrange(-1, 2)
    layout = (-53, 0, bounds) if bounds else (schema, offset)
    for time in scrape_times(rng):
        counts = [count + rng.randrange(3) for count in counts]
        if rng.random() < 0.05:
            counts = [1] * 4
        yield time, wire.histogram(time, counts, sum(counts) * 1.5, *layout)


def target_series(rng, target):
    def series(name, samples=(), timed_histograms=(), **more):
        labels = {"__name__": name, **target, **more}
        return wire.Series(labels, list(samples), [h for _, h in timed_histograms])

    yield series("c_total", floats(rng, True))
    yield series("g", floats(rng, False))
    yield series("dotted.name", floats(rng, False), **{"k.8": "été"})
    yield series("target_info", [(time, 1.0) for time in scrape_times(rng)], version="v1")
    yield series("h", (), histograms(rng))
    yield series("custom", (), histograms(rng, rng.choice([(1, 2, 5), (1, 3, 5)])))
    switch = START + 15_000 * rng.randrange(SCRAPES)
    before = [sample for sample in floats(rng, True) if sample[0] < switch]
    yield series("mixed", before, [h for h in histograms(rng) if h[0] >= switch])


def dataset(rng):
    for job in "ab":
        for instance in "123":
            yield from target_series(rng, {"job": job, "instance": instance})
        for bound in ("1", "5", "+Inf"):
            labels = {"__name__": "l_bucket", "job": job, "le": bound}
            yield wire.Series(labels, list(floats(rng, True)))


def random_request(rng, query):
    begin = START // 1000 + rng.randrange(900)
    if rng.random() < 0.4:
        return "query", {"query": query, "time": begin + rng.choice([0, 0.234])}
    step = rng.choice([15, 41, 600])
    end = begin + step * rng.choice([0, 2, 6])
    return "query_range", {"query": query, "start": begin, "end": end, "step": step}


def points(series, kind):
    return [series[kind]] if kind in series else series.get(kind + "s", [])


def numbers(answer):
    """{(labels, time, part): number}, with a part for each field and bucket of a histogram."""
    found, result = {}, answer["data"]["result"]
    if answer["data"]["resultType"] == "string":
        return {tuple(result): 0}
    if answer["data"]["resultType"] == "scalar":
        result = [{"metric": {}, "value": result}]
    for series in result:
        labels = tuple(sorted(series["metric"].items()))
        for time, value in points(series, "value"):
            found[labels, time, "value"] = float(value)
        for time, histogram in points(series, "histogram"):
            found[labels, time, "count"] = float(histogram["count"])
            found[labels, time, "sum"] = float(histogram["sum"])
            for *bounds, count in histogram.get("buckets", []):
                if not abs(float(count)) < 1e-9:
                    edges = tuple(f"{float(bound):.12g}" for bound in bounds)
                    found[labels, time, edges] = float(count)
    return found


def difference(ours, theirs, magnitude):
    if "error" in (ours["status"], theirs["status"]):
        # Where a query has several faults, either may be the first to be found.
        same = ours.get("errorType") == theirs.get("errorType")
        return None if same else (ours.get("error"), theirs.get("error"))
    if ours["data"] == theirs["data"]:
        return None
    if ours["data"]["resultType"] != theirs["data"]["resultType"]:
        return ours["data"]["resultType"], theirs["data"]["resultType"]
    a, b = numbers(ours), numbers(theirs)
    for key in a.keys() | b.keys():
        x, y = a.get(key), b.get(key)
        if x is None or y is None:
            return key, x, y
        both_nan = math.isnan(x) and math.isnan(y)
        if not both_nan and not math.isclose(x, y, rel_tol=1e-9, abs_tol=1e-9 * magnitude):
            return key, x, y
    return None


def outcome(answer):
    return answer.get("errorType") or ("samples" if answer["data"]["result"] else "empty")


def path_of(request):
    route, form = request
    return f"/api/v1/{route}?{urllib.parse.urlencode(form)}"


def assert_same_answers(requests, actual, expected, magnitude):
    differences, outcomes = [], collections.Counter()
    for (_, parameters), *both in zip(requests, actual, expected, strict=True):
        ours, theirs = (json.loads(body) for _, body in both)
        outcomes[outcome(theirs)] += 1
        if found := difference(ours, theirs, magnitude):
            differences.append((len(parameters["query"]), f"{parameters}: {found}"))
    print(f"seed {SEED}: {dict(outcomes)}")
    shortest = "\n".join(text for _, text in sorted(differences)[:40])
    assert not differences, f"seed {SEED}, {len(differences)} differences:\n{shortest}"
    assert outcomes["samples"] > len(requests) / 2


def test_generated_queries_get_the_answers_of_prometheus(start, prometheus_replies):
    rng = random.Random(SEED)
    sent = list(dataset(rng))
    generator, queries = Generator(rng, START // 1000), {}
    while len(queries) < QUERIES:
        query = generator.query()
        queries[query] = random_request(rng, query)
    paths = list(map(path_of, queries.values()))

    flags = [f"--enable-feature={FEATURES}"]
    expected = prometheus_replies("generated-queries", flags, sent, paths)
    actual = replies(start(*flags), sent, paths)
    assert_same_answers(queries.values(), actual, expected, magnitude=1000)


def samples_where(history, is_chosen):
    return [
        wire.Series(
            labels,
            [sample for sample in floats if is_chosen(sample[0])],
            [histogram for time, histogram in timed_histograms if is_chosen(time)],
        )
        for labels, floats, timed_histograms in history
    ]


def is_late(time):
    """A third of an hour, on every third day."""
    return time % (3 * DAY + HOUR) < HOUR / 3


@pytest.mark.parametrize("every", [pytest.param(1, marks=pytest.mark.slow), 10])
@pytest.mark.parametrize("in_spans", [True, False])
def test_queries_over_weeks_of_blocks_get_the_answers_of_prometheus(
    start, prometheus_replies, every, in_spans
):
    rng = random.Random(SEED)
    history, generator = long_history.dataset(rng), long_history.Generator(rng)
    requests = [generator.request() for _ in range(QUERIES // 4)]
    paths = list(map(path_of, requests))
    features = f"--enable-feature={FEATURES}"
    # Prometheus keeps it all in its head, instead of cutting hundreds of blocks as it answers.
    flags = [features, "--storage.tsdb.min-block-duration=1y"]
    expected = prometheus_replies("weeks", flags, samples_where(history, lambda time: True), paths)

    def compare():
        actual = get_each(server, paths[::every])
        assert_same_answers(requests[::every], actual, expected[::every], magnitude=1)

    def compactions():
        return own_metrics(server)["millrace_compaction_duration_seconds_count"]

    server = start(features, *([] if in_spans else ["--storage.tsdb.max-block-duration=4d"]))
    store(server, *samples_where(history, lambda time: not is_late(time)))
    flush(server)
    store(server, *samples_where(history, is_late))
    compare()
    before = compactions()
    flush(server)
    # A span is too large to rewrite for the late samples, so they stay in a block of their own.
    wait_until(lambda: in_spans or compactions() > before)
    compare()
