"""Real clients of the query API."""

import json
import subprocess
import time

import pytest

from harness import wire
from harness.servers import binary, free_port, version_of
from support import NOW, PATIENCE_S, series, store, stored, wait_until

pytestmark = pytest.mark.slow


def result(server, query, path="query", **parameters):
    reply = server.api(path, query=query, **parameters)
    assert reply["status"] == "success", reply
    return reply["data"]["result"]


def test_promtool_queries_series_and_labels(server):
    store(server, series("up", (NOW, 1.0), job="api"))
    at = NOW // 1000

    def printed(command, *arguments):
        line = [binary("promtool"), "query", command, f"http://{server.address}", *arguments]
        return subprocess.check_output(line, text=True, timeout=PATIENCE_S).strip()

    assert printed("instant", f"--time={at}", "up") == f'up{{job="api"}} => 1 @[{at}]'
    span = [f"--start={at}", f"--end={at + 1}"]
    assert printed("range", *span, "--step=1s", "sum(up)").endswith(f"1 @[{at}]\n1 @[{at + 1}]")
    assert printed("series", "--match=up") == '{__name__="up", job="api"}'
    assert printed("labels", "job") == "api"


def test_vmalert_fires_an_alert_and_writes_recorded_series_back(server, tmp_path):
    store(server, *(series("load", (int(time.time() - 60) * 1000, 3.0), host=h) for h in "ab"))
    rules = [{"record": "load:sum", "expr": "sum(load)"}, {"alert": "High", "expr": "load > 2"}]
    path = tmp_path / "rules.yml"
    path.write_text(json.dumps({"groups": [{"name": "g", "interval": "1s", "rules": rules}]}))
    url = f"http://{server.address}"
    command = [
        binary("vmalert"),
        f"-rule={path}",
        f"-httpListenAddr=127.0.0.1:{free_port()}",
        f"-datasource.url={url}",
        f"-remoteWrite.url={url}",
        "-remoteWrite.flushInterval=100ms",
        f"-notifier.url={url}/no-alertmanager",
        f"-external.url={url}",
    ]
    with subprocess.Popen(command) as vmalert:
        try:
            firing = 'count(ALERTS{alertname="High", alertstate="firing"}) == 2'
            wait_until(lambda: result(server, firing) and result(server, "load:sum == 6"))
        finally:
            vmalert.kill()


def test_a_pair_with_one_killed_for_a_while_gives_single_counts_and_no_gap(start, server):
    node = start("--collector.disable-defaults", kind="node-exporter")
    queue = {"batch_send_deadline": "100ms", "max_shards": 1}

    def start_replica(name):
        config = {
            "global": {"scrape_interval": "500ms", "external_labels": {"prometheus_replica": name}},
            "scrape_configs": [{"job_name": "n", "static_configs": [{"targets": [node.address]}]}],
            "remote_write": [
                {"url": f"http://{server.address}/api/v1/write", "queue_config": queue}
            ],
        }
        text = "".join(f"{key}: {json.dumps(value)}\n" for key, value in config.items())
        return start(kind="prometheus", config=text)

    def await_scrapes(name, after_s):
        matchers = [("__name__", "=", "up"), ("prometheus_replica", "=", name)]
        wait_until(lambda: stored(server, matchers, (int(after_s * 1000), 2**62)))

    first, _ = start_replica("a"), start_replica("b")
    for name in "ab":
        await_scrapes(name, 0)
    began = time.time()
    await_scrapes("a", began + 3)
    first.kill()
    await_scrapes("b", time.time() + 3)
    first.start()
    await_scrapes("a", time.time())
    ended = time.time()
    await_scrapes("a", ended + 1)

    def values(query, **parameters):
        steps = {"start": int(began) + 3, "end": int(ended), "step": 0.25}
        [found] = result(server, query, "query_range", **steps, **parameters)
        assert len(found["values"]) == (steps["end"] - steps["start"]) * 4 + 1, query
        return {value for _, value in found["values"]}

    assert values("count(last_over_time(up[2s]))") == {"1"}
    assert values("count(last_over_time(up[2s]))", dedup="false") == {"1", "2"}
    assert values('resets(promhttp_metric_handler_requests_total{code="200"}[2s])') == {"0"}


def test_prometheus_federates_floats_and_native_histograms(start, server):
    current = version_of("prometheus") >= (3, 8)
    now = int(time.time()) * 1000
    latency = wire.Series({"__name__": "latency"}, histograms=[wire.histogram(now, [1, 0, 2], 7.5)])
    load, pod = ("k8s.load", "k8s.pod") if current else ("k8s_load", "k8s_pod")
    store(server, series(load, (now, 1.5), **{pod: "a"}), latency)
    job = {
        "job_name": "federate",
        "scrape_interval": "1s",
        "honor_labels": True,
        **({"scrape_native_histograms": True} if current else {}),
        "metrics_path": "/federate",
        "params": {"match[]": ['{__name__=~".+"}']},
        "static_configs": [{"targets": [server.address]}],
    }
    flags = [] if current else ["--enable-feature=native-histograms"]
    prometheus = start(*flags, kind="prometheus", config=f"scrape_configs: {json.dumps([job])}\n")
    # Debian's Prometheus asks for protobuf with that flag, but scrapes no float histogram.
    for name in (load, "latency") if current else (load,):
        query = f'sum without (job) ({{__name__="{name}"}})'
        federated = wait_until(lambda: result(prometheus, query, time=now // 1000))
        assert federated == result(server, query, time=now // 1000)
