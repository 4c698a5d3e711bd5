"""A Prometheus data directory comes whole: what Millrace gets is what that Prometheus serves."""

import random
import re

import pytest

from harness import wire
from harness.servers import version_of
from support import (
    DAY,
    HOUR,
    MINUTE,
    NOW,
    admin,
    flip_byte,
    key,
    model,
    run_millrace,
    samples_in_all,
    series,
    store,
    stored,
    wait_until,
)

START = NOW // (2 * HOUR) * (2 * HOUR) - 20 * HOUR
TIMES = range(START, START + HOUR, MINUTE)
IS_OLD = version_of("prometheus") < (3, 11)


def bring(source, server, *flags, code=0):
    done = run_millrace("import", f"--url={server.address}", source.data, *flags)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def agreed_samples(source, server):
    since = f"--start={(START - DAY) // 1000}"
    done = run_millrace("compare", source.address, server.address, since)
    assert done.returncode == 0, done.stdout + done.stderr
    return int(re.search(r"agree on (\d+)", done.stdout)[1])


def noise(times, count=50):
    """Hardly compresses, so that records span pages."""
    chance = random.Random(1)
    return [series("m", *((t, chance.random()) for t in times), n=str(n)) for n in range(count)]


FORMS = {"snappy": [], "plain": ["--no-storage.tsdb.wal-compression"]}
if not IS_OLD:
    FORMS["zstd"] = ["--storage.tsdb.wal-compression-type=zstd"]
    FORMS["start timestamps"] = ["--enable-feature=st-storage,xor2-encoding"]


@pytest.mark.parametrize("form", FORMS)
def test_a_running_prometheus_gives_its_late_samples_and_not_its_deleted(start, server, form):
    source = start(
        *FORMS[form], *["--enable-feature=native-histograms"] * IS_OLD, kind="prometheus"
    )
    histograms = [wire.histogram(t, [i + 1, 2], 0.5, schema=1) for i, t in enumerate(TIMES)]
    if not IS_OLD:
        histograms.append(wire.histogram(TIMES[-1] + 1, [1, 2], 0.5, -53, custom_bounds=[0.25]))
    store(source, *noise(TIMES, 100), wire.Series({"__name__": "h"}, histograms=histograms))
    store(source, series("ended", (START, -0.0), (TIMES[-1], wire.STALE_BITS)))
    store(source, series("m", (START - HOUR, 1.0), (START + 1, 2.0), n="1"))
    deleted = {"match[]": '{n="2"}', "start": TIMES[10] // 1000, "end": TIMES[19] // 1000}
    assert admin(source, "POST", "delete_series", **deleted)[0] == 204

    expected = 100 * len(TIMES) + len(histograms) + 2 + 2 - 10
    assert f"In all: {expected} samples checked" in bring(source, server, "--dry-run")
    assert samples_in_all(bring(source, server)) == agreed_samples(source, server) == expected


@pytest.mark.slow
def test_blocks_and_a_checkpoint_give_each_sample_once(start, server):
    source = start(kind="prometheus")
    times = range(START, START + 6 * HOUR, 10 * MINUTE)
    for part in range(6):  # Each start begins a segment, and a checkpoint needs several.
        store(source, *noise(times[part * 3 : part * 3 + 3]))
        source.stop()
        source.start()
    store(source, *noise(times[18:]))
    wait_until(lambda: list(source.data.glob("wal/checkpoint.????????")))
    wait_until(lambda: len(list(source.data.glob("?" * 26))) == 2)
    store(source, series("m", (START + 1, 1.0), n="1"))
    source.kill()
    said = bring(source, server)
    source.start()
    assert samples_in_all(said) == agreed_samples(source, server) == 50 * len(times) + 1


def test_a_torn_end_is_no_fault_but_damage_is_and_costs_only_its_records(start, server):
    source = start(kind="prometheus")
    for t in TIMES:
        store(source, *noise([t], 200))
    source.kill()
    (segment,) = (source.data / "wal").glob("0*")
    segment.write_bytes(segment.read_bytes()[:-5])
    assert samples_in_all(bring(source, server, "--dry-run")) == 200 * (len(TIMES) - 1)

    flip_byte(segment, 40_000)
    said = bring(source, server, code=1)
    assert said.count(f"{segment} is damaged at byte") == 1
    times = [t for t, _ in stored(server)[key("m", n="0")]]
    assert (times[0], times[-1]) == (TIMES[0], TIMES[-2]) and 30 < len(times) < 59


def test_a_log_whose_end_makes_its_start_expire_is_no_success(start):
    source, server = start(kind="prometheus"), start("--storage.tsdb.retention.time=30m")
    store(source, *noise(TIMES, 2))
    said = bring(source, server, "--max-samples-per-second=200", code=4)
    assert "In all: 62 samples stored, 58 refused" in said and "retention" in said
    assert [len(samples) for samples in stored(server).values()] == [31, 31]


def test_labels_apply_and_join_no_series(start, server):
    source = start(kind="prometheus")
    store(source, series("m", (START, 1.0)), series("m", (START + 1, 2.0), site="eu"))
    assert "--join-series" in bring(source, server, "--add-label=site=eu", code=1)
    bring(source, server, "--add-label=site=us")
    assert stored(server) == model(
        series("m", (START, 1.0), site="us"), series("m", (START + 1, 2.0), site="eu")
    )


def test_a_log_of_something_else_or_without_its_directory_is_refused(start, server):
    other = start()
    store(other, series("m", (START, 1.0)))
    assert "is not a log of Prometheus" in bring(other, server, code=4)
    done = run_millrace("import", f"--url={server.address}", other.data / "wal")
    assert done.returncode == 4 and "with the data directory" in done.stderr
