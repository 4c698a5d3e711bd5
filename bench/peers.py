#!/usr/bin/env python3
"""Measures two nodes that repair each other, with the data of `bench/race year` and `ingest`.

The last line is the table as JSON.
"""

import argparse
import os
import pathlib
import shutil
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from harness import wire, workload
from harness.commands import run_command
from harness.long_workloads import DAY_MS, Year
from harness.servers import Server, binary
from harness.tables import Row, print_table

# The live scrapes come this often, so that the run is short. Peers compare as much more often.
SCRAPE_MS = 1_000
SPEED_UP = workload.INTERVAL_MS // SCRAPE_MS
LEAD_MS = 25_000  # For encoding the requests.


class OldServer(Server):
    """Runs another release."""

    def __init__(self, program: str) -> None:
        super().__init__("millrace")
        self.program = program

    def launch(self) -> None:
        current = binary("millrace")
        os.environ["MILLRACE_BIN"] = self.program
        try:
            super().launch()
        finally:
            os.environ["MILLRACE_BIN"] = current


class LiveFleet(workload.Fleet):
    """Its scrapes lie in the near future, to be sent as the clock reaches them."""

    def __init__(self, hosts: int, scrapes: int, start_ms: int) -> None:
        super().__init__(hosts, scrapes)
        for times in self.times.values():
            times[:] = [start_ms + (at - self.start_ms) // SPEED_UP for at in times]
        self.start_ms, self.end_ms = start_ms, start_ms + scrapes * SCRAPE_MS

    def paced(self, lane: list[bytes]) -> Iterator[bytes]:
        """Each body comes a few scrapes after its samples' time, as from Prometheus."""
        for number, body in enumerate(lane):
            due_ms = self.start_ms + number / len(lane) * self.scrapes * SCRAPE_MS + 3 * SCRAPE_MS
            time.sleep(max(0.0, due_ms / 1000 - time.time()))
            yield body


def await_true(condition: Callable[[], object]) -> float:
    began = time.monotonic()
    while not condition():
        if time.monotonic() > began + 300:
            raise RuntimeError("the nodes did not repair each other")
        time.sleep(0.05)
    return time.monotonic() - began


def peer_of(node: Server) -> Any:
    return node.api("status/peers")["data"]["peers"][0]


def received_bytes(nodes: list[Server]) -> int:
    return sum(int(peer_of(node)["receivedBytes"]) for node in nodes)


def cpu_seconds(server: Server) -> float:
    """Finer than Server.cpu_seconds(), but without the threads that have ended."""
    tasks = pathlib.Path(f"/proc/{server.process.pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


@contextmanager
def copies(year: pathlib.Path, count: int, *flags: str) -> Iterator[list[Server]]:
    """Servers with a copy of `year` each. Several are each other's peers, and in sync."""
    nodes = [Server("millrace") for _ in range(count)]
    with ExitStack() as running:
        for node in nodes:
            shutil.copytree(year, node.data)
            peers = [f"--peer.url={other.address}" for other in nodes if other is not node]
            node.flags = [*peers, *flags]
            running.enter_context(node)
        if count > 1:
            await_true(lambda: all(peer_of(node)["state"] == "in-sync" for node in nodes))
        for node in nodes:
            node.settle()
        yield nodes


def send_to_all(nodes: list[Server], lanes: Callable[[], list[Iterator[bytes]]]) -> list[float]:
    """Returns each node's CPU seconds."""
    before = list(map(cpu_seconds, nodes))
    senders = [threading.Thread(target=workload.send, args=(node, lanes())) for node in nodes]
    for sender in senders:
        sender.start()
    for sender in senders:
        sender.join()
    return [cpu_seconds(node) - spent for node, spent in zip(nodes, before)]


def cost_of_equal_nodes(year: pathlib.Path, hosts: int, scrapes: int) -> Row:
    """A node alone gets the same requests at the same time."""
    # Samples are left to their sender for an interval, which must outlast the sender's delay.
    interval_s = 6
    with copies(year, 1) as alone, copies(year, 2, f"--peer.interval={interval_s}s") as pair:
        lead_ms = LEAD_MS * hosts * scrapes // (56 * 60) + 1000
        fleet = LiveFleet(hosts, scrapes, int(time.time() * 1000) + lead_ms)
        lanes = fleet.requests()
        time.sleep(max(0.0, fleet.start_ms / 1000 - time.time()))
        moved, began = received_bytes(pair), time.monotonic()
        base, *live = send_to_all(alone + pair, lambda: list(map(fleet.paced, lanes)))
        comparisons = (time.monotonic() - began) / interval_s
        moved = received_bytes(pair) - moved
        repaired = sum(peer_of(node)["repaired"]["samples"] for node in pair)

        # What the end of an hour costs: the digest of all series, which a start computes too.
        pair[1].stop()
        before = cpu_seconds(pair[0])
        pair[1].start()
        digest = cpu_seconds(pair[0]) - before

        late = workload.Fleet(hosts, min(scrapes, 20))
        for times in late.times.values():
            times[:] = [at - 2 * DAY_MS for at in times]
        late_lanes = late.requests()
        late_base, late_pair = (
            send_to_all(nodes, lambda: [iter(lane) for lane in late_lanes])
            for nodes in (alone, pair)
        )
    return {
        "Live writes: CPU a sample without peers, ns": base / fleet.sample_count * 1e9,
        "Live writes: more CPU with a peer, %": 100 * (statistics.mean(live) / base - 1),
        "Live writes: a digest of them, % of that CPU": 100 * digest / base,
        "Live writes: replies of both nodes, KB a minute": moved / comparisons * 4 / 1000,
        "Live writes: samples that were repaired": repaired,
        "Late writes: more CPU with a peer, %": 100
        * (statistics.mean(late_pair) / late_base[0] - 1),
    }


def one_missing_sample(year: pathlib.Path, days: int) -> Row:
    """With the default interval, just after a comparison."""
    with copies(year, 2) as pair:
        labels = pair[0].api("series", **{"match[]": "node_load1"})["data"][0]
        synced = peer_of(pair[1])["lastSync"]
        await_true(lambda: peer_of(pair[1])["lastSync"] != synced)
        moved = received_bytes(pair)
        at = Year(days).end_ms - days // 2 * DAY_MS + 1
        if pair[0].write([wire.Series(labels, [(at, 1.0)])]).status != 204:
            raise RuntimeError("the sample was refused")
        seconds = await_true(lambda: peer_of(pair[1])["repaired"]["samples"] == 1)
        return {
            "One missing sample: mended after, s": seconds,
            "One missing sample: replies of both nodes, KB": (received_bytes(pair) - moved) / 1000,
        }


def count_samples(node: Server, days: int) -> int:
    query = (
        f"sum(count_over_time(up[{days + 30}d])) + sum(count_over_time(node_load1[{days + 30}d]))"
    )
    return int(node.api("query", query=query)["data"]["result"][0]["value"][1])


def fill(year: pathlib.Path, days: int, old_program: str) -> Row:
    """The old release cannot open the source's folder, so it copies from the current one."""
    empty = Server("millrace")
    with copies(year, 1, f"--peer.url={empty.address}") as (source,):
        empty.flags = [f"--peer.url={source.address}"]
        began = time.monotonic()
        with empty:
            row = {"Filling an empty node, until it is ready, s": time.monotonic() - began}
            expected = count_samples(source, days)
            if count_samples(empty, days) != expected:
                raise RuntimeError("the node is ready, but lacks samples")
        if not old_program:
            return row
        with OldServer(old_program) as old:
            command = [old_program, "import", f"--url={old.address}", f"--from={source.address}"]
            start = f"--start={Year(days + 30).end_ms // 1000 - (days + 30) * 86_400}"
            os.environ["XDG_STATE_HOME"] = str(old.home)
            row["The same with the previous release's `import --from`, s"] = run_command(
                [*command, start]
            ).seconds
            if count_samples(old, days) != expected:
                raise RuntimeError("the import lacks samples")
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--year", type=pathlib.Path, help="a folder with the year; it is copied")
    parser.add_argument("--days", type=int, default=365, help="of the year")
    parser.add_argument("--hosts", type=int, default=56, help="of the live series")
    parser.add_argument("--scrapes", type=int, default=240, help="of the live series")
    parser.add_argument(
        "--old-release",
        default=os.environ.get("OLD_MILLRACE_BIN", ""),
        help="the program whose `import --from` to compare with; or set OLD_MILLRACE_BIN",
    )
    options = parser.parse_args()
    with ExitStack() as loaded:
        year = options.year
        if year is None:
            loader = loaded.enter_context(Server("millrace"))
            workload.send(loader, Year(options.days).requests())
            year = loader.flush()
        row = cost_of_equal_nodes(year, options.hosts, options.scrapes)
        row |= one_missing_sample(year, options.days)
        row |= fill(year, options.days, options.old_release)
    print_table({"A pair": row})


if __name__ == "__main__":
    main()
