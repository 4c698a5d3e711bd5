#!/usr/bin/env python3
"""Sends the same bytes through a Thanos router to three of Thanos's ingestors, and then to three
Millrace nodes, with replication factor 3.

Usage: THANOS_BIN=... bench/cluster.py [HOSTS SCRAPES [millrace|thanos ...]]
Each figure but the router's is for one copy of a sample or a series. The last line is JSON.
"""

import contextlib
import sys

from harness import workload
from harness.servers import Server, free_port
from harness.tables import Row, print_table
from harness.thanos import Receiver

NODES = 3
STORED_SAMPLES = {
    "millrace": "millrace_written_samples_total",
    "thanos": "prometheus_tsdb_head_samples_appended_total",
}


def new_node(kind: str, name: str) -> tuple[Server, str]:
    """A node, and its gRPC address."""
    if kind == "thanos":
        ingestor = Receiver(name)
        return ingestor, ingestor.grpc_address
    address = f"127.0.0.1:{free_port()}"
    return Server(kind, [f"--grpc.listen-address={address}", f"--label=node={name}"]), address


def stored_samples(node: Server) -> float:
    lines = node.request("GET", "/metrics").body.decode().splitlines()
    name = STORED_SAMPLES[node.kind] + "{"
    return sum(float(line.split()[-1]) for line in lines if line.startswith(name))


def measure(kind: str, fleet: workload.Fleet, lanes: workload.Lanes) -> Row:
    nodes, addresses = zip(*(new_node(kind, str(number)) for number in range(NODES)))
    with contextlib.ExitStack() as running:
        for node in nodes:
            running.enter_context(node)
        router = Receiver("router", addresses)
        running.enter_context(router)
        idle_cpu = sum(node.cpu_seconds() for node in nodes)
        idle_router_cpu = router.cpu_seconds()
        workload.send(router, lanes)
        for node in nodes:
            node.settle()
        cpu = sum(node.cpu_seconds() for node in nodes) - idle_cpu
        router_cpu = router.cpu_seconds() - idle_router_cpu
        memory = sum(node.peak_memory for node in nodes)
        stored = sum(map(stored_samples, nodes))
    copies = NODES * fleet.sample_count
    return {
        "A node's CPU a sample, ns": cpu / copies * 1e9,
        "A node's peak memory a series, bytes": memory / NODES / fleet.series_count,
        "Copies not stored, %": 100 * (1 - stored / copies),
        "The router's CPU a sample, for all copies, ns": router_cpu / fleet.sample_count * 1e9,
        "The router's peak memory, MB": router.peak_memory / 1e6,
    }


def main() -> None:
    sizes, kinds = sys.argv[1:3] or ["56", "40"], sys.argv[3:] or list(STORED_SAMPLES)
    if len(sizes) != 2 or not all(map(str.isdigit, sizes)) or set(kinds) - set(STORED_SAMPLES):
        raise SystemExit(__doc__)
    fleet = workload.Fleet(hosts=int(sizes[0]), scrapes=int(sizes[1]))
    lanes = fleet.requests()
    print(f"{fleet.series_count:,} series, {fleet.sample_count:,} samples", flush=True)
    print_table({kind: measure(kind, fleet, lanes) for kind in kinds})


if __name__ == "__main__":
    main()
