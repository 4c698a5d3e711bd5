"""Real senders and readers. Current ones also cover 2.0, histograms, streamed read and zstd."""

import http.client
import http.server
import json
import threading
import time
from typing import NamedTuple

import pytest

from harness import wire
from harness.servers import version_of
from support import stored, wait_until

pytestmark = pytest.mark.slow

QUERIES = [
    '{job=~".+"}[10m]',
    "rate(node_cpu_seconds_total[1m])",
    'max by (mode) (node_cpu_seconds_total{mode!~"idle|io.*"})',
    'count by (__name__) ({job="node", cpu=""})',
    "node_memory_MemFree_bytes / node_memory_MemTotal_bytes",
]
HISTOGRAM_QUERIES = [
    "prometheus_http_request_duration_seconds",
    "histogram_quantile(0.9, rate(prometheus_http_request_duration_seconds[1m]))",
]


class Seen(NamedTuple):
    path: str
    headers: http.client.HTTPMessage
    status: int
    reply_headers: http.client.HTTPMessage


@pytest.fixture
def tap(server):
    """A proxy before Millrace that notes each POST in `seen`, to tell which protocol was used."""

    class Forwarder(http.server.BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = server.request(self.command, self.path, body, dict(self.headers))
            if self.command == "POST":
                proxy.seen.append(Seen(self.path, self.headers, reply.status, reply.headers))
            self.send_response_only(reply.status)
            for name, value in reply.headers.items():
                if name not in ("Transfer-Encoding", "Connection"):
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.body)

        do_GET = do_POST = forward

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Forwarder) as proxy:
        proxy.seen, proxy.address = [], f"127.0.0.1:{proxy.server_port}"
        threading.Thread(target=proxy.serve_forever, args=(0.02,)).start()
        yield proxy
        proxy.shutdown()


@pytest.fixture
def node(start):
    collectors = [f"--collector.{name}" for name in ("disable-defaults", "cpu", "meminfo", "stat")]
    return start(*collectors, kind="node-exporter")


def job(name, address, **settings):
    targets = [{"targets": [address]}]
    return {"job_name": name, "scrape_interval": "1s", "static_configs": targets, **settings}


def as_yaml(**sections):
    return "".join(f"{name}: {json.dumps(value)}\n" for name, value in sections.items())


def answer(prometheus, query, at):
    reply = prometheus.api("query", query=query, time=at)
    assert reply["status"] == "success" and not reply.get("warnings"), reply
    return sorted(reply["data"]["result"], key=lambda result: sorted(result["metric"].items()))


def scrape_times(server, job_name):
    held = stored(server, [("__name__", "=", "up"), ("job", "=", job_name)])
    return [t for samples in held.values() for t, value in samples if value == wire.bits(1.0)]


def test_an_empty_prometheus_reads_through_millrace_what_another_wrote(start, server, tap, node):
    current = version_of("prometheus") >= (3, 8)
    # One shard keeps the order, so a later `up` shows that all before it has arrived.
    queue = {"batch_send_deadline": "100ms", "max_shards": 1}
    writes = [{"url": f"http://{server.address}/api/v1/write", "queue_config": queue}]
    jobs = [job("node", node.address)]
    if current:
        histograms = start(kind="prometheus")
        jobs.append(job("prometheus", histograms.address, scrape_native_histograms=True))
        writes[0]["protobuf_message"] = "io.prometheus.write.v2.Request"
        writes[0]["send_native_histograms"] = True
    tapped = {**writes[0], "url": f"http://{tap.address}/api/v1/write"}
    first = start(
        kind="prometheus", config=as_yaml(scrape_configs=jobs, remote_write=[*writes, tapped])
    )
    direct, second = (
        start(
            kind="prometheus",
            config=as_yaml(
                remote_read=[{"url": f"http://{address}/api/v1/read", "read_recent": True}]
            ),
        )
        for address in (server.address, tap.address)
    )

    names = [one["job_name"] for one in jobs]
    wait_until(lambda: all(len(scrape_times(server, name)) >= 4 for name in names))
    at = int(time.time())
    wait_until(lambda: all(scrape_times(server, name)[-1] > at * 1000 for name in names))
    for query in QUERIES + (HISTOGRAM_QUERIES if current else []):
        expected = answer(first, query, at)
        assert expected, query
        for reader in (direct, second):
            for got, wanted in zip(answer(reader, query, at), expected, strict=True):
                assert got == wanted, query

    written = [seen for seen in tap.seen if seen.path.endswith("/write")]
    read = [seen for seen in tap.seen if seen.path.endswith("/read")]
    assert {seen.status for seen in written} == {204}
    assert {"v2.Request" in seen.headers["Content-Type"] for seen in written} == {current}
    if current:
        assert all("streamed" in seen.reply_headers["Content-Type"] for seen in read)
        counted = "X-Prometheus-Remote-Write-Histograms-Written"
        assert sum(int(seen.reply_headers[counted]) for seen in written) > 0
        assert "histogram" in answer(direct, HISTOGRAM_QUERIES[0], at)[0]


def test_vmagent_writes_and_keeps_its_encoding_after_a_refusal(start, server, tap, node):
    too_long = job("refused", node.address)
    too_long["static_configs"][0]["labels"] = {f"l{i}": "v" for i in range(256)}
    too_long["metric_relabel_configs"] = [
        {"action": "keep", "source_labels": ["__name__"], "regex": "up"}
    ]
    start(
        f"-remoteWrite.url=http://{tap.address}/api/v1/write",
        "-remoteWrite.flushInterval=100ms",
        kind="vmagent",
        config=as_yaml(scrape_configs=[job("node", node.address), too_long]),
    )
    wait_until(lambda: sum(seen.status != 204 for seen in tap.seen) >= 2)
    wait_until(lambda: len(scrape_times(server, "node")) >= 3)

    exposed = node.request("GET", "/metrics").body.decode()
    total = float(exposed.partition("\nnode_memory_MemTotal_bytes ")[2].split()[0])
    [samples] = stored(server, [("__name__", "=", "node_memory_MemTotal_bytes")]).values()
    assert samples[0][1] == wire.bits(total)
    has_zstd = version_of("vmagent") >= (1, 88)
    assert {s.headers["Content-Encoding"] for s in tap.seen} == {"zstd" if has_zstd else "snappy"}
    assert {s.status for s in tap.seen} - {204} == {409 if has_zstd else 400}
