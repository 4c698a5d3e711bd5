"""The HTTP server, as a client on a bare socket sees it."""

import http.client
import random
import socket

import pytest

from harness import wire
from support import ALL_TIME, ANY_SERIES, NOW, PATIENCE_S
from support import model, series, store, stored, wait_until

SENT = series("m", (NOW, 1.0))
BODY = wire.compress(wire.write_v1([SENT]))
EVERYTHING = [(*ALL_TIME, ANY_SERIES)]


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=PATIENCE_S)


def head(*lines, path="/api/v1/write"):
    return "\r\n".join([f"POST {path} HTTP/1.1", "Host: localhost", *lines, "", ""]).encode()


def response(client):
    reply = http.client.HTTPResponse(client)
    reply.begin()
    return reply


def read_to_end(client):
    return b"".join(iter(lambda: client.recv(1 << 16), b""))


def begin_write(server, size):
    """A connection whose request the server has admitted, and whose body is still to be sent."""
    client = connect(server)
    client.sendall(head(f"Content-Length: {size}", "Expect: 100-continue"))
    assert client.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    return client


def test_a_connection_serves_many_requests(server):
    with connect(server) as client:
        for body, status in ((BODY, 204), (b"\xff", 400), (BODY, 204)):
            client.sendall(head(f"Content-Length: {len(body)}") + body)
            reply = response(client)
            reply.read()
            assert reply.status == status


def test_pipelined_requests_are_answered_in_order(server):
    write = head(f"Content-Length: {len(BODY)}") + BODY
    with connect(server) as client:
        client.sendall(write * 20 + b"GET /nothing HTTP/1.1\r\n\r\nGET /-/ready HTTP/1.0\r\n\r\n")
        replies = read_to_end(client).split(b"HTTP/1.1 ")[1:]
    assert [int(reply[:3]) for reply in replies] == [204] * 20 + [404, 200]


def test_a_chunked_body_is_stored(server):
    chance = random.Random(1)
    sent = series("m", *((NOW - i, chance.random()) for i in range(30_000)))
    body = wire.compress(wire.write_v1([sent]))
    pieces = [body[:1], body[1:100], body[100:]]
    with connect(server) as client:
        client.sendall(head("Transfer-Encoding: chunked"))
        client.sendall(b"".join(b"%x;a=b\r\n%s\r\n" % (len(piece), piece) for piece in pieces))
        client.sendall(b"0\r\nTrailer: ignored\r\n\r\n")
        assert response(client).status == 204
    assert stored(server) == model(sent)


def test_a_client_that_expects_100_is_told_to_go_on_or_refused_at_once(server):
    with begin_write(server, len(BODY)) as client:
        client.sendall(BODY)
        assert response(client).status == 204
    with connect(server) as client:
        client.sendall(head(f"Content-Length: {1 << 40}", "Expect: 100-continue"))
        assert read_to_end(client).startswith(b"HTTP/1.1 400 ")


def test_a_client_that_has_finished_sending_still_gets_its_reply(server):
    with connect(server) as client:
        client.sendall(head(f"Content-Length: {len(BODY)}") + BODY)
        client.shutdown(socket.SHUT_WR)
        assert read_to_end(client).startswith(b"HTTP/1.1 204 ")


def test_an_early_refusal_reaches_a_client_that_sends_its_whole_body_first(start):
    server = start("--write.max-request-bytes=1MB")
    large = bytes(32 << 20)
    assert server.request("POST", "/nothing", large).status == 404
    assert server.request("PUT", "/api/v1/write", large).headers["Allow"] == "POST"
    chunked = server.request("POST", "/api/v1/write", iter([large]))
    assert chunked.status == 400 and b"--write.max-request-bytes" in chunked.body


def test_head_gives_no_body(server):
    with connect(server) as client:
        client.sendall(b"HEAD /-/healthy HTTP/1.1\r\nConnection: close\r\n\r\n")
        reply = read_to_end(client)
    assert reply.startswith(b"HTTP/1.1 200 ") and reply.endswith(b"\r\n\r\n")


def test_what_is_not_http_gets_400_and_ends_the_connection(server):
    for request in (
        b"hello there\r\n\r\n",
        head("Content-Length: many"),
        head("Content-Length: 3", "Transfer-Encoding: chunked"),
        head("Transfer-Encoding: gzip"),
        head("Transfer-Encoding: chunked") + b"size\r\n",
        head("Cookie: " + "c" * 100_000),
    ):
        with connect(server) as client:
            client.sendall(request)
            assert read_to_end(client).startswith(b"HTTP/1.1 400 "), request[:80]


def test_writes_get_503_while_too_many_bytes_are_in_flight(start):
    server = start("--web.max-bytes-in-flight=1MB")
    with begin_write(server, 1 << 20):
        reply = server.write([SENT])
        assert reply.status == 503 and b"--web.max-bytes-in-flight" in reply.body
        assert reply.headers["Retry-After"] == "1"
    wait_until(lambda: server.write([SENT]).status == 204)


@pytest.mark.parametrize(
    "flag, sent",
    [
        ("idle-timeout", b""),
        ("read-header-timeout", b"POST /api/v1/wri"),
        ("read-timeout", head("Content-Length: 10") + b"half"),
    ],
    ids=["idle", "header", "body"],
)
def test_a_stalled_client_is_dropped_without_a_status_that_would_lose_its_batch(start, flag, sent):
    others = [f"--web.{name}-timeout=1h" for name in ("idle", "read-header", "read")]
    with connect(start(*others, f"--web.{flag}=200ms")) as client:
        client.sendall(sent)
        assert read_to_end(client) == b""


def test_sigterm_stops_accepting_and_finishes_the_request_in_flight(server):
    with connect(server) as idle, begin_write(server, len(BODY)) as client:
        # One that the server has yet to take up may be closed before the listener is.
        idle.sendall(b"GET /-/healthy HTTP/1.1\r\nHost: localhost\r\n\r\n")
        response(idle).read()
        server.process.terminate()
        assert read_to_end(idle) == b""
        with pytest.raises(ConnectionRefusedError):
            connect(server)
        client.sendall(BODY)
        reply = response(client)
        assert (reply.status, reply.headers["Connection"]) == (204, "close")
        reply.close()
    assert server.process.wait(PATIENCE_S) == 0
    server.start()
    assert stored(server) == model(SENT)


def test_a_stalled_request_does_not_hold_up_a_shutdown_for_ever(start):
    server = start("--web.shutdown-timeout=100ms", "--web.read-timeout=1h")
    with begin_write(server, 10):
        assert server.stop() == 0


def test_a_read_answers_several_queries_in_the_form_asked_for(server):
    store(server, series("a", (1, 1.0)), series("b", (2, 2.0)))
    queries = [(0, 9, [("__name__", "=", name)]) for name in ("b", "none", "a")]
    samples = server.try_read(queries)
    assert samples.headers["Content-Type"] == "application/x-protobuf"
    assert samples.headers["Content-Encoding"] == "snappy"
    assert [len(result) for result in wire.parse_samples_response(samples.body)] == [1, 0, 1]
    streamed = server.try_read(queries, streamed=True)
    assert streamed.headers["Content-Type"].startswith("application/x-streamed-protobuf; proto=")
    assert [frame[0] for frame in wire.parse_streamed_response(streamed.body)] == [0, 2]
    assert server.try_read(queries[1:2], streamed=True)[:2] == (200, b"")


def test_a_read_that_is_broken_or_past_a_limit_gets_400(start):
    server = start("--storage.remote.read-sample-limit=1")
    store(server, series("m", (1, 1.0), (2, 2.0)))
    assert server.request("POST", "/api/v1/read", b"\xff").status == 400
    assert server.try_read([(0, 9, [("a", "=~", "(")])]).status == 400
    reply = server.try_read(EVERYTHING)
    assert reply.status == 400 and b"--storage.remote.read-sample-limit" in reply.body


def fill(server):
    """Stores more than the buffers of a socket hold."""
    chance = random.Random(1)
    sent = [series("m", (1, 1.0), pad=chance.randbytes(16_000).hex()) for _ in range(500)]
    store(server, *sent)


def begin_unread_stream(server):
    body = wire.read_request(EVERYTHING, streamed=True)
    client = connect(server)
    client.sendall(head(f"Content-Length: {len(body)}", path="/api/v1/read") + body)
    reply = response(client)
    assert reply.status == 200
    return client, reply


ONE_READ = ("--storage.remote.read-concurrent-limit=1", "--storage.remote.read-queue-limit=0")
NOTHING = [(0, 0, ANY_SERIES)]


def test_a_slow_reader_holds_its_turn_and_no_write_until_it_leaves(start):
    server = start(*ONE_READ, "--web.write-timeout=1h")
    fill(server)
    client, reply = begin_unread_stream(server)
    refused = server.try_read(NOTHING)
    assert refused.status == 503 and b"--storage.remote.read-queue-limit" in refused.body
    store(server, SENT)
    reply.close()
    client.close()
    wait_until(lambda: server.try_read(NOTHING).status == 200)


@pytest.mark.parametrize("flag", ["--web.write-timeout=300ms", "--query.timeout=1s"])
def test_a_stream_that_runs_out_of_time_never_looks_whole(start, flag):
    server = start(*ONE_READ, flag)
    fill(server)
    client, reply = begin_unread_stream(server)
    wait_until(lambda: server.try_read(NOTHING).status == 200)
    with client, pytest.raises((ConnectionResetError, http.client.IncompleteRead)):
        reply.read()


def test_a_read_over_its_memory_budget_names_the_flag(start):
    server = start("--query.max-memory=1MB")
    fill(server)
    reply = server.try_read(EVERYTHING)
    assert reply.status == 400 and b"--query.max-memory" in reply.body
