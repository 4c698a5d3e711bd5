#!/usr/bin/env python3
"""Runs a C++ benchmark that needs no server, and prints a table.

Usage: bench/in_process.py EVENT
"""

import subprocess
import sys
import tempfile

from harness.tables import Table, print_table
from harness.timing import PROGRAMS, median_reports


def decode() -> Table:
    """A write of 10,000 series with 60,000 labels, against libprotobuf."""
    reports = median_reports("decode_bench")
    contestants = {"millrace": "DecodeWithMillrace", "libprotobuf, arena": "DecodeWithLibprotobuf"}
    return {
        title: {"Time, µs": reports[name]["real_time"], "Allocations": reports[name]["allocations"]}
        for title, name in contestants.items()
    }


def tables() -> Table:
    """That write to an Arrow table a metric, against libprotobuf feeding the same builders."""
    reports = median_reports("arrow_bench", "ToTables")
    contestants = {
        "millrace": "ToTables",
        "libprotobuf": "ToTablesWithLibprotobuf",
        "libprotobuf, arena": "ToTablesWithLibprotobufArena",
    }
    return {title: {"Time, µs": reports[name]["real_time"]} for title, name in contestants.items()}


def thirty_days() -> Table:
    """A month on a simulated clock, summed up for four partitions of four days."""
    with tempfile.TemporaryDirectory() as folder:
        output = subprocess.check_output([PROGRAMS / "month_bench", folder], text=True)
    days = [list(map(float, line.split())) for line in output.splitlines()[1:]]
    table = {}
    for first in (3, 7, 15, 27):
        _, memory, median, worst, blocks, kept, written = zip(*days[first - 1 : first + 3])
        table[f"Days {first} to {first + 3}"] = {
            "Peak memory, MB": max(memory),
            "The last hour: the slowest day's median, ms": max(median),
            "The last hour: the slowest read, ms": max(worst),
            "Blocks": blocks[-1],
            "Kept, MB": kept[-1],
            "Bytes written ÷ kept": written[-1],
        }
    return table


def main() -> None:
    events = {"decode": decode, "tables": tables, "thirty-days": thirty_days}
    if len(sys.argv) != 2 or sys.argv[1] not in events:
        raise SystemExit(__doc__ + "".join(f"\n{n:13}{e.__doc__}" for n, e in events.items()))
    print_table(events[sys.argv[1]]())


if __name__ == "__main__":
    main()
