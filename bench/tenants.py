#!/usr/bin/env python3
"""What tenants cost, and how well they are kept from each other.

Usage: bench/tenants.py [--hosts=N] [ingest] [flood]

ingest  The data of the race `ingest`, as the same requests under one tenant and under 1,000.
flood   A quiet tenant's range queries on an idle server, and while another floods it.
"""

import argparse
import contextlib
import http.client
import itertools
import statistics
import threading
import time
import urllib.parse
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from harness import wire, workload
from harness.servers import Server
from harness.tables import Row, Table, medians, print_table

ROUNDS = 3
TENANTS = 1000
FLOOD_CONNECTIONS = 64
QUIET_QUERIES = 500
QUIET_PAUSE_S = 0.02
QUIET_QUERY = "sum by (mode) (rate(node_cpu_seconds_total[5m]))"
HEAVY_QUERY = 'sum by (job) ({job=~".+"})'


def exchange(
    connection: http.client.HTTPConnection, tenant: str, target: str, body: bytes | None = None
) -> None:
    headers = {**(wire.V1_HEADERS if body else {}), **({"X-Scope-OrgID": tenant} if tenant else {})}
    connection.request("POST" if body else "GET", target, body, headers)
    reply = connection.getresponse()
    said = reply.read()
    if reply.status // 100 != 2:
        raise RuntimeError(f"refused: {reply.status} {said[:200]!r}")


def send(server: Server, lanes: workload.Lanes, tenant_of: Callable[[int], str]) -> None:
    """The lanes take turns on a few connections, as senders that all run at once."""

    def run(first: int) -> None:
        own = range(first, len(lanes), workload.CONNECTIONS)
        with contextlib.closing(server.connect()) as connection:
            for bodies in itertools.zip_longest(*(lanes[lane] for lane in own)):
                for lane, body in zip(own, bodies):
                    if body:
                        exchange(connection, tenant_of(lane), "/api/v1/write", body)

    with ThreadPoolExecutor(workload.CONNECTIONS) as pool:
        list(pool.map(run, range(workload.CONNECTIONS)))


def with_ratio(table: Table, name: str, base: str) -> Table:
    ratios = {figure: value / table[base][figure] for figure, value in table[name].items()}
    return {**table, f"{name} / {base}": ratios}


def ingest(hosts: int) -> Table:
    fleet = workload.Fleet(hosts=hosts, scrapes=240)
    lanes = fleet.requests_on(TENANTS)
    spreads: dict[str, Callable[[int], str]] = {
        "No tenant": lambda lane: "",
        "One tenant": lambda lane: "team-0000",
        "1,000 tenants": lambda lane: f"team-{lane:04d}",
    }
    runs: dict[str, list[Row]] = {name: [] for name in spreads}
    for _, (name, tenant_of) in itertools.product(range(ROUNDS), spreads.items()):
        with Server("millrace") as server:
            send(server, lanes, tenant_of)
            server.settle()
            cpu_ns = server.cpu_seconds() / fleet.sample_count * 1e9
            runs[name].append(
                {"CPU a sample, ns": cpu_ns, "Peak memory, MB": server.peak_memory / 2**20}
            )
    return with_ratio(medians(runs), "1,000 tenants", "One tenant")


def range_query(fleet: workload.Fleet, expression: str) -> str:
    span = {"start": fleet.start_ms / 1000, "end": fleet.end_ms / 1000, "step": 15}
    return "/api/v1/query_range?nocache=true&" + urllib.parse.urlencode(
        [("query", expression), *span.items()]
    )


@contextlib.contextmanager
def flooded(server: Server, target: str) -> Iterator[None]:
    is_over = threading.Event()

    def run() -> None:
        with contextlib.closing(server.connect()) as connection:
            while not is_over.is_set():
                exchange(connection, "loud", target)

    with ThreadPoolExecutor(FLOOD_CONNECTIONS) as pool:
        clients = [pool.submit(run) for _ in range(FLOOD_CONNECTIONS)]
        try:
            yield
        finally:
            is_over.set()
    for client in clients:
        client.result()


def quiet_latency(server: Server, target: str) -> Row:
    took = []
    with contextlib.closing(server.connect()) as connection:
        for _ in range(QUIET_QUERIES):
            began = time.perf_counter()
            exchange(connection, "quiet", target)
            took.append((time.perf_counter() - began) * 1000)
            time.sleep(QUIET_PAUSE_S)
    return {"Median, ms": statistics.median(took), "p99, ms": statistics.quantiles(took, n=100)[98]}


def flood(hosts: int) -> Table:
    """The quiet queries begin with the flood, so its first rush counts too."""
    fleet = workload.Fleet(hosts=max(hosts // 2, 1), scrapes=240)
    lanes = fleet.requests()
    quiet, heavy = (range_query(fleet, text) for text in (QUIET_QUERY, HEAVY_QUERY))
    runs: dict[str, list[Row]] = {"Idle": [], "Flooded": []}
    with Server("millrace") as server:
        send(server, lanes, lambda lane: "quiet")
        send(server, lanes, lambda lane: "loud")
        server.settle()
        for _ in range(ROUNDS):
            runs["Idle"].append(quiet_latency(server, quiet))
            with flooded(server, heavy):
                runs["Flooded"].append(quiet_latency(server, quiet))
    return with_ratio(medians(runs), "Flooded", "Idle")


def main() -> None:
    measures = {"ingest": ingest, "flood": flood}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--hosts", type=int, default=56)
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(measures):
        parser.error(f"unknown: {', '.join(unknown)}")
    for name in arguments.names or measures:
        print_table(measures[name](arguments.hosts))


if __name__ == "__main__":
    main()
