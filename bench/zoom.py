#!/usr/bin/env python3
"""Zooms the web UI from a year to an hour and back, in Chromium, on the data of `race year`."""

import argparse
import datetime
import json
import subprocess

from harness import workload
from harness.long_workloads import DAY_MS, Year
from harness.servers import ROOT, Server
from harness.tables import Table, print_table

GRAPHS = {
    "CPU by mode": "sum by (mode) (rate(node_cpu_seconds_total[5m]))",
    "Load, with its extremes": "node_load1",
    "Latency as a heat map": "sum by (le) (rate(http_request_duration_seconds_bucket[5m]))",
}
ROUNDS = 5


def period(hours: int, end_ms: int) -> str:
    end = datetime.datetime.fromtimestamp(end_ms // 1000, datetime.timezone.utc)
    return f"{hours}h@{end:%Y-%m-%dT%H:%M:%SZ}"


def redraws_ms(server: Server, expression: str, periods: list[str]) -> list[float]:
    script = ["run", "--silent", "time-zoom", "--", f"http://{server.address}/", expression]
    said = subprocess.check_output([str(ROOT / "scripts/ui-npm"), *script, *periods])
    return list(map(float, json.loads(said)))


def measure(server: Server, past: Year) -> Table:
    """Each round goes in at a place of its own, so only the way back can use the result cache."""
    whole = period(24 * past.days, past.end_ms)
    periods, directions = [whole], ["The first graph, ms"]
    for place in range(ROUNDS):
        end_ms = past.end_ms - place * past.days * DAY_MS // (ROUNDS + 1)
        month, day, hour = (period(hours, end_ms) for hours in (2 * past.days, 24, 1))
        periods += [month, day, hour, day, month, whole]
        directions += ["Slowest zoom in, ms"] * 3 + ["Slowest zoom out, ms"] * 3
    table: Table = {direction: {} for direction in directions}
    for name, expression in GRAPHS.items():
        for direction, took in zip(directions, redraws_ms(server, expression, periods)):
            table[direction][name] = max(took, table[direction].get(name, 0))
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=365, help="a shorter history")
    days = parser.parse_args().days
    if days < 1:
        parser.error("--days takes 1 or more")
    past = Year(days)
    with Server("millrace") as server:
        workload.send(server, past.requests())
        server.settle()
        server.restart_on_long_term_form()
        server.settle()
        print_table(measure(server, past))


if __name__ == "__main__":
    main()
