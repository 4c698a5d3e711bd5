"""`millrace backup` and `restore` with a folder, and the `bash` blocks of docs/backup.md."""

import os
import pty
import re
import shutil
import subprocess
import time

import pytest

from harness.servers import ROOT, binary
from secured import AUTH, TOKENS, basic, start_secured
from support import DAY, NOW, admin, blocks, flip_byte, model, own_metrics, run_millrace, series
from support import snapshot, store, stored

OLD = series("old", (NOW - 100 * DAY, 1.0))
DELETED = series("deleted", (NOW - 50 * DAY, 2.0))
NEW = series("new", (NOW, 3.0))
ATTEMPT = "millrace_backup_last_attempt_timestamp_seconds"
SUCCESS = "millrace_backup_last_success_timestamp_seconds"


@pytest.fixture
def dest(tmp_path):
    return tmp_path / "backup"


@pytest.fixture
def follow(server, dest, tmp_path):
    """Runs the script under a heading of the page, and returns its output."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/millrace").symlink_to(binary("millrace"))
    page = (ROOT / "docs/backup.md").read_text()

    def run(heading, data=server.data):
        script = re.search(rf"^#+ {heading}\n.*?```bash\n(.*?)```", page, re.M | re.S)[1]
        environment = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "DEST": str(dest)}
        environment |= {"URL": f"http://{server.address}", "DATA": str(data)}
        return subprocess.check_output(
            ["bash", "-ec", script], env={**os.environ, **environment}
        ).decode()

    return run


def back_up(server, dest, *flags, data=None):
    place = f"--url=http://{server.address}", f"--storage.tsdb.path={data or server.data}"
    return run_millrace("backup", dest, *place, *flags)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def refused(server, dest):
    """Runs a backup that must fail and leave no trace, and returns its message."""

    def run(code=1, data=None):
        before = contents(dest), admin(server, "GET", "snapshots")
        result = back_up(server, dest, data=data)
        assert result.returncode == code, result.stderr
        assert (contents(dest), admin(server, "GET", "snapshots")) == before
        return result.stderr

    return run


def change(server):
    assert admin(server, "POST", "delete_series", **{"match[]": "deleted"})[0] == 204
    assert admin(server, "POST", "clean_tombstones")[0] == 204
    store(server, NEW)


def replace_data(server, source=None, keeping_identity=False):
    server.stop()
    identity = (server.data / "IDENTITY").read_bytes()
    shutil.rmtree(server.data)
    shutil.copytree(source, server.data) if source else server.data.mkdir()
    if keeping_identity:
        (server.data / "IDENTITY").write_bytes(identity)
    server.start()


def test_the_page_works_as_written(start, server, follow, dest, tmp_path):
    store(server, OLD, DELETED)
    assert "Made generation 1: 2 blocks" in follow("Back up")
    change(server)
    assert "Sent 1 blocks" in follow("Back up")
    assert admin(server, "GET", "snapshots")[1]["data"] == []
    assert "no damage" in follow("Check a backup")

    follow("Restore", tmp_path / "newest")
    assert stored(start(data=tmp_path / "newest")) == model(OLD, NEW)
    said = follow("Undo a mistake", tmp_path / "earlier")
    assert re.findall(r"^ +(\d) .* complete$", said, re.M) == ["1", "2"]
    assert stored(start(data=tmp_path / "earlier")) == model(OLD, DELETED)

    assert "1 kept, 2 removed" in follow("Erase deleted data")
    assert [path.name for path in blocks(dest)] == [path.name for path in blocks(server.data)]


def test_the_metrics_tell_attempts_from_successes(start, server, dest, refused, tmp_path):
    assert (own_metrics(server)[ATTEMPT], own_metrics(server)[SUCCESS]) == (0, 0)
    before = time.time()
    assert back_up(server, dest).returncode == 0
    success = own_metrics(server)[SUCCESS]
    assert before - 1 <= success <= time.time()
    assert back_up(server, tmp_path / "unmounted/backup").returncode == 1
    server.stop()
    server.start()
    assert own_metrics(server)[ATTEMPT] > own_metrics(server)[SUCCESS] == success

    assert run_millrace("restore", dest, f"--storage.tsdb.path={tmp_path}/new").returncode == 0
    assert success <= own_metrics(start(data=tmp_path / "new"))[SUCCESS] <= time.time()


def test_a_backup_takes_a_token_and_a_ca(start, ca, dest, tmp_path):
    config = {**ca.tls(), **AUTH}
    server = start_secured(start, tmp_path, config, context=ca.trust(), headers=basic())
    flags = f"--url=https://{server.address}", f"--storage.tsdb.path={server.data}"
    flags += f"--tls.ca-file={ca.cert}", f"--bearer-token-file={tmp_path}/token"
    for permission, code in (("write", 1), ("admin", 0)):
        (tmp_path / "token").write_text(TOKENS[permission])
        assert run_millrace("backup", dest, *flags).returncode == code


@pytest.mark.parametrize("keeping_identity", [False, True])
def test_a_lost_disk_does_not_cost_the_backup(server, follow, refused, tmp_path, keeping_identity):
    store(server, OLD)
    follow("Back up")
    replace_data(server, keeping_identity=keeping_identity)
    store(server, NEW)
    assert "another store's" in refused()
    assert own_metrics(server)[ATTEMPT] > own_metrics(server)[SUCCESS] == 0

    follow("Restore", tmp_path / "restored")
    replace_data(server, tmp_path / "restored")
    store(server, NEW)
    assert "Made generation 2: 2 blocks" in follow("Back up")


def test_an_older_copy_goes_on_only_on_request(server, dest, refused, tmp_path):
    store(server, OLD)
    older = shutil.copytree(snapshot(server), tmp_path / "older")
    store(server, NEW)
    assert back_up(server, dest).returncode == 0
    replace_data(server, older)
    for day in range(3):  # Also once it has made more blocks and snapshots than the original.
        store(server, series("since", (NOW - day * DAY, 1.0)))
        said = refused()
    assert "older copy" in said
    assert "2 kept" in back_up(server, dest, said.split()[-1]).stdout


def test_a_damaged_block_does_not_reach_the_backup(server, follow, refused):
    store(server, OLD)
    follow("Back up")
    store(server, NEW)
    damaged = max(blocks(snapshot(server)))
    flip_byte(damaged, 20)
    assert damaged.name in refused(code=3)


def test_a_repaired_store_leaves_the_backup_its_good_block(server, follow, refused):
    store(server, OLD, NEW)
    follow("Back up")
    server.stop()
    flip_byte(blocks(server.data)[0], 20)
    assert run_millrace("repair", server.data).returncode == 0
    server.start()
    assert "repaired" in refused()


def test_damage_in_the_backup_is_found_and_mended(server, dest, tmp_path):
    store(server, OLD, NEW)
    assert back_up(server, dest).returncode == 0
    flip_byte(blocks(dest)[0], 20)
    restore = f"--storage.tsdb.path={tmp_path}/restored"
    for flag in ("--verify-only", restore):
        result = run_millrace("restore", dest, flag)
        assert result.returncode == 3 and blocks(dest)[0].name in result.stderr
    blocks(dest)[1].unlink()
    assert "lacks 1 blocks" in run_millrace("restore", dest, "--list").stdout
    assert back_up(server, dest, "--verify").stderr.count("was sent again") == 2
    assert run_millrace("restore", dest, restore, "--generation=1").returncode == 0


@pytest.mark.parametrize("damage", [lambda path: flip_byte(path, 20), os.unlink])
def test_one_bad_block_costs_only_its_samples(server, follow, refused, dest, tmp_path, damage):
    store(server, OLD, NEW)
    follow("Back up")
    damage(bad := blocks(dest)[0])
    partial = tmp_path / "partial"
    failed = run_millrace("restore", dest, f"--storage.tsdb.path={partial}")
    assert failed.returncode == 3 and "--skip-damaged" in failed.stderr
    serve = "serve", "--web.listen-address=127.0.0.1:0", f"--storage.tsdb.path={partial}"
    for command in (serve, ("verify", partial), ("repair", partial)):
        result = run_millrace(*command)
        assert result.returncode == 1 and "is unfinished" in result.stderr

    assert f"{bad.name} (samples from " in follow("Restore a damaged backup", partial)
    again = run_millrace("restore", dest, "--skip-damaged", f"--storage.tsdb.path={partial}2")
    assert again.returncode == 3 and "except for 1 blocks" in again.stdout
    replace_data(server, partial)
    assert stored(server) == model(NEW)
    assert "--take-over" in refused()


def test_a_terminal_shows_the_progress(server, dest, tmp_path):
    store(server, OLD)
    backup = "backup", dest, f"--url=http://{server.address}", f"--storage.tsdb.path={server.data}"
    restore = "restore", dest, f"--storage.tsdb.path={tmp_path}/restored"
    for arguments, step in ((backup, b"Uploading"), (restore, b"Downloading")):
        screen, terminal = pty.openpty()
        subprocess.run([binary("millrace"), *arguments], stderr=terminal, check=True)
        os.close(terminal)
        assert re.search(rb"100% of \S+: " + step, os.read(screen, 1 << 16))
        os.close(screen)
    assert back_up(server, dest, "--verify").stderr == ""


def test_wrong_places_are_refused(start, server, dest, refused, tmp_path):
    store(server, OLD)
    assert "is not the data directory" in refused(data=start().data)
    assert "--storage.tsdb.path must name" in refused(data=tmp_path / "nothing")
    for place, cause in (("s3:bucket/a", "s3://"), (server.data / "copy", "in one another")):
        result = back_up(server, place)
        assert result.returncode == 2 and cause in result.stderr
    shutil.copytree(snapshot(server), dest)
    assert "did not make" in refused()
    assert "a plain copy" in run_millrace("restore", dest, "--list").stderr

    assert back_up(server, tmp_path / "good").returncode == 0
    for flags, cause in (
        ([f"--storage.tsdb.path={dest}"], "is not empty"),
        (["--verify-only", "--generation=2"], "no generation 2"),
        ([], "give one of these"),
    ):
        assert cause in run_millrace("restore", tmp_path / "good", *flags).stderr


def test_an_empty_store_can_be_backed_up_but_has_no_blocks_to_sync_from(server, follow, tmp_path):
    assert not (snapshot(server) / "blocks").exists()
    follow("Back up")
    follow("Restore", tmp_path / "restored")
    assert run_millrace("verify", tmp_path / "restored").returncode == 0


def test_the_snapshot_reply_and_verify_name_the_store(server):
    made = admin(server, "POST", "snapshot")[1]["data"]
    folder = server.data / "snapshots" / made["name"]
    assert f"Store: {made['storeId']}\n" in run_millrace("verify", folder).stdout
    flip_byte(folder / "IDENTITY", 20)
    verdict = run_millrace("verify", folder)
    assert verdict.returncode == 3 and "IDENTITY" in verdict.stdout
