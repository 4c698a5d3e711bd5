"""The soak's servers, their configuration, and a client that retries as Prometheus does."""

import collections
import http.client
import json
import os
import pathlib
import re
import time
import urllib.parse
from collections.abc import Mapping
from typing import Any

from ..servers import Server
from .load import TENANTS

PATIENCE_SECONDS = 300
OPERATOR = "operator"
SMALL = (
    "--storage.tsdb.min-block-duration=20s",
    "--storage.tsdb.block-cache-bytes=4MB",
    "--query.cache-bytes=1MB",
    "--memory.limit=1GB",
)


class Fault(Exception):
    """The product did what it must not."""


def token(who: str) -> str:
    return f"the-soak-token-of-{who}"


class Node(Server):
    """Each tenant has a token that is bound to it, and the operator one for the whole store."""

    def __init__(self, name: str) -> None:
        super().__init__("millrace", SMALL)
        self.name, self.retries = name, 0
        tokens: dict[str, Any] = {
            tenant: {"token": token(tenant), "rights": ["read", "write"], "tenants": [tenant]}
            for tenant in TENANTS
        }
        tokens[OPERATOR] = {"token": token(OPERATOR), "rights": ["read", "admin"]}
        self.flags.append(f"--web.config.file={self.put('web.yml', {'bearer_tokens': tokens})}")

    def put(self, name: str, content: object) -> pathlib.Path:
        """Replaces a file in one step, as a start may be reading it."""
        (self.home / "new").write_text(content if isinstance(content, str) else json.dumps(content))
        return (self.home / "new").replace(self.home / name)

    def join(self, peer: "Node") -> None:
        self.flags += [
            f"--peer.url=http://{peer.address}",
            f"--peer.bearer-token-file={self.put('peer.token', token(OPERATOR))}",
        ]

    def kill(self) -> None:
        if hasattr(self, "process"):  # A run can fail before a node's first start.
            super().kill()

    def expect_running(self) -> None:
        if (code := self.process.poll()) is not None:
            raise Fault(f"the {self.name} exited with {code}: {self.log()[-1000:]}")

    def usage(self) -> dict[str, float]:
        folder = f"/proc/{self.process.pid}"
        return {
            "Anonymous memory, MB": self.memory() / 1e6,
            "Open files": len(os.listdir(f"{folder}/fd")),
            "Threads": len(os.listdir(f"{folder}/task")),
        }

    def logged(self, level: str) -> collections.Counter[str]:
        """The messages of that level."""
        pattern = rf'(?i)\blevel={level} .*?msg=("(?:[^"\\]|\\.)*"|\S+)'
        return collections.Counter(re.findall(pattern, self.log()))


class Client:
    """One connection. A request is repeated after a 503 or a broken connection; any other
    refusal is a fault."""

    def __init__(self, node: Node, who: str) -> None:
        self.node, self.connection = node, node.connect()
        self.credential = {"Authorization": f"Bearer {token(who)}"}

    def call(self, path: str, body: bytes | None = None, headers: Mapping[str, str] = {}) -> bytes:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                method = "GET" if body is None else "POST"
                self.connection.request(method, path, body, {**self.credential, **headers})
                reply = self.connection.getresponse()
                answer = reply.read()
                if reply.status < 300:
                    return answer
                cause, may_retry = f"{reply.status} {answer[:500]!r}", reply.status == 503
            except (OSError, http.client.HTTPException) as error:
                self.connection.close()
                cause, may_retry = repr(error), True
            if not may_retry or time.monotonic() > deadline:
                raise Fault(f"the {self.node.name} answered {path} with {cause}")
            self.node.retries += 1
            time.sleep(0.25)

    def api(self, path: str, **parameters: object) -> Any:
        query = urllib.parse.urlencode(parameters, doseq=True)
        return json.loads(self.call(f"/api/v1/{path}?{query}"))["data"]

    def admin(self, route: str, **parameters: object) -> None:
        self.call(f"/api/v1/admin/tsdb/{route}?{urllib.parse.urlencode(parameters)}", b"")

    def own_metrics(self) -> dict[str, float]:
        lines = self.call("/metrics").decode().splitlines()
        pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name: float(value) for name, value in pairs}
