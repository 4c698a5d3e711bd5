#!/usr/bin/env python3
"""What rules cost. docs/performance.md describes the three cases.

Usage: bench/rules.py [--small] many|month|backfill
--small only shows that a case works.
"""

import argparse
import json
import math
import pathlib
import random
import signal
import tempfile
import time
from collections.abc import Iterable, Iterator
from typing import Any

from harness import wire, workload
from harness.commands import run_command
from harness.servers import Server, binary
from harness.tables import Row, Table, print_table

MINUTE_MS, DAY_MS = 60_000, 86_400_000
Group = dict[str, Any]

RECORDED = [
    "sum by (instance) (rate({counter}{{{some}}}[5m]))",
    "rate({counter}{{{one}}}[2m])",
    "sum by (datacenter, env) (increase({counter}{{{most}}}[5m]))",
    "max by (instance) (max_over_time({gauge}{{{some}}}[5m]))",
    "avg by (env) ({gauge}{{{most}}})",
    "{gauge}{{{one}}} / on (instance) group_left () node_memory_MemTotal_bytes{{{one}}}",
    "histogram_quantile({share}, sum by (le) "
    "(rate(prometheus_http_request_duration_seconds_bucket{{{one}}}[5m])))",
]
ALERTING = [
    "rate({counter}{{{some}}}[5m]) > 1e6 * {share}",
    "predict_linear({gauge}{{{some}}}[5m], 3600 * {share}) < 0",
    "absent({gauge}{{{one}}}) or changes({gauge}{{{one}}}[5m]) > 20 * {share}",
]


def ruler(kind: str) -> Server:
    """Its rule file is empty until load_rules()."""
    server = Server(kind)
    server.config = f"global: {{rule_query_offset: 30s}}\nrule_files: [{server.home}/rules.yml]\n"
    (server.home / "rules.yml").write_text("groups: []")
    if kind == "millrace":
        (server.home / "millrace.yml").write_text(server.config)
        server.flags = [f"--config.file={server.home}/millrace.yml"]
    return server


def load_rules(server: Server, groups: list[Group]) -> None:
    (server.home / "rules.yml").write_text(json.dumps({"groups": groups}))
    server.process.send_signal(signal.SIGHUP)


def total(server: Server, name: str) -> float:
    """Of one of the server's own metrics, named without the server's prefix."""
    lines = server.request("GET", "/metrics").body.decode().splitlines()
    wanted = f"{server.kind}_{name}"
    return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(wanted))


def await_evaluations(server: Server, count: float, pause_s: float) -> float:
    deadline = time.monotonic() + 120
    while (made := total(server, "rule_evaluations_total")) < count:
        if time.monotonic() > deadline:
            raise RuntimeError(f"{server.kind} does not evaluate: {server.log()[-1000:]}")
        time.sleep(pause_s)
    return made


def varied_rules(count: int, hosts: int) -> list[Group]:
    names = sorted({labels["__name__"] for labels, _ in workload.recording()})
    counters = [name for name in names if name.endswith("_total")]
    gauges = [name for name in names if not name.endswith(("_total", "_bucket", "_sum", "_count"))]
    chance, shapes = random.Random(1), RECORDED + ALERTING
    rules: dict[str, dict[str, Any]] = {}
    while (number := len(rules)) < count:
        shape = shapes[number % len(shapes)]
        expression = shape.format(
            counter=chance.choice(counters),
            gauge=chance.choice(gauges),
            one=f'instance="host-{chance.randrange(hosts):05d}.example.net:9100"',
            some=f'datacenter="dc-{chance.randrange(5)}"',
            most=f'datacenter!="dc-{chance.randrange(5)}"',
            share=chance.randrange(500, 1000) / 1000,
        )
        summary = "{{ $labels.instance }} is at {{ $value | humanize }}"
        alert = {"alert": f"Alert{number}", "for": "5m", "annotations": {"summary": summary}}
        own = alert if shape in ALERTING else {"record": f"rule:{number}"}
        rules.setdefault(expression, {"expr": expression, **own})
    listed = list(rules.values())
    return [
        {"name": f"group-{at}", "interval": "15s", "rules": listed[at : at + 20]}
        for at in range(0, count, 20)
    ]


def measure_many(kind: str, hosts: int, count: int, rounds: int) -> Row:
    """The fleet's first six minutes are history, and the rest arrives while the rules run."""
    history, live = 24, rounds + 3
    fleet = workload.Fleet(hosts, history + live)
    now_ms = int(time.time() * 1000)
    shift = now_ms - (fleet.start_ms + history * workload.INTERVAL_MS)
    fleet.times = {key: [t + shift for t in times] for key, times in fleet.times.items()}
    pending = sorted(
        (
            now_ms + ((at + 1) / len(lane) * fleet.scrapes + 1 - history) * workload.INTERVAL_MS,
            n,
            body,
        )
        for n, lane in enumerate(fleet.requests())
        for at, body in enumerate(lane)
    )[::-1]

    def send_for(server: Server, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (due := bool(pending) and pending[-1][0] <= time.time() * 1000) or (
            time.monotonic() < deadline
        ):
            if due:
                workload.send(server, [[pending.pop()[2]]])
            else:
                time.sleep(0.05)

    with ruler(kind) as server:
        send_for(server, 0)
        load_rules(server, varied_rules(count, hosts))
        await_evaluations(server, 1, 0.5)
        send_for(server, 16)
        evaluations, cpu = total(server, "rule_evaluations_total"), server.cpu_seconds()
        send_for(server, 15 * rounds)
        cpu = server.cpu_seconds() - cpu
        evaluations = total(server, "rule_evaluations_total") - evaluations
        missed = "missed_intervals" if kind == "millrace" else "iterations_missed"
        series = server.api("query", query='count({__name__=~"rule:.+"})')["data"]["result"]
        print(f"{kind} records {series[0]['value'][1]} series", flush=True)
        return {
            "CPU a round of the rules, ms": cpu / evaluations * count * 1000,
            "Missed intervals": total(server, f"rule_group_{missed}_total"),
            "Failed evaluations": total(server, "rule_evaluation_failures_total"),
            "Peak memory, MB": server.peak_memory / 2**20,
        }


class Uptimes:
    """Series `up`, scraped each minute until now. Each is down for a few scrapes a day."""

    def __init__(self, count: int, days: int) -> None:
        self.count, self.days = count, days
        self.end_ms = int(time.time()) // 60 * MINUTE_MS
        self.first_ms = self.end_ms - days * DAY_MS + 7000

    def downs(self, series: int, day: int) -> set[int]:
        return {(series * 31 + day * 577 + i) % 1440 for i in range((series + day) % 5)}

    def _lane(self, lane: int) -> Iterator[bytes]:
        for day in range(self.days):
            times = [self.first_ms + day * DAY_MS + i * MINUTE_MS for i in range(1440)]
            all_up = wire.samples_field((t, 1.0) for t in times)
            size, entries = len(all_up) // 1440, []
            for series in range(lane, self.count, 2):
                samples = bytearray(all_up)
                for scrape in self.downs(series, day):
                    samples[scrape * size + 3 : scrape * size + 11] = bytes(8)
                labels = {"__name__": "up", "instance": str(series), "job": f"job-{series % 5}"}
                entries.append(wire.nested(1, wire.labels_field(labels) + samples))
            for at in range(0, len(entries), 50):
                yield wire.compress(b"".join(entries[at : at + 50]))

    def store_in(self, server: Server) -> None:
        workload.send(server, [self._lane(0), self._lane(1)])
        server.settle()
        server.flush()

    def count_wrong(self, answers: Iterable[tuple[dict[str, str], list[Any]]]) -> int:
        """Of the series of avg_over_time(up[30d]). A missing one is wrong."""
        right = 0
        for labels, (seconds, value) in answers:
            after = (round(seconds * 1000) - self.first_ms) // MINUTE_MS + 1
            window = range(max(after - 30 * 1440, 0), min(after, self.days * 1440))
            series = int(labels["instance"])
            down = sum(
                d * 1440 + i in window for d in range(self.days) for i in self.downs(series, d)
            )
            right += math.isclose(float(value), 1 - down / len(window), rel_tol=1e-12)
        return self.count - right


def measure_month(count: int, evaluations: int) -> Table:
    uptimes, expression = Uptimes(count, 31), "avg_over_time(up[30d])"
    table: Table = {}
    with ruler("millrace") as server:
        uptimes.store_in(server)
        rule = {"record": "availability", "expr": expression}
        load_rules(server, [{"name": "month", "interval": "2s", "rules": [rule]}])
        first, cpu = await_evaluations(server, 2, 0.5), server.cpu_seconds()
        time.sleep(2 * evaluations)
        cpu = (server.cpu_seconds() - cpu) / (total(server, "rule_evaluations_total") - first)
        result = server.api("query", query="availability[5m]")["data"]["result"]
        wrong = uptimes.count_wrong((one["metric"], one["values"][-1]) for one in result)
        table[server.kind] = {"CPU an evaluation, ms": cpu * 1000, "Wrong series": wrong}
    with Server("victoria-metrics", ["-search.disableCache=false"]) as server:
        uptimes.store_in(server)
        time.sleep(10)  # It keeps emptying its cache for a while after old samples have come.
        for minute in range(-evaluations - 2, 0):
            if minute == -evaluations:
                cpu = server.cpu_seconds()
            answer = server.api("query", query=expression, time=uptimes.end_ms / 1000 + 60 * minute)
        cpu = (server.cpu_seconds() - cpu) / evaluations
        wrong = uptimes.count_wrong(
            (one["metric"], one["value"]) for one in answer["data"]["result"]
        )
        table[server.kind] = {"CPU an evaluation, ms": cpu * 1000, "Wrong series": wrong}
    return table


def measure_backfill(count: int, days: int, peer_days: int) -> Table:
    uptimes = Uptimes(count, days)
    end = uptimes.end_ms // 1000 - 300
    rule = {"record": "job:up:avg5m", "expr": "avg by (job) (avg_over_time(up[5m]))"}
    with Server("millrace") as server, tempfile.TemporaryDirectory() as folder:
        uptimes.store_in(server)
        file = server.home / "new.yml"
        file.write_text(json.dumps({"groups": [{"name": "g", "interval": "1m", "rules": [rule]}]}))

        def measure(command: list[str], span_days: int) -> Row:
            span = [f"--start={end - span_days * 86400}", f"--end={end}"]
            cpu = server.cpu_seconds()
            run = run_command([*command, f"--url=http://{server.address}", *span, str(file)])
            cpu = server.cpu_seconds() - cpu + run.cpu_seconds
            return {
                "Time for a day of history, ms": run.seconds / span_days * 1000,
                "CPU for a day of history, ms": cpu / span_days * 1000,
            }

        beside = pathlib.Path(binary("prometheus")).with_name("promtool")
        promtool = [str(beside), "tsdb", "create-blocks-from", "rules"]
        theirs = measure([*promtool, f"--output-dir={folder}"], peer_days)
        ours = measure([binary("millrace"), "rules", "backfill"], days)
        query = f"min(count_over_time(job:up:avg5m[{days + 1}d]))"
        [found] = server.api("query", query=query)["data"]["result"]
        if float(found["value"][1]) < days * 1440 - 10:
            raise RuntimeError(f"the backfill has made only {found['value'][1]} steps")
    return {"millrace": ours, "promtool": theirs}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--small", action="store_true")
    parser.add_argument("case", choices=["many", "month", "backfill"])
    arguments = parser.parse_args()
    if arguments.case == "many":
        size = (2, 40, 1) if arguments.small else (56, 5000, 3)
        print_table({kind: measure_many(kind, *size) for kind in ("millrace", "prometheus")})
    elif arguments.case == "month":
        print_table(measure_month(*((6, 3) if arguments.small else (1000, 20))))
    else:
        print_table(measure_backfill(*((6, 2, 1) if arguments.small else (100, 365, 30))))


if __name__ == "__main__":
    main()
