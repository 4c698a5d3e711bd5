"""Every kind of request at once, and then a shutdown in their midst.

CI also runs this against a build with ThreadSanitizer, whose reports fail the `start` fixture.
"""

import concurrent.futures
import contextlib
import http.client
import itertools
import json
import signal
import threading
import urllib.parse

import grpc
import pytest

from alerted import at
from grpc_client import Client, export_otlp
from harness import otlp, wire, workload
from secured import AUTH, TOKENS, basic, bearer, start_secured, write_web_config
from support import ALL_TIME, ANY_SERIES, DAY, NOW, admin, flush, model, own_metrics, series
from support import store, stored, wait_until, write_as

pytestmark = pytest.mark.threads

ROUNDS = 12  # That the slowest job makes before the shutdown.
WIDTH = 50  # Series in a write.
SPAN = {"start": NOW // 1000 - 600, "end": NOW // 1000}
READS = [
    ("api/v1/query", {"query": "topk(3, sum_over_time(kept[1d]))"}),
    ("api/v1/query", {"query": "kept[1d]", "format": "arrow"}),
    ("api/v1/query_range", {"query": 'sum by (via) (rate({i=~"1.*"}[5m]))', "step": 15, **SPAN}),
    ("api/v1/query_range", {"query": "histogram_quantile(0.9, latency)", "step": 60, **SPAN}),
    ("api/v1/series", {"match[]": "doomed"}),
    ("api/v1/label/via/values", {}),
    ("api/v1/metadata", {}),
    ("api/v1/search/label_names", {}),
    *(
        (f"api/v1/status/{name}", {})
        for name in ("bucket", "cardinality", "queries", "store", "tsdb")
    ),
    ("api/v1/rules", {}),
    ("api/v1/alerts", {}),
    ("api/v1/alertmanagers", {}),
    ("federate", {"match[]": "kept"}),
    ("metrics", {}),
]


def batch(name, via, number):
    """Each round has a time of its own, and every third one is late."""
    time = NOW - 300_000 + number - (5 * DAY if number % 3 == 2 else 0)
    return [series(name, (time, float(number)), via=via, i=str(i)) for i in range(WIDTH)]


def rule_file(name):
    """Every write is late for these rules, so they are mended all the time."""
    rules = [
        {"record": f"{name}:kept", "expr": 'sum by (via) (count_over_time(kept{i="1"}[1h]))'},
        {"record": f"{name}:doomed", "expr": f"sum({name}:kept) or count(doomed)"},
        {"alert": "Kept", "expr": f"{name}:kept > 1", "annotations": {"value": "{{ $value }}"}},
    ]
    return json.dumps({"groups": [{"name": name, "rules": rules}]})


class Jobs:
    """Each job_ method makes one round of its kind. Each job has a thread, and repeats."""

    def __init__(self, server, ca, config, hook):
        self.server, self.ca, self.config, self.hook = server, ca, config, hook
        self.grpc = Client(server, grpc.ssl_channel_credentials(ca.cert.read_bytes()))
        self.connection = server.connect()
        self.acknowledged = []

    def get(self, path, parameters):
        reply = self.server.request("GET", f"/{path}?{urllib.parse.urlencode(parameters)}")
        assert reply.status == 200, (path, reply.body)

    def job_write_on_one_connection(self, number):
        sent = batch("kept", "v1", number)
        headers = {**wire.V1_HEADERS, **bearer(TOKENS["write"])}
        self.connection.request(
            "POST", "/api/v1/write", wire.compress(wire.write_v1(sent)), headers
        )
        reply = self.connection.getresponse()
        assert (reply.read(), reply.status) == (b"", 204)
        self.acknowledged += sent

    def job_write_with_a_histogram(self, number):
        sent, time = batch("kept", "v2", number), NOW - 300_000 + number
        latency = wire.Series({"__name__": "latency"}, [], [wire.histogram(time, [number, 1], 2.0)])
        store(self.server, *sent, latency, version=2)
        self.acknowledged += sent

    def job_write_by_grpc(self, number):
        sent = batch("kept", "grpc", number)
        self.grpc.write(*sent, tenant="a")
        self.acknowledged += [one._replace(labels={**one.labels, "tenant_id": "a"}) for one in sent]

    def job_write_and_query_as_a_tenant(self, number):
        sent, tenant = batch("kept", "tenant", number), f"t{number % 3}"
        assert write_as(self.server, tenant, *sent).status == 204
        self.acknowledged += [
            one._replace(labels={**one.labels, "tenant_id": tenant}) for one in sent
        ]
        for path in ("query?query=kept", "status/queries", "status/tenants"):
            reply = self.server.request("GET", f"/api/v1/{path}", None, {"X-Scope-OrgID": tenant})
            assert reply.status == 200, (path, reply.body)

    def job_write_otlp(self, number):
        sent = batch("kept", "otlp", number)
        points = [
            otlp.point(one.samples[0][0], of={"via": "otlp", "i": one.labels["i"]}, asInt=number)
            for one in sent
        ]
        request = otlp.request(otlp.metric("kept", "gauge", points))
        if number % 2:
            assert otlp.send(self.server, request, "json+gzip").status == 200
        else:
            trust = grpc.ssl_channel_credentials(self.ca.cert.read_bytes())
            assert export_otlp(self.server, request, basic(), trust) == b""
        self.acknowledged += sent

    def job_import(self, number):
        sent = batch("kept", "import", number)
        text = "# TYPE kept gauge\n" + "".join(
            f'kept{{via="import",i="{one.labels["i"]}"}} {number} {one.samples[0][0]}\n'
            for one in sent
        )
        route = f"/api/v1/import?format=prometheus&group={number // 2}"
        reply = self.server.request("POST", route, text.encode())
        assert reply.status == 200, reply.body
        self.acknowledged += sent
        if number % 2:
            reply = self.server.request("POST", f"{route}&end_group=true", b"")
            assert reply.status == 200, reply.body

    def job_query(self, number):
        for path, parameters in READS[number % 2 :: 2]:
            self.get(path, parameters)

    def job_remote_read(self, number):
        self.server.read([(*ALL_TIME, ANY_SERIES)], streamed=number % 2 == 0)

    def job_export(self, number):
        self.get("api/v1/export", {"match[]": "kept", "format": ("arrow", "csv")[number % 2]})

    def job_read_by_grpc(self, _):
        self.grpc.info()
        self.grpc.labels("via")
        self.grpc.series([("i", "=~", "1.*")])

    def job_leave_early(self, _):
        stream = self.grpc.stream()
        next(stream, None)
        stream.cancel()
        with contextlib.closing(self.server.connect()) as connection:
            connection.request("GET", "/api/v1/query?query=kept[30d]", headers=basic())

    def job_be_refused(self, number):
        wrong = basic(password=str(number))
        assert self.server.request("GET", "/api/v1/labels", None, wrong).status == 401
        assert self.server.write([wire.Series({"no": "name"}, [(NOW, 1.0)])]).status == 400

    def job_delete(self, number):
        store(self.server, *batch("doomed", "v1", number))
        assert admin(self.server, "POST", "delete_series", **{"match[]": "doomed"})[0] == 204
        assert not stored(self.server, [("__name__", "=", "doomed")])

    def job_flush(self, number):
        flush(self.server)
        if number % 4 == 3:
            assert admin(self.server, "POST", "clean_tombstones")[0] == 204

    def job_backfill_and_backtest(self, _):
        form = urllib.parse.urlencode(
            {"file[]": rule_file("past"), "start": SPAN["end"] - 2, "whole_store": "true"}
        )
        for route in ("admin/rules/backfill", "rules/backtest"):
            reply = self.server.request("POST", f"/api/v1/{route}?{form}&end={SPAN['end']}")
            assert reply.status == 200, reply.body

    def job_reload(self, number):
        rules = {
            "retention": [{"selector": "doomed", "keep": f"{number % 2 + 10}d"}],
            "limits": {"series": 100_000 + number},
            "drop": [{"selector": f"dropped_{number}"}],
            "global": {"evaluation_interval": "250ms", "rule_query_offset": "0s"},
            "alerting": {"alertmanagers": [at(self.hook.address)] * (number % 2 + 1)},
            "rule_files": ["rules.yml", *(["more-rules.yml"] if number % 2 else [])],
        }
        self.config.with_suffix(".new").write_text(json.dumps(rules))
        self.config.with_suffix(".new").replace(self.config)
        # With the texts in one file, the server never sees a key beside another's certificate.
        cert, key = (file.read_text() for file in self.ca.issue("renewed"))
        write_web_config(self.ca.folder, {"tls_server_config": {"cert": cert, "key": key}, **AUTH})
        self.server.process.send_signal(signal.SIGHUP)
        metrics = own_metrics(self.server)
        assert metrics["millrace_config_last_reload_successful"] == 1
        assert metrics["millrace_web_config_last_reload_successful"] == 1


def test_all_kinds_of_work_at_once_and_a_shutdown_lose_no_acknowledged_write(start, ca, hook):
    config = ca.folder / "millrace.yml"
    config.write_text("")
    (ca.folder / "rules.yml").write_text(rule_file("live"))
    (ca.folder / "more-rules.yml").write_text(rule_file("more"))
    cert, key = ca.issue("grpc")
    bucket = ca.folder / "bucket.yml"
    bucket.write_text(json.dumps({"type": "FILESYSTEM", "config": {"directory": f"{ca.folder}/b"}}))
    flags = [
        f"--objstore.config-file={bucket}",
        "--objstore.ship-interval=1s",
        "--cpu.cores=32",
        f"--config.file={config}",
        "--grpc.listen-address=127.0.0.1:0",
        "--otlp.grpc-listen-address=127.0.0.1:0",
        f"--grpc.tls-cert-file={cert}",
        f"--grpc.tls-key-file={key}",
    ]
    secured = {**ca.tls(), **AUTH}
    server = start_secured(start, ca.folder, secured, *flags, context=ca.trust(), headers=basic())
    jobs = Jobs(server, ca, config, hook)
    rounds = {name: 0 for name in dir(jobs) if name.startswith("job_")}
    stopping, stopped = threading.Event(), threading.Event()
    progress = threading.Condition()

    def repeat(name):
        for number in itertools.count():
            # A job that ran far ahead would make the data grow faster than the others can read it.
            with progress:
                rounds[name] = number
                progress.notify_all()
                progress.wait_for(lambda: stopping.is_set() or number < min(rounds.values()) + 4)
            if stopped.is_set():
                return
            try:
                getattr(jobs, name)(number)
            except (
                AssertionError,
                RuntimeError,
                OSError,
                http.client.HTTPException,
                grpc.RpcError,
            ):
                if stopping.is_set():
                    return
                raise

    with concurrent.futures.ThreadPoolExecutor(len(rounds)) as pool:
        running = [pool.submit(repeat, name) for name in rounds]
        try:
            for goal in range(1, ROUNDS + 1):
                wait_until(lambda: min(rounds.values()) >= goal or any(j.done() for j in running))
        finally:
            with progress:
                stopping.set()
                progress.notify_all()
            try:
                exit_code = server.stop()
            finally:
                stopped.set()
    jobs.grpc.channel.close()
    jobs.connection.close()
    for job in running:
        job.result()
    assert exit_code == 0 and "reloaded the config file" in server.log()

    # On an empty disk, so all of it comes from the bucket.
    held = stored(start(flags[0]), [("__name__", "=", "kept")])
    assert len(jobs.acknowledged) >= 4 * ROUNDS * WIDTH
    for labels, samples in model(*jobs.acknowledged).items():
        assert set(samples) <= set(held[labels]), labels


def test_the_threads_of_32_cores_store_and_flush_what_32_clients_write_at_once(start):
    server = start("--cpu.cores=32")
    scrapes = [
        [
            [
                series("wide", (NOW - 15_000 * age, 1 / (1 + i + age)), of=str(client), i=str(i))
                for i in range(300)
            ]
            for age in (3, 1, 2)
        ]
        for client in range(32)
    ]
    lanes = [[wire.compress(wire.write_v1(one)) for one in lane] for lane in scrapes]
    workload.send(server, lanes)
    expected = model(*(one for lane in scrapes for scrape in lane for one in scrape))
    assert stored(server) == expected
    flush(server)
    assert stored(server) == expected
    metrics = own_metrics(server)
    for step in ("wal", "apply", "series", "flush"):
        assert metrics[f'millrace_serial_cpu_seconds_total{{step="{step}"}}'] > 0, step
