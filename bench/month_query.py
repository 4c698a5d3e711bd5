#!/usr/bin/env python3
"""Times a sum of rates over a month of counters, scraped each minute, from the long-term form.

Each server is sent the same bytes, and is then started on its long-term files alone. The query has
a step and a window of an hour, so every sample counts.
"""

import argparse
import contextlib
import math
import pathlib
import random
import shutil
import statistics
import struct
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from harness import wire
from harness.servers import Server
from harness.tables import Table, print_table

MINUTE_MS = 60_000
DAY_MS = 1440 * MINUTE_MS
END_MS = 1_764_547_200_000  # The first of December 2025.
JOBS = 10
# Series share this many sequences of values, which keeps Python out of the way of the load.
SHAPES = 101
SERIES_PER_REQUEST = 50
QUERY = "sum by (job) (rate(http_requests_total[1h]))"
FLAGS: dict[str, list[str]] = {"millrace": [], "victoria-metrics": ["-search.maxQueryDuration=5m"]}


class Entrant(NamedTuple):
    kind: str
    series: int


def days_of_samples(start_ms: int, days: int) -> Iterator[list[bytes]]:
    """For each day, the encoded samples of each shape: a counter with noise and rare resets."""
    chance = random.Random(1)
    totals = [0.0] * SHAPES
    for day in range(days):
        times = range(start_ms + day * DAY_MS, start_ms + (day + 1) * DAY_MS, MINUTE_MS)
        tails = [wire.integer(2, time_ms) for time_ms in times]
        shapes = []
        for shape in range(SHAPES):
            total = 0.0 if chance.random() < 0.05 else totals[shape]
            parts = []
            for tail in tails:
                total += int(chance.random() * 2 ** (1 + shape % 10))
                parts.append(struct.pack("<BBBd", 0x12, 9 + len(tail), 0x09, total) + tail)
            totals[shape] = total
            shapes.append(b"".join(parts))
        yield shapes


def load(server: Server, count: int, start_ms: int, days: int) -> None:
    labels = [
        wire.labels_field(
            {"__name__": "http_requests_total", "job": f"job-{i % JOBS}", "instance": f"host-{i}"}
        )
        for i in range(count)
    ]

    def send(first: int) -> None:
        chosen = range(first, min(first + SERIES_PER_REQUEST, count))
        body = b"".join(wire.nested(1, labels[i] + shapes[i % SHAPES]) for i in chosen)
        packed = wire.compress(body)
        while (reply := server.request("POST", "/api/v1/write", packed, wire.V1_HEADERS))[0] == 503:
            time.sleep(0.1)
        if reply.status != 204:
            raise RuntimeError(f"{server.kind} answered {reply.status}: {reply.body[:200]!r}")

    with ThreadPoolExecutor(2) as senders:
        for shapes in days_of_samples(start_ms, days):
            list(senders.map(send, range(0, count, SERIES_PER_REQUEST)))


def save(kind: str, count: int, days: int, folder: pathlib.Path) -> None:
    with Server(kind) as server:
        load(server, count, END_MS - days * DAY_MS, days)
        server.settle()
        server.restart_on_long_term_form()
        server.settle()
        server.stop()
        shutil.move(server.data, folder)


def ask(server: Server, days: int) -> tuple[float, float]:
    """The milliseconds, and the sum of all points, which shows that servers did the same work."""
    span = {"start": (END_MS - days * DAY_MS) // 1000 + 3600, "end": END_MS // 1000, "step": 3600}
    began = time.perf_counter()
    reply = server.api("query_range", query=QUERY, nocache=1, **span)
    took = (time.perf_counter() - began) * 1000
    if reply["status"] != "success":
        raise RuntimeError(f"{server.kind} answered {reply}")
    return took, sum(float(value) for one in reply["data"]["result"] for _, value in one["values"])


def take_turns(servers: dict[Entrant, Server], days: int, runs: int) -> dict[Entrant, list[float]]:
    """A shared machine's speed drifts, so each round asks every server once."""
    took: dict[Entrant, list[float]] = {entrant: [] for entrant in servers}
    totals: dict[int, float] = {}
    for _ in range(1 + runs):
        for entrant, server in servers.items():
            milliseconds, total = ask(server, days)
            took[entrant].append(milliseconds)
            first_total = totals.setdefault(entrant.series, total)
            # VictoriaMetrics does not extrapolate as Prometheus does.
            if not math.isclose(total, first_total, rel_tol=0.01):
                raise RuntimeError(f"the servers' sums differ: {first_total} and {total}")
    return took


def race(options: argparse.Namespace, home: pathlib.Path) -> Table:
    folders = {
        Entrant(kind, count): home / f"{kind}-{count}x{options.days}d"
        for count in options.series
        for kind in options.servers
    }
    for (kind, count), folder in folders.items():
        if not folder.exists():
            save(kind, count, options.days, folder)
    table: Table = {kind: {} for kind in options.servers}
    with contextlib.ExitStack() as running:
        servers = {entrant: Server(entrant.kind, FLAGS[entrant.kind]) for entrant in folders}
        for entrant, server in servers.items():
            server.data = folders[entrant]
            running.enter_context(server)
            server.settle()
            server.peak_memory = 0
        for entrant, (first, *rest) in take_turns(servers, options.days, options.runs).items():
            server = servers[entrant]
            row = {
                "time, ms": statistics.median(rest),
                "the first query, ms": first,
                "peak memory, MB": max(server.peak_memory, server.memory()) / 1e6,
            }
            table[entrant.kind] |= {f"{entrant.series:,} series: {n}": v for n, v in row.items()}
            server.stop()
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, nargs="+", default=[1_000, 10_000])
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--runs", type=int, default=21)
    parser.add_argument("--servers", nargs="+", choices=FLAGS, default=list(FLAGS))
    parser.add_argument("--keep", type=pathlib.Path, help="a folder that keeps the loaded data")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        home = (options.keep or pathlib.Path(scratch)).resolve()
        home.mkdir(parents=True, exist_ok=True)
        print_table(race(options, home))


if __name__ == "__main__":
    main()
