#!/usr/bin/env python3
"""Moves another store into Millrace, at one size and at ten times as many scrapes.

Usage: bench/migration.py victoria-copy|prometheus-wal [HOSTS]
The store holds 72, and then 720, scrapes of HOSTS (28) hosts. The median of five rounds counts.
A copy from VictoriaMetrics takes turns with its two exports to a client that discards them. It is
checked with `millrace compare`, whose cost is shown too. The last line is the table as JSON.
"""

import sys

from harness import workload
from harness.commands import Finished, run_command
from harness.servers import Server, binary
from harness.tables import Row, median_row, print_table

ROUNDS = 5
SCRAPES = (72, 720)


def run_millrace(*arguments: str, must_say: str) -> Finished:
    finished = run_command([binary("millrace"), *arguments])
    if must_say not in finished.output:
        raise RuntimeError(f"expected {must_say!r}: {finished.output}")
    return finished


def import_into(target: Server, samples: int, *arguments: str) -> Row:
    said = f"In all: {samples} samples stored"
    command = run_millrace("import", f"--url={target.address}", *arguments, must_say=said)
    return {
        "The import, million samples a second": samples / 1e6 / command.seconds,
        "The command's CPU a sample, ns": command.cpu_seconds / samples * 1e9,
        "The server's CPU a sample, ns": target.cpu_seconds() / samples * 1e9,
        "The command's peak memory, MB": command.peak_mb,
    }


def copy_victoria(source: Server, fleet: workload.Fleet, samples: int) -> Row:
    url, millions = f"http://{source.address}", samples / 1e6
    start, end = f"start={fleet.start_ms // 1000}", f"end={fleet.end_ms // 1000}"
    form = [f"-d{start}", f"-d{end}", '-dmatch[]={__name__!=""}']
    cpu = [source.cpu_seconds()]
    export = run_command(["curl", "-fsS", "-o/dev/null", *form, f"{url}/api/v1/export"])
    cpu.append(source.cpu_seconds())
    native = run_command(["curl", "-fsS", "-o/dev/null", *form, f"{url}/api/v1/export/native"])
    times = [f"--{start}", f"--{end}"]
    with Server("millrace") as target:
        cpu.append(source.cpu_seconds())
        row = import_into(target, samples, f"--from={url}", *times)
        cpu.append(source.cpu_seconds())
        said = f"agree on {samples} samples"
        compare = run_millrace("compare", url, target.address, *times, must_say=said)
    seconds = millions / row["The import, million samples a second"]
    return {
        "The JSON export, million samples a second": millions / export.seconds,
        "The native export, million samples a second": millions / native.seconds,
        "The import's rate, % of the JSON export's": 100 * export.seconds / seconds,
        "The import's rate, % of the native export's": 100 * native.seconds / seconds,
        **row,
        "The source's CPU a sample in the import, ns": (cpu[3] - cpu[2]) / samples * 1e9,
        "The source's CPU a sample in the JSON export, ns": (cpu[1] - cpu[0]) / samples * 1e9,
        "`compare`, million samples a second": millions / compare.seconds,
        "`compare`, peak memory, MB": compare.peak_mb,
    }


def import_wal(source: Server, _: workload.Fleet, samples: int) -> Row:
    with Server("millrace") as target:
        return import_into(target, samples, str(source.data))


def measure(is_victoria: bool, fleet: workload.Fleet) -> Row:
    # VictoriaMetrics does not store NaN.
    values = (value for _, _, values in fleet.series() for value in values if value is not None)
    samples = sum(value == value or not is_victoria for value in values)
    with Server("victoria-metrics" if is_victoria else "prometheus") as source:
        workload.send(source, fleet.requests())
        source.settle()
        if is_victoria:
            source.flush()
        move = copy_victoria if is_victoria else import_wal
        rounds = [move(source, fleet, samples) for _ in range(ROUNDS)]
    return {"Samples": samples, **median_row(rounds)}


def main() -> None:
    name, hosts = "".join(sys.argv[1:2]), " ".join(sys.argv[2:]) or "28"
    if name not in ("victoria-copy", "prometheus-wal") or not hosts.isdigit():
        raise SystemExit(__doc__)
    fleets = {f"{scrapes} scrapes": workload.Fleet(int(hosts), scrapes) for scrapes in SCRAPES}
    print_table({title: measure(name == "victoria-copy", one) for title, one in fleets.items()})


if __name__ == "__main__":
    main()
