"""Long histories: a deep year, and five wide years."""

import array
import itertools
import random
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence

from . import wire
from .workload import INTERVAL_MS

DAY_MS = 86_400_000
SCRAPES_A_DAY = DAY_MS // INTERVAL_MS
# Hundredths of a second in a scrape, and the share of requests up to each bound.
CPU_MODES = dict(idle=1100, user=250, system=90, iowait=30, softirq=8, irq=0, nice=2, steal=1)
BOUNDS = "0.005 0.025 0.1 0.25 1 2.5 10 +Inf".split()
BUCKETS = dict(zip(BOUNDS, (0.3, 0.6, 0.85, 0.95, 0.985, 0.995, 0.999, 1)))
SAMPLE_BYTES = 18  # The field's tag and size, and a double and a six-byte time with their tags.


def _start_of_yesterday_ms() -> int:
    return int(time.time()) * 1000 // DAY_MS * DAY_MS - DAY_MS


class _Host:
    """Has 20 series. It reboots about once a month, and its pod is replaced each week.

    A day is a window, at a random place, of three days of noise. Replica "b" scrapes half an
    interval before any other, and so sees the counters halfway.
    """

    def __init__(self, number: int, replica: str) -> None:
        self.number, self.chance = number, random.Random(f"0/{number}")
        self.labels = {"instance": f"host-{number}", "job": "node"}
        self.labels |= {"prometheus_replica": replica} if replica else {}
        self.is_early = replica == "b"
        chance, noise = self.chance, range(3 * SCRAPES_A_DAY)
        self.phase = chance.randrange(1, INTERVAL_MS - 100) - self.is_early * INTERVAL_MS // 2
        self.ticks = {
            mode: [round(mean * chance.uniform(0.8, 1.2)) for _ in noise]
            for mode, mean in CPU_MODES.items()
        }
        served = [chance.randrange(100, 400) for _ in noise]
        self.counts = {le: [int(n * share) for n in served] for le, share in BUCKETS.items()}
        pages = itertools.accumulate((chance.randint(-300, 300) for _ in noise), initial=2**20)
        self.free = [4096.0 * n for n in pages]
        self.load = [round(abs(chance.gauss(1.5, 0.6)), 2) for _ in noise]
        self.totals: dict[object, int] = {}

    def _counter(self, key: object, steps: list[int]) -> list[int]:
        totals = list(itertools.accumulate(steps, initial=self.totals.get(key, 0)))
        self.totals[key] = totals[-1]
        return [(a + b) // 2 for a, b in zip(totals, totals[1:])] if self.is_early else totals[1:]

    def _series(self, day: int) -> Iterator[tuple[str, dict[str, str], Sequence[float]]]:
        at = self.chance.randrange(2 * SCRAPES_A_DAY)
        today, week = slice(at, at + SCRAPES_A_DAY), (day + self.number) // 7
        if self.chance.random() < 1 / 30:
            self.totals.clear()
        for mode, steps in self.ticks.items():
            seconds = [n / 100 for n in self._counter(mode, steps[today])]
            yield "node_cpu_seconds_total", {"mode": mode}, seconds
        for le, steps in self.counts.items():
            own, counts = {"le": le, "pod": f"api-{self.number}-{week}"}, steps[today]
            yield "http_request_duration_seconds_bucket", own, self._counter((le, week), counts)
        yield "node_memory_MemAvailable_bytes", {}, self.free[today]
        yield "node_memory_MemTotal_bytes", {}, [2.0**34] * SCRAPES_A_DAY
        yield "node_load1", {}, self.load[today]
        up = [1.0] * SCRAPES_A_DAY
        up[at // 2] = float(at % 5 > 0)
        yield "up", {}, up

    def request(self, midnight_ms: int, day: int) -> bytes:
        """The next day's samples. 3% of the scrapes are a few milliseconds late."""
        late = {
            self.chance.randrange(SCRAPES_A_DAY): self.chance.randint(3, 40)
            for _ in range(SCRAPES_A_DAY * 3 // 100)
        }
        first = midnight_ms + self.phase
        times = (first + i * INTERVAL_MS + late.get(i, 0) for i in range(SCRAPES_A_DAY))
        samples = bytearray().join(b"\x12\x10\x09%b\x10" % bytes(8) + wire.varint(t) for t in times)
        entries = []
        for name, own, values in self._series(day):
            raw = array.array("d", values).tobytes()
            for byte in range(8):
                samples[3 + byte :: SAMPLE_BYTES] = raw[byte::8]
            labels = wire.labels_field({"__name__": name, **self.labels, **own})
            entries.append(wire.nested(1, labels + samples))
        return wire.compress(b"".join(entries))


class _Spool:
    """Requests in a file without a name, so that every server gets the same bytes."""

    def __init__(self, bodies: Iterable[bytes]) -> None:
        self.file = tempfile.TemporaryFile()
        self.sizes = list(map(self.file.write, bodies))

    def __iter__(self) -> Iterator[bytes]:
        self.file.seek(0)
        return map(self.file.read, self.sizes)


class Year:
    """Eight hosts, scraped every 15 seconds."""

    HOSTS, LANES = 8, 2

    def __init__(self, days: int = 365) -> None:
        self.days, self.end_ms = days, _start_of_yesterday_ms()
        self.series_count = self.HOSTS * 20
        self.sample_count = self.series_count * days * SCRAPES_A_DAY

    def _lane(self, lane: int, replicas: Sequence[str]) -> Iterator[bytes]:
        numbers = range(lane, self.HOSTS, self.LANES)
        hosts = [_Host(number, replica) for number in numbers for replica in replicas]
        for day, host in itertools.product(range(self.days), hosts):
            yield host.request(self.end_ms - (self.days - day) * DAY_MS, day)

    def requests(self) -> list[Iterable[bytes]]:
        """For a whole year, this takes minutes and about 3 GB of the temporary folder."""
        return [_Spool(self._lane(lane, [""])) for lane in range(self.LANES)]

    def requests_of_a_pair(self) -> list[Iterable[bytes]]:
        """The same hosts, scraped by two replicas. The requests are made as they are sent."""
        return [self._lane(lane, "ab") for lane in range(self.LANES)]


class Age:
    """10,000 series at a time, with a sample every other day. Half belong to short-lived pods."""

    STEADY, PODS, POD_DAYS, PART_DAYS = 5_000, 5_000, 32, 96

    def __init__(self, days: int = 1824) -> None:
        self.days, self.end_ms = -(-days // self.POD_DAYS) * self.POD_DAYS, _start_of_yesterday_ms()
        self.series_count = self.STEADY + self.PODS * self.days // self.POD_DAYS
        self.sample_count = (self.STEADY + self.PODS) * self.days // 2

    def requests(self) -> list[list[bytes]]:
        """Parts to send in turn, with a flush after each, as in a store that has lived so long."""
        chance = random.Random("0")

        def labels(host: int, **more: str) -> bytes:
            target = {"job": f"job-{host % 20}", "instance": f"host-{host}.example.net:9100"}
            return wire.labels_field({"__name__": "m", **target, **more})

        steady, bodies = [labels(host) for host in range(self.STEADY)], []
        pod_ms = self.POD_DAYS * DAY_MS
        for start in range(self.end_ms - self.days * DAY_MS, self.end_ms, pod_ms):
            times = range(start + 1, start + pod_ms, 2 * DAY_MS)
            shapes = [
                wire.samples_field((t, float(chance.randrange(100))) for t in times)
                for _ in range(997)
            ]
            pods = [labels(i, pod=f"api-{chance.getrandbits(40):x}") for i in range(self.PODS)]
            entries = (wire.nested(1, one + chance.choice(shapes)) for one in steady + pods)
            bodies.append(wire.compress(b"".join(entries)))
        each = self.PART_DAYS // self.POD_DAYS
        return [bodies[first : first + each] for first in range(0, len(bodies), each)]
