"""A client that does no work, for replies so large that parsing them would hide the server."""

import socket
import urllib.parse
from collections.abc import Callable, Mapping

EXPORT_ALL = "/api/v1/export?" + urllib.parse.urlencode({"match[]": '{job=~".+"}'})


def request_bytes(path: str, body: bytes = b"", headers: Mapping[str, str] | None = None) -> bytes:
    """A POST if it has a body."""
    fields = {
        "Host": "localhost",
        "Connection": "close",
        "Content-Length": len(body),
        **(headers or {}),
    }
    lines = [f"{'POST' if body else 'GET'} {path} HTTP/1.1"]
    lines += [f"{name}: {value}" for name, value in fields.items()]
    return "\r\n".join([*lines, "", ""]).encode() + body


def exchange(
    port: int, request: bytes, on_piece: Callable[[memoryview], None] = lambda piece: None
) -> int:
    """Returns the size of the reply, head and framing included. It must be a 200."""
    piece, size = memoryview(bytearray(1 << 20)), 0
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(request)
        while read := connection.recv_into(piece):
            if size == 0 and piece[:12] != b"HTTP/1.1 200":
                raise RuntimeError(f"refused: {bytes(piece[: min(read, 300)])!r}")
            on_piece(piece[:read])
            size += read
    return size
