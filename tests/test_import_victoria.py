"""`millrace import --from` a real VictoriaMetrics, and the guide for that move."""

import contextlib
import http.server
import itertools
import json
import os
import random
import re
import signal
import subprocess
import threading
import time

import pytest

from harness import wire
from harness.servers import ROOT, binary
from support import (
    DAY,
    HOUR,
    MINUTE,
    NOW,
    key,
    model,
    run_millrace,
    samples_in_all,
    series,
    store,
    stored,
    victoria_with,
    wait_until,
)

START = NOW // (2 * HOUR) * (2 * HOUR) - 8 * HOUR
TIMES = range(START, START + 6 * HOUR, MINUTE)
SINCE = f"--start={(START - DAY) // 1000}"
# VictoriaMetrics keeps each of these exactly. Each of the first three starts a window.
SPECIAL = [wire.STALE_BITS, float("inf"), float("-inf"), 0.1, -2.5, 0.0, 123456789.125]
HISTORY = [
    series("special", *((t, SPECIAL[i % 7]) for i, t in enumerate(TIMES)), text='Zürich "<\\\n'),
    series("http.server.duration", (START - 1, 1.0), (START, 2.0), **{"service.name": "a"}),
    series("huge", (START, 1e21)),
    *(series("load", *((t, i * n / 8) for i, t in enumerate(TIMES)), n=str(n)) for n in range(3)),
]
SAMPLES = sum(len(one.samples) for one in HISTORY)


def copy(url, target, *flags, code=0):
    done = run_millrace("import", f"--url={target.address}", f"--from={url}", *flags)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def exports(source):
    """How many it has answered as JSON, and how many in the native format."""
    time.sleep(1.1)  # It caches its metrics for a second.
    text = source.request("GET", "/metrics").body.decode()
    line = r'vm_http_requests_total\{{path="/api/v1/export{}"\}} (\d+)'
    return [int(re.search(line.format(route), text)[1]) for route in ("", "/native")]


def test_the_native_export_gives_the_bits_that_the_json_does(start, server):
    chance = random.Random(1)
    shapes = [
        lambda i: 7.0,
        lambda i: 3.0 * i,
        lambda i: i * i + chance.randrange(3),
        lambda i: chance.uniform(-1, 1),
        lambda i: chance.choice([0.0, 1.5, 1e9, -1e-9]),
    ]
    sent = [series("escaped", (START, 1.0), text="\0a\1\2", **{"a\1": "b"})]
    for n, exponent in enumerate([*range(-45, 46, 3), -320, -300, -100, 100, 290] * len(shapes)):
        count = 9000 if n < len(shapes) else chance.choice([1, 2, 20, 300])
        times = [START + i * 900 + chance.randrange(1 + n % 2 * 50) for i in range(count)]
        values = [shapes[n % len(shapes)](i) * 10.0**exponent for i in range(count)]
        if n % 7 == 0:
            values[count // 2] = SPECIAL[n % 3]
        sent.append(series("m", *zip(times, values), n=str(n)))
    source, by_json = victoria_with(start, *sent), start()
    span = [f"--start={START // 1000}", f"--end={(START + 4 * HOUR) // 1000 - 1}"]
    assert samples_in_all(copy(source.address, server, *span)) == sum(len(s.samples) for s in sent)
    assert exports(source) == [1, 2]  # One to recognise it, and one for each window.
    with as_vmselect(source, ["7:0"]) as url:
        copy(url, by_json, *span)
    assert exports(source)[1] == 2
    assert stored(server) == stored(by_json)


def test_blocks_of_one_series_that_overlap_are_read_again_as_json(start, server):
    source = victoria_with(start, series("m", (START, 2.0), (START + 1, 1.0)), *HISTORY)
    store(source, series("m", (START, 1.0), (START + 1, 3.0)))
    source.request("GET", "/internal/force_flush")
    said = copy(source.address, server, SINCE)
    assert samples_in_all(said) == SAMPLES + 2 and "has 2 more values" in said
    assert stored(server) == model(series("m", (START, 2.0), (START + 1, 3.0)), *HISTORY)


def test_all_of_time_comes_with_stale_markers_and_dotted_names(start, server):
    far = series("far", (NOW - 900 * DAY, 1.0), (NOW + 9 * MINUTE, 2.0))
    source = victoria_with(start, *HISTORY, far)
    assert samples_in_all(copy(source.address, server)) == SAMPLES + 2
    assert stored(server) == model(*HISTORY, far)


def test_selectors_a_range_and_labels_apply(start, server):
    source = victoria_with(start, *HISTORY)
    flags = ['--match={"service.name"="a"}', r'--match={text=~"Zü.* \"<\\\\\n"}', "--add-label=a=b"]
    flags += [f"--start={START // 1000}", f"--end={TIMES[9] // 1000}"]
    assert "In all: 11 samples checked" in copy(source.address, server, "--dry-run", *flags)
    assert stored(server) == {}
    copy(source.address, server, *flags)
    assert stored(server) == model(
        wire.Series({**HISTORY[0].labels, "a": "b"}, HISTORY[0].samples[:10]),
        wire.Series({**HISTORY[1].labels, "a": "b"}, HISTORY[1].samples[1:]),
    )


def test_of_two_values_at_one_time_the_greater_is_copied_and_that_is_said(start, server):
    twice = [(START, 2.0), (START, 1.0), (START + 1, 5.0), (START + 1, 5.0)]
    source = victoria_with(
        start, series("m", *twice, (START + 2, wire.STALE_BITS), (START + 2, -1.0))
    )
    said = copy(source.address, server, SINCE)
    assert samples_in_all(said) == 3 and "has 2 more values" in said
    assert stored(server) == model(series("m", (START, 2.0), (START + 1, 5.0), (START + 2, -1.0)))


def test_what_its_deduplication_hides_stays_hidden_at_the_end_of_a_window(start, server):
    end = START + 2 * HOUR
    source = victoria_with(start, series("m", (end - 20_000, 1.0), (end - 9, 2.0), (end, 3.0)))
    source.stop()
    source.flags = ["-dedup.minScrapeInterval=15s"]
    source.start()
    copy(source.address, server, SINCE)
    assert stored(server) == model(series("m", (end - 20_000, 1.0), (end, 3.0)))


def test_a_window_past_the_source_s_limit_is_halved(start, server):
    source = victoria_with(
        start,
        *(series("m", (t, 1.0), n=str(t)) for t in TIMES[:120]),
        # The native export has no such limit, and deduplication rules it out.
        flags=["-search.maxSamplesPerQuery=50", "-dedup.minScrapeInterval=1ms"],
    )
    said = copy(source.address, server, SINCE)
    assert "maxSamplesPerQuery" in said and samples_in_all(said) == len(stored(server)) == 120


@contextlib.contextmanager
def as_vmselect(
    source, tenants, spoil=lambda body: body, outages=0, root=r"/select/7(?::0)?/prometheus"
):
    """Gives a single node the routes of a cluster, of which no package exists."""
    exports = itertools.count()

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            status, kind, reply = 400, "text/plain", b"unsupported URL format for path"
            if self.path == "/admin/tenants":
                status, reply = 200, json.dumps({"status": "success", "data": tenants}).encode()
            elif "/export" in self.path and next(exports) < outages:
                status, reply = 503, b"cannot fetch query results from vmstorage nodes"
            elif route := re.fullmatch(root + r"(/.*)", self.path):
                passed = {"Content-Type": self.headers["Content-Type"] or ""}
                status, reply, headers = source.request(self.command, route[1], body, passed)
                kind, reply = headers["Content-Type"], spoil(reply) if status == 200 else reply
            with contextlib.suppress(ConnectionError):
                self.send_response_only(status)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(reply)))
                self.end_headers()
                self.wfile.write(reply)

        do_GET = do_POST = answer

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()


def test_a_cluster_needs_a_tenant_in_its_url_only_if_it_has_several(start, server):
    source = victoria_with(start, *HISTORY)
    with as_vmselect(source, ["7:0", "8:1"]) as url:
        said = copy(url, server, SINCE, code=1)
        assert "(7:0, 8:1)" in said and "/select/7:0/prometheus" in said
        assert samples_in_all(copy(f"{url}/select/7/prometheus", server, SINCE)) == SAMPLES
    with as_vmselect(source, ["7:0"]) as url:
        assert samples_in_all(copy(url, server, SINCE)) == SAMPLES
    assert stored(server) == model(*HISTORY)


def test_a_cluster_with_a_storage_node_down_is_recognised_and_waited_for(start, server):
    with as_vmselect(victoria_with(start, *HISTORY), ["7:0", "8:1"], outages=3) as url:
        said = copy(f"{url}/select/7/prometheus", server, SINCE)
    assert "vmstorage nodes" in said and samples_in_all(said) == SAMPLES


def test_an_export_that_ends_in_an_error_is_read_again(start, server):
    source = victoria_with(start, *HISTORY)
    faults = [lambda body: body[:-3], lambda body: body.partition(b"\n")[0] + b"\ntimeout\n"]

    def spoil(body):
        return faults.pop()(body) if faults and body.count(b"\n") > 3 else body

    with as_vmselect(source, ["7:0"], spoil) as url:
        said = copy(url, server, f"--start={START // 1000}")
    assert not faults and 'broke off with "timeout"' in said
    assert samples_in_all(said) == SAMPLES - 1


def test_a_native_export_in_an_unknown_form_is_given_up(start, server):
    source, spoiled = victoria_with(start, *HISTORY), []

    def spoil(body):
        if not body.startswith(b"\0") or len(body) < 200:
            return body
        spoiled.append(body)
        return body[:-9] + b"timeout exceeded\n"

    with as_vmselect(source, [], spoil, root="") as url:
        said = copy(url, server, f"--start={START // 1000}")
    assert len(spoiled) == 1 and samples_in_all(said) == SAMPLES - 1
    assert stored(server) == {
        labels: [sample for sample in samples if sample[0] >= START]
        for labels, samples in model(*HISTORY).items()
    }


@pytest.mark.slow
def test_the_guide_moves_a_store_under_live_writes_past_an_interruption(
    start, server, state, tmp_path
):
    page = (ROOT / "docs/migrating.md").read_text().partition("## From VictoriaMetrics")[2]
    source = victoria_with(start, *HISTORY)
    environment = {
        **os.environ,
        "PATH": f"{os.path.dirname(binary('millrace'))}:{os.environ['PATH']}",
        "URL": f"http://{server.address}",
        "VICTORIA": f"http://{source.address}",
    }

    def part(heading, language):
        return re.search(rf"^#+ {heading}\n.*?```{language}\n(.*?)```", page, re.M | re.S)[1]

    def follow(heading, rate=0):
        return subprocess.Popen(
            ["bash", "-c", part(heading, "bash")],
            env={**environment, "RATE": str(rate)},
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def complete(heading):
        with follow(heading) as script:
            said = script.communicate()[0]
        assert script.returncode == 0, said
        return said

    def scrapes(store):
        store.request("GET", "/internal/force_flush")
        found = store.api("query", query="count_over_time(up[1h])")["data"]["result"]
        return int(found[0]["value"][1]) if found else 0

    target = {"targets": [server.address]}
    job = {"job_name": "live", "scrape_interval": "300ms", "static_configs": [target]}
    old, new = (
        flag.replace("127.0.0.1:8428", source.address).replace("127.0.0.1:9201", server.address)
        for flag in re.findall(r"-remoteWrite\S+", part("1. Write to both", "sh"))
    )
    agent = start(old, kind="vmagent", config=json.dumps({"scrape_configs": [job]}))
    wait_until(lambda: scrapes(source) > 0)
    agent.stop()
    agent.flags = [old, new]
    agent.start()
    wait_until(lambda: scrapes(server) > 0)
    both_since = time.time()

    with follow("2. Copy the history", rate=150) as slow:
        wait_until(lambda: list(state.glob("import-????????")))
        os.killpg(slow.pid, signal.SIGINT)
    assert key("load", n="1") not in stored(server, span=(TIMES[-1], TIMES[-1]))
    source.request("GET", "/internal/force_flush")
    assert "Resuming" in complete("2. Copy the history")
    copied_by = time.time()

    (tmp_path / "dashboards").mkdir()
    (tmp_path / "rules").mkdir()
    panel = {"title": "Load", "targets": [{"expr": "sum(max_over_time(load[1d]))"}]}
    (tmp_path / "dashboards/load.json").write_text(json.dumps({"panels": [panel]}))
    (tmp_path / "rules/load.yml").write_text("groups: [{rules: [{expr: 'vector(1)'}]}]")
    assert f"agree on {SAMPLES} samples" in complete("3. Compare the samples")
    assert "2 agree" in complete("4. Compare the dashboards and rules")

    # The guide leaves out the last minutes, and so all the live writes of this test.
    def agree_on_live_writes():
        source.request("GET", "/internal/force_flush")
        since, until = f"--start={int(both_since) - 60}", f"--end={int(copied_by) + 1}"
        return run_millrace("compare", source.address, server.address, since, until).returncode == 0

    wait_until(lambda: time.time() > copied_by + 1 and agree_on_live_writes(), pause_s=0.5)
