"""Races Millrace's Arrow paths against their peers, and prints a table.

Usage: scripts/arrow-python bench/arrow_race.py EVENT
"""

import functools
import itertools
import json
import os
import pathlib
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.parse
from collections.abc import Callable
from typing import Any

from harness import workload
from harness.servers import ROOT, Server

os.environ["POLARS_MAX_THREADS"] = "1"  # Read when Polars is imported.
import polars as pl  # noqa: E402
import pyarrow as pa  # noqa: E402

ARROW_BENCH = ROOT / "build/release/bench/arrow_bench"
LABELS = ["host", "datacenter", "env", "job"]
EXPORT = "/api/v1/export?" + urllib.parse.urlencode({"match[]": '{job=~".+"}'})


def median_seconds(action: Callable[[], object], runs: int) -> float:
    action()
    took = []
    for _ in range(runs):
        began = time.perf_counter()
        action()
        took.append(time.perf_counter() - began)
    return statistics.median(took)


def arrow_bench_us(pattern: str) -> dict[str, float]:
    flags = ["--benchmark_format=json", "--benchmark_min_time=0.1", f"--benchmark_filter={pattern}"]
    report = json.loads(subprocess.check_output([ARROW_BENCH, *flags]))
    return {row["name"]: row["real_time"] for row in report["benchmarks"]}


def group_with_pyarrow(table: Any) -> int:
    lists = [("timestamp", "list"), ("value", "list")]
    return len(table.group_by(LABELS, use_threads=False).aggregate(lists))


def group_with_polars(frame: Any) -> int:
    return len(frame.group_by(LABELS).agg("timestamp", "value"))


def group_by_us(path: pathlib.Path, series: int) -> list[float]:
    """Each starts from its own form of the table, and sorts neither series nor samples."""
    table = pa.ipc.open_file(path.read_bytes()).read_all()
    peers = [
        functools.partial(group_with_pyarrow, table),
        functools.partial(group_with_polars, pl.from_arrow(table)),
    ]
    if any(peer() != series for peer in peers):
        raise RuntimeError(f"a peer did not find {series} series in {path.name}")
    return [median_seconds(peer, runs=21) * 1e6 for peer in peers]


def convert() -> None:
    """Record batches to series on one thread, against group-by into lists and row by row."""
    times = arrow_bench_us("ToSeries|RowByRow")
    cases = [name.removeprefix("ToSeries/") for name in times if name.startswith("ToSeries/")]
    print(f"pyarrow {pa.__version__}, Polars {pl.__version__}; microseconds")
    titles = ["Millrace", "pyarrow", "Polars", "row by row", "best/ours"]
    print(" " * 32 + "".join(f"{title:>12}" for title in titles))
    ratios = {}
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([ARROW_BENCH, "--write-cases", folder], check=True)
        for case in cases:
            series = int(case.rpartition("-")[2].partition("x")[0])
            ours, plain = times[f"ToSeries/{case}"], times[f"RowByRow/{case}"]
            peers = group_by_us(pathlib.Path(folder, f"{case}.arrow"), series)
            ratios[case] = (min(peers) / ours, plain / ours)
            cells = [ours, *peers, plain, min(peers) / ours]
            print(f"{case:32}" + "".join(f"{cell:12,.1f}" for cell in cells))
    for title, shuffled in {"adjacent and interleaved": False, "shuffled": True}.items():
        chosen = [pair for case, pair in ratios.items() if ("shuffled" in case) == shuffled]
        best, plain = (statistics.geometric_mean(column) for column in zip(*chosen))
        print(f"{title}: {best:.1f} times the faster peer, {plain:.1f} times row by row")


def tables() -> None:
    """10,000 series with 60,000 labels to a table a metric, against libprotobuf."""
    times = arrow_bench_us("ToTables")
    for name, took in times.items():
        print(f"{name:32}{took:10,.0f} us{took / times['ToTables']:8.1f} times ours")


def download(server: Server, path: str) -> int:
    """Returns the reply's bytes, head and framing included. A client that does no work."""
    piece, size = bytearray(1 << 20), 0
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(f"GET {path} HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n".encode())
        while read := connection.recv_into(piece):
            size += read
    return size


def count_exported(server: Server, path: str) -> int:
    connection = server.connect()
    connection.request("GET", path)
    reply = connection.getresponse()
    if server.kind == "millrace":
        return sum(len(batch) for batch in pa.ipc.open_stream(reply))
    return sum(line.rpartition(b"[")[2].count(b",") + 1 for line in reply)


def export() -> None:
    """The data of `race ingest` out again: as Arrow, and as VictoriaMetrics's JSON lines."""
    fleet = workload.Fleet(hosts=56, scrapes=240)
    lanes = fleet.requests()
    print(f"{fleet.series_count:,} series, {fleet.sample_count:,} samples", flush=True)
    for kind, path in {"millrace": EXPORT + "&format=arrow", "victoria-metrics": EXPORT}.items():
        with Server(kind) as server:
            workload.send(server, lanes)
            server.settle()
            samples, size = count_exported(server, path), download(server, path)
            cpu, runs = server.cpu_seconds(), 3
            seconds = median_seconds(functools.partial(download, server, path), runs)
            cpu = (server.cpu_seconds() - cpu) / (runs + 1)
            print(
                f"{kind:18}{samples:12,} samples{size / samples:7.1f} B each"
                f"{seconds * 1000:8,.0f} ms{cpu * 1000:8,.0f} ms of CPU",
                flush=True,
            )


def scale() -> None:
    """Import and export of 2 and of 20 million samples in 10,000 series, with two sizes of head."""
    for head, scrapes in itertools.product(("2GB", "2MB"), (200, 2000)):
        row = pl.int_range(scrapes * 10_000)
        frame = pl.select(
            timestamp=int(time.time()) * 1000 - (scrapes - row // 10_000) * 15_000,
            value=(row // 10_000 * (row % 7)).cast(pl.Float64),
            host=row % 10_000,
            job=(row % 2).cast(pl.Int8),
        )
        body = frame.write_ipc_stream(None).getvalue()
        with Server("millrace", [f"--storage.tsdb.head-max-bytes={head}"]) as server:
            began = time.perf_counter()
            reply = server.request("POST", "/api/v1/import?metric=m", body)
            imported, peak = time.perf_counter() - began, server.peak_memory
            if reply.status != 200:
                raise RuntimeError(reply.body)
            server.settle()
            server.peak_memory = idle = server.memory()
            path = EXPORT + "&format=arrow"
            exported = median_seconds(functools.partial(download, server, path), runs=5)
            print(
                f"{len(frame):12,} samples: import {imported * 1000:,.0f} ms, peak {peak >> 20} MiB"
                f" with a head of up to {head}; export {exported * 1000:,.0f} ms,"
                f" {(server.peak_memory - idle) >> 20} MiB over idle"
            )


def main() -> None:
    events = {event.__name__: event for event in (convert, tables, export, scale)}
    if len(sys.argv) != 2 or sys.argv[1] not in events:
        raise SystemExit(__doc__ + "".join(f"\n{n:9}{e.__doc__}" for n, e in events.items()))
    events[sys.argv[1]]()


if __name__ == "__main__":
    main()
