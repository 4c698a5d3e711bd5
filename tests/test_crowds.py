"""Slow and idle clients cannot keep the others out."""

import concurrent.futures
import contextlib
import select

import pytest

from secured import AUTH, Authority, basic, start_secured, status_on
from support import NOW, model, own_metrics, store, stored, wait_until
from test_http import SENT, begin_write, connect, head, response

LIMIT = 128
PATIENT = [f"--web.{name}-timeout=1h" for name in ("idle", "read-header", "read")]


@contextlib.contextmanager
def crowd(server, count, sent):
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(connect(server)) for _ in range(count)]
        for client in clients:
            with contextlib.suppress(ConnectionError):
                client.sendall(sent)
        yield clients


@pytest.mark.parametrize(
    "sent",
    [b"", b"POST /api/v1/wri", head("Content-Length: 10") + b"half", head(path="/-/ready")],
    ids=["silent", "in the head", "in the body", "idle after a reply"],
)
def test_a_newcomer_takes_the_place_of_one_that_waits(start, sent):
    server = start(f"--web.max-connections={LIMIT}", *PATIENT)
    with crowd(server, 3 * LIMIT, sent):
        store(server, SENT)
        assert stored(server) == model(SENT)
        assert own_metrics(server)["millrace_http_connections"] <= LIMIT
        assert own_metrics(server)["millrace_http_connections_evicted_total"] >= 2 * LIMIT - 64


def test_stalled_handshakes_push_out_no_busy_client_that_was_let_in(start, tmp_path):
    ca = Authority(tmp_path)
    flags = [f"--web.max-connections={LIMIT}", *PATIENT]
    server = start_secured(
        start, tmp_path, {**ca.tls(), **AUTH}, *flags, context=ca.trust(), headers=basic()
    )
    with contextlib.ExitStack() as stack:
        known = stack.enter_context(contextlib.closing(server.connect()))
        known.auto_open = False
        known.connect()
        for _ in range(3 * LIMIT // 8):
            assert status_on(known, headers=basic()) == 200
            stack.enter_context(crowd(server, 8, b"\x16\x03\x01"))
        store(server, SENT)
        assert own_metrics(server)["millrace_http_connections_evicted_total"] > LIMIT


def test_a_slow_body_gives_back_the_room_that_it_has_not_filled(start):
    server = start("--web.max-bytes-in-flight=1MB", "--web.read-timeout=20s")
    with begin_write(server, 1 << 20) as slow:
        slow.sendall(b"a little")
        wait_until(lambda: server.write([SENT]).status == 204, pause_s=0.2)
        slow.sendall(bytes((1 << 20) - 8))
        assert slow.recv(100).startswith(b"HTTP/1.1 400 ")


def test_imports_that_trickle_give_way_only_to_one_that_waits(start):
    server = start("--web.read-timeout=10s")
    opening = head("Content-Length: 1000000", "Expect: 100-continue", path="/api/v1/import")
    with crowd(server, 4, opening) as slow, concurrent.futures.ThreadPoolExecutor() as pool:
        assert all(client.recv(100).startswith(b"HTTP/1.1 100 ") for client in slow)

        def trickle():
            """Returns those that have an answer."""
            for client in slow:
                client.sendall(b"\n")
            return select.select(slow, [], [], 0.1)[0]

        assert not any(trickle() for _ in range(15))
        waiting = pool.submit(server.request, "POST", "/api/v1/import", f"m 1 {NOW}\n")
        reply = response(wait_until(trickle)[0])
        assert reply.status == 503 and b"too slowly" in reply.read()
        assert waiting.result().status == 200 and stored(server) == model(SENT)


def test_a_stranger_takes_no_room_with_a_body_for_a_health_check(start, tmp_path):
    server = start_secured(start, tmp_path, AUTH, "--web.max-bytes-in-flight=1MB", headers=basic())
    for framing in (
        b"Content-Length: 1048576\r\nExpect: 100-continue\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n",
    ):
        with crowd(server, 1, b"GET /-/healthy HTTP/1.1\r\n" + framing) as [stranger]:
            answer = stranger.recv(100)
            assert server.write([SENT]).status == 204
            assert answer.startswith(b"HTTP/1.1 400 ")


def test_long_heads_that_never_end_take_bounded_memory(start):
    server = start(*PATIENT)
    with crowd(server, 300, b"GET / HTTP/1.1\r\nCookie: " + b"c" * 20_000) as clients:
        [refused, *_] = wait_until(lambda: select.select(clients, [], [], 0)[0])
        assert refused.recv(100).startswith(b"HTTP/1.1 503 ")
        store(server, SENT)
    long = {"Cookie": "c" * 20_000}
    wait_until(lambda: server.request("GET", "/-/ready", None, long).status == 200)
