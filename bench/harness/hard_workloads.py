"""Traffic that takes away what makes the recording cheap: stable, short, regular series."""

import hashlib
import itertools
import random
import struct
from collections.abc import Iterable, Iterator

from . import wire
from .workload import CONNECTIONS, INTERVAL_MS, SAMPLES_PER_REQUEST, Fleet, Lanes, Values

FleetSeries = Iterator[tuple[dict[str, str], list[int], Values]]


def _in_requests(entries: Iterable[bytes]) -> list[bytes]:
    source = iter(entries)
    batches = iter(lambda: b"".join(itertools.islice(source, SAMPLES_PER_REQUEST)), b"")
    return [wire.compress(batch) for batch in batches]


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


class Churn(Fleet):
    """At every scrape a tenth of the series end, and as many begin under another `pod`."""

    def series(self) -> FleetSeries:
        for number, (labels, times, values) in enumerate(super().series()):
            # Neighbours share a pod, as the series of a target do.
            group = number // 100
            for born in range(group % 10 - 10, self.scrapes, 10):
                life: Values = [None] * self.scrapes
                alive = slice(max(born, 0), born + 10)
                life[alive] = values[alive]
                if any(value is not None for value in life):
                    yield {**labels, "pod": f"app-{_digest(group, born)[:12]}"}, times, life


class Kubernetes(Fleet):
    """Each series is filled up to 25 labels and about 800 bytes, as cAdvisor's are."""

    @staticmethod
    def _pod_labels(instance: str, pod: int) -> list[tuple[str, str]]:
        mark = _digest(instance, pod)
        app = f"checkout-api-{pod}"
        return [
            ("id", f"/kubepods.slice/kubepods-burstable-pod{mark[:32]}.slice/cri-{mark}.scope"),
            ("pod", f"{app}-{mark[:10]}-{mark[10:15]}"),
            ("uid", mark[:36]),
            ("image", f"registry.example.net/shop/{app}:1.{pod}.0"),
            ("container", app),
            ("namespace", f"team-{pod % 7}"),
            ("node", instance.partition(":")[0]),
            ("cluster", "production-eu-west-1"),
            ("endpoint", "https-metrics"),
            ("metrics_path", "/metrics/cadvisor"),
            ("service", "kubelet"),
            ("prometheus", "monitoring/k8s"),
            ("prometheus_replica", "prometheus-k8s-0"),
            ("kubernetes_io_arch", "amd64"),
            ("kubernetes_io_os", "linux"),
            ("instance_type", "m6i.4xlarge"),
            ("topology_zone", "eu-west-1a"),
            ("topology_region", "eu-west-1"),
            ("nodepool", "general"),
            ("owner_kind", "ReplicaSet"),
        ]

    def series(self) -> FleetSeries:
        for _, of_host in itertools.groupby(super().series(), lambda one: one[0]["instance"]):
            for number, (labels, times, values) in enumerate(of_host):
                if number % 60 == 0:
                    extra = self._pod_labels(labels["instance"], number // 60)
                yield dict(extra[: 25 - len(labels)]) | labels, times, values


class Noise(Fleet):
    """Each series has timestamps of its own, and values that are random in all 52 bits."""

    def requests(self) -> Lanes:
        chance = random.Random(0)
        names = [wire.labels_field(labels) for labels, _, _ in self.series()]
        self.series_count, self.sample_count = len(names), len(names) * self.scrapes
        stamp_size = len(wire.integer(2, self.start_ms))
        sample = bytes([0x12, 9 + stamp_size, 0x09])
        heads = [b"\x0a" + wire.varint(len(n) + 11 + stamp_size) + n + sample for n in names]
        pack = struct.Struct("<d").pack

        def entries(lane: list[bytes]) -> Iterator[bytes]:
            for scrape in range(self.scrapes):
                first = self.start_ms + scrape * INTERVAL_MS
                stamps = [wire.integer(2, first + delay) for delay in range(INTERVAL_MS)]
                for head, stamp in zip(lane, chance.choices(stamps, k=len(lane))):
                    yield head + pack(chance.random()) + stamp

        return [_in_requests(entries(heads[lane::CONNECTIONS])) for lane in range(CONNECTIONS)]


class RemoteWrite2(Fleet):
    """The fleet's samples in remote write 2.0, where each request has a table of symbols."""

    headers = wire.V2_HEADERS

    def requests(self) -> Lanes:
        everything = list(self.series())
        self.series_count, self.sample_count = len(everything), 0
        return [self._lane(everything[lane::CONNECTIONS]) for lane in range(CONNECTIONS)]

    def _lane(self, lane: list[tuple[dict[str, str], list[int], Values]]) -> list[bytes]:
        rows = [
            ([text for pair in sorted(labels.items()) for text in pair], times, values)
            for labels, times, values in lane
        ]
        due = (
            (texts, times[scrape], value)
            for scrape in self.order
            for texts, times, values in rows
            if (value := values[scrape]) is not None
        )
        numbers = [wire.varint(number) for number in range(1 << 16)]
        no_metadata = wire.nested(5, b"")  # Prometheus sends the field even so.
        bodies = []
        while batch := list(itertools.islice(due, SAMPLES_PER_REQUEST)):
            symbols = dict.fromkeys(itertools.chain([""], *(texts for texts, _, _ in batch)))
            reference = dict(zip(symbols, numbers)).__getitem__
            entries = (
                wire.nested(1, b"".join(map(reference, texts)))
                + wire.samples_field([(at, value)])
                + no_metadata
                for texts, at, value in batch
            )
            table = b"".join(wire.nested(4, text) for text in symbols)
            bodies.append(wire.compress(table + b"".join(wire.nested(5, e) for e in entries)))
            self.sample_count += len(batch)
        return bodies


class Histograms(Fleet):
    """Each counter of the fleet becomes a native histogram of 20 buckets, with ten new events at
    most a scrape. Its counts are one of 500 generated histories."""

    def _history(self, chance: random.Random) -> list[bytes]:
        buckets, total, history = [chance.randrange(1000) for _ in range(20)], 0.0, []
        for _ in range(self.scrapes):
            for _ in range(chance.randint(0, 10)):
                bucket = int(chance.triangular(0, len(buckets)))
                buckets[bucket] += 1
                total += 2 ** ((bucket - 20 - chance.random()) / 4)
            history.append(wire.histogram(0, buckets, total, schema=2, offset=-20))
        return history

    def requests(self) -> Lanes:
        chance = random.Random(0)
        histories = [self._history(chance) for _ in range(500)]
        stamps = {id(times): [wire.integer(15, t) for t in times] for times in self.times.values()}
        rows = [
            (wire.labels_field(labels), chance.choice(histories), stamps[id(times)])
            for labels, times, _ in self.series()
            if labels["__name__"].endswith("_total")
        ]
        self.series_count, self.sample_count = len(rows), len(rows) * self.scrapes
        return [
            _in_requests(
                wire.nested(1, labels + wire.nested(4, history[scrape] + stamp[scrape]))
                for scrape in range(self.scrapes)
                for labels, history, stamp in rows[lane::CONNECTIONS]
            )
            for lane in range(CONNECTIONS)
        ]


class Millions(Fleet):
    """A fleet too large to encode a series at a time. A request is one scrape of one host, made by
    putting the host's name and time into one of a few encoded scrapes."""

    def _template(self, scrape: int) -> tuple[bytes, int]:
        target = {"instance": "host-#####.example.net:9100", "datacenter": "dc-#", "env": "live"}
        entries = [
            wire.Series(labels | target, [(self.start_ms, value)])
            for labels, values in self.recorded
            if (value := values[scrape]) is not None and None not in values
        ]
        return wire.write_v1(entries), len(entries)

    def requests(self) -> Lanes:
        templates = [self._template(scrape) for scrape in range(self.scrapes + 10)]
        self.series_count = templates[0][1] * self.hosts
        self.sample_count = self.series_count * self.scrapes
        no_time = wire.integer(2, self.start_ms)

        def body(host: int, scrape: int) -> bytes:
            raw = templates[host % 10 + scrape][0]
            raw = raw.replace(no_time, wire.integer(2, self.times[host, self.jobs[0]][scrape]))
            raw = raw.replace(b"host-#####", b"host-%05d" % host)
            return wire.compress(raw.replace(b"dc-#", b"dc-%d" % (host % 5)))

        return [
            [body(host, s) for s in self.order for host in range(lane, self.hosts, CONNECTIONS)]
            for lane in range(CONNECTIONS)
        ]
