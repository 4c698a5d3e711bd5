"""Readings of a few dozen sensors, minutes apart, over months."""

import math
import random
import time
from collections.abc import Iterator

from . import wire
from .long_workloads import DAY_MS
from .workload import Lanes, Values

# Mean, daily swing, size of a slow drift, noise of one reading, and decimal places.
QUANTITIES = {
    "temperature_celsius": (12, 5, 4, 0.05, 2),
    "humidity_percent": (65, -15, 10, 0.3, 1),
    "pressure_hectopascals": (1013, 0.5, 8, 0.05, 1),
    "wind_meters_per_second": (4, 1, 2, 0.5, 1),
    "power_kilowatts": (2, 1, 0.5, 0.1, 3),
    "level_meters": (1.5, 0, 0.4, 0.002, 2),
}
# A station's minutes between readings, and by how many seconds one may be late.
STATIONS = [(5, 0), (5, 3), (10, 0), (15, 20), (30, 5), (60, 0)]
DRIFT_MINUTES = 2 * 24 * 60


class Sensors:
    """Six stations measure six quantities each. Every sensor has its own gaps and jitter: it misses
    one reading in 200, and is off for some hours about once a month."""

    def __init__(self, days: int = 180) -> None:
        self.days, self.end_ms = days, int(time.time()) * 1000 // DAY_MS * DAY_MS - DAY_MS
        self.series_count = len(STATIONS) * len(QUANTITIES)
        self.sample_count = sum(len(times) for _, times, _ in self.series())

    def _times(self, chance: random.Random, minutes: int, jitter: int) -> Iterator[int]:
        off_until = 0.0
        for due in range(self.end_ms - self.days * DAY_MS, self.end_ms, minutes * 60_000):
            if chance.random() < minutes / (30 * 24 * 60):
                off_until = due + chance.uniform(0, DAY_MS)
            if due >= off_until and chance.random() >= 1 / 200:
                yield due + 1000 * chance.randint(0, jitter)

    def series(self) -> Iterator[tuple[dict[str, str], list[int], Values]]:
        for station, (minutes, jitter) in enumerate(STATIONS):
            kept = math.exp(-minutes / DRIFT_MINUTES)
            for name, (mean, swing, drift, noise, places) in QUANTITIES.items():
                chance = random.Random(f"{station}/{name}")
                times = list(self._times(chance, minutes, jitter))
                values: Values = []
                level = 0.0
                for at in times:
                    level = kept * level + chance.gauss(0, drift * math.sqrt(1 - kept**2))
                    usual = mean + swing * math.sin(2 * math.pi * (at % DAY_MS) / DAY_MS)
                    values.append(round(abs(chance.gauss(usual + level, noise)), places))
                yield {"__name__": name, "job": "sensors", "station": f"s{station}"}, times, values

    def requests(self) -> Lanes:
        """A request for each series."""
        series = (
            wire.Series(labels, [(t, v) for t, v in zip(times, values) if v is not None])
            for labels, times, values in self.series()
        )
        return [[wire.compress(wire.write_v1([one])) for one in series]]
