"""A store whose blocks lie only in its bucket answers as one that has them on its disk."""

import concurrent.futures
import json
import shutil
import urllib.parse

import pytest

from harness.slow_s3 import Request, round_trips
from s3 import bucket_file, loopback_server, s3_error, s3_server
from support import DAY, HOUR, MINUTE, NOW, admin, blocks, flip_byte, flush, model, own_metrics
from support import restart_with, run_millrace, series, snapshot, store, stored, wait_until

END = NOW // DAY * DAY - 100 * DAY
FLAGS = ("--objstore.ship-interval=1s", "--objstore.cache-size=1B")
SPAN = {"start": (END - 700 * DAY) // 1000, "end": END // 1000}
READS = [
    ("query_range", {"query": "sum(rate(cpu[12h15s]))", "step": "12h", **SPAN}),
    ("query", {"query": "avg_over_time(cpu[700d])", "time": END // 1000 - 61}),
    ("series", {"match[]": "cpu", **SPAN}),
    ("label/host/values", SPAN),
    ("status/cardinality", SPAN),
    ("export", {"match[]": "cpu", "format": "csv"}),
]


def fill(server):
    """Three blocks, each in a span of its own."""
    sent = [
        series("cpu", *((first + i * 2 * MINUTE, i * 1.5) for i in range(720)), host=host)
        for first in (END - 600 * DAY, END - 300 * DAY, END - 2 * DAY)
        for host in "ab"
    ]
    store(server, *sent)
    flush(server)
    return sent


def get(server, route, parameters):
    form = {**parameters, "nocache": 1} if route == "query_range" else parameters
    return server.request("GET", f"/api/v1/{route}?{urllib.parse.urlencode(form)}")


def answers(server):
    replies = [get(server, *read) for read in READS]
    assert {reply.status for reply in replies} == {200}, replies
    return [reply.body for reply in replies]


def wait_until_evicted(server):
    wait_until(lambda: not blocks(server.data))


@pytest.fixture
def folder_flag(tmp_path):
    path = tmp_path / "folder.yml"
    config = {"directory": str(tmp_path / "bucket")}
    (tmp_path / "bucket").mkdir()
    path.write_text(json.dumps({"type": "FILESYSTEM", "config": config}))
    return f"--objstore.config-file={path}"


def test_answers_are_the_same_from_s3_and_an_outage_is_an_error(start, tmp_path):
    server = start()
    sent = fill(server)
    local = answers(server)
    is_down = False

    with s3_server(tmp_path / "s3") as address:

        def answer(exchange):
            if is_down:
                return exchange.reply(503, s3_error("SlowDown", "out of order"))
            exchange.reply(*exchange.forward(address))

        with loopback_server(answer) as proxy:
            flags = (bucket_file(tmp_path, proxy.address, "store"), *FLAGS)
            restart_with(server, *flags)
            wait_until_evicted(server)
            proxy.seen.clear()
            restart_with(server, *flags)
            assert not [line for line in proxy.seen if "GET /metrics/store/blocks/" in line]

            is_down = True
            reply = get(server, READS[0][0], {**READS[0][1], "timeout": "2s"})
            assert reply.status == 503 and b"cannot read s3://metrics/store/" in reply.body, reply
            store(server, series("recent", (NOW, 1.0)))
            assert server.api("query", query="recent", time=NOW / 1000)["data"]["result"]

            is_down = False
            assert answers(server) == local
            assert stored(server, [("__name__", "=", "cpu")]) == model(*sent)
            metrics = own_metrics(server)
            assert metrics["millrace_objstore_reads_total"] > 0
            assert metrics["millrace_objstore_damaged_blocks"] == 0
            assert server.stop() == 0


def test_snapshots_backups_and_verify_read_the_bucket(start, tmp_path, folder_flag):
    server = start(folder_flag, *FLAGS)
    sent = fill(server)
    wait_until_evicted(server)
    copy = shutil.copytree(snapshot(server), tmp_path / "copy")
    assert stored(start(data=copy)) == model(*sent)

    backup = ["backup", tmp_path / "backup", f"--url=http://{server.address}"]
    backup.append(f"--storage.tsdb.path={server.data}")
    refused = run_millrace(*backup)
    assert refused.returncode == 1 and "--from.objstore.config-file" in refused.stderr
    assert run_millrace(*backup, folder_flag.replace("--", "--from.", 1)).returncode == 0
    restored = tmp_path / "restored"
    run_millrace("restore", tmp_path / "backup", f"--storage.tsdb.path={restored}")
    assert stored(start(data=restored)) == model(*sent)

    assert server.stop() == 0
    flip_byte(blocks(tmp_path / "bucket")[0], 20)
    unchecked = run_millrace("verify", server.data)
    assert unchecked.returncode == 0 and "Not checked: 3 blocks" in unchecked.stdout
    assert run_millrace("verify", server.data, folder_flag).returncode == 3
    assert "nothing was changed" in run_millrace("repair", server.data).stdout
    assert run_millrace("repair", server.data, folder_flag).stdout.count("Lost: ") == 1


@pytest.mark.threads
def test_reads_beside_late_samples_deletes_and_evictions(start, folder_flag):
    server = start(folder_flag, *FLAGS, "--storage.tsdb.block-cache-bytes=0")
    sent = fill(server)
    expected = get(server, *READS[0]).body
    wait_until_evicted(server)

    def change():
        for number in range(3):
            store(server, series("doomed", (END - 300 * DAY + number * HOUR, 1.0)))
            flush(server)
            assert admin(server, "POST", "delete_series", **{"match[]": "doomed"})[0] == 204
            assert admin(server, "POST", "clean_tombstones")[0] == 204
        wait_until_evicted(server)

    def read(changing):
        while not changing.done():
            assert get(server, *READS[0]).body == expected

    with concurrent.futures.ThreadPoolExecutor() as pool:
        changing = pool.submit(change)
        for job in [changing, pool.submit(read, changing), pool.submit(read, changing)]:
            job.result()
    assert stored(server) == model(*sent)


def test_the_benchmark_counts_only_requests_that_wait_for_each_other():
    spans = [(0, 1), (0.5, 4), (1.5, 2), (1.6, 2.1), (3, 5)]
    assert round_trips([Request(b"GET", *span) for span in spans]) == 3
