"""What the soak writes. Each sample follows from its series and its slot, which is the number of
its second in the run, so a check needs no record of what was sent."""

import dataclasses
import functools
import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from .. import otlp, wire

TENANTS = ("pay", "search", "shop")
SHUFFLED_SLOTS = 8  # Late samples come in runs of this many, newest first.
GENERATION_SLOTS = 32  # How long a churning series lives.
EXEMPLAR_SLOTS = 10
_ODD_BITS = (1 << 63, 1, 0x7FF0000000000000, 0x7FF8000000000123, 0xFFF8000000000001)
_DOUBLE, _BITS = struct.Struct("<d").pack, struct.Struct("<Q").pack

Key = tuple[int, int]  # A series of a stream: its generation and its number.


class Kind(NamedTuple):
    metric: str
    series: int  # For each tenant, at a scale of 1.
    age_ms: int = 0  # Of a sample, when it is sent.
    replica: str = ""


KINDS = (
    Kind("soak_noise", 200),
    Kind("soak_total", 600),
    Kind("soak_churn", 200),
    Kind("soak_pair", 100, replica="a"),
    Kind("soak_pair", 100, age_ms=300, replica="b"),
    Kind("soak_late", 100, age_ms=20_000),
    Kind("soak_old", 50, age_ms=10 * 86_400_000),
    Kind("soak_histogram", 10),
    Kind("soak_otlp", 100),
    Kind("soak_delta_total", 20),
)


class Request(NamedTuple):
    path: str
    body: bytes
    headers: dict[str, str]


class Delete(NamedTuple):
    slots: range
    number: int | None  # None is every series.


@dataclasses.dataclass
class Stream:
    """One tenant's series of one kind. They get one request a second."""

    tenant: str
    kind: Kind
    size: int
    origin_ms: int
    deletes: list[Delete] = dataclasses.field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.tenant}'s {self.kind.metric} {self.kind.replica}".strip()

    def time(self, slot: int) -> int:
        return self.origin_ms - self.kind.age_ms + slot * 1000

    def generation(self, slot: int) -> int:
        return slot // GENERATION_SLOTS if self.kind.metric == "soak_churn" else 0

    @functools.cached_property
    def _salt(self) -> int:
        return zlib.crc32(str(self).encode())

    def factor(self, number: int) -> int:
        """What a counter gains in a second. No two tenants have the same sum."""
        return 1 + number * (1 + TENANTS.index(self.tenant))

    def total(self, slot: int) -> int:
        """Of all the stream's counters."""
        return (slot + 1) * sum(map(self.factor, range(self.size)))

    def value(self, number: int, slot: int) -> bytes:
        """A float's eight bytes."""
        if self.kind.metric != "soak_noise":
            return _DOUBLE(self.factor(number) * (slot + 1))
        mixed = (self._salt + number * 1_000_003 + slot) ** 2 * 0x9E3779B97F4A7C15 % 2**64
        return _BITS(mixed if (number + slot) % 50 else _ODD_BITS[number % len(_ODD_BITS)])

    def histogram(self, number: int, slot: int) -> bytes:
        buckets = [(slot + 1) * (1 + (number + at) % 5) for at in range(12)]
        return wire.histogram(self.time(slot), buckets, slot + number / 7 + 1, schema=2)

    def exemplars(self, slots: range) -> list[tuple[int, float, dict[str, str]]]:
        """Those of the series with the number 0."""
        every = [s for s in slots if self.kind.metric == "soak_total" and s % EXEMPLAR_SLOTS == 0]
        return [(self.time(s), s + 0.5, {"trace_id": f"{self.tenant}-{s}"}) for s in every]

    def matchers(self) -> list[wire.Matcher]:
        own = [("__name__", "=", self.kind.metric), ("prometheus_replica", "=", self.kind.replica)]
        return own + [("__delta__", "!=", "")] * (self.kind.metric == "soak_delta_total")

    def kept(self, slots: range) -> Iterator[tuple[Key, list[int]]]:
        """Each series, with those of these slots that it was sent and that no delete took."""
        deletes = [
            d for d in self.deletes if d.slots.start < slots.stop and slots.start < d.slots.stop
        ]
        for generation in sorted(set(map(self.generation, slots))):
            sent = [slot for slot in slots if self.generation(slot) == generation]
            for number in range(self.size):
                left = sent
                for delete in deletes:
                    if delete.number in (None, number):
                        left = [slot for slot in left if slot not in delete.slots]
                yield (generation, number), left

    def request(self, second: int) -> Request:
        slot = second ^ (SHUFFLED_SLOTS - 1) if self.kind.metric == "soak_late" else second
        if self.kind.metric in ("soak_otlp", "soak_delta_total"):
            return Request(otlp.PATH, self._otlp(slot), otlp.PROTOBUF)
        if self.kind.metric == "soak_histogram":
            body = wire.write_v2(
                wire.Series(_labels(self.kind, 0, n), histograms=[self.histogram(n, slot)])
                for n in range(self.size)
            )
            return Request("/api/v1/write", wire.compress(body), wire.V2_HEADERS)
        before, after = sample_around_value(self.time(slot))
        heads = _series_heads(self.kind, self.generation(slot), self.size, before, len(after))
        body = b"".join([head + self.value(n, slot) + after for n, head in enumerate(heads)])
        if exemplars := self.exemplars(range(slot, slot + 1)):
            body += wire.write_v1([wire.Series(_labels(self.kind, 0, 0), exemplars=exemplars)])
        return Request("/api/v1/write", wire.compress(body), wire.V1_HEADERS)

    def _otlp(self, slot: int) -> bytes:
        times = struct.pack(
            "<BqBqB", 0x11, self.time(slot - 1) * 10**6, 0x19, self.time(slot) * 10**6, 0x21
        )
        points = b"".join(
            wire.nested(1, _attribute(n) + times + self.value(n, slot)) for n in range(self.size)
        )
        if self.kind.metric == "soak_otlp":
            data = wire.nested(5, points)
        else:
            data = wire.nested(7, points + wire.integer(2, otlp.DELTA) + wire.integer(3, 1))
        metric = wire.nested(1, self.kind.metric) + data
        return wire.nested(1, wire.nested(2, wire.nested(2, metric)))


def streams(origin_ms: int, scale: float) -> list[Stream]:
    return [
        Stream(tenant, kind, max(1, round(kind.series * scale)), origin_ms)
        for tenant in TENANTS
        for kind in KINDS
    ]


def sample_around_value(time_ms: int) -> tuple[bytes, bytes]:
    """The bytes of a series' sample field, before and after its value."""
    after = wire.integer(2, time_ms)
    return bytes([0x12, 9 + len(after), 0x09]), after


def _labels(kind: Kind, generation: int, number: int) -> dict[str, str]:
    labels = {"__name__": kind.metric, "generation": str(generation), "number": str(number)}
    return labels | ({"prometheus_replica": kind.replica} if kind.replica else {})


@functools.lru_cache(maxsize=4 * len(KINDS))
def _series_heads(kind: Kind, generation: int, size: int, before: bytes, after: int) -> list[bytes]:
    """For each series of a 1.0 request with one sample, all that precedes the value."""
    starts = (wire.labels_field(_labels(kind, generation, n)) + before for n in range(size))
    return [b"\x0a" + wire.varint(len(start) + 8 + after) + start for start in starts]


@functools.cache
def _attribute(number: int) -> bytes:
    return otlp.encode({"attributes": otlp.attributes({"number": str(number)})}, "NumberPoint")
