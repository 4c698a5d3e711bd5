"""Seeded weeks of samples, and random PromQL of the kinds that summaries by hour and day serve.

Values are quarters, so that a sum is exact in any order.
"""

import math

from harness import wire
from support import DAY, HOUR, MINUTE

START = 1_706_486_400_000  # 2024-01-29 00:00 UTC
DAYS = 40
END = START + DAYS * DAY

EXACT = [f"{f}_over_time" for f in "count last max min present sum".split()] + ["changes", "resets"]
RATES = "rate rate increase increase delta irate".split()
OTHERS = [f"{f}_over_time" for f in "avg avg avg first absent stdvar ts_of_max".split()]
WINDOWS = "5m 1h 1h15s 59m59s999ms 2h 12h1m 1d 1d 1d1ms 3d7h11m 1w 17d 5w".split()
OFFSETS = "1h 1d 1w 37m11s 1ms -1h -25h".split()


def on_the_minute(first=START, last=END):
    """So on every hour's and every day's edge."""
    return range(first, last + 1, MINUTE)


def beside_the_edges(rng):
    """Every 55 s or so; some hours have a sample on their edge, or a millisecond from it."""
    times = {time + rng.randrange(40) for time in range(START + 7_321, END, 55_000)}
    for hour in range(START + HOUR, END, HOUR):
        times.update(hour + by for by in (-1, 0, 1) if rng.random() < 0.2)
    return sorted(times)


def with_gaps(rng, samples, stale):
    """Leaves out minutes, hours and days. Most gaps begin with what `stale` makes of a time."""
    resumes = 0
    for time, value in samples:
        if time < resumes:
            continue
        if rng.random() < (0.02 if time % HOUR == 0 else 0.0003):
            resumes = time + rng.choice([1, 4 * MINUTE, 20 * MINUTE, HOUR, HOUR, 5 * HOUR, 2 * DAY])
            if rng.random() < 0.7:
                yield time, stale(time)
        else:
            yield time, value


def is_eventful(rng, time):
    """Rare, but less so for the samples on either side of an edge."""
    near = min(time % DAY, -time % DAY) <= MINUTE, min(time % HOUR, -time % HOUR) <= MINUTE
    return rng.random() < (0.1 if near[0] else 0.01 if near[1] else 0.0002)


def counter(rng, times):
    value = 0.0
    for time in times:
        value = int(rng.random() * 40) / 4 + (0 if is_eventful(rng, time) else value)
        yield time, value


def gauge(rng, times, odd):
    """It wanders, so that each hour has extremes of its own, and is sometimes one of `odd`."""
    value = 0.0
    for time in times:
        value += int(rng.random() * 9 - 4.5) / 4
        yield time, rng.choice(odd) if is_eventful(rng, time) else value


def histograms(rng, times):
    """A restart may change the schema and the buckets."""
    counts, layout = [1] * 3, (0, 0)
    for time in times:
        counts = [count + int(rng.random() * 3) for count in counts]
        if is_eventful(rng, time):
            counts, layout = [1] * 3, (rng.randrange(2), rng.randrange(-1, 2))
        yield time, wire.histogram(time, counts, sum(counts) * 1.5, *layout)


def dataset(rng):
    """(labels, floats, histograms) for each series. Both are lists of (time, value)."""

    def series(name, instance, floats=(), timed_histograms=()):
        labels = {"__name__": name, "instance": str(instance), "job": "ab"[instance % 2]}
        return labels, list(floats), list(timed_histograms)

    def gaps(samples):
        return with_gaps(rng, samples, lambda time: wire.STALE_BITS)

    def stale_histogram(time):
        return wire.histogram(time, [], wire.STALE_BITS)

    middle, week = START + DAYS // 2 * DAY, 7 * DAY
    a_pods_life = on_the_minute(middle - week + 17 * MINUTE, middle + 5 * HOUR)
    before, after = on_the_minute(middle - 2 * DAY, middle), on_the_minute(middle + 1, middle + DAY)
    return [
        series("c_total", 1, counter(rng, on_the_minute())),
        series("c_total", 2, gaps(counter(rng, beside_the_edges(rng)))),
        series("c_total", 3, counter(rng, range(START, END, HOUR))),
        series("c_total", 4, [*counter(rng, a_pods_life), (a_pods_life.stop, wire.STALE_BITS)]),
        series("g", 1, gaps(gauge(rng, on_the_minute(), [-500.0, 500.0, -0.0]))),
        series("g", 2, gauge(rng, beside_the_edges(rng), [math.nan, math.nan, math.inf])),
        series("g", 3, gaps((time, 1.0) for time in on_the_minute(middle, middle + week))),
        series("g", 4, ((time, math.nan) for time in before)),
        series(
            "h",
            1,
            (),
            with_gaps(
                rng, histograms(rng, on_the_minute(middle - week, middle + week)), stale_histogram
            ),
        ),
        series("h", 2, (), histograms(rng, range(START, END, 30 * MINUTE))),
        series("h", 3, counter(rng, before), histograms(rng, after)),
    ]


class Generator:
    """A method returns one expression. Choices that recurse are lambdas, so only one is built."""

    def __init__(self, rng):
        self.rng = rng

    def pick(self, *choices):
        choice = self.rng.choice(choices)
        return choice() if callable(choice) else choice

    def moment(self, first=START, last=END):
        """On a day's edge, on an hour's, just beside one, or anywhere."""
        time = self.rng.randrange(first, last)
        hour = time // HOUR * HOUR
        return self.pick(time // DAY * DAY, hour, hour, hour + self.pick(-1, 1), time)

    def modifiers(self):
        at = self.pick(*[""] * 12, " @ start()", " @ end()", f" @ {self.moment() / 1000}")
        return at + self.pick("", "", "", f" offset {self.pick(*OFFSETS)}")

    def selector(self, *names):
        matcher = self.pick("", '{job="a"}', '{job="b"}', '{instance="1"}', '{instance="2"}')
        return self.pick(*names) + matcher

    def call(self, functions, *names):
        window = f"{self.selector(*names)}[{self.pick(*WINDOWS)}]{self.modifiers()}"
        return f"{self.pick(*functions)}({window})"

    def exact(self):
        """What has no rounding, so that a subquery may count its changes."""
        names = ("c_total", "g", "g")
        return self.pick(
            lambda: self.selector(*names) + self.modifiers(),
            *[lambda: self.call(EXACT, *names)] * 3,
        )

    def subquery(self, functions, inner):
        steps = self.pick("1d:1h", "1w:1d", "6h:5m", "3w:2d", "2d:4h7m")
        return f"{self.pick(*functions)}(({inner})[{steps}]{self.modifiers()})"

    def floats(self):
        def rate():
            return self.call(RATES, "c_total", "c_total", "c_total", "g")

        return self.pick(
            *[self.exact] * 4,
            *[rate] * 4,
            lambda: self.call(OTHERS, "c_total", "g"),
            lambda: self.subquery(EXACT + RATES, self.exact()),
            lambda: self.subquery(["avg_over_time", "max_over_time"], f"sum({rate()})"),
        )

    def histograms(self):
        rate = self.call(["rate", "increase"], "h")
        others = "irate resets changes sum_over_time count_over_time last_over_time".split()
        return self.pick(
            rate,
            f"histogram_quantile(0.9, sum({rate}))",
            f"histogram_{self.pick('count', 'sum')}({rate})",
            self.call(others, "h"),
            self.call(others, "h"),
            self.selector("h") + self.modifiers(),
        )

    def query(self):
        aggregation = self.pick("sum", "sum", "avg", "min", "max", "count")
        return self.pick(
            *[self.floats] * 3,
            *[lambda: f"{aggregation} {self.pick('', 'by (job)')} ({self.floats()})"] * 2,
            self.histograms,
        )

    def request(self):
        """The route, and its parameters."""
        if self.rng.random() < 0.25:
            return "query", {"query": self.query(), "time": self.moment() / 1000}
        step = self.pick(HOUR, HOUR, 2 * HOUR, 12 * HOUR, DAY, DAY, 3 * DAY, 7 * DAY, 16_411_003)
        length = min(step * self.pick(3, 7, 13), (DAYS - 1) * DAY)
        start = self.moment(START, END + DAY - length)
        span = {"start": start / 1000, "end": (start + length) / 1000, "step": step / 1000}
        return "query_range", {"query": self.query(), **span, "nocache": 1}
