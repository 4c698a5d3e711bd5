"""A data directory that a server of commit 2783d17 left when it was killed.

Run as a program, with MILLRACE_BIN naming that release, this file writes the fixture.
"""

import json
import shutil

import pytest

from harness import wire
from harness.servers import ROOT, Server
from support import DAY, MINUTE, admin, blocks, flush, model, run_millrace, series, store, stored
from support import wait_until

FIXTURE = ROOT / "tests/fixtures/release-2783d17"
ANSWERS = FIXTURE.with_suffix(".json")
START = 20_000 * DAY
AWKWARD = [wire.STALE_BITS, 0xFFF8000000000123, -0.0, 5e-324, float("inf"), 0.1 + 0.2]
# The last is not flushed. It overwrites samples of the first, and comes after the delete.
ROUNDS = [START, START + 5 * DAY, START + 10 * DAY, START + 2 * MINUTE]


def times(number):
    return range(ROUNDS[number], ROUNDS[number] + 6 * MINUTE, MINUTE)


def floats(number):
    return [
        series("awkward", *zip(times(number), AWKWARD), city="Zürich"),
        series("deleted", *((t, number + 0.5) for t in times(number))),
    ]


def write_round(server, number):
    def histograms(**shape):
        return [wire.histogram(t, [i + 1, 2], i / 3, **shape) for i, t in enumerate(times(number))]

    exemplars = [(ROUNDS[number], 0.25, {"trace_id": f"t{number}"})]
    latency = wire.Series({"__name__": "latency"}, (), histograms(schema=2), exemplars)
    sizes = wire.Series({"__name__": "sizes"}, (), histograms(schema=-53, custom_bounds=[0.1, 9]))
    store(server, *floats(number), latency, sizes, version=number % 2 + 1)
    text = f"# HELP m{number} Round {number}.\n# TYPE m{number} gauge\nm{number} 1 {START}\n"
    assert server.request("POST", "/api/v1/import?format=prometheus", text.encode()).status == 200


def answers(server):
    end = (START + 11 * DAY) // 1000
    span = {"start": START // 1000, "end": end}
    return {
        "samples": server.api("query", query='{__name__=~".+"}[12d]', time=end)["data"],
        "exemplars": server.api("query_exemplars", query="latency", **span)["data"],
        "metadata": server.api("metadata")["data"],
        "labels": server.api("labels", **span)["data"],
    }


def write_fixture():
    # These keep RESERVE and the WAL segment small.
    flags = ["--storage.tsdb.disk-reserve=0", "--storage.tsdb.retention.size=2MB"]
    with Server("millrace", flags) as server:
        for number in range(3):
            write_round(server, number)
            flush(server)
        assert admin(server, "POST", "delete_series", **{"match[]": "deleted"})[0] == 204
        write_round(server, 3)
        ANSWERS.write_text(json.dumps(answers(server), sort_keys=True) + "\n")
        server.kill()
        shutil.copytree(server.data, FIXTURE, ignore=shutil.ignore_patterns("snapshots"))


def test_a_released_data_directory_is_backed_up_whole(start, tmp_path):
    server = start(data=shutil.copytree(FIXTURE, tmp_path / "data"))
    source = f"--url=http://{server.address}", f"--storage.tsdb.path={server.data}"
    assert run_millrace("backup", tmp_path / "backup", *source).returncode == 0
    target = f"--storage.tsdb.path={tmp_path}/restored"
    assert run_millrace("restore", tmp_path / "backup", target).returncode == 0
    assert answers(start(data=tmp_path / "restored")) == json.loads(ANSWERS.read_text())


def test_a_released_data_directory_opens_whole_and_stays_whole(start, tmp_path):
    data = shutil.copytree(FIXTURE, tmp_path / "data")
    assert len(blocks(data)) == 3 and run_millrace("verify", data).returncode == 0
    server = start(data=data)

    def check():
        assert answers(server) == json.loads(ANSWERS.read_text())
        kept = [floats(number)[0] for number in range(3)] + floats(3)
        assert stored(server, [("__name__", "=~", "awkward|deleted")]) == model(*kept)

    def restart():
        assert server.stop() == 0
        assert run_millrace("verify", data).returncode == 0
        server.start()

    check()
    for step in (
        restart,
        lambda: flush(server),
        restart,
        lambda: admin(server, "POST", "clean_tombstones"),
        restart,
    ):
        step()
        check()


def test_its_blocks_are_converted_and_then_outlive_the_manifest(start, tmp_path):
    data = shutil.copytree(FIXTURE, tmp_path / "data")
    old = {path.name for path in blocks(data)}
    server = start(data=data)
    wait_until(lambda: not old & {path.name for path in blocks(data)})
    assert answers(server) == json.loads(ANSWERS.read_text())
    assert admin(server, "POST", "clean_tombstones")[0] == 204
    server.kill()

    (data / "MANIFEST").unlink()
    with pytest.raises(RuntimeError, match="millrace repair"):
        server.start()
    repair = run_millrace("repair", data)
    assert repair.returncode == 0 and "Rebuilt: the manifest" in repair.stdout
    assert "Kept: 0 deletes" in repair.stdout and "format version 1" not in repair.stdout
    server.start()
    assert answers(server) == json.loads(ANSWERS.read_text())


if __name__ == "__main__":
    write_fixture()
