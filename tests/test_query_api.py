"""Prometheus's query API, and the query command."""

import csv
import gzip
import io
import itertools
import json
import math
import os
import pty
import socket
import subprocess
import time
import urllib.parse

import pytest

from harness import wire
from harness.servers import binary
from support import MINUTE, NOW, flush, model, run_millrace, series, store, stored, wait_until

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
START = NOW - 10 * MINUTE
TIMES = range(START, NOW + 1, 15_000)
AT = {"time": NOW // 1000}
SPAN = {"start": START // 1000, "end": NOW // 1000}
NUMBERS = [0.0, -0.0, 1.5, 0.1 + 0.2, 1e-7, 1e21, 1.2345678901234568e20, math.inf, math.nan]
SLOW = {"query": "sum_over_time(quantile_over_time(0.5, sin(vector(time()))[1d:1s])[2d:1s])"}


def call(server, path, method="GET", headers=(), **parameters):
    """`match` stands for match[], and `search` for search[]."""
    names = {"match": "match[]", "search": "search[]"}
    form = urllib.parse.urlencode({names.get(k, k): v for k, v in parameters.items()}, doseq=True)
    path = path if path.startswith("/") else f"/api/v1/{path}"
    if method == "POST":
        return server.request(method, path, form.encode(), {**FORM, **dict(headers)})
    return server.request(method, f"{path}?{form}", None, dict(headers))


def data(server, path, method="GET", **parameters):
    reply = call(server, path, method, **parameters)
    assert reply.status == 200, reply.body
    return json.loads(reply.body)["data"]


def example_series(now):
    start = now - 10 * MINUTE
    counter = [(t, (t - start) / 1000) for t in range(start, now + 1, 15_000)]
    exemplars = [(now - 500, 0.25, {"trace_id": "abc"})]
    return [
        wire.Series({"__name__": "requests_total", "job": "api"}, counter, exemplars=exemplars),
        series("requests_total", *counter, job="db", **{"k8s.pod": '<a>&"é"\n'}),
        series("numbers", *((now - 10_500 + 1001 * i, v) for i, v in enumerate(NUMBERS))),
        wire.Series({"__name__": "latency"}, histograms=[wire.histogram(now, [1, 0, 2], 7.5)]),
        wire.Series(
            {"__name__": "sizes"},
            histograms=[wire.histogram(now, [1, 2], 3.0, schema=-53, custom_bounds=[0.5])],
        ),
    ]


def fill(server):
    store(server, *example_series(NOW))
    return server


@pytest.fixture
def filled(server):
    return fill(server)


def test_federation_has_the_text_of_prometheus_3(server):
    now = int(time.time()) * 1000
    store(server, *example_series(now))
    reply = call(server, "/federate", match=["requests_total", "sizes", "latency"])
    assert reply.body.decode().replace(str(now), "NOW").splitlines() == [
        "# TYPE requests_total untyped",
        'requests_total{job="api",instance=""} 600 NOW',
        'requests_total{job="db",k8s_pod="<a>&\\"é\\"\\n",instance=""} 600 NOW',
        "# TYPE sizes histogram",
        'sizes_bucket{instance="",le="0.5"} 1 NOW',
        'sizes_bucket{instance="",le="+Inf"} 3 NOW',
        'sizes_sum{instance=""} 3 NOW',
        'sizes_count{instance=""} 3 NOW',
    ]


@pytest.mark.parametrize("from_blocks", [False, True])
def test_the_calls_of_grafanas_data_source_are_answered(filled, from_blocks):
    if from_blocks:
        flush(filled)
    assert data(filled, "query", "POST", query="1+1", time=4)["result"] == [4, "2"]
    build = data(filled, "status/buildinfo")
    assert build["version"].startswith("3.") and "features" not in build
    assert data(filled, "rules") == {"groups": []}
    assert data(filled, "query_exemplars", "POST", query="test", start=START, end=NOW) == []
    assert data(filled, "metadata", limit=40000) == {}

    lookup = {"limit": 40000, **SPAN}
    names = ["latency", "numbers", "requests_total", "sizes"]
    assert data(filled, "label/__name__/values", **lookup) == names
    assert data(filled, "labels", "POST", **lookup) == ["__name__", "job", "k8s.pod"]
    assert data(filled, "label/job/values", match="requests_total", **lookup) == ["api", "db"]
    assert data(filled, "label/U__k8s_2e_pod/values", **lookup) == ['<a>&"é"\n']
    api = {"__name__": "requests_total", "job": "api"}
    assert data(filled, "series", "POST", match='{job="api"}', **lookup) == [api]

    query = 'sum(irate(requests_total{job="api"}[1m]))'
    panel = data(filled, "query_range", "POST", query=query, step=300, **SPAN)
    points = [[NOW // 1000 - 300, "1"], [NOW // 1000, "1"]]
    assert panel == {"resultType": "matrix", "result": [{"metric": {}, "values": points}]}
    exemplar = {"labels": {"trace_id": "abc"}, "value": "0.25", "timestamp": NOW / 1000 - 0.5}
    found = data(filled, "query_exemplars", "POST", query=query, **SPAN)
    assert found == [{"seriesLabels": api, "exemplars": [exemplar]}]


def test_metadata_is_listed_by_family(server):
    described = "".join(f"# HELP {n} About {n}.\n# TYPE {n} gauge\n{n} 1 {NOW}\n" for n in "ab")
    reply = server.request("POST", "/api/v1/import?format=prometheus", described.encode())
    assert reply.status == 200
    about_b = {"type": "gauge", "unit": "", "help": "About b."}
    assert data(server, "metadata", metric="b") == {"b": [about_b]}
    assert list(data(server, "metadata", limit=1)) == ["a"]
    line = call(server, "search/metric_names", search="b", include_metadata=1).body.split(b"\n")[0]
    assert json.loads(line) == {"results": [{"name": "b", "type": "gauge", "help": "About b."}]}


def test_a_search_ranks_batches_and_says_if_there_is_more(filled):
    def lines(route, **parameters):
        reply = call(filled, f"search/{route}", **parameters)
        assert reply.headers["Content-Type"].startswith("application/x-ndjson")
        return [json.loads(line) for line in reply.body.splitlines()]

    assert lines("metric_names", search="s", sort_by="score", limit=2, batch_size=1) == [
        {"results": [{"name": "sizes"}]},
        {"results": [{"name": "requests_total"}]},
        {"status": "success", "has_more": True},
    ]
    assert lines("label_values", label="job", sort_by="alpha", sort_dir="dsc", include_score=1) == [
        {"results": [{"value": "db", "score": 1}, {"value": "api", "score": 1}]},
        {"status": "success", "has_more": False},
    ]
    assert lines("label_names", search="none")[0] == {"results": []}
    assert b"--web.search.max-limit" in call(filled, "search/label_names", limit=10001).body


def test_stats_count_samples_and_steps(start):
    server = fill(start("--enable-feature=promql-per-step-stats,search-api"))
    asked = {"query": "requests_total", "step": 600, **SPAN}
    stats = data(server, "query_range", stats="all", **asked)["stats"]
    assert stats["samples"]["totalQueryableSamples"] == 4 and stats["timings"]["evalTotalTime"] > 0
    assert stats["samples"]["totalQueryableSamplesPerStep"] == [[t, 2] for t in SPAN.values()]
    totals = data(server, "query_range", stats="true", **asked)["stats"]["samples"]
    assert list(totals) == ["totalQueryableSamples", "samplesRead", "peakSamples"]


def test_status_describes_the_flags_and_the_head(start):
    server = fill(start("--query.timeout=7s", "--storage.tsdb.retention.time=30d"))
    flags = data(server, "status/flags")
    assert (flags["query.timeout"], flags["query.max-concurrency"]) == ("7s", "20")
    assert flags["web.enable-admin-api"] == "true"
    assert data(server, "status/runtimeinfo")["storageRetention"] == "30d"
    head = data(server, "status/tsdb", limit=1)
    assert (head["headStats"]["numSeries"], head["headStats"]["maxTime"]) == (5, NOW)
    assert head["seriesCountByMetricName"] == [{"name": "requests_total", "value": 2}]


def test_small_and_large_replies_are_compressed_on_request(server):
    for step in (5000, 1):
        asked = {"query": "time() / 7", "start": 0, "end": 11000, "step": step}
        packed = call(server, "query_range", headers={"Accept-Encoding": "gzip"}, **asked)
        assert packed.headers["Content-Encoding"] == "gzip"
        assert gzip.decompress(packed.body) == call(server, "query_range", **asked).body
        [result] = json.loads(gzip.decompress(packed.body))["data"]["result"]
        assert [(t, float(v)) for t, v in result["values"]] == [
            (t, t / 7) for t in range(0, 11001, step)
        ]


def test_only_allowed_origins_may_read(start, server):
    def allowed(one, method, origin):
        reply = call(one, "query", method, {"Origin": origin}, query="(")
        return reply.status, reply.headers["Access-Control-Allow-Origin"]

    for method in ("GET", "OPTIONS"):
        reply = call(server, "query", method, {"Origin": "https://a.example"}, query="1")
        assert [name for name in reply.headers if name.startswith("Access-Control")] == []
    assert allowed(start("--web.cors.origin=.*"), "GET", "https://a.example") == (400, "*")
    strict = start(r"--web.cors.origin=https://a\.example")
    assert allowed(strict, "OPTIONS", "https://a.example") == (204, "https://a.example")
    assert allowed(strict, "OPTIONS", "https://b.example") == (204, None)


@pytest.mark.parametrize(
    "flag, query, status",
    [
        ("--query.max-samples=10", "requests_total[10m]", 422),
        ("--query.max-memory=64KB", "vector(1)[1d:1s]", 422),
        ("--query.max-bytes=8B", "requests_total", 400),
        ("--query.max-depth=3", "((((((1))))))", 400),
    ],
)
def test_a_query_past_a_limit_is_told_its_flag(start, flag, query, status):
    server = fill(start(flag))
    reply = call(server, "query", query=query, **AT)
    assert reply.status == status and flag.partition("=")[0].encode() in reply.body


def test_a_slow_query_times_out(server):
    reply = call(server, "query", timeout="50ms", **SLOW)
    assert (reply.status, json.loads(reply.body)["errorType"]) == (503, "timeout")


def test_a_query_holds_its_turn_but_no_write_until_its_client_leaves(start):
    server = start("--query.max-concurrency=1", "--query.queue-limit=0")
    before = server.cpu_seconds()
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        target = f"/api/v1/query?{urllib.parse.urlencode(SLOW)}"
        client.sendall(f"GET {target} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        wait_until(lambda: server.cpu_seconds() > before + 0.05)
        refusal = call(server, "query", query="1")
        assert refusal.status == 503 and b"--query.queue-limit" in refusal.body
        store(server, series("up", (int(time.time() * 1000), 1.0)))
    wait_until(lambda: call(server, "query", query="1").status == 200)


def test_replicas_are_joined_unless_the_request_says_otherwise(start):
    server = start("--query.replica-label=replica", "--query.replica-label=rule_replica")
    with_gap = [t for t in TIMES if not NOW - 8 * MINUTE < t < NOW - MINUTE]
    store(
        server,
        series("c_total", *((t, 5000 + (t - START) / 1000) for t in with_gap), replica="a"),
        series("c_total", *((t + 4000, 4 + (t - START) / 1000) for t in TIMES), replica="b"),
    )
    steps = {"start": START // 1000 + 120, "end": NOW // 1000, "step": 1}
    for query in (
        "count(c_total)",
        "irate(c_total[2m])",
        "rate(c_total[2m])",
        "increase(c_total[1m]) / 60",
        "resets(c_total[2m]) + 1",
        "resets(c_total[2m:5s]) + 1",
        "resets(sum(c_total > 0)[2m:5s]) + 1",
        "resets(max_over_time(c_total[1m])[2m:5s]) + 1",
    ):
        [result] = data(server, "query_range", query=query, **steps)["result"]
        assert result["metric"] == {}
        expected = pytest.approx([1] * 481, rel=1e-9)
        assert [float(v) for _, v in result["values"]] == expected, query
    in_gap = {"time": NOW // 1000 - 300}
    for query in ("c_total", "min_over_time(c_total[1s:1s])"):
        assert data(server, "query", query=query, **in_gap)["result"][0]["value"][1] == "289"
    assert data(server, "labels") == ["__name__"]
    assert data(server, "series", match="c_total") == [{"__name__": "c_total"}]
    assert data(server, "label/replica/values", dedup="false") == ["a", "b"]
    assert len(data(server, "query", query="c_total", dedup="false", **AT)["result"]) == 2


def test_the_query_command_prints_tables_plots_json_and_csv(filled):
    def printed(*arguments):
        done = run_millrace("query", f"--url=http://{filled.address}", *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    at = f"--time={NOW // 1000}"
    assert printed(at, "sum by (job) (requests_total)") == "job  value\napi  600\ndb   600\n"
    assert json.loads(printed("--time=4", "--format=json", "1+1"))["data"]["result"] == [4, "2"]
    plot = printed(f"--start={START // 1000}", "--step=15s", 'requests_total{job="api"}')
    assert "600 ┤" in plot and plot.endswith('• requests_total{job="api"}\n')

    store(filled, series("odd", (NOW, -1.0), text='=1+1,"\x1b[2J'))
    assert "\x1b" not in printed(at, "odd") + printed("--start=1h", "odd")
    header, row = csv.reader(io.StringIO(printed(at, "--format=csv", "odd")))
    assert header == ["timestamp", "__name__", "text", "value"]
    assert row[1:] == ["odd", "'=1+1,\"\x1b[2J", "-1"]
    screen, terminal = pty.openpty()
    command = [binary("millrace"), "query", f"--url=http://{filled.address}", "--format=csv"]
    subprocess.run([*command, at, "odd"], stdout=terminal, check=True)
    os.close(terminal)
    with open(screen, "rb") as shown:
        assert b"\\u001b[2J" in shown.readline() + shown.readline()

    failed = run_millrace("query", f"--url=http://{filled.address}", "sum(")
    assert failed.returncode == 1 and "1:5: parse error" in failed.stderr


@pytest.mark.parametrize("command", ["query", "export"])
def test_csv_holds_no_formula_and_imports_as_it_was(start, server, command):
    texts = ["a;=1+1;", "a\t@b", "a\n-b", 'a;"=1', "a;'=1", "=1", "'=1", "-1"]
    values = itertools.cycle([-1.5, math.inf, -math.inf])
    sent = [series("m", (NOW, next(values)), value=text, **{"n;+1": "x"}) for text in texts]
    store(server, *sent)
    asked = [f"--time={NOW // 1000}", "m"] if command == "query" else []
    text = run_millrace(command, f"--url=http://{server.address}", "--format=csv", *asked).stdout
    for delimiter in ",;\t":
        cells = itertools.chain(*csv.reader(io.StringIO(text), delimiter=delimiter))
        risky = {cell for cell in cells if cell.startswith(tuple("=+-@"))}
        assert risky <= {"-1", "-1.5", "-1e999"}
    copy = start()
    assert copy.request("POST", "/api/v1/import?format=csv", text.encode()).status == 200
    assert stored(copy) == model(*sent)


def test_every_route_that_takes_a_form_reads_a_multipart_one(server):
    def post(route, *fields):
        command = ["curl", "-fsS", "--noproxy", "*", f"http://{server.address}/api/v1/{route}"]
        command += [word for field in fields for word in ("--form-string", field)]
        return subprocess.run(command, capture_output=True, check=True, text=True).stdout

    store(server, series("m", (NOW - 1000, 1.0), (NOW, 2.0), a="1"), series("n", (NOW, 1.0), b="1"))
    assert json.loads(post("labels", "match[]=m"))["data"] == ["__name__", "a"]
    assert json.loads(post("query", "query=1 +\n1", "time=4"))["data"]["result"] == [4, "2"]
    assert len(post("export", "match[]=m", "format=csv").splitlines()) == 3
    post("admin/tsdb/delete_series?match[]=m", f"start={NOW // 1000}")
    assert stored(server) == model(
        series("m", (NOW - 1000, 1.0), a="1"), series("n", (NOW, 1.0), b="1")
    )
