"""The events of bench/race that read long histories from the long-term form."""

import functools
import itertools
import json
import math
import statistics
import time
import urllib.parse
from collections.abc import Callable, Iterable

from . import workload
from .long_workloads import DAY_MS, Age, Year
from .servers import Server
from .tables import Row
from .timing import median_ms
from .workload import Lanes

# Grafana's steps lie on whole hours, and its window for a rate is a step and one scrape.
PANELS = {
    "CPU": "sum by (mode) (rate(node_cpu_seconds_total[12h15s]))",
    "CPU, 5m window": "sum by (mode) (rate(node_cpu_seconds_total[5m]))",
    "Memory ratio": "1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes",
    "Peak load": "max_over_time(node_load1[12h])",
    "p99 latency": (
        "histogram_quantile(0.99, sum by (le) (rate(http_request_duration_seconds_bucket[12h15s])))"
    ),
}
TOTALS = {
    "Availability": "avg_over_time(up[%dd])",
    "Requests": 'sum(increase(http_request_duration_seconds_bucket{le="+Inf"}[%dd]))',
}

Ask = Callable[[], bytes]


def _asker(
    server: Server, route: str, end_ms: int, days: int, shift_ms: int, **parameters: object
) -> Ask:
    """Each call ends `shift_ms` earlier than the last. Only a repeat may use the result cache."""
    ends = itertools.count(end_ms, -shift_ms)

    def ask() -> bytes:
        end = next(ends)
        span = {"start": (end - days * DAY_MS) / 1000, "end": end / 1000}
        when = {"time": end / 1000} if route == "query" else span
        form: dict[str, object] = {**parameters, **when, "nocache": int(shift_ms != 0)}
        status, body, _ = server.request("GET", f"/api/v1/{route}?{urllib.parse.urlencode(form)}")
        if status != 200 or b'"result":[]' in body[:200] or b'"data":[]' in body[:200]:
            raise RuntimeError(f"{server.kind} has no answer to {form}: {body[:200]!r}")
        return body

    return ask


def _panel(server: Server, past: Year, query: str, shift_ms: int) -> Ask:
    days = past.days - 5
    return _asker(server, "query_range", past.end_ms, days, shift_ms, query=query, step="12h")


def _seven_queries(server: Server, past: Year) -> dict[str, Ask]:
    panels = {name: _panel(server, past, query, 3_600_000) for name, query in PANELS.items()}
    return panels | {
        name: _asker(server, "query", past.end_ms, 0, 61_001, query=query % (past.days - 5))
        for name, query in TOTALS.items()
    }


def _sums_of_answers(server: Server, past: Year) -> dict[str, float]:
    return {
        name: sum(
            float(value)
            for series in json.loads(ask())["data"]["result"]
            for _, value in series.get("values") or [series["value"]]
        )
        for name, ask in _seven_queries(server, past).items()
    }


def _pair_ms(past: Year, expected: dict[str, float]) -> float:
    """The seven queries of a Millrace that has each series twice, and must count it once."""
    with Server("millrace") as server:
        workload.send(server, past.requests_of_a_pair())
        server.settle()
        server.restart_on_long_term_form()
        server.settle()
        for name, total in _sums_of_answers(server, past).items():
            if not math.isclose(total, expected[name], rel_tol=0.01):
                raise RuntimeError(f"{name} is {total} for a pair, and {expected[name]} for one")
        return statistics.geometric_mean(map(median_ms, _seven_queries(server, past).values()))


def year(server: Server, past: Year, lanes: list[Iterable[bytes]]) -> Row:
    """160 series at 15 s for a year; queries over all of it, new, repeated, and of a pair."""
    cpu = server.cpu_seconds()
    workload.send(server, lanes)
    server.settle()
    row = {
        "Backfill CPU a sample, ns": (server.cpu_seconds() - cpu) / past.sample_count * 1e9,
        "Disk a sample, bytes": server.restart_on_long_term_form() / past.sample_count,
    }
    server.settle()
    server.peak_memory = 0
    began = time.perf_counter()
    _panel(server, past, "sum(rate(node_cpu_seconds_total[12h15s]))", 1)()
    row["The first query after a start, ms"] = (time.perf_counter() - began) * 1000
    seven = {f"{name}, ms": median_ms(ask) for name, ask in _seven_queries(server, past).items()}
    mean = statistics.geometric_mean(seven.values())
    row |= {**seven, "Geometric mean of the seven, ms": mean}
    row["CPU, steps at odd times, ms"] = median_ms(_panel(server, past, PANELS["CPU"], 611_003))
    row["Peak memory of queries, MB"] = max(server.peak_memory, server.memory()) / 1e6
    if server.kind == "victoria-metrics":
        server.stop()
        server.flags.append("-search.disableCache=false")
        server.start()
    row["A refresh, with the result cache, ms"] = statistics.geometric_mean(
        median_ms(_panel(server, past, query, 0)) for query in PANELS.values()
    )
    if server.kind == "millrace":
        pair = _pair_ms(past, _sums_of_answers(server, past))
        row |= {"The seven, of two replicas, ms": pair, "Two replicas ÷ one": pair / mean}
    return row


def age(server: Server, past: Age, parts: Lanes) -> Row:
    """Five years of 10,000 series at a time, seldom sampled: what series and blocks cost."""
    for part in parts:
        workload.send(server, [part])
        server.flush()
    disk = server.restart_on_long_term_form() / past.sample_count
    server.settle()
    days = past.days - 24
    asker = functools.partial(_asker, server, end_ms=past.end_ms, days=days, shift_ms=-1000)
    one_host = 'sum(last_over_time(m{instance="host-7.example.net:9100"}[2d]))'
    asks = {
        **{
            f"A count over {n:,} days": asker("query", query=f"sum(count_over_time(m[{n}d]))")
            for n in (max(days // 10, 4), days)
        },
        "One host's years": asker("query_range", query=one_host, step="2d"),
        "Ten series": asker("series", **{"match[]": "m", "limit": 10}),
        "One job's hosts": asker("label/instance/values", **{"match[]": 'm{job="job-3"}'}),
    }
    times = {f"{name}, ms": median_ms(ask, runs=3) for name, ask in asks.items()}
    mean = statistics.geometric_mean(times.values())
    return {"Disk a sample, bytes": disk, **times, "Geometric mean, ms": mean}
