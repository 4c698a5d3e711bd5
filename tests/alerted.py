"""A server with alerting rules, and a mock that takes their alerts."""

import http.server
import json
import pathlib
from collections.abc import Callable, Sequence
from typing import Any

from harness.servers import Server

Json = Any
Start = Callable[..., Server]
DOWN = {"alert": "Down", "expr": "up == 0", "annotations": {"say": "{{ $labels.job }} is <down>"}}


class Hook(http.server.ThreadingHTTPServer):
    """Keeps each POST that it answers with 200. With another status it echoes the headers."""

    request_queue_size = 64

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), HookHandler)
        self.address, self.status = f"127.0.0.1:{self.server_port}", 200
        self.posts: list[tuple[str, Any, Json]] = []

    def alerts(self, path: str = "/api/v2/alerts") -> list[Json]:
        return [alert for at, _, body in list(self.posts) if at == path for alert in body]

    def notified(self, status: str) -> dict[str, Json]:
        """As Alertmanager's webhook: its alerts by job."""
        alerts = [alert for _, _, body in list(self.posts) for alert in body["alerts"]]
        return {alert["labels"]["job"]: alert for alert in alerts if alert["status"] == status}


class HookHandler(http.server.BaseHTTPRequestHandler):
    server: Hook

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if (status := self.server.status) == 200:
            self.server.posts.append((self.path, self.headers, body))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(b"" if status == 200 else str(self.headers).encode())

    def log_message(self, *_: Any) -> None:
        pass


def at(*addresses: str, **more: Json) -> Json:
    return {"static_configs": [{"targets": addresses}], **more}


def start_ruler(
    start: Start,
    folder: pathlib.Path,
    alerting: Json,
    *flags: str,
    kind: str = "millrace",
    rules: Sequence[Json] = (DOWN,),
) -> Server:
    (folder / "rules.yml").write_text(json.dumps({"groups": [{"name": "g", "rules": rules}]}))
    timing = {"evaluation_interval": "1s", "rule_query_offset": "0s"}
    settings = {
        "global": {**timing, "external_labels": {"zone": "eu", "job": "external"}},
        "rule_files": [str(folder / "rules.yml")],
        "alerting": alerting,
    }
    config = "".join(f"{key}: {json.dumps(value)}\n" for key, value in settings.items())
    (folder / "millrace.yml").write_text(config)
    own = [f"--config.file={folder}/millrace.yml"] if kind == "millrace" else []
    return start(*own, *flags, kind=kind, config=config)
