"""A pytest plugin that keeps the answers of Prometheus 3, for machines that have none.

To record them again: PROMETHEUS_BIN=… python3 -m pytest --prometheus=record -m recorded
"""

import contextlib
import hashlib
import json
import lzma
import pathlib

import pytest

from harness import wire
from harness.servers import version_of

FOLDER = pathlib.Path(__file__).parent / "fixtures/prometheus"


def pytest_addoption(parser):
    parser.addoption(
        "--prometheus",
        choices=["replay", "live", "record"],
        default="replay",
        help="compare with the recorded answers; ask PROMETHEUS_BIN; or ask it and record",
    )


def replies(server, sent, paths):
    """Writes the series, and returns the status and the body of a GET of each path."""
    assert server.write(sent).status == 204
    return get_each(server, paths)


def get_each(server, paths):
    with contextlib.closing(server.connect()) as connection:
        found = []
        for path in paths:
            connection.request("GET", path)
            reply = connection.getresponse()
            found.append([reply.status, reply.read().decode()])
        return found


@pytest.fixture
def from_prometheus(request):
    """What `ask` gets from Prometheus 3. Fails if the recording is of other inputs."""
    mode = request.config.getoption("prometheus")

    def get(name, input_bytes, ask):
        file = FOLDER / f"{name}.json.xz"
        inputs = hashlib.sha256(input_bytes)
        if mode == "replay":
            recording = json.loads(lzma.decompress(file.read_bytes()))
            assert recording["inputs_sha256"] == inputs.hexdigest(), (
                f"{file.name} has the answers for other flags, data or requests. "
                "Record them again, as docs/development.md says."
            )
            return recording["replies"]
        version = version_of("prometheus")
        assert version >= (3, 12), "PROMETHEUS_BIN must name Prometheus 3.12 or later"
        recording = {
            "prometheus": ".".join(map(str, version)),
            "inputs_sha256": inputs.hexdigest(),
            "replies": ask(),
        }
        if mode == "record":
            text = json.dumps(recording, separators=(",", ":"))
            file.write_bytes(lzma.compress(text.encode(), preset=9 | lzma.PRESET_EXTREME))
        return recording["replies"]

    return get


@pytest.fixture
def prometheus_replies(from_prometheus, start):
    """replies() of Prometheus 3 with these flags."""

    def get(name, flags, sent, paths):
        inputs = wire.write_v1(sent) + json.dumps([flags, paths]).encode()
        return from_prometheus(
            name, inputs, lambda: replies(start(*flags, kind="prometheus"), sent, paths)
        )

    return get
