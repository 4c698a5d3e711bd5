"""Prometheus's blocks, in and out. Prometheus 3 also covers histograms and XOR2."""

import contextlib
import http.server
import json
import os
import pathlib
import re
import shutil
import subprocess
import threading

import pytest

from harness import wire
from harness.servers import ROOT, binary, version_of
from support import (
    ALL_TIME,
    ANY_SERIES,
    DAY,
    HOUR,
    MINUTE,
    NOW,
    admin,
    flip_byte,
    key,
    model,
    run_millrace,
    samples_in_all,
    series,
    snapshot,
    store,
    stored,
    wait_until,
)

needs_prometheus_3 = pytest.mark.skipif(
    version_of("prometheus") < (3, 11), reason="PROMETHEUS_BIN is older than 3.11"
)

START = (NOW - 10 * DAY) // (18 * HOUR) * (18 * HOUR)
TIMES = range(START, START + 6 * HOUR, MINUTE)
AWKWARD = [-0.0, 5e-324, float("inf"), -1.7976931348623157e308, 0.1 + 0.2]
HISTORY = [
    series("awkward", *((t, AWKWARD[i % 5]) for i, t in enumerate(TIMES)), city="Zürich"),
    *(
        series("requests", *((t + i % 3 * 1000, i * n / 7) for i, t in enumerate(TIMES)), n=str(n))
        for n in range(20)
    ),
]
CHUNKS_TYPE = "application/x-streamed-protobuf; proto=prometheus.ChunkedReadResponse"


def promtool(*arguments):
    beside = pathlib.Path(binary("prometheus")).with_name("promtool")
    subprocess.run([beside, "tsdb", *arguments], check=True, capture_output=True)


@pytest.fixture(scope="module")
def made_by_promtool(tmp_path_factory):
    home = tmp_path_factory.mktemp("promtool")
    with open(home / "history.txt", "w", encoding="utf-8") as text:
        for one in HISTORY:
            (_, name), (label, value) = one.labels.items()
            for t, number in one.samples:
                print(f'{name}{{{label}="{value}"}} {number!r} {t // 1000}', file=text)
        print("# EOF", file=text)
    promtool("create-blocks-from", "openmetrics", home / "history.txt", home / "blocks")
    return home / "blocks"


@pytest.fixture
def folder(made_by_promtool, tmp_path):
    """HISTORY as three blocks of two hours."""
    return shutil.copytree(made_by_promtool, tmp_path / "source")


def metas(folder):
    found = [json.loads(path.read_text()) for path in folder.glob("*/meta.json")]
    return sorted(found, key=lambda meta: meta["minTime"])


def make_thanos_block(folder, number, resolution=0, **labels):
    meta = metas(folder)[number]
    meta["thanos"] = {"labels": labels, "downsample": {"resolution": resolution}}
    block = folder / meta["ulid"]
    (block / "meta.json").write_text(json.dumps(meta))
    (block / "tombstones").unlink()
    return block


def history(*block_numbers, **labels):
    """The model of some of HISTORY's blocks, with more labels."""
    return model(
        *(
            wire.Series(
                {**one.labels, **labels},
                [s for s in one.samples if (s[0] - START) // (2 * HOUR) in block_numbers],
            )
            for one in HISTORY
        )
    )


def run(command, server, *arguments, code=0):
    """Returns all that the command printed."""
    done = run_millrace(command, f"--url=http://{server.address}", *arguments)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def export(server, output, *flags, code=0):
    return run("export", server, "--format=blocks", f"--output={output}", *flags, code=code)


def held_by(prometheus, matchers=ANY_SERIES):
    """As stored(), from chunks: in a reply of samples, Prometheus turns -0 into 0."""
    reply = prometheus.read([(*ALL_TIME, matchers)], streamed=True)
    return {
        labels: [sample for *_, data in chunks for sample in wire.decode_xor_chunk(data)]
        for _, labels, chunks in wire.parse_streamed_response(reply)
    }


def as_chunks(server, **span):
    query = "".join(f"&{name}={ms / 1000}" for name, ms in span.items())
    reply = server.request("GET", f'/api/v1/export?format=chunks&match[]={{n!=""}}{query}')
    assert reply.status == 200, reply.body
    return wire.parse_streamed_response(reply.body)


def test_blocks_made_by_promtool_import_exactly_and_twice(server, folder, state):
    for _ in range(2):
        assert samples_in_all(run("import", server, folder)) == 21 * len(TIMES)
        assert stored(server) == model(*HISTORY)
    assert not list(state.glob("*"))


def test_external_labels_apply_and_marked_or_downsampled_blocks_are_named(server, folder):
    make_thanos_block(folder, 0, cluster="eu", replica="a")
    marked = make_thanos_block(folder, 1)
    (marked / "deletion-mark.json").write_text("{}")
    downsampled = make_thanos_block(folder, 2, resolution=300_000)
    flags = ["--drop-label=replica", "--add-label=zone=x=y", "--add-label=cluster=us", folder]

    said = run("import", server, "--dry-run", *flags, code=4)
    assert '{cluster="eu",zone="x=y"}' in said.replace(", ", ",")
    assert stored(server) == {}
    said = run("import", server, *flags, code=4)
    assert re.search(f"Skipped.*{marked.name}.*marked for deletion", said)
    assert re.search(f"Refused.*{downsampled.name}.*downsampled to 5m", said)
    assert stored(server) == history(0, cluster="eu", zone="x=y")


def blocks_of(start, output, *sent):
    source = start()
    store(source, *sent)
    export(source, output)
    return output


def docs(value, **labels):
    return series("es_docs", (START, value), **labels)


def test_an_added_label_leaves_a_series_its_own(start, server, tmp_path):
    own = [docs(1.0, cluster="logs"), docs(2.0, cluster="search"), docs(3.0, cluster="eu", n="1")]
    folder = blocks_of(start, tmp_path / "out", *own, docs(4.0))
    run("import", server, "--add-label=cluster=eu", folder)
    assert stored(server) == model(*own, docs(4.0, cluster="eu"))


def test_an_external_label_keeps_a_stored_one_as_exported(start, server, tmp_path):
    folder = blocks_of(start, tmp_path / "out", docs(1.0, cluster="logs"), docs(2.0))
    make_thanos_block(folder, 0, cluster="eu")
    run("import", server, folder)
    assert stored(server) == model(
        docs(1.0, cluster="eu", exported_cluster="logs"), docs(2.0, cluster="eu")
    )


@pytest.mark.parametrize("is_external", [False, True])
def test_a_label_joins_two_series_only_on_request(start, server, tmp_path, is_external):
    later = series("es_docs", (START + DAY, 2.0), cluster="eu")
    folder = blocks_of(start, tmp_path / "out", docs(1.0), later)
    flags = [] if is_external else ["--add-label=cluster=eu"]
    for number in range(2 if is_external else 0):
        make_thanos_block(folder, number, cluster="eu")
    for more in (["--dry-run"], []):
        said = run("import", server, *flags, *more, folder, code=1)
        assert 'es_docs{cluster="eu"}' in said and "--join-series" in said
    assert stored(server) == {}
    run("import", server, *flags, "--join-series", folder)
    assert stored(server) == model(docs(1.0, cluster="eu"), later)


@pytest.mark.parametrize(
    "name, values, needs_flag",
    [
        ("cluster", ["logs", "search"], True),
        ("cluster", ["", "search"], True),
        ("prometheus_replica", ["prometheus-k-0", "prometheus-k-shard-1-0"], True),
        ("prometheus_replica", ["prometheus-k-0", "prometheus-k-1"], False),
    ],
)
def test_a_dropped_label_joins_only_replicas_unasked(start, tmp_path, name, values, needs_flag):
    source, samples = start(), [(START, 1.0), (START + DAY, 2.0)]
    for sample, value in zip(samples, values):
        store(source, series("m", sample, **({name: value} if value else {})))
    export(source, tmp_path / "out")
    joined = model(series("m", *samples))
    for origin in ([tmp_path / "out"], [f"--from={source.address}", f"--start={START // 1000}"]):
        server, flags = start(), [f"--drop-label={name}", *origin]
        if needs_flag:
            assert "--join-series" in run("import", server, *flags, code=1)
            assert stored(server) != joined
            flags.append("--join-series")
        run("import", server, *flags)
        assert stored(server) == joined


def test_a_dropped_external_label_joins_blocks(server, folder):
    for number, replica in enumerate("aba"):
        make_thanos_block(folder, number, replica=replica)
    run("import", server, "--drop-label=replica", folder)
    assert stored(server) == model(*HISTORY)


def test_each_export_and_a_copy_say_what_they_leave_out(start, server, tmp_path):
    store(server, docs(1.0))
    both = "exemplars and metadata were left out"
    for output in ("a.csv", "a.arrow", "arrow/"):
        assert both in run("export", server, f"--output={tmp_path}/{output}")
    assert both in export(server, tmp_path / "out")
    assert "Any exemplars were left out" in run("export", server, "--format=openmetrics")
    assert both in run("import", start(), f"--from={server.address}", f"--start={START // 1000}")


def test_a_damaged_chunk_fails_the_import_and_spares_the_others(server, folder):
    segment = folder / metas(folder)[1]["ulid"] / "chunks/000001"
    flip_byte(segment, 20)
    for flags in (["--dry-run"], []):
        assert f"{segment} is damaged at byte" in run("import", server, *flags, folder, code=1)
    held = stored(server)
    short = [labels for labels, samples in model(*HISTORY).items() if held[labels] != samples]
    assert short == [key("awkward", city="Zürich")]
    flip_byte(segment, 20)
    assert samples_in_all(run("import", server, folder)) == 21 * 120
    assert stored(server) == model(*HISTORY)


def test_refused_samples_fail_the_import_each_time(start, folder):
    server = start("--storage.tsdb.retention.time=5d")
    store(server, series("up", (NOW, 1.0)))
    for _ in range(2):
        said = run("import", server, folder, code=4)
        assert "retention" in said and f"{21 * len(TIMES)} refused" in said


def samples_held(server):
    return sum(len(samples) for samples in stored(server).values())


def test_blocks_that_later_ones_make_expire_are_no_success(start, folder, state):
    server = start("--storage.tsdb.retention.time=3h")
    for _ in range(2):
        said = run("import", server, folder, code=4)
        held = samples_held(server)
        assert 0 < held < 21 * 240 and "retention" in said and "Resuming" not in said
        assert f"In all: {held} samples stored, {21 * len(TIMES) - held} refused" in said


def test_blocks_that_a_file_beside_them_makes_expire_are_no_success(start, folder):
    server = start("--storage.tsdb.retention.time=5d")
    (folder / "now.prom").write_text(f"up 1 {NOW}\n")
    assert samples_in_all(run("import", server, folder, code=4)) == 0


def test_blocks_of_an_interrupted_run_that_expire_are_no_success(start, folder, state):
    server = start("--storage.tsdb.retention.time=358m")
    kill_an_import(server, folder, state)
    said = run("import", server, folder, code=4)
    assert "Resuming" in said and "the interrupted run" in said


def test_one_request_of_chunks_counts_what_expired_during_it(start, server):
    old = series("a", *((START + i, 1.0) for i in range(300_000)))
    store(server, old, series("b", (NOW, 1.0)))
    chunks = server.request("GET", '/api/v1/export?format=chunks&match[]={__name__!=""}').body
    target = start("--storage.tsdb.retention.time=5d")
    reply = target.request("POST", "/api/v1/import?format=chunks", chunks)
    report = json.loads(reply.body)["data"]
    assert (reply.status, report["stored"], report["expired"]) == (400, 1, 300_000)


def test_bad_flags_and_an_empty_folder_are_errors(server, folder, tmp_path):
    assert "NAME=VALUE" in run("import", server, "--add-label=zone", folder, code=2)
    assert "multiple of 2h" in export(server, tmp_path / "out", "--block-duration=1h", code=2)
    (tmp_path / "a.csv").write_text("timestamp,value\n")
    assert "only to blocks" in run("import", server, "--resume-dir=x", tmp_path / "a.csv", code=2)
    (tmp_path / "empty").mkdir()
    run("import", server, tmp_path / "empty", code=1)


def test_a_text_beside_blocks_is_named_and_left_out(server, folder):
    (folder / "notes.txt").write_text("copied 2026\n")
    assert "notes.txt" in run("import", server, folder)
    assert stored(server) == model(*HISTORY)


def kill_an_import(server, folder, state):
    command = [binary("millrace"), "import", f"--url=http://{server.address}", folder]
    with subprocess.Popen([*command, "--max-samples-per-second=200"]) as throttled:
        wait_until(lambda: list(state.glob("import-????????")))
        throttled.kill()


def test_a_killed_import_goes_on_where_it_was_and_leaves_its_source_alone(server, folder, state):
    def files():
        return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}

    before = files()
    kill_an_import(server, folder, state)
    said = run("import", server, folder)
    assert "Resuming" in said
    assert 0 < samples_in_all(said) < 21 * len(TIMES)
    assert stored(server) == model(*HISTORY)
    assert files() == before


@contextlib.contextmanager
def flaky_proxy(server, faults):
    """Each request takes the last of `faults`: "busy", "lost" or None."""

    class Flaky(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.do_POST()

        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            fault = faults.pop() if faults else None
            status, answer = 503, b"busy"
            if fault != "busy":
                status, answer, _ = server.request(
                    self.command, self.path, body, dict(self.headers)
                )
            if fault != "lost":
                self.send_response_only(status)
                self.send_header("Content-Length", str(len(answer)))
                self.end_headers()
                self.wfile.write(answer)

    with http.server.HTTPServer(("127.0.0.1", 0), Flaky) as proxy:
        proxy.address = f"127.0.0.1:{proxy.server_port}"
        threading.Thread(target=proxy.serve_forever, args=(0.02,)).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


def test_an_import_tries_again_after_a_503_and_after_a_lost_reply(server, folder):
    faults = [None, "lost", "busy", None]
    with flaky_proxy(server, faults) as proxy:
        run("import", proxy, folder)
    assert not faults and stored(server) == model(*HISTORY)


@pytest.mark.parametrize("live", [[], [series("up", (NOW, 1.0))]])
def test_a_killed_import_starts_over_if_the_server_has_lost_its_disk(server, folder, state, live):
    faults = []
    with flaky_proxy(server, faults) as proxy:
        kill_an_import(proxy, folder, state)
        server.kill()
        shutil.rmtree(server.data)
        server.start()
        store(server, *live)
        faults.append("busy")
        assert "Starting over" in run("import", proxy, folder)
    assert not faults and stored(server) == model(*HISTORY, *live)


def test_a_killed_import_starts_over_on_a_restored_backup(server, folder, state, tmp_path):
    older = series("older", (START - DAY, 1.0))
    store(server, older)
    backup = shutil.copytree(snapshot(server), tmp_path / "backup")
    with flaky_proxy(server, []) as proxy:
        kill_an_import(proxy, folder, state)
        server.kill()
        shutil.rmtree(server.data)
        shutil.copytree(backup, server.data)
        server.start()
        assert "Starting over" in run("import", proxy, folder)
    assert stored(server) == model(*HISTORY, older)


def test_an_import_stops_if_another_store_takes_over(start, server, folder):
    class Switching:
        stores = [server, server, start()]

        def request(self, *request):
            return self.stores.pop(0).request(*request)

    with flaky_proxy(Switching(), []) as proxy:
        assert "another store" in run("import", proxy, folder, code=1)


@pytest.mark.slow
def test_prometheus_s_tombstones_are_applied(start, server, folder):
    prometheus = start(kind="prometheus", data=folder)
    span = {"start": (START + HOUR) / 1000, "end": (START + 3 * HOUR) / 1000}
    assert admin(prometheus, "POST", "delete_series", **{"match[]": '{n=~"1.*"}'}, **span)[0] == 204
    assert admin(prometheus, "POST", "delete_series", **{"match[]": '{n="5"}'})[0] == 204
    run("import", server, snapshot(prometheus, skip_head="true"))
    held = stored(server)
    assert held == held_by(prometheus)
    assert key("requests", n="5") not in held and len(held[key("requests", n="1")]) < len(TIMES)


@pytest.mark.slow
def test_prometheus_answers_from_exported_blocks_and_compacts_them(start, server, tmp_path):
    nans = series("nans", (START + DAY, wire.STALE_BITS), (START + 2 * DAY, 0xFFF8000000000ABC))
    store(server, *HISTORY, nans)
    assert "exemplars" in export(server, tmp_path / "out", "--block-duration=2h")
    assert len(metas(tmp_path / "out")) == len(os.listdir(tmp_path / "out")) == 5
    promtool("analyze", tmp_path / "out", metas(tmp_path / "out")[0]["ulid"])

    prometheus = start(kind="prometheus", data=tmp_path / "out")
    assert held_by(prometheus) == model(*HISTORY, nans)
    answer = prometheus.api("query", query='count({n=~"1.", city=""})', time=START / 1000 + 60)
    assert answer["data"]["result"][0]["value"][1] == "10"
    assert prometheus.api("label/city/values")["data"] == ["Zürich"]

    # A head that spans over three hours starts a round of compactions.
    recent = series("recent", (NOW - 4 * HOUR, 1.0), (NOW, 2.0))
    store(prometheus, recent)
    wait_until(lambda: "Deleting obsolete block" in prometheus.log())
    assert held_by(prometheus) == model(*HISTORY, nans, recent)


def write_with_start_times(server):
    """Three samples without a start timestamp, and then 200 with one, for two counters."""
    samples = b"".join(
        wire.nested(
            2,
            wire.double(1, float(i % 100))
            + wire.integer(2, t)
            + wire.integer(3, 0 if i < 3 else START + i // 100 * 100 * MINUTE - 1),
        )
        for i, t in enumerate(TIMES[:203])
    )
    symbols = b"".join(wire.nested(4, text) for text in ("", "__name__", "c", "n", "1", "2"))
    entries = (wire.nested(5, wire.nested(1, bytes([1, 2, 3, n])) + samples) for n in (4, 5))
    body = wire.compress(symbols + b"".join(entries))
    assert server.request("POST", "/api/v1/write", body, wire.V2_HEADERS).status == 204


def test_start_timestamps_are_exported_on_request_and_else_counted(start, server, tmp_path):
    write_with_start_times(server)
    assert "400 start timestamps" in export(server, tmp_path / "plain")
    assert "start timestamps" not in export(server, tmp_path / "full", "--start-timestamps")
    second = start()
    run("import", second, tmp_path / "plain")
    assert stored(second) == stored(server) and as_chunks(second) != as_chunks(server)
    run("import", second, tmp_path / "full")
    assert as_chunks(second) == as_chunks(server)


def test_streamed_read_sends_start_timestamps_only_behind_its_flag(start, server):
    flagged = start("--storage.remote.read-start-timestamps")
    for one, expected in ((server, [(START, 1)]), (flagged, [(START, 1), (TIMES[3], 4)])):
        write_with_start_times(one)
        reply = one.read([(*ALL_TIME, ANY_SERIES)], streamed=True)
        _, _, chunks = wire.parse_streamed_response(reply)[0]
        assert [(first, encoding) for first, _, encoding, _ in chunks] == expected


@pytest.mark.slow
@needs_prometheus_3
def test_prometheus_3_reads_xor2_from_the_wire_and_from_blocks(start, tmp_path):
    server = start("--storage.remote.read-start-timestamps")
    write_with_start_times(server)
    export(server, tmp_path / "out", "--start-timestamps")
    features = "--enable-feature=xor2-encoding,st-storage"
    config = f"remote_read: [{{url: 'http://{server.address}/api/v1/read', read_recent: true}}]"
    by_wire = start(features, kind="prometheus", config=config)
    by_blocks = start(features, kind="prometheus", data=tmp_path / "out")
    for prometheus in (by_wire, by_blocks):
        answer = prometheus.api("query", query='c{n="1"}[1d]', time=TIMES[-1] / 1000)
        values = answer["data"]["result"][0]["values"]
        assert values == [[t // 1000, str(i % 100)] for i, t in enumerate(TIMES[:203])]

    # To trim a chunk, Prometheus decodes it and encodes it again, start timestamps included.
    span = {"start": TIMES[10], "end": TIMES[150]}
    trimmed = by_blocks.read([(*span.values(), ANY_SERIES)], streamed=True)
    second = start()
    reply = second.request("POST", "/api/v1/import", trimmed, {"Content-Type": CHUNKS_TYPE})
    assert reply.status == 200, reply.body
    assert as_chunks(second) == as_chunks(server, **span)


@pytest.mark.slow
@needs_prometheus_3
def test_histograms_and_xor2_come_from_prometheus_3_and_go_back(start, server, tmp_path):
    def histograms(name, **shape):
        made = [
            wire.histogram(t, [i % 50 + 1, 2 * (i % 50) + 1, 3][: 2 + i // 100 % 2], i / 3, **shape)
            for i, t in enumerate(TIMES[:170])
        ]
        return wire.Series({"__name__": name}, histograms=made)

    def answers(prometheus):
        queries = ("exponential[1d]", "custom[1d]", "increase(exponential[3h])")
        at = TIMES[170] / 1000
        return [prometheus.api("query", query=q, time=at)["data"]["result"][0] for q in queries]

    first = start("--enable-feature=xor2-encoding", kind="prometheus")
    floats = [wire.Series(one.labels, one.samples[:170]) for one in HISTORY]
    custom = histograms("custom", schema=-53, custom_bounds=[0.1, 1e9])
    store(first, *floats, histograms("exponential", schema=3, offset=-2), custom)
    streamed = wire.parse_streamed_response(first.read([(*ALL_TIME, ANY_SERIES)], streamed=True))
    assert {chunk[2] for _, _, chunks in streamed for chunk in chunks} == {2, 4}

    run("import", server, snapshot(first))
    export(server, tmp_path / "out")
    second = start(kind="prometheus", data=tmp_path / "out")
    only_floats = [("__name__", "=~", "awkward|requests")]
    assert stored(server, only_floats) == held_by(second, only_floats) == model(*floats)
    assert answers(second) == answers(first)


@pytest.mark.slow
def test_the_manual_s_moves_work_as_written(start, server, folder, tmp_path):
    page = (ROOT / "docs/migrating.md").read_text()

    def part(heading, language):
        return re.search(rf"^#+ {heading}\n.*?```{language}\n(.*?)```", page, re.M | re.S)[1]

    def follow(heading, code=0, **settings):
        path = f"{os.path.dirname(binary('millrace'))}:{os.environ['PATH']}"
        environment = {"PATH": path, "HOME": tmp_path, "URL": f"http://{server.address}"}
        script = ["bash", "-c", part(heading, "bash")]
        environment |= settings
        done = subprocess.run(script, env=environment, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done.stderr

    bucket = shutil.copytree(folder, tmp_path / "bucket")
    sending = part("1. Send new samples", "yaml").replace("127.0.0.1:9201", server.address)
    first = start(kind="prometheus", data=folder, config=sending)
    follow("2. Import a snapshot", PROMETHEUS=f"http://{first.address}", PROMETHEUS_DATA=folder)
    assert stored(server) == history(0, 1, 2, cluster="eu")

    for number, resolution in enumerate([0, 0, 3_600_000]):
        make_thanos_block(bucket, number, resolution, cluster="us")
    only_downsampled = metas(bucket)[2]
    for _ in range(2):
        assert only_downsampled["ulid"] in follow("From Thanos", code=4, BUCKET=bucket)
    everything = history(0, 1, 2, cluster="eu") | history(0, 1, cluster="us")
    assert stored(server) == everything
    only_downsampled["compaction"] = metas(bucket)[0]["compaction"]
    (bucket / only_downsampled["ulid"] / "meta.json").write_text(json.dumps(only_downsampled))
    follow("From Thanos", BUCKET=bucket)

    def go_back(*flags, code=0):
        """To a Prometheus with a sample in its WAL that is older than Millrace's newest."""
        prometheus = start(*flags, kind="prometheus")
        store(prometheus, own)
        url = f"http://{prometheus.address}"
        said = follow("Back to Prometheus", code, PROMETHEUS=url, PROMETHEUS_DATA=prometheus.data)
        prometheus.stop()
        prometheus.start()
        return said, held_by(prometheus)

    own = series("own", (NOW - 10 * MINUTE, 1.0))
    store(server, series("up", (NOW, 1.0)))
    assert go_back()[1] == history(0, 1, 2) | history(0, 1, cluster="us") | model(own)
    said, held = go_back("--storage.tsdb.retention.size=1GB", code=1)
    assert "retention" in said and held == model(own)
    store(server, series("ancient", (NOW - 11 * 365 * DAY, 1.0)))
    said, held = go_back(code=1)
    assert "retention" in said and held == model(own)
