#!/usr/bin/env python3
"""Imports the same Prometheus blocks into Millrace and, with vmctl, into VictoriaMetrics.

Usage: bench/blocks.py [FOLDER]
Without a folder of blocks, it makes them from the samples of `race ingest`. VMCTL_BIN names vmctl.
"""

import json
import os
import pathlib
import sys
import tempfile

from harness import workload
from harness.commands import run_command
from harness.servers import Server, binary
from harness.tables import Row, print_table


def measure(kind: str, folder: str, samples: int) -> Row:
    """The time is the command's. The server's CPU counts until its background work is done."""
    with Server(kind) as server:
        server_cpu = server.cpu_seconds()
        command = run_command(import_command(server, folder))
        server.settle()
        return {
            "Time, s": command.seconds,
            "The command's CPU a sample, ns": command.cpu_seconds / samples * 1e9,
            "The server's CPU a sample, ns": (server.cpu_seconds() - server_cpu) / samples * 1e9,
            "The command's peak memory, MB": command.peak_mb,
            "The server's peak memory, MB": server.peak_memory / 1e6,
        }


def count_samples(folder: str) -> int:
    metas = pathlib.Path(folder).glob("*/meta.json")
    samples = sum(int(json.loads(path.read_text())["stats"]["numSamples"]) for path in metas)
    print(f"{folder}: {samples:,} samples", flush=True)
    return samples


def import_command(server: Server, folder: str) -> list[str]:
    url = f"http://{server.address}"
    if server.kind == "millrace":
        return [binary("millrace"), "import", f"--url={url}", folder]
    flags = ["-s", "--disable-progress-bar", f"--prom-concurrency={os.cpu_count()}"]
    return [binary("vmctl"), "prometheus", *flags, f"--vm-addr={url}", f"--prom-snapshot={folder}"]


def make_blocks(folder: str) -> str:
    with Server("millrace") as server:
        workload.send(server, workload.Fleet(hosts=56, scrapes=240).requests())
        url = f"--url=http://{server.address}"
        run_command([binary("millrace"), "export", url, "--format=blocks", f"--output={folder}"])
    return folder


def main() -> None:
    if sys.argv[2:] or not all(map(os.path.isdir, sys.argv[1:])):
        raise SystemExit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        folder = sys.argv[1] if sys.argv[1:] else make_blocks(scratch)
        samples = count_samples(folder)
        print_table({k: measure(k, folder, samples) for k in ("millrace", "victoria-metrics")})


if __name__ == "__main__":
    main()
