"""Runs a client command, and measures what it costs."""

import os
import pathlib
import re
import subprocess
import tempfile
import time
from typing import NamedTuple


class Finished(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output: str


def peak_resident_mb(pid: int) -> float:
    """The most that a process has had resident, its code included; 0 once it has ended."""
    found = re.search(r"VmHWM:\s*(\d+)", pathlib.Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0


def _children_cpu_seconds() -> float:
    return os.times().children_user + os.times().children_system


def run_command(command: list[str]) -> Finished:
    """Raises if it fails."""
    with tempfile.TemporaryFile("w+") as log:
        cpu, began, peak = _children_cpu_seconds(), time.monotonic(), 0.0
        with subprocess.Popen(command, stdout=log, stderr=log) as process:
            while process.poll() is None:
                peak = max(peak, peak_resident_mb(process.pid))
                time.sleep(0.002)
        seconds = time.monotonic() - began
        log.seek(0)
        output = log.read()
    if process.returncode != 0:
        raise RuntimeError(f"{command} exited with {process.returncode}: {output[-1000:]}")
    return Finished(seconds, _children_cpu_seconds() - cpu, peak, output)
