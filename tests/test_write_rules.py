"""Each write rule, over HTTP, in remote write 1.0 and 2.0."""

import json
import random

import pytest

from harness import wire
from harness.wire import Series
from support import ALL_TIME, ANY_SERIES, DAY, HOUR, MINUTE, NOW
from support import flush, key, model, series, store, stored

GOOD = series("good", (NOW, 1.0))
VMAGENT = {"Content-Encoding": "zstd", "X-VictoriaMetrics-Remote-Write-Version": "1"}


@pytest.fixture(params=[1, 2], ids=["1.0", "2.0"])
def version(request):
    return request.param


def encode(version, *sent):
    return (wire.write_v1 if version == 1 else wire.write_v2)(sent)


def post(server, version, body, headers=None):
    usual = wire.V1_HEADERS if version == 1 else wire.V2_HEADERS
    return server.request("POST", "/api/v1/write", body, {**usual, **(headers or {})})


def written(reply):
    kinds = ("Samples", "Histograms", "Exemplars")
    return [reply.headers[f"X-Prometheus-Remote-Write-{kind}-Written"] for kind in kinds]


def counts(version, *numbers):
    return [None if version == 1 else str(number) for number in numbers]


def test_labels_in_any_order_and_empty_values_make_one_series(server, version):
    store(server, Series([("b", "2"), ("__name__", "m"), ("a", "1")], [(1, 1.0)]), version=version)
    store(server, series("m", (2, 2.0), a="1", b="2", c=""), version=version)
    assert stored(server) == model(series("m", (1, 1.0), (2, 2.0), a="1", b="2"))


def test_any_utf8_and_letter_case_is_kept(server, version):
    sent = [
        Series({"__name__": "größe.m", "k8s pod/名": 'a"\n\0😀', "Job": "A"}, [(NOW, 1.0)]),
        Series({"__name__": "größe.m", "k8s pod/名": 'a"\n\0😀', "job": "a"}, [(NOW, 2.0)]),
    ]
    store(server, *sent, version=version)
    assert stored(server) == model(*sent)


BAD_SERIES = {
    "repeated name": Series([("__name__", "bad"), ("a", "1"), ("a", "2")], [(NOW, 1.0)]),
    "empty name": Series([("__name__", "bad"), ("", "1")], [(NOW, 1.0)]),
    "UTF-8": Series([("__name__", "bad"), ("a", b"\xff")], [(NOW, 1.0)]),
    "metric name": Series({"job": "bad"}, [(NOW, 1.0)]),
    "schema": Series({"__name__": "bad"}, histograms=[wire.histogram(NOW, [1], 1.0, schema=-9)]),
    "--write.max-labels": series("bad", (NOW, 1.0), **{f"l{i}": "v" for i in range(256)}),
    "--write.max-label-bytes": series("bad", (NOW, 1.0), long="v" * 65536),
    "--write.max-future": series("bad", (NOW + DAY, 1.0)),
}
CAUSE_WORDS = {"repeated name": "label", "empty name": "empty"}


@pytest.mark.parametrize("cause", BAD_SERIES)
def test_a_bad_series_is_named_and_the_rest_is_stored(server, version, cause):
    other = series("other", (NOW, 2.0))
    reply = server.write([GOOD, BAD_SERIES[cause], other], version)
    assert reply.status == 400
    assert "bad" in reply.body.decode() and CAUSE_WORDS.get(cause, cause) in reply.body.decode()
    assert reply.headers["Content-Type"].startswith("text/plain")
    assert reply.headers["X-Content-Type-Options"] == "nosniff"
    assert written(reply) == counts(version, 2, 0, 0)
    assert stored(server) == model(GOOD, other)


def test_a_bad_symbol_reference_refuses_only_its_series(server):
    bad = wire.nested(5, wire.nested(1, bytes([1, 99])) + wire.samples_field([(NOW, 1.0)]))
    reply = post(server, 2, wire.compress(encode(2, GOOD) + bad))
    assert reply.status == 400 and b"symbol" in reply.body
    assert stored(server) == model(GOOD)


def test_a_request_sent_twice_is_stored_once(server, version):
    store(server, GOOD, version=version)
    store(server, GOOD, version=version)
    assert stored(server) == model(GOOD)


def test_the_last_write_wins_also_after_a_kill_and_a_flush(server, version):
    store(server, series("m", (NOW, 1.0), (NOW + 1, 1.0)), version=version)
    flush(server)
    store(server, series("m", (NOW, 2.0)), series("m", (NOW, 3.0)), version=version)
    expected = model(series("m", (NOW, 3.0), (NOW + 1, 1.0)))
    assert stored(server) == expected
    server.kill()
    server.start()
    assert stored(server) == expected
    flush(server)
    assert stored(server) == expected


def test_a_sample_is_stored_however_late(server, version):
    sent = [series("m", (t, 1.0)) for t in (NOW, NOW - HOUR, NOW - 3650 * DAY, 0, -DAY)]
    for one in sent:
        store(server, one, version=version)
    assert stored(server) == model(*sent)


@pytest.mark.parametrize("flag", ["out-of-order-time-window", "retention.time"])
def test_a_sample_outside_the_window_or_the_retention_is_refused(start, version, flag):
    server = start(f"--storage.tsdb.{flag}=1h")
    store(server, series("m", (NOW, 1.0)), version=version)
    reply = server.write([series("m", (NOW - 2 * HOUR, 2.0), (NOW - MINUTE, 3.0))], version)
    assert reply.status == 400 and b"series m" in reply.body
    assert stored(server) == model(series("m", (NOW - MINUTE, 3.0), (NOW, 1.0)))


def test_a_sample_from_the_future_affects_no_other(start, version):
    server = start("--storage.tsdb.retention.time=1d", "--write.max-future=1h")
    near = (NOW + 30 * MINUTE, 2.0)
    assert server.write([series("m", (NOW + 9 * DAY, 1.0), near)], version).status == 400
    store(server, series("m", (NOW - HOUR, 3.0)), version=version)
    assert stored(server) == model(series("m", (NOW - HOUR, 3.0), near))


def test_every_bit_of_a_value_comes_back_in_both_forms_of_read(server, version):
    nans = [wire.STALE_BITS, 0x7FF8000000000001, 0xFFF80000DEADBEEF]
    values = [*nans, -0.0, 0.0, 5e-324, float("inf"), float("-inf"), 0.1]
    sent = series("m", *((NOW + i, value) for i, value in enumerate(values)))
    store(server, sent, version=version)
    for _ in ("from the head", "from a block"):
        assert stored(server) == model(sent)
        body = server.read([(*ALL_TIME, ANY_SERIES)], streamed=True)
        [(_, labels, chunks)] = wire.parse_streamed_response(body)
        assert {labels: [s for c in chunks for s in wire.decode_xor_chunk(c[3])]} == model(sent)
        flush(server)


def test_histograms_and_exemplars_are_stored_and_counted(server, version):
    histograms = [
        wire.histogram(NOW, [1, 2], 3.5),
        wire.histogram(NOW + 1, [1, 2], 3.5, schema=-53, custom_bounds=[0.5]),
    ]
    sent = Series({"__name__": "m"}, [(NOW - 1, 1.0)], histograms, [(NOW, 1.0, {"trace": "a"})])
    reply = server.write([sent], version)
    assert (reply.status, written(reply)) == (204, counts(version, 1, 2, 1))
    body = server.read([(*ALL_TIME, ANY_SERIES)], streamed=True)
    [(_, labels, chunks)] = wire.parse_streamed_response(body)
    assert labels == key("m")
    assert [c[:3] for c in chunks] == [(NOW - 1, NOW - 1, 1), (NOW, NOW, 2), (NOW + 1, NOW + 1, 2)]


def test_a_request_without_samples_is_accepted(server, version):
    metadata_only = {
        1: wire.nested(3, wire.integer(1, 1) + wire.nested(2, "m") + wire.nested(4, "Help.")),
        2: b"".join(wire.nested(4, symbol) for symbol in ("", "__name__", "m", "Help."))
        + wire.nested(5, wire.nested(1, b"\1\2") + wire.nested(5, b"\x08\1\x18\3")),
    }[version]
    exemplar_only = encode(version, Series({"__name__": "m"}, exemplars=[(NOW, 1.0, {"t": "a"})]))
    for raw, exemplars in ((b"", 0), (metadata_only, 0), (exemplar_only, 1)):
        reply = post(server, version, wire.compress(raw))
        assert (reply.status, written(reply)) == (204, counts(version, 0, 0, exemplars))
    assert stored(server) == {}


def test_zstd_is_accepted_and_vmagent_gets_409_for_a_partial_refusal(server, version):
    assert post(server, version, wire.compress_zstd(encode(version, GOOD)), VMAGENT).status == 204
    other = series("other", (NOW, 2.0))
    partly_bad = wire.compress_zstd(encode(version, BAD_SERIES["metric name"], other))
    assert post(server, version, partly_bad, VMAGENT).status == 409
    assert post(server, version, partly_bad, {"Content-Encoding": "zstd"}).status == 400
    assert stored(server) == model(GOOD, other)


def test_a_broken_body_stores_nothing(server, version):
    raw = encode(version, GOOD, series("other", (NOW, 2.0)))
    for body, encoding, cause in (
        (wire.compress(raw)[:-3], "snappy", b"snappy"),
        (wire.compress_zstd(raw)[:-3], "zstd", b"zstd"),
        (wire.compress(raw[:-3]), "snappy", b"protobuf"),
    ):
        reply = post(server, version, body, {"Content-Encoding": encoding})
        assert reply.status == 400 and cause in reply.body
        assert written(reply) == counts(version, 0, 0, 0)
    assert stored(server) == {}


def test_a_broken_label_of_a_new_series_stores_nothing(server):
    cut_short = wire.nested(1, b"\x0a\x7fname") + wire.samples_field([(NOW, 1.0)])
    reply = post(server, 1, wire.compress(encode(1, GOOD) + wire.nested(1, cut_short)))
    assert reply.status == 400 and b"protobuf" in reply.body
    assert stored(server) == {}


def test_an_unknown_content_type_or_encoding_is_415(server, version):
    for name, value in (
        ("Content-Type", "application/json"),
        ("Content-Type", "application/x-protobuf;proto=io.prometheus.write.v3.Request"),
        ("Content-Encoding", "gzip"),
    ):
        reply = post(server, version, wire.compress(encode(version, GOOD)), {name: value})
        assert reply.status == 415 and value.encode() in reply.body
    assert stored(server) == {}


def test_only_the_content_type_selects_the_version(server):
    for time, (version, headers) in enumerate(
        (
            (1, {}),
            (1, {"X-Prometheus-Remote-Write-Version": "2.0.0"}),
            (1, {"Content-Type": "application/x-protobuf; proto=prometheus.WriteRequest"}),
            (
                2,
                {"content-type": 'Application/X-Protobuf ; Proto="io.prometheus.write.v2.Request"'},
            ),
        )
    ):
        body = wire.compress(encode(version, series("m", (time, 1.0))))
        reply = server.request("POST", "/api/v1/write", body, headers)
        assert (reply.status, written(reply)) == (204, counts(version, 1, 0, 0))


def test_a_request_past_the_limit_is_400_with_the_flag(start, version):
    server = start("--write.max-request-bytes=64KB")
    swells = wire.compress(encode(version, *[series("m", (NOW, 1.0))] * 10_000))
    assert len(swells) < 65536
    for body in (swells, random.Random(1).randbytes(8 << 20)):
        reply = post(server, version, body)
        assert reply.status == 400 and b"--write.max-request-bytes" in reply.body
    assert stored(server) == {}


@pytest.mark.parametrize(
    "method, path, protocol",
    [
        ("GET", "/api/v1/write", "remote_write"),
        ("HEAD", "/api/v1/write", "remote_write"),
        ("PUT", "/api/v1/write", "remote_write"),
        ("GET", "/", "remote_write"),
        ("GET", "/api/v1/import", "import"),
    ],
)
def test_a_write_that_is_no_post_is_refused_and_listed(server, method, path, protocol):
    reply = server.request(method, path, None, wire.V1_HEADERS)
    assert (reply.status, reply.headers["Allow"]) == (405, "POST")
    [listed] = json.loads(server.request("GET", "/api/v1/status/store").body)["data"]["refusals"]
    assert listed["protocol"] == protocol and "needs POST" in listed["message"]


def test_the_version_probe_of_vmagent_is_answered(server):
    assert server.request("GET", "/api/v1/write?get_vm_proto_version=1")[:2] == (200, b"1")


def test_refusals_are_logged_at_a_limited_rate(server):
    for _ in range(100):
        assert server.write([BAD_SERIES["metric name"]]).status == 400
    assert 1 <= server.log().count("refused a write") <= 10


def test_the_created_timestamp_of_a_series_is_its_start_timestamp(start):
    server = start("--enable-feature=promql-experimental-functions,use-start-timestamps")
    symbols = b"".join(wire.nested(4, text) for text in ("", "__name__", "m"))
    fields = wire.nested(1, b"\1\2") + wire.samples_field([(NOW, 1.0)])
    body = wire.compress(symbols + wire.nested(5, fields + wire.integer(6, NOW - 7000)))
    assert post(server, 2, body).status == 204
    reply = server.request("GET", f"/api/v1/query?query=start_timestamp(m)&time={NOW // 1000}")
    assert json.loads(reply.body)["data"]["result"][0]["value"][1] == str(NOW // 1000 - 7)
