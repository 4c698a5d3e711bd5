"""The recipes of docs/backup.md, run as they are written, with a folder as the remote."""

import os
import re
import shutil
import subprocess

import pytest

from harness.servers import ROOT, binary
from secured import AUTH, TOKENS, Authority, basic, start_secured
from support import DAY, NOW, admin, blocks, model, series, store, stored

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


@pytest.mark.parametrize("steps_done", [1, 2, 3])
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
    expected = model(OLD, NEW if steps_done == 3 else DELETED)
    assert stored(start(data=tmp_path / "restored")) == expected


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
