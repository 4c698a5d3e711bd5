#!/usr/bin/env python3
"""What credentials and TLS add to the server's CPU for remote write.

Usage: bench/protection.py
Each set-up gets the same requests, in turn, several times over.
"""

import base64
import contextlib
import http.client
import json
import pathlib
import ssl
import statistics
import subprocess
import tempfile
from typing import Any

from harness import wire, workload
from harness.servers import Server
from harness.tables import print_table

ROUNDS = 5
TOKEN = "a-token-for-this-benchmark"
TOKENS = {"bearer_tokens": {"sender": {"token": TOKEN, "rights": ["write"]}}}
# Of "correct horse", at bcrypt's usual cost.
HASH = "$2y$10$kTlJO5CWKFCT4sbnbhOnyORr93q0I4BmtTOq2lIOdHBNVF6bnYJwK"
USERS = {"basic_auth_users": {"sender": HASH}}
LOGIN = "Basic " + base64.b64encode(b"sender:correct horse").decode()
TLS = {"tls_server_config": {"cert_file": "server.crt", "key_file": "server.key"}}

# A web config, and the Authorization header to go with it.
SETUPS: dict[str, tuple[dict[str, Any], str]] = {
    "Plain": ({}, ""),
    "Bearer token": (TOKENS, f"Bearer {TOKEN}"),
    "Password": (USERS, LOGIN),
    "TLS and password": ({**TLS, **USERS}, LOGIN),
}


class ProtectedServer(Server):
    def __init__(self, folder: pathlib.Path, config: dict[str, Any]) -> None:
        (folder / "web.yml").write_text(json.dumps(config))
        super().__init__("millrace", [f"--web.config.file={folder}/web.yml"] if config else [])
        has_tls = "tls_server_config" in config
        self.trust = ssl.create_default_context(cafile=folder / "server.crt") if has_tls else None

    def connect(self) -> http.client.HTTPConnection:
        if self.trust is None:
            return super().connect()
        return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=300, context=self.trust)


def make_certificate(folder: pathlib.Path) -> None:
    command = (
        "openssl req -x509 -subj /CN=server -addext subjectAltName=IP:127.0.0.1 -noenc"
        " -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout server.key -out server.crt"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)


def write_cost(server: Server, lanes: workload.Lanes, authorization: str) -> float:
    """Nanoseconds a sample, without each lane's first request and so a password's one check."""
    headers = {**wire.V1_HEADERS, **({"Authorization": authorization} if authorization else {})}
    workload.send(server, [lane[:1] for lane in lanes], headers)
    before = server.cpu_seconds()
    workload.send(server, [lane[1:] for lane in lanes], headers)
    samples = sum(len(lane) - 1 for lane in lanes) * workload.SAMPLES_PER_REQUEST
    return (server.cpu_seconds() - before) / samples * 1e9


def request_cost(server: Server, authorization: str) -> float:
    """Nanoseconds a request that does no work, where noise cannot hide the check."""
    batch, batches = 100, 1000
    header = f"Authorization: {authorization}\r\n" if authorization else ""
    requests = f"GET /api/v1/write HTTP/1.1\r\n{header}\r\n".encode() * batch
    with contextlib.closing(server.connect()) as connection:
        connection.connect()
        for number in range(batches + 1):
            connection.sock.sendall(requests)
            replies = b""
            while replies.count(b"HTTP/1.1 ") < batch or not replies.endswith(b".\n"):
                if not (more := connection.sock.recv(1 << 16)) or b"HTTP/1.1 4" in more:
                    raise RuntimeError(f"refused: {more[:200]!r}")
                replies += more
            if number == 0:
                before = server.cpu_seconds()
    return (server.cpu_seconds() - before) / (batch * batches) * 1e9


def main() -> None:
    lanes = workload.Fleet(hosts=28, scrapes=240).requests()
    writes: dict[str, list[float]] = {name: [] for name in SETUPS}
    requests: dict[str, list[float]] = {name: [] for name in SETUPS}
    with tempfile.TemporaryDirectory() as path:
        folder = pathlib.Path(path)
        make_certificate(folder)
        for _ in range(ROUNDS):
            for name, (config, authorization) in SETUPS.items():
                with ProtectedServer(folder, config) as server:
                    requests[name].append(request_cost(server, authorization))
                    writes[name].append(write_cost(server, lanes, authorization))
    print_table(
        {
            title: {name: statistics.median(runs) for name, runs in costs.items()}
            for title, costs in {"A sample, ns": writes, "An empty request, ns": requests}.items()
        }
    )


if __name__ == "__main__":
    main()
