"""OpenTelemetry's Python SDK sends to Millrace, and PromQL gives the totals that it measured."""

import os
import re
import subprocess

import pytest

from harness.servers import ROOT

UNAVAILABLE = 77
SERVICES = [f"{way}-{how}" for way in ("http", "grpc") for how in ("cumulative", "delta")]
# tests/judged/otel_sender.py has the measurements.
TOTALS = {
    'requests_total{http_route="/"}': 60,
    "queued": 3,
    "level_celsius": 23.5,
    "duration_milliseconds_count": 6,
    "duration_milliseconds_sum": 27939,
    'duration_milliseconds_bucket{le="50"}': 4,
    "histogram_count(size_bytes)": 6,
    "histogram_sum(size_bytes)": 27939,
    "round(histogram_fraction(0, 100, size_bytes) * 6)": 4,
    'target_info{telemetry_sdk_language="python"}': 1,
}


@pytest.mark.slow
def test_the_sdk_sends_every_kind_of_metric_in_every_way(start):
    server = start("--otlp.grpc-listen-address=127.0.0.1:0")
    address = re.findall(r"otlp_address=(\S+)", server.log())[-1].strip('"')
    command = [ROOT / "scripts/otel-python", ROOT / "tests/judged/otel_sender.py"]
    command += [f"http://{server.address}", address]
    direct = {**os.environ, "no_grpc_proxy": "127.0.0.1"}
    done = subprocess.run(command, env=direct, capture_output=True, text=True)
    if done.returncode == UNAVAILABLE:
        pytest.skip(f"no OpenTelemetry SDK: {done.stderr.strip()[-300:]}")
    assert done.returncode == 0, done.stdout + done.stderr

    def by_service(query):
        result = server.api("query", query=query)["data"]["result"]
        return {one["metric"]["job"]: float(one["value"][1]) for one in result}

    for query, total in TOTALS.items():
        assert by_service(query) == dict.fromkeys(SERVICES, total), (query, done.stderr)
    assert server.api("status/store")["data"]["refusals"] == []
    for query, total in {
        'increase(requests_total{job=~".*delta"}[1h] offset -30m)': 60,
        'histogram_count(increase(size_bytes{job=~".*delta"}[1h] offset -30m))': 6,
    }.items():
        assert list(by_service(query).values()) == pytest.approx([total] * 2, rel=0.03)
