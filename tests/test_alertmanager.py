"""Alerts on their way to a real Alertmanager, and to a mock where the request itself matters."""

import json
import pathlib
import re
import shutil
import time
from collections.abc import Callable
from typing import Any

import pytest

from alerted import Hook, Json, Start, at, start_ruler
from harness.servers import Server
from secured import PASSWORD, USERS, Authority, write_web_config
from support import own_metrics, series, store, wait_until


def start_alertmanager(start: Start, hook: Hook, *flags: str, wait: bool = True) -> Server:
    config = {
        "route": {"receiver": "r", "group_by": ["job"], "group_wait": "0s", "group_interval": "1s"},
        "receivers": [{"name": "r", "webhook_configs": [{"url": f"http://{hook.address}/"}]}],
    }
    return start(*flags, kind="alertmanager", config=json.dumps(config), wait=wait)


def set_up(server: Server, value: float, *jobs: str, **labels: str) -> None:
    now = int(time.time() * 1000)
    store(server, *(series("up", (now, float(value)), job=job, **labels) for job in jobs))


def counted(server: Server, name: str, address: str) -> float:
    metrics = own_metrics(server).items()
    return sum(v for key, v in metrics if f"notifications_{name}{{" in key and f"{address}/" in key)


def held(alertmanager: Server) -> dict[str, Json]:
    alerts = json.loads(alertmanager.request("GET", "/api/v2/alerts").body)
    return {alert["labels"]["job"]: alert for alert in alerts}


def test_an_alert_and_its_resolution_arrive_across_a_restart_of_either_side(
    start: Start, hook: Hook, tmp_path: pathlib.Path
) -> None:
    """An alert holds for four minutes, so none of these resolutions can be an expiry."""
    alertmanager = start_alertmanager(start, hook)
    server = start_ruler(start, tmp_path, {"alertmanagers": [at(alertmanager.address)]})

    def while_alertmanager_is_down(change: Callable[[], None]) -> None:
        alertmanager.stop()
        failures = counted(server, "failed_requests_total", alertmanager.address)
        change()
        wait_until(
            lambda: counted(server, "failed_requests_total", alertmanager.address) > failures
        )
        alertmanager.start()

    while_alertmanager_is_down(lambda: set_up(server, 0, "a", "b"))
    wait_until(lambda: hook.notified("firing").keys() == {"a", "b"})
    before = held(alertmanager)["a"]
    assert before["labels"] == {"alertname": "Down", "job": "a", "zone": "eu"}
    assert before["annotations"] == {"say": "a is <down>"}
    assert before["generatorURL"].startswith(f"http://{server.address}/")

    server.kill()
    server.start()
    wait_until(lambda: held(alertmanager)["a"]["updatedAt"] != before["updatedAt"])
    assert held(alertmanager)["a"]["startsAt"] == before["startsAt"]
    assert not hook.notified("resolved")
    set_up(server, 1, "a")
    wait_until(lambda: hook.notified("resolved").keys() == {"a"})

    while_alertmanager_is_down(lambda: set_up(server, 1, "b"))
    wait_until(lambda: "b" in hook.notified("resolved"))
    assert counted(server, "dropped_total", alertmanager.address) == 0


def test_an_alertmanager_that_has_lost_its_alerts_gets_them_again_and_a_dead_one_delays_none(
    start: Start, hook: Hook, tmp_path: pathlib.Path
) -> None:
    dead, alive = start_alertmanager(start, hook), start_alertmanager(start, hook)
    dead.kill()
    alerting = {"alertmanagers": [at(dead.address, alive.address)]}
    server = start_ruler(start, tmp_path, alerting, "--rules.alert.resend-delay=1s")
    set_up(server, 0, "a")
    wait_until(lambda: held(alive))
    alive.kill()
    alive.start()
    wait_until(lambda: held(alive))
    assert counted(server, "waiting", dead.address) == 1
    assert counted(server, "delay_seconds", dead.address) > 0
    assert "cannot send alerts" in server.log()


def test_a_pair_of_peers_gives_one_notification(
    start: Start, hook: Hook, tmp_path: pathlib.Path
) -> None:
    alertmanager = start_alertmanager(start, hook)
    alerting = {"alertmanagers": [at(alertmanager.address)]}
    a, b = pair = [start_ruler(start, tmp_path, alerting) for _ in range(2)]
    for node in pair:
        peers = [f"--peer.url={one.address}" for one in pair]
        assert node.stop() == 0
        node.flags = [*node.flags, "--peer.interval=1s", *peers]
    for node in pair:
        node.start()

    def await_sending(node: Server, count: int) -> None:
        wait_until(lambda: counted(node, "sent_total", alertmanager.address) >= count)

    set_up(a, 0, "a")  # The other node learns of it by repair.
    for node in pair:
        await_sending(node, 1)
    wait_until(lambda: hook.notified("firing"))

    b.kill()
    shutil.rmtree(b.data)
    b.start()
    await_sending(b, 1)
    for node in pair:
        set_up(node, 1, "a")
    for node in pair:
        await_sending(node, 2)
    wait_until(lambda: hook.notified("resolved"))
    assert [[one["status"] for one in body["alerts"]] for _, _, body in hook.posts] == [
        ["firing"],
        ["resolved"],
    ]


def test_tls_and_a_password_that_is_replaced(
    start: Start, hook: Hook, ca: Authority, tmp_path: pathlib.Path
) -> None:
    web = write_web_config(tmp_path, {**ca.mutual_tls(), "basic_auth_users": USERS})
    alertmanager = start_alertmanager(start, hook, f"--web.config.file={web}", wait=False)
    cert, key = ca.issue("client")
    (tmp_path / "password").write_text("wrong-secret\n")
    trusting = {"ca_file": ca.cert.name, "cert_file": cert.name, "key_file": key.name}
    access = {"scheme": "https", "basic_auth": {"username": "alice", "password_file": "password"}}
    entries = [at(alertmanager.address, **access, tls_config=t) for t in (trusting, {})]
    server = start_ruler(start, tmp_path, {"alertmanagers": entries})
    set_up(server, 0, "a")
    wait_until(lambda: "status 401; check the credentials" in server.log(), 0.1)
    wait_until(lambda: re.search(r"alerts \(2\).*certificate", server.log()), 0.1)

    (tmp_path / "password").write_text(PASSWORD + "\r\n")
    wait_until(lambda: hook.notified("firing"))
    wait_until(lambda: counted(server, "waiting", alertmanager.address) == 1)
    assert counted(server, "sent_total", alertmanager.address) >= 1
    assert "wrong-secret" not in server.log()


def test_a_token_and_headers_are_sent_but_not_logged_and_a_stop_delivers_what_waits(
    start: Start, hook: Hook, tmp_path: pathlib.Path
) -> None:
    access = {
        "authorization": {"credentials": "secret-token"},
        "http_headers": {"X-Key": {"secrets": ["secret-key"]}},
    }
    server = start_ruler(start, tmp_path, {"alertmanagers": [at(hook.address, **access)]})
    hook.status = 400
    set_up(server, 0, "refused")
    wait_until(lambda: "dropping an alert" in server.log())
    assert "Bearer <secret>" in server.log() and "secret-" not in server.log()

    hook.status = 503
    set_up(server, 0, "waiting")
    # The next try is then over a second away.
    wait_until(lambda: counted(server, "failed_requests_total", hook.address) >= 5)
    hook.status = 200
    assert server.stop() == 0
    _, headers, [alert] = hook.posts[0]
    assert (headers["Authorization"], headers["X-Key"]) == ("Bearer secret-token", "secret-key")
    assert alert["labels"]["job"] == "waiting"


RELABELLING = [
    {"source_labels": ["job", "no", "host"], "target_label": "joined"},
    {"source_labels": ["host"], "regex": r"(?P<n>\w+)\.(.*)", "target_label": "${n}_in"},
    {"source_labels": ["host"], "regex": r"(\w+)\.(.*)", "target_label": "a", "replacement": "$2$"},
    {"source_labels": ["host"], "regex": "db", "target_label": "unanchored"},
    {"target_label": "zone", "replacement": ""},
    {"action": "drop", "source_labels": ["job"], "regex": "a|Ä"},
    {"action": "Keep", "source_labels": ["job", "zone"], "separator": "/", "regex": "a/.*"},
    {"action": "keep", "source_labels": ["no"], "regex": None},
    *(
        {"action": a, "source_labels": ["job"], "target_label": "same"}
        for a in ("keepequal", "dropequal")
    ),
    *(
        {"action": a, "source_labels": ["job"], "target_label": "to"}
        for a in ("lowercase", "uppercase")
    ),
    {"action": "hashmod", "source_labels": ["job"], "modulus": 1000003, "target_label": "shard"},
    {"action": "labelmap", "regex": "(ho|jo).+", "replacement": "x_$1"},
    {"action": "labeldrop", "regex": "s.*|zon"},
    {"action": "labelkeep", "regex": "job|first"},
]


@pytest.mark.recorded
def test_alerts_are_relabelled_as_in_prometheus(
    start: Start, hook: Hook, from_prometheus: Any, tmp_path: pathlib.Path
) -> None:
    """Each rule has an entry of its own, whose path is its number."""

    def labels_from(kind: str) -> Json:
        entries = [
            at(hook.address, path_prefix=f"{kind}/{number}", alert_relabel_configs=[rule])
            for number, rule in enumerate(RELABELLING)
        ]
        first = [{"source_labels": ["zone"], "target_label": "first"}]
        alerting = {"alert_relabel_configs": first, "alertmanagers": entries}
        server = start_ruler(start, tmp_path, alerting, kind=kind)
        wait_until(lambda: server.api("alertmanagers")["data"]["activeAlertmanagers"])
        set_up(server, 0, "a", "Ä", "é", host="db.example.org", same="a")
        paths = [f"/{kind}/{number}/api/v2/alerts" for number in range(len(entries))]
        wait_until(lambda: all(map(hook.alerts, paths)))
        return [
            sorted(sorted(map(list, a["labels"].items())) for a in hook.alerts(p)) for p in paths
        ]

    inputs = json.dumps(RELABELLING).encode()
    theirs = from_prometheus("relabelling", inputs, lambda: labels_from("prometheus"))
    assert labels_from("millrace") == theirs


@pytest.mark.parametrize("asks_for_it", [False, True])
def test_alerts_pass_a_proxy_only_if_the_entry_asks_for_it(
    start: Start,
    hook: Hook,
    tmp_path: pathlib.Path,
    monkeypatch: pytest.MonkeyPatch,
    asks_for_it: bool,
) -> None:
    """Loopback is exempt, so the target has a name, but one too long for any DNS query."""
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://{hook.address}")
    target = "a" * 64 + ".invalid:9093"
    entry = at(target, proxy_from_environment=True) if asks_for_it else at(target)
    server = start_ruler(start, tmp_path, {"alertmanagers": [entry]})
    set_up(server, 0, "a")
    wait_until(lambda: hook.posts or counted(server, "failed_requests_total", target))
    assert bool(hook.alerts(f"http://{target}/api/v2/alerts")) == asks_for_it
