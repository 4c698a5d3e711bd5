"""The range queries of a dashboard over the fleet."""

import urllib.parse

from .servers import Server

DASHBOARD = {
    "One host's CPU": (
        "sum by (mode) "
        '(rate(node_cpu_seconds_total{instance="host-00007.example.net:9100"}[5m]))'
    ),
    "Fleet CPU": 'sum by (datacenter) (rate(node_cpu_seconds_total{mode!="idle"}[5m]))',
    "Memory ratio": "1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes",
    "p99 latency": (
        "histogram_quantile(0.99, sum by (le, handler) "
        "(rate(prometheus_http_request_duration_seconds_bucket[5m])))"
    ),
    "Top requests": "topk(5, sum by (path) (increase(vm_http_requests_total[10m])))",
    "Window maximum": "max by (env) (max_over_time(node_load1[15m]))",
    "Name regex": 'sum by (env) ({__name__=~"node_(vmstat|netstat)_.+"})',
    "Every series": 'count by (job) ({job=~".+"})',
}


def range_path(expression: str, start_ms: int, end_ms: int) -> str:
    """At a 15 s step, and without a result cache."""
    span = {"start": start_ms / 1000, "end": end_ms / 1000, "step": 15, "nocache": 1}
    return "/api/v1/query_range?" + urllib.parse.urlencode({"query": expression, **span})


def ask_range(server: Server, expression: str, start_ms: int, end_ms: int) -> bytes:
    """The answer, which must hold a series."""
    status, body, _ = server.request("GET", range_path(expression, start_ms, end_ms))
    if status != 200 or b'"values"' not in body:
        raise RuntimeError(f"{server.kind} has no answer to {expression}: {body[:200]!r}")
    return body
