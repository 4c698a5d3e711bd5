"""`millrace import --from`, from Prometheus, from Millrace, and from servers that do less."""

import contextlib
import http.server
import shutil
import subprocess
import threading

import pytest

from harness import wire
from harness.servers import binary, free_port, version_of
from support import (
    ALL_TIME,
    DAY,
    HOUR,
    MINUTE,
    NOW,
    flush,
    model,
    run_millrace,
    samples_in_all,
    series,
    store,
    stored,
    wait_until,
)

START = NOW // (2 * HOUR) * (2 * HOUR) - 8 * HOUR
TIMES = range(START, START + 6 * HOUR, MINUTE)
AWKWARD = [-0.0, 5e-324, float("inf"), wire.STALE_BITS, 0xFFF8000000000ABC, 0.1 + 0.2]
HISTORY = [
    series("awkward", *((t, AWKWARD[i % 6]) for i, t in enumerate(TIMES)), city="Zürich"),
    *(series("load", *((t, i * n / 7) for i, t in enumerate(TIMES)), n=str(n)) for n in range(5)),
]
SAMPLES = len(HISTORY) * len(TIMES)
HISTOGRAMS = wire.Series(
    {"__name__": "latency"},
    histograms=[
        wire.histogram(t, [i % 50 + 1, 2 * (i % 50) + 1], i / 3, schema=2)
        for i, t in enumerate(TIMES)
    ],
)
SINCE = f"--start={(START - DAY) // 1000}"


@pytest.fixture
def source(start):
    filled = start()
    store(filled, *HISTORY)
    return filled


def copy(source, target, *flags, code=0):
    """Returns all that the command printed."""
    url = source if isinstance(source, str) else f"http://{source.address}"
    done = run_millrace("import", f"--url=http://{target.address}", f"--from={url}", *flags)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def histograms_of(server):
    answer = server.api("query", query="latency[1d]", time=TIMES[-1] / 1000)
    return answer["data"]["result"][0]["histograms"]


@contextlib.contextmanager
def stand_in(answer):
    """The URL of a server that replies with answer(path, first time, last time, request)."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            query = wire.fields(wire.decompress(body))[1][0]
            first, last = (wire.signed(wire.fields(query)[number][0]) for number in (1, 2))
            status, kind, reply = answer(self.path, first, last, query)
            with contextlib.suppress(ConnectionError):
                self.send_response_only(status)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(reply)))
                self.end_headers()
                self.wfile.write(reply)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def ask(server, query, streamed):
    body = wire.compress(wire.nested(1, query) + (wire.integer(2, 1) if streamed else b""))
    reply = server.request("POST", "/api/v1/read", body, wire.READ_HEADERS)
    return reply.status, reply.headers["Content-Type"], reply.body


def test_all_of_time_comes_from_another_millrace_with_every_bit(source, server, state):
    far = series("far", (-(2**63), 1.0), (-1, 2.0), (0, 3.0), (NOW - 999 * DAY, 4.0))
    soon = series("soon", (NOW + 9 * MINUTE, 5.0))
    store(source, far, soon, HISTOGRAMS)
    assert samples_in_all(copy(source, server)) == SAMPLES + 5 + len(TIMES)
    assert stored(server, [("__name__", "!=", "latency")]) == model(*HISTORY, far, soon)
    assert histograms_of(server) == histograms_of(source)
    assert not list(state.glob("*"))


@pytest.mark.slow
def test_prometheus_is_copied_with_its_external_labels_and_histograms(start, server):
    flags = ["--enable-feature=native-histograms"] if version_of("prometheus") < (3, 9) else []
    config = "global: {external_labels: {cluster: eu, replica: a}}"
    prometheus = start(*flags, kind="prometheus", config=config)
    store(prometheus, *HISTORY, HISTOGRAMS)
    said = copy(f"{prometheus.address}/api/v1/read", server, "--drop-label=replica", "--window=50m")
    assert samples_in_all(said) == SAMPLES + len(TIMES)
    expected = (wire.Series({**one.labels, "cluster": "eu"}, one.samples) for one in HISTORY)
    assert stored(server, [("__name__", "!=", "latency")]) == model(*expected)
    assert histograms_of(server) == histograms_of(prometheus)


def test_selectors_a_range_and_labels_apply_and_a_dry_run_sends_nothing(source, server):
    flags = ['--match=load{n=~"[12]"}', "--match=awkward", "--add-label=a=b", "--drop-label=city"]
    flags += [f"--start={TIMES[10] // 1000}", f"--end={TIMES[200] // 1000}"]
    assert f"In all: {3 * 191} samples checked" in copy(source, server, "--dry-run", *flags)
    assert stored(server) == {}
    copy(source, server, *flags)
    assert stored(server) == model(
        series("awkward", *HISTORY[0].samples[10:201], a="b"),
        *(wire.Series({**one.labels, "a": "b"}, one.samples[10:201]) for one in HISTORY[2:4]),
    )


def test_each_selector_that_selects_nothing_is_named(source, server):
    notice = 'no sample of {__name__="typo"} in that time'
    assert notice in copy(source, server, "--match=typo", SINCE)
    output = copy(source, server, "--match=awkward", "--match=typo", SINCE)
    assert notice in output and output.count("no sample of") == 1


def test_an_added_label_overwrites_none_and_joins_series_only_on_request(start, server):
    source = start()
    own = series("m", (START, 1.0), cluster="logs")
    later = series("m", (START + 4 * HOUR, 3.0), cluster="eu")
    store(source, own, series("m", (START, 2.0)), later)
    gained = series("m", (START, 2.0), cluster="eu")
    for _ in range(2):  # The second run must not resume behind the first of the two.
        assert "--join-series" in copy(source, server, SINCE, "--add-label=cluster=eu", code=1)
        assert stored(server) == model(own, gained)
    copy(source, server, SINCE, "--add-label=cluster=eu", "--join-series")
    assert stored(server) == model(own, gained, later)


def test_a_source_of_samples_is_read_in_windows_within_its_limit(start, server):
    limited = start("--storage.remote.read-sample-limit=300")
    store(limited, *HISTORY, HISTOGRAMS)

    def answer(path, first, last, query):
        assert path == "/v1/prometheus/read?db=public"
        return ask(limited, query, streamed=False)

    with stand_in(answer) as url:
        said = copy(f"{url}/v1/prometheus/read?db=public", server, SINCE)
    assert "shorter window" in said and samples_in_all(said) == SAMPLES + len(TIMES)
    assert stored(server, [("__name__", "!=", "latency")]) == model(*HISTORY)
    assert histograms_of(server) == histograms_of(limited)


def test_samples_may_be_unsorted_or_outside_the_range_and_a_bad_one_is_named(server):
    t = START
    unsorted = series("m", (t + 2, 1.0), (t - 1, 9.0), (t, 2.0), (t + 2, 3.0), (t + 9000, 9.0))
    invalid = wire.Series({"__name__": "h"}, histograms=[wire.histogram(t, [1], 1.0, schema=99)])
    reply = wire.compress(wire.nested(1, wire.write_v1([unsorted, invalid])))
    with stand_in(lambda *_: (200, "application/x-protobuf", reply)) as url:
        said = copy(url, server, f"--start={t // 1000}", f"--end={t // 1000 + 1}", code=4)
    assert "2 samples stored, 1 refused" in said and "schema" in said
    assert stored(server) == model(series("m", (t, 2.0), (t + 2, 3.0)))


def test_chunks_that_reach_past_the_range_are_trimmed(source, server):
    whole = source.try_read([(*ALL_TIME, [("n", "=", "1")])], streamed=True)
    with stand_in(lambda *_: (200, whole.headers["Content-Type"], whole.body)) as url:
        said = copy(url, server, f"--start={TIMES[5] // 1000}", f"--end={TIMES[300] // 1000}")
    assert samples_in_all(said) == 296
    assert stored(server) == model(wire.Series(HISTORY[2].labels, HISTORY[2].samples[5:301]))


def test_a_reply_that_is_busy_cut_or_followed_by_an_error_is_asked_for_again(source, server):
    faults = [
        lambda kind, body: (503, "text/plain", b"busy"),
        lambda kind, body: (200, kind, body[:-3]),
        lambda kind, body: (200, kind, body + b"late error\n"),
    ]

    def answer(path, first, last, query):
        status, kind, body = ask(source, query, streamed=True)
        return faults.pop()(kind, body) if faults else (status, kind, body)

    with stand_in(answer) as url:
        said = copy(url, server, f"--start={START // 1000}", "--max-samples-per-second=5000")
    assert not faults and samples_in_all(said) == SAMPLES
    assert stored(server) == model(*HISTORY)


def kill_a_copy(source, server, state):
    flags = [f"--url=http://{server.address}", f"--from=http://{source.address}", SINCE]
    slowly = ["--max-samples-per-second=60", "--window=5m"]
    with subprocess.Popen([binary("millrace"), "import", *flags, *slowly]) as throttled:
        wait_until(lambda: list(state.glob("import-????????")))
        throttled.kill()


@pytest.mark.parametrize("flushed", [False, True])
def test_a_killed_copy_goes_on_where_it_was(source, server, state, flushed):
    kill_a_copy(source, server, state)
    if flushed:
        flush(server)
    said = copy(source, server, SINCE)
    assert "Resuming" in said and 0 < samples_in_all(said) < SAMPLES
    assert stored(server) == model(*HISTORY) and not list(state.glob("import-????????"))


@pytest.mark.parametrize("live", [[], [series("up", (NOW, 1.0))]])
def test_a_killed_copy_starts_over_if_the_server_has_lost_its_disk(source, server, state, live):
    kill_a_copy(source, server, state)
    server.kill()
    shutil.rmtree(server.data)
    server.start()
    store(server, *live)
    assert "Starting over" in copy(source, server, SINCE)
    assert stored(server) == model(*HISTORY, *live)


def test_refused_samples_fail_the_copy_each_time(start, source):
    server = start("--storage.tsdb.out-of-order-time-window=1h")
    store(server, series("up", (NOW, 1.0)))
    for _ in range(2):
        said = copy(source, server, SINCE, code=4)
        assert "time-window" in said and f"In all: 0 samples stored, {SAMPLES} refused" in said


def start_with_three_hours_kept(start, *flags):
    """Age counts from the newest sample, so it keeps the last 181 minutes of HISTORY."""
    server = start("--storage.tsdb.retention.time=3h", *flags)
    store(server, wire.Series(HISTORY[1].labels, HISTORY[1].samples[-1:]))
    return server


def test_history_outside_the_retention_is_counted_apart_and_is_no_success(start, source, tmp_path):
    (tmp_path / "rules").write_text("retention: [{selector: awkward, keep: 1h}]")
    server = start_with_three_hours_kept(start, f"--config.file={tmp_path}/rules")
    said, kept = copy(source, server, SINCE, code=4), 61 + 5 * 181
    assert f"In all: {kept} samples stored, {SAMPLES - kept} outside the retention\n" in said
    assert "refused" not in said and "incomplete" not in said and "--start" in said
    assert stored(server) == model(
        wire.Series(HISTORY[0].labels, HISTORY[0].samples[-61:]),
        *(wire.Series(one.labels, one.samples[-181:]) for one in HISTORY[1:]),
    )


def test_history_that_the_rest_of_the_copy_makes_expire_is_no_success(start, source):
    server = start("--storage.tsdb.retention.time=3h")
    said = copy(source, server, SINCE, "--window=50m", code=4)
    assert f"In all: {6 * 181} samples stored, {6 * 179} outside the retention\n" in said
    copy(source, server, f"--start={TIMES[-181] // 1000}")


def test_history_that_a_rule_makes_expire_in_other_series_is_no_success(start, source, tmp_path):
    (tmp_path / "rules").write_text("""retention: [{selector: 'load{n="3"}', keep: 1h}]""")
    server = start(f"--config.file={tmp_path}/rules")
    said = copy(source, server, SINCE, "--window=50m", code=4)
    assert f"In all: {SAMPLES - 299} samples stored, 299 outside the retention\n" in said
    assert sum(len(samples) for samples in stored(server).values()) == SAMPLES - 299


def test_history_of_an_earlier_run_that_the_resumed_copy_makes_expire_is_no_success(
    start, source, state
):
    server = start("--storage.tsdb.retention.time=358m")  # All but the first minute.
    kill_a_copy(source, server, state)
    said = copy(source, server, SINCE, code=4)
    assert "Resuming" in said and "retention" in said


def test_expired_history_hides_no_other_refusal(start, source):
    server = start_with_three_hours_kept(start, "--storage.tsdb.out-of-order-time-window=2h")
    said = copy(source, server, SINCE, "--window=1d", code=4)
    assert f"{6 * 121} samples stored, {6 * 179} outside the retention, {6 * 60} refused" in said
    assert "time-window" in said and "older than the retention" not in said


def test_expired_samples_still_fail_the_import_of_a_file(start, tmp_path):
    server = start_with_three_hours_kept(start)
    (tmp_path / "old.prom").write_text(f"up 1 {START}\nup 2 {TIMES[-1]}\n")
    done = run_millrace("import", f"--url=http://{server.address}", tmp_path / "old.prom")
    assert done.returncode == 4 and "1 stored, 1 refused" in done.stdout
    assert "older than the retention" in done.stderr


def test_a_wrong_source_or_flag_is_named(server, tmp_path):
    assert "cannot connect" in copy(f"127.0.0.1:{free_port()}", server, code=1)
    assert "answered 404" in copy(f"{server.address}/elsewhere", server, code=1)
    for reply, cause in [
        ((200, "text/html", b"Sign in"), '"text/html", which is not remote read'),
        ((200, "application/x-protobuf", b""), "the reply is empty"),
        ((200, "application/x-protobuf", b"\xff\xff\xff\xff\x0f"), "is over 134217728 bytes"),
        ((500, "text/plain", b"no\x1b[2J"), r'answered 500: "no\u001b[2J"'),
    ]:
        with stand_in(lambda *_: reply) as url:
            assert cause in copy(url, server, SINCE, code=1)
    for flag, cause in [
        ("--match=a{", "--match"),
        ("--start=soon", "--start"),
        ("--metric=m", "only to files"),
        (tmp_path, "either a PATH or --from"),
    ]:
        assert cause in copy(server, server, flag, code=2)
    said = copy("ftp://127.0.0.1", server, code=2)
    assert "--from" in said and "--url" not in said
    assert run_millrace("import", f"--url={server.address}", "--end=1", tmp_path).returncode == 2
