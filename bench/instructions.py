#!/usr/bin/env python3
"""Counts the server's instructions under Valgrind, and fails if a count has left its record.

Unlike a time, a count does not depend on the machine's load. The record holds for the release
preset on Debian 12 and x86-64 with AVX2. After a change that is meant, run it with --record.
"""

import argparse
import json
import pathlib
import random
import subprocess
import time
import urllib.parse
from collections.abc import Callable

from harness import wire, workload
from harness.dashboard import DASHBOARD, ask_range
from harness.long_races import PANELS
from harness.long_workloads import DAY_MS
from harness.servers import Server

RECORD = pathlib.Path(__file__).with_suffix(".json")
TOLERANCE = 0.1
# Valgrind has 128 GiB of addresses, and the server reserves fewer under a limit.
ADDRESS_LIMIT = 64 << 30


class CountedServer(Server):
    def __init__(self) -> None:
        super().__init__("millrace")
        self.dumps = 0
        self.launcher = [
            *("prlimit", f"--as={ADDRESS_LIMIT}", "valgrind", "--quiet", "--tool=callgrind"),
            f"--callgrind-out-file={self.home}/counts",
            f"--vgdb-prefix={self.home}/vgdb",
        ]

    def _dump(self) -> int:
        """The instructions since the last call."""
        command = ["vgdb", f"--vgdb-prefix={self.home}/vgdb", f"--pid={self.process.pid}", "dump"]
        subprocess.run(command, check=True, capture_output=True, timeout=120)
        self.dumps += 1
        lines = (self.home / f"counts.{self.dumps}").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("totals:"))

    def count(self, work: Callable[[], object]) -> int:
        self._dump()
        work()
        return self._dump()


def recent_counts() -> dict[str, int]:
    fleet = workload.Fleet(hosts=8, scrapes=60)
    bodies = [body for lane in fleet.requests() for body in lane]

    def ask_dashboard(server: Server) -> None:
        for shift in range(3):
            for query in DASHBOARD.values():
                ask_range(server, query, fleet.start_ms + shift, fleet.end_ms + shift)

    with CountedServer() as server:
        return {
            "ingest": server.count(lambda: workload.send(server, [bodies])),
            "dashboard": server.count(lambda: ask_dashboard(server)),
        }


def year_count() -> int:
    """Two counters that are scraped each minute."""
    end = int(time.time()) * 1000 // (256 * DAY_MS) * 256 * DAY_MS  # Spans lie the same each time.
    start, chance = end - 360 * DAY_MS, random.Random(1)
    totals = {"user": 0, "system": 0}
    server = CountedServer()
    launcher, server.launcher = server.launcher, []
    with server:
        for day in range(start, end, DAY_MS):
            for mode in totals:
                samples = []
                for at in range(day, day + DAY_MS, 60_000):
                    totals[mode] += chance.randrange(1000)
                    samples.append((at, totals[mode] / 100))
                labels = {"__name__": "node_cpu_seconds_total", "mode": mode}
                if server.write([wire.Series(labels, samples)]).status != 204:
                    raise RuntimeError("a write was refused")
        server.launcher = launcher
        server.restart_on_long_term_form()

        def ask(hours: int) -> bytes:
            span = {"start": start // 1000 + hours * 3600, "end": end // 1000, "step": "12h"}
            form = urllib.parse.urlencode({"query": PANELS["CPU"], "nocache": 1, **span})
            body = server.request("GET", f"/api/v1/query_range?{form}").body
            if b'"values"' not in body:
                raise RuntimeError("the year's query has no answer")
            return body

        ask(0)
        server.settle()
        # The server's periodic work adds to a count, so the least of several is taken.
        return min(server.count(lambda: [ask(hours) for hours in range(1, 21)]) for _ in range(4))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true", help=f"rewrite {RECORD.name}")
    is_recording = parser.parse_args().record
    counts = {**recent_counts(), "year": year_count()}
    if is_recording:
        RECORD.write_text(json.dumps(counts, indent=2) + "\n")
    recorded = json.loads(RECORD.read_text())
    for name, count in counts.items():
        print(f"{name:10}{count:15,}  {count / recorded[name]:.2f} of the record")
    if any(abs(count / recorded[name] - 1) > TOLERANCE for name, count in counts.items()):
        raise SystemExit(
            f"A count differs by over {TOLERANCE:.0%}. If that is meant, use --record."
        )


if __name__ == "__main__":
    main()
