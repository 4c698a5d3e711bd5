"""Sends known measurements with OpenTelemetry's own SDK. scripts/otel-python runs it.

Usage: otel_sender.py HTTP_URL GRPC_ADDRESS
Each of http and grpc, with each temporality, is a service of its own.
"""

import sys
import time

import grpc
from opentelemetry.exporter.otlp.proto.grpc import metric_exporter as over_grpc
from opentelemetry.exporter.otlp.proto.http import metric_exporter as over_http
from opentelemetry.sdk import metrics
from opentelemetry.sdk.metrics.export import AggregationTemporality, PeriodicExportingMetricReader
from opentelemetry.sdk.metrics.view import ExponentialBucketHistogramAggregation, View
from opentelemetry.sdk.resources import Resource

ROUNDS = 3


def send(service, exporter):
    provider = metrics.MeterProvider(
        [PeriodicExportingMetricReader(exporter, export_interval_millis=float("inf"))],
        Resource.create({"service.name": service}),
        views=[View(instrument_name="size", aggregation=ExponentialBucketHistogramAggregation())],
    )
    meter = provider.get_meter("test")
    requests, queued = meter.create_counter("requests"), meter.create_up_down_counter("queued")
    level = meter.create_gauge("level", "Cel")
    duration, size = meter.create_histogram("duration", "ms"), meter.create_histogram("size", "By")
    for number in range(1, ROUNDS + 1):
        requests.add(10 * number, {"http.route": "/"})
        queued.add(5 if number == 1 else -1)
        level.set(20.5 + number)
        for value in (3, 30**number):
            duration.record(value)
            size.record(value)
        time.sleep(0.05)
        assert provider.force_flush()
    provider.shutdown()


def main(url, address):
    for name in ("cumulative", "delta"):
        instruments = metrics.Counter, metrics.UpDownCounter, metrics.Histogram
        chosen = {
            "preferred_temporality": dict.fromkeys(
                instruments, AggregationTemporality[name.upper()]
            )
        }
        send(f"http-{name}", over_http.OTLPMetricExporter(f"{url}/v1/metrics", **chosen))
        zipped = {"insecure": True, "compression": grpc.Compression.Gzip}
        send(f"grpc-{name}", over_grpc.OTLPMetricExporter(address, **zipped, **chosen))


if __name__ == "__main__":
    main(*sys.argv[1:])
