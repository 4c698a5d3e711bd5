"""Retention, its grace period, and the config file."""

import signal
import time

from support import DAY, NOW, admin, blocks, flush, model, own_metrics, restart_with
from support import run_millrace, series, store, stored, wait_until

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
DEV_RULE = "retention:\n  - selector: '{env=\"dev\"}'\n    keep: 7d\n"
END_GRACE = "--storage.tsdb.retention.end-grace"


def aged(env, *days):
    return series("m", *((NOW - age * DAY, 1.0) for age in days), env=env)


def test_retention_by_age_removes_old_blocks(server):
    store(server, aged("prod", 100, 1, 0))
    flush(server)
    before = set(blocks(server.data))
    restart_with(server, "--storage.tsdb.retention.time=30d", END_GRACE)
    wait_until(lambda: before - set(blocks(server.data)))
    assert stored(server) == model(aged("prod", 1, 0))


def test_retention_by_size_drops_the_oldest_partition_and_refuses_writes_to_it(server):
    old = [series("old", (NOW - 100 * DAY, i / 7), i=f"{i * 7919:x}") for i in range(20_000)]
    store(server, *old, aged("prod", 0))
    flush(server)
    largest = max(block.stat().st_size for block in blocks(server.data))
    restart_with(server, f"--storage.tsdb.retention.size={largest // 2}B", END_GRACE)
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
    assert admin(server, "POST", "clean_tombstones", end_grace="true")[0] == 204
    assert server.write([aged("dev", 8)]).status == 400


def test_a_bad_config_file_stops_the_start(tmp_path):
    config = tmp_path / "millrace.yml"
    config.write_text(DEV_RULE.replace("7d", "a week"))
    flags = [f"--storage.tsdb.path={tmp_path}/data", "--web.listen-address=127.0.0.1:0"]
    result = run_millrace("serve", *flags, f"--config.file={config}")
    assert result.returncode == 1 and f"{config}: line 3" in result.stderr


def test_a_typo_is_announced_everywhere_and_can_be_undone(start, tmp_path):
    config = tmp_path / "millrace.yml"
    keep_prod = "retention: [{selector: '{env=\"prod\"}', keep: 0}]"
    config.write_text(keep_prod)
    server = start(f"--config.file={config}", "--storage.tsdb.retention.time=30d")
    store(server, aged("prod", 900, 100, 0))
    flush(server)

    config.write_text(keep_prod.replace("prod", "prd"))
    assert server.request("POST", "/-/reload").status == 200
    assert stored(server) == model(aged("prod", 0))
    wait_until(lambda: "this data will be deleted" in server.log())
    pending = server.api("status/store")["data"]["pendingDeletion"]
    assert (pending["samples"], pending["metrics"]) == (2, ["m"])
    earlier = "retention.time=30d retention.size=0B, selector: '{env=\"prod\"}' keep: 0s"
    assert pending["earlierRetention"] == [earlier]
    assert (pending["minTime"], pending["maxTime"]) == (NOW - 900 * DAY, NOW - 100 * DAY)
    assert abs(pending["deletionTime"] - time.time() * 1000 - 7 * DAY) < DAY / 24
    metrics = own_metrics(server)
    assert metrics["millrace_retention_pending_samples"] == 2
    due_s = metrics["millrace_retention_pending_deletion_timestamp_seconds"]
    assert due_s == pending["deletionTime"] // 1000

    store(server, aged("prod", 500))
    assert admin(server, "POST", "clean_tombstones")[0] == 204
    restart_with(server, "--storage.tsdb.retention.time=30d")
    config.write_text(keep_prod)
    restart_with(server, f"--config.file={config}", "--storage.tsdb.retention.time=30d")
    assert stored(server) == model(aged("prod", 900, 500, 100, 0))
    assert server.api("status/store")["data"]["pendingDeletion"] is None


def test_reload_answers_with_the_cause_and_needs_no_admin_flag(start, tmp_path):
    config = tmp_path / "millrace.yml"
    config.write_text(DEV_RULE)
    server = start(f"--config.file={config}", "--web.enable-admin-api=false")
    config.write_text(DEV_RULE.replace("keep", "kep"))
    reply = server.request("POST", "/-/reload")
    assert reply.status == 500 and b"line 3" in reply.body
    assert server.request("GET", "/-/reload").status == 405


def test_check_config_says_what_a_file_means_or_why_it_is_bad(tmp_path):
    good, bad, web = tmp_path / "good.yml", tmp_path / "bad.yml", tmp_path / "web.yml"
    good.write_text(DEV_RULE)
    bad.write_text(DEV_RULE.replace("7d", "a week"))
    web.write_text("basic_auth_users: {a: not-a-hash}")
    for arguments in ([good], [f"--config.file={good}"]):
        result = run_millrace("check-config", *arguments)
        assert result.returncode == 0 and 'Keeps {env="dev"} for 1w' in result.stdout
    result = run_millrace("check-config", good, bad, f"--web.config.file={web}")
    assert result.returncode == 1
    assert f"{bad}: line 3" in result.stderr and str(web) in result.stderr
    assert run_millrace("check-config").returncode == 2
