"""Files that other programs wrote, and the flags that apply to a file of any format."""

import itertools
import json
import os
import pathlib
import subprocess
import time
import urllib.parse

import pytest

from harness import wire
from harness.servers import binary
from support import DAY, HOUR, MINUTE, NOW, model, run_millrace, series, store, stored, wait_until

START = NOW // (2 * HOUR) * (2 * HOUR) - 4 * HOUR
VALUES = [0.1, -2.5, 0.0, 123456789.125, float("inf")]
MADE_FROM = [
    series("load", *((START + i * MINUTE, v) for i, v in enumerate(VALUES)), host="a", text="x"),
    series("load", (START, 1e21), host="b", text='Zürich, "C:\\temp"\n<'),
]


def bring(server, path, body, *flags, code=0):
    path.write_bytes(body if isinstance(body, bytes) else body.encode())
    done = run_millrace("import", f"--url={server.address}", *flags, path)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def fetch(server, route, **parameters):
    reply = server.request("GET", f"/api/v1/{route}?{urllib.parse.urlencode(parameters)}")
    assert reply.status == 200, reply.body
    return reply.body


def victoria_export(victoria, route, lines, **parameters):
    """Waits until the export has that many lines: new samples take a moment to show."""
    parameters = {"match[]": '{__name__!=""}', "start": START // 1000 - 60, **parameters}

    def complete():
        victoria.request("GET", "/internal/force_flush")
        body = fetch(victoria, route, **parameters)
        return body.count(b"\n") >= lines and body

    return wait_until(complete, 0.2)


def test_victoriametrics_exports(start, tmp_path):
    victoria = start(kind="victoria-metrics")
    dotted = series("http.server.duration", (START, 2.0), **{"service.name": "a"})
    ended = series("ended", (START, 2.0), (START + MINUTE, wire.STALE_BITS))
    store(victoria, *MADE_FROM, dotted)
    text = victoria_export(victoria, "export", 7, format="prometheus")
    store(victoria, ended)
    lines = victoria_export(victoria, "export", 4)
    header = "__name__,host,text,service.name,__value__,__timestamp__:unix_ms"
    table = fetch(victoria, "export/csv", format=header, **{"match[]": '{__name__!=""}'})
    if not table.startswith(header.encode()):  # Only recent releases write a header.
        assert "no header" in bring(start(), tmp_path / "bare.csv", table, code=1)
        table = header.encode() + b"\n" + table
    for body, more in ((text, []), (lines, [ended]), (table, [ended])):
        server = start()
        bring(server, tmp_path / "export", body)
        assert stored(server) == model(*MADE_FROM, dotted, *more), body


def test_line_protocol_is_named_as_victoriametrics_names_it(start, tmp_path):
    victoria, by_victoria, direct = start(kind="victoria-metrics"), start(), start()
    text = (
        f"cpu,host=a\\ b\\,c\\=d,zone=é user=1.5,cores=4i,up=true,n=7u {START}000000\n"
        f"disk\\ io,path=C:\\temp read\\ ms=-2e3 {START + 1}000000\n"
    )
    assert victoria.request("POST", "/write", text.encode()).status == 204
    bring(by_victoria, tmp_path / "export", victoria_export(victoria, "export", 5))
    bring(direct, tmp_path / "points", text)
    assert stored(direct) == stored(by_victoria) and len(stored(direct)) == 5


def test_promtool_dumps_and_a_saved_reply_of_prometheus(start, tmp_path):
    sent = [*MADE_FROM, series("sql", (START, 1.0), text="SELECT\t1\u00a0GB\r")]
    prometheus = start(kind="prometheus")
    store(prometheus, *sent)
    saved = [fetch(prometheus, "query", query='{__name__!=""}[1d]')]
    snapshot = prometheus.flush()
    (snapshot / "wal").mkdir()
    promtool = pathlib.Path(binary("prometheus")).with_name("promtool")
    usage = subprocess.run([promtool, "--help-long"], capture_output=True)
    for verb in ("dump", "dump-openmetrics"):
        if f"tsdb {verb}".encode() in usage.stdout + usage.stderr:
            saved.append(subprocess.check_output([promtool, "tsdb", verb, snapshot]))
    assert len(saved) > 1
    for body in saved:
        server = start()
        bring(server, tmp_path / "saved", body)
        assert stored(server) == model(*sent), body


TABLES = {
    "long": (["Timestamp", "host", "Value"], [[START, "a", 1.5], [START, "b", 2.5]]),
    "wide": (["Time", 'm{host="a"}', 'm{host="b"}'], [[START, 1.5, 2.5]]),
    "victoria": (
        ["__name__", "host", "__value__", "__timestamp__:unix_ms"],
        [["m", "a", 1.5, START], ["m", "b", 2.5, START]],
    ),
    "influx": (
        ["", "result", "table", "_time", "_value", "_measurement", "host"],
        [["", "", 0, START, 1.5, "m", "a"], ["", "", 1, START, 2.5, "m", "b"]],
    ),
}
LINES = {
    "prometheus": [f'm{{host="a"}} 1.5 {START}', f'm{{host="b"}} 2.5 {START}'],
    "line protocol": [f",host=a m=1.5 {START}000000", f",host=b m=2.5 {START}000000"],
    "json": [
        json.dumps({"metric": {"__name__": "m", "host": h}, "values": [v], "timestamps": [START]})
        for h, v in (("a", 1.5), ("b", 2.5))
    ],
}


def saved_forms(name):
    """Yields the lines of a sample as different programs and people would save it."""
    if name in LINES:
        yield from (LINES[name], ["# Readings of April", "", LINES[name][0], "", LINES[name][1]])
        return
    header, rows = TABLES[name]
    for delimiter, case in itertools.product(",;\t", (str, str.upper, str.lower)):
        cells = [cell if "host" in cell else case(cell) for cell in header]
        cells = ['"' + cell.replace('"', '""') + '"' if '"' in cell else cell for cell in cells]
        lines = [delimiter.join(map(str, row)) for row in (cells, *rows)]
        yield lines
        yield ["Readings of April", "", lines[0], delimiter * (len(header) - 1), *lines[1:], ""]


@pytest.mark.parametrize("name", [*TABLES, *LINES])
def test_separators_line_ends_letter_case_empty_rows_and_titles_change_nothing(server, name):
    expected = []
    for n, (lines, end) in enumerate(itertools.product(saved_forms(name), ("\n", "\r\n", "\r"))):
        body = "".join(line + end for line in lines).encode()
        reply = server.request("POST", f"/api/v1/import?metric=m&add_label=form%3D{n}", body)
        assert reply.status == 200, (body, reply.body)
        expected += [
            series("m", (START, v), host=h, form=str(n)) for h, v in (("a", 1.5), ("b", 2.5))
        ]
    assert stored(server) == model(*expected)


def table(*rows, header="timestamp,value"):
    return "".join(f"{line}\n" for line in (header, *(",".join(map(str, row)) for row in rows)))


def test_rows_that_overwrite_each_other_are_no_success(server, tmp_path):
    path, flag = tmp_path / "m.csv", "--metric=m"
    body = table((START, 1), (START + 1, 2), (START, 3), (START + 1, 2))
    said = bring(server, path, body, flag, code=4)
    assert "2 stored, 1 refused, 1 repeated" in said and "line 2: overwritten by line 4" in said
    assert "2 stored, 0 refused, 2 repeated" in bring(
        server, path, body, flag, "--allow-overwrites"
    )
    assert stored(server) == model(series("m", (START, 3.0), (START + 1, 2.0)))


def test_the_counts_leave_out_what_retention_took_during_the_import(start, tmp_path):
    server = start("--storage.tsdb.retention.time=10d")
    body = table(*((NOW - days * DAY - HOUR, days) for days in range(29, -1, -1)))
    flags = tmp_path / "m.csv", body, "--metric=m"
    assert "11 checked, 19 refused" in bring(server, *flags, "--dry-run", code=4)
    for _ in range(2):
        assert "11 stored, 19 refused" in bring(server, *flags, code=4)
        assert [len(samples) for samples in stored(server).values()] == [11]


def bring_folder(server, folder, files, *flags, code=0):
    for name, body in files.items():
        (folder / name).write_text(body)
    done = run_millrace("import", f"--url={server.address}", "--metric=m", *flags, folder)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_files_that_overwrite_each_other_are_no_success(server, tmp_path):
    files = {"a.csv": table((START, 1), (START + 1, 2)), "b.prom": f"m 2 {START + 1}\n"}
    assert "All files: 2 stored, 0 refused, 1 repeated" in bring_folder(server, tmp_path, files)
    files["b.prom"] += f"m 3 {START}\n"
    for flags, verb in ((["--dry-run"], "checked"), ([], "stored")):
        said = bring_folder(server, tmp_path, files, *flags, code=4)
        assert f'a.csv: line 2: overwritten by line 2 of "{tmp_path}/b.prom"' in said
        assert f"All files: 2 {verb}, 1 refused, 1 repeated" in said and "add_label" in said
    assert "0 refused, 2 repeated" in bring_folder(server, tmp_path, files, "--allow-overwrites")
    assert stored(server) == model(series("m", (START, 3.0), (START + 1, 2.0)))


def test_a_file_that_a_later_one_makes_expire_is_no_success(start, tmp_path):
    server = start("--storage.tsdb.retention.time=10d")
    files = {
        "a.csv": table((START - 12 * DAY, 1), (START - 9 * DAY, 2)),
        "b.csv": table((START, 3)),
    }
    for flags, verb in ((["--dry-run"], "checked"), ([], "stored"), ([], "stored")):
        said = bring_folder(server, tmp_path, files, *flags, code=4)
        assert f"All files: 2 {verb}, 1 refused" in said and "a.csv: line 2: " in said
    assert stored(server) == model(series("m", (START - 9 * DAY, 2.0), (START, 3.0)))


def test_a_restart_between_two_files_leaves_them_unchecked_and_that_is_said(server, tmp_path):
    (tmp_path / "a.prom").write_text(f"m 1 {START}\n")
    os.mkfifo(tmp_path / "b.prom")
    command = [binary("millrace"), "import", f"--url={server.address}"]
    paths = [tmp_path / "a.prom", tmp_path / "b.prom"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, *paths], **pipes) as running:
        assert "1 stored" in running.stdout.readline()
        server.kill()
        server.start()
        paths[1].write_text(f"m 2 {START}\n")
        said = running.communicate()[1]
    assert running.returncode == 1 and "not checked against each other" in said


def test_labels_are_added_and_dropped_but_merge_no_series_unasked(server, tmp_path):
    path = tmp_path / "a.prom"
    body = f'm{{a="1",b="x"}} 1 {START}\nm{{b="x",a="1"}} 2 {START + 1}\n'
    bring(server, path, body, "--drop-label=a", "--add-label=b=y", "--add-label=c=z=")
    expected = series("m", (START, 1.0), (START + 1, 2.0), b="x", c="z=")
    body = f'n{{a="1"}} 1 {START}\nn{{a="2"}} 2 {START + 1}\n'
    assert "--join-series" in bring(server, path, body, "--drop-label=a", code=1)
    assert stored(server) == model(expected)
    bring(server, path, body, "--drop-label=a", "--join-series")
    assert stored(server) == model(expected, series("n", (START, 1.0), (START + 1, 2.0)))


def test_a_dry_run_shows_the_series_and_the_faults_and_stores_nothing(server, tmp_path):
    body = table((START, 1.5, 2.5), (START + 1, 1.5, 2.5), ("soon", 1, 2), header="time,a,b")
    said = bring(server, tmp_path / "m.csv", body, "--metric=m", "--dry-run", code=4)
    assert 'has m{series="b"}' in said and "4 checked, 1 refused" in said and "line 4" in said
    assert stored(server) == {}


def test_the_rate_is_kept_beyond_the_timeout(server, tmp_path):
    body = table(*((START + i, i) for i in range(300)))
    flags = "--metric=m", "--max-samples-per-second=200", "--timeout=1s"
    began = time.monotonic()
    assert "300 stored" in bring(server, tmp_path / "m.csv", body, *flags)
    assert time.monotonic() - began > 1.3


def test_throttled_imports_leave_room_for_others_and_for_a_shutdown(start):
    server = start("--web.shutdown-timeout=100ms")
    body = table(*((START + i, i) for i in range(1000))).encode()
    route = "/api/v1/import?max_samples_per_second=1&metric="
    connections = {name: server.connect() for name in "ab"}
    for name, connection in connections.items():
        connection.request("POST", route + name, body)
    wait_until(lambda: len(stored(server)) == 2)
    assert server.request("POST", route + "c", body).status == 503
    assert server.request("POST", "/api/v1/import?metric=d", body).status == 200
    assert server.stop() == 0


def test_a_zone_and_the_columns_are_given_by_flags(server, tmp_path):
    rows = (("2025-10-26 02:30", 7, 8, 9, value) for value in (1.5, 2.5))
    flags = "--label-column=id", "--reading-column=port", "--skip-column=pid"
    arguments = tmp_path / "m.csv", table(*rows, header="time,id,port,pid,load"), *flags
    assert "zoneinfo" in bring(server, *arguments, "--time-zone=Berlin", code=1)
    bring(server, *arguments, "--time-zone=Europe/Berlin")
    first, second = 1761438600000, 1761442200000
    assert stored(server) == model(
        series("load", (first, 1.5), (second, 2.5), id="7"),
        series("port", (first, 8.0), (second, 8.0), id="7"),
    )


@pytest.mark.parametrize("command", [["pzstd"], ["zstd", "--long=31"]], ids=["parallel", "long"])
def test_any_zstd_file(server, tmp_path, command):
    packed = subprocess.check_output([*command, "-qc"], input=table((START, 1.5)).encode())
    bring(server, tmp_path / "m.csv.zst", packed, "--metric=m")
    assert stored(server) == model(series("m", (START, 1.5)))
