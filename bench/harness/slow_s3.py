"""MinIO on loopback, behind a proxy that delays each request and notes it."""

import contextlib
import dataclasses
import http.client
import json
import pathlib
import re
import socket
import socketserver
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence

from .servers import ROOT, free_port


@contextlib.contextmanager
def minio(folder: pathlib.Path) -> Iterator[int]:
    """Yields its port."""
    port = free_port()
    process = subprocess.Popen([ROOT / "scripts/s3-server", folder, str(port)])
    try:
        while not _is_ready(port):
            if process.poll() is not None:
                raise RuntimeError(f"scripts/s3-server exited with {process.returncode}")
            time.sleep(0.05)
        yield port
    finally:
        process.terminate()
        process.wait()


def _is_ready(port: int) -> bool:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    with contextlib.suppress(OSError), contextlib.closing(connection):
        connection.request("GET", "/minio/health/cluster")
        return connection.getresponse().status == 200
    return False


def bucket_flag(folder: pathlib.Path, port: int, prefix: str) -> str:
    """For Millrace and Thanos alike. The names and keys are those of scripts/s3-server."""
    config = {"bucket": "metrics", "endpoint": f"127.0.0.1:{port}", "region": "eu-test-1"}
    keys = {"insecure": True, "access_key": "tester", "secret_key": "secret-of-tester"}
    path = folder / f"{prefix}-{port}.yml"
    path.write_text(json.dumps({"type": "S3", "prefix": prefix, "config": config | keys}))
    return f"--objstore.config-file={path}"


@dataclasses.dataclass
class Request:
    line: bytes  # As in b"GET /metrics/key HTTP/1.1".
    began: float
    ended: float = float("inf")  # When the last byte of its reply so far came.
    reply_bytes: int = 0


def round_trips(requests: Sequence[Request]) -> int:
    """The longest chain of requests in which each began after the one before had ended."""
    count, free_at = 0, 0.0
    for request in sorted(requests, key=lambda one: one.ended):
        if request.began >= free_at:
            count, free_at = count + 1, request.ended
    return count


class _Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True
    server: "SlowProxy"
    current: Request

    def handle(self) -> None:
        upstream = socket.create_connection(("127.0.0.1", self.server.target_port))
        upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        replies = threading.Thread(target=self._pass_replies, args=(upstream,), daemon=True)
        replies.start()
        with contextlib.suppress(OSError):
            while line := self.rfile.readline():
                self._pass_request(line, upstream)
        with contextlib.suppress(OSError):
            upstream.shutdown(socket.SHUT_RDWR)
        replies.join()
        upstream.close()

    def _pass_request(self, line: bytes, upstream: socket.socket) -> None:
        self.current = Request(line, time.monotonic())
        self.server.requests.append(self.current)
        head = line + b"".join(iter(self._header, b"")) + b"\r\n"
        time.sleep(self.server.delay_seconds)
        upstream.sendall(head)
        length = re.search(rb"\ncontent-length: *(\d+)", head, re.IGNORECASE)
        left = int(length[1]) if length else 0
        while left and (piece := self.rfile.read(min(left, 1 << 20))):
            upstream.sendall(piece)
            left -= len(piece)

    def _header(self) -> bytes:
        line = self.rfile.readline()
        return line if line.strip() else b""

    def _pass_replies(self, upstream: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while piece := upstream.recv(1 << 20):
                self.current.ended = time.monotonic()
                self.current.reply_bytes += len(piece)
                self.connection.sendall(piece)
            self.connection.shutdown(socket.SHUT_RDWR)


class SlowProxy(socketserver.ThreadingTCPServer):
    """For HTTP/1.1 requests that state their length. It limits no bandwidth."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, target_port: int, delay_seconds: float) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.target_port, self.delay_seconds = target_port, delay_seconds
        self.port = int(self.server_address[1])
        self.requests: list[Request] = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def take(self) -> list[Request]:
        """Those since the last call."""
        taken, self.requests = self.requests, []
        return taken
