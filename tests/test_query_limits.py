"""What a query may cost, and the account of those that run or were slow."""

import concurrent.futures
import json
import pathlib
import resource
import socket
import urllib.parse

import pytest

from harness import wire
from support import DAY, NOW, blocks, flush, series, store, wait_until
from test_query_api import AT, SLOW, SPAN, TIMES, call, data, fill

# Each takes megabytes, and some hundredths of a second, to compile.
COSTLY = r"\pL{100}"


def costly_selector(matchers):
    return "{" + ",".join(f"a{i}=~`{COSTLY}`" for i in range(matchers)) + "}"


def refusal(reply):
    answer = json.loads(reply.body)
    return reply.status, answer["errorType"], answer["error"]


def test_running_waiting_and_slow_queries_are_listed(start):
    server = fill(start("--query.max-concurrency=1", "--query.slow-threshold=0s"))
    data(server, "query_range", query="requests_total", step=60, **SPAN)
    call(server, "series", match=["<b>", "é" * 5000])
    failed, ranged = data(server, "status/queries")["slow"]
    assert (failed["path"], failed["outcome"], failed["start"]) == (
        "/api/v1/series",
        "bad_data",
        None,
    )
    assert failed["query"] == "<b>, " + "é" * 2045 + "…" and "parse error" in failed["error"]
    assert (ranged["query"], ranged["outcome"], ranged["error"]) == (
        "requests_total",
        "success",
        "",
    )
    assert (ranged["start"], ranged["end"], ranged["stepMs"]) == (TIMES[0], NOW, 60_000)
    assert ranged["samples"] == 2 * len(TIMES) and ranged["peakMemoryBytes"] > 0
    assert ranged["durationSeconds"] >= ranged["waitedSeconds"] >= 0 and ranged["time"] >= NOW
    assert "a query was slow" in server.log()

    request = (
        f"GET /api/v1/query?{urllib.parse.urlencode(SLOW)} HTTP/1.1\r\nHost: localhost\r\n\r\n"
    )
    address = ("127.0.0.1", server.port)
    with socket.create_connection(address) as first, socket.create_connection(address) as second:
        first.sendall(request.encode())
        [running] = wait_until(lambda: data(server, "status/queries")["running"])
        assert (running["query"], running["outcome"]) == (SLOW["query"], "running")
        second.sendall(request.encode())
        wait_until(lambda: data(server, "status/queries")["waiting"] == 1)
    wait_until(lambda: len(data(server, "status/queries")["slow"]) == 4)
    status = data(server, "status/queries")
    assert (status["running"], status["waiting"]) == ([], 0)
    assert [one["outcome"] for one in status["slow"][:2]] == ["canceled"] * 2


def test_a_query_that_only_waited_is_not_slow(start):
    server = start("--query.max-concurrency=1", "--query.slow-threshold=1s")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(call, server, "query", timeout="1500ms", **SLOW)
        wait_until(lambda: data(server, "status/queries")["running"])
        assert call(server, "query", query="1").status == 200
    wait_until(lambda: not data(server, "status/queries")["running"])
    assert [one["query"] for one in data(server, "status/queries")["slow"]] == [SLOW["query"]]


def test_only_the_latest_slow_queries_are_kept(start):
    server, patient = start("--query.slow-threshold=0s"), start("--query.slow-threshold=1h")
    for number in range(105):
        data(server, "query", query=number)
    listed = [one["query"] for one in data(server, "status/queries")["slow"]]
    assert listed == [str(number) for number in range(104, 4, -1)]
    data(patient, "query", query=1)
    assert data(patient, "status/queries")["slow"] == []


@pytest.mark.parametrize(
    "query",
    [
        "count_over_time(max_over_time(vector(time())[1d:1s])[100d:1s])",
        "count_values('v', vector(time()))[20d:1s]",
        costly_selector(200),
    ],
    ids=["subqueries", "count_values", "regexes"],
)
def test_a_query_stops_at_its_timeout(server, query):
    reply = call(server, "query", "POST", query=query, timeout="50ms")
    assert refusal(reply)[:2] == (503, "timeout")


def test_regular_expressions_keep_to_the_memory_limit_on_every_route(start):
    server = start("--query.max-memory=20MB")
    many = costly_selector(100)
    replaced = "vector(1)"
    for _ in range(5):
        replaced = f"label_replace({replaced}, 'a', '', 'b', `{COSTLY}`)"
    for path, parameters in (
        ("query", {"query": many}),
        ("query", {"query": replaced}),
        ("format_query", {"query": many}),
        ("query_exemplars", {"query": many}),
        ("series", {"match": many}),
        ("labels", {"match": [costly_selector(1)] * 100}),
    ):
        status, _, error = refusal(call(server, path, "POST", **parameters))
        assert status == 422 and "--query.max-memory" in error, path
    read = server.try_read([(0, NOW, [("a", "=~", COSTLY)] * 100)])
    assert read.status >= 400 and b"--query.max-memory" in read.body
    for path in ("export", "admin/tsdb/delete_series"):
        status, _, error = refusal(call(server, path, "POST", match=many))
        assert status == 422 and "regular expressions" in error, path

    status, _, error = refusal(call(server, "query", "POST", query="{a=~`" + r"\pL" * 2000 + "`}"))
    assert status == 400 and "too large" in error
    store(server, series("word", (NOW, 1.0), a0="é" * 100))
    assert len(data(server, "query", query=costly_selector(1), **AT)["result"]) == 1


def test_a_query_over_more_partitions_than_file_descriptors_is_answered(start):
    server = start("--storage.tsdb.max-block-duration=4d")
    times = [NOW - 4 * DAY * i for i in reversed(range(400))]
    store(server, series("old", *((t, 1.0) for t in times)))
    flush(server)
    assert len(blocks(server.data)) == 400
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (330, 330))
    [counted] = data(server, "query", query="count_over_time(old[5y])", **AT)["result"]
    assert counted["value"][1] == "400"
    assert data(server, "series", match="old") == [{"__name__": "old"}]


def test_a_limit_makes_a_list_of_series_fit_the_memory_limit(start):
    server = start("--query.max-memory=1MB")
    for replica in "ab":
        pods = (f"{i:05}" for i in range(30_000))
        store(server, *(series("m", (NOW, 1.0), pod=p, prometheus_replica=replica) for p in pods))
    for _ in ("from the head", "from a block"):
        status, _, error = refusal(call(server, "series", match="m"))
        assert status == 422 and "--query.max-memory" in error
        first = [{"__name__": "m", "pod": "00000"}, {"__name__": "m", "pod": "00001"}]
        assert json.loads(call(server, "series", match="m", limit=2).body)["data"] == first
        flush(server)


@pytest.mark.parametrize("from_blocks", [False, True])
def test_lookups_keep_to_the_memory_limit_unless_a_limit_makes_them_small(start, from_blocks):
    server = start("--query.max-memory=1MB")
    store(server, *(series("wide", (NOW, 1.0), id=f"{i:0200}") for i in range(6000)))
    if from_blocks:
        flush(server)
    for path, parameters in (
        ("label/id/values", {}),
        ("label/id/values", {"match": "wide"}),
        ("search/label_values", {"label": "id", "search": "7"}),
    ):
        status, _, error = refusal(call(server, path, **parameters))
        assert status == 422 and "--query.max-memory" in error, path
    assert data(server, "label/id/values", limit=2) == [f"{i:0200}" for i in range(2)]
    assert len(data(server, "series", match="wide")) == 6000


def test_histograms_are_charged_as_a_subquery_makes_them(start):
    server = start("--query.max-memory=10MB")
    buckets = [1] * 1000
    sent = [wire.histogram(NOW - 1000 * i, buckets, 1.0) for i in (1, 0)]
    store(server, wire.Series({"__name__": "h"}, histograms=sent))
    # 60,000 steps of 16 KB, were they all made first.
    for inner in ("h * 2", "sum_over_time(h[5m])", "h + h", "sum(h)"):
        query = f"count_over_time(({inner})[1m:1ms])"
        status, _, error = refusal(call(server, "query", query=query, time=NOW // 1000 + 60))
        assert status == 422 and "--query.max-memory" in error, inner
    status_text = pathlib.Path(f"/proc/{server.process.pid}/status").read_text()
    assert int(status_text.partition("VmHWM:")[2].split()[0]) < 600_000
