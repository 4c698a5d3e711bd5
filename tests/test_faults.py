"""A full disk and damaged files, and the ways out."""

import errno
import os
import pathlib
import pty
import subprocess
import time

import pytest

from grpc_client import Client, failure
from harness.servers import binary
from support import ANY_SERIES, DAY, NOW, admin, blocks, flip_byte, flush, model, run_millrace
from support import own_metrics, series, store, stored, wait_until


@pytest.fixture
def small_disk(tmp_path):
    """A tmpfs that is mounted in the namespace of a helper process, and ends with it."""
    script = 'mount -t tmpfs -o size=32m tmpfs "$0" && echo mounted && exec cat'
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    command = ["unshare", *user, "--mount", "sh", "-c", script, tmp_path]
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    with subprocess.Popen(command, text=True, **pipes) as helper:
        said = helper.stdout.readline()
        if said != "mounted\n":
            pytest.skip(f"cannot mount a tmpfs in a private namespace: {said}")
        yield pathlib.Path(f"/proc/{helper.pid}/root{tmp_path}")


def fill_up(path, leave_bytes=0):
    with open(path, "wb", buffering=0) as ballast:
        with pytest.raises(OSError) as full:
            while True:
                ballast.write(bytes(1 << 20))
        assert full.value.errno == errno.ENOSPC
        ballast.truncate(ballast.tell() - leave_bytes)


def write_until_refused(server, sent):
    """Adds what is acknowledged to `sent`, and returns the series that is not."""
    for number in range(1000):
        one = series("m", (NOW, 1.0), number=str(number), pad=os.urandom(20_000).hex())
        reply = server.write([one])
        if reply.status != 204:
            assert (reply.status, reply.headers["Retry-After"]) == (503, "1"), reply.body
            return one
        sent.append(one)
    pytest.fail("the disk never filled")


@pytest.mark.parametrize("reserve", ["0", "1GB"])
def test_on_a_full_disk_writes_get_503_reads_go_on_and_writes_resume(small_disk, start, reserve):
    server = start(f"--storage.tsdb.disk-reserve={reserve}", data=small_disk / "data")
    sent = [series("first", (NOW, 1.0))]
    store(server, *sent)
    fill_up(small_disk / "ballast")
    refused = write_until_refused(server, sent)
    assert stored(server) == model(*sent)
    assert server.api("status/store")["data"]["refusals"][0]["cause"] == "disk_full"

    server.kill()
    server.start()
    assert stored(server) == model(*sent)
    assert server.write([refused]).status == 503

    (small_disk / "ballast").unlink()
    wait_until(lambda: server.write([refused]).status == 204)
    server.kill()
    server.start()
    assert stored(server) == model(*sent, refused)


def test_on_a_full_disk_a_grpc_write_gets_the_code_that_is_retried(small_disk, start):
    server = start("--grpc.listen-address=127.0.0.1:0", data=small_disk / "data")
    fill_up(small_disk / "ballast")
    refused = write_until_refused(server, [])
    assert failure(Client(server).write, refused)[0] == "UNAVAILABLE"


def test_the_reserve_lets_a_delete_free_a_full_disk(small_disk, start):
    server = start(data=small_disk / "data")
    kept = series("kept", (NOW, 1.0))
    store(
        server,
        kept,
        *(series("gone", (NOW, 1.0), pad=os.urandom(20_000).hex()) for _ in range(200)),
    )
    flush(server)
    fill_up(small_disk / "ballast", leave_bytes=1 << 20)
    wait_until(lambda: server.write([kept]).status == 503)
    assert server.api("status/store")["data"]["disk"]["outlook"] == "full"
    assert own_metrics(server)["millrace_disk_time_until_full_seconds"] == 0
    assert admin(server, "POST", "delete_series", **{"match[]": "gone"})[0] == 204
    assert admin(server, "POST", "clean_tombstones")[0] == 204
    wait_until(lambda: server.write([kept]).status == 204)
    assert stored(server) == model(kept)


def test_a_damaged_block_fails_only_the_reads_that_need_it_until_it_is_repaired(server):
    then = NOW - 100 * DAY
    store(server, *(series("old", (then, i / 7), i=str(i)) for i in range(1000)))
    flush(server)
    [damaged] = blocks(server.data)
    recent = series("recent", (NOW, 1.0))
    store(server, recent)
    flush(server)
    assert server.stop() == 0
    assert run_millrace("verify", server.data).returncode == 0
    flip_byte(damaged, damaged.stat().st_size // 2)

    verdict = run_millrace("verify", server.data)
    assert verdict.returncode == 3 and damaged.name in verdict.stdout
    assert time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(then / 1000)) in verdict.stdout

    server.start()
    reply = server.try_read([(then, then, ANY_SERIES)])
    assert reply.status == 500 and damaged.name.encode() in reply.body
    assert stored(server, span=(NOW - DAY, NOW)) == model(recent)
    assert server.stop() == 0

    repair = run_millrace("repair", server.data)
    assert repair.returncode == 0 and f"Lost: {damaged}" in repair.stdout
    assert run_millrace("verify", server.data).returncode == 0
    server.start()
    assert stored(server) == model(recent)


def test_damage_in_the_log_stops_the_start_and_repair_saves_the_rest(server):
    names = [f"metric_{number:02}" for number in range(20)]
    for name in names:
        store(server, series(name, (NOW, 1.0)))
    assert server.stop() == 0
    [segment] = [
        path for path in (server.data / "wal").iterdir() if b"metric_10" in path.read_bytes()
    ]
    flip_byte(segment, segment.read_bytes().index(b"metric_10"))
    as_it_was = segment.read_bytes()

    with pytest.raises(RuntimeError, match=f"{segment.name}.*offset.*millrace repair"):
        server.start()
    verdict = run_millrace("verify", server.data)
    assert verdict.returncode == 3 and segment.name in verdict.stdout

    repair = run_millrace("repair", server.data)
    assert repair.returncode == 0 and "Saved: 19 samples" in repair.stdout
    kept_in = pathlib.Path(repair.stdout.splitlines()[0].rpartition(" in ")[2])
    assert [path.read_bytes() for path in kept_in.rglob(segment.name)] == [as_it_was]
    server.start()
    assert stored(server) == model(*(series(n, (NOW, 1.0)) for n in names if n != "metric_10"))


def test_a_sound_folder_verifies_with_a_progress_bar_and_needs_no_repair(server):
    store(server, series("m", (NOW, 1.0)))
    flush(server)
    assert server.stop() == 0
    assert run_millrace("verify", server.data).stderr == ""
    screen, terminal = pty.openpty()
    subprocess.run([binary("millrace"), "verify", server.data], stderr=terminal, check=True)
    os.close(terminal)
    assert b"% of " in os.read(screen, 1 << 16)
    os.close(screen)
    assert "Nothing is damaged" in run_millrace("repair", server.data).stdout
