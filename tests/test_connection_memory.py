"""Connections, TLS handshakes and unfinished gRPC messages keep to --memory.limit."""

import contextlib
import socket
import struct

import grpc
import pytest

from grpc_client import WRITE, Client, failure
from secured import Authority, connect_tls, start_secured, status_on
from support import NOW, PATIENCE_S, model, series, stored, wait_until
from test_grpc import HTTP2_OPENING, LISTEN
from test_memory import MB, peak_resident

FLAGS = ("--memory.limit=128MB", "--web.read-header-timeout=1h")
SHARE = 16 * MB
# The first record of a ClientHello of 128 KB, for all of which OpenSSL makes room.
LARGE_HELLO = b"\x16\x03\x01" + struct.pack(">HI", 1004, 1 << 24 | 128 << 10) + bytes(1000)


def is_open(connection):
    with contextlib.suppress(ConnectionError):
        while True:
            try:
                if not connection.recv(4096, socket.MSG_DONTWAIT):
                    return False
            except BlockingIOError:
                return True
    return False


@contextlib.contextmanager
def crowd(address, count, sent):
    """Connections that send this much and no more. Yields a function that counts the open ones."""
    host, port = address.split(":")
    with contextlib.ExitStack() as stack:
        connections = []
        for _ in range(count):
            connections.append(stack.enter_context(socket.create_connection((host, int(port)))))
            with contextlib.suppress(ConnectionError):
                connections[-1].sendall(sent)
        yield lambda: sum(map(is_open, connections))


def is_served(server, credentials=None):
    client = Client(server, credentials)
    with client.channel, contextlib.suppress(grpc.RpcError):
        return client.info().component == "receive"
    return False


def test_stalled_tls_handshakes_give_way_to_a_client(start, tmp_path):
    ca = Authority(tmp_path)
    server = start_secured(start, tmp_path, ca.tls(), *FLAGS)
    with crowd(server.address, 400, LARGE_HELLO) as still_open:
        wait_until(lambda: still_open() <= SHARE // (256 << 10))
        with contextlib.closing(connect_tls(server, ca.trust())) as client:
            assert status_on(client, "/-/healthy") == 200
    assert "to stay within --memory.limit" in server.log()


def test_more_tls_connections_than_handshakes_fit(start, tmp_path):
    ca = Authority(tmp_path)
    server, context = start_secured(start, tmp_path, ca.tls(), *FLAGS), ca.trust()
    with contextlib.ExitStack() as stack:
        clients = [
            stack.enter_context(contextlib.closing(connect_tls(server, context)))
            for _ in range(100)
        ]
        for _ in range(2):
            assert all(status_on(client, "/-/healthy") == 200 for client in clients)


@pytest.mark.parametrize("has_tls", [False, True])
def test_silent_grpc_connections_give_way_to_a_client(start, tmp_path, has_tls):
    ca = Authority(tmp_path)
    certificate, key = ca.issue("server")
    tls = [f"--grpc.tls-cert-file={certificate}", f"--grpc.tls-key-file={key}"] if has_tls else []
    credentials = grpc.ssl_channel_credentials(ca.cert.read_bytes()) if has_tls else None
    server = start(LISTEN, *FLAGS, *tls)
    most = SHARE // (256 << 10 if has_tls else 64 << 10)
    address = server.log().partition("grpc_address=")[2].split()[0].strip('"')
    with crowd(address, 400, LARGE_HELLO if has_tls else HTTP2_OPENING) as still_open:
        wait_until(lambda: still_open() <= most)
        wait_until(lambda: is_served(server, credentials), pause_s=0.2)
        assert 0 < still_open() < most
    assert "--memory.limit and the limit on open files" in server.log()


def test_closed_grpc_connections_do_not_count(start):
    server = start(LISTEN, *FLAGS)
    assert all(is_served(server) for _ in range(300))
    assert "closing a connection" not in server.log()


@pytest.mark.slow
def test_grpc_messages_beyond_the_memory_are_cut_off_as_they_arrive(start):
    server = start(LISTEN, *FLAGS)
    client = Client(server)
    with client.channel:
        assert failure(client.call, WRITE, bytes(200 * MB))[0] == "RESOURCE_EXHAUSTED"
        send, large = client.channel.unary_unary(WRITE).future, bytes(7 * MB)
        for call in [send(large, PATIENCE_S) for _ in range(40)]:
            assert call.exception().code() != grpc.StatusCode.DEADLINE_EXCEEDED
    print(f"peak resident memory: {peak_resident(server) / MB:.0f} MB")
    assert peak_resident(server) < 128 * MB
    later = Client(server)
    with later.channel:
        later.write(series("m", (NOW, 1.0)), tenant="a")
    assert stored(server) == model(series("m", (NOW, 1.0), tenant_id="a"))
