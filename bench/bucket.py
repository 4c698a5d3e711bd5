#!/usr/bin/env python3
"""History in MinIO, behind a proxy that adds 30 ms to each request. With THANOS_BIN, against
Thanos's Store Gateway and Query on the same server."""

import argparse
import contextlib
import json
import math
import os
import pathlib
import shutil
import statistics
import tempfile
import time
import urllib.parse
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from harness import workload
from harness.bucket_data import Prepared, last_midnight_ms, server_on, wait_until_shipped
from harness.long_races import PANELS, TOTALS
from harness.long_workloads import DAY_MS, SCRAPES_A_DAY, Age, Year
from harness.servers import Server
from harness.slow_s3 import Request, SlowProxy, bucket_flag, minio, round_trips
from harness.tables import Row, Table, print_table
from harness.thanos import Querier, StoreGateway
from harness.timing import median_ms

PARTS = ("reads", "thanos", "starts", "writes")
DELAY_SECONDS = 0.030
FLUSHES_A_DAY, SCRUB_REQUESTS_A_DAY = 12, 480
ONE_HOST = 'sum(last_over_time(m{instance="host-7.example.net:9100"}[2d]))'


class Answer(NamedTuple):
    ms: float
    total: float  # Of all its values.


def range_query(query: str, end_ms: int, days: int, step: str = "12h") -> str:
    span = {"start": (end_ms - days * DAY_MS) // 1000, "end": end_ms // 1000, "step": step}
    return f"query_range?{urllib.parse.urlencode({'query': query, **span})}"


def seven_queries(end_ms: int, days: int) -> dict[str, str]:
    """Those of `race year`."""
    return {name: range_query(query, end_ms, days) for name, query in PANELS.items()} | {
        name: f"query?{urllib.parse.urlencode({'query': query % days, 'time': end_ms // 1000})}"
        for name, query in TOTALS.items()
    }


def fetch(server: Server, target: str) -> bytes:
    status, body, _ = server.request("GET", f"/api/v1/{target}&nocache=1")
    if status != 200:
        raise RuntimeError(f"{server.kind} answered {target} with {body[:300]!r}")
    return body


def ask(server: Server, target: str) -> Answer:
    began = time.perf_counter()
    body = fetch(server, target)
    ms = (time.perf_counter() - began) * 1000
    result = json.loads(body)["data"]["result"]
    return Answer(ms, sum(float(v) for s in result for _, v in s.get("values") or [s["value"]]))


def matches(answer: Answer, expected: float, tolerance: float) -> bool:
    return math.isclose(answer.total, expected, rel_tol=tolerance)


def cold_row(times: dict[str, float], reads: Iterable[list[Request]]) -> Row:
    """`reads` has the requests of each of the five panels."""
    row = {f"Cold: {name}, ms": ms for name, ms in times.items()}
    if len(times) == len(PANELS) + len(TOTALS):
        row["Cold: geometric mean of the seven, ms"] = statistics.geometric_mean(times.values())
    trips, requests, sizes = zip(
        *((round_trips(one), len(one), sum(r.reply_bytes for r in one)) for one in reads)
    )
    return row | {
        "Cold panel: most round trips": max(trips),
        "Cold panel: most requests": max(requests),
        "Cold panel: most MB": max(sizes) / 1e6,
    }


def warm_ms(server: Server, queries: dict[str, str]) -> float:
    return statistics.geometric_mean(
        median_ms(lambda: fetch(server, target), runs=15) for target in queries.values()
    )


def millrace_reads(
    flag: str, proxy: SlowProxy, queries: dict[str, str], expected: dict[str, float], local: Server
) -> Row:
    """Each cold query follows a start without cache/. Only the shipper's own puts are left out."""
    times, reads = {}, []
    with Server("millrace", [flag]) as server:
        for name, target in queries.items():
            runs = []
            for _ in range(3):
                server.stop()
                shutil.rmtree(server.data / "cache", ignore_errors=True)
                server.start()
                proxy.take()
                runs.append(ask(server, target))
                if name in PANELS:
                    reads.append([r for r in proxy.take() if b"/blocks" in r.line])
                if not matches(runs[-1], expected[name], 1e-9):
                    raise RuntimeError(f"{name} is {runs[-1].total}, not {expected[name]}")
            times[name] = statistics.median(run.ms for run in runs)
        pairs = [(warm_ms(server, queries), warm_ms(local, queries)) for _ in range(3)]
        server.stop()
    warm, of_local = (statistics.median(pair[side] for pair in pairs) for side in (0, 1))
    return cold_row(times, reads) | {
        "Warm: geometric mean of the seven, ms": warm,
        "The same from local blocks, ms": of_local,
        "Warm ÷ local": warm / of_local,
    }


def thanos_reads(
    flag: str, proxy: SlowProxy, queries: dict[str, str], expected: dict[str, float], extra: str
) -> Row:
    """The gateway keeps its index headers on disk, and loses the rest before each query. An answer
    that is off by more than 1% gets no time."""
    times, reads = {}, []
    gateway = StoreGateway([flag])
    with gateway:
        for name, target in queries.items():
            gateway.stop()
            gateway.start()
            with Querier(gateway.grpc_address) as querier:
                while not querier.api("stores")["data"].get("store"):
                    time.sleep(0.05)
                proxy.take()
                answer = ask(querier, target + extra)
            if name in PANELS:
                reads.append(proxy.take())
            if matches(answer, expected[name], 0.01):
                times[name] = answer.ms
            else:
                print(f"Thanos{extra}: {name} is {answer.total}, not {expected[name]}")
    return cold_row(times, reads)


def first_answer(flag: str, proxy: SlowProxy, title: str, target: str, expected: float) -> Row:
    proxy.take()
    began = time.perf_counter()
    with Server("millrace", [flag]) as server:
        answer = ask(server, target)
        ms, requests = (time.perf_counter() - began) * 1000, proxy.take()
        server.stop()
    if not matches(answer, expected, 1e-9):
        raise RuntimeError(f"the first answer of {title} is {answer.total}, not {expected}")
    return {
        f"Empty folder to first answer, {title}: round trips": round_trips(requests),
        f"Empty folder to first answer, {title}: ms": ms,
    }


def ingest_cpu(lanes: workload.Lanes, *flags: str) -> float:
    """With a flush, and until the bucket has all of it."""
    with Server("millrace", flags) as server:
        cpu = server.cpu_seconds()
        workload.send(server, lanes)
        server.request("POST", "/api/v1/admin/tsdb/snapshot")
        server.process.terminate()  # A stop ships what is left, without waiting for its time.
        os.waitid(os.P_PID, server.process.pid, os.WEXITED | os.WNOWAIT)
        return server.cpu_seconds() - cpu


def requests_a_day(lanes: workload.Lanes, scrapes: int, flag: str, proxy: SlowProxy) -> float:
    """Time runs 15 times faster: a scrape and a shipment each second. Flushes are counted apart,
    and the scrub by its budget."""

    def paced(lane: list[bytes], seconds: int) -> Iterator[bytes]:
        began, count = time.monotonic(), len(lane) * seconds // scrapes
        for number, body in enumerate(lane[:count]):
            time.sleep(max(0, began + number * seconds / count - time.monotonic()))
            yield body

    def counted() -> int:
        return sum(not request.line.startswith(b"DELETE") for request in proxy.take())

    with Server("millrace", [flag, "--objstore.ship-interval=1s"]) as server:
        # What is asked at a start, or at the daily sweep, would count hundreds of times below.
        at_start: list[Request] = []
        while not any(b"list-type" in r.line and b"manifests" in r.line for r in at_start):
            time.sleep(1)
            at_start += proxy.take()
        time.sleep(2)
        once_a_day = len(at_start) + counted()
        began = time.monotonic()
        workload.send(server, [paced(lane, min(scrapes, 20)) for lane in lanes])
        each_interval = counted() / (time.monotonic() - began)
        workload.send(server, lanes)
        wait_until_shipped(server)
        proxy.take()
        began = time.monotonic()
        server.request("POST", "/api/v1/admin/tsdb/snapshot")
        wait_until_shipped(server)
        each_flush = max(0, counted() - each_interval * (time.monotonic() - began))
    steady = each_interval * SCRAPES_A_DAY + each_flush * FLUSHES_A_DAY
    return round(steady + once_a_day + SCRUB_REQUESTS_A_DAY)


def writes(series: int, scrapes: int) -> Row:
    lanes = workload.Fleet(max(1, round(series / len(workload.recording()))), scrapes).requests()
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        with minio(folder) as port, SlowProxy(port, DELAY_SECONDS) as proxy:
            flags = [bucket_flag(folder, proxy.port, f"writes-{run}") for run in range(8)]
            ratios = [ingest_cpu(lanes, flag) / ingest_cpu(lanes) for flag in flags[1:]]
            return {
                "Requests a day": requests_a_day(lanes, scrapes, flags[0], proxy),
                "Ingest CPU with the bucket ÷ without": statistics.median(ratios),
            }


def history(options: argparse.Namespace, folder: pathlib.Path, table: Table) -> None:
    days, parts = options.days, options.parts
    with contextlib.ExitStack() as stack:
        port = stack.enter_context(minio(folder / "s3"))
        proxy = stack.enter_context(SlowProxy(port, DELAY_SECONDS))
        settings = pathlib.Path(stack.enter_context(tempfile.TemporaryDirectory()))
        prepared = Prepared(folder, port)
        year = prepared.local("year", Year(days), options.loaded)
        flag = bucket_flag(settings, proxy.port, prepared.upload(year))
        with server_on(year) as local:
            local.settle()
            queries = seven_queries(last_midnight_ms(local), days - 5)
            expected = {name: ask(local, target).total for name, target in queries.items()}
            if not all(expected.values()):
                raise RuntimeError(f"{year} lacks the data: {expected}")
            if "reads" in parts:
                table["Millrace"] |= millrace_reads(flag, proxy, queries, expected, local)
            local.stop()
        if "starts" in parts:
            table["Millrace"] |= first_answer(
                flag, proxy, "a year", queries["CPU"], expected["CPU"]
            )
            age = prepared.local("age", Age(5 * days))
            with server_on(age) as local:
                target = range_query(ONE_HOST, last_midnight_ms(local), 5 * days - 24, "2d")
                total = ask(local, target).total
                local.stop()
            flag = bucket_flag(settings, proxy.port, prepared.upload(age))
            table["Millrace"] |= first_answer(flag, proxy, "five years", target, total)
        if "thanos" in parts and "THANOS_BIN" in os.environ:
            flag = bucket_flag(settings, proxy.port, prepared.for_thanos(year))
            for title, most in {"thanos": "0s", "Thanos, downsampled": "1h"}.items():
                extra = f"&max_source_resolution={most}"
                table[title] = thanos_reads(flag, proxy, queries, expected, extra)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=365, help="a shorter history")
    parser.add_argument("--series", type=int, default=100_000, help="for the writes")
    parser.add_argument("--scrapes", type=int, default=120, help="for the writes")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--keep", type=pathlib.Path, help="a folder for the data, for later runs")
    parser.add_argument("--loaded", type=pathlib.Path, help="a data directory of `year`, to copy")
    options = parser.parse_args()
    if options.days < 6:
        parser.error("--days takes 6 or more")
    table: Table = {"Millrace": {}}
    if set(options.parts) != {"writes"}:
        with tempfile.TemporaryDirectory() as scratch:
            folder = (options.keep or pathlib.Path(scratch)).resolve() / f"{options.days}-days"
            folder.mkdir(parents=True, exist_ok=True)
            history(options, folder, table)
    if "writes" in options.parts:
        table["Millrace"] |= writes(options.series, options.scrapes)
    print_table(table)


if __name__ == "__main__":
    main()
