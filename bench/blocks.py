"""Imports the same Prometheus blocks into Millrace and, with vmctl, into VictoriaMetrics.

Usage: python3 bench/blocks.py make DIR [HOSTS]   Writes an hour of the recording as blocks.
       python3 bench/blocks.py race DIR           Imports the blocks in DIR into each store.
       python3 bench/blocks.py scale DIR...       Imports each DIR into Millrace, and exports it.
Lower is better in every row. VMCTL_BIN names vmctl.
"""

import json
import os
import pathlib
import re
import subprocess
import sys
import tempfile
import time

from harness import workload
from harness.servers import Server, binary

Row = dict[str, float]


def peak_memory(pid: int) -> int:
    """Zero once the process has ended."""
    status = pathlib.Path(f"/proc/{pid}/status").read_text()
    found = re.search(r"VmHWM:\s*(\d+)", status)
    return int(found[1]) * 1024 if found else 0


def run(server: Server, command: list[str], samples: int) -> Row:
    """The time is the command's. The server's CPU counts until its background work is done."""
    server_cpu, before, memory = server.cpu_seconds(), os.times(), 0
    with tempfile.TemporaryFile() as log:
        began = time.monotonic()
        process = subprocess.Popen(command, stdout=log, stderr=log)
        while process.poll() is None:
            memory = max(memory, peak_memory(process.pid))
            time.sleep(0.005)
        seconds = time.monotonic() - began
        if process.returncode != 0:
            log.seek(0)
            raise SystemExit(f"{command[0]} failed: {log.read()[-1000:]!r}")
    after = os.times()
    cpu = after.children_user + after.children_system
    cpu -= before.children_user + before.children_system
    server.settle()
    return {
        "seconds": seconds,
        "command CPU, ns/sample": cpu / samples * 1e9,
        "server CPU, ns/sample": (server.cpu_seconds() - server_cpu) / samples * 1e9,
        "command memory, MB": memory / 2**20,
        "server memory, MB": server.peak_memory / 2**20,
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


def export_command(server: Server, folder: str) -> list[str]:
    url = f"--url=http://{server.address}"
    return [binary("millrace"), "export", url, "--format=blocks", f"--output={folder}"]


def make(folder: str, hosts: int) -> None:
    with Server("millrace") as server:
        workload.send(server, workload.Fleet(hosts, scrapes=240).requests())
        subprocess.run(export_command(server, folder), check=True)


def race(folder: str) -> dict[str, Row]:
    samples, table = count_samples(folder), {}
    for kind in ("millrace", "victoria-metrics"):
        with Server(kind) as server:
            table[kind] = run(server, import_command(server, folder), samples)
    return table


def scale(folders: list[str]) -> dict[str, Row]:
    table = {}
    for folder in folders:
        samples = count_samples(folder)
        with Server("millrace") as server, tempfile.TemporaryDirectory() as out:
            table[f"import {samples:,}"] = run(server, import_command(server, folder), samples)
            table[f"export {samples:,}"] = run(server, export_command(server, out), samples)
    return table


def main() -> None:
    match sys.argv[1:]:
        case ["make", folder, *hosts]:
            return make(folder, int(hosts[0]) if hosts else 56)
        case ["race", folder]:
            table = race(folder)
        case ["scale", *folders] if folders:
            table = scale(folders)
        case _:
            raise SystemExit(__doc__)
    print(" " * 24 + "".join(f"{column:>20}" for column in table))
    for name in next(iter(table.values())):
        print(f"{name:24}" + "".join(f"{row[name]:20,.3f}" for row in table.values()))


if __name__ == "__main__":
    main()
