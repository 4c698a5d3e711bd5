#!/usr/bin/env python3
"""Measures the share of a write's CPU that only one thread at a time can do, flush included.

Usage: bench/cores.py

The WAL and the head take writes in groups, which grow when writes come faster than they are taken.
Two cores cannot decode that fast. So the second column starts the threads of 32 cores, sends 32
requests at once, and lets the commit threads run only when no other wants to.
"""

import itertools
import os
import pathlib
import re
import signal
from collections.abc import Callable

from harness import wire, workload
from harness.servers import Server
from harness.tables import Row, print_table
from harness.workload import Fleet, Lanes

CORES = 32
STEPS = {"wal": "the WAL", "apply": "the head", "series": "new series", "flush": "the flush"}


def metric(page: str, name: str) -> float:
    found = re.search(rf"^{re.escape(name)} (\S+)$", page, re.MULTILINE)
    if not found:
        raise LookupError(f"/metrics lacks {name}")
    return float(found[1])


def hold_back_commits(server: Server) -> None:
    for task in pathlib.Path(f"/proc/{server.process.pid}/task").iterdir():
        if (task / "comm").read_text().startswith("commit"):
            os.sched_setscheduler(int(task.name), os.SCHED_IDLE, os.sched_param(0))


def send_in_waves(server: Server, lanes: Lanes) -> None:
    connections = [server.connect() for _ in lanes]
    for wave in itertools.zip_longest(*lanes):
        sending = [(connection, body) for connection, body in zip(connections, wave) if body]
        server.process.send_signal(signal.SIGSTOP)  # A request fits into its socket's buffers.
        for connection, body in sending:
            connection.request("POST", "/api/v1/write", body, wire.V1_HEADERS)
        server.process.send_signal(signal.SIGCONT)
        for connection, _ in sending:
            reply = connection.getresponse()
            said = reply.read()
            if reply.status != 204:
                raise RuntimeError(f"a write got {reply.status}: {said[:200]!r}")


def shares(
    server: Server, fleet: Fleet, lanes: Lanes, send: Callable[[Server, Lanes], object]
) -> Row:
    before = server.cpu_seconds()
    send(server, lanes)
    server.flush()
    cpu = server.cpu_seconds() - before
    page = server.request("GET", "/metrics").body.decode()
    serial = {
        title: metric(page, f'millrace_serial_cpu_seconds_total{{step="{step}"}}') / cpu
        for step, title in STEPS.items()
    }
    total = sum(serial.values())
    syncs = metric(page, "millrace_wal_sync_duration_seconds_count")
    return {
        "CPU a sample with flush, ns": cpu / fleet.sample_count * 1e9,
        "Requests a sync": sum(map(len, lanes)) / syncs,
        **{f"Serial in {title}, %": 100 * share for title, share in serial.items()},
        "Serial in all, %": 100 * total,
        f"Projected: {CORES} cores ÷ one": 1 / (total + (1 - total) / CORES),
    }


def main() -> None:
    fleet = Fleet(hosts=56, scrapes=470)  # Nearly the whole life of a head.
    table = {}
    with Server("millrace") as server:
        table["Four connections"] = shares(server, fleet, fleet.requests(), workload.send)
    with Server("millrace", [f"--cpu.cores={CORES}"]) as server:
        hold_back_commits(server)
        lanes = fleet.requests_on(CORES)
        table[f"{CORES} requests at once"] = shares(server, fleet, lanes, send_in_waves)
    print_table(table)


if __name__ == "__main__":
    main()
