"""kill -9 at the worst moments."""

import concurrent.futures
import http.client
import os
import pathlib
import random
import signal
import time

import pytest

from support import DAY, NOW, blocks, flush, model, run_millrace, series, store, stored, wait_until

pytestmark = pytest.mark.slow


class LateWriter:
    """Writes and rewrites its own series at random times of the last month, until it is cut off."""

    def __init__(self, name):
        self.name, self.chance = name, random.Random(name)
        self.acknowledged, self.unanswered, self.requests = [], [], 0

    def run(self, server):
        for _ in range(100_000):
            ages = [self.chance.randrange(300) * DAY // 10 for _ in range(20)]
            self.unanswered = [
                series(
                    self.name, (NOW - age, self.chance.random()), i=str(self.chance.randrange(50))
                )
                for age in ages
            ]
            try:
                store(server, *self.unanswered, version=1 + self.requests % 2)
            except (OSError, http.client.HTTPException):
                return
            self.acknowledged += self.unanswered
            self.requests += 1

    def check(self, server):
        """All that was acknowledged is there, and the last request whole or not at all."""
        held = stored(server, [("__name__", "=", self.name)])
        if held != model(*self.acknowledged):
            self.acknowledged += self.unanswered
            assert held == model(*self.acknowledged)


@pytest.mark.parametrize(
    "flags", [[], ["--storage.tsdb.min-block-duration=1ms"]], ids=["log", "flushing"]
)
def test_ten_kills_under_concurrent_late_writes_lose_nothing(start, flags):
    server = start(*flags)
    writers = [LateWriter(f"writer_{number}") for number in range(4)]
    for kill in range(10):
        goal = sum(writer.requests for writer in writers) + 40 + 7 * kill
        earlier = blocks(server.data)
        with concurrent.futures.ThreadPoolExecutor(len(writers)) as pool:
            running = [pool.submit(writer.run, server) for writer in writers]
            try:
                wait_until(lambda: sum(writer.requests for writer in writers) >= goal, 0.001)
                if flags and kill % 4 == 1:
                    wait_until(lambda: blocks(server.data) != earlier, 0.001)
            finally:
                server.kill()
            for future in running:
                future.result()
        server.start()
        for writer in writers:
            writer.check(server)


def unfinished_blocks(server):
    """A flush or a compaction writes its blocks first, and then lists them in the manifest."""
    found = blocks(server.data)
    manifest = (server.data / "MANIFEST").read_bytes()
    return [path for path in found if path.name.encode() not in manifest]


def is_frozen(pid):
    stats = (task / "stat" for task in pathlib.Path(f"/proc/{pid}/task").iterdir())
    return all(stat.read_text().rpartition(")")[2].split()[0] == "T" for stat in stats)


def kill_while_a_block_is_written(server, within_s):
    """Freezes the process first, to be sure of the moment. Returns False if none came."""
    deadline = time.monotonic() + within_s
    while time.monotonic() < deadline:
        if not unfinished_blocks(server):
            os.sched_yield()
            continue
        server.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: is_frozen(server.process.pid), 0.001)
        if unfinished_blocks(server):
            server.kill()
            return True
        server.process.send_signal(signal.SIGCONT)
    return False


def scrape(number):
    """Values that do not compress, and one that rewrites the scrape before."""
    chance = random.Random(number)
    times = [NOW // DAY * DAY - DAY + 4 * number + step for step in range(5)]
    return [series("m", *((t, chance.random()) for t in times), i=str(i)) for i in range(5000)]


def check_recovery(server, sent):
    assert run_millrace("verify", server.data).returncode == 0
    left_behind = unfinished_blocks(server)
    server.flags = []
    server.start()
    assert not any(path.exists() for path in left_behind)
    assert stored(server) == model(*sent)
    flush(server)
    assert stored(server) == model(*sent)


def test_a_kill_during_a_flush_loses_nothing(start):
    for _ in range(5):
        # The folder has no block, so what is being written cannot be a compaction.
        server = start("--storage.tsdb.min-block-duration=1s")
        store(server, *scrape(0))
        if kill_while_a_block_is_written(server, within_s=5):
            return check_recovery(server, scrape(0))
    pytest.fail("no flush was caught")


def test_a_kill_during_a_compaction_loses_nothing(server):
    sent = []
    for number in range(20):
        sent += (latest := scrape(number))
        store(server, *latest)
        flush(server)
        # The head is empty, so what is being written cannot be a flush.
        if len(blocks(server.data)) >= 4 and kill_while_a_block_is_written(server, within_s=2):
            return check_recovery(server, sent)
    pytest.fail("no compaction was caught")
