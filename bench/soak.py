#!/usr/bin/env python3
"""One server with tenants, OTLP, rules, a bucket and a peer, under load and with kills. Exits with
1 if a sample is lost, a result is wrong, an error is logged, or memory, files or threads grow."""

import argparse
import contextlib
import pathlib
import resource
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable

from harness.servers import binary
from harness.slow_s3 import bucket_flag, minio
from harness.soak import rules
from harness.soak.nodes import OPERATOR, PATIENCE_SECONDS, Client, Fault, Node
from harness.soak.run import Run
from harness.tables import Row, print_table

# How far the median of the calm stretch's last quarter may be above that of an early quarter: a
# share, and an amount. The first eighth is left out, since caches and pools are still filling.
MARGINS = {"Anonymous memory, MB": (0.1, 8), "Open files": (0, 8), "Threads": (0, 2)}


def eventually(check: Callable[[Node], int], node: Node) -> int:
    """For what repair and mending bring about."""
    deadline = time.monotonic() + PATIENCE_SECONDS / 2
    while time.monotonic() < deadline:
        with contextlib.suppress(Fault):
            return check(node)
        time.sleep(10)
    return check(node)


def check_flat(run: Run, node: Node, row: Row) -> None:
    usage = run.usage[node]
    if not (eighth := len(usage) // 8):
        raise Fault("the stretch without kills was too short to show a leak")
    grown = []
    for name, (share, amount) in MARGINS.items():
        early = statistics.median(one[name] for one in usage[eighth : 3 * eighth])
        late = statistics.median(one[name] for one in usage[-2 * eighth :])
        row |= {f"{name}: early": early, f"{name}: late": late}
        if late > early * (1 + share) + amount:
            grown.append(f"{name} from {early:.0f} to {late:.0f}")
    if grown:
        raise Fault(f"the {node.name} grew: {'; '.join(grown)}")


def check_log(run: Run, node: Node) -> None:
    for message, count in node.logged("warn").items():
        run.say(f"the {node.name} warned {count} times: {message}")
    if errors := node.logged("error"):
        raise Fault(f"the {node.name} logged errors: {dict(errors)}")


def stop(node: Node) -> None:
    node.expect_running()
    if code := node.stop():
        raise Fault(f"the {node.name} stopped with {code}: {node.log()[-1000:]}")


def restore(node: Node, bucket: str) -> None:
    command = [binary("millrace"), "restore", bucket, "--at=now"]
    done = subprocess.run([*command, f"--storage.tsdb.path={node.data}"], capture_output=True)
    if done.returncode:
        raise Fault(f"the restore failed: {done.stderr.decode()}")


def judge(run: Run, restored: Node, bucket: str, table: dict[str, Row]) -> None:
    def note(node: Node, title: str, count: Callable[[], int]) -> None:
        run.say(f"the {node.name}: {title.lower()}")
        run.attempt(lambda: table[node.name].update({title: count()}))

    samples, steps = "Samples that are right", "Recorded steps that are right"
    server, peer = run.server, run.peer
    note(server, samples, lambda: run.check_all_samples(server))
    # The peer comes first: until it has mended its results, the server may take them from it.
    for node in (peer, server):
        note(node, steps, lambda: eventually(run.check_all_sums, node))
    note(peer, samples, lambda: eventually(run.check_all_samples, peer))
    note(server, "Alerts that fired", lambda: run.receiver.check(server, run.calm))
    if error := Client(server, OPERATOR).api("status/bucket")["error"]:
        run.faults.append(f"the bucket fails: {error}")
    for node in (server, peer):
        run.attempt(check_flat, run, node, table[node.name])
        table[node.name]["Requests that were repeated"] = node.retries
        run.attempt(stop, node)
    restore(restored, bucket)
    restored.start()
    note(restored, samples, lambda: run.check_all_samples(restored))
    note(restored, steps, lambda: run.check_all_sums(restored))
    run.attempt(stop, restored)
    for node in (server, peer, restored):
        run.attempt(check_log, run, node)


def cpu_seconds() -> float:
    """Of this process and its children that have ended."""
    both = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in both)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--scale", type=float, default=1, help="1 is 4,440 samples a second")
    parser.add_argument("--seed", type=int, default=1, help="of the kills, deletes and reads")
    options = parser.parse_args()
    if options.minutes < 1 or options.scale <= 0:
        parser.error("--minutes must be at least 1, and --scale above 0")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that the servers end too.

    folder = pathlib.Path(tempfile.mkdtemp(prefix="soak-"))
    server, peer, restored = nodes = Node("server"), Node("peer"), Node("restored copy")
    folders = [folder, *(node.home for node in nodes)]
    print("These are kept after a fault:", *folders, file=sys.stderr)
    table: dict[str, Row] = {node.name: {} for node in nodes}
    with minio(folder) as port, rules.Receiver() as receiver, contextlib.ExitStack() as started:
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        started.callback(receiver.shutdown)
        for node in nodes:
            started.callback(node.kill)
        bucket = bucket_flag(folder, port, "soak")
        # With so small a cache, the old samples are read from the bucket.
        server.flags += [bucket, "--objstore.cache-size=1MB"]
        for node, other in ((server, peer), (peer, server)):
            node.join(other)
            node.flags.append(rules.configure(node, receiver, 0))
            node.start()
        run = Run(server, peer, receiver, round(options.minutes * 60), options.scale)
        if run.go(options.seed):
            run.attempt(judge, run, restored, bucket, table)

    table["server"] |= dict(sorted(run.counts.items()))
    table["server"] |= {"Without kills: minutes": len(run.calm) / 60, "Faults": len(run.faults)}
    run.say(f"all processes together took {cpu_seconds() / run.now():.2f} cores")
    print_table({name.capitalize(): row for name, row in table.items()})
    if run.faults:
        raise SystemExit("\n".join([f"{len(run.faults)} faults:", *run.faults[:20]]))
    for one in folders:
        shutil.rmtree(one)


if __name__ == "__main__":
    main()
