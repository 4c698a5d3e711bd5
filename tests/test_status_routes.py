"""The routes of Prometheus's API that describe the server."""

import json
import signal

import pytest
import yaml

from support import NOW, blocks, flush, own_metrics, series, store, wait_until
from test_query_api import call, data


@pytest.mark.parametrize("flags", [[], ["--enable-feature=promql-experimental-functions"]])
def test_features_lists_what_the_parser_takes(start, flags):
    server = start(*flags)
    features = data(server, "features")
    for category, name, query in (
        ("promql_functions", "rate", "rate(m[1m])"),
        ("promql_functions", "mad_over_time", "mad_over_time(m[1m])"),
        ("promql_operators", "limitk", "limitk(1, m)"),
        ("promql_operators", "</", "m </ 1"),
        ("promql", "anchored", "rate(m[1m] anchored)"),
        ("promql", "duration_expr", "m offset (1m + 1m)"),
    ):
        assert features[category][name] == (call(server, "query", query=query).status == 200), name
    assert features["promql_functions"]["mad_over_time"] == bool(flags)
    assert features["api"]["admin"] and features["api"]["otlp_write_receiver"]


def test_the_config_in_force_is_shown_without_secrets(start, server, tmp_path):
    def shown(one):
        return yaml.safe_load(data(one, "status/config")["yaml"])

    assert shown(server) == {}
    limits = {
        "series": 9,
        "idle_timeout": "2h",
        "per_metric": {"series": 5, "except": {"m": 7}},
        "per_label": [{"label": "job", "series": 3}],
    }
    rules = {"retention": [{"selector": '{env="dev"}', "keep": "3d"}], "limits": limits}
    path = tmp_path / "rules.yml"
    path.write_text(json.dumps(rules))
    ruled = start(f"--config.file={path}")
    assert shown(ruled) == rules
    path.write_text("# hunter2\n" + json.dumps({**rules, "drop": [{"selector": '{a="hunter2"}'}]}))
    ruled.process.send_signal(signal.SIGHUP)
    wait_until(lambda: shown(ruled) == {**rules, "drop": [{"selector": "<secret>"}]})
    assert b"hunter2" not in call(ruled, "status/config").body


def test_blocks_are_listed(server):
    store(server, series("m", (NOW, 1.0), (NOW + 1, 1.0)))
    assert data(server, "status/tsdb/blocks") == {"blocks": []}
    flush(server)
    [block] = data(server, "status/tsdb/blocks")["blocks"]
    assert blocks(server.data)[0].name.startswith(block.pop("ulid"))
    assert block == {"minTime": NOW, "maxTime": NOW + 2, "stats": {"numSamples": 2, "numSeries": 1}}


def test_self_metrics_are_those_of_the_metrics_page(server):
    store(server, series("m", (NOW, 1.0)))
    pattern = "millrace_written_sam.*"
    [written] = data(server, "status/self_metrics", metric_name_pattern=pattern)
    assert (written["name"], written["type"]) == ("millrace_written_samples_total", "COUNTER")
    label = {"name": "protocol", "value": "remote_write"}
    assert {"label": [label], "counter": {"value": 1}} in written["metric"]

    families = {family["name"]: family for family in data(server, "status/self_metrics")}
    [syncs] = families["millrace_wal_sync_duration_seconds"]["metric"]
    page = own_metrics(server)
    assert (
        int(syncs["histogram"]["sampleCount"])
        == page["millrace_wal_sync_duration_seconds_count"]
        > 0
    )
    assert syncs["histogram"]["sampleSum"] == page["millrace_wal_sync_duration_seconds_sum"]
    last = {"cumulativeCount": syncs["histogram"]["sampleCount"], "upperBound": 600}
    assert syncs["histogram"]["bucket"][-1] == last
    assert call(server, "status/self_metrics", metric_name_pattern="(").status == 400


def test_what_millrace_does_not_do_is_empty(server):
    assert data(server, "scrape_pools") == {"scrapePools": []}
    assert data(server, "alertmanagers") == {"activeAlertmanagers": [], "droppedAlertmanagers": []}
    assert data(server, "targets/metadata") == data(server, "notifications") == []
    assert data(server, "status/walreplay") == {"min": 0, "max": 0, "current": 0}
    assert call(server, "notifications/live").status == 204
    assert call(server, "targets/relabel_steps", scrapePool="a", labels="{}").status == 400


def test_openapi_lists_the_routes(server):
    paths = yaml.safe_load(call(server, "openapi.yaml").body)["paths"]
    assert set(paths["/label/{name}/values"]) == {"get", "post", "options"}
    assert "admin" in paths["/admin/tsdb/snapshots/{name}"]["delete"]["description"]
