"""Races Millrace's Arrow paths against their peers, and prints a table.

Usage: scripts/arrow-python bench/arrow_race.py EVENT
"""

import functools
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
from typing import Any

from harness import workload
from harness.raw_http import EXPORT_ALL, exchange, request_bytes
from harness.servers import Server
from harness.tables import Table, print_table
from harness.timing import PROGRAMS, median_ms, median_reports

os.environ["POLARS_MAX_THREADS"] = "1"  # Read when Polars is imported.
import polars as pl  # noqa: E402
import pyarrow as pa  # noqa: E402

LABELS = ["host", "datacenter", "env", "job"]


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
    return [median_ms(peer, runs=21) * 1000 for peer in peers]


def convert() -> Table:
    """Record batches to series on one thread, against group-by into lists and row by row."""
    reports = median_reports("arrow_bench", "ToSeries|RowByRow")
    titles = ["millrace", f"pyarrow {pa.__version__}", f"Polars {pl.__version__}", "Row by row"]
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([PROGRAMS / "arrow_bench", "--write-cases", folder], check=True)
        for case in (name.partition("/")[2] for name in reports if name.startswith("ToSeries/")):
            series = int(case.rpartition("-")[2].partition("x")[0])
            ours, plain = (
                reports[f"{way}/{case}"]["real_time"] for way in ("ToSeries", "RowByRow")
            )
            peers = group_by_us(pathlib.Path(folder, f"{case}.arrow"), series)
            times[case.replace("-", ", ").replace("x", "×").capitalize()] = [ours, *peers, plain]
    table = {
        title: {f"{case}, µs": row[at] for case, row in times.items()}
        for at, title in enumerate(titles)
    }
    for column in table.values():
        in_order = [took for case, took in column.items() if "shuffled" not in case]
        column["Geometric mean of all"] = statistics.geometric_mean(column.values())
        column["Geometric mean without the shuffled"] = statistics.geometric_mean(in_order)
    return table


def count_exported(server: Server, path: str) -> int:
    connection = server.connect()
    connection.request("GET", path)
    reply = connection.getresponse()
    if server.kind == "millrace":
        return sum(len(batch) for batch in pa.ipc.open_stream(reply))
    return sum(line.rpartition(b"[")[2].count(b",") + 1 for line in reply)


def export() -> Table:
    """The data of `race ingest` out again: as Arrow, and as VictoriaMetrics's JSON lines."""
    fleet = workload.Fleet(hosts=56, scrapes=240)
    lanes = fleet.requests()
    print(f"{fleet.series_count:,} series, {fleet.sample_count:,} samples", flush=True)
    table = {}
    for kind, options in {"millrace": "&format=arrow", "victoria-metrics": ""}.items():
        with Server(kind) as server:
            workload.send(server, lanes)
            server.settle()
            download = functools.partial(exchange, server.port, request_bytes(EXPORT_ALL + options))
            samples, size = count_exported(server, EXPORT_ALL + options), download()
            cpu, runs = server.cpu_seconds(), 5
            table[kind] = {
                "Time, ms": median_ms(download, runs),
                "CPU, ms": (server.cpu_seconds() - cpu) / (runs + 1) * 1000,
                "Bytes a sample": size / samples,
            }
    return table


def main() -> None:
    events = {event.__name__: event for event in (convert, export)}
    if len(sys.argv) != 2 or sys.argv[1] not in events:
        raise SystemExit(__doc__ + "".join(f"\n{n:9}{e.__doc__}" for n, e in events.items()))
    print_table(events[sys.argv[1]]())


if __name__ == "__main__":
    main()
