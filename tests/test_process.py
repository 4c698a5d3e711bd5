"""Flags, start-up and signals."""

import json
import os
import resource
import signal
import subprocess

import pytest

from harness.servers import binary
from support import NOW, PATIENCE_S, model, run_millrace, series, store, stored, wait_until

SENT = series("m", (NOW, 1.0))


@pytest.mark.parametrize(
    "flag",
    [
        "--no-such-flag=1",
        "--storage.tsdb.retention.time=15",
        "--storage.tsdb.retention.size=much",
        "--storage.wal.sync=never",
        "--storage.remote.read-concurrent-limit=0",
        "--web.listen-address=9201",
    ],
)
def test_a_bad_flag_is_named(tmp_path, flag):
    usual = [f"--storage.tsdb.path={tmp_path}", "--web.listen-address=127.0.0.1:0"]
    result = run_millrace("serve", *usual, flag)
    assert result.returncode != 0 and flag.partition("=")[0] in result.stderr


def test_the_start_up_line_shows_the_entry_to_paste_with_the_real_port(start):
    server = start("--web.listen-address=127.0.0.1:0", "--log.format=json", wait=False)
    wait_until(lambda: "remote_write" in server.log())
    lines = [json.loads(line) for line in server.log().splitlines()]
    server.port = int(lines[0]["address"].rpartition(":")[2])
    api = f"http://{server.address}/api/v1"
    write = f"remote_write: [{{url: '{api}/write', send_native_histograms: true}}]"
    assert lines[-1]["write"] == write
    assert lines[-1]["url"] == f"http://{server.address}" and "Grafana" in lines[-1]["msg"]
    assert "remote_read" not in server.log()
    store(server, SENT)


def test_a_second_process_on_the_folder_or_the_port_is_refused(server, tmp_path):
    for folder, address, cause in (
        (server.data, "127.0.0.1:0", str(server.data)),
        (tmp_path, server.address, "already in use"),
    ):
        flags = [f"--storage.tsdb.path={folder}", f"--web.listen-address={address}"]
        result = run_millrace("serve", *flags)
        assert result.returncode == 1 and cause in result.stderr.splitlines()[-1]
    for command in ("verify", "repair"):
        assert run_millrace(command, server.data).returncode == 1
    store(server, SENT)


def test_before_the_folder_is_open_the_server_is_healthy_not_ready_and_stoppable(start, tmp_path):
    os.mkfifo(tmp_path / "MANIFEST")  # Opening it blocks, which stands in for a long replay.
    server = start(data=tmp_path, wait=False)
    wait_until(lambda: "listening" in server.log())
    assert server.request("GET", "/-/healthy").status == 200
    for reply in (server.request("GET", "/-/ready"), server.write([SENT]), server.try_read([])):
        assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
    assert server.stop() == 0


@pytest.mark.parametrize("damages_image", [False, True])
def test_a_start_from_the_heads_image_loses_nothing(server, damages_image):
    """Long labels fill the WAL quickly."""
    sent = [series("m", (NOW, float(i)), id=os.urandom(10_000).hex()) for i in range(250)]
    store(server, *sent)
    wait_until(lambda: list(server.data.glob("wal/1-*.image")))
    store(server, SENT)
    server.kill()
    if damages_image:
        os.truncate(next(server.data.glob("wal/*.image")), 100_000)
    server.start("/-/healthy")
    later = sent[0]._replace(samples=[(NOW, -1.0)])
    wait_until(lambda: server.write([later]).status == 204)
    server.wait_for("/-/ready")
    assert stored(server) == model(later, *sent[1:], SENT)
    assert ("without the head's image" in server.log()) == damages_image


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["SIGINT", "SIGKILL"])
def test_interval_sync_survives_the_end_of_the_process(start, ending):
    server = start("--storage.wal.sync=interval")
    store(server, SENT)
    server.process.send_signal(ending)
    assert server.process.wait(PATIENCE_S) == (0 if ending == signal.SIGINT else -ending)
    server.start()
    assert stored(server) == model(SENT)


def test_a_file_size_limit_gives_503_until_it_is_lifted(server):
    _, hard = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (50_000, hard))
    large = [series("m", (NOW, 1.0), id=os.urandom(500).hex()) for _ in range(200)]
    reply = server.write(large)
    assert reply.status == 503 and b"File too large" in reply.body
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (hard, hard))
    wait_until(lambda: server.write(large).status == 204)
    assert stored(server) == model(*large)


@pytest.mark.parametrize("command", [["export"], ["export", "--output=m.csv"], ["query", "m"]])
def test_a_file_size_limit_fails_a_command_with_a_message(server, tmp_path, command):
    store(server, series("m", (NOW, 1.0), id="x" * 5000))
    limited = ["prlimit", "--fsize=1000", binary("millrace"), *command]
    limited += [f"--time={NOW // 1000}"] if command[0] == "query" else []
    with (tmp_path / "out").open("w") as out:
        result = subprocess.run(
            [*limited, f"--url=http://{server.address}", "--format=csv"],
            stdout=out,
            stderr=subprocess.PIPE,
            cwd=tmp_path,
        )
    assert result.returncode == 1 and b"cannot write" in result.stderr
    assert not list(tmp_path.glob("m.csv*"))
