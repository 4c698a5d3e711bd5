"""A real S3 server, a proxy that puts faults before it, and a mock of the services for roles."""

import contextlib
import http.client
import http.server
import json
import socket
import subprocess
import threading

import pytest

from harness.servers import ROOT, free_port
from support import wait_until

# As in scripts/s3-server.
BUCKET, REGION, ACCESS_KEY, SECRET_KEY = "metrics", "eu-test-1", "tester", "secret-of-tester"


@contextlib.contextmanager
def s3_server(folder, context=None):
    """Yields its HOST:PORT. With a TLS `context`, `folder` must have the certificates."""
    port = free_port()
    process = subprocess.Popen([ROOT / "scripts/s3-server", folder, str(port)])

    def is_ready():
        if process.poll() == 77:
            pytest.skip("MinIO cannot be installed")
        assert process.poll() is None
        connection = (
            http.client.HTTPSConnection("127.0.0.1", port, context=context)
            if context
            else http.client.HTTPConnection("127.0.0.1", port)
        )
        with contextlib.suppress(OSError), contextlib.closing(connection):
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200

    try:
        wait_until(is_ready)
        yield f"127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def bucket_file(folder, endpoint, prefix, **settings):
    """Writes a file for --objstore.config-file, and returns that flag."""
    config = {"bucket": BUCKET, "endpoint": endpoint, "region": REGION, "insecure": True}
    config |= {"access_key": ACCESS_KEY, "secret_key": SECRET_KEY, **settings}
    path = folder / "bucket.yml"
    path.write_text(json.dumps({"type": "S3", "prefix": prefix, "config": config}))
    return f"--objstore.config-file={path}"


def s3_error(code, message="injected"):
    return f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()


class Exchange(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_any(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(f"{self.command} {self.path}")
        self.server.answer(self)

    do_GET = do_PUT = do_POST = do_DELETE = handle_any

    def reply(self, status, body=b"", headers=(), sent_bytes=None):
        self.send_response(status)
        for name, value in headers:
            if name.lower() not in ("content-length", "transfer-encoding"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:sent_bytes])
        if sent_bytes is not None:
            self.hang_up()

    def hang_up(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)

    def forward(self, address):
        """Returns the arguments for reply(). The Host header, which is signed, stays as it is."""
        with contextlib.closing(http.client.HTTPConnection(address)) as connection:
            connection.request(self.command, self.path, self.body, dict(self.headers))
            answer = connection.getresponse()
            return answer.status, answer.read(), answer.getheaders()

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def loopback_server(answer):
    """Calls answer(exchange) for each request. It has `address`, and lists requests in `seen`."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Exchange) as server:
        server.answer, server.seen = answer, []
        server.address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
