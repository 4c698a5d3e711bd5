"""A store in a bucket of a real S3 server, and the `bash` blocks of docs/bucket.md."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import threading
import time

import pytest

from harness.servers import ROOT, Server, binary
from s3 import SECRET_KEY, bucket_file, loopback_server, s3_error, s3_server
from support import DAY, NOW, PATIENCE_S, admin, blocks, flush, model, own_metrics, run_millrace
from support import series, store, stored, wait_until

OLD = series("old", (NOW - 100 * DAY, 1.0))
NEW = series("new", (NOW, 2.0))
LATER = series("later", (NOW, 3.0))
QUICK = "--objstore.ship-interval=1s"


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as address:
        yield address


@pytest.fixture
def place(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return bucket_file(tmp_path, s3, tmp_path.name)


@pytest.fixture
def gate(s3, tmp_path):
    """A proxy to the same prefix, with its flag in `place`. While `is_shut`, it answers 503."""
    is_shut = threading.Event()

    def answer(exchange):
        exchange.reply(*((503, s3_error("SlowDown")) if is_shut.is_set() else exchange.forward(s3)))

    with loopback_server(answer) as proxy:
        (tmp_path / "gate").mkdir()
        proxy.place = bucket_file(tmp_path / "gate", proxy.address, tmp_path.name, max_retries=1)
        proxy.is_shut = is_shut
        yield proxy


@pytest.fixture
def follow(tmp_path):
    """Runs the script under a heading of the page. Gives its output, and a client of its server."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/millrace").symlink_to(binary("millrace"))
    page = (ROOT / "docs/bucket.md").read_text()

    @contextlib.contextmanager
    def run(heading, **variables):
        script = re.search(rf"^#+ {heading}\n.*?```bash\n(.*?)```", page, re.M | re.S)[1]
        client = Server("millrace")
        client.home.rmdir()
        variables |= {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "ADDRESS": client.address}
        environment = {**os.environ, "NEW": str(tmp_path / "new"), **variables}
        # The shell stays until its input ends, and then stops the server that it started.
        ending = "trap 'kill $(jobs -p) 2>&- || true; wait' EXIT\n"
        with subprocess.Popen(
            ["bash", "-ec", f"{ending}{script}\necho; echo done; read -r || true"],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as shell:
            patience = threading.Timer(PATIENCE_S, shell.terminate)
            patience.start()
            said = ""
            while (line := shell.stdout.readline()) not in ("done\n", ""):
                said += line
            patience.cancel()
            assert line, said
            yield said, client

    return run


def state(server):
    return server.api("status/bucket")["data"]


def wait_for_shipping(server):
    since = time.time() * 1000

    def has_all():
        now = state(server)
        return now["lastShippedMs"] > since and now["lagSeconds"] == now["pendingBlocks"] == 0

    wait_until(has_all, 0.1)


def file_of(place):
    return place.partition("=")[2]


def refusal(tmp_path, *flags, data=None):
    path = f"--storage.tsdb.path={data or tmp_path / 'refused'}"
    result = run_millrace("serve", "--web.listen-address=127.0.0.1:0", path, *flags)
    assert result.returncode == 1 and SECRET_KEY not in result.stderr
    return result.stderr


def test_an_existing_store_moves_in_and_a_clean_stop_loses_nothing(start, place, tmp_path):
    first = start()
    assert state(first) == {"enabled": False}
    store(first, OLD)
    flush(first)
    store(first, NEW)
    assert first.stop() == 0
    first.flags = [place]
    first.start()
    store(first, LATER)
    assert first.stop() == 0
    assert "--objstore.config-file" in refusal(tmp_path, data=first.data)

    second = start(place)
    assert "did not stop cleanly" not in second.log() and blocks(second.data) == []
    assert stored(second) == model(OLD, NEW, LATER)
    assert state(second)["bucket"] == f"s3://metrics/{tmp_path.name}"
    assert SECRET_KEY not in first.log() + json.dumps(state(second))


@pytest.mark.slow
def test_the_recovery_of_the_docs_after_a_lost_disk(start, place, follow):
    first = start(place, QUICK)
    store(first, OLD)
    flush(first)
    store(first, NEW)
    wait_for_shipping(first)
    first.kill()
    with follow("After a lost disk", BUCKET=file_of(place)) as (_, second):
        assert stored(second) == model(OLD, NEW)


@pytest.mark.slow
def test_a_second_server_and_another_store_are_refused(start, place, tmp_path):
    # With this interval, a loaded machine does not make the writer look dead.
    first = start(place, "--objstore.ship-interval=2s")
    store(first, NEW)
    wait_for_shipping(first)
    assert "another server is writing" in refusal(tmp_path, place)
    other = start()
    store(other, OLD)
    assert other.stop() == 0
    assert "holds another" in refusal(tmp_path, place, data=other.data)
    store(first, LATER)
    wait_for_shipping(first)


@pytest.mark.slow
def test_a_replaced_writer_answers_503_and_its_data_can_be_imported(start, place, gate, follow):
    first = start(gate.place, QUICK)
    store(first, OLD)
    wait_for_shipping(first)
    gate.is_shut.set()
    store(first, NEW)
    second = start(place)
    store(second, LATER)
    gate.is_shut.clear()

    wait_until(lambda: "was replaced" in state(first)["error"])
    assert state(first)["state"] == "replaced" and own_metrics(first)["millrace_objstore_replaced"]
    assert first.write([LATER]).status == 503
    for path in ("/-/ready", "/api/v1/query?query=old"):
        assert first.request("GET", path).status == 503
    assert first.stop() == 1
    assert stored(second) == model(OLD, LATER)
    with follow("One writer", OLD=str(first.data), SUCCESSOR=f"http://{second.address}"):
        assert stored(second) == model(OLD, NEW, LATER)


def test_writes_reads_and_a_start_go_on_while_the_bucket_is_away(start, place, gate):
    server = start(gate.place, QUICK)
    wait_for_shipping(server)
    gate.is_shut.set()
    store(server, OLD)
    flush(server)
    assert server.stop() == 1 and "keep it" in server.log()
    server.start()
    store(server, NEW)
    assert stored(server) == model(OLD, NEW)
    wait_until(lambda: state(server)["state"] == "failing")
    assert "SlowDown" in state(server)["error"]
    assert own_metrics(server)["millrace_objstore_lag_seconds"] > 0

    gate.is_shut.clear()
    wait_for_shipping(server)
    assert server.stop() == 0
    assert stored(start(place)) == model(OLD, NEW)


def test_a_delete_can_be_undone_until_it_is_purged(start, place, follow, tmp_path):
    server = start(place, QUICK)
    wait_for_shipping(server)
    store(server, OLD, NEW)
    time.sleep(0.005)
    moment = f"{time.time():.3f}"
    time.sleep(0.005)
    store(server, LATER)
    assert admin(server, "POST", "delete_series", **{"match[]": "old"})[0] == 204
    wait_for_shipping(server)

    with follow("Undo a mistake", BUCKET=file_of(place), TIME=moment) as (said, _):
        assert "--at restores any time from" in said and "Restored the store as of" in said
    restored = start(data=tmp_path / "new")
    assert stored(restored) == model(OLD, NEW)
    assert restored.stop() == 0
    assert "a restored copy" in refusal(tmp_path, place, data=restored.data)

    assert admin(server, "POST", "clean_tombstones")[0] == 204
    assert "gave up the bucket's restore points" in server.log()
    into = f"--storage.tsdb.path={tmp_path / 'again'}"
    assert "can be restored from" in run_millrace("restore", place, into, f"--at={moment}").stderr
    assert "--at restores" in run_millrace("restore", place, into).stderr
    assert "in the future" in run_millrace("restore", place, into, f"--at={NOW}").stderr
    assert run_millrace("restore", place, into, "--at=now").returncode == 0
    assert stored(start(data=tmp_path / "again")) == model(NEW, LATER)


def test_a_wrong_setting_stops_the_start_and_is_named(s3, tmp_path):
    for settings, cause in (
        ({"secret_key": "wrong"}, "SignatureDoesNotMatch"),
        ({"access_key": "nobody"}, "InvalidAccessKeyId"),
        ({"region": "mars-1"}, "not in mars-1"),
        ({"bucket": "absent"}, "NoSuchBucket"),
        ({"insecure": False, "max_retries": 0}, s3),
    ):
        assert cause in refusal(tmp_path, bucket_file(tmp_path, s3, "wrong", **settings))
    assert "endpoint" in refusal(tmp_path, bucket_file(tmp_path, f"{s3}/path", "wrong"))
    assert "No such file" in refusal(tmp_path, f"--objstore.config-file={tmp_path}/absent.yml")
    assert "--objstore.config-file" in refusal(tmp_path, data="s3://metrics/millrace")
    inside = {"type": "FILESYSTEM", "config": {"directory": str(tmp_path / "refused/bucket")}}
    (tmp_path / "inside.yml").write_text(json.dumps(inside))
    assert "in one another" in refusal(tmp_path, f"--objstore.config-file={tmp_path}/inside.yml")


def test_a_start_aborts_the_uploads_that_a_crash_left(start, tmp_path):
    config = {"type": "FILESYSTEM", "config": {"directory": str(tmp_path / "bucket")}}
    (tmp_path / "bucket.yml").write_text(json.dumps(config))
    server = start(f"--objstore.config-file={tmp_path}/bucket.yml", QUICK)
    store(server, OLD)
    flush(server)
    wait_for_shipping(server)
    server.kill()
    left = tmp_path / "bucket/blocks/.upload-0123abcdhalf.block"
    left.write_bytes(b"half")
    server.start()
    wait_until(lambda: not left.exists())


def test_a_store_outlives_its_bucket_as_the_docs_say(start, tmp_path):
    def place_in(folder):
        config = {"type": "FILESYSTEM", "config": {"directory": str(tmp_path / folder)}}
        (tmp_path / "bucket.yml").write_text(json.dumps(config))
        return f"--objstore.config-file={tmp_path}/bucket.yml"

    place = place_in("lost")
    server = start(place, QUICK)
    store(server, OLD)
    flush(server)
    wait_for_shipping(server)
    assert server.stop() == 0
    server = start(place, QUICK)
    store(server, NEW)
    flush(server)
    store(server, LATER)
    assert server.stop() == 0
    shutil.rmtree(tmp_path / "lost")
    assert "After a lost bucket" in refusal(tmp_path, place, data=server.data)

    (server.data / "BUCKET").unlink()
    assert "Lost: " in run_millrace("repair", server.data).stdout
    place_in("new")
    server.start()
    assert server.stop() == 0
    assert stored(start(place)) == model(NEW, LATER)
