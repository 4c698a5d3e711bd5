"""The soak's rules, a receiver for their alerts, and what both must show."""

import datetime
import http.server
import json
import time

from .checks import recorded
from .load import TENANTS, Stream
from .nodes import Client, Fault, Node

INTERVAL_SECONDS = 5
CYCLE_SECONDS = 60  # The alert is active in the second half of each.
SUMMED = ("soak_total", "soak_late", "soak_pair", "soak_otlp")


def configure(node: Node, receiver: "Receiver", edition: int) -> str:
    """Writes the config file, and returns its flag. Each edition replaces one rule."""
    clock = 'soak_total{number="0"}'
    alert = {
        "alert": "SecondHalf",
        "expr": f"{clock} and {clock} % {CYCLE_SECONDS} >= {CYCLE_SECONDS // 2}",
        "for": "10s",
        "annotations": {"second": "{{ $value }}"},
    }
    groups = {
        "sums": [{"record": f"{metric}:sum", "expr": f"sum({metric})"} for metric in SUMMED],
        "alerts": [alert],
        "edited": [{"record": "soak:edited", "expr": f"rate({clock}[1m]) + {edition}"}],
    }
    node.put("rules.yml", {"groups": [{"name": name, "rules": of} for name, of in groups.items()]})
    target = {"targets": [f"127.0.0.1:{receiver.server_port}"]}
    config = {
        "global": {"evaluation_interval": f"{INTERVAL_SECONDS}s", "rule_query_offset": "3s"},
        "tenant_rule_files": {tenant: ["rules.yml"] for tenant in TENANTS},
        "alerting": {"alertmanagers": [{"static_configs": [target], "path_prefix": node.name}]},
        "limits": {"per_tenant": {"series": 100_000_000 + edition}},
    }
    return f"--config.file={node.put('millrace.yml', config)}"


def check_sums(client: Client, stream: Stream, slots: range) -> int:
    """Every step is recorded, also those of a downtime, with its value. Returns their count."""
    if stream.kind.metric not in SUMMED or stream.kind.replica == "b":
        return 0
    # A rule's history begins when it is loaded, which is before the origin.
    start_ms, end_ms = stream.origin_ms + 1000, stream.time(slots.stop) - 1
    held = recorded(client, f"{stream.kind.metric}:sum", start_ms, end_ms)
    step_ms = INTERVAL_SECONDS * 1000
    first_ms = start_ms + ((held[0][0] - start_ms) % step_ms if held else 0)
    found, wrong = dict(held), []
    steps = range(first_ms, end_ms + 1, step_ms)
    for at in steps:
        # Either replica of the pair may be shown, and the other's scrapes are 300 ms earlier.
        shifts = (0, 300) if stream.kind.replica else (0,)
        right = [stream.total((at + shift - stream.time(0)) // 1000) for shift in shifts]
        if found.get(at) not in right:
            wrong.append((at, found.get(at), right[0]))
    if wrong or len(held) != len(steps):
        raise Fault(
            f"on the {client.node.name}, the sum of {stream} has {len(held)} of {len(steps)} "
            f"steps, and {len(wrong)} are wrong; as time, value and right value: {wrong[:3]}"
        )
    return len(held)


class Receiver(http.server.ThreadingHTTPServer):
    """Stands in for Alertmanager. Notes each node, tenant, second, and whether it is resolved."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.seen: set[tuple[str, str, int, bool]] = set()

    def handle_error(self, *_: object) -> None:
        """A killed node leaves half a request."""

    def check(self, node: Node, calm: range) -> int:
        """No alert is false, and in `calm` each fired and was resolved. Returns how many fired."""
        seen = [one[1:] for one in self.seen.copy() if one[0] == node.name]
        if false := [one for one in seen if one[1] % CYCLE_SECONDS < CYCLE_SECONDS // 2]:
            raise Fault(f"the {node.name} sent false alerts: {false[:3]}")
        cycles = {(tenant, second // CYCLE_SECONDS, over) for tenant, second, over in seen}
        due = range(calm.start // CYCLE_SECONDS + 1, calm.stop // CYCLE_SECONDS - 1)
        wanted = {(t, cycle, over) for t in TENANTS for cycle in due for over in (False, True)}
        if missing := sorted(wanted - cycles):
            raise Fault(f"the {node.name} did not send {len(missing)} alerts: {missing[:3]}")
        return sum(not over for _, _, over in cycles)


class _Handler(http.server.BaseHTTPRequestHandler):
    server: Receiver

    def do_POST(self) -> None:
        for alert in json.loads(self.rfile.read(int(self.headers["Content-Length"]))):
            is_over = datetime.datetime.fromisoformat(alert["endsAt"]).timestamp() <= time.time()
            tenant, second = alert["labels"]["tenant_id"], int(alert["annotations"]["second"])
            self.server.seen.add((self.path.split("/")[1], tenant, second, is_over))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass
