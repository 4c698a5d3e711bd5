"""A selector means the same in a query, in match[], in --match and in the config file."""

import json

import pytest

from support import DAY, NOW, admin, flush, model, run_millrace, series, store, stored
from test_query_api import call, data

SELECTOR = "# Only this one.\nsum{ # A keyword may be a name.\n env='d\\x65v', }"
CHOSEN, OTHER = (
    series("sum", (NOW - 9 * DAY, 1.0), (NOW, 2.0), env=env) for env in ("dev", "prod")
)


def test_a_delete_takes_what_each_preview_showed(start, server):
    store(server, CHOSEN, OTHER)
    [found] = data(server, "query", query=SELECTOR, time=NOW // 1000)["result"]
    assert data(server, "series", match=SELECTOR) == [found["metric"]] == [CHOSEN.labels]
    assert data(server, "label/env/values", match=SELECTOR) == ["dev"]
    exported = call(server, "export", match=SELECTOR, format="csv").body
    assert b"dev" in exported and b"prod" not in exported
    copy = start()
    urls = [f"--url=http://{copy.address}", f"--from=http://{server.address}"]
    assert run_millrace("import", *urls, f"--match={SELECTOR}").returncode == 0
    assert stored(copy) == model(CHOSEN)

    assert admin(server, "POST", "delete_series", **{"match[]": SELECTOR})[0] == 204
    assert stored(server) == model(OTHER)


def test_the_config_file_takes_it_too(start, tmp_path):
    config = tmp_path / "millrace.yml"
    config.write_text(json.dumps({"drop": [{"selector": SELECTOR}]}))
    server = start(f"--config.file={config}")
    store(server, CHOSEN, OTHER)
    assert stored(server) == model(OTHER)
    flush(server)
    rules = json.dumps({"retention": [{"selector": SELECTOR.replace("='", "!='"), "keep": "1d"}]})
    assert admin(server, "POST", "retention_dry_run", rules.encode())[1]["data"]["samples"] == 1


@pytest.mark.parametrize("selector", [r'sum{env="\?"}', 'sum{env="\n"}', "on"])
def test_what_a_query_refuses_deletes_nothing(server, selector):
    cause = json.loads(call(server, "query", query=selector).body)["error"].partition(": ")[2]
    status, answer = admin(server, "POST", "delete_series", **{"match[]": selector})
    assert status == 400 and "parse error" in cause and answer["error"].endswith(cause)
