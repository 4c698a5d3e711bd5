"""Times an action in Python, or reads the times of a Google Benchmark program."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable
from typing import Any

from .servers import ROOT

PROGRAMS = ROOT / "build/release/bench"


def median_ms(action: Callable[[], object], runs: int = 5) -> float:
    """After one run that warms up."""
    action()
    took = []
    for _ in range(runs):
        began = time.perf_counter()
        action()
        took.append((time.perf_counter() - began) * 1000)
    return statistics.median(took)


def median_reports(program: str, pattern: str = ".") -> dict[str, dict[str, Any]]:
    """For each benchmark whose name fits the pattern, the median of five repetitions."""
    flags = ["format=json", "min_time=0.05", "repetitions=5", f"filter={pattern}"]
    output = subprocess.check_output([PROGRAMS / program, *(f"--benchmark_{f}" for f in flags)])
    reports = json.loads(output)["benchmarks"]
    return {one["run_name"]: one for one in reports if one.get("aggregate_name") == "median"}
