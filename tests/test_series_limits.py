"""Limits on active series, and drop rules, as a sender and an operator meet them."""

import json
import signal

import pytest

from support import DAY, NOW, flush, key, own_metrics, run_millrace, series, store, stored
from support import wait_until


@pytest.fixture
def start_with(start, tmp_path):
    def start_one(rules):
        (tmp_path / "rules.yml").write_text(rules)
        return start(f"--config.file={tmp_path / 'rules.yml'}")

    return start_one


@pytest.fixture
def reload(tmp_path):
    def reload_one(server, rules, logged="reloaded the config file"):
        before = server.log().count(logged)
        (tmp_path / "rules.yml").write_text(rules)
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: server.log().count(logged) > before)

    return reload_one


def up(time=NOW, **labels):
    return series("up", (time, 1.0), **labels)


def test_one_clusters_incident_spares_the_others(start_with):
    server = start_with("limits: {per_label: [{label: cluster, series: 3}]}")
    store(server, up(cluster="noisy", pod="old"))
    flood = [up(cluster="noisy", pod=str(pod)) for pod in range(100)]
    reply = server.write([*flood, up(NOW + 1, cluster="noisy", pod="old"), up(cluster="calm")])
    assert reply.status == 400
    assert b'cluster="noisy" has reached its limit of 3 active series' in reply.body
    held = stored(server)
    assert len(held) == 4
    assert len(held[key("up", cluster="noisy", pod="old")]) == 2
    assert key("up", cluster="calm") in held


def test_a_place_belongs_to_the_series_whatever_brings_it(start_with):
    server = start_with("limits: {series: 1}")
    store(server, up(job="a"))
    flush(server)
    server.kill()
    server.start()
    assert server.write([up(job="b")], version=2).status == 400
    store(server, up(job="a"), version=2)
    reply = server.request("POST", "/api/v1/import", b'up{job="a"} 1\nup{job="b"} 1\n')
    report = json.loads(reply.body)["data"]
    assert (reply.status, report["stored"], report["refused"]) == (400, 1, 1)
    assert report["refusals"][0]["line"] == 2
    assert "limits.series" in report["refusals"][0]["error"]


def test_history_neither_needs_a_place_nor_takes_one(start, start_with):
    server = start_with("limits: {series: 1}")
    old = f'up{{job="a"}} 1 {NOW - DAY}\nup{{job="b"}} 1 {NOW - DAY}\n'
    assert server.request("POST", "/api/v1/import", old.encode()).status == 200
    source = start()
    store(source, up(job="c"), up(job="d"))
    copy = run_millrace(
        "import", f"--from=http://{source.address}", f"--url=http://{server.address}"
    )
    assert copy.returncode == 0, copy.stderr
    store(server, up(job="live"))
    assert len(stored(server)) == 5


def test_a_quiet_series_frees_its_place(start_with):
    server = start_with("limits: {per_metric: {series: 1}, idle_timeout: 1s}")
    store(server, up(pod="gone"))
    wait_until(lambda: server.write([up(pod="next")]).status == 204, pause_s=0.2)
    assert server.write([up(pod="gone")]).status == 400


def test_rules_reload_and_a_bad_file_keeps_the_old_ones(start_with, reload):
    server = start_with("")
    store(server, up(env="dev"), up(env="prod"))
    reload(server, "limits: {series: 1}\ndrop: [{selector: '{env=\"dev\"}'}]")
    for time in (NOW + 1, NOW + 2):
        reply = server.write([up(time, env="dev"), up(time, env="prod")], version=2)
        assert reply.status == 204
        assert reply.headers["X-Prometheus-Remote-Write-Samples-Written"] == "2"
        assert server.write([up(env="new")]).status == 400
        reload(server, "limits: {series: many}", logged="the old rules stay")
    assert {labels: len(samples) for labels, samples in stored(server).items()} == {
        key("up", env="dev"): 1,
        key("up", env="prod"): 3,
    }
    reply = server.request("POST", "/api/v1/import", b'up{env="dev"} 1\n')
    report = json.loads(reply.body)["data"]
    assert (reply.status, report["stored"], report["dropped"]) == (200, 0, 1)
    metrics = own_metrics(server)
    assert metrics["millrace_dropped_samples_total"] == 3
    assert metrics["millrace_active_series"] == 1
    assert metrics["millrace_config_last_reload_successful"] == 0

    reload(server, "")
    store(server, up(env="new"))


def test_a_memory_limit_too_small_to_work_is_refused():
    ended = run_millrace("serve", "--web.listen-address=127.0.0.1:0", "--memory.limit=512")
    assert ended.returncode == 2
    assert "--memory.limit" in ended.stderr
