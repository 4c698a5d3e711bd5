"""Rules in a running server. src/rules has the tests of their logic, on a simulated clock."""

import datetime
import http.server
import json
import pathlib
import threading
import time
import urllib.parse
from collections.abc import Callable
from typing import Any

from harness.servers import Server
from support import DAY, HOUR, MINUTE, NOW, own_metrics, run_millrace, series, store, stored
from support import restart_with, wait_until, write_as

Json = Any
Start = Callable[..., Server]
QUICK = {"evaluation_interval": "200ms", "rule_query_offset": "0s"}


def write_rules(path: pathlib.Path, *rules: Json, **keys: Json) -> pathlib.Path:
    path.write_text(json.dumps({"groups": [{"name": path.stem, "rules": rules, **keys}]}, indent=1))
    return path


def start_with_rules(start: Start, folder: pathlib.Path, **settings: Json) -> Server:
    config = folder / "millrace.json"
    config.write_text(json.dumps({"global": QUICK, "rule_files": ["*.yml"], **settings}))
    return start(f"--config.file={config}")


def now_ms() -> int:
    return int(time.time() * 1000)


def values(server: Server, query: str, **more: object) -> list[str]:
    return [one["value"][1] for one in server.api("query", query=query, **more)["data"]["result"]]


def recorded(server: Server, until_ms: int) -> list[Json]:
    """The samples of `total`. A node that is repairing may refuse to answer."""
    answer = server.api("query", query="total[1h]", time=until_ms / 1000)
    return [sample for one in answer.get("data", {}).get("result", []) for sample in one["values"]]


def alerts(server: Server) -> list[Json]:
    return list(server.api("alerts")["data"]["alerts"])


def rule_names(server: Server, **filters: object) -> list[str]:
    groups = server.api("rules", **filters)["data"]["groups"]
    return [rule["name"] for group in groups for rule in group["rules"]]


def test_the_api_shows_rules_and_alerts_as_prometheus_does(
    start: Start, tmp_path: pathlib.Path
) -> None:
    alert = {"alert": "High", "expr": "total>1", "annotations": {"say": "<{{ $value }}>"}}
    write_rules(tmp_path / "a.yml", {"record": "total", "expr": "sum(x)"}, {**alert, "for": "1h"})
    write_rules(tmp_path / "b.yml", {"record": "bad", "expr": "x + on() x", "labels": {"k": "v"}})
    server = start_with_rules(start, tmp_path)
    store(server, series("x", (now_ms(), 1.0), i="1"), series("x", (now_ms(), 0.5), i="2"))

    def groups_once_settled() -> Json:
        groups = server.api("rules")["data"]["groups"]
        has_alert = groups[0]["rules"][1]["cost"]["series"] == 1
        return has_alert and groups[1]["rules"][0]["health"] == "err" and groups

    wait_until(groups_once_settled)
    first, second = groups_once_settled()
    assert (first["name"], first["file"], first["interval"]) == ("a", f"{tmp_path}/a.yml", 0.2)
    total, high = first["rules"]
    assert (total["type"], total["health"], total["mending"]["enabled"]) == (
        "recording",
        "ok",
        True,
    )
    assert total["cost"] == {"samples": 2, "series": 1} and total["evaluationTime"] > 0
    assert (high["query"], high["state"], high["duration"]) == ("total > 1", "pending", 3600)
    [shown] = high["alerts"]
    assert alerts(server) == [shown]
    assert datetime.datetime.fromisoformat(shown.pop("activeAt")).timestamp() >= NOW / 1000
    assert shown == {
        "labels": {"alertname": "High"},
        "annotations": {"say": "<1.5>"},
        "state": "pending",
        "value": "1.5e+00",
    }
    assert "duplicate series" in second["rules"][0]["lastError"]
    assert own_metrics(server)["millrace_rule_evaluation_failures_total"] > 0
    wait_until(lambda: "a rule failed" in server.log())

    assert rule_names(server, type="alert") == ["High"]
    assert rule_names(server, **{"rule_name[]": ["bad", "total"]}) == ["total", "bad"]
    assert rule_names(server, **{"rule_group[]": "b"}) == ["bad"]
    assert rule_names(server, **{"file[]": first["file"]}, type="record") == ["total"]
    assert rule_names(server, **{"match[]": '{k="v"}'}) == ["bad"]
    page = server.api("rules", group_limit=1, exclude_alerts="true")["data"]
    assert page["groups"][0]["rules"][1]["alerts"] is None
    assert rule_names(server, group_limit=1, group_next_token=page["groupNextToken"]) == ["bad"]
    for wrong in ({"type": "x"}, {"group_limit": 0}, {"group_limit": 1, "group_next_token": "x"}):
        assert server.api("rules", **wrong)["errorType"] == "bad_data"


def test_an_alert_outlasts_a_reload_a_bad_file_and_a_kill(
    start: Start, tmp_path: pathlib.Path
) -> None:
    rules = [{"alert": "Soon", "expr": "x"}, {"alert": "Later", "expr": "x", "for": "1h"}]
    write_rules(tmp_path / "a.yml", *rules)
    server = start_with_rules(start, tmp_path)
    store(server, series("x", (now_ms(), 1.0)))
    wait_until(lambda: len(values(server, "ALERTS")) == 2)
    before = alerts(server)
    assert [alert["state"] for alert in before] == ["firing", "pending"]

    write_rules(tmp_path / "a.yml", {"record": "added", "expr": "x"}, *rules)
    # A group of the same name, in a file that comes first.
    write_rules(tmp_path / "0.yml", {"record": "twin", "expr": "x"}, name="a")
    assert server.request("POST", "/-/reload").status == 200
    wait_until(lambda: values(server, "added"))
    bad = write_rules(tmp_path / "b.yml", {"record": "b", "expr": "x +"})
    refusal = server.request("POST", "/-/reload")
    assert refusal.status == 500 and f"{bad}: line 8: expr: ".encode() in refusal.body
    assert rule_names(server) == ["twin", "added", "Soon", "Later"]
    for command in (["rules", "check", bad], ["check-config", tmp_path / "millrace.json"]):
        checked = run_millrace(*command)
        assert checked.returncode == 1 and f"{bad}: line 8: expr: " in checked.stderr
    bad.unlink()

    server.kill()
    server.start()
    assert alerts(server) == before


def test_a_pattern_that_matches_no_file_is_named(start: Start, tmp_path: pathlib.Path) -> None:
    write_rules(tmp_path / "a.yml", {"record": "total", "expr": "sum(x)"})
    files = {"rule_files": ["*.yml", "*.ymll"], "tenant_rule_files": {"pay": ["pay/*"]}}
    server = start_with_rules(start, tmp_path, **files)
    assert rule_names(server) == ["total"]
    checked = run_millrace("check-config", tmp_path / "millrace.json")
    assert checked.returncode == 0
    for text in (server.log(), checked.stderr):
        tenant, whole = (line for line in text.splitlines() if "matches no rule file" in line)
        assert "key=tenant_rule_files.pay" in tenant and f"{tmp_path}/pay/*" in tenant
        assert "key=rule_files" in whole and f"{tmp_path}/*.ymll" in whole

    write_rules(tmp_path / "b.ymll", {"record": "other", "expr": "x"})
    assert server.request("POST", "/-/reload").status == 200
    assert server.log().count("matches no rule file") == 3


def test_late_samples_and_an_outage_are_mended(start: Start, tmp_path: pathlib.Path) -> None:
    began = now_ms()
    write_rules(tmp_path / "a.yml", {"record": "total", "expr": "sum(x)"})
    write_rules(tmp_path / "b.yml", {"record": "twice", "expr": "total * 2"})
    server = start_with_rules(start, tmp_path)
    store(server, series("x", (began, 1.0), i="1"))
    wait_until(lambda: values(server, "count_over_time(twice[1h]) > 3"))
    text = f'x{{i="2"}} 2 {began}\n'.encode()
    assert server.request("POST", "/api/v1/import?format=prometheus", text).status == 200
    wait_until(lambda: values(server, "min_over_time(twice[1h])") == ["6"])

    server.kill()
    time.sleep(0.5)
    server.start()
    started = now_ms()

    def has_every_step() -> bool:
        [samples] = stored(server, [("__name__", "=", "total")]).values()
        times = [at for at, _ in samples]
        return times[-1] > started and times == list(range(times[0], times[-1] + 1, 200))

    wait_until(has_every_step)


def test_two_peers_record_the_same_though_one_gets_the_samples(
    start: Start, tmp_path: pathlib.Path
) -> None:
    began, nodes = now_ms(), []
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        write_rules(tmp_path / name / "g.yml", {"record": "total", "expr": "sum(x) or vector(0)"})
        nodes.append(start_with_rules(start, tmp_path / name))
    for node in nodes:
        assert node.stop() == 0
        node.flags += ["--peer.interval=1s", *(f"--peer.url=http://{n.address}" for n in nodes)]
    for node in nodes:
        node.start()
    wait_until(lambda: all(recorded(node, now_ms()) for node in nodes))
    until = now_ms()
    store(nodes[0], series("x", (began, 3.0)))

    def agree() -> bool:
        first, second = (recorded(node, until) for node in nodes)
        return first == second and {value for _, value in first} == {"3"}

    wait_until(agree, pause_s=0.2)


def test_a_tenant_has_only_its_own_rules(start: Start, tmp_path: pathlib.Path) -> None:
    write_rules(tmp_path / "all.yml", {"alert": "All", "expr": "sum by (tenant_id) (x)"})
    write_rules(
        tmp_path / "own.rules", {"record": "total", "expr": "sum(x)"}, {"alert": "A", "expr": "x"}
    )
    owners = {"a": ["own.rules"], "b": ["own.rules"]}
    server = start_with_rules(start, tmp_path, tenant_rule_files=owners)
    for tenant, value in (("a", 1.0), ("b", 2.0)):
        assert write_as(server, tenant, series("x", (now_ms(), value))).status == 204
    wait_until(lambda: len(alerts(server)) == 4 and values(server, "total") == ["1", "2"])

    def ask(tenant: str, route: str) -> Json:
        reply = server.request("GET", f"/api/v1/{route}", None, {"X-Scope-OrgID": tenant})
        return json.loads(reply.body)["data"]

    assert [group["tenant"] for group in ask("b", "rules")["groups"]] == ["b"]
    [alert] = ask("b", "alerts")["alerts"]
    assert alert["labels"] == {"alertname": "A", "tenant_id": "b"}
    assert ask("c", "rules") == {"groups": []}
    assert rule_names(server, extra_label="job=x") == []
    query = {
        "file[]": (tmp_path / "own.rules").read_text(),
        "start": now_ms() / 1000 - 5,
        "tenant": "a",
    }
    [tested] = ask("b", f"rules/backtest?{urllib.parse.urlencode(query)}")["rules"]
    assert tested["firings"] == []


def test_backtest_and_backfill(server: Server, tmp_path: pathlib.Path) -> None:
    first = NOW - DAY
    store(server, series("x", *((first + i * MINUTE, float(i // 60 == 5)) for i in range(600))))
    files = [
        write_rules(tmp_path / "b.yml", {"record": "b", "expr": "a * 2"}, interval="5m"),
        write_rules(
            tmp_path / "a.yml",
            {"record": "a", "expr": "x > 0"},
            {"alert": "A", "expr": "a", "for": "10m", "labels": {"say": "\x1b[2J"}},
        ),
    ]
    assert "a.yml is valid, with 2 rules" in run_millrace("rules", "check", *files).stdout
    flags = [f"--url=http://{server.address}", "--start=2d", *files]

    tested = run_millrace("rules", "backtest", *flags)
    heading, firing = tested.stdout.splitlines()
    assert (tested.returncode, heading) == (0, 'A of the group "a" fired once')
    began, _, ended, labels = firing.split()
    for text, minute in ((began, 310), (ended, 360)):
        assert (
            datetime.datetime.fromisoformat(text).timestamp() * 1000 - first
        ) // MINUTE == minute
    assert "\x1b" not in labels and len(stored(server)) == 1

    filled = run_millrace("rules", "backfill", *flags)
    assert filled.returncode == 0 and filled.stdout.startswith("Wrote 74 samples"), filled
    assert values(server, "b", time=(first + 5.5 * HOUR) / 1000) == ["2"]
    assert run_millrace("rules", "backfill", *flags).stdout.startswith("Wrote 0 samples")
    assert run_millrace("rules", "backfill", *files).returncode == 2


def test_a_backfill_gives_chained_rules_all_that_they_read(
    server: Server, tmp_path: pathlib.Path
) -> None:
    rules = {"a": "1", "b": "count_over_time(a[1d])", "c": "count_over_time(b[2d] offset -1d)"}
    records = ({"record": name, "expr": expr} for name, expr in rules.items())
    file = write_rules(tmp_path / "a.yml", *records, interval="1h")
    start = (NOW - 10 * DAY) // 1000
    flags = [f"--url=http://{server.address}", f"--start={start}", file]
    assert run_millrace("rules", "backfill", *flags).returncode == 0
    assert values(server, "min_over_time(b[20d])") == ["24"]
    assert values(server, "min_over_time(c[20d] offset 2d)") == ["48"]
    assert values(server, "count_over_time(c[20d])", time=start + 86_400 - 0.001) == ["24"]


def test_a_backfill_or_backtest_must_know_whose_the_files_are(
    start: Start, tmp_path: pathlib.Path
) -> None:
    def file(name: str) -> pathlib.Path:
        record = {"record": name.split(".")[0], "expr": "sum(x)"}
        return write_rules(tmp_path / name, record, {"alert": "A", "expr": "x"}, interval="1m")

    whole, own, new = file("whole.yml"), file("own.rules"), file("new.rules")
    server = start_with_rules(start, tmp_path, tenant_rule_files={"a": ["own.rules"]})
    for tenant, value in (("a", 1.0), ("b", 2.0)):
        assert write_as(server, tenant, series("x", (NOW - HOUR, value))).status == 204

    def run(*arguments: object, action: str = "backfill") -> tuple[int, str]:
        done = run_millrace(
            "rules", action, f"--url=http://{server.address}", "--start=2h", *arguments
        )
        return done.returncode, done.stderr

    for action in ("backfill", "backtest"):
        for arguments, cause in (
            ([own], 'runs these rules for "a"'),
            ([whole, own], "--tenant or --whole-store"),
            ([new], "the server has tenants"),
            ([new, "--tenant=c"], '"c" has no series'),
            ([new, "--tenant=b", "--whole-store"], "excludes"),
        ):
            code, said = run(*arguments, action=action)
            assert code == 1 and cause in said, said
    assert len(stored(server)) == 2

    for arguments in ([whole], [own, "--tenant=a"], [new, "--tenant=b"], [new, "--whole-store"]):
        assert run(*arguments)[0] == 0
    then = (NOW - HOUR + 2 * MINUTE) / 1000
    for query, value in (("whole", "3"), ('own{tenant_id="a"}', "1"), ('new{tenant_id="b"}', "2")):
        assert values(server, query, time=then) == [value]
    assert values(server, 'new{tenant_id=""}', time=then) == ["3"]


def test_a_rollup_outlives_one_of_its_arrow_files(start: Start, tmp_path: pathlib.Path) -> None:
    began, source, folder = now_ms(), start(), tmp_path / "arrow"
    store(source, series("x", (began, 5.0), i="1"))
    folder.mkdir()
    (folder / "x.arrows").write_bytes(source.request("GET", "/api/v1/export?match[]=x").body)
    write_rules(tmp_path / "a.yml", {"record": "total", "expr": "sum(x)"})
    server = start_with_rules(start, tmp_path)
    restart_with(server, *server.flags, f"--arrow.path={folder}")
    store(server, series("x", (began, 1.0), i="2"))
    wait_until(lambda: values(server, "count_over_time(total[1h]) > 3 and total == 6"))
    until = now_ms()
    wait_until(lambda: values(server, f"timestamp(total) > {until / 1000}"))
    assert server.stop() == 0

    (folder / "x.arrows").unlink()
    server.start()
    wait_until(lambda: values(server, "total") == ["1"])
    wait_until(lambda: own_metrics(server)["millrace_rule_mend_pending_steps"] == 0)
    time.sleep(1)  # For a turn that has taken its steps.
    assert recorded(server, until)[-1][1] == "6"


class FailingProxy(http.server.HTTPServer):
    """Passes on so many POSTs, and notes the `part_start` of each."""

    def __init__(self, target: Server, requests: int) -> None:
        super().__init__(("127.0.0.1", 0), Forwarder)
        self.target, self.requests = target, requests
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.starts: list[str] = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()


class Forwarder(http.server.BaseHTTPRequestHandler):
    server: FailingProxy

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.starts += urllib.parse.parse_qs(body.decode())["part_start"]
        if len(self.server.starts) > self.server.requests:
            return self.send_error(502)
        headers = {"Content-Type": self.headers["Content-Type"]}
        reply = self.server.target.request("POST", self.path, body, headers)
        self.send_response(reply.status)
        self.end_headers()
        self.wfile.write(reply.body)


def test_a_backfill_resumes(server: Server, tmp_path: pathlib.Path, state: pathlib.Path) -> None:
    file = write_rules(tmp_path / "a.yml", {"record": "a", "expr": "1"}, interval="1h")
    flags = [f"--start={(NOW - 10 * DAY) // 1000}", f"--end={(NOW - HOUR) // 1000}", file]
    with FailingProxy(server, requests=4) as proxy:
        stopped = run_millrace("rules", "backfill", f"--url={proxy.url}", *flags)
        assert stopped.returncode == 1 and "run it again to resume" in stopped.stderr
        proxy.requests, proxy.starts = 100, []
        resumed = run_millrace("rules", "backfill", f"--url={proxy.url}", *flags)
    assert resumed.returncode == 0 and "Resuming" in resumed.stderr
    assert f"stopped at {proxy.starts[1]};" in stopped.stderr
    assert values(server, "count_over_time(a[11d])") == ["239"]
    assert not list(state.iterdir())
