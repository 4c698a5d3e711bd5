"""The cluster of deploy/thanos, with real Thanos. Needs THANOS_BIN."""

import json
import math
import os
import pathlib
import random
import shutil
import signal
import socket
import subprocess
import threading
import time

import pytest

from harness import wire
from harness.servers import ROOT, Server, binary, version_of
from support import (
    HOUR,
    NOW,
    PATIENCE_S,
    model,
    own_metrics,
    run_millrace,
    series,
    stored,
    wait_until,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("THANOS_BIN" not in os.environ, reason="THANOS_BIN names no Thanos"),
]

SCRIPT = ROOT / "deploy/thanos/cluster"
RECEIVE = "/api/v1/receive"


def free_port_range():
    """Below the ports that the system hands out by itself."""
    base = random.randrange(20_000, 30_000, 50)
    for port in range(base, base + 40):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                return None
    return base


class Part(Server):
    """The HTTP side of a process that the script runs."""

    def __init__(self, port):
        self.port = port


class Cluster:
    def __init__(self, folder):
        base = wait_until(free_port_range)
        self.folder = folder
        self.nodes = {number: Part(base + number) for number in (1, 2, 3)}
        self.router, self.query = Part(base + 20), Part(base + 30)
        settings = {"MILLRACE_BIN": binary("millrace"), "CLUSTER_DIR": folder, "BASE_PORT": base}
        self.environment = {**os.environ, **{name: str(v) for name, v in settings.items()}}
        self.processes, self.restarted = [], {}

    def run(self, *arguments):
        command = [SCRIPT, *arguments]
        self.processes.append(
            subprocess.Popen(command, env=self.environment, stdout=subprocess.PIPE)
        )
        if arguments[:1] == ("node",):
            self.restarted[int(arguments[1])] = self.processes[-1]
        return self.processes[-1]

    def kill_node(self, number):
        if process := self.restarted.get(number):
            process.kill()
            process.wait()
            return
        pid = int((self.folder / f"node{number}.pid").read_text())
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not pathlib.Path(f"/proc/{pid}").exists())

    def write(self, *sent, tenant="t"):
        headers = {**wire.V1_HEADERS, "THANOS-TENANT": tenant}
        return self.router.request("POST", RECEIVE, wire.compress(wire.write_v1(sent)), headers)

    def await_nodes_in_query(self, *numbers):
        def healthy():
            nodes = self.query.api("stores")["data"].get("receive", [])
            return sorted(
                int(n["labelSets"][0]["millrace_node"])
                for n in nodes
                if not n["lastError"] and "__millrace_refilling__" not in n["labelSets"][0]
            )

        wait_until(lambda: healthy() == list(numbers), pause_s=0.2)

    def queried(self):
        """All floats of the last day, in the form of stored()."""
        found = result(self.query, "query", query='{__name__=~".+"}[1d]', time=NOW / 1000)
        return {
            tuple(sorted(one["metric"].items())): [
                (round(time * 1000), wire.bits(float(value))) for time, value in one["values"]
            ]
            for one in found
        }


@pytest.fixture
def cluster(tmp_path):
    started = Cluster(tmp_path)
    try:
        assert b"is ready" in started.run().stdout.readline()
        started.await_nodes_in_query(1, 2, 3)
        yield started
    finally:
        for process in started.processes:
            process.terminate()
            process.wait(PATIENCE_S)
        for log in sorted(tmp_path.glob("*.log")):
            print(log.name, log.read_text()[-2000:], sep="\n")


def result(server, path, **parameters):
    reply = server.api(path, **parameters)
    assert reply["status"] == "success", reply
    return reply["data"]["result"] if path.startswith("query") else reply["data"]


def is_alike(a, b):
    """Equal, but for the last digits of a sum."""
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(is_alike(a[name], b[name]) for name in a)
    if isinstance(a, list):
        return len(a) == len(b) and all(map(is_alike, a, b))
    return a == b or isinstance(a, str) and math.isclose(float(a), float(b), rel_tol=1e-12)


QUERIES = [
    "node_cpu_seconds_total",
    "sum by (mode) (rate(node_cpu_seconds_total[5s]))",
    "node_memory_MemFree_bytes / node_memory_MemTotal_bytes",
    'count by (job) ({__name__=~".+"})',
    "prometheus_http_request_duration_seconds",
    "rate(prometheus_http_request_duration_seconds[5s])",
    "histogram_quantile(0.9, sum(rate(prometheus_http_request_duration_seconds[5s])))",
    "histogram_count(increase(prometheus_http_request_duration_seconds[5s]))",
]


def test_query_gives_the_answers_of_the_prometheus_that_wrote_through_the_router(cluster, start):
    if version_of("prometheus") < (3, 8):
        pytest.skip("PROMETHEUS_BIN does not name a current Prometheus")
    collectors = [f"--collector.{name}" for name in ("disable-defaults", "cpu", "meminfo")]
    targets = {"node": start(*collectors, kind="node-exporter"), "other": start(kind="prometheus")}
    config = {
        "global": {"scrape_interval": "1s", "scrape_native_histograms": True},
        "scrape_configs": [
            {"job_name": name, "static_configs": [{"targets": [target.address]}]}
            for name, target in targets.items()
        ],
        "remote_write": [
            {
                "url": f"http://{cluster.router.address}{RECEIVE}",
                "send_native_histograms": True,
                # One shard keeps the order, so a later `up` shows that all before it has arrived.
                "queue_config": {"batch_send_deadline": "100ms", "max_shards": 1},
            }
        ],
    }
    text = "".join(f"{name}: {json.dumps(value)}\n" for name, value in config.items())
    prometheus = start(kind="prometheus", config=text)
    wait_until(lambda: result(cluster.query, "query", query="min(count_over_time(up[1m])) >= 10"))
    end = int(time.time())
    wait_until(lambda: result(cluster.query, "query", query=f"min(timestamp(up)) > {end + 1}"))

    def answer(server, path, **parameters):
        found = result(server, path, **parameters)
        for one in found:
            one.get("metric", one).pop("tenant_id", None)
        return sorted(found, key=lambda one: sorted(one.get("metric", one).items()))

    def raw(server):
        return answer(server, "query", query='{job=~".+"}[1m]', time=end)

    assert raw(cluster.query) == raw(prometheus)
    assert any("histograms" in one for one in raw(prometheus))
    for query in QUERIES:
        steps = {"query": query, "start": end - 8, "end": end, "step": 1}
        expected = answer(prometheus, "query_range", **steps)
        assert expected and is_alike(answer(cluster.query, "query_range", **steps), expected), query
    match = {"match[]": '{job="node"}'}
    assert answer(cluster.query, "series", **match) == answer(prometheus, "series", **match)
    for path in ("label/mode/values", "label/__name__/values"):
        assert result(cluster.query, path, **match) == result(prometheus, path, **match)
    names = sorted([*result(prometheus, "labels", **match), "millrace_node", "tenant_id"])
    assert result(cluster.query, "labels", **match) == names


def test_the_router_keeps_tenants_apart_and_has_a_refusal_dropped(cluster):
    assert cluster.write(series("up", (NOW, 1.0)), tenant="a").status == 200
    assert cluster.write(series("up", (NOW, 2.0), tenant_id="a"), tenant="b").status == 200
    refused = cluster.write(series("kept", (NOW, 3.0)), series("early", (NOW + 9 * HOUR, 1.0)))
    assert refused.status == 409 and b"--write.max-future" in refused.body
    assert cluster.queried() == model(
        series("up", (NOW, 1.0), tenant_id="a"),
        series("up", (NOW, 2.0), tenant_id="b", exported_tenant_id="a"),
        series("kept", (NOW, 3.0), tenant_id="t"),
    )

    cluster.kill_node(1)
    cluster.kill_node(2)
    assert cluster.write(series("up", (NOW + 1, 1.0))).status >= 500


class Load:
    """Senders that try each request until it is acknowledged, as Prometheus does."""

    def __init__(self, cluster):
        self.cluster, self.acknowledged, self.is_over = cluster, [], False
        self.threads = [threading.Thread(target=self.send, args=(name,)) for name in "abc"]

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.is_over = True
        for thread in self.threads:
            thread.join()

    def send(self, name):
        at = NOW - 12 * HOUR
        while not self.is_over:
            sent = [
                series(name, (at, at % 977 / 7 + n), n=str(n), tenant_id="t") for n in range(20)
            ]
            if self.cluster.write(*sent).status == 200:
                self.acknowledged += sent
                at += 1000
            time.sleep(0.01)

    def await_more(self):
        enough = len(self.acknowledged) + 2000
        wait_until(lambda: len(self.acknowledged) > enough)


def gets_writes(node):
    try:
        return own_metrics(node)['millrace_written_samples_total{protocol="grpc"}'] > 0
    except OSError:
        return False


def stored_if_ready(node):
    try:
        return stored(node)
    except (OSError, RuntimeError):
        return None


def test_a_node_is_killed_under_load_comes_back_empty_and_is_refilled(cluster, tmp_path):
    lost = cluster.nodes[2]
    with Load(cluster) as load:
        load.await_more()
        cluster.kill_node(2)
        shutil.rmtree(cluster.folder / "node2")
        load.await_more()

        cluster.run("node", "2", "--refilling")
        wait_until(lambda: gets_writes(lost))
        cluster.await_nodes_in_query(1, 3)
        before = model(*list(load.acknowledged))
        queried = cluster.queried()
        assert all(queried[labels][: len(samples)] == samples for labels, samples in before.items())
        assert lost.request("GET", "/api/v1/query?query=a").status == 503

        for number in (1, 3):
            copied = run_millrace(
                "import",
                f"--url=http://{lost.address}",
                f"--from=http://{cluster.nodes[number].address}",
                f"--resume-dir={tmp_path / 'resume'}",
            )
            assert copied.returncode == 0, copied.stderr
        assert lost.request("POST", "/-/whole").status == 204
        load.await_more()

    everything = model(*load.acknowledged)
    # The router answers before the slowest node has.
    wait_until(lambda: all(stored_if_ready(node) == everything for node in cluster.nodes.values()))
    cluster.kill_node(1)
    cluster.kill_node(3)
    cluster.await_nodes_in_query(2)
    assert cluster.queried() == everything


def test_each_node_is_stopped_in_turn_and_then_gives_the_whole_answer_alone(cluster):
    with Load(cluster) as load:
        for number, node in cluster.nodes.items():
            load.await_more()
            cluster.kill_node(number)
            load.await_more()
            before = model(*list(load.acknowledged))
            cluster.run("node", str(number))
            held = wait_until(lambda: stored_if_ready(node))
            assert all(set(samples) <= set(held[labels]) for labels, samples in before.items())
            wait_until(lambda: gets_writes(node))
    everything = model(*load.acknowledged)
    for node in cluster.nodes.values():
        wait_until(lambda: stored_if_ready(node) == everything, pause_s=0.5)

    for number in cluster.nodes:
        others = [other for other in cluster.nodes if other != number]
        for other in others:
            cluster.kill_node(other)
        cluster.await_nodes_in_query(number)
        assert cluster.queried() == everything
        for other in others:
            cluster.run("node", str(other))
            wait_until(lambda: stored_if_ready(cluster.nodes[other]))


def test_query_fails_while_all_nodes_are_refilling_and_answers_once_one_is_not(cluster):
    sent = series("up", (NOW, 1.0), tenant_id="t")
    assert cluster.write(sent).status == 200
    for number, node in cluster.nodes.items():
        wait_until(lambda: stored_if_ready(node))
        cluster.kill_node(number)
        cluster.run("node", str(number), "--refilling")

    def count_refilling():
        nodes = cluster.query.api("stores")["data"].get("receive", [])
        return sum(
            not n["lastError"] and "__millrace_refilling__" in n["labelSets"][0] for n in nodes
        )

    wait_until(lambda: count_refilling() == 3, pause_s=0.2)
    reply = cluster.query.api("query", query="up", time=NOW / 1000)
    assert reply["status"] == "error" and "refilling" in reply["error"]
    # Thanos 0.41 makes a warning of any failed lookup of labels.
    for path in ("labels", "label/__name__/values"):
        reply = cluster.query.api(path)
        assert "refilling" in str(reply.get("error") or reply["warnings"])

    assert cluster.nodes[2].request("POST", "/-/whole").status == 204
    cluster.await_nodes_in_query(2)
    assert cluster.queried() == model(sent)
    assert result(cluster.query, "labels") == ["__name__", "millrace_node", "tenant_id"]
