"""OTLP's replies, limits, tenants and credentials, over HTTP and gRPC."""

import gzip
import json
import socket
import ssl

import grpc
import pytest

from grpc_client import EXPORT, failure
from grpc_client import export_otlp as export
from harness import otlp, wire
from secured import AUTH, TOKENS, Authority, basic, bearer, start_secured, write_web_config
from support import DAY, NOW, key, own_metrics, run_millrace, stored, with_config

LISTEN = "--otlp.grpc-listen-address=127.0.0.1:0"


def gauge(name="up", time=NOW, **of):
    return otlp.metric(name, "gauge", [otlp.point(time, of=of, asDouble=1.0)])


def number_and_text(message):
    """Of a google.rpc.Status, or a partial success."""
    found = wire.fields(message)
    return found[1][0], found[2][0].decode()


def test_names_metadata_and_start_times(start):
    server = start("--enable-feature=use-start-timestamps")
    sent = otlp.metric("http.sent", "counter", [otlp.point(NOW, NOW - 30_000, asInt="5")])
    resource = {"service.name": "shop", "service.instance.id": "1", "host.name": "h"}
    request = otlp.request({**sent, "unit": "By", "description": "Sent."}, resource=resource)
    reply = server.request("POST", "/v1/metrics", otlp.encode(request), otlp.PROTOBUF)
    assert (reply.status, reply.body) == (200, b"")
    assert reply.headers["Content-Type"] == "application/x-protobuf"
    assert stored(server) == {
        key("http_sent_bytes_total", job="shop", instance="1"): [(NOW, wire.bits(5.0))],
        key("target_info", job="shop", instance="1", host_name="h"): [(NOW, wire.bits(1.0))],
    }
    assert server.api("metadata")["data"] == {
        "http_sent_bytes_total": [{"type": "counter", "help": "Sent.", "unit": "bytes"}],
        "target_info": [{"type": "gauge", "help": "Target metadata", "unit": ""}],
    }
    # One sample has an increase only with its start time.
    answer = server.api("query", query="increase(http_sent_bytes_total[1m])", time=NOW / 1000)
    assert [one["value"][1] for one in answer["data"]["result"]] == ["5"]
    assert own_metrics(server)['millrace_written_samples_total{protocol="otlp"}'] == 2


def test_lowering_a_scale_keeps_each_count_within_its_bounds(server):
    # At scale 9 these are the halves of (1, 1.0027] and of (1.0027, 1.0054].
    point = otlp.point(NOW, count=3, scale=9, positive={"bucketCounts": [0, 0, 1, 2]})
    otlp.send(server, otlp.request(otlp.metric("h", "exponentialHistogram", [point])))
    [found] = server.api("query", query="h", time=NOW / 1000)["data"]["result"]
    [[_, lower, upper, count]] = found["histogram"][1]["buckets"]
    assert [float(lower), float(upper), float(count)] == pytest.approx(
        [2 ** (1 / 256), 2 ** (2 / 256), 3]
    )


def one_point(kind, temporality=otlp.CUMULATIVE, time=NOW, **fields):
    return otlp.metric("bad", kind, [otlp.point(time, **fields)], temporality)


BAD_POINTS = {
    "has no time": one_point("gauge", time=0, asDouble=1),
    "has no value": one_point("gauge"),
    "temporality": one_point("counter", 0, asDouble=1),
    "cannot be negative": one_point("counter", otlp.DELTA, asDouble=-1),
    "finite": one_point("sum", otlp.DELTA, asDouble="NaN"),
    "need 2 bucket counts": one_point("histogram", bucketCounts=[1], explicitBounds=[1]),
    "do not rise": one_point("histogram", bucketCounts=[0, 0, 0], explicitBounds=[2, 1]),
    "scale -5": one_point("exponentialHistogram", scale=-5),
    "--write.max-future": one_point("histogram", time=NOW + DAY, count=0, sum=0),
    "--write.max-label-bytes": gauge(long="x" * 100_000),
    "has no name": gauge(""),
    "no ASCII letter": gauge(**{"……": "x"}),
}


def test_a_bad_point_is_a_partial_success_that_names_the_cause(start):
    server = start(LISTEN, "--write.max-label-bytes=1KB", "--write.max-future=1h")
    for number, (cause, bad) in enumerate(BAD_POINTS.items()):
        request = otlp.request(gauge(i=number), bad, gauge(i=number, after=True))
        in_json = json.loads(otlp.send(server, request, "json").body).get("partialSuccess")
        assert in_json, cause
        replies = [otlp.send(server, request).body, export(server, request)]
        said = [number_and_text(wire.fields(reply)[1][0]) for reply in replies]
        said.append((int(in_json["rejectedDataPoints"]), in_json["errorMessage"]))
        assert all(count == 1 and cause in text for count, text in said), (cause, said)
        assert len(stored(server)) == 2 * (number + 1)
    assert {one["protocol"] for one in server.api("status/store")["data"]["refusals"]} == {"otlp"}


def test_a_bad_request_stores_nothing_and_names_the_cause(start):
    server = start("--write.max-request-bytes=64KB", LISTEN)
    good = otlp.encode(otlp.request(gauge()))
    large = otlp.request(gauge(long="x" * 100_000))
    zipped = {"Content-Encoding": "gzip"}
    for body, headers, status, cause in [
        (good + good[:-1], {}, 400, "broken"),
        (gzip.compress(good)[:-3], zipped, 400, "cut short"),
        (good, zipped, 400, "not gzip"),
        (gzip.compress(good), {}, 400, "Content-Encoding"),
        (gzip.compress(otlp.encode(large)), zipped, 413, "--write.max-request-bytes"),
        (otlp.encode(large), {}, 400, "--write.max-request-bytes"),
        (good, {"X-Scope-OrgID": "a b"}, 400, "tenant"),
        (good, {"Content-Encoding": "br"}, 415, "send gzip"),
        (good, {"Content-Type": "text/plain"}, 415, "application/json"),
    ]:
        reply = server.request("POST", otlp.PATH, body, {**otlp.PROTOBUF, **headers})
        assert reply.status == status and cause in number_and_text(reply.body)[1]
    for body, cause in [
        ("", "not JSON"),
        ('{"resourceMetrics": [', "not JSON"),
        ("[]", "expected an object"),
        (json.dumps(otlp.request(one_point("gauge", asInt="1.5"))), "asInt"),
    ]:
        reply = server.request("POST", otlp.PATH, body, {"Content-Type": "application/json"})
        assert reply.status == 400 and cause in json.loads(reply.body)["message"]
    assert failure(export, server, good[:-1])[0] == "INVALID_ARGUMENT"
    for compression in (grpc.Compression.NoCompression, grpc.Compression.Gzip):
        code, text = failure(export, server, large, compression=compression)
        assert code == "RESOURCE_EXHAUSTED" and "--write.max-request-bytes" in text
    traces = EXPORT.replace("metrics", "trace").replace("Metrics", "Trace")
    assert failure(export, server, good, method=traces)[0] == "UNIMPLEMENTED"
    assert stored(server) == {}


def test_json_as_people_write_it(server):
    point = {"time_unix_nano": NOW * 10**6, "asInt": 3, "attributes": None, "unknown": [{}]}
    data = {"data_points": [point], "aggregationTemporality": "AGGREGATION_TEMPORALITY_CUMULATIVE"}
    text = json.dumps(otlp.request({"name": "m", "sum": data}), indent=1).replace("\n", "\r\n")
    typed = {"Content-Type": "Application/JSON; charset=utf-8"}
    reply = server.request("POST", otlp.PATH, text.encode("utf-8-sig"), typed)
    assert (reply.status, reply.body) == (200, b"{}")
    assert stored(server) == {key("m"): [(NOW, wire.bits(3.0))]}


def test_a_reload_changes_the_translation_of_known_series(start, tmp_path):
    server = with_config(start, tmp_path, {})
    assert otlp.send(server, otlp.request(gauge("a.b"))).status == 200
    (tmp_path / "config.yml").write_text("otlp: {translation_strategy: NoTranslation}")
    assert server.request("POST", "/-/reload").status == 200
    assert otlp.send(server, otlp.request(gauge("a.b"))).status == 200
    assert set(stored(server)) == {key("a_b"), key("a.b")}
    assert "translation_strategy: NoTranslation" in server.api("status/config")["data"]["yaml"]
    for section, cause in {
        "{translation_strategy: None}": "expected one of",
        "{ignore_resource_attributes: [a]}": "needs promote_all_resource_attributes",
        "{promote_resource_attributes: [a, a]}": "twice",
    }.items():
        (tmp_path / "config.yml").write_text(f"otlp: {section}")
        reply = server.request("POST", "/-/reload")
        assert reply.status == 500 and cause.encode() in reply.body


def test_tenants_limits_and_drop_rules_hold(start, tmp_path):
    limits = {"per_tenant": {"series": 2, "except": {"slow": {"samples_per_second": 1}}}}
    config = {"limits": limits, "drop": [{"selector": "debug"}]}
    server = with_config(start, tmp_path, config, LISTEN)
    a, b, slow = ({"X-Scope-OrgID": name} for name in ("a", "b", "slow"))
    request = otlp.request(gauge(), gauge("debug"), gauge(tenant_id="x"))
    assert otlp.send(server, request, headers=a).body == b""
    assert export(server, request, b, compression=grpc.Compression.Gzip) == b""
    assert set(stored(server)) == {
        key("up", tenant_id=tenant, **more)
        for tenant in "ab"
        for more in ({}, {"exported_tenant_id": "x"})
    }
    for tenant in (a, b):
        assert (
            "up" in json.loads(server.request("GET", "/api/v1/metadata", None, tenant).body)["data"]
        )
    count, text = number_and_text(wire.fields(export(server, otlp.request(gauge(i=1)), a))[1][0])
    assert count == 1 and 'the tenant "a" has reached' in text

    burst = otlp.request(*(gauge(time=NOW - i) for i in range(1000)))
    assert otlp.send(server, burst, headers=slow).status == 200
    reply = otlp.send(server, burst, headers=slow)
    assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
    code, text = failure(export, server, burst, slow)
    assert code == "UNAVAILABLE" and "samples a second" in text


def test_grpc_needs_the_web_credentials(start, tmp_path):
    bound = {"token": "a" * 16, "rights": ["write"], "tenants": ["a"]}
    config = {**AUTH, "bearer_tokens": {**AUTH["bearer_tokens"], "a": bound}}
    server = start_secured(start, tmp_path, config, LISTEN, headers=bearer(TOKENS["read"]))
    request = otlp.request(gauge("refused"))
    for headers, code in [
        ({}, "UNAUTHENTICATED"),
        (bearer("wrong"), "UNAUTHENTICATED"),
        (basic(password="wrong"), "UNAUTHENTICATED"),
        (bearer(TOKENS["read"]), "PERMISSION_DENIED"),
        ({**bearer("a" * 16), "X-Scope-OrgID": "b"}, "PERMISSION_DENIED"),
        ({**bearer(TOKENS["write"]), "X-Scope-OrgID": "a b"}, "INVALID_ARGUMENT"),
    ]:
        assert failure(export, server, request, headers)[0] == code
    forbidden = otlp.send(server, request)
    assert forbidden.status == 403 and number_and_text(forbidden.body)[0] == 7
    as_json = {"Content-Type": "application/json", **bearer("wrong")}
    unknown = server.request("POST", otlp.PATH, json.dumps(request), as_json)
    assert unknown.status == 401 and json.loads(unknown.body)["code"] == 16
    assert unknown.headers["Content-Type"] == "application/json"
    assert unknown.headers["WWW-Authenticate"]
    for name, headers in {"user": basic(), "token": bearer("a" * 16)}.items():
        assert export(server, otlp.request(gauge(name)), headers) == b""
    assert set(stored(server)) == {key("user"), key("token", tenant_id="a")}


def test_grpc_has_the_web_configs_tls_and_follows_a_reload(start, tmp_path, ca):
    def presenting(identity, trusted=ca):
        cert, private = (path.read_bytes() for path in identity) if identity else (None, None)
        return grpc.ssl_channel_credentials(trusted.cert.read_bytes(), private, cert)

    listed = {"client_cert_tenants": {"a.example": ["a"], "ops.example": "all"}}
    other = Authority(tmp_path, "other")
    ops = ca.issue("ops", "DNS:ops.example")
    a = Authority(tmp_path, "middle", ca).issue("a", "DNS:a.example")
    listed["client_cert_rights"] = {"ops.example": ["read", "admin"]}
    config = {**ca.mutual_tls(), **listed}
    server = start_secured(start, tmp_path, config, LISTEN, context=ca.trust(ops))
    request = otlp.request(gauge("refused"))
    for credentials, code in [
        (None, "UNAVAILABLE"),
        (presenting(None), "UNAUTHENTICATED"),
        (presenting(other.issue("foreign", "DNS:a.example")), "UNAUTHENTICATED"),
        (presenting(ca.issue("new", "DNS:new.example")), "PERMISSION_DENIED"),
    ]:
        assert failure(export, server, request, credentials=credentials)[0] == code
    assert export(server, otlp.request(gauge()), credentials=presenting(a)) == b""
    assert set(stored(server)) == {key("up", tenant_id="a")}

    connection = server.connect()
    connection.connect()
    write_web_config(tmp_path, {**other.mutual_tls(), **listed})
    connection.request("POST", "/-/reload")
    assert connection.getresponse().status in (200, 503)  # The file's watcher may be first.
    assert (
        failure(export, server, request, credentials=presenting(a, other))[0] == "UNAUTHENTICATED"
    )
    renewed = presenting(other.issue("renewed", "DNS:a.example"), other)
    assert export(server, otlp.request(gauge()), credentials=renewed) == b""


def test_grpc_offers_only_the_web_configs_versions_of_tls(start, tmp_path, ca):
    config = ca.tls()
    config["tls_server_config"]["min_version"] = "TLS13"
    server = start_secured(start, tmp_path, config, LISTEN, context=ca.trust())
    trust = grpc.ssl_channel_credentials(ca.cert.read_bytes())
    assert export(server, otlp.request(gauge()), credentials=trust) == b""
    older = ca.trust()
    older.maximum_version = ssl.TLSVersion.TLSv1_2
    host, port = server.log().partition("otlp_address=")[2].split()[0].strip('"').split(":")
    with socket.create_connection((host, int(port))) as plain:
        with pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
            older.wrap_socket(plain, server_hostname=host)


def test_a_taken_port_stops_the_start_and_names_the_flag(server, tmp_path):
    flags = f"--storage.tsdb.path={tmp_path}/data", "--web.listen-address=127.0.0.1:0"
    done = run_millrace("serve", *flags, f"--otlp.grpc-listen-address={server.address}")
    assert done.returncode == 1 and "--otlp.grpc-listen-address" in done.stderr
