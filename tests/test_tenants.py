"""Tenants, as their senders and readers meet them. src/api/tenants/isolation_test.cc walks every
route for leaks."""

import json
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import otlp
from secured import USERS, basic, bearer, connect_tls, start_secured, status_on
from support import (
    DAY,
    MINUTE,
    NOW,
    flush,
    key,
    model,
    own_metrics,
    restart_with,
    series,
    stored,
    wait_until,
    with_config,
    write_as,
)

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
ENDLESS = "max_over_time(quantile_over_time(0.5, sin(vector(time()))[2d:1s])[2d:1s])"


def up(value=1.0, **labels):
    return series("up", (NOW, value), **labels)


def ask(server, tenant, path, headers=None, method="GET", **parameters):
    named = {} if tenant is None else {"X-Scope-OrgID": tenant}
    target = f"{path if path[0] == '/' else '/api/v1/' + path}?"
    target += urllib.parse.urlencode(parameters, doseq=True)
    return server.request(method, target, None, {**named, **(headers or {})})


def data(server, tenant, path, headers=None, **parameters):
    reply = ask(server, tenant, path, headers, **parameters)
    assert reply.status == 200, reply.body
    return json.loads(reply.body)["data"]


def total(server, tenant, headers=None, **parameters):
    """The sum of `up`. Each test gives its series values that tell them apart in a sum."""
    asked = {"query": "sum(up)", "time": NOW / 1000, **parameters}
    result = data(server, tenant, "query", headers, **asked)["result"]
    return sum(float(one["value"][1]) for one in result)


def fill(server, **values):
    for tenant, value in values.items():
        assert write_as(server, tenant, up(float(value))).status == 204


def reload(server, folder, config):
    (folder / "config.yml").write_text(json.dumps(config))
    assert server.request("POST", "/-/reload").status == 200


def test_the_same_series_is_another_for_each_tenant(server):
    fill(server, a=1, b=2)
    assert write_as(server, None, up(4.0), headers={"THANOS-TENANT": "c"}).status == 204
    assert write_as(server, None, up(8.0)).status == 204
    assert write_as(server, "a", up(16.0, tenant_id="b")).status == 204
    assert write_as(server, "b", up(2.0, tenant_id="b")).status == 204
    expected = model(
        up(1.0, tenant_id="a"),
        up(2.0, tenant_id="b"),
        up(4.0, tenant_id="c"),
        up(8.0),
        up(16.0, tenant_id="a", exported_tenant_id="b"),
    )
    for then in (flush, restart_with, lambda _: None):
        assert stored(server) == expected
        sums = [total(server, tenant) for tenant in ("a", "b", "b|c", "c|a|c", "d", None)]
        assert sums == [17, 2, 6, 21, 0, 31]
        assert total(server, "a", query='sum(up{tenant_id="b"})') == 0
        then(server)


def test_a_name_is_text_and_not_a_pattern(server):
    fill(server, **{"a.c": 1, "abc": 2, "(x*": 4})
    assert [total(server, names) for names in ("a.c|(x*", ".*|.*.*", "(x*")] == [5, 0, 4]


@pytest.mark.parametrize(
    "headers",
    [
        *({"X-Scope-OrgID": name} for name in ("", "a|", "a b", "../a", "..", "a,b", "x" * 151)),
        {"X-Scope-OrgID": "a", "THANOS-TENANT": "b"},
    ],
)
def test_a_bad_header_never_means_the_whole_store(server, headers):
    for reply in (
        ask(server, None, "labels", headers),
        write_as(server, None, up(), headers=headers),
    ):
        assert reply.status == 400 and b"X-Scope-OrgID" in reply.body
    assert stored(server) == {}
    assert ask(server, None, "/-/ready", headers).status == 200


def test_tokens_and_users_reach_only_their_tenants(start, tmp_path):
    rights = ["read", "write", "admin"]
    bound = {"a": ["a"], "ab": ["a", "b"], "operator": "all"}
    config = {
        "bearer_tokens": {
            name: {"token": name * 16, "rights": rights, "tenants": tenants}
            for name, tenants in bound.items()
        },
        "basic_auth_users": USERS,
        "basic_auth_tenants": {"alice": ["b"]},
    }
    server = start_secured(start, tmp_path, config)
    a, ab, operator = (bearer(name * 16) for name in bound)
    assert write_as(server, None, up(1.0), headers=a).status == 204
    assert write_as(server, None, up(2.0), headers=basic()).status == 204
    assert write_as(server, "c", up(4.0), headers=operator).status == 204
    assert write_as(server, "b", up(8.0), headers=a).status == 403
    ambiguous = write_as(server, None, up(8.0), headers=ab)
    assert ambiguous.status == 400 and b"one tenant" in ambiguous.body

    assert [total(server, None, who) for who in (a, basic(), ab, operator)] == [1, 2, 3, 7]
    assert total(server, "b", ab) == 2
    for named in ("b", "a|b"):
        assert ask(server, named, "labels", a).status == 403
    for path in ("/metrics", "status/flags", "status/config", "admin/tsdb/snapshots"):
        assert [ask(server, None, path, who).status for who in (a, operator)] == [403, 200]

    everything = {"match[]": '{__name__=~".+"}'}
    assert ask(server, None, "admin/tsdb/delete_series", a, "POST", **everything).status == 204
    assert total(server, None, operator) == 6


def test_a_tenant_sees_its_own_403s_and_none_that_named_it(start, tmp_path):
    rights = {"a": ["read", "write"], "b": ["read"], "c": ["read"]}
    tokens = {t: {"token": t * 16, "rights": rights[t], "tenants": [t]} for t in rights}
    server = start_secured(start, tmp_path, {"bearer_tokens": tokens})
    assert write_as(server, "c", up(), headers=bearer("a" * 16)).status == 403
    assert write_as(server, None, up(), headers=bearer("b" * 16)).status == 403
    for tenant, causes in {"a": ["unauthorized"], "b": ["unauthorized"], "c": []}.items():
        refusals = data(server, None, "status/store", bearer(tenant * 16))["refusals"]
        assert [one["cause"] for one in refusals] == causes, tenant


def test_an_extra_label_joins_no_series(server):
    sent = up(1.0, team="x"), up(2.0, team="y"), up(4.0, team="pay")
    assert write_as(server, None, *sent, path="/api/v1/write?extra_label=team=pay").status == 204
    moved = (up(value, team="pay", exported_team=own) for value, own in [(1.0, "x"), (2.0, "y")])
    assert stored(server) == model(*moved, sent[2])


def test_client_certificates_reach_only_their_tenants(start, tmp_path, ca):
    listed = {"a.example": ["a"], "ops.example": "all"}
    config = {**ca.mutual_tls(), "client_cert_tenants": listed}
    trust = {name: ca.trust(ca.issue(name, f"DNS:{name}.example")) for name in ("a", "ops", "new")}
    server = start_secured(start, tmp_path, config, context=trust["ops"])
    fill(server, b=2)
    assert status_on(connect_tls(server, trust["new"])) == 403

    server.connect = lambda: connect_tls(server, trust["a"])
    assert write_as(server, None, up(1.0)).status == 204
    assert total(server, None) == 1
    assert ask(server, "b", "labels").status == 403


def test_metadata_belongs_to_the_tenant_that_sent_it(server):
    for tenant in ("a", "b", None):
        text = f"# HELP up From {tenant}.\n# TYPE up gauge\nup 1 {NOW}\n"
        named = {"X-Scope-OrgID": tenant} if tenant else {}
        assert server.request("POST", "/api/v1/import?format=prometheus", text, named).status == 200
    for then in (flush, restart_with, lambda _: None):
        helps = {
            tenant: [one["help"] for one in data(server, tenant, "metadata").get("up", [])]
            for tenant in ("a", "a|b", "c", None)
        }
        assert helps == {
            "a": ["From a."],
            "a|b": ["From a.", "From b."],
            "c": [],
            None: ["From None.", "From a.", "From b."],
        }
        then(server)


def test_the_result_cache_answers_each_scope_for_itself(server):
    for tenant, value in {"a": 1.0, "b": 2.0}.items():
        samples = [(NOW - i * MINUTE, value) for i in range(10)]
        assert write_as(server, tenant, series("up", *samples, team=tenant)).status == 204
    asked = {"query": "sum(up)", "start": NOW / 1000 - 300, "end": NOW / 1000, "step": 60}
    scopes = [
        (None, {}, "3"),
        ("a", {}, "1"),
        ("b", {}, "2"),
        (None, {"extra_label": "team=b"}, "2"),
    ]
    for cached in (0, 6):
        for tenant, more, value in scopes:
            answer = data(server, tenant, "query_range", stats="true", **asked, **more)
            assert {point[1] for point in answer["result"][0]["values"]} == {value}
            assert answer["stats"]["cache"]["stepsFromCache"] == cached


@pytest.mark.parametrize("kind", ["millrace", "victoria-metrics"])
def test_extra_labels_and_filters_are_as_in_victoria_metrics(start, kind):
    server = start(kind=kind)
    then = NOW - 10 * MINUTE
    for value, query in enumerate(["team=x", "team=y&extra_label=env=dev", "team=z=1"]):
        sent = series("up", (then, float(2**value)), env="prod")
        assert write_as(server, None, sent, path=f"/api/v1/write?extra_label={query}").status == 204
    if kind != "millrace":
        server.request("GET", "/internal/force_flush")
    at = {"time": then / 1000}
    wait_until(lambda: total(server, None, **at) == 7)
    either = {"extra_filters[]": ['{team="x"}', '{team=~"x|y"}']}
    assert total(server, None, **at, extra_label="team=z=1") == 4
    assert total(server, None, **at, extra_label=["team=y", "env=dev"]) == 2
    assert total(server, None, **at, **either) == 3
    assert total(server, None, **at, **either, extra_label="env=prod") == 1
    span = {"start": then / 1000 - 60, "end": NOW / 1000}
    assert data(server, None, "label/team/values", **span, **either) == ["x", "y"]
    assert ask(server, None, "query", query="up", extra_label="team").status // 100 == 4


def test_filters_narrow_a_tenant_and_a_form_cannot_widen_them(server):
    for tenant, team, value in [("a", "x", 1), ("a", "y", 2), ("b", "x", 4)]:
        path = f"/api/v1/import?format=prometheus&extra_label=team={team}&extra_label=tenant_id=b"
        reply = server.request("POST", path, f"up {value} {NOW}\n", {"X-Scope-OrgID": tenant})
        assert reply.status == 200, reply.body
    assert total(server, "a", extra_label="team=x") == 1
    assert total(server, "a", **{"extra_filters[]": '{tenant_id="b"}'}) == 0

    proxied = "?" + urllib.parse.urlencode({"extra_filters[]": '{team="y"}'})
    wider = {name: '{team=~".*"}' for name in ("extra_filters[]", "extra_filters")}
    form = urllib.parse.urlencode({"match[]": "up", **wider})
    reply = server.request("POST", f"/api/v1/series{proxied}", form, FORM)
    assert [one["team"] for one in json.loads(reply.body)["data"]] == ["y"]
    reply = server.request("POST", f"/api/v1/admin/tsdb/delete_series{proxied}", form, FORM)
    assert reply.status == 204, reply.body
    assert total(server, None) == 5


def test_a_repeated_selector_follows_each_tenants_new_and_deleted_series(server):
    fill(server, a=1, b=2)
    assert (total(server, "a"), total(server, "b")) == (1, 2)
    assert write_as(server, "a", up(4.0, pod="new")).status == 204
    assert (total(server, "a"), total(server, "b")) == (5, 2)
    old = {"match[]": 'up{pod=""}'}
    assert ask(server, "a", "admin/tsdb/delete_series", None, "POST", **old).status == 204
    assert (total(server, "a"), total(server, "b")) == (4, 2)
    fill(server, a=8)
    assert (total(server, "a"), total(server, "b")) == (12, 2)


def test_mimirs_paths(server):
    assert write_as(server, "a", up(), path="/api/v1/push").status == 204
    asked = {"query": "up", "time": NOW / 1000}
    assert data(server, "a", "/prometheus/api/v1/query", **asked) == data(
        server, "a", "query", **asked
    )
    assert data(server, "a", "/prometheus/api/v1/label/tenant_id/values") == ["a"]
    sent = otlp.request(otlp.metric("up", "gauge", [otlp.point(NOW, asInt=2)]))
    headers = {**otlp.PROTOBUF, "X-Scope-OrgID": "b"}
    assert server.request("POST", "/otlp/v1/metrics", otlp.encode(sent), headers).status == 200
    assert total(server, "b") == 2


@pytest.mark.slow
def test_prometheus_writes_and_reads_as_a_tenant(start, tmp_path):
    rights = ["read", "write"]
    tokens = {
        "a": {"token": "a" * 16, "rights": rights, "tenants": ["a"]},
        "operator": {"token": "o" * 16, "rights": rights},
    }
    server = start_secured(start, tmp_path, {"bearer_tokens": tokens}, headers=bearer("o" * 16))
    fill(server, b=2)
    assert write_as(server, "a", series("old", (NOW - DAY, 1.0))).status == 204
    assert write_as(server, "b", series("old", (NOW - DAY, 2.0))).status == 204
    operator, bound = ({"authorization": {"credentials": name * 16}} for name in "oa")
    quick = {"queue_config": {"batch_send_deadline": "100ms"}}
    settings = {
        "global": {"scrape_interval": "1s"},
        "scrape_configs": [
            {"job_name": "m", "static_configs": [{"targets": [server.address]}], **operator}
        ],
        "remote_write": [{"url": f"http://{server.address}/api/v1/push", **bound, **quick}],
        "remote_read": [{"url": f"http://{server.address}/prometheus/api/v1/read", **bound}],
    }
    config = "".join(f"{name}: {json.dumps(value)}\n" for name, value in settings.items())
    prometheus = start(kind="prometheus", config=config)
    assert total(prometheus, None, query="old", time=(NOW - DAY) / 1000) == 1
    wait_until(lambda: data(server, "a", "label/job/values") == ["m"])
    assert data(server, "b", "label/job/values") == []


def test_each_tenant_has_its_own_limit_on_series(start, tmp_path):
    limits = {"per_tenant": {"series": 2, "except": {"big": {"series": 3}}}}
    server = with_config(start, tmp_path, {"limits": limits})
    sent = [up(i=str(i)) for i in range(4)]
    for tenant in ("a", "big"):
        reply = write_as(server, tenant, *sent)
        assert reply.status == 400 and f'the tenant "{tenant}" has reached'.encode() in reply.body
    assert write_as(server, None, *sent).status == 204
    assert [total(server, tenant) for tenant in ("a", "big", None)] == [2, 3, 9]
    refusals = data(server, "a", "status/store")["refusals"]
    assert [(one["tenant"], one["cause"], one["count"]) for one in refusals] == [
        ("a", "series_limit", 2)
    ]


def test_a_rate_limit_answers_503_to_that_tenant_alone(start, tmp_path):
    limits = {"samples_per_second": 1, "queries_per_second": 1}
    free = {"free": {name: 0 for name in limits}}
    server = with_config(start, tmp_path, {"limits": {"per_tenant": {**limits, "except": free}}})
    large = series("up", *((NOW - i, 1.0) for i in range(1000)))
    for tenant in ("a", "b", "free", "free", None, None):
        assert write_as(server, tenant, large).status == 204
    reply = write_as(server, "a", series("more", (NOW, 1.0)))
    assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
    assert b"1 samples a second (limits.per_tenant" in reply.body
    assert key("more", tenant_id="a") not in stored(server)

    wait_until(lambda: ask(server, "a", "labels").status == 503, pause_s=0)
    assert {ask(server, "free", "labels").status for _ in range(20)} == {200}
    shown = own_metrics(server)
    assert shown['millrace_tenant_limited_writes_total{tenant="a"}'] == 1
    assert shown['millrace_tenant_limited_queries_total{tenant="a"}'] == 1
    assert shown['millrace_write_failures_total{cause="tenant_limit",protocol="remote_write"}'] == 1

    reload(server, tmp_path, {})
    assert write_as(server, "a", series("more", (NOW, 1.0))).status == 204


def test_a_flood_of_queries_leaves_another_tenant_a_thread_and_a_place(start):
    server = start("--query.max-concurrency=4", "--query.queue-limit=8")
    fill(server, quiet=1)
    target = "/api/v1/query?" + urllib.parse.urlencode({"query": ENDLESS})
    flood = [server.connect() for _ in range(10)]
    for connection in flood:
        connection.request("GET", target, headers={"X-Scope-OrgID": "loud"})
    # At most three run, and four wait.
    wait_until(lambda: data(server, "loud", "status/tenants")[0]["limitedQueries"] >= 3)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda _: total(server, "quiet"), range(4))) == [1] * 4
    activity = data(server, "quiet", "status/queries")
    assert (activity["waiting"], activity["running"]) == (0, [])
    assert data(server, "loud", "status/queries")["running"] != []
    for connection in flood:
        connection.close()


def test_a_rule_with_a_priority_wins_over_a_tenants_longer_one(start, tmp_path):
    pay = {"selector": '{tenant_id="pay"}', "keep": "5y"}
    debug = {"selector": '{level="debug"}', "keep": "7d"}
    server = with_config(
        start, tmp_path, {"retention": [pay, debug]}, "--storage.tsdb.retention.time=1y"
    )
    samples = (NOW - 30 * DAY, 1.0), (NOW, 1.0)
    sent = [series("m", *samples, level=level) for level in ("debug", "info")]
    assert write_as(server, "pay", *sent).status == 204
    flush(server)

    def counts():
        return {dict(labels)["level"]: len(kept) for labels, kept in stored(server).items()}

    assert counts() == {"debug": 2, "info": 2}
    reload(server, tmp_path, {"retention": [pay, {**debug, "priority": 1}]})
    assert counts() == {"debug": 1, "info": 2}
    restart_with(server, *server.flags)
    assert counts() == {"debug": 1, "info": 2}
    pending = wait_until(lambda: server.api("status/store")["data"]["pendingDeletion"])
    assert pending["metrics"] == ["m"]
    reload(server, tmp_path, {"retention": [pay, debug]})
    assert counts() == {"debug": 2, "info": 2}


def test_usage_is_counted_by_tenant(server):
    assert not any("tenant=" in name for name in own_metrics(server))
    for tenant, count in {"a": 3, "b": 30}.items():
        sent = [series("up", (NOW - 1, 0.5), (NOW, 1.0), i=str(i)) for i in range(count)]
        assert write_as(server, tenant, *sent).status == 204
    assert total(server, "a") == 3

    def usage(name):
        shown = own_metrics(server)
        return [shown[f'millrace_tenant_{name}{{tenant="{tenant}"}}'] for tenant in "ab"]

    wait_until(lambda: usage("active_series") == [3, 30])
    flush(server)
    wait_until(lambda: all(usage("block_bytes")))
    # A file's few bytes of framing belong to no series.
    assert 0 <= own_metrics(server)["millrace_block_bytes"] - sum(usage("block_bytes")) < 64
    assert usage("block_bytes")[0] < usage("block_bytes")[1]
    assert usage("active_series") == [3, 30]
    assert usage("written_samples_total") == [6, 60]
    assert usage("queries_total") == [1, 0]
    assert [seconds > 0 for seconds in usage("query_seconds_total")] == [True, False]
    assert [one["name"] for one in data(server, "b", "status/tenants")] == ["b"]
    assert data(server, "a", "status/tsdb")["headStats"]["numSeries"] == 3
