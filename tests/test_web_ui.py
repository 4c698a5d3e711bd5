"""Starts and fills real servers, and lets the Playwright tests of ui/tests drive their pages."""

import json
import os
import pathlib
import re
import socket
import subprocess
from collections.abc import Callable

import pytest

import s3
from harness import wire
from harness.servers import ROOT, Server, free_port
from secured import AUTH, TOKENS, bearer, start_secured
from support import DAY, HOUR, MINUTE, NOW, admin, flush, restart_with, series, store, wait_until
from support import write_as

pytestmark = pytest.mark.slow

END = 1_709_294_400_000  # 2024-03-01 12:00 UTC
LAST_HOUR = list(enumerate(range(END - HOUR, END + 1, MINUTE)))
MARKUP = json.loads((ROOT / "ui/tests/markup.json").read_text())

Start = Callable[..., Server]


def play(url, *specs):
    """PLAYWRIGHT_GREP runs only the tests whose names match it."""
    command = [ROOT / "scripts/ui-npm", "test", "--", *specs]
    if "PLAYWRIGHT_GREP" in os.environ:
        command += ["--grep", os.environ["PLAYWRIGHT_GREP"], "--pass-with-no-tests"]
    assert subprocess.run(command, env={**os.environ, "MILLRACE_URL": url}).returncode == 0


def hourly(name, value_of_minute, **labels):
    return series(name, *((time, float(value_of_minute(i))) for i, time in LAST_HOUR), **labels)


def example_series():
    rooms = {"attic": lambda i: 20 + i / 10, "cellar": lambda i: 8, "hall": lambda i: 15 - i / 20}
    for room, value in rooms.items():
        yield hourly("room_celsius", value, house="mill", room=room)
    for le, per_minute in {"0.1": 60, "1": 240, "+Inf": 300}.items():
        yield hourly("wait_seconds_bucket", lambda i: per_minute * i, le=le)
    # Each second counts 1 in (0.5, 1], nothing in (1, 2], and 3 in (2, 4].
    native = [wire.histogram(time, [60 * i, 0, 180 * i], 600.0 * i) for i, time in LAST_HOUR]
    yield wire.Series({"__name__": "latency_seconds"}, histograms=native)
    # Ten paths on one day, and 150 on the next.
    for path in range(150):
        days = (1, 0) if path < 10 else (0,)
        samples = [(END - MINUTE - day * DAY, float(path)) for day in days]
        yield series("requests_total", *samples, job="api", path=f"/{path}")
    yield series("archive", (END - 30 * DAY, 1.0))
    yield series(MARKUP["metric"], (END, 1.0), **{MARKUP["label"]: "odd"})
    for number, text in enumerate(MARKUP["values"]):
        yield hourly("note", lambda _: -number, text=text)


def fill(server):
    store(server, *example_series())
    flush(server)
    store(server, series("up", (NOW, 1.0), job="mill"))
    store(server, series("up", (NOW - MINUTE, 1.0), job="mill"))
    ahead = series("note", (NOW + DAY, 1.0), text=MARKUP["values"][0])
    assert server.write([ahead]).status == 400


def test_every_view_of_a_store_with_data(start):
    server = start("--query.slow-threshold=0s")  # Listed however quick they are.
    fill(server)
    play(f"http://{server.address}/", "tests/filled", "tests/units")


def changing_series():
    flow = {time + 17 * MINUTE: 10.0 for time in range(END - 365 * DAY, END, HOUR)}
    flow[END - 11 * DAY + 17 * MINUTE] = 900.0
    yield series("flow", *flow.items())
    began = END - 100 * DAY
    yield series(
        "brief", (began, 3.0), (began + MINUTE, 3.0), (began + 2 * MINUTE, wire.STALE_BITS)
    )
    yield series("seldom_total", *((END - i * 5 * MINUTE, 600.0 * (99 - i)) for i in range(99)))
    for job, bounds in {"old": ("1", "5", "+Inf"), "new": ("1.0", "5.0", "+Inf")}.items():
        for le, count in zip(bounds, (6, 10, 10)):
            yield hourly("spelled_bucket", lambda _: count, job=job, le=le)
    early, late = LAST_HOUR[:20], LAST_HOUR[20:]
    layouts = {"1": (5, early), "5": (9, early), "2": (6, late), "10": (10, late)}
    for le, (count, minutes) in {**layouts, "+Inf": (10, LAST_HOUR)}.items():
        yield series("moved_bucket", *((time, float(count)) for _, time in minutes), le=le)
    for disk, more in {"a": 1000, "b": 2000}.items():
        yield hourly("disk_bytes", lambda _: 512_300_000_000 + more, disk=disk)
    yield from (series(f"gauge_{i}", (END, 1.0)) for i in range(11))
    yield hourly("http.server.requests", lambda i: i)
    for name in ("kept", "deleted"):
        yield series(name, (END - 800 * DAY, 1.0), (END - 800 * DAY + MINUTE, 1.0))


def test_sparse_old_and_changing_data(start, tmp_path):
    source = start()
    store(source, series("rainfall", (800_000_000_000, 4.0)))
    exported = source.request("GET", "/api/v1/export?match[]=rainfall")
    (tmp_path / "rainfall.arrows").write_bytes(exported.body)
    server = start(f"--arrow.path={tmp_path}")
    store(server, *changing_series())
    flush(server)
    assert admin(server, "POST", "delete_series", **{"match[]": "deleted"})[0] == 204
    text = f"# TYPE water_bucket gauge\nwater_bucket 3 {END}\nup 1 {NOW}\n"
    assert server.request("POST", "/api/v1/import?format=prometheus", text).status == 200
    play(f"http://{server.address}/", "tests/history.spec.ts")


def test_an_empty_store(server):
    play(f"http://{server.address}/", "tests/empty.spec.ts")


def test_a_retention_in_its_grace_period(server):
    store(server, series("archive", (END, 1.0)), series("up", (NOW, 1.0)))
    flush(server)
    restart_with(server, "--storage.tsdb.retention.time=1d")
    play(f"http://{server.address}/", "tests/retention.spec.ts")


def test_a_pair_that_is_not_joined(server):
    store(server, *(series("up", (END, 1.0), replica=name) for name in "ab"))
    play(f"http://{server.address}/", "tests/pair.spec.ts")


def test_tenants(server):
    for tenant, count in {"a": 1, "b": 2}.items():
        samples = (NOW, 1.0), (NOW + DAY, 1.0)
        sent = [series(f"of_{tenant}", *samples, i=str(i)) for i in range(count)]
        assert write_as(server, tenant, *sent).status == 400
    wait_until(lambda: all(one["activeSeries"] for one in server.api("status/tenants")["data"]))
    play(f"http://{server.address}/", "tests/tenants.spec.ts")


def rules_flag(folder: pathlib.Path) -> str:
    def rule_file(name: str, interval: str, *rules: dict[str, object]) -> list[str]:
        group = {"name": name, "interval": interval, "rules": rules}
        (folder / f"{name}.yml").write_text(json.dumps({"groups": [group]}))
        return [f"{name}.yml"]

    seats = "last_over_time(seat[1d])"
    summary = {"summary": "The level is {{ $value }} " + MARKUP["values"][0]}
    idle = [{"record": f"idle:{i}", "expr": f"sum(absent_{i})"} for i in range(5000)]
    files = rule_file("idle", "1d", *idle) + rule_file(
        "mill",
        "1s",
        {"alert": "Slow", "expr": "vector(1)", "for": "1d"},
        {
            "alert": "Flood",
            "expr": "vector(7) > 5",
            "labels": {"severity": "page"},
            "annotations": summary,
        },
        {"alert": "Crowd", "expr": seats},
        {"alert": "Broken", "expr": f"vector(1) + on () {seats}"},
        {"record": "seats:taken", "expr": f"sum({seats})", "labels": {"hall": "east"}},
    )
    tenants = {t: rule_file(t, "1s", {"alert": f"Of_{t}", "expr": "vector(1)"}) for t in "ab"}
    config = folder / "millrace.yml"
    config.write_text(json.dumps({"rule_files": files, "tenant_rule_files": tenants}))
    return f"--config.file={config}"


def test_rules_and_alerts(start: Start, tmp_path: pathlib.Path) -> None:
    server = start(rules_flag(tmp_path))
    store(server, *(series("seat", (NOW - HOUR, 1.0), seat=str(i)) for i in range(30)))
    wait_until(lambda: server.api("query", query="seats:taken")["data"]["result"], 0.2)
    play(f"http://{server.address}/", "tests/rules.spec.ts")


def test_peers(start: Start) -> None:
    gone = start()
    assert gone.stop() == 0
    live = start(f"--peer.url=http://{gone.address}")
    store(live, series("missed", *((END + i, 1.0) for i in range(3))))
    server = start("--peer.interval=1s", *(f"--peer.url=http://{p.address}" for p in (live, gone)))
    play(f"http://{server.address}/", "tests/peers.spec.ts")


def test_a_bucket(start: Start, tmp_path: pathlib.Path) -> None:
    refusal = []
    with (
        s3.s3_server(tmp_path / "s3") as endpoint,
        s3.loopback_server(lambda one: one.reply(*refusal or one.forward(endpoint))) as proxy,
    ):
        flags = "--objstore.ship-interval=1s", "--objstore.cache-size=1B"
        server = start(s3.bucket_file(tmp_path, proxy.address, "ui"), *flags)
        store(server, series("archive", (END, 1.0)))
        flush(server)
        play(f"http://{server.address}/", "tests/bucket.spec.ts", "--grep-invert=fails")
        refusal += [403, s3.s3_error("AccessDenied", "&lt;i&gt;denied")]
        store(server, series("up", (NOW, 1.0)))
        play(f"http://{server.address}/", "tests/bucket.spec.ts", "--grep-invert=works")
        server.kill()


def test_under_a_prefix_and_with_a_password(start, tmp_path):
    server = start_secured(start, tmp_path, AUTH, "--web.route-prefix=/a/b")
    text = [f'room_celsius{{room="{room}"}} 1 {END}\n' for room in "xyz"] + [f"up 1 {NOW}\n"]
    path = "/a/b/api/v1/import?format=prometheus"
    assert server.request("POST", path, "".join(text), bearer(TOKENS["write"])).status == 200
    play(f"http://{server.address}/a/b/", "tests/guarded.spec.ts")


@pytest.fixture
def nginx(tmp_path):
    """Starts it on that port of loopback, with one `location` block."""
    processes = []

    def is_listening(port):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def start_one(port, location):
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        folders = "".join(f"{kind}_temp_path {tmp_path};" for kind in kinds)
        (tmp_path / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {tmp_path}/nginx.pid; events {{}}"
            f"http {{ access_log off; {folders} server {{ listen 127.0.0.1:{port}; {location} }} }}"
        )
        command = ["/usr/sbin/nginx", "-e", "stderr", "-c", tmp_path / "nginx.conf"]
        processes.append(subprocess.Popen(command))
        wait_until(lambda: is_listening(port))

    yield start_one
    for process in processes:
        process.terminate()
        process.wait()


@pytest.mark.parametrize("strips", [False, True])
def test_behind_nginx_with_prometheus_as_the_sender(start, nginx, strips):
    port = free_port()
    url = f"http://127.0.0.1:{port}/millrace"
    server = start(f"--web.external-url={url}", *["--web.route-prefix=/"] * strips, wait=False)
    wait_until(lambda: "ready;" in server.log())
    manual = (ROOT / "docs/security.md").read_text()
    location = re.search("```nginx\n(.*?)```", manual, re.DOTALL)[1]
    if strips:
        location = location.replace("{", "{" + re.search("`(rewrite .*?)`", manual)[1], 1)
    nginx(port, location.replace("127.0.0.1:9201", server.address))

    job = {
        "job_name": "millrace",
        "metrics_path": "/millrace/metrics",
        "scrape_interval": "2s",
        "static_configs": [{"targets": [f"127.0.0.1:{port}"]}],
    }
    write = {"url": f"{url}/api/v1/write", "queue_config": {"batch_send_deadline": "100ms"}}
    config = f"scrape_configs: {json.dumps([job])}\nremote_write: {json.dumps([write])}\n"
    start(kind="prometheus", config=config)
    route = "/millrace" * (not strips) + "/api/v1/query?query=up==1"
    wait_until(lambda: b'"up"' in server.request("GET", route).body, 0.2)
    play(f"{url}/", "tests/proxied.spec.ts")
