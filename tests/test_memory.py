"""The server under --memory.limit, judged by its peak resident memory. -s shows the figures."""

import collections
import concurrent.futures
import http.client
import itertools
import pathlib
import random
import re
import threading
import time
import urllib.parse

import pytest

from harness import wire
from support import ALL_TIME, DAY, NOW, flush, model, own_metrics, series, store, stored, wait_until

pytestmark = pytest.mark.slow

MB = 1 << 20
LIMIT = 512 * MB
REQUEST_LIMIT = LIMIT // 32
# Far above the goal, which a loaded machine may miss, and far below any timeout.
PROMPT_S = 10
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def peak_resident(server):
    status = pathlib.Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024


def check_peak(server):
    print(f"peak resident memory: {peak_resident(server) / MB:.0f} MB")
    assert peak_resident(server) < LIMIT


@pytest.fixture
def server(start):
    return start(f"--memory.limit={LIMIT // MB}MB")


def raw_write(message, headers=wire.V1_HEADERS):
    return "/api/v1/write", wire.compress(message), headers


def query(text, route="query", **parameters):
    form = urllib.parse.urlencode({"query": text, "time": NOW / 1000, **parameters})
    return f"/api/v1/{route}", form.encode(), FORM


def write_of(*sent):
    return raw_write(wire.write_v1(sent))


def filling(unit):
    """As many as a request may hold, each of which takes far more memory than bytes."""
    return unit * ((REQUEST_LIMIT - 1000) // len(unit))


def in_series(fields):
    return raw_write(wire.nested(1, wire.labels_field({"__name__": "m"}) + fields))


def in_v2_series(fields):
    return raw_write(wire.nested(4, "") + wire.nested(5, fields), wire.V2_HEADERS)


def zstd_bomb():
    headers = {**wire.V1_HEADERS, "Content-Encoding": "zstd"}
    return "/api/v1/write", wire.compress_zstd(bytes(8 * MB)) * 128, headers


REQUEST_FLAG = "--write.max-request-bytes"
SAMPLE = wire.samples_field([(NOW, 1.0)])
# By name: the request, and what its refusal must say.
PAST_A_LIMIT = {
    "body": (lambda: ("/api/v1/write", bytes(REQUEST_LIMIT + 1), wire.V1_HEADERS), REQUEST_FLAG),
    "snappy": (lambda: raw_write(bytes(REQUEST_LIMIT + 1)), REQUEST_FLAG),
    "zstd": (zstd_bomb, REQUEST_FLAG),
    "samples": (lambda: in_series(filling(wire.nested(2, ""))), REQUEST_FLAG),
    "series": (lambda: raw_write(filling(wire.nested(1, ""))), REQUEST_FLAG),
    "metadata": (lambda: raw_write(filling(wire.nested(3, wire.nested(2, "m")))), REQUEST_FLAG),
    "empty labels": (lambda: in_series(filling(wire.nested(1, "")) + SAMPLE), REQUEST_FLAG),
    "exemplar labels": (
        lambda: in_series(wire.nested(3, filling(wire.nested(1, "")))),
        REQUEST_FLAG,
    ),
    "buckets": (lambda: in_series(wire.nested(4, wire.nested(12, filling(b"\0")))), REQUEST_FLAG),
    "spans": (lambda: in_series(wire.nested(4, filling(wire.nested(11, "")))), REQUEST_FLAG),
    "symbols": (lambda: raw_write(filling(wire.nested(4, "")), wire.V2_HEADERS), REQUEST_FLAG),
    "2.0 series": (lambda: raw_write(filling(wire.nested(5, "")), wire.V2_HEADERS), REQUEST_FLAG),
    "2.0 labels": (lambda: in_v2_series(wire.nested(1, filling(b"\0\0"))), REQUEST_FLAG),
    "2.0 samples": (lambda: in_v2_series(filling(wire.nested(2, ""))), REQUEST_FLAG),
    "labels": (
        lambda: write_of(series("m", (NOW, 1.0), **{f"l{i}": "v" for i in range(256)})),
        "--write.max-labels",
    ),
    "label": (
        lambda: write_of(series("m", (NOW, 1.0), long="v" * 65536)),
        "--write.max-label-bytes",
    ),
    "future": (lambda: write_of(series("m", (NOW + DAY, 1.0))), "--write.max-future"),
    "active series": (
        lambda: write_of(*(series("capped", (NOW, 1.0), i=str(i)) for i in range(20_000))),
        "limits.per_metric",
    ),
    "import line": (
        lambda: ("/api/v1/import", b"m 1\nm{" + b'a="",' * 6 * MB, {}),
        "--memory.limit",
    ),
    "query text": (lambda: query("up" + " " * MB), "--query.max-bytes"),
    "query depth": (lambda: query("(" * 100_000 + "1" + ")" * 100_000), "--query.max-depth"),
    "query steps": (lambda: query("up", "query_range", start=0, end=1e9, step=1), "11,000"),
    "query memory": (lambda: query("count_over_time(vector(1)[10y:1s])"), "--query.max-"),
    "read matchers": (
        lambda: (
            "/api/v1/read",
            wire.read_request([(*ALL_TIME, [("job", "=", "x" * 2 * MB)])], False),
            wire.READ_HEADERS,
        ),
        "limit",
    ),
}


def test_input_past_each_limit_is_refused_and_the_server_goes_on(start, tmp_path):
    rules = tmp_path / "rules.yml"
    rules.write_text("limits: {per_metric: {series: 1000}}")
    flags = [f"--memory.limit={LIMIT // MB}MB", f"{REQUEST_FLAG}={REQUEST_LIMIT // MB}MB"]
    server = start(*flags, f"--config.file={rules}")
    for number, (name, (make, cause)) in enumerate(PAST_A_LIMIT.items()):
        request = make()
        began = time.monotonic()
        reply = server.request("POST", *request)
        took_s = time.monotonic() - began
        print(f"{name}: {reply.status} in {took_s * 1000:.0f} ms")
        statuses = (503,) if cause == "--memory.limit" else (400, 422)
        assert reply.status in statuses and cause in reply.body.decode(), (name, reply.body[:300])
        assert took_s < PROMPT_S, name

        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            replies = pool.map(lambda _: server.request("POST", *request), range(8))
            assert {one.status for one in replies} <= {reply.status, 503}, name
        alive = series("alive", (NOW + number, 1.0))
        wait_until(lambda: server.write([alive]).status == 204)
    assert [len(held) for held in stored(server, [("__name__", "=", "alive")]).values()] == [
        len(PAST_A_LIMIT)
    ]
    check_peak(server)


def test_the_largest_requests_get_through_a_small_limit(start):
    server = start("--memory.limit=64MB")
    template = wire.write_v1(
        series("m", (NOW, 1.0), id=f"@@@@-{i:06}-{'x' * 245}") for i in range(6800)
    )
    assert 0.95 < len(template) / (2 * MB) <= 1
    for number in range(8):
        request = raw_write(template.replace(b"@@@@", b"%04d" % number))
        wait_until(lambda: server.request("POST", *request).status == 204, pause_s=0.2)


def test_a_small_limit_starts_the_threads_of_few_cores(start):
    def threads(cores):
        server = start("--memory.limit=64MB", f"--cpu.cores={cores}")
        return len(list(pathlib.Path(f"/proc/{server.process.pid}/task").iterdir()))

    assert threads(1024) <= threads(4) + 4


def test_the_largest_requests_of_vmagent_are_stored_under_128_mb(start):
    server = start("--memory.limit=128MB")
    chance = random.Random(1)
    template = wire.write_v1(
        series("m", (NOW, 1.0), id=f"@@@@-{chance.randbytes(390).hex()}") for _ in range(10_000)
    )
    assert 0.95 < len(template) / (8 * MB) <= 1
    for number in range(8):
        request = raw_write(template.replace(b"@@@@", b"%04d" % number))
        reply = wait_until(lambda: (r := server.request("POST", *request)).status != 503 and r, 0.2)
        assert reply.status == 204, reply.body
    print(f"peak resident memory: {peak_resident(server) / MB:.0f} MB")
    assert peak_resident(server) < 128 * MB


def test_a_request_that_a_larger_server_would_take_gets_503(start):
    server = start("--memory.limit=64MB")
    long_label = series("m", (NOW, 1.0), id="x" * 60_000)
    for request in (
        write_of(*[long_label] * 100),
        write_of(series("m", (NOW, 1.0), id=random.Random(1).randbytes(3 * MB).hex())),
        raw_write(wire.write_v2([long_label] * 100), wire.V2_HEADERS),
        raw_write(wire.write_v1([series("m")]) * 150_000),
        ("/api/v1/import", b"m 1\n# " + b"x" * 4 * MB + b"\n", {}),
    ):
        reply = server.request("POST", *request)
        assert reply.status == 503 and b"--memory.limit" in reply.body, reply.body
    reply = server.request("POST", *raw_write(bytes(64 * MB + 1)))
    assert reply.status == 400 and REQUEST_FLAG.encode() in reply.body


def test_a_block_cache_as_large_as_the_limit_starves_nothing(start):
    server = start("--memory.limit=64MB", "--storage.tsdb.block-cache-bytes=64MB")
    assert "--storage.tsdb.block-cache-bytes leaves too little" in server.log()
    chance = random.Random(1)
    for number in range(48):
        sent = [
            series(f"m{number}", (NOW, 1.0), id=chance.randbytes(5000).hex()) for _ in range(100)
        ]
        wait_until(lambda: server.write(sent).status == 204, pause_s=0.05)
    flush(server)
    for number in range(48):
        path = f"/api/v1/series?match[]=m{number}"
        wait_until(lambda: server.request("GET", path).status == 200)
    wait_until(lambda: server.write(sent).status == 204)


def test_a_write_with_no_room_to_be_decoded_is_counted(server):
    # An import holds memory for its unfinished line.
    importing = server.connect()
    importing.putrequest("POST", "/api/v1/import?format=prometheus")
    importing.putheader("Content-Length", str(8 * MB))
    importing.endheaders(b"# " + b"x" * 4 * MB)
    wait_until(lambda: own_metrics(server)['millrace_memory_held_bytes{by="writes"}'] > MB)
    assert server.request("POST", *raw_write(bytes(REQUEST_LIMIT))).status == 503
    importing.close()
    metrics = own_metrics(server)
    failures = 'millrace_write_failures_total{cause="unavailable",protocol="remote_write"}'
    assert metrics[failures] == metrics["millrace_memory_refused_writes_total"] == 1


SERIES_A_REQUEST = 10_000
FLOOD_REQUESTS = 400  # Twice the limit, as the head would hold them.
HEAVY_READS = [
    query("count by (id) (flood)"),
    query("sort(flood + on (id) flood)"),
    query('label_replace(flood, "copy", "$1$1", "id", "(.*)")'),
    query("flood", "query_range", start=NOW / 1000, end=NOW / 1000 + 290, step=0.1),
    query('quantile(0.5, flood{id=~".*7.*"})'),
    ("/api/v1/series", b"match[]=flood", FORM),
    ("/api/v1/label/id/values", None, {}),
    ("/api/v1/export", b"match[]=flood&format=arrow", FORM),
    (
        "/api/v1/read",
        wire.read_request([(*ALL_TIME, [("__name__", "=", "flood")])], False),
        wire.READ_HEADERS,
    ),
]


class Flood:
    """Senders of ever new series, which retry as Prometheus does, and readers of all of them."""

    def __init__(self, server):
        self.server = server
        self.template = wire.write_v1(
            series("flood", (NOW, float(i)), request="@@@@", id=f"@@@@-{i:05}-{'x' * 100}")
            for i in range(SERIES_A_REQUEST)
        )
        self.numbers = itertools.count()
        self.ended = threading.Event()
        self.answers = []  # (route, status)

    def send(self):
        while (number := next(self.numbers)) < FLOOD_REQUESTS:
            request = raw_write(self.template.replace(b"@@@@", b"%04d" % number))
            wait_until(lambda: self.is_acknowledged(request), pause_s=0.1)

    def is_acknowledged(self, request):
        reply = self.server.request("POST", *request)
        self.answers.append(("write", reply.status))
        assert reply.status == 204 or (reply.status == 503 and reply.headers["Retry-After"]), reply
        return reply.status == 204

    def read(self, path, body, headers):
        while not self.ended.wait(0.2):
            connection = self.server.connect()
            connection.request("POST" if body else "GET", path, body, headers)
            try:
                reply = connection.getresponse()
                # A long answer is left half read, as by a user who gives up.
                start = reply.read(MB if reply.status == 200 else None)
            except (ConnectionResetError, http.client.IncompleteRead):
                continue  # The limit was met after the answer had begun.
            finally:
                connection.close()
            self.answers.append((path, reply.status))
            is_refusal = reply.status in (400, 422, 503) and b"memory" in start
            assert reply.status == 200 or is_refusal or b"too many samples" in start, (path, start)


def test_a_flood_of_new_series_beside_heavy_queries_ends_in_refusals_and_loses_nothing(server):
    flood = Flood(server)
    with concurrent.futures.ThreadPoolExecutor(32) as pool:
        readers = [pool.submit(flood.read, *request) for request in HEAVY_READS]
        try:
            for sender in [pool.submit(flood.send) for _ in range(4)]:
                sender.result()
        finally:
            flood.ended.set()
        for reader in readers:
            reader.result()
    print(sorted(collections.Counter(flood.answers).items()))
    assert any(status >= 400 for _, status in flood.answers)
    check_peak(server)

    server.kill()
    server.start()
    total = str(sum(range(SERIES_A_REQUEST)))
    for tens in range(FLOOD_REQUESTS // 10):
        request = query(
            f'sum by (request) (flood{{request=~"{tens:03}."}} + 1) - {SERIES_A_REQUEST}'
        )
        body = wait_until(lambda: (r := server.request("POST", *request)).status != 503 and r).body
        assert body.count(f'"{total}"'.encode()) == 10, body
    check_peak(server)


def test_a_long_series_that_arrives_backwards_is_read_and_flushed_within_the_limit(server):
    # Many other series keep the head from being flushed early, as a backfill.
    store(server, *(series("other", (NOW, 1.0), i=str(i)) for i in range(30_000)))
    step, requests = 1 << 14, 1500
    # Times that differ only past their first two bytes, so that one template serves all requests.
    first = NOW // step * step - step
    template = wire.write_v1([series("long", *((first + i, 1.0) for i in range(step)))])
    for number in range(requests):
        message = template.replace(wire.varint(first)[2:], wire.varint(first - number * step)[2:])
        assert server.request("POST", *raw_write(message)).status == 204
    count = query(f"count_over_time(long[{100 * step}ms])", time=(first + step - 1) / 1000)
    assert f'"{100 * step}"'.encode() in server.request("POST", *count).body
    flush(server)
    assert f"samples={30_000 + step * requests}" in server.log()
    check_peak(server)


def test_a_head_that_outgrows_the_addresses_of_the_next_start_is_flushed_in_parts(start):
    limited = ["prlimit", f"--as={32 << 30}"]  # Gives each of a head's arrays 256 MiB.
    server = start("--memory.limit=4GB")
    for batch in range(150):
        numbers = range(batch * 100, batch * 100 + 100)
        store(server, *(series("m", (NOW, n), n=str(n), pad=f"{n:08}" * 2500) for n in numbers))
    server.process.kill()
    server.process.wait()

    server.launcher = limited
    server.start()
    assert "flushing it in parts" in server.log()
    for n in (0, 7_500, 14_999):
        sent = series("m", (NOW, n), n=str(n), pad=f"{n:08}" * 2500)
        assert stored(server, [("n", "=", str(n))]) == model(sent)
