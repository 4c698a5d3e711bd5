"""What the end-to-end tests share."""

import json
import re
import subprocess
import time
import urllib.parse

from harness import wire
from harness.servers import binary

MINUTE = 60_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR
NOW = int(time.time()) * 1000
ALL_TIME = (-(2**63), 2**63 - 1)
ANY_SERIES = [("__name__", "=~", ".+")]
PATIENCE_S = 60


def wait_until(condition, pause_s=0.02):
    """Polls `condition`, and returns its first true result."""
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {condition.__code__}"
        time.sleep(pause_s)
    return result


def series(name, *samples, **labels):
    return wire.Series({"__name__": name, **labels}, samples)


def key(name, **labels):
    return tuple(sorted({"__name__": name, **labels}.items()))


def model(*sent):
    """What a store holds after these series, in the form of stored()."""
    held = {}
    for one in sent:
        samples = held.setdefault(tuple(sorted(one.labels.items())), {})
        samples.update((t, wire.bits(value)) for t, value in one.samples)
    return {labels: sorted(samples.items()) for labels, samples in held.items()}


def stored(server, matchers=ANY_SERIES, span=ALL_TIME):
    """{labels: [(time, bits)]}, by remote read."""
    return dict(wire.parse_samples_response(server.read([(*span, matchers)]))[0])


def store(server, *sent, version=1):
    reply = server.write(sent, version)
    assert reply.status == 204, reply.body


def victoria_with(start, *sent, flags=()):
    """A VictoriaMetrics that shows these series. Only a restart makes sure of that at once."""
    victoria = start(*flags, kind="victoria-metrics")
    store(victoria, *sent)
    victoria.stop()
    victoria.start()
    return victoria


def write_as(server, tenant, *sent, path="/api/v1/write", headers=None):
    """The reply to a remote write. A tenant of None sends no header."""
    named = {} if tenant is None else {"X-Scope-OrgID": tenant}
    body = wire.compress(wire.write_v1(sent))
    return server.request("POST", path, body, {**wire.V1_HEADERS, **named, **(headers or {})})


def admin(server, method, route, body=None, headers=None, **parameters):
    """The status of an admin request, and its JSON if it has any."""
    query = urllib.parse.urlencode(parameters, doseq=True)
    reply = server.request(method, f"/api/v1/admin/tsdb/{route}?{query}", body, headers)
    return reply.status, json.loads(reply.body) if reply.body else None


def snapshot(server, **parameters):
    status, answer = admin(server, "POST", "snapshot", **parameters)
    assert status == 200, answer
    return server.data / "snapshots" / answer["data"]["name"]


def flush(server):
    assert admin(server, "DELETE", f"snapshots/{snapshot(server).name}")[0] == 204


def restart_with(server, *flags):
    assert server.stop() == 0
    server.flags = flags
    server.start()


def blocks(folder):
    return sorted((folder / "blocks").glob("*.block"))


def flip_byte(path, offset):
    contents = bytearray(path.read_bytes())
    contents[offset] ^= 0xFF
    path.write_bytes(contents)


def with_config(start, folder, config, *flags):
    (folder / "config.yml").write_text(json.dumps(config))
    return start(f"--config.file={folder}/config.yml", *flags)


def run_millrace(*arguments):
    command = [binary("millrace"), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)


def own_metrics(server):
    """{name with its labels as shown: value}, from /metrics."""
    lines = server.request("GET", "/metrics").body.decode().splitlines()
    pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {name: float(value) for name, value in pairs}


def samples_in_all(said):
    """The count in an import's summary."""
    return int(re.search(r"In all: (\d+) samples", said)[1])
