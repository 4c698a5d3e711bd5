"""Import and export of the text formats, through the routes and the commands."""

import gzip
import json
import socket
import subprocess
import urllib.parse

import pytest

from harness import wire
from harness.servers import binary, free_port
from support import HOUR, NOW, key, model, run_millrace, series, store, stored, wait_until

CSV = {"Content-Type": "text/csv"}
OPENMETRICS = {"Content-Type": "application/openmetrics-text; version=1.0.0"}
STALE = 0x7FF0000000000002


def post(server, body, headers=None, **parameters):
    body = body.encode() if isinstance(body, str) else body
    path = "/api/v1/import?" + urllib.parse.urlencode(parameters)
    reply = server.request("POST", path, body, headers)
    return reply.status, json.loads(reply.body)


def export_path(*selectors, **parameters):
    query = urllib.parse.urlencode({"match[]": selectors, **parameters}, doseq=True)
    return f"/api/v1/export?{query}"


def export(server, *selectors, **parameters):
    return server.request("GET", export_path(*selectors, **parameters))


def many_rows(count):
    rows = (f"m,h{i % 100},{NOW - HOUR + i // 100},{i}\n" for i in range(count))
    return ("__name__,host,timestamp,value\n" + "".join(rows)).encode()


def url(server):
    return f"--url=http://{server.address}"


SAMPLE_CSV = f"__name__,job,timestamp,value\nup,api,{NOW},1.5\n".encode()
SAMPLE_TEXT = f'up{{job="api"}} 1.5 {NOW}\n'.encode()
SAMPLE_OPENMETRICS = f'up{{job="api"}} 1.5 {NOW // 1000}\n# EOF\n'.encode()
SAMPLE = model(series("up", (NOW, 1.5), job="api"))


def test_each_format_is_known_by_its_type_or_its_content_and_may_be_compressed(server):
    kinds = [
        (SAMPLE_CSV, CSV),
        (SAMPLE_TEXT, {"Content-Type": "text/plain; version=0.0.4"}),
        (SAMPLE_OPENMETRICS, OPENMETRICS),
    ]
    for body, headers in kinds:
        for sent in (body, gzip.compress(body), wire.compress_zstd(body)):
            for sent_headers in (headers, {}):
                status, answer = post(server, sent, sent_headers)
                assert (status, answer["status"], answer["data"]["stored"]) == (200, "success", 1)
    assert stored(server) == SAMPLE


def test_a_sample_without_a_time_gets_the_requests(server):
    assert post(server, "a 1\nb 2\n")[0] == 200
    (first,), (second,) = stored(server).values()
    assert first[0] == second[0] and NOW <= first[0] < NOW + HOUR


def test_refusals_of_the_reader_and_of_the_store_name_their_lines(server):
    body = (
        f"timestamp,value,__name__\n{NOW},1,a\n{NOW + 24 * HOUR},2,a\n\n"
        f"{NOW},many,b\n{NOW},4,\n{NOW},,c\n{NOW},6,d\n"
    )
    for _ in range(2):
        status, answer = post(server, body, CSV)
        data = answer["data"]
        assert (status, answer["status"]) == (400, "error")
        assert (data["stored"], data["refused"], data["skipped"]) == (2, 3, 1)
        assert [refusal["line"] for refusal in data["refusals"]] == [3, 5, 6]
        assert "--write.max-future" in data["refusals"][0]["error"]
        assert stored(server) == model(series("a", (NOW, 1.0)), series("d", (NOW, 6.0)))


def test_an_ambiguous_date_names_the_parameter_that_settles_it(server):
    body = "timestamp,value\n03/04/2025,1\n"
    status, answer = post(server, body, CSV, metric="m")
    assert status == 400 and not answer["data"]["readToEnd"]
    assert all(part in answer["error"] for part in ("line 2", "03/04/2025", "date_order"))
    assert post(server, body, CSV, metric="m", date_order="dmy")[0] == 200
    assert stored(server) == model(series("m", (1743638400000, 1.0)))


@pytest.mark.parametrize(
    "body, headers, parameters, status, cause",
    [
        (SAMPLE_CSV, {"Content-Type": "application/pdf"}, {}, 415, "Content-Type"),
        (SAMPLE_CSV, {"Content-Encoding": "br"}, {}, 415, "Content-Encoding"),
        (SAMPLE_CSV, {}, {"format": "xml"}, 400, "csv, openmetrics"),
        (SAMPLE_CSV, {}, {"time_unit": "weeks"}, 400, "time_unit"),
        (gzip.compress(SAMPLE_CSV)[:-4], {}, {}, 400, "cut short"),
        (b"a 1 1\na 12", OPENMETRICS, {}, 400, "# EOF"),
        (b"a  1\n# EOF\n", OPENMETRICS, {"strict": "true"}, 400, "line 1"),
        (SAMPLE_TEXT + b"a 12", {}, {}, 400, "line 2: it has no line end"),
        (SAMPLE_CSV, {}, {"timeunit": "s"}, 400, '"timeunit" is not one of format, metric'),
    ],
    ids=[
        "type",
        "encoding",
        "format",
        "unit",
        "cut-gzip",
        "cut-text",
        "strict",
        "cut-line",
        "name",
    ],
)
def test_a_bad_import_names_its_cause(server, body, headers, parameters, status, cause):
    got, answer = post(server, body, headers, **parameters)
    assert (got, answer["status"]) == (status, "error") and cause in answer["error"]


def test_a_body_may_be_larger_than_every_limit_and_the_connection_is_kept(start):
    server = start("--web.max-bytes-in-flight=64KB", "--write.max-request-bytes=64KB")
    body = many_rows(150_000)
    connection = server.connect()
    for sent in (body, (body[i : i + 7777] for i in range(0, len(body), 7777))):
        connection.request("POST", "/api/v1/import", sent, CSV)
        reply = connection.getresponse()
        assert not reply.will_close
        assert json.loads(reply.read())["data"]["stored"] == 150_000
    assert len(stored(server, [("host", "=", "h7")])[key("m", host="h7")]) == 1500


def test_a_client_that_asks_is_told_to_continue(server):
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        head = f"Host: a\r\nExpect: 100-continue\r\nContent-Length: {len(SAMPLE_CSV)}\r\n\r\n"
        client.sendall(f"POST /api/v1/import HTTP/1.1\r\n{head}".encode())
        assert client.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.sendall(SAMPLE_CSV)
        assert client.recv(100).startswith(b"HTTP/1.1 200")


def test_an_upload_that_breaks_off_stores_no_half_line(server):
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        head = "POST /api/v1/import HTTP/1.1\r\nHost: a\r\nContent-Length: 9999999\r\n\r\n"
        client.sendall(head.encode() + many_rows(60_000) + f"cut,h,{NOW},12".encode())
    wait_until(lambda: "an import failed" in server.log())
    assert stored(server, [("__name__", "=", "cut")]) == {}


def test_a_stalled_upload_does_not_hold_up_a_shutdown(start):
    server = start("--web.shutdown-timeout=100ms")
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        head = "Host: a\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n"
        client.sendall(f"POST /api/v1/import HTTP/1.1\r\n{head}".encode())
        assert client.recv(100)
        assert server.stop() == 0


@pytest.mark.parametrize("name", ["csv", "openmetrics"])
def test_an_export_imports_to_the_same_bits(start, tmp_path, name):
    values = [0.1, -0.0, 5e-324, 1e300, float("inf"), float("-inf"), float("nan"), 1.234]
    odd = {"value": "=1+1", "Timestamp": ' a,"b"\n', "ü.x": "'-", "le": "+Inf"}
    sent = [series("a.b", *enumerate(values, -3), **odd), series("up", (NOW, 1.0), Zone="x")]
    source, target = start(), start()
    store(source, *sent)
    path = tmp_path / f"all.{name}"
    assert run_millrace("export", url(source), "-o", path).returncode == 0
    done = run_millrace("import", url(target), path)
    assert (done.returncode, done.stdout) == (0, f"{path}: 9 stored, 0 refused\n")
    assert stored(target) == model(*sent)


def test_an_export_gives_each_selected_series_once_within_its_range(server):
    store(
        server, series("a", (1000, 1.0), (2000, 2.0), (3000, 3.0), j="x"), series("b", (2000, 4.0))
    )
    store(server, series("c", (2000, 5.0)))
    reply = export(server, "a", '{j="x"}', "b", format="openmetrics", start=2, end=2.5)
    assert reply.body == b'a{j="x"} 2 2\nb 4 2\n# EOF\n'
    assert reply.headers["Content-Type"].startswith("application/openmetrics-text")
    assert export(server, format="csv").status == 400


def test_what_a_format_cannot_hold_fails_the_export_and_leaves_the_old_file(server, tmp_path):
    post(server, many_rows(20_000))
    store(server, series("z", (1000, 1.0), (2000, STALE)))
    reply = export(server, "m", "z", format="csv")
    assert reply.status == 400 and "stale marker" in json.loads(reply.body)["error"]

    path = tmp_path / "z.csv"
    path.write_text("old")
    done = run_millrace("export", url(server), "--match=z", "-o", path)
    assert done.returncode == 1 and "stale marker" in done.stderr
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"
    assert run_millrace("export", url(server), "--match=z", "-o", path, "--lossy").returncode == 0
    assert path.read_text() == "__name__,timestamp,value\nz,1970-01-01T00:00:01.000Z,1.0\n"


def test_an_export_ends_when_its_client_leaves(start):
    server = start("--log.level=debug")
    store(server, series("wide", *((t, 1.0) for t in range(5000)), text="x" * 20_000))
    connection = server.connect()
    connection.request("GET", export_path("wide", format="csv"))
    reply = connection.getresponse()
    assert reply.read(8) == b"__name__"
    reply.close()
    connection.close()
    wait_until(lambda: "an export failed" in server.log())


def test_a_reply_that_breaks_off_leaves_no_file(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"--url=127.0.0.1:{listener.getsockname()[1]}"
        command = [binary("millrace"), "export", address, "-o", tmp_path / "a.csv"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            with listener.accept()[0] as peer:
                peer.recv(9999)
                peer.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\na\n\r\n")
            assert "incomplete" in process.communicate()[1]
    assert process.returncode == 1 and list(tmp_path.iterdir()) == []


def test_the_import_command_takes_folders_and_standard_input(server, tmp_path):
    (tmp_path / "a.CSV.gz").write_bytes(gzip.compress(b"t;v\n1,5;2,5\n"))
    (tmp_path / "notes.md").write_text("not data")
    flags = ["--metric=m", "--time-column=t", "--value-column=v", "--time-unit=s"]
    command = [binary("millrace"), "import", url(server), *flags, tmp_path, "-"]
    subprocess.run(command, input=b"t,v\n2,3\n", check=True)
    assert stored(server) == model(series("m", (1500, 2.5), (2000, 3.0)))


def test_a_folders_import_leaves_nothing_out_in_silence(server, tmp_path):
    (tmp_path / "2024").mkdir()
    (tmp_path / "2024/a.prom").write_text(f"m 1 {NOW}\n")
    (tmp_path / "b.parquet").write_text("")
    done = run_millrace("import", url(server), tmp_path)
    assert done.returncode == 0 and "b.parquet" in done.stderr
    assert stored(server) == model(series("m", (NOW, 1.0)))

    (tmp_path / "c.prom").write_text(f"m 1 {NOW}\n")
    without_meta = tmp_path / "01ARZ3NDEKTSV4RRFFQ69G5FAV"
    (without_meta / "chunks").mkdir(parents=True)
    (without_meta / "index").write_text("")
    done = run_millrace("import", url(server), tmp_path)
    assert done.returncode != 0 and without_meta.name in done.stderr


def test_the_import_command_passes_on_a_warning(server, tmp_path):
    (tmp_path / "cut.csv").write_bytes(SAMPLE_CSV[:-1])
    done = run_millrace("import", url(server), tmp_path / "cut.csv")
    assert done.returncode == 0 and "warning: line 2: it has no line end" in done.stderr
    assert run_millrace("import", url(server), "--strict", tmp_path / "cut.csv").returncode == 1


def test_an_export_refuses_a_parameter_that_it_does_not_know(server):
    reply = export(server, "up", format="csv", strat=NOW // 1000)
    assert reply.status == 400 and b"strat" in reply.body


def test_the_import_commands_exit_code_tells_what_went_wrong(server, tmp_path):
    good, partial, broken = (tmp_path / name for name in ("good", "partial.prom", "broken.csv"))
    good.write_bytes(SAMPLE_CSV)
    partial.write_bytes(SAMPLE_TEXT + b"oops\n")
    broken.write_bytes(b"when,value\n" + b"1,2\n" * 5_000_000)
    done = run_millrace("import", url(server), partial, good)
    assert done.returncode == 4 and f"{partial}: line 2: expected" in done.stderr
    done = run_millrace("import", url(server), broken, good)
    assert done.returncode == 1 and "time_column" in done.stderr and "1 stored" in done.stdout
    assert "not all was stored" in done.stderr
    done = run_millrace("import", url(server), tmp_path / "missing")
    assert done.returncode == 1 and "not all was stored" not in done.stderr
    assert run_millrace("import", "--url=ftp://127.0.0.1", good).returncode == 2
    done = run_millrace("import", f"--url=127.0.0.1:{free_port()}", good)
    assert done.returncode == 1 and "cannot connect" in done.stderr
