"""Turns the recorded scrapes into remote-write traffic shaped like Prometheus's own."""

import itertools
import json
import lzma
import os
import pathlib
import random
import struct
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor

from . import wire
from .servers import Server

Values = list[float | None]
Lanes = list[list[bytes]]  # The bodies that each connection sends.
# An entry up to its timestamp if the value is 0, and else up to its value; timestamps; values.
_EncodedSeries = tuple[bytes, bytes, list[bytes], Values]

INTERVAL_MS = 15_000
SAMPLES_PER_REQUEST = 2_000
CONNECTIONS = 4
RETRY_SECONDS = 60  # For how long a request that gets 503 is sent again.
RECORDINGS = pathlib.Path(__file__).parent.parent / "data"


def recording(name: str = "scrapes") -> list[tuple[dict[str, str], Values]]:
    """(labels, values) per series, a value per scrape; None where the series was absent. The
    variable RECORDING names a file to read instead."""
    with lzma.open(os.environ.get("RECORDING", RECORDINGS / f"{name}.jsonl.xz"), "rt") as lines:
        return [
            (row["labels"], [None if v is None else float(v) for v in row["values"]])
            for row in map(json.loads, lines)
        ]


class Fleet:
    """`hosts` copies of the recording, each starting at another scrape of it, ending now."""

    headers = wire.V1_HEADERS

    def __init__(
        self,
        hosts: int,
        scrapes: int | None = None,
        order: Sequence[int] | None = None,
        source: str = "scrapes",
    ) -> None:
        """`order` lists the scrapes as they are sent, where some come late."""
        self.recorded = recording(source)
        length = len(self.recorded[0][1])
        self.hosts, self.scrapes = hosts, scrapes or length
        self.order = order or range(self.scrapes)
        self.offsets = [host * 37 % (length - self.scrapes + 1) for host in range(hosts)]
        self.end_ms = int(time.time()) // 60 * 60_000 - 60_000
        self.start_ms = self.end_ms - self.scrapes * INTERVAL_MS
        self.jobs = sorted({labels["job"] for labels, _ in self.recorded})
        self.times = {
            (host, job): self._scrape_times(host, job) for host in range(hosts) for job in self.jobs
        }

    def _scrape_times(self, host: int, job: str) -> list[int]:
        """Each target has its own phase, and 3% of its scrapes are a few milliseconds late."""
        chance = random.Random(f"{host}/{job}")
        first = self.start_ms + chance.randrange(1, INTERVAL_MS - 100)
        return [
            first + scrape * INTERVAL_MS + (chance.randint(3, 40) if chance.random() < 0.03 else 0)
            for scrape in range(self.scrapes)
        ]

    def series(self) -> Iterator[tuple[dict[str, str], list[int], Values]]:
        """(labels, times, values) for every series that has a sample."""
        for host, offset in enumerate(self.offsets):
            extra = {
                "instance": f"host-{host:05d}.example.net:9100",
                "datacenter": f"dc-{host % 5}",
                "env": "staging" if host % 4 == 3 else "production",
            }
            for labels, values in self.recorded:
                window = values[offset : offset + self.scrapes]
                if any(value is not None for value in window):
                    yield {**labels, **extra}, self.times[host, labels["job"]], window

    def requests(self) -> Lanes:
        return self.requests_on(CONNECTIONS)

    def requests_on(self, connections: int) -> Lanes:
        """Compressed bodies: a sample a series entry, and each series on one connection."""
        stamps = {id(times): [wire.integer(2, t) for t in times] for times in self.times.values()}
        lanes: list[list[_EncodedSeries]] = [[] for _ in range(connections)]
        for number, (labels, times, values) in enumerate(self.series()):
            encoded, stamp = wire.labels_field(labels), stamps[id(times)]
            size = len(stamp[0])
            zero = b"\x0a" + wire.varint(len(encoded) + 2 + size) + encoded + bytes([0x12, size])
            other = (
                b"\x0a"
                + wire.varint(len(encoded) + 11 + size)
                + encoded
                + bytes([0x12, 9 + size, 0x09])
            )
            lanes[number % connections].append((zero, other, stamp, values))
        self.series_count = sum(map(len, lanes))
        self.sample_count = sum(len(v) - v.count(None) for lane in lanes for *_, v in lane)
        with ProcessPoolExecutor() as encoders:
            return list(encoders.map(_bodies, lanes, itertools.repeat(self.order)))


def _bodies(lane: list[_EncodedSeries], order: Sequence[int]) -> list[bytes]:
    pack = struct.Struct("<d").pack
    bodies: list[bytes] = []
    pending: list[bytes] = []
    for scrape in order:
        pending += [
            zero + stamp[scrape] if value == 0 else other + pack(value) + stamp[scrape]
            for zero, other, stamp, values in lane
            if (value := values[scrape]) is not None
        ]
        whole = len(pending) - len(pending) % SAMPLES_PER_REQUEST
        bodies += [
            wire.compress(b"".join(pending[at : at + SAMPLES_PER_REQUEST]))
            for at in range(0, whole, SAMPLES_PER_REQUEST)
        ]
        del pending[:whole]
    return bodies + ([wire.compress(b"".join(pending))] if pending else [])


class Staircase:
    """Series i has a sample at start + i + 1 and a late one at start + i: a range picks series."""

    def __init__(self, series_count: int) -> None:
        self.series_count, self.sample_count = series_count, 2 * series_count
        self.start_ms = int(time.time()) * 1000 - series_count - 60_000

    def requests(self) -> Lanes:
        def body(first: int, late: int) -> bytes:
            return wire.compress(
                wire.write_v1(
                    wire.Series(
                        {"__name__": "m", "foo": "bar", "i": f"{i}{'x' * 40}"},
                        [(self.start_ms + i + 1 - late, float(late))],
                    )
                    for i in range(first, first + SAMPLES_PER_REQUEST)
                )
            )

        return [
            [
                body(first, late)
                for first in range(0, self.series_count, SAMPLES_PER_REQUEST)
                for late in (0, 1)
            ]
        ]


def send(
    server: Server,
    lanes: Iterable[Iterable[bytes]],
    headers: Mapping[str, str] = wire.V1_HEADERS,
    after_each: Callable[[float], None] = lambda seconds: None,
    path: str = "",
) -> float:
    """Sends every lane on its own connection, and returns the seconds that it took. `after_each`
    gets the seconds of each request, on its lane's thread. `path` replaces remote write's."""
    failures = []

    def run(bodies: Iterable[bytes]) -> None:
        connection, own_path = server.connect_for_writes()
        try:
            for body in bodies:
                sent = time.monotonic()
                while True:
                    connection.request("POST", path or own_path, body, headers)
                    reply = connection.getresponse()
                    said = reply.read()
                    if reply.status != 503 or time.monotonic() > sent + RETRY_SECONDS:
                        break
                    time.sleep(0.1)
                if reply.status // 100 != 2:
                    raise OSError(f"{reply.status} {said[:200]!r}")
                after_each(time.monotonic() - sent)
        except OSError as error:
            failures.append(error)

    threads = [threading.Thread(target=run, args=(lane,)) for lane in lanes]
    began = time.monotonic()
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if failures:
        raise RuntimeError(f"{server.kind} refused a write: {failures[0]}")
    return time.monotonic() - began
