"""/metrics as Prometheus sees it, and the dashboard, the alerts and the manual that rely on it."""

import json
import re
import subprocess

import pytest

from harness.servers import ROOT, binary
from secured import AUTH, PASSWORD, Authority, basic, start_secured
from support import NOW, flush, own_metrics, series, store, wait_until, write_as

ALERTS = ROOT / "deploy/alerts.yml"
ALERT_TESTS = ROOT / "tests/alerts_test.yml"
DASHBOARD = ROOT / "deploy/grafana-dashboard.json"
MANUAL = ROOT / "docs/monitoring.md"
METRIC_NAME = re.compile(r"\b(?:millrace|process)_[a-z0-9_]+")
VARIABLES = {"$job": "millrace", "$instance": ".+", "$__rate_interval": "1m", "$__range": "1h"}


def promtool(*arguments, text=None):
    command = [binary("promtool"), *map(str, arguments)]
    result = subprocess.run(command, input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def alert_names(text):
    return set(re.findall(r"\bMillrace[A-Z]\w+", text))


def dashboard_expressions():
    panels = json.loads(DASHBOARD.read_text())["panels"]
    for panel in panels + [folded for row in panels for folded in row.get("panels", [])]:
        for target in panel["targets"] if panel["type"] != "row" else []:
            yield re.sub(r"\$\w+", lambda variable: VARIABLES[variable[0]], target["expr"])


@pytest.fixture
def busy(start, tmp_path):
    """A server with each feature on that has metrics of its own, and some work behind it."""
    (tmp_path / "rules.yml").write_text("limits: {series: 1000}\n")
    authority = Authority(tmp_path)
    config = {**authority.tls(), **AUTH}
    rules = f"--config.file={tmp_path}/rules.yml"
    peer = f"--peer.url={start().address}"
    bucket = {"type": "FILESYSTEM", "config": {"directory": f"{tmp_path}/bucket"}}
    (tmp_path / "bucket.yml").write_text(json.dumps(bucket))
    place = f"--objstore.config-file={tmp_path}/bucket.yml"
    server = start_secured(
        start, tmp_path, config, rules, peer, place, context=authority.trust(), headers=basic()
    )
    wait_until(lambda: server.request("GET", "/-/ready").status == 200)
    store(server, series("m", (NOW, 1.0)))
    flush(server)
    store(server, series("m", (NOW + 1, 1.0)))
    assert write_as(server, "a", series("m", (NOW, 1.0))).status == 204
    assert server.api("query", query="m")["status"] == "success"
    return server


def test_promtool_finds_no_fault_in_the_metrics(busy):
    promtool("check", "metrics", text=busy.request("GET", "/metrics").body.decode())


def test_each_alert_fires_when_it_should():
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", ALERT_TESTS)
    assert alert_names(ALERTS.read_text()) == alert_names(ALERT_TESTS.read_text())


def test_the_manual_explains_each_alert_and_each_metric(busy):
    manual = MANUAL.read_text()
    assert alert_names(manual) == alert_names(ALERTS.read_text())
    page = busy.request("GET", "/metrics").body.decode()
    families = set(re.findall(r"^# TYPE (\w+)", page, re.MULTILINE))
    assert families and families - set(METRIC_NAME.findall(manual)) == set()


@pytest.mark.parametrize("path", [ALERTS, DASHBOARD], ids=lambda path: path.name)
def test_every_metric_and_label_value_that_is_named_exists(busy, path):
    shown = own_metrics(busy)
    text = path.read_text().replace('\\"', '"')
    named = set(METRIC_NAME.findall(text))
    assert named and named - {name.partition("{")[0] for name in shown} == set()
    for label, values in re.findall(r'\b(cause|protocol|outcome)(?:=~|!=|=)"(.+?)"', text):
        for value in values.split("|"):
            assert any(f'{label}="{value}"' in name for name in shown), (label, value)


@pytest.mark.slow
def test_prometheus_scrapes_it_and_every_panel_and_rule_evaluates(start, busy, tmp_path):
    job = {
        "job_name": "millrace",
        "static_configs": [{"targets": [busy.address]}],
        "scheme": "https",
        "tls_config": {"ca_file": f"{tmp_path}/ca.crt"},
        "basic_auth": {"username": "alice", "password": PASSWORD},
    }
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "scrape_configs": [job],
        "rule_files": [str(ALERTS)],
    }
    config = "".join(f"{name}: {json.dumps(value)}\n" for name, value in settings.items())
    prometheus = start(kind="prometheus", config=config)

    def result(expression):
        answer = prometheus.api("query", query=expression)
        assert answer["status"] == "success" and not answer.get("warnings"), (expression, answer)
        return answer["data"]["result"]

    def rules():
        return [
            rule for group in prometheus.api("rules")["data"]["groups"] for rule in group["rules"]
        ]

    # A scrape may time out on a busy machine, so each of these is waited for.
    [written] = wait_until(lambda: result("sum(millrace_written_samples_total)"), 0.2)
    assert written["value"][1] == "3"
    for expression in dashboard_expressions():
        print(expression)
        if "until_full" in expression:  # Unknown: Grafana would show a NaN as it is.
            assert result(expression.replace(" >= 0", "")) and not result(expression)
        else:
            wait_until(lambda: result(expression), 0.2)

    # The test's certificate lasts for two days.
    wait_until(lambda: result('ALERTS{alertname="MillraceCertificateExpires"}'), 0.2)
    wait_until(lambda: {rule["health"] for rule in rules()} == {"ok"}, 0.2)
    assert {rule["name"] for rule in rules()} == alert_names(ALERTS.read_text())
    raised = {rule["name"] for rule in rules() if rule["state"] != "inactive"}
    assert raised <= {"MillraceCertificateExpires", "MillraceDown"}
