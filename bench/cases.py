#!/usr/bin/env python3
"""Races Millrace and its peers on traffic that is harder than the recording.

Usage: bench/cases.py CASE [SERVER ...]
Lower is better in every row. The last line is the table as JSON.
"""

import itertools
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from harness import hard_workloads as hard
from harness import workload
from harness.dashboard import DASHBOARD, ask_range
from harness.servers import STORES, Server
from harness.tables import Row, print_table
from harness.workload import Fleet, Lanes

DASHBOARD_QUERIES = 200
DASHBOARD_USERS = 4


def costs(server: Server, fleet: Fleet, cpu_before: float) -> Row:
    server.settle()
    return {
        "CPU a sample, ns": (server.cpu_seconds() - cpu_before) / fleet.sample_count * 1e9,
        "peak memory a series, bytes": server.peak_memory / fleet.series_count,
    }


def ingest(server: Server, fleet: Fleet, lanes: Lanes) -> Row:
    cpu = server.cpu_seconds()
    workload.send(server, lanes, fleet.headers)
    return costs(server, fleet, cpu)


def p99_ms(seconds: list[float]) -> float:
    return statistics.quantiles(seconds, n=100, method="inclusive")[-1] * 1000


def ingest_beside_queries(server: Server, fleet: Fleet, lanes: Lanes) -> Row:
    """The queries are spread evenly over the second half of the writes, so that every server does
    the same work. Each covers the first half's time."""
    cpu = server.cpu_seconds()
    workload.send(server, [lane[: len(lane) // 2] for lane in lanes])
    server.settle()
    rest = [lane[len(lane) // 2 :] for lane in lanes]
    writes_a_query = sum(map(len, rest)) // DASHBOARD_QUERIES
    expressions = list(DASHBOARD.values())
    middle_ms = (fleet.start_ms + fleet.end_ms) // 2
    written = itertools.count()
    writes: list[float] = []
    queries: list[Future[float]] = []

    def ask(number: int) -> float:
        began = time.monotonic()
        ask_range(
            server, expressions[number % len(expressions)], fleet.start_ms + number, middle_ms
        )
        return time.monotonic() - began

    with ThreadPoolExecutor(DASHBOARD_USERS) as users:

        def after_write(seconds: float) -> None:
            writes.append(seconds)
            number, since_query = divmod(next(written), writes_a_query)
            if since_query == 0 and number < DASHBOARD_QUERIES:
                queries.append(users.submit(ask, number))

        workload.send(server, rest, after_each=after_write)
    return {
        **costs(server, fleet, cpu),
        "write p99, ms": p99_ms(writes),
        "query p99, ms": p99_ms([query.result() for query in queries]),
    }


class Case(NamedTuple):
    title: str
    make_fleet: Callable[[], Fleet]
    run: Callable[[Server, Fleet, Lanes], Row] = ingest
    servers: tuple[str, ...] = STORES


CASES = {
    "churn": Case("Churn", lambda: hard.Churn(56, 60)),
    "kubernetes": Case("Kubernetes labels", lambda: hard.Kubernetes(56, 60)),
    "write2": Case(  # VictoriaMetrics does not take it.
        "Remote write 2.0", lambda: hard.RemoteWrite2(56, 60), servers=("millrace", "prometheus")
    ),
    "histograms": Case("Native histograms", lambda: hard.Histograms(56, 60)),
    "noise": Case("Noise", lambda: hard.Noise(56, 240)),
    "half-late": Case(
        "Half late", lambda: Fleet(56, 60, order=sorted(range(60), key=lambda scrape: scrape % 2))
    ),
    "mixed": Case("Queries during ingest", lambda: Fleet(56, 120), ingest_beside_queries),
    "1m": Case("A million series", lambda: hard.Millions(662, 6)),
    "10m": Case(  # Prometheus would need over 30 GB.
        "Ten million", lambda: hard.Millions(6620, 6), servers=("millrace", "victoria-metrics")
    ),
}


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in CASES:
        raise SystemExit(__doc__ + "".join(f"\n{name:12}{c.title}" for name, c in CASES.items()))
    case = CASES[sys.argv[1]]
    fleet = case.make_fleet()
    lanes = fleet.requests()
    print(f"{fleet.series_count:,} series, {fleet.sample_count:,} samples", flush=True)
    table = {}
    for kind in sys.argv[2:] or case.servers:
        with Server(kind) as server:
            table[kind] = case.run(server, fleet, lanes)
    print_table(table)


if __name__ == "__main__":
    main()
