"""The `alerting` key: its errors, its targets and what the status routes show of it."""

import json
import pathlib
from collections.abc import Callable
from typing import Any

import pytest

from harness.servers import Server
from support import own_metrics, run_millrace, wait_until

Start = Callable[..., Server]
SECRET = "hunter2"


def urls(server: Server, kind: str = "active") -> list[str]:
    return [entry["url"] for entry in server.api("alertmanagers")["data"][f"{kind}Alertmanagers"]]


def start_with(start: Start, folder: pathlib.Path, *entries: dict[str, Any]) -> Server:
    (folder / "millrace.yml").write_text(json.dumps({"alerting": {"alertmanagers": entries}}))
    return start(f"--config.file={folder}/millrace.yml")


@pytest.mark.parametrize(
    "entry, cause",
    [
        ("kubernetes_sd_configs: [{role: pod}]", "line 3: alertmanagers: kubernetes_sd_configs is"),
        (f"oauth2: {{client_secret: {SECRET}}}", "oauth2 is not supported"),
        (f"proxy_url: 'http://a:{SECRET}@proxy'", "set HTTP_PROXY"),
        ("api_version: v1", "only v2"),
        ("timeout: 0", "more than 0"),
        (f"basic_auth: {{username: a, password:{SECRET}}}", "unknown key; expected: username"),
        (f"basic_auth: {{username: a, password_file: {SECRET}}}", "the file of the password"),
        (f"basic_auth: {{password: {SECRET}}}", "username: a value is missing"),
        (f"{{bearer_token: {SECRET}, basic_auth: {{username: a}}}}", "only one of"),
        (f'bearer_token: "{SECRET}\\nHost: a"', "one line"),
        (f"http_headers: {{authorization: {{values: [{SECRET}]}}}}", "Millrace sets"),
        (f"static_configs: [{{targets: ['a:{SECRET}@localhost']}}]", "use basic_auth"),
        ("static_configs: [{targets: ['http://localhost:9093']}]", "HOST:PORT"),
        ("static_configs: [{targets: 'localhost:9093'}]", "expected a list"),
        ("tls_config: {ca_file: millrace.yml}", "https://"),
        ("relabel_configs: [{regex: '(', action: drop}]", "regex: missing )"),
        ("relabel_configs: [{replacement: a}]", "target_label: a value is missing"),
        ("relabel_configs: [{action: hashmod, target_label: a}]", "modulus: a value is missing"),
        ("alert_relabel_configs: [{action: labeldrop, source_labels: [a]}]", "does not use it"),
    ],
)
def test_a_mistake_is_named_without_its_secret(
    tmp_path: pathlib.Path, entry: str, cause: str
) -> None:
    (tmp_path / "millrace.yml").write_text(f"alerting:\n  alertmanagers:\n  - {entry}\n")
    checked = run_millrace("check-config", tmp_path / "millrace.yml")
    assert checked.returncode == 1 and cause in checked.stderr and SECRET not in checked.stderr


def test_targets_are_relabelled_and_shown_without_secrets_and_not_to_tenants(
    start: Start, tmp_path: pathlib.Path
) -> None:
    entry = {
        "path_prefix": "am/",
        "basic_auth": {"username": SECRET, "password": SECRET},
        "http_headers": {"X-Key": {"values": [SECRET]}},
        "static_configs": [
            {"targets": ["127.0.0.1:1", "127.0.0.1:1"]},
            {"targets": ["127.0.0.1:2"], "labels": {"retired": "yes"}},
        ],
        "relabel_configs": [
            {"action": "drop", "source_labels": ["retired"], "regex": "yes"},
            {"target_label": "__scheme__", "replacement": "https"},
        ],
    }
    server = start_with(start, tmp_path, entry, {"authorization": {"credentials": SECRET}})
    assert urls(server) == ["https://127.0.0.1:1/am/api/v2/alerts"]
    assert urls(server, "dropped") == ["http://127.0.0.1:2/am/api/v2/alerts"]
    shown = server.api("status/config")["data"]["yaml"]
    assert "127.0.0.1:2" in shown and "<secret>" in shown and SECRET not in shown + server.log()
    for_tenant = server.request("GET", "/api/v1/alertmanagers", None, {"X-Scope-OrgID": "a"})
    assert for_tenant.status == 200 and b"127.0.0.1" not in for_tenant.body


def test_target_files_are_followed_and_a_broken_one_keeps_its_targets(
    start: Start, tmp_path: pathlib.Path
) -> None:
    first, second = (f"http://127.0.0.1:{port}/api/v2/alerts" for port in (1, 2))
    (tmp_path / "am-1.json").write_text('[{"targets": ["127.0.0.1:1"]}]')
    server = start_with(start, tmp_path, {"file_sd_configs": [{"files": ["am-*"]}]})
    assert urls(server) == [first]

    (tmp_path / "am-1.json").write_text('[{"targets": ')
    (tmp_path / "am-2.yml").write_bytes(b"\xef\xbb\xbf- targets:\r\n  - 127.0.0.1:2\r\n")
    wait_until(lambda: urls(server) == [first, second])
    assert own_metrics(server)["millrace_notifications_targets_valid"] == 0
    assert "am-1.json: line 1" in server.log()

    (tmp_path / "am-1.json").unlink()
    wait_until(lambda: urls(server) == [second])
    assert own_metrics(server)["millrace_notifications_targets_valid"] == 1
