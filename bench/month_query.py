#!/usr/bin/env python3
"""Times a sum of rates over a month of counters, scraped each minute, from the long-term form.

Each server is sent the same bytes, and is then started on its long-term files alone. The query has
a step and a window of an hour, so every sample counts.
"""

import argparse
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

from harness import wire
from harness.servers import Server
from harness.tables import Row, Table, print_table

MINUTE_MS = 60_000
DAY_MS = 1440 * MINUTE_MS
END_MS = 1_764_547_200_000  # The first of December 2025.
JOBS = 10
# Series share this many sequences of values, which keeps Python out of the way of the load.
SHAPES = 101
SERIES_PER_REQUEST = 50
QUERY = "sum by (job) (rate(http_requests_total[1h]))"
FLAGS: dict[str, list[str]] = {"millrace": [], "victoria-metrics": ["-search.maxQueryDuration=5m"]}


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


def measure(kind: str, days: int, runs: int, folder: pathlib.Path) -> tuple[Row, float]:
    """With the sum of all points, which shows that the servers did the same work."""
    span = {"start": (END_MS - days * DAY_MS) // 1000 + 3600, "end": END_MS // 1000, "step": 3600}
    server = Server(kind, FLAGS[kind])
    server.data = folder
    with server:
        server.settle()
        server.peak_memory = 0
        took = []
        for _ in range(1 + runs):
            began = time.perf_counter()
            reply = server.api("query_range", query=QUERY, **span)
            took.append((time.perf_counter() - began) * 1000)
        peak = max(server.peak_memory, server.memory())
        server.stop()
    if reply["status"] != "success":
        raise RuntimeError(f"{kind} answered {reply}")
    total = sum(float(value) for one in reply["data"]["result"] for _, value in one["values"])
    times = {"time, ms": statistics.median(took[1:]), "the first query, ms": took[0]}
    return {**times, "peak memory, MB": peak / 1e6}, total


def race(options: argparse.Namespace, home: pathlib.Path) -> Table:
    table: Table = {kind: {} for kind in options.servers}
    for count in options.series:
        totals = []
        for kind in options.servers:
            folder = home / f"{kind}-{count}x{options.days}d"
            if not folder.exists():
                save(kind, count, options.days, folder)
            row, total = measure(kind, options.days, options.runs, folder)
            table[kind] |= {f"{count:,} series: {name}": figure for name, figure in row.items()}
            totals.append(total)
        # VictoriaMetrics does not extrapolate as Prometheus does.
        if not math.isclose(min(totals), max(totals), rel_tol=0.01):
            raise RuntimeError(f"the servers' answers differ: their sums are {totals}")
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
