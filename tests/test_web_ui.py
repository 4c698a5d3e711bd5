"""Starts and fills real servers, and lets the Playwright tests of ui/tests drive their pages."""

import json
import os
import subprocess

import pytest

from harness import wire
from harness.servers import ROOT
from secured import AUTH, TOKENS, bearer, start_secured
from support import DAY, HOUR, MINUTE, NOW, flush, restart_with, series, store

pytestmark = pytest.mark.slow

END = 1_709_294_400_000  # 2024-03-01 12:00 UTC
LAST_HOUR = list(enumerate(range(END - HOUR, END + 1, MINUTE)))
MARKUP = json.loads((ROOT / "ui/tests/markup.json").read_text())


def play(url, *specs):
    """PLAYWRIGHT_GREP runs only the tests whose names match it."""
    command = [ROOT / "scripts/ui-npm", "test", "--", *specs]
    if "PLAYWRIGHT_GREP" in os.environ:
        command += ["--grep", os.environ["PLAYWRIGHT_GREP"], "--pass-with-no-tests"]
    assert subprocess.run(command, env={**os.environ, "MILLRACE_URL": url}).returncode == 0


def hourly(name, value_of_minute, **labels):
    return series(name, *((time, float(value_of_minute(i))) for i, time in LAST_HOUR), **labels)


def example_series():
    rooms = {"attic": lambda i: 20 + i / 10, "cellar": lambda i: 8, "hall": lambda i: 15 - i / 20}
    for room, value in rooms.items():
        yield hourly("room_celsius", value, house="mill", room=room)
    for le, per_minute in {"0.1": 60, "1": 240, "+Inf": 300}.items():
        yield hourly("wait_seconds_bucket", lambda i: per_minute * i, le=le)
    # Each second counts 1 in (0.5, 1], nothing in (1, 2], and 3 in (2, 4].
    native = [wire.histogram(time, [60 * i, 0, 180 * i], 600.0 * i) for i, time in LAST_HOUR]
    yield wire.Series({"__name__": "latency_seconds"}, histograms=native)
    # Ten paths on one day, and 150 on the next.
    for path in range(150):
        days = (1, 0) if path < 10 else (0,)
        samples = [(END - MINUTE - day * DAY, float(path)) for day in days]
        yield series("requests_total", *samples, job="api", path=f"/{path}")
    yield series("archive", (END - 30 * DAY, 1.0))
    yield series(MARKUP["metric"], (END, 1.0), **{MARKUP["label"]: "odd"})
    for number, text in enumerate(MARKUP["values"]):
        yield hourly("note", lambda _: -number, text=text)


def fill(server):
    store(server, *example_series())
    flush(server)
    store(server, series("up", (NOW, 1.0), job="mill"))
    store(server, series("up", (NOW - MINUTE, 1.0), job="mill"))
    ahead = series("note", (NOW + DAY, 1.0), text=MARKUP["values"][0])
    assert server.write([ahead]).status == 400


def test_every_view_of_a_store_with_data(start):
    server = start("--query.slow-threshold=0s")  # Listed however quick they are.
    fill(server)
    play(f"http://{server.address}/", "tests/filled", "tests/units")


def test_an_empty_store(server):
    play(f"http://{server.address}/", "tests/empty.spec.ts")


def test_a_retention_in_its_grace_period(server):
    store(server, series("archive", (END, 1.0)), series("up", (NOW, 1.0)))
    flush(server)
    restart_with(server, "--storage.tsdb.retention.time=1d")
    play(f"http://{server.address}/", "tests/retention.spec.ts")


def test_a_pair_that_is_not_joined(server):
    store(server, *(series("up", (END, 1.0), replica=name) for name in "ab"))
    play(f"http://{server.address}/", "tests/pair.spec.ts")


def test_under_a_prefix_and_with_a_password(start, tmp_path):
    server = start_secured(start, tmp_path, AUTH, "--web.route-prefix=/a/b")
    text = [f'room_celsius{{room="{room}"}} 1 {END}\n' for room in "xyz"] + [f"up 1 {NOW}\n"]
    path = "/a/b/api/v1/import?format=prometheus"
    assert server.request("POST", path, "".join(text), bearer(TOKENS["write"])).status == 200
    play(f"http://{server.address}/a/b/", "tests/guarded.spec.ts")
