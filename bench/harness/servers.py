"""Starts Millrace or a peer on loopback in an empty folder, and reads its cost from /proc."""

import http.client
import json
import os
import pathlib
import re
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import urllib.parse
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from . import wire

ROOT = pathlib.Path(__file__).resolve().parents[2]
STORES = ("millrace", "prometheus", "victoria-metrics")
_DEFAULT_BINARIES = {
    "millrace": str(ROOT / "build/release/millrace"),
    "alertmanager": "prometheus-alertmanager",
    "node-exporter": "prometheus-node-exporter",
}
_READY_PATHS = {"victoria-metrics": "/health", "vmagent": "/health", "node-exporter": "/"}


def binary(kind: str) -> str:
    """MILLRACE_BIN, PROMETHEUS_BIN, VICTORIA_METRICS_BIN and the like override the defaults."""
    default = _DEFAULT_BINARIES.get(kind, kind)
    if kind == "vmagent" and "VICTORIA_METRICS_BIN" in os.environ:
        default = shutil.which(kind, path=os.path.dirname(binary("victoria-metrics"))) or default
    name = os.environ.get(kind.upper().replace("-", "_") + "_BIN", default)
    path = shutil.which(name)
    if not path:
        raise FileNotFoundError(f"no {kind} binary: {name}")
    return os.path.abspath(path)


def version_of(kind: str) -> tuple[int, ...]:
    """Empty for a build that does not say."""
    said = subprocess.run([binary(kind), "--version"], capture_output=True, text=True)
    found = re.search(r"(\d+)\.(\d+)\.(\d+)", (said.stdout + said.stderr).partition("\n")[0])
    return tuple(map(int, found.groups())) if found else ()


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Reply(NamedTuple):
    status: int
    body: bytes
    headers: http.client.HTTPMessage


class Server:
    """One of STORES, "vmagent", "node-exporter" or "alertmanager". `config` is its YAML."""

    process: "subprocess.Popen[bytes]"

    def __init__(self, kind: str, flags: Iterable[str] = (), config: str = "") -> None:
        self.kind, self.flags, self.config = kind, list(flags), config
        self.home = pathlib.Path(tempfile.mkdtemp(prefix=f"harness-{kind}-"))
        self.data = self.home / "data"
        self.port = free_port()
        self.peak_memory = 0
        self.launcher: list[str] = []  # A command that runs the binary.

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.home)

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    def _config_file(self, text: str) -> pathlib.Path:
        path = self.home / "prometheus.yml"
        path.write_text(text)
        return path

    def _arguments(self) -> list[str]:
        listen = f"--web.listen-address={self.address}"
        common = [listen, f"--storage.tsdb.path={self.data}", "--web.enable-admin-api"]
        if self.kind == "millrace":
            return ["serve", *common]
        if self.kind == "node-exporter":
            return [listen]
        if self.kind == "alertmanager":
            return [
                listen,
                "--cluster.listen-address=",
                f"--storage.path={self.data}",
                f"--config.file={self._config_file(self.config)}",
            ]
        if self.kind == "vmagent":
            return [
                f"-httpListenAddr={self.address}",
                f"-promscrape.config={self._config_file(self.config)}",
            ]
        if self.kind == "victoria-metrics":
            return [
                f"-httpListenAddr={self.address}",
                f"-storageDataPath={self.data}",
                "-retentionPeriod=10y",
                "-search.latencyOffset=1ms",
                "-search.disableCache",
                "-search.maxUniqueTimeseries=5000000",
            ]
        config = self._config_file(
            "storage: {tsdb: {out_of_order_time_window: 30d}}\n" + self.config
        )
        return [
            *common,
            f"--config.file={config}",
            "--web.enable-remote-write-receiver",
            "--storage.tsdb.retention.time=10y",
            "--storage.remote.read-sample-limit=0",
        ]

    def launch(self) -> None:
        """Starts the process, and does not wait for it."""
        with open(self.home / "log", "ab") as log:
            self.process = subprocess.Popen(
                [*self.launcher, binary(self.kind), *self._arguments(), *self.flags],
                stdout=log,
                stderr=log,
                cwd=self.home,
            )
        threading.Thread(target=self._watch_memory, args=(self.process,), daemon=True).start()

    def start(self, check: str = "/-/ready") -> float:
        """Returns the seconds until the server passes that check."""
        began = time.monotonic()
        self.launch()
        self.wait_for(check)
        return time.monotonic() - began

    def wait_for(self, check: str) -> None:
        deadline = time.monotonic() + 300
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                if self.request("GET", _READY_PATHS.get(self.kind, check)).status == 200:
                    return
            except OSError:
                pass
            time.sleep(0.005)
        self.kill()
        raise RuntimeError(f"{self.kind} did not start: {self.log()[-1000:]}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def stop(self) -> int:
        """Returns the exit code."""
        self.process.terminate()
        return self.process.wait(120)

    def log(self) -> str:
        return (self.home / "log").read_text(errors="replace")

    def memory(self) -> int:
        """Resident bytes that the kernel cannot drop: anonymous and shared memory."""
        lines = pathlib.Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return sum(
            int(line.split()[1]) * 1024
            for line in lines
            if line.startswith(("RssAnon", "RssShmem"))
        )

    def _watch_memory(self, process: "subprocess.Popen[bytes]") -> None:
        while process.poll() is None:
            try:
                self.peak_memory = max(self.peak_memory, self.memory())
            except OSError:
                return
            time.sleep(0.1)

    def cpu_seconds(self) -> float:
        stat = pathlib.Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK")

    def settle(self) -> None:
        """Waits out the background work that earlier writes caused, so that it is counted."""
        if self.kind == "victoria-metrics":
            self.request("GET", "/internal/force_flush")
        for _ in range(120):
            before = self.cpu_seconds()
            time.sleep(1.5)
            if self.cpu_seconds() - before < 0.06:
                return

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)

    def connect_for_writes(self) -> tuple[http.client.HTTPConnection, str]:
        """With the path that takes remote write."""
        return self.connect(), "/api/v1/write"

    def request(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        connection = self.connect()
        try:
            connection.request(method, path, body, headers or {})
            reply = connection.getresponse()
            return Reply(reply.status, reply.read(), reply.headers)
        finally:
            connection.close()

    def write(self, series: Iterable[wire.Series], version: int = 1) -> Reply:
        body = wire.write_v1(series) if version == 1 else wire.write_v2(series)
        headers = wire.V1_HEADERS if version == 1 else wire.V2_HEADERS
        return self.request("POST", "/api/v1/write", wire.compress(body), headers)

    def try_read(self, queries: Iterable[wire.Query], streamed: bool = False) -> Reply:
        return self.request(
            "POST", "/api/v1/read", wire.read_request(queries, streamed), wire.READ_HEADERS
        )

    def read(self, queries: Iterable[wire.Query], streamed: bool = False) -> bytes:
        status, body, _ = self.try_read(queries, streamed)
        if status != 200:
            raise RuntimeError(f"remote read answered {status}: {body[:200]!r}")
        return body

    def api(self, path: str, **parameters: object) -> Any:
        query = urllib.parse.urlencode(parameters, doseq=True)
        return json.loads(self.request("GET", f"/api/v1/{path}?{query}").body)

    def flush(self) -> pathlib.Path | None:
        """Puts all that was written into the long-term form. Returns its folder, if it has one."""
        if self.kind == "victoria-metrics":
            self.request("GET", "/internal/force_merge")
            self.settle()
            return self.data
        status, reply, _ = self.request("POST", "/api/v1/admin/tsdb/snapshot")
        if status == 404:
            return None
        self.settle()
        return self.data / "snapshots" / str(json.loads(reply)["data"]["name"])

    def restart_on_long_term_form(self) -> int:
        """Returns that form's bytes, index included. Later reads come from those bytes alone."""
        folder = self.flush()
        if not folder:
            raise RuntimeError(f"{self.kind} has no snapshot route")
        self.stop()
        self.data = folder.rename(self.home / "long-term")
        for scratch in ("cache", "tmp"):
            shutil.rmtree(self.data / scratch, ignore_errors=True)
        size = sum(f.stat().st_size for f in self.data.rglob("*") if f.is_file())
        self.start()
        return size
