"""The recipes of docs/backup.md, run as they are written, with a folder as the remote."""

import os
import re
import shutil
import subprocess

import pytest

from harness.servers import ROOT, binary
from secured import AUTH, TOKENS, Authority, basic, start_secured
from support import DAY, NOW, admin, blocks, flip_byte, model, run_millrace, series, snapshot
from support import store, stored

pytestmark = pytest.mark.slow

OLD = series("old", (NOW - 100 * DAY, 1.0))
DELETED = series("deleted", (NOW - 50 * DAY, 2.0))
NEW = series("new", (NOW, 3.0))


@pytest.fixture
def follow(server, tmp_path):
    """Runs the script under a heading of the page. Programs in bin/ come first on its PATH."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/millrace").symlink_to(binary("millrace"))
    (tmp_path / "rclone.conf").touch()
    page = (ROOT / "docs/backup.md").read_text()

    def run(heading, data, **settings):
        script = re.search(rf"^## {heading}\n.*?```bash\n(.*?)```", page, re.M | re.S)[1]
        environment = {
            "PATH": f"{tmp_path}/bin:{os.environ['PATH']}",
            "RCLONE_CONFIG": str(tmp_path / "rclone.conf"),
            "HOME": str(tmp_path),
            "URL": f"http://{server.address}",
            "DATA": str(data),
            "REMOTE": str(tmp_path / "remote"),
            **settings,
        }
        return subprocess.run(["bash", "-c", script], env=environment).returncode

    return run


def change(server):
    assert admin(server, "POST", "delete_series", **{"match[]": "deleted"})[0] == 204
    assert admin(server, "POST", "clean_tombstones")[0] == 204
    store(server, NEW)


def test_a_second_backup_copies_only_what_is_new_and_restores(start, server, follow, tmp_path):
    def copies():
        return {path.name: path.stat().st_ctime_ns for path in blocks(tmp_path / "remote")}

    store(server, OLD, DELETED)
    assert follow("Back up", server.data) == 0
    first = copies()
    change(server)
    assert follow("Back up", server.data) == 0
    second = copies()

    [unchanged] = first.keys() & second.keys()
    assert first[unchanged] == second[unchanged]
    assert len(first) == len(second) == 2
    assert admin(server, "GET", "snapshots")[1]["data"] == []
    assert follow("Restore", tmp_path / "restored") == 0
    assert stored(start(data=tmp_path / "restored")) == model(OLD, NEW)


@pytest.mark.parametrize("steps_done", [4, 6, 7, 8])
def test_an_interrupted_backup_leaves_a_whole_one(start, server, follow, tmp_path, steps_done):
    store(server, OLD, DELETED)
    assert follow("Back up", server.data) == 0
    change(server)

    failing = tmp_path / "bin/rclone"
    failing.write_text(
        f'#!/bin/sh\necho >>"$0.calls"\n[ "$(wc -l <"$0.calls")" -le {steps_done} ] || exit 1\n'
        f'exec {shutil.which("rclone")} "$@"\n'
    )
    failing.chmod(0o755)
    assert follow("Back up", server.data) != 0
    failing.unlink()

    assert follow("Restore", tmp_path / "restored") == 0
    expected = model(OLD, NEW if steps_done == 8 else DELETED)
    assert stored(start(data=tmp_path / "restored")) == expected
    assert follow("Back up", server.data) == 0


def test_a_backup_takes_a_token_and_a_ca(start, follow, tmp_path):
    ca = Authority(tmp_path)
    config = {**ca.tls(), **AUTH}
    server = start_secured(start, tmp_path, config, context=ca.trust(), headers=basic())
    store(server, OLD)
    options = tmp_path / "backup.curl"
    options.write_text(f'oauth2-bearer = "{TOKENS["admin"]}"\ncacert = "{ca.cert}"\n')
    url = f"https://{server.address}"
    assert follow("Back up", server.data, URL=url, CURL_CONFIG=str(options)) == 0
    assert admin(server, "GET", "snapshots")[1]["data"] == []
    assert follow("Restore", tmp_path / "restored") == 0
    assert stored(start(data=tmp_path / "restored")) == model(OLD)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def refused(server, follow, tmp_path, capfd):
    """Runs a backup that must fail and leave the remote alone, and returns its message."""

    def run(data=None, **settings):
        before = contents(tmp_path / "remote")
        capfd.readouterr()
        assert follow("Back up", data or server.data, **settings) == 1
        assert contents(tmp_path / "remote") == before
        return capfd.readouterr().err

    return run


def replace_data(server, source=None, keeping_identity=False):
    server.stop()
    identity = (server.data / "IDENTITY").read_bytes()
    shutil.rmtree(server.data)
    shutil.copytree(source, server.data) if source else server.data.mkdir()
    if keeping_identity:
        (server.data / "IDENTITY").write_bytes(identity)
    server.start()


@pytest.mark.parametrize("keeping_identity", [False, True])
def test_a_lost_disk_does_not_cost_the_backup(server, follow, refused, tmp_path, keeping_identity):
    store(server, OLD)
    assert follow("Back up", server.data) == 0
    replace_data(server, keeping_identity=keeping_identity)
    assert "another store's" in refused()
    store(server, NEW)
    assert "another store's" in refused()

    assert follow("Restore", tmp_path / "restored") == 0
    replace_data(server, tmp_path / "restored")
    store(server, NEW)
    assert follow("Back up", server.data) == 0
    assert follow("Restore", tmp_path / "again") == 0
    replace_data(server, tmp_path / "again")
    assert stored(server) == model(OLD, NEW)


@pytest.mark.parametrize("keeping_identity", [False, True])
def test_an_older_copy_does_not_replace_a_newer_backup(
    server, follow, refused, tmp_path, keeping_identity
):
    store(server, OLD)
    older = shutil.copytree(snapshot(server), tmp_path / "older")
    store(server, NEW)
    assert follow("Back up", server.data) == 0
    replace_data(server, older, keeping_identity)
    for day in range(3):  # Also once it has made more blocks and snapshots than the original.
        store(server, series("since", (NOW - day * DAY, 1.0)))
        assert "newer than this store" in refused()


def test_a_damaged_block_does_not_reach_the_backup(server, follow, refused):
    store(server, OLD)
    assert follow("Back up", server.data) == 0
    store(server, NEW)
    flip_byte(max(blocks(snapshot(server))), 20)
    assert "did not pass" in refused()


@pytest.mark.parametrize("name", ["IDENTITY", "MANIFEST"])
def test_a_run_that_died_in_a_rename_can_be_restored(start, server, follow, tmp_path, name):
    store(server, OLD)
    assert follow("Back up", server.data) == 0
    moved = (tmp_path / "remote" / name).rename(tmp_path / f"remote/{name}.new")
    assert follow("Restore", tmp_path / "restored") == 0
    assert (tmp_path / "restored" / name).read_bytes() == moved.read_bytes()
    assert stored(start(data=tmp_path / "restored")) == model(OLD)


def test_a_repaired_store_leaves_the_backup_its_good_block(server, follow, refused):
    store(server, OLD, NEW)
    assert follow("Back up", server.data) == 0
    server.stop()
    flip_byte(blocks(server.data)[0], 20)
    assert run_millrace("repair", server.data).returncode == 0
    server.start()
    refused()


def test_a_backup_without_an_identity_is_replaced_only_if_nothing_is_lost_or_on_request(
    server, follow, refused, tmp_path
):
    remote = tmp_path / "remote"
    store(server, OLD, DELETED)
    shutil.copytree(snapshot(server), remote, ignore=shutil.ignore_patterns("IDENTITY"))
    assert follow("Restore", tmp_path / "restored") == 0
    replace_data(server)
    assert "no identity" in refused()
    replace_data(server, tmp_path / "restored")
    assert follow("Back up", server.data) == 0

    (remote / "IDENTITY").unlink()
    change(server)
    code = re.search(r"REPLACE=(\w+)", refused())[1]
    assert follow("Back up", server.data, REPLACE=code) == 0
    assert follow("Back up", server.data) == 0
    replace_data(server)
    refused(REPLACE=code)


def test_a_wrong_data_directory_or_remote_is_refused(start, server, refused, tmp_path):
    store(server, OLD)
    assert "is not the data directory" in refused(start().data)
    (tmp_path / "remote/blocks").mkdir(parents=True)
    (tmp_path / "remote/blocks/notes.txt").write_text("mine")
    assert "blocks/notes.txt" in refused()
    assert admin(server, "GET", "snapshots")[1]["data"] == []


def test_an_empty_store_can_be_backed_up_but_has_no_blocks_to_sync_from(server, follow, tmp_path):
    assert not (snapshot(server) / "blocks").exists()
    assert follow("Back up", server.data) == 0
    assert follow("Restore", tmp_path / "restored") == 0


def test_the_snapshot_reply_and_verify_name_the_store(server):
    made = admin(server, "POST", "snapshot")[1]["data"]
    folder = server.data / "snapshots" / made["name"]
    assert f"Store: {made['storeId']}\n" in run_millrace("verify", folder).stdout
    flip_byte(folder / "IDENTITY", 20)
    verdict = run_millrace("verify", folder)
    assert verdict.returncode == 3 and "IDENTITY" in verdict.stdout
