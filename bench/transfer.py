#!/usr/bin/env python3
"""Exports and imports a store, and one with ten times its samples, and compares time and memory.

Usage: bench/transfer.py [PARTS] [FORMAT ...] [--SERVER-FLAG ...]
The stores hold the same series, over ten times the span: PARTS (1) half millions of samples, and
ten times that. Memory rises until the head and the caches are full; to see past that, give the
servers small ones and the stores more parts. The last line is the table as JSON.
"""

import json
import re
import shutil
import sys
from typing import NamedTuple

from harness import workload
from harness.commands import peak_resident_mb, run_command
from harness.servers import Server, binary
from harness.tables import Table, print_table

FORMATS = ("arrow", "csv", "openmetrics", "blocks")
SAMPLES_IN_A_PART = 500_000
PART_MS = 10_000_000
FIRST_PART = 170_000  # Of the parts since 1970.


class Cost(NamedTuple):
    seconds: float
    server_mb: float
    command_mb: float


Costs = dict[str, Cost]


def one_part() -> tuple[bytes, int]:
    """Prometheus text in which @@ stands for the part's number, and the count of its samples."""
    series = list(workload.Fleet(hosts=1).series())
    scrapes = min(SAMPLES_IN_A_PART // len(series), PART_MS // workload.INTERVAL_MS)
    lines = []
    for labels, _, values in series:
        pairs = ",".join(f"{name}={json.dumps(text)}" for name, text in labels.items())
        lines += [
            f"{{{pairs}}} {value} @@{scrape * workload.INTERVAL_MS:07d}\n"
            for scrape, value in enumerate(values[:scrapes])
            if value is not None
        ]
    return "".join(lines).encode(), len(lines)


def run(server: Server, *arguments: object) -> tuple[Cost, str]:
    done = run_command([binary("millrace"), *map(str, arguments), f"--url={server.address}"])
    return Cost(done.seconds, peak_resident_mb(server.process.pid), done.peak_mb), done.output


def measure(formats: list[str], flags: list[str], part: bytes, samples: int, parts: int) -> Costs:
    costs = {}
    with Server("millrace", flags) as source:
        for number in range(FIRST_PART, FIRST_PART + parts):
            reply = source.request("POST", "/api/v1/import", part.replace(b"@@", b"%d" % number))
            if reply.status != 200:
                raise RuntimeError(f"the seed was refused: {reply.body[:300]!r}")
        source.request("POST", "/api/v1/admin/tsdb/snapshot")
        for name in formats:
            source.stop()
            source.start()
            path = source.home / f"export-{name}"
            exporting = ["export", f"--format={name}", "-o"]
            if name != "blocks":  # Timed without the disk, and in a server that has just started.
                costs[f"Export of {name}"], _ = run(source, *exporting, "/dev/null")
            costs.setdefault(f"Export of {name}", run(source, *exporting, path)[0])
            named = [] if name == "blocks" else [f"--format={name}"]
            with Server("millrace", flags) as target:
                costs[f"Import of {name}"], said = run(target, "import", *named, path)
            shutil.rmtree(path) if path.is_dir() else path.unlink()
            if not re.search(f": {samples * parts} (samples )?stored", said):
                raise RuntimeError(f"expected {samples * parts} samples: {said}")
    return costs


def main() -> None:
    arguments = sys.argv[1:]
    few = int(arguments.pop(0)) if arguments and arguments[0].isdigit() else 1
    flags = [argument for argument in arguments if argument.startswith("-")]
    formats = [argument for argument in arguments if argument not in flags] or list(FORMATS)
    part, samples = one_part()
    small, large = (measure(formats, flags, part, samples, parts) for parts in (few, few * 10))
    samples *= few
    print(f"{samples:,} samples, then {samples * 10:,}")
    table: Table = {}
    for name, one in small.items():
        ten = large[name]
        figures = {
            "Million samples a second": samples * 10 / ten.seconds / 1e6,
            "Growth of the time": ten.seconds / one.seconds,
            "The server's MB, small store": one.server_mb,
            "The server's MB, large": ten.server_mb,
            "The command's MB, small store": one.command_mb,
            "The command's MB, large": ten.command_mb,
        }
        for title, figure in figures.items():
            table.setdefault(title, {})[name] = figure
    print_table(table)


if __name__ == "__main__":
    main()
