"""The admin routes and retention."""

import shutil
import signal
import urllib.parse

from support import DAY, NOW, admin, blocks, flush, key, model, run_millrace, series
from support import snapshot, store, stored, wait_until

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
DEV_RULE = "retention:\n  - selector: '{env=\"dev\"}'\n    keep: 7d\n"


def test_admin_routes_are_off_by_default(start):
    server = start("--web.enable-admin-api=false")
    store(server, series("m", (NOW, 1.0)))
    status, answer = admin(server, "POST", "delete_series", **{"match[]": "m"})
    assert (status, answer["status"], answer["errorType"]) == (500, "error", "unavailable")
    assert "--web.enable-admin-api" in answer["error"]
    assert key("m") in stored(server)


def test_a_delete_takes_its_range_spares_later_writes_and_survives_a_kill(server):
    samples = [(t, 1.0) for t in (1000, 1500, 2000, 2001)]
    store(server, *(series(name, *samples) for name in "abc"))
    flush(server)
    store(server, series("a", (1700, 2.0)))
    form = urllib.parse.urlencode({"match[]": '{__name__="a"}', "start": "1.5"}).encode()
    query = {"match[]": "b", "end": "1970-01-01T01:00:02+01:00"}
    assert admin(server, "PUT", "delete_series", form, FORM, **query) == (204, None)
    store(server, series("a", (1500, 3.0)))
    expected = model(
        series("a", (1000, 1.0), (1500, 3.0), (2001, 1.0)),
        series("b", (1000, 1.0), (2001, 1.0)),
        series("c", *samples),
    )
    assert stored(server) == expected
    server.kill()
    server.start()
    assert stored(server) == expected


def test_clean_tombstones_frees_the_space(server):
    kept = series("kept", (NOW, 1.0))
    store(server, kept, *(series("gone", (NOW, i / 7), i=str(i)) for i in range(2000)))
    flush(server)
    before = sum(block.stat().st_size for block in blocks(server.data))
    assert admin(server, "POST", "delete_series", **{"match[]": "gone"})[0] == 204
    assert admin(server, "POST", "clean_tombstones")[0] == 204
    assert sum(block.stat().st_size for block in blocks(server.data)) < before / 4
    assert stored(server) == model(kept)


def test_a_bad_admin_request_is_named_and_changes_nothing(server):
    store(server, series("m", (NOW, 1.0)))
    for route, parameters, cause in (
        ("delete_series", {}, "match[]"),
        ("delete_series", {"match[]": "{}"}, "match[]"),
        ("delete_series", {"match[]": ["m", "m{"]}, "match[]"),
        ("delete_series", {"match[]": "m", "start": "yesterday"}, "start"),
        ("delete_series", {"match[]": "m", "start": 2, "end": 1}, "end"),
        ("snapshot", {"skip_head": "perhaps"}, "skip_head"),
        ("retention_dry_run", {"time": "soon"}, "time"),
    ):
        status, answer = admin(server, "POST", route, **parameters)
        assert (status, answer["errorType"]) == (400, "bad_data") and cause in answer["error"]
    assert server.request("GET", "/api/v1/admin/tsdb/delete_series?match[]=m").status == 405
    assert key("m") in stored(server)


def test_a_copy_of_a_snapshot_is_a_data_folder(start, server, tmp_path):
    early, late = series("early", (NOW, 1.0)), series("late", (NOW, 2.0))
    store(server, early)
    flush(server)
    store(server, late)
    shutil.copytree(snapshot(server, skip_head="true"), tmp_path / "blocks-only")
    shutil.copytree(snapshot(server), tmp_path / "whole")
    assert stored(start(data=tmp_path / "blocks-only")) == model(early)
    assert stored(start(data=tmp_path / "whole")) == model(early, late)


def test_snapshots_are_listed_with_the_bytes_that_they_pin_and_deleted(server):
    store(server, series("m", (NOW, 1.0)))
    folder = snapshot(server)
    admin(server, "POST", "delete_series", **{"match[]": "m"})
    admin(server, "POST", "clean_tombstones")
    [listed] = admin(server, "GET", "snapshots")[1]["data"]
    assert listed["name"] == folder.name
    assert listed["bytes"] >= listed["pinnedBytes"] >= blocks(folder)[0].stat().st_size
    for name in ("other", "..", "..%2Fblocks"):
        status, answer = admin(server, "DELETE", f"snapshots/{name}")
        assert (status, answer["errorType"]) == (404, "not_found")
    assert admin(server, "DELETE", f"snapshots/{folder.name}")[0] == 204
    assert admin(server, "GET", "snapshots")[1]["data"] == [] and not folder.exists()


def aged(env, *days):
    return series("m", *((NOW - age * DAY, 1.0) for age in days), env=env)


def restart_with(server, *flags):
    assert server.stop() == 0
    server.flags = flags
    server.start()


def test_retention_by_age_removes_old_blocks(server):
    store(server, aged("prod", 100, 1, 0))
    flush(server)
    before = set(blocks(server.data))
    restart_with(server, "--storage.tsdb.retention.time=30d")
    wait_until(lambda: before - set(blocks(server.data)))
    assert stored(server) == model(aged("prod", 1, 0))


def test_retention_by_size_drops_the_oldest_partition_and_refuses_writes_to_it(server):
    old = [series("old", (NOW - 100 * DAY, i / 7), i=f"{i * 7919:x}") for i in range(20_000)]
    store(server, *old, aged("prod", 0))
    flush(server)
    largest = max(block.stat().st_size for block in blocks(server.data))
    restart_with(server, f"--storage.tsdb.retention.size={largest // 2}B")
    wait_until(lambda: len(blocks(server.data)) == 1)
    assert server.write(old[:1]).status == 400
    assert stored(server) == model(aged("prod", 0))


def test_a_dry_run_counts_what_a_policy_would_delete_and_deletes_nothing(server):
    sent = [aged("dev", 100, 20, 0), aged("prod", 100, 20, 0)]
    store(server, *sent)
    flush(server)

    def samples(body=None, **parameters):
        status, answer = admin(server, "POST", "retention_dry_run", body, FORM, **parameters)
        assert status == 200, answer
        assert answer["data"]["samples"] == sum(b["samples"] for b in answer["data"]["blocks"])
        return answer["data"]["samples"]

    assert samples() == 0
    assert samples(time="50d") == 2
    assert samples(DEV_RULE.encode()) == 2
    assert samples(DEV_RULE.encode(), time="50d") == 3
    assert admin(server, "POST", "retention_dry_run", b"retain: []")[0] == 400
    assert stored(server) == model(*sent)


def test_sighup_applies_new_rules_and_a_bad_file_keeps_the_old(start, tmp_path):
    config = tmp_path / "millrace.yml"
    config.write_text("")
    server = start(f"--config.file={config}")
    store(server, aged("dev", 100, 0), aged("prod", 100, 0))
    flush(server)

    config.write_text(DEV_RULE)
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: stored(server) == model(aged("dev", 0), aged("prod", 100, 0)))

    config.write_text(DEV_RULE.replace("keep", "kep"))
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "the old rules stay" in server.log())
    policy = admin(server, "GET", "retention_dry_run")[1]["data"]["policy"]
    assert policy["rules"] == [{"selector": '{env="dev"}', "keep": "1w"}]
    assert server.write([aged("dev", 8)]).status == 400


def test_a_bad_config_file_stops_the_start(tmp_path):
    config = tmp_path / "millrace.yml"
    config.write_text(DEV_RULE.replace("7d", "a week"))
    flags = [f"--storage.tsdb.path={tmp_path}/data", "--web.listen-address=127.0.0.1:0"]
    result = run_millrace("serve", *flags, f"--config.file={config}")
    assert result.returncode == 1 and f"{config}: line 3" in result.stderr
