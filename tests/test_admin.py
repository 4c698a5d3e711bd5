"""The admin routes for deletes and snapshots."""

import shutil
import urllib.parse

from support import NOW, admin, blocks, flush, key, model, series, snapshot, store, stored

FORM = {"Content-Type": "application/x-www-form-urlencoded"}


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


def test_a_dry_run_of_a_delete_counts_what_the_delete_then_takes(server):
    samples = [(t, 1.0) for t in (1000, 2000, 3000)]
    sent = [series("a", *samples, i="1"), series("a", (1000, 1.0), i="2"), series("b", *samples)]
    store(server, *sent[:2])
    flush(server)
    store(server, sent[2])
    chosen = {"match[]": ["a", "b", '{i="1"}'], "start": 2}
    status, answer = admin(server, "POST", "delete_series", dry_run="true", **chosen)
    assert (status, answer["data"]) == (200, {"series": 2, "samples": 4})
    assert stored(server) == model(*sent)
    assert admin(server, "POST", "delete_series", dry_run="false", **chosen)[0] == 204
    assert sum(map(len, stored(server).values())) == 7 - 4


def test_a_cleaned_secret_is_only_in_the_older_snapshot_that_the_log_names(server):
    secret = series("logins", (NOW, 1.0), token="SECRET123")
    store(server, secret, series("other", (NOW, 1.0)))
    older = snapshot(server)
    store(server, secret)
    assert admin(server, "POST", "delete_series", **{"match[]": '{token="SECRET123"}'})[0] == 204
    assert admin(server, "POST", "clean_tombstones")[0] == 204
    files = [f for f in server.home.rglob("*") if f.is_file() and older not in f.parents]
    assert [f for f in files if b"SECRET123" in f.read_bytes()] == []
    assert str(older) in server.log()


def test_a_bad_admin_request_is_named_and_changes_nothing(server):
    store(server, series("m", (NOW, 1.0)))
    for route, parameters, cause in (
        ("delete_series", {}, "match[]"),
        ("delete_series", {"match[]": "{}"}, "match[]"),
        ("delete_series", {"match[]": ["m", "m{"]}, "match[]"),
        ("delete_series", {"match[]": "m", "start": "yesterday"}, "start"),
        ("delete_series", {"match[]": "m", "start": 2, "end": 1}, "end"),
        ("delete_series", {"match[]": "m", "dryrun": "true"}, "dryrun"),
        ("delete_series", {"match[]": "m", "dry_run": ""}, "dry_run"),
        ("delete_series", {"match[]": "m", "dry_run": "maybe"}, "dry_run"),
        ("delete_series", {"match[]": "m", "dry_run": ["false", "true"]}, "twice"),
        ("delete_series", {"match[]": "m", "end": ""}, "end"),
        ("clean_tombstones", {"dry_run": "true"}, "dry_run"),
        ("retention_dry_run", {"keep": "1d"}, "keep"),
        ("snapshot", {"skip_head": "perhaps"}, "skip_head"),
        ("retention_dry_run", {"time": "soon"}, "time"),
    ):
        status, answer = admin(server, "POST", route, **parameters)
        assert (status, answer["errorType"]) == (400, "bad_data") and cause in answer["error"]
    as_json = (b'{"dry_run": true}', {"Content-Type": "application/json"})
    assert admin(server, "POST", "delete_series", *as_json, **{"match[]": "m"})[0] == 400
    folder = snapshot(server)
    assert admin(server, "DELETE", f"snapshots/{folder.name}", dry_run="true")[0] == 400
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
