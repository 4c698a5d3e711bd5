"""Thanos's gRPC services, as an independent client sees them."""

import ctypes
import random
import shutil
import socket
import subprocess
import threading

import grpc
import pytest

from grpc_client import (
    ALL_TIME,
    SERIES,
    WRITE,
    Client,
    encoded_series,
    failure,
    floats,
    pairs,
    read_request,
    snappy_frames,
    write_request,
)
from harness import wire
from secured import AUTH, Authority, start_secured, write_web_config
from support import (
    ANY_SERIES,
    DAY,
    HOUR,
    NOW,
    PATIENCE_S,
    flush,
    key,
    model,
    own_metrics,
    run_millrace,
    series,
    store,
    stored,
    wait_until,
)

LISTEN = "--grpc.listen-address=127.0.0.1:0"
LABELS = ("--label=node=n1", '--label=zone="z"')
EXTERNAL = {"node": "n1", "zone": "z"}
REFILLING = "__millrace_refilling__"
ONE = [(NOW, wire.bits(1.0))]


@pytest.fixture
def node(start):
    """Starts a server with gRPC, and returns it with a client."""
    clients = []

    def start_node(*flags):
        server = start(LISTEN, *flags)
        clients.append(Client(server))
        return server, clients[-1]

    yield start_node
    for client in clients:
        client.channel.close()


def test_info_has_the_labels_and_follows_the_oldest_sample(node):
    server, client = node(*LABELS)
    info = client.info()
    assert [dict(pairs(labels)) for labels in info.label_sets] == [EXTERNAL]
    assert info.store.drops_replica_labels and not info.store.shards
    assert info.store.min_time <= NOW - DAY and info.store.max_time == 2**63 - 1

    store(server, series("up", (NOW, 1.0)))
    assert client.info().store.min_time == NOW
    flush(server)
    store(server, series("up", (NOW - 9 * DAY, 1.0)))
    assert client.info().store.min_time == NOW - 9 * DAY
    flush(server)
    [database] = client.info().store.databases
    assert (database.min_time, dict(pairs(database.labels))) == (NOW - 9 * DAY, EXTERNAL)


def test_tenants_never_mix_and_external_labels_stay_off_http(node):
    server, client = node(*LABELS)
    store(server, series("up", (NOW, 1.0)))
    for _ in range(2):  # The second round finds each series by its fingerprint.
        client.write(series("up", (NOW, 1.0)), tenant="a", replica=2)
        client.write(series("up", (NOW, 2.0)), tenant="b")
        client.write(series("up", (NOW, 3.0)))
        client.write(series("up", (NOW + 1, 4.0), tenant_id="a"), tenant="b")
        client.write(series("up", (NOW + 1, 5.0), tenant_id="b"), tenant="b")
        client.write(series("up", (NOW, 6.0), tenant_id="a", exported_tenant_id="x"), tenant="b")
    assert stored(server) == model(
        series("up", (NOW, 1.0)),
        series("up", (NOW, 1.0), tenant_id="a"),
        series("up", (NOW, 2.0), (NOW + 1, 5.0), tenant_id="b"),
        series("up", (NOW + 1, 4.0), tenant_id="b", exported_tenant_id="a"),
        series(
            "up", (NOW, 6.0), tenant_id="b", exported_tenant_id="x", exported_exported_tenant_id="a"
        ),
        series("up", (NOW, 3.0), tenant_id="default-tenant"),
    )
    assert own_metrics(server)['millrace_written_samples_total{protocol="grpc"}'] == 12


def test_one_request_may_carry_several_tenants(node):
    server, client = node()
    good, bad = series("up", (NOW, 1.0)), wire.Series({"no": "name"}, [(NOW, 1.0)])
    tenants = [
        {"tenant": "a", "series": encoded_series([good, bad])},
        {"tenant": "b", "series": encoded_series([good])},
    ]
    assert failure(client.write, good, tenant="c", tenants=tenants)[0] == "ALREADY_EXISTS"
    assert stored(server) == {key("up", tenant_id=tenant): ONE for tenant in "abc"}


def test_a_tenant_past_a_limit_costs_the_others_nothing(node):
    server, client = node("--write.max-request-bytes=100KB")
    good = encoded_series([series("up", (NOW, 1.0))])
    crowded = good[0] + wire.nested(2, b"") * 20_000
    tenants = [{"tenant": name, "series": [crowded] if name == "b" else good} for name in "abc"]
    code, text = failure(client.write, series("up", (NOW, 1.0)), tenant="d", tenants=tenants)
    assert code == "ALREADY_EXISTS" and 'tenant "b"' in text and "--write.max-request-bytes" in text
    assert stored(server) == {key("up", tenant_id=tenant): ONE for tenant in "acd"}


def test_a_write_that_is_too_large_for_the_memory_is_to_be_sent_again(node):
    _, client = node("--memory.limit=64MB")
    large = write_request(*[series("large", (NOW, 1.0), text="x" * 1000)] * 5000)
    code, text = failure(client.call, WRITE, snappy_frames(large))
    assert code == "UNAVAILABLE" and "--memory.limit" in text


def test_an_acknowledged_write_survives_a_kill_with_every_bit(node):
    server, client = node()
    sent = [series("m", (NOW, wire.STALE_BITS), (NOW - DAY, -0.0), n=str(n)) for n in range(3000)]
    client.call(WRITE, snappy_frames(write_request(*sent, tenant="t")))
    client.write()
    server.kill()
    server.start()
    assert stored(server) == model(
        *(s._replace(labels={**s.labels, "tenant_id": "t"}) for s in sent)
    )


def test_only_what_can_succeed_gets_a_code_that_is_retried(node):
    server, client = node("--write.max-request-bytes=100KB")
    good = series("up", (NOW, 1.0))
    code, text = failure(client.write, good, series("early", (NOW + DAY, 1.0)))
    assert code == "ALREADY_EXISTS" and "early" in text and "--write.max-future" in text
    nameless = [wire.Series({f"é{n}": "é" * 60 for n in range(40)}, [(NOW, 1.0)])] * 12
    assert failure(client.write, *nameless)[0] == "ALREADY_EXISTS"
    large = write_request(*[series("large", (NOW, 1.0), text="x" * 1000)] * 200)
    for form in (large, snappy_frames(large)):
        code, text = failure(client.call, WRITE, form)
        assert code == "ALREADY_EXISTS" and "--write.max-request-bytes" in text

    other = write_request(series("other", (NOW, 1.0)))
    for broken in (other[:-1], snappy_frames(other)[:-1], other + wire.nested(9, "samples?")):
        assert failure(client.call, WRITE, broken)[0] == "INVALID_ARGUMENT"
    code, text = failure(client.call, WRITE, other * 9, compression=grpc.Compression.Gzip)
    assert code == "UNIMPLEMENTED" and "gzip" in text and "snappy" in text
    assert failure(client.call, "/thanos.Rules/Rules", b"")[0] == "UNIMPLEMENTED"
    assert stored(server) == {key("up", tenant_id="default-tenant"): ONE}


def test_series_come_in_the_order_of_the_labels_that_thanos_sees(node):
    server, client = node(*LABELS)
    chance = random.Random(7)
    sent = []
    for number in range(300):
        names = chance.sample(["a", "node", "replica", "x", "zz"], chance.randrange(5))
        sent.append(series("m", (NOW - number, 1.0), **{n: chance.choice("12") for n in names}))
    store(server, *sent[::2])
    flush(server)
    store(server, *sent[1::2])

    for without in ([], ["node"], ["replica", "node", "zone"]):
        shown = [
            {"exported_node" if n == "node" else n: v for n, v in one.labels.items()} | EXTERNAL
            for one in sent
        ]
        kept = [{n: v for n, v in labels.items() if n not in without} for labels in shown]
        expected = model(*(one._replace(labels=labels) for one, labels in zip(sent, kept)))
        found = client.series(without=without, batch_size=64)
        assert [pairs(one) for one in found] == sorted(map(pairs, found))
        joined = {}
        for one in found:
            joined[pairs(one)] = sorted(joined.get(pairs(one), []) + floats(one))
        assert joined == expected

        bare = client.series(without=without, skip_chunks=True)
        assert [(pairs(one), len(one.chunks)) for one in bare] == [(k, 0) for k in sorted(expected)]
        first = sorted(expected)[:5]
        assert client.series(without=without, limit=5) == [s for s in found if pairs(s) in first]


def test_matchers_and_ranges_select_series(node):
    server, client = node(*LABELS)
    store(server, series("new", (NOW - 1, 0.0), (NOW, 1.0)), series("old", (NOW - DAY, 1.0)))

    def names(*matchers, **fields):
        return [pairs(one)[0][1] for one in client.series(matchers, **fields)]

    assert names(*ANY_SERIES, ("node", "=~", "n.")) == ["new", "old"]
    assert names(*ANY_SERIES, ("node", "!=", "n1"), without=["node"]) == []
    assert names(("__name__", "!~", "n.*"), ("zone", "=", "z")) == ["old"]
    for skip_chunks in (False, True):
        assert names(*ANY_SERIES, span=(NOW - DAY + 1, NOW), skip_chunks=skip_chunks) == ["new"]
    assert [floats(one) for one in client.series(span=(NOW, NOW))] == [ONE]
    assert failure(names, ("node", "=", "n1"))[0] == "INVALID_ARGUMENT"
    assert failure(names, ("job", "=~", "("))[0] == "INVALID_ARGUMENT"
    assert failure(client.call, SERIES, b"\x1a\x05")[0] == "INVALID_ARGUMENT"


def test_chunks_have_thanoss_encodings_ranges_and_hashes(node):
    _, client = node()
    histograms = [wire.histogram(NOW + n, [1, n + 1], 2.5) for n in (1, 2)]
    client.write(wire.Series({"__name__": "m"}, [(NOW, 1.0)], histograms))
    [found] = client.series()
    described = [(c.raw.encoding, c.min_time, c.max_time) for c in found.chunks]
    assert described == [(0, NOW, NOW), (1, NOW + 1, NOW + 2)]
    xxh64 = ctypes.CDLL("libxxhash.so.0").XXH64
    xxh64.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64]
    xxh64.restype = ctypes.c_uint64
    assert all(c.raw.hash == xxh64(c.raw.data, len(c.raw.data), 0) for c in found.chunks)


def test_messages_keep_to_the_batch_size_and_to_a_megabyte(node):
    server, client = node()
    store(server, *(series("short", (NOW, 1.0), n=str(n)) for n in range(10)))
    assert [len(message.batch.series) for message in client.stream(batch_size=4)] == [4, 4, 2]
    assert [message.WhichOneof("result") for message in client.stream()] == ["series"] * 10

    chance = random.Random(3)
    samples = [(NOW - HOUR + n, chance.getrandbits(62)) for n in range(150_000)]
    store(server, series("long", *samples))
    messages = list(client.stream([("__name__", "=", "long")], batch_size=64))
    assert len(messages) == 2 and all(message.ByteSize() < 1.01 * 2**20 for message in messages)
    assert [sample for m in messages for one in m.batch.series for sample in floats(one)] == samples


def test_label_lookups_see_external_labels_and_not_replica_labels(node):
    server, client = node(*LABELS)
    assert client.labels() == client.labels("node") == []
    store(server, series("up", (NOW, 1.0), a="1", node="stored"), series("old", (NOW - DAY, 1.0)))

    assert client.labels() == ["__name__", "a", "exported_node", "node", "zone"]
    assert client.labels(without=["a", "node"]) == ["__name__", "exported_node", "zone"]
    assert client.labels(without=["__name__"], limit=2) == ["a", "exported_node"]
    assert client.labels(span=(0, NOW - HOUR)) == ["__name__", "node", "zone"]
    assert client.labels(matchers=[("zone", "=", "elsewhere")]) == []

    assert client.labels("__name__") == ["old", "up"]
    assert client.labels("__name__", limit=1) == ["old"]
    assert client.labels("__name__", [("a", "=", "1"), ("zone", "=", "z")]) == ["up"]
    assert client.labels("__name__", span=(NOW - HOUR, NOW)) == ["up"]
    assert client.labels("node") == ["n1"]
    assert client.labels("node", [("a", "=", "2")]) == []
    assert client.labels("node", without=["node"]) == client.labels("a", without=["a"]) == []
    assert failure(client.labels, "")[0] == "INVALID_ARGUMENT"


def test_an_external_label_does_not_join_series_that_have_their_own(node):
    server, client = node("--label=node=n1")
    store(
        server, series("up", (NOW, 1.0)), *(series("up", (NOW, 1.0), node=n) for n in ("a", "n1"))
    )
    store(server, series("old", (NOW - DAY, 1.0), node="b"))

    def exported(*matchers, **fields):
        found = client.series(matchers, span=(NOW, NOW), **fields)
        return sorted(dict(pairs(one)).get("exported_node", "") for one in found)

    assert exported(*ANY_SERIES) == exported(*ANY_SERIES, without=["node"]) == ["", "a", "n1"]
    assert exported(("exported_node", "=", "a")) == ["a"]
    assert exported(("__name__", "=", "up"), ("exported_node", "!=", "a")) == ["", "n1"]
    assert client.labels("exported_node") == ["a", "b", "n1"]
    assert client.labels("exported_node", span=(NOW, NOW), limit=2) == ["a", "n1"]
    assert client.labels("__name__", [("exported_node", "=", "b")]) == ["old"]


def stalled_reader(server):
    """A client whose streams are far larger than all that lies between it and the server."""
    store(server, *(series("m", (NOW, 1.0), n=str(n)) for n in range(2000)))
    return Client(server, options=[("grpc.http2.bdp_probe", 0)])


WIDE_LABEL = "--label=wide=" + "x" * 20_000
ONE_READ = ("--query.max-concurrency=1", "--query.queue-limit=0")


def is_free(client):
    try:
        return client.labels("__name__") == ["m"]
    except grpc.RpcError as error:
        assert error.code().name == "UNAVAILABLE" and "--query.queue-limit" in error.details()
        return False


def test_a_read_holds_its_turn_until_it_is_cancelled_and_writes_go_on(node):
    server, client = node(WIDE_LABEL, *ONE_READ)
    stream = stalled_reader(server).stream()
    next(stream)
    assert not is_free(client)
    client.write(series("m", (NOW, 1.0)))
    stream.cancel()
    wait_until(lambda: is_free(client))


def test_the_clients_deadline_and_the_servers_end_a_read(node):
    server, client = node(WIDE_LABEL, *ONE_READ)
    stream = stalled_reader(server).stream(timeout=2)
    wait_until(stream.done)
    assert stream.code().name == "DEADLINE_EXCEEDED"
    wait_until(lambda: is_free(client))

    server, client = node(WIDE_LABEL, *ONE_READ, "--query.timeout=1s")
    stream = stalled_reader(server).stream()
    wait_until(lambda: "(--query.timeout)" in server.log())
    assert failure(list, stream)


def test_reads_keep_to_the_limits_of_queries(node):
    server, client = node(WIDE_LABEL, "--query.max-memory=500KB", "--query.max-bytes=1KB")
    stalled_reader(server)
    assert len(client.series()) == 2000  # Eighty times the budget, a series at a time.
    code, text = failure(client.series, batch_size=1000)
    assert code == "OUT_OF_RANGE" and "--query.max-memory" in text
    code, text = failure(client.series, [("n", "=", "x" * 2000)])
    assert code == "OUT_OF_RANGE" and "--query.max-bytes" in text


def test_a_stop_under_load_keeps_what_it_acknowledged_and_ends_a_stalled_read(node):
    server, client = node(WIDE_LABEL, "--web.shutdown-timeout=1s")
    stream = stalled_reader(server).stream()
    next(stream)
    acknowledged = []

    def write_until_refused(name):
        with pytest.raises(grpc.RpcError):
            for time in range(NOW - HOUR, NOW):
                client.write(series(name, (time, 1.0)), tenant="t")
                acknowledged.append((key(name, tenant_id="t"), (time, wire.bits(1.0))))

    writers = [threading.Thread(target=write_until_refused, args=(name,)) for name in "abcd"]
    for writer in writers:
        writer.start()
    wait_until(lambda: len(acknowledged) > 100)
    assert server.stop() == 0
    for writer in writers:
        writer.join()
    assert failure(list, stream)
    server.start()
    held = {(labels, sample) for labels, samples in stored(server).items() for sample in samples}
    assert held >= set(acknowledged)


def test_a_stop_lets_an_open_read_finish(node):
    server, client = node(WIDE_LABEL, "--web.shutdown-timeout=1h")
    stream = stalled_reader(server).stream()
    next(stream)
    server.process.terminate()
    wait_until(lambda: "msg=stopping" in server.log())
    assert sum(1 for _ in stream) == 1999
    assert server.process.wait(timeout=PATIENCE_S) == 0
    assert failure(client.info)[0] == "UNAVAILABLE"


@pytest.mark.parametrize("has_tls", [False, True])
def test_one_connection_carries_large_writes_and_reads_at_once(start, tmp_path, has_tls):
    key_file, certificate = make_identity(tmp_path, "own")
    tls = [f"--grpc.tls-key-file={key_file}", f"--grpc.tls-cert-file={certificate}"]
    server = start(LISTEN, WIDE_LABEL, *(tls if has_tls else []))
    trust = grpc.ssl_channel_credentials(certificate.read_bytes()) if has_tls else None
    # Its window is wider than the socket's buffers, which therefore fill.
    client = Client(server, trust, [("grpc.http2.lookahead_bytes", 64 << 20)])
    with client.channel:
        client.write(*(series("m", (NOW, 1.0), n=str(n)) for n in range(1000)))
        streams = [client.stream([("__name__", "=", "m")]) for _ in range(2)]
        send = client.channel.unary_unary(WRITE).future
        large = [write_request(series("w", (NOW, 1.0), n=f"{n:01000}")) * 900 for n in range(12)]
        writes = [send(request, PATIENCE_S) for request in large]
        assert [sum(1 for _ in stream) for stream in streams] == [1000, 1000]
        assert all(write.result() == b"" for write in writes)
        assert len(client.series([("__name__", "=", "w")])) == len(large)


def connect_and_fall_silent(client, sent):
    host, port = client.address.split(":")
    silent = socket.create_connection((host, int(port)), timeout=PATIENCE_S)
    silent.sendall(sent)
    assert silent.recv(100)  # The server's settings.
    return silent


HTTP2_OPENING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\0\0\0\4\0\0\0\0\0"


@pytest.mark.parametrize("sent", [b"", HTTP2_OPENING], ids=["nothing", "the opening"])
def test_a_silent_connection_does_not_hold_up_a_stop(node, sent):
    server, client = node("--web.shutdown-timeout=1h", "--web.read-header-timeout=1h")
    with connect_and_fall_silent(client, sent):
        server.process.terminate()
        assert server.process.wait(timeout=15) == 0


def http2_frame(kind, flags, stream, payload):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


def test_label_names_that_nobody_takes_hold_their_turn(node):
    server, client = node(*ONE_READ)
    store(server, series("m", (NOW, 1.0)))
    headers = [":method", "POST", ":scheme", "http", ":authority", "node"]
    headers += [":path", "/thanos.Store/LabelNames", "content-type", "application/grpc"]
    texts = [bytes([len(text)]) + text.encode() for text in headers]
    block = b"".join(b"\0" + name + value for name, value in zip(texts[::2], texts[1::2]))
    no_window = http2_frame(4, 0, 0, b"\0\4\0\0\0\0")
    request = read_request("LabelNamesRequest", (), ALL_TIME)
    call = http2_frame(1, 4, 1, block) + http2_frame(0, 1, 1, len(request).to_bytes(5) + request)
    with connect_and_fall_silent(client, HTTP2_OPENING + no_window) as stalled:
        stalled.sendall(call)
        heard = b""
        while b"\1\4\0\0\0\1" not in heard:  # The answer's headers.
            heard += stalled.recv(100) or pytest.fail("the connection closed")
        assert not is_free(client) and not is_free(client)
    wait_until(lambda: is_free(client))


def test_a_connection_that_never_begins_is_closed(node):
    _, client = node("--web.read-header-timeout=1s")
    with connect_and_fall_silent(client, b"") as silent:
        while silent.recv(100):
            pass
    assert client.info().component == "receive"


def test_metadata_may_have_a_space_at_its_end(node):
    _, client = node()
    assert client.call(WRITE, b"", metadata=[("note", "pasted ")]) == b""


def test_a_client_of_another_protocol_is_closed_and_logged(node):
    server, client = node()
    with connect_and_fall_silent(client, b"") as stranger:
        stranger.sendall(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n")
        while stranger.recv(100):
            pass
    wait_until(lambda: "client 127.0.0.1: the peer does not speak HTTP/2" in server.log())


def make_identity(folder, name):
    """A key, and a certificate for 127.0.0.1 that is its own authority."""
    key_file, certificate = folder / f"{name}.key", folder / f"{name}.crt"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1".split()
    subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-keyout", key_file, "-out", certificate]
    subprocess.run([*command, *subject, *files], check=True, capture_output=True)
    return key_file, certificate


def test_tls_asks_for_a_known_client_and_takes_up_a_new_certificate(start, tmp_path):
    own, renewed, known, unknown = (make_identity(tmp_path, name) for name in "abcd")
    files = [f"--grpc.tls-key-file={own[0]}", f"--grpc.tls-cert-file={own[1]}"]

    def is_served(server, authority, identity=()):
        texts = [path.read_bytes() for path in (authority[1], *identity)] if authority else None
        client = Client(server, texts and grpc.ssl_channel_credentials(*texts))
        try:
            return client.info().component == "receive"
        except grpc.RpcError:
            return False
        finally:
            client.channel.close()

    assert is_served(start(LISTEN, *files), own)
    server = start(LISTEN, *files, f"--grpc.tls-client-ca-file={known[1]}")
    assert is_served(server, own, known)
    assert not is_served(server, own, unknown)
    assert not is_served(server, own) and not is_served(server, None)
    shutil.copy(renewed[0], own[0])
    assert is_served(server, own, known)  # The new key has no certificate yet.
    shutil.copy(renewed[1], own[1])
    assert is_served(server, renewed, known)


def test_a_server_with_credentials_does_not_open_its_store_over_grpc(start, tmp_path):
    def refusal(config, *flags):
        # A certificate without a key stops any start that passes, before gRPC binds its address.
        flags += ("--grpc.listen-address=:0", "--grpc.tls-cert-file=none")
        flags += (f"--web.config.file={write_web_config(tmp_path, config)}",)
        common = ["--web.listen-address=127.0.0.1:0", f"--storage.tsdb.path={tmp_path}/data"]
        ended = run_millrace("serve", *common, *flags)
        assert ended.returncode == 1
        return ended.stderr

    ca = Authority(tmp_path)
    ways_out = ["--grpc.tls-client-ca-file", "--grpc.allow-unauthenticated"]
    for config in (AUTH, ca.mutual_tls()):
        said = refusal(config)
        assert all(flag in said for flag in ways_out) and "needs both" not in said
    assert "needs both" in refusal(AUTH, f"{ways_out[0]}={ca.cert}")
    assert "needs both" in refusal(AUTH, ways_out[1])
    assert "needs both" in refusal(ca.tls())
    start_secured(start, tmp_path, AUTH, LISTEN)


def test_a_start_that_cannot_serve_names_the_cause(node, tmp_path):
    _, client = node()
    (key_file, certificate), (other_key, _) = (make_identity(tmp_path, name) for name in "ab")
    tls = [LISTEN, f"--grpc.tls-cert-file={certificate}"]
    both = [*tls, f"--grpc.tls-key-file={key_file}"]
    for flags, cause in [
        ([f"--grpc.listen-address={client.address}"], "Address already in use"),
        (["--grpc.listen-address=10901"], "host:port"),
        (tls, "needs both"),
        ([*tls, f"--grpc.tls-key-file={other_key}"], "--grpc.tls-key-file: cannot use"),
        ([*both, f"--grpc.tls-client-ca-file={tmp_path}/none"], "No such file"),
        (["--label=node"], "is not name=value"),
        (["--label=tenant_id=a"], "would mix"),
        (["--label=a=1", "--label=a=2"], "--label"),
    ]:
        common = ["--web.listen-address=127.0.0.1:0", f"--storage.tsdb.path={tmp_path}/data"]
        ended = run_millrace("serve", *common, *flags)
        assert ended.returncode in (1, 2) and cause in ended.stderr, flags


def test_a_refilling_node_takes_writes_and_refuses_reads_until_it_is_whole(start):
    server = start(LISTEN, "--refilling", wait=False)

    def await_refilling():
        wait_until(
            lambda: server.log().count('msg="refilling') == server.log().count("grpc_addr") > 0
        )

    def restart(*flags):
        server.kill()
        (server.home / "log").unlink()
        server.flags = [LISTEN, *flags]
        server.launch()

    await_refilling()
    Client(server).write(series("up", (NOW, 1.0)), tenant="t")
    store(server, series("up", (NOW, 1.0)))
    restart()
    await_refilling()

    client = Client(server)
    assert [pairs(labels) for labels in client.info().label_sets] == [((REFILLING, "true"),)]
    # As Query asks: with only refilling nodes, and with another that has the data.
    alone, with_others = (
        [*ANY_SERIES, (REFILLING, "=~", values)] for values in ("true", "^$|true")
    )
    assert client.series(with_others) == client.labels(matchers=with_others) == []
    for read in (
        client.series,
        client.labels,
        lambda: client.labels("node"),
        lambda: client.series(alone),
    ):
        code, text = failure(read)
        assert code == "UNAVAILABLE" and "refilling" in text
    paths = ["query?query=up", "query_range?query=up&start=0&end=1&step=1", "series?match[]=up"]
    paths += ["labels", "label/a/values", "metadata", "query_exemplars?query=up"]
    paths += ["search/metric_names", "export?format=csv&match[]=up"]
    paths += ["status/cardinality", "status/tsdb"]
    replies = [server.request("GET", f"/api/v1/{path}") for path in paths]
    replies += [server.request("GET", path) for path in ("/federate?match[]=up", "/-/ready")]
    replies += [server.try_read([(0, NOW, ANY_SERIES)], streamed) for streamed in (False, True)]
    replies += [server.request("POST", "/api/v1/admin/tsdb/snapshot")]
    assert all(reply.status == 503 and b"refilling" in reply.body for reply in replies)
    assert own_metrics(server)["millrace_refilling"] == 1
    assert server.request("GET", "/api/v1/status/store").status == 200

    assert server.request("POST", "/-/whole").status == 204
    assert len(client.series()) == 2 and own_metrics(server)["millrace_refilling"] == 0
    assert len(client.series(alone)) == 2 and not client.info().label_sets
    client.channel.close()
    server.kill()
    server.flags.append("--refilling-if-new")
    server.start()
    assert stored(server) == {key("up"): ONE, key("up", tenant_id="t"): ONE}
