"""The state of the store, its cardinality, and the values at /metrics."""

import json
import math
import os
import pathlib
import struct
import time

import pytest

from harness import wire
from secured import AUTH, TOKENS, bearer, start_secured
from support import DAY, HOUR, MINUTE, NOW, admin, blocks, flip_byte, flush, own_metrics
from support import run_millrace, series, store, wait_until

WRITTEN = 'millrace_written_samples_total{protocol="remote_write"}'


def state(server):
    return server.api("status/store")["data"]


def cardinality(server, **parameters):
    answer = server.api("status/cardinality", **{"end": NOW / 1000, **parameters})
    assert answer["status"] == "success", answer
    return answer["data"]


def names(rows):
    return [row.get("value", row["name"]) for row in rows]


def refusals(server):
    fields = ("protocol", "cause", "wholeRequest", "count")
    return [tuple(entry[field] for field in fields) for entry in state(server)["refusals"]]


def noise(first, step, count):
    return [(first + i * step, math.sin(first + i)) for i in range(count)]


def test_an_empty_store(start):
    server = start("--storage.tsdb.retention.time=2d", "--storage.tsdb.retention.size=1GB")
    data = state(server)
    assert (data["empty"], data["writeUrl"], data["activeSeries"]) == (True, None, 0)
    assert data["refusals"] == data["partitions"] == []
    assert (data["head"]["samples"], data["head"]["minTime"]) == (0, None)
    assert data["retention"] == {"timeMs": 2 * DAY, "bytes": 1 << 30, "rules": 0}
    assert NOW <= data["startTime"] <= data["now"] <= time.time() * 1000
    disk, system = data["disk"], os.statvfs(server.data)
    assert disk["totalBytes"] == system.f_blocks * system.f_frsize
    assert disk["reserveBytes"] == min(1 << 30, disk["totalBytes"] // 20)
    assert (disk["outlook"], disk["growthBytesPerDay"]) == ("unknown", None)
    assert set(cardinality(server)["total"].values()) == {0}


def growth_log(began):
    """The file GROWTH of a store whose first write came then."""
    covered = b"MRGR" + struct.pack("<I", 1) + wire.zigzag(began) + wire.zigzag(0)
    return covered + struct.pack("<I", wire.crc32c(covered))


def test_the_head_the_partitions_and_the_forecast(server):
    server.stop()
    (server.data / "GROWTH").write_bytes(growth_log(int(time.time() * 1000) - 6 * HOUR))
    server.start()
    store(server, series("old", (NOW - 30 * DAY, 1.0)))
    flush(server)
    old_bytes = blocks(server.data)[0].stat().st_size
    store(server, series("recent", *noise(NOW - 7 * HOUR, MINUTE, 361)))
    flush(server)
    store(server, series("a", (NOW - 1000, 1.0), (NOW, 2.0)), series("b", (NOW, 1.0)))

    daily = pytest.approx(4 * state(server)["disk"]["blockBytes"], 0.01)
    wait_until(lambda: state(server)["disk"]["growthBytesPerDay"] == daily)
    data = state(server)
    head, disk, partitions = data["head"], data["disk"], data["partitions"]
    assert not data["empty"]
    assert (head["series"], head["samples"]) == (2, 3)
    assert (head["minTime"], head["maxTime"]) == (NOW - 1000, NOW)
    first = (NOW - 30 * DAY) // (4 * DAY) * (4 * DAY)
    assert partitions[0] == {
        **{"start": first, "end": first + 4 * DAY - 1},
        **{"minTime": NOW - 30 * DAY, "maxTime": NOW - 30 * DAY},
        **{"bytes": old_bytes, "series": 1, "samples": 1, "runs": 1},
        **{"removedSamples": 0, "removedBytes": 0},
    }
    assert sum(partition["samples"] for partition in partitions) == 362
    assert disk["blockBytes"] == sum(block.stat().st_size for block in blocks(server.data))
    days = (disk["freeBytes"] - disk["reserveBytes"]) / disk["growthBytesPerDay"]
    assert (disk["outlook"], disk["daysUntilFull"]) == ("filling", pytest.approx(days, 0.01))

    metrics = own_metrics(server)
    assert metrics["millrace_disk_time_until_full_seconds"] == pytest.approx(days * 86400, 0.05)
    assert metrics["millrace_block_bytes"] == disk["blockBytes"]
    assert metrics["millrace_blocks"] == len(blocks(server.data))
    assert (metrics["millrace_head_series"], metrics["millrace_head_samples"]) == (2, 3)
    assert metrics["millrace_flush_duration_seconds_count"] == 2
    serial = metrics['millrace_serial_cpu_seconds_total{step="flush"}']
    assert 0 < serial < metrics["millrace_flush_duration_seconds_sum"]
    assert metrics["millrace_wal_sync_duration_seconds_count"] >= 3


def test_samples_are_counted_once_and_late_ones_apart(server):
    store(server, series("m", (NOW, 1.0)), series("n", (NOW - HOUR, 1.0)))
    store(server, series("m", (NOW - 2 * MINUTE, 1.0), (NOW - MINUTE, 1.0), (NOW, 2.0)), version=2)
    assert server.request("POST", "/api/v1/import", f"m 1 {NOW - HOUR}\n".encode()).status == 200

    metrics, ingest = own_metrics(server), state(server)["ingest"]
    assert metrics[WRITTEN] == 5
    assert metrics['millrace_late_samples_total{protocol="remote_write"}'] == 2
    assert metrics['millrace_written_samples_total{protocol="import"}'] == 1
    assert metrics['millrace_late_samples_total{protocol="import"}'] == 1
    assert (ingest["samples"], ingest["lateSamples"]) == (6, 3)
    assert ingest["samplesPerSecond"] == pytest.approx(2 * ingest["lateSamplesPerSecond"], 0.02)
    assert 0 < ingest["samplesPerSecond"] <= 6

    server.kill()
    server.start()
    assert own_metrics(server)[WRITTEN] == state(server)["ingest"]["lateSamples"] == 0


def test_a_late_sample_is_counted_after_a_flush_too(server):
    store(server, series("m", (NOW, 1.0)))
    flush(server)
    store(server, series("m", (NOW - HOUR, 1.0)), series("queued", (NOW - 20_000, 1.0)))
    assert state(server)["ingest"]["lateSamples"] == 1
    store(server, *(series(name, *noise(NOW - DAY, MINUTE, 300)) for name in "abc"))
    assert state(server)["ingest"]["lateSamples"] == 901


@pytest.mark.slow
def test_the_history_fills_by_itself(server):
    store(server, series("m", *noise(NOW - HOUR, 1000, 100)))
    assert server.request("POST", "/api/v1/write", b"\xff" * 9, wire.V1_HEADERS).status == 400

    def busy_points():
        history = state(server)["ingest"]["history"]
        return [point for point in history if point["refusedRequestsPerSecond"]]

    point = wait_until(busy_points, 0.2)[0]
    assert point["refusedRequestsPerSecond"] == point["requestsPerSecond"]
    assert point["refusalsPerSecond"] == 0
    assert 0 < point["samplesPerSecond"] <= 20 and point["time"] > NOW


def test_refusals_are_listed_and_counted_by_cause(server):
    ahead = series("<b>", *[(NOW + DAY + i, 1.0) for i in range(12)])
    nameless = wire.Series({"job": "x"}, [(NOW, 1.0)])
    assert server.write([ahead, nameless, series("good", (NOW, 1.0))]).status == 400
    assert server.request("POST", "/api/v1/write", b"\xff" * 9, wire.V1_HEADERS).status == 400
    assert server.request("POST", "/api/v1/write", b"", {"Content-Type": "a/b"}).status == 415
    assert server.request("POST", "/api/v1/import", b"m 1\nm{ 1\nm} 2\n").status == 400
    assert server.request("POST", "/api/v1/import?format=none", b"m 1\n").status == 400
    assert server.write([series("again", (NOW + DAY, 1.0))]).status == 400

    assert refusals(server) == [
        ("remote_write", "too_new", False, 13),
        ("import", "bad_request", True, 1),
        ("import", "malformed", False, 2),
        ("remote_write", "bad_request", True, 2),
        ("remote_write", "labels", False, 1),
    ]
    newest, *_, oldest = state(server)["refusals"]
    assert "again" in newest["message"] and "--write.max-future" in newest["message"]
    assert newest["firstTime"] <= oldest["time"] + 1000 and newest["client"] == "127.0.0.1"
    assert 'job="x"' in oldest["message"]
    metrics = own_metrics(server)
    assert metrics['millrace_write_refusals_total{cause="too_new",protocol="remote_write"}'] == 13
    assert metrics['millrace_write_refusals_total{cause="too_old",protocol="remote_write"}'] == 0
    assert metrics['millrace_write_failures_total{cause="bad_request",protocol="import"}'] == 1
    assert metrics[WRITTEN] == 1


def test_a_write_that_is_refused_before_its_body_is_read_is_listed(start, tmp_path):
    limit, reader = "--write.max-request-bytes=1KB", bearer(TOKENS["read"])
    server = start_secured(start, tmp_path, AUTH, limit, headers=reader)
    assert server.write([series("m", (NOW, 1.0))]).status == 403
    assert server.request("POST", "/api/v1/import", b"m 1", bearer("wrong-secret")).status == 401
    assert (
        server.request("POST", "/api/v1/write", bytes(2000), bearer(TOKENS["write"])).status == 400
    )

    assert refusals(server) == [
        ("remote_write", "bad_request", True, 1),
        ("import", "unauthorized", True, 1),
        ("remote_write", "unauthorized", True, 1),
    ]
    listed = state(server)["refusals"]
    assert "--write.max-request-bytes" in listed[0]["message"] and "secret" not in str(listed)


@pytest.mark.parametrize("path, status", [("/api/v1/receive", 404), ("/", 405)])
def test_a_write_to_a_wrong_path_is_listed(server, path, status):
    assert server.request("POST", path, b"").status == status
    assert refusals(server) == []
    assert server.request("POST", path, b"", wire.V1_HEADERS).status == status
    assert refusals(server) == [("remote_write", "bad_request", True, 1)]


def test_the_write_url_follows_the_external_url(start):
    server = start("--web.external-url=https://metrics.example.org/a/", "--web.route-prefix=/")
    assert state(server)["writeUrl"] == "https://metrics.example.org/a/api/v1/write"


def test_requests_are_counted_by_route_and_status(server):
    for path in ("/api/v1/label/a/values", "/api/v1/label/b/values", "/no/such/route"):
        server.request("GET", path)
    found = 'millrace_http_requests_total{code="200",route="/api/v1/label/*/values"}'
    missing = 'millrace_http_requests_total{code="404",route="other"}'
    wait_until(lambda: [own_metrics(server).get(name) for name in (found, missing)] == [2, 1])


def test_only_the_latest_fifty_refusals_are_kept(server):
    for number in range(1, 53):
        connection = server.connect()
        connection.source_address = (f"127.0.0.{number}", 0)
        connection.request("POST", "/api/v1/write", b"\xff" * 9, wire.V1_HEADERS)
        assert connection.getresponse().status == 400
        connection.close()
    clients = [entry["client"] for entry in state(server)["refusals"]]
    assert clients == [f"127.0.0.{number}" for number in range(52, 2, -1)]


def test_metrics_answer_during_the_replay(start, tmp_path):
    os.mkfifo(tmp_path / "MANIFEST")  # Opening it blocks, which stands in for a long replay.
    server = start(data=tmp_path, wait=False)
    wait_until(lambda: "listening" in server.log())
    assert server.write([series("m", (NOW, 1.0))]).status == 503
    metrics = own_metrics(server)
    assert metrics["millrace_ready"] == 0 and metrics["process_resident_memory_bytes"] > 0
    assert (
        metrics['millrace_write_failures_total{cause="unavailable",protocol="remote_write"}'] == 1
    )
    assert server.request("GET", "/api/v1/status/store").status == 503


def test_the_process_metrics_agree_with_the_system(server):
    process = pathlib.Path(f"/proc/{server.process.pid}")
    metrics = own_metrics(server)
    resident = int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
    assert metrics["process_resident_memory_bytes"] == pytest.approx(resident, 0.2)
    assert metrics["process_open_fds"] == pytest.approx(len(os.listdir(process / "fd")), abs=3)
    assert metrics["process_cpu_seconds_total"] == pytest.approx(server.cpu_seconds(), abs=0.2)
    assert NOW / 1000 <= metrics["process_start_time_seconds"] <= time.time()
    version = run_millrace("--version").stdout.split()[1]
    assert metrics[f'millrace_build_info{{version="{version}"}}'] == metrics["millrace_ready"] == 1


def test_compactions_are_counted(server):
    store(server, series("a", (NOW, 1.0)), series("b", (NOW, 1.0)))
    flush(server)
    assert admin(server, "POST", "delete_series", **{"match[]": "a"})[0] == 204
    assert own_metrics(server)["millrace_tombstones"] == 1
    assert admin(server, "POST", "clean_tombstones")[0] == 204
    metrics = own_metrics(server)
    assert metrics["millrace_compaction_duration_seconds_count"] == 1
    assert metrics["millrace_tombstones"] == metrics["millrace_compaction_failures_total"] == 0


def test_a_damaged_block_is_counted_and_fails_the_cardinality(server):
    store(server, series("a", (NOW, 1.0)), series("b", (NOW, 1.0)))
    flush(server)
    assert server.stop() == 0
    [block] = blocks(server.data)
    flip_byte(block, block.stat().st_size - 20)  # In the directory.
    server.start()
    assert block.name in server.api("status/cardinality")["error"]
    assert admin(server, "POST", "delete_series", **{"match[]": "a"})[0] == 204
    assert admin(server, "POST", "clean_tombstones")[0] == 500
    assert own_metrics(server)["millrace_damaged_blocks"] == 1


@pytest.fixture
def crowded(server):
    """`requests` has grown from 2 paths to 5, `steady` has 6 series, `noisy` has the bytes."""
    yesterday, today = (NOW - 30 * HOUR, 1.0), (NOW - HOUR, 1.0)
    store(server, *(series("requests", yesterday, job="api", path=f"/{i}") for i in range(2)))
    store(server, *(series("steady", yesterday, today, job="node", cpu=str(i)) for i in range(6)))
    store(server, series("noisy", *noise(NOW - 3 * HOUR, 1000, 3000), job='<"db">'))
    store(server, series("retired", yesterday, job="old"))
    flush(server)
    store(server, *(series("requests", today, job="api", path=f"/{i}") for i in range(5)))
    return server


def test_cardinality_ranks_by_series_bytes_and_growth(crowded):
    data = cardinality(crowded)
    total = data["total"]
    assert (data["start"], data["end"]) == (NOW - DAY, NOW)
    assert (total["series"], total["previousSeries"], total["unflushedSeries"]) == (12, 9, 5)
    assert (total["metrics"], total["labels"], total["values"]) == (3, 3, 14)
    on_disk = sum(block.stat().st_size for block in blocks(crowded.data))
    assert total["bytes"] + total["previousBytes"] == pytest.approx(on_disk + 5 * 12, abs=50)
    assert [(row["name"], row["series"], row["previousSeries"]) for row in data["metrics"]] == [
        ("steady", 6, 6),
        ("requests", 5, 2),
        ("noisy", 1, 0),
    ]
    assert [(r["name"], r["values"], r["previousValues"], r["series"]) for r in data["labels"]] == [
        ("cpu", 6, 6, 6),
        ("path", 5, 2, 5),
        ("job", 3, 3, 12),
    ]
    by_bytes = cardinality(crowded, sort="bytes", limit=1)
    assert (names(by_bytes["metrics"]), names(by_bytes["values"])) == (["noisy"], ['<"db">'])
    assert by_bytes["total"] == total
    by_growth = cardinality(crowded, sort="growth")
    assert names(by_growth["metrics"]) == ["requests", "noisy", "steady"]
    assert by_growth["labels"][0]["name"] == "path"


def test_cardinality_narrows(crowded):
    data = cardinality(crowded, focus="job", **{"match[]": ["noisy", '{path=~"/[01]"}', "noisy"]})
    assert [(row["value"], row["series"]) for row in data["values"]] == [("api", 2), ('<"db">', 1)]
    assert names(cardinality(crowded, focus="__name__", limit=1)["values"]) == ["steady"]
    assert cardinality(crowded, focus="absent")["values"] == []
    earlier = cardinality(crowded, start=(NOW - 31 * HOUR) / 1000, end=(NOW - 29 * HOUR) / 1000)
    assert names(earlier["metrics"]) == ["steady", "requests", "retired"]
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    posted = crowded.request("POST", "/api/v1/status/cardinality", b"match[]=steady", form)
    assert json.loads(posted.body)["data"]["total"]["series"] == 6


@pytest.mark.parametrize(
    "name, value",
    [("sort", "size"), ("limit", "0"), ("limit", "10001"), ("start", "soon"), ("start", "9e9")],
)
def test_a_bad_cardinality_parameter_is_named(server, name, value):
    answer = server.api("status/cardinality", **{name: value})
    assert answer["errorType"] == "bad_data" and name in answer["error"]


def test_cardinality_keeps_to_the_memory_limit(start):
    server = start("--query.max-memory=256KB")
    store(server, *(series("m", (NOW, 1.0), id=str(i)) for i in range(5000)))
    assert "--query.max-memory" in server.api("status/cardinality")["error"]
    assert cardinality(server, **{"match[]": '{id="7"}'})["total"]["series"] == 1
