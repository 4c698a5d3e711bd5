"""Real nodes that repair each other. src/peers has the simulation of their faults."""

import concurrent.futures
import http.server
import itertools
import json
import re
import shutil
import threading
import time

import pytest

from harness import wire
from harness.servers import free_port
from secured import AUTH, TOKENS, bearer, start_secured
from support import (
    DAY,
    NOW,
    admin,
    blocks,
    flip_byte,
    flush,
    model,
    own_metrics,
    restart_with,
    run_millrace,
    series,
    store,
    stored,
    wait_until,
    write_as,
)

OFTEN = "--peer.interval=1s"
OLD = NOW - 400 * DAY


@pytest.fixture
def pair(start):
    """Both have the same flags, as the pods of a StatefulSet do."""
    nodes = [start(), start()]
    for node in nodes:
        assert node.stop() == 0
        node.flags = [OFTEN, *(f"--peer.url=http://{one.address}" for one in nodes)]
    for node in nodes:
        node.start()
    return nodes


def status(node):
    return node.api("status/peers")["data"]


def peer_of(node):
    (peer,) = status(node)["peers"]
    return peer


def await_equal(expected, *nodes):
    """A node that is repairing may refuse the read."""

    def holds_it(node):
        try:
            return stored(node) == expected
        except RuntimeError:
            return False

    wait_until(lambda: all(map(holds_it, nodes)), pause_s=0.1)


def test_a_node_that_was_down_has_everything_when_it_says_that_it_is_ready(pair):
    a, b = pair
    both = series("up", (OLD, 1.0), (NOW - 1000, 9.0))
    for node in pair:
        store(node, both, series("secret", (OLD, 1.0)))
    b.kill()

    now = int(time.time() * 1000)
    missed = series("up", (OLD, 2.0), (now, 3.0))
    exemplar = wire.Series({"__name__": "up"}, [], [], [(now, 0.5, {"trace": "t"})])
    latency = wire.Series({"__name__": "latency"}, [], [wire.histogram(now, [1, 2], 3.0)])
    store(a, missed, exemplar, latency)
    assert (
        a.request("POST", "/api/v1/import?format=prometheus", b"# HELP up Is it.\nup 4 5\n")[0]
        == 200
    )
    assert write_as(a, "eu", series("up", (now, 5.0))).status == 204
    assert admin(a, "POST", "delete_series", end=1 + OLD // 1000, **{"match[]": "secret"})[0] == 204
    assert admin(a, "POST", "clean_tombstones")[0] == 204
    assert "until every peer has confirmed" in a.log()
    wait_until(lambda: peer_of(a)["state"] == "unreachable")
    assert a.request("GET", "/-/ready").status == 200
    assert own_metrics(a)[f'millrace_peer_up{{peer="http://{b.address}"}}'] == 0
    assert status(a)["unconfirmedDeletes"] == 1

    b.start()
    assert stored(b) == stored(a)
    for route in ("query?query=latency", "query_exemplars?query=up", "metadata?"):
        path = f"/api/v1/{route}&time={now / 1000}"
        assert b.request("GET", path).body == a.request("GET", path).body
        assert len(a.request("GET", path).body) > 80
    counts = {"samples": 5, "exemplars": 1, "metadata": 1, "deletes": 1}
    assert peer_of(b)["repaired"] == {**counts, "replaced": 1, "conflicts": 0}
    for kind, count in counts.items():
        name = f'millrace_peer_repaired_total{{kind="{kind}",peer="http://{a.address}"}}'
        assert own_metrics(b)[name] == count
    wait_until(lambda: status(a)["unconfirmedDeletes"] == 0)
    assert not any(b"secret" in file.read_bytes() for file in a.data.rglob("*") if file.is_file())


def test_an_emptied_node_fills_itself_and_a_damaged_one_mends_itself(pair):
    a, b = pair
    sent = [
        series("m", *((OLD + i * DAY, i / 7 + n) for i in range(50)), n=str(n)) for n in range(9)
    ]
    store(a, *sent)
    flush(a)
    assert b.stop() == 0
    shutil.rmtree(b.data)
    b.start()
    assert stored(b) == model(*sent) and blocks(b.data)

    assert a.stop() == 0
    flip_byte(blocks(a.data)[0], 20)
    a.start()
    assert stored(a) == model(*sent)
    assert status(a)["mendedBlocks"] == 1 and list(a.data.glob("damaged-*/blocks/*.block"))


def test_deltas_are_copied_as_they_are_stored(pair):
    a, b = pair
    store(a, series("requests_total", (OLD, 2.0), (OLD + 1, 3.0), __delta__="counter"))
    assert len(totals := stored(a)) == 1
    await_equal(totals, b)


def test_a_peer_needs_the_right_to_read_and_the_same_group(start, ca):
    absent = f"--peer.url=127.0.0.1:{free_port()}"
    guarded = start_secured(
        start,
        ca.folder,
        {**ca.tls(), **AUTH},
        absent,
        context=ca.trust(),
        headers=bearer(TOKENS["write"]),
    )
    sent = series("up", (OLD, 1.0))
    store(guarded, sent)

    def follower(right, *flags):
        (token := ca.folder / right).write_text(TOKENS[right])
        url, trust = f"--peer.url=https://{guarded.address}", f"--peer.tls.ca-file={ca.cert}"
        node = start(url, trust, f"--peer.bearer-token-file={token}", *flags, wait=False)
        wait_until(lambda: re.search("cannot repair from a peer|answering reads", node.log()))
        return node

    for node, cause in [(follower("write"), "403"), (follower("read", "--peer.group=x"), "group")]:
        assert peer_of(node)["state"] == "refused" and cause in peer_of(node)["error"]
        assert node.request("GET", "/-/ready").status == 503, "it is empty, and the peer serves"
    assert stored(follower("read")) == model(sent)


def test_a_server_without_peers_keeps_nothing_for_them(server, start):
    assert "--peer.url" in peer_of(start(f"--peer.url={server.address}"))["error"]
    store(server, series("up", (OLD, 1.0)))
    assert status(server)["peers"] == [] and not (server.data / "peers").exists()
    follower = start(f"--peer.url={server.address}", wait=False)
    wait_until(lambda: "this node has no peers (--peer.url)" in follower.log())
    assert follower.request("GET", "/-/ready").status == 503
    refused = run_millrace(
        "serve", f"--storage.tsdb.path={server.home / 'x'}", "--peer.url=ftp://x"
    )
    assert refused.returncode == 1 and "--peer.url" in refused.stderr


def test_a_delete_made_while_the_flag_was_forgotten_reaches_the_peer(pair):
    a, b = pair
    for node in pair:
        store(node, series("gone", (OLD, 1.0)))
    flags = a.flags
    restart_with(a)
    store(b, series("gone", (OLD, 1.0), only="b"))
    assert b.stop() == 0
    assert admin(a, "POST", "delete_series", **{"match[]": "gone"})[0] == 204
    restart_with(a, f"--peer.url={a.address}")
    assert "leads to this node itself" in a.log()
    assert status(a)["peers"] == [] and status(a)["unconfirmedDeletes"] == 1
    restart_with(a, *flags)
    b.start()
    await_equal({}, a, b)


def test_a_bucket_each_and_a_peer_bring_a_lost_disk_back(pair, tmp_path):
    a, b = pair
    for name, node in zip("ab", pair):
        bucket = {"type": "FILESYSTEM", "config": {"directory": str(tmp_path / name)}}
        (file := tmp_path / f"{name}.yml").write_text(json.dumps(bucket))
        restart_with(
            node, *node.flags, f"--objstore.config-file={file}", "--objstore.ship-interval=1s"
        )

    def lose_disk(node):
        assert node.stop() == 0
        shutil.rmtree(node.data)

    kept, again = series("kept", (OLD, 1.0), (NOW, 2.0)), series("again", (OLD + 1, 2.0))
    for node in pair:
        store(node, kept, series("again", (OLD, 1.0)), series("m", (OLD, 1.0), key="hunter2"))
        flush(node)
    assert admin(a, "POST", "delete_series", **{"match[]": "again"})[0] == 204
    store(a, again)
    wait_until(lambda: not any(status(node)["unconfirmedDeletes"] for node in pair))

    lose_disk(b)
    missed = series("missed", (OLD, 3.0))
    store(a, missed)
    assert (
        admin(a, "POST", "delete_series", end=1 + OLD // 1000, **{"match[]": '{key="hunter2"}'})[0]
        == 204
    )
    b.start()
    assert stored(b) == model(kept, again, missed)
    assert peer_of(b)["repaired"]["samples"] <= 2, "the others come from the bucket"

    for node in pair:
        assert admin(node, "POST", "clean_tombstones")[0] == 204
    wait_until(lambda: not any(status(node)["unconfirmedDeletes"] for node in pair))
    for node in pair:
        assert node.stop() == 0
    for folder in (tmp_path, a.data, b.data):
        assert not [f for f in folder.rglob("*") if f.is_file() and b"hunter2" in f.read_bytes()]

    # What was repaired is in the bucket too, and a peer gets what is only there.
    for node in pair:
        shutil.rmtree(node.data)
    shutil.rmtree(tmp_path / "a")
    b.start()
    a.start()
    assert stored(a) == stored(b) == model(kept, again, missed)


def test_a_delete_that_only_the_bucket_has_reaches_the_peer(pair, tmp_path):
    a, b = pair
    bucket = {"type": "FILESYSTEM", "config": {"directory": str(tmp_path / "a")}}
    (file := tmp_path / "a.yml").write_text(json.dumps(bucket))
    restart_with(a, *a.flags, f"--objstore.config-file={file}")
    for node in pair:
        store(node, series("m", (OLD, 1.0)))
    assert b.stop() == 0
    assert admin(a, "POST", "delete_series", end=1 + OLD // 1000, **{"match[]": "m"})[0] == 204
    store(a, again := series("m", (OLD + 1, 2.0)))
    assert a.stop() == 0
    shutil.rmtree(a.data)
    a.start()
    assert status(a)["unconfirmedDeletes"] == 1
    b.start()
    await_equal(model(again), a, b)


@pytest.mark.slow
def test_a_peer_that_freezes_within_a_comparison_is_given_up_in_seconds(pair, start):
    a, b = pair
    store(b, sent := series("up", (OLD, 1.0)))
    is_over, requests = threading.Event(), itertools.count()

    class Freezing(http.server.BaseHTTPRequestHandler):
        """Passes on the first greeting, and then never answers."""

        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if next(requests) > 0:
                is_over.wait()
                return
            reply = a.request(self.command, self.path, body).body
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        do_GET = do_POST = forward

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Freezing) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,)).start()
        try:
            began = time.monotonic()
            node = start(f"--peer.url=127.0.0.1:{proxy.server_port}", f"--peer.url={b.address}")
            assert time.monotonic() - began < 30, "only the request's own limit has ended it"
            assert stored(node) == model(sent)
        finally:
            is_over.set()
            proxy.shutdown()


@pytest.mark.threads
def test_writes_deletes_and_flushes_on_both_nodes_at_once_end_the_same(pair):
    is_over, acknowledged = threading.Event(), []

    def send(node, *sent):
        wait_until(lambda: node.write(sent).status == 204)

    def write(node, number):
        at = int(time.time() * 1000) - number % 3 * DAY
        sent = [series("kept", (at, 1.0), to=node.address, i=str(i)) for i in range(20)]
        send(node, *sent, series("doomed", (at, 1.0)))
        acknowledged.extend(sent)

    def delete(node, _):
        assert admin(node, "POST", "delete_series", **{"match[]": "doomed"})[0] == 204

    def tidy(node, _):
        assert admin(node, "POST", "clean_tombstones")[0] == 204
        own_metrics(node)

    def repeat(job, node):
        for number in itertools.count():
            job(node, number)
            if is_over.wait(0.02 if job is write else 0.3):
                return

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        jobs = [pool.submit(repeat, job, node) for job in (write, delete, tidy) for node in pair]
        try:
            for node in pair:
                wait_until(lambda: peer_of(node)["repaired"]["deletes"] >= 4)
        finally:
            is_over.set()
    for job in jobs:
        job.result()
    delete(pair[0], 0)
    await_equal(model(*acknowledged), *pair)


@pytest.mark.slow
def test_a_node_mends_the_wrong_results_of_rules_that_a_lost_peer_has_left(pair, tmp_path):
    """The peer's expressions differ, which stands in for inputs that it lacks."""
    a, b = pair
    for node, value in ((a, 1), (b, 2)):
        rules = [
            {"record": "value", "expr": f"vector({value})"},
            {"record": "extra", "expr": f"vector({value}) > 1"},
        ]
        group = {"name": "g", "interval": "1s", "query_offset": "0s", "rules": rules}
        (tmp_path / f"rules{value}.yml").write_text(json.dumps({"groups": [group]}))
        config = tmp_path / f"config{value}.yml"
        config.write_text(json.dumps({"rule_files": [f"rules{value}.yml"]}))
        assert node.stop() == 0
        node.flags.append(f"--config.file={config}")
        node.start()
        wait_until(lambda: node.api("query", query="value").get("data", {}).get("result"))

    def wrong_metrics():
        """None while it refuses reads."""
        replies = [a.api("query", query=f"max_over_time({m}[1h]) > 1") for m in ("value", "extra")]
        if all("data" in reply for reply in replies):
            return sum(len(reply["data"]["result"]) for reply in replies)
        return None

    wait_until(lambda: wrong_metrics() == 2, pause_s=0.1)
    b.kill()
    wait_until(lambda: wrong_metrics() == 0, pause_s=0.5)
