"""Queries over long ranges, through the API."""

import pytest
from support import HOUR, MINUTE, NOW, flush, series, store

END = NOW // HOUR * HOUR - 2 * HOUR
SCRAPE = 15_000


def fill(server, days):
    times = range(END - days * 24 * HOUR + SCRAPE, END + 1, SCRAPE)
    store(server, series("m", *((time, float(i)) for i, time in enumerate(times))))
    return server


def test_statistics_say_what_came_from_summaries(server):
    def ask():
        data = server.api("query", query="increase(m[10d])", time=END / 1000, stats="true")["data"]
        return data["result"], data["stats"]["samples"]["samplesRead"], data["stats"]["storage"]

    fill(server, 12)
    answer, read, before = ask()
    assert read == 57_600 and before["samplesDecoded"] >= read
    flush(server)
    same_answer, same_read, after = ask()
    assert (same_answer, same_read) == (answer, read)
    assert after["samplesFromSummaries"] > 0.8 * read > 4 * after["samplesDecoded"]


@pytest.mark.parametrize(
    "query",
    ["quantile_over_time(time() % 7 / 7, m[1h])", "irate(m[5m])", "stddev_over_time(m[2d])"],
)
def test_a_series_that_is_read_in_parts_answers_as_a_short_one(server, query):
    def ask(start, end):
        span = {"start": start / 1000, "end": end / 1000, "step": 17 * 60}
        data = server.api("query_range", query=query, nocache=1, stats="true", **span)["data"]
        return data["result"][0]["values"], data["stats"]["samples"]["totalQueryableSamples"]

    fill(server, 40)
    part = 100 * 17 * MINUTE
    starts = range(END - 32 * part, END, part)
    parts = [ask(start, start + part - 1) for start in starts]
    values, counted = ask(starts[0], END - 1)
    assert values == [point for points, _ in parts for point in points]
    assert counted == sum(count for _, count in parts)
