#!/usr/bin/env python3
"""The data of the race `ingest`, as OTLP protobuf, to Millrace and its peers.

Usage: bench/otlp.py [--hosts=N] [--scrapes=N] [--gzip] [SERVER ...]
Each target is a resource, and a request has one scrape of one target, as from a collector.
"""

import argparse
import gzip
import struct
from collections import defaultdict

from harness import otlp, wire, workload
from harness.servers import STORES, Server
from harness.tables import Row, print_table

# For each metric of a target, each of its series' encoded attributes and values.
Target = dict[str, list[tuple[bytes, workload.Values]]]

FLAGS = {
    "prometheus": ["--web.enable-otlp-receiver"],
    "victoria-metrics": ["-opentelemetry.usePrometheusNaming"],  # So that all translate names.
}
PATHS = {"victoria-metrics": "/opentelemetry/v1/metrics"}
OF_THE_RESOURCE = {
    "job": "service.name",
    "instance": "service.instance.id",
    "datacenter": "cloud.region",
    "env": "deployment.environment.name",
}


def encoded_metric(name: str, points: bytes) -> bytes:
    dotted = name.removesuffix("_total").replace("_", ".")
    if not name.endswith("_total"):
        return wire.nested(2, wire.nested(1, dotted) + wire.nested(5, points))
    monotonic = wire.integer(2, otlp.CUMULATIVE) + wire.integer(3, 1)
    return wire.nested(2, wire.nested(1, dotted) + wire.nested(7, points + monotonic))


def encoded_scrape(resource: bytes, target: Target, scrape: int, times: bytes) -> bytes:
    metrics = []
    for name, all_series in target.items():
        points = b"".join(
            wire.nested(1, times + b"\x21" + struct.pack("<d", value) + attributes)
            for attributes, values in all_series
            if (value := values[scrape]) is not None
        )
        metrics.append(encoded_metric(name, points) if points else b"")
    return wire.nested(1, wire.nested(1, resource) + wire.nested(2, b"".join(metrics)))


def requests(fleet: workload.Fleet) -> tuple[workload.Lanes, int]:
    """With the number of points."""
    targets: dict[bytes, Target] = defaultdict(lambda: defaultdict(list))
    scrape_times, count = {}, 0
    for labels, times, values in fleet.series():
        shared = {key: labels.pop(label) for label, key in OF_THE_RESOURCE.items()}
        resource = otlp.encode({"attributes": otlp.attributes(shared)}, "Resource")
        name = labels.pop("__name__")
        own = otlp.encode({"attributes": otlp.attributes(labels)}, "NumberPoint")
        targets[resource][name].append((own, values))
        scrape_times[resource] = times
        count += len(values) - values.count(None)
    lanes: workload.Lanes = [[] for _ in range(workload.CONNECTIONS)]
    for scrape in range(fleet.scrapes):
        for number, (resource, target) in enumerate(targets.items()):
            point = otlp.point(scrape_times[resource][scrape], fleet.start_ms)
            body = encoded_scrape(resource, target, scrape, otlp.encode(point, "NumberPoint"))
            lanes[number % len(lanes)].append(body)
    return lanes, count


def measure(
    kind: str, fleet: workload.Fleet, lanes: workload.Lanes, count: int, zipped: bool
) -> Row:
    headers = {**otlp.PROTOBUF, **({"Content-Encoding": "gzip"} if zipped else {})}
    with Server(kind, FLAGS.get(kind, [])) as server:
        before = server.cpu_seconds()
        seconds = workload.send(server, lanes, headers, path=PATHS.get(kind, otlp.PATH))
        server.settle()
        cpu = server.cpu_seconds() - before
        query = "sum(count_over_time(node_load1[1d]))"
        [found] = server.api("query", query=query, time=fleet.end_ms / 1000)["data"]["result"]
        if float(found["value"][1]) != fleet.hosts * fleet.scrapes:
            raise RuntimeError(f"{kind} has {found['value'][1]} samples of node_load1")
        return {
            "CPU a sample, ns": cpu / count * 1e9,
            "Wall time a sample, ns": seconds / count * 1e9,
            "Peak memory, MB": server.peak_memory / 2**20,
        }


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--hosts", type=int, default=56)
    parser.add_argument("--scrapes", type=int, default=120)
    parser.add_argument("--gzip", action="store_true")
    parser.add_argument("servers", nargs="*", default=STORES)
    arguments = parser.parse_args()
    fleet = workload.Fleet(arguments.hosts, arguments.scrapes)
    lanes, count = requests(fleet)
    if arguments.gzip:
        lanes = [[gzip.compress(body, 6) for body in lane] for lane in lanes]
    print_table({k: measure(k, fleet, lanes, count, arguments.gzip) for k in arguments.servers})


if __name__ == "__main__":
    main()
