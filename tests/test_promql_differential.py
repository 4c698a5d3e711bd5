"""Sends the same data to Millrace and Prometheus 3, and compares answers to generated queries.

DIFFERENTIAL_SEED and DIFFERENTIAL_QUERIES choose the run.
"""

import math
import os
import random

import pytest

from harness import wire
from harness.servers import version_of
from support import HOUR, NOW

pytestmark = pytest.mark.slow

SEED = int(os.environ.get("DIFFERENTIAL_SEED", 1))
QUERIES = int(os.environ.get("DIFFERENTIAL_QUERIES", 500))
START = NOW // HOUR * HOUR - HOUR
SCRAPES = 80
MAGNITUDE = 1000

RANGE_FUNCTIONS = """rate increase delta irate idelta deriv changes resets absent_over_time
    avg_over_time count_over_time last_over_time max_over_time min_over_time present_over_time
    stddev_over_time stdvar_over_time sum_over_time""".split()
FUNCTIONS = """abs absent atan sqrt timestamp histogram_avg histogram_count histogram_stddev
    histogram_sum""".split()
AGGREGATORS = "sum avg count group min max stddev stdvar".split()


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


def histograms(rng):
    counts, schema = [1] * 4, rng.randrange(2)
    for time in scrape_times(rng):
        counts = [count + rng.randrange(3) for count in counts]
        if rng.random() < 0.05:
            counts = [1] * 4
        yield wire.histogram(time, counts, sum(counts) * 1.5, schema)


def dataset(rng):
    for job in "ab":
        for instance in "123":
            target = {"job": job, "instance": instance}
            yield wire.Series({"__name__": "c_total", **target}, list(floats(rng, True)))
            yield wire.Series({"__name__": "g", **target}, list(floats(rng, False)))
            yield wire.Series({"__name__": "h", **target}, histograms=list(histograms(rng)))
        for bound in ("1", "5", "+Inf"):
            labels = {"__name__": "l_bucket", "job": job, "le": bound}
            yield wire.Series(labels, list(floats(rng, True)))


class Generator:
    """Leaves out what turns a last digit or a tie into another answer, such as floor of a sum."""

    def __init__(self, rng):
        self.pick = lambda *choices: rng.choice(choices)

    def selector(self):
        name = self.pick("c_total", "c_total", "g", "g", "h", "l_bucket")
        matcher = self.pick("", "", '{job="a"}', '{instance=~"1|2"}', '{job="b",instance="3"}')
        return self.pick(*[name + matcher] * 9, '{__name__=~"g|c_total",job="a"}')

    def modifiers(self):
        return self.pick("", "", "", " offset 47s", " offset -1m", f" @ {START // 1000 + 600}")

    def range_vector(self, depth):
        width = self.pick("15s", "40s", "2m", "10m")
        if depth > 0 and self.pick(True, False, False):
            return f"({self.vector(0)})[{width}:{self.pick('', '10s', '33s')}]{self.modifiers()}"
        return f"{self.selector()}[{width}]{self.modifiers()}"

    def scalar(self):
        return self.pick("0", "0.5", "0.9", "2", "-3", "NaN", 'scalar(g{job="a",instance="1"})')

    def labels(self):
        return self.pick("()", "(job)", "(instance)", "(job, instance)", "(le)", "(__name__)")

    def matching(self):
        return self.pick("", f"on {self.labels()}", f"ignoring {self.labels()}")

    def vector(self, depth):
        if depth == 0:
            return self.selector() + self.modifiers()
        pick, inner, stored = self.pick, self.vector(depth - 1), self.vector(0)
        other, over = self.vector(depth // 2), self.range_vector(depth - 1)
        arithmetic, comparison = pick(*"+-*"), pick("==", "!=", "<", ">= bool")
        # Prometheus 3.12 finds nothing in a pinned subquery if the call depends on the step.
        unpinned = over if over.rsplit("[")[-1].count(":") == 0 else over[: over.rindex("]") + 1]
        return pick(
            f"{pick(*RANGE_FUNCTIONS)}({over})",
            f"{pick(*RANGE_FUNCTIONS)}({over})",
            f"quantile_over_time({self.scalar()}, {unpinned})",
            f"predict_linear({unpinned}, {self.scalar()})",
            f"{pick(*FUNCTIONS)}({stored})",
            f"{pick(*AGGREGATORS)} {pick('by', 'without')} {self.labels()} ({inner})",
            f"quantile by {self.labels()} ({self.scalar()}, {inner})",
            f'count_values by {self.labels()} ("v", {stored})',
            f"histogram_quantile({self.scalar()}, {inner})",
            f"histogram_fraction({self.scalar()}, 4, {inner})",
            f"clamp({inner}, {self.scalar()}, 20)",
            f'label_replace({inner}, "instance", "x$1", "job", "(a)")',
            f"(-{inner} {arithmetic} {self.scalar()})",
            f"({self.scalar()} {pick(comparison, '/', '%')} {stored})",
            f"({stored} {pick(comparison, '/')} {self.matching()} {self.vector(0)})",
            f"({inner} {pick(arithmetic, 'and', 'or', 'unless')} {self.matching()} {other})",
            f"({inner} {arithmetic} on (job) group_left () max by (job) ({other}))",
        )


def numbers(answer):
    """{(labels, time, part): number}, with a part for each field and bucket of a histogram."""
    found = {}
    for series in answer["data"]["result"]:
        labels = tuple(sorted(series["metric"].items()))
        for time, value in series.get("values", []):
            found[labels, time, "value"] = float(value)
        for time, histogram in series.get("histograms", []):
            found[labels, time, "count"] = float(histogram["count"])
            found[labels, time, "sum"] = float(histogram["sum"])
            for *bounds, count in histogram.get("buckets", []):
                if not abs(float(count)) < 1e-9:
                    found[labels, time, tuple(bounds)] = float(count)
    return found


def difference(ours, theirs):
    if "error" in (ours["status"], theirs["status"]):
        # Where a query has several faults, either may be the first to be found.
        same = ours.get("errorType") == theirs.get("errorType")
        return None if same else (ours.get("error"), theirs.get("error"))
    a, b = numbers(ours), numbers(theirs)
    for key in a.keys() | b.keys():
        x, y = a.get(key), b.get(key)
        if x is None or y is None:
            return key, x, y
        both_nan = math.isnan(x) and math.isnan(y)
        if not both_nan and not math.isclose(x, y, rel_tol=1e-9, abs_tol=1e-9 * MAGNITUDE):
            return key, x, y
    return None


def test_generated_queries_get_the_answers_of_prometheus(start):
    if version_of("prometheus") < (3,):
        pytest.skip("PROMETHEUS_BIN does not name Prometheus 3")
    rng = random.Random(SEED)
    servers = start(), start(kind="prometheus")
    sent = list(dataset(rng))
    for server in servers:
        assert server.write(sent).status == 204

    differences = []
    for _ in range(QUERIES):
        query = Generator(rng).vector(rng.randrange(1, 4))
        begin = START // 1000 + rng.randrange(900)
        step = rng.choice([15, 41, 600])
        steps = {"start": begin, "end": begin + step * rng.choice([0, 2, 12]), "step": step}
        found = difference(*(s.api("query_range", query=query, **steps) for s in servers))
        if found:
            differences.append((len(query), f"{query} {steps}: {found}"))
    shortest = "\n".join(text for _, text in sorted(differences)[:20])
    assert not differences, f"seed {SEED}, {len(differences)} differences:\n{shortest}"
