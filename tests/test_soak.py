"""The checks of bench/soak.py pass on what it sends, and fail on anything else."""

import time

import pytest

from harness import wire
from harness.soak import checks, load
from harness.soak.nodes import OPERATOR, Client, Fault, Node

SLOTS = range(load.GENERATION_SLOTS + load.SHUFFLED_SLOTS)


@pytest.fixture
def node():
    with Node("server") as server:
        yield server


def sent(node, metric):
    """A stream that the node has, and a client of its tenant."""
    streams = load.streams((int(time.time()) - 100) * 1000, scale=0.02)
    stream = next(one for one in streams if one.kind.metric == metric)
    client = Client(node, stream.tenant)
    for second in SLOTS:
        client.call(*stream.request(second))
    return client, stream


def test_one_lost_sample_of_any_kind_is_a_fault(node):
    for metric in sorted({kind.metric for kind in load.KINDS}):
        client, stream = sent(node, metric)
        assert checks.check_samples(client, stream, SLOTS) == stream.size * len(SLOTS)
        at = stream.time(7)
        one = {"match[]": f'{metric}{{number="0"}}', "start": at / 1000, "end": at / 1000}
        Client(node, OPERATOR).admin("delete_series", **one)
        with pytest.raises(Fault, match=f"1 series .*'1 lost, from {at} to {at}"):
            checks.check_samples(client, stream, SLOTS)


def test_a_changed_bit_and_a_deleted_sample_that_is_there_are_faults(node):
    client, stream = sent(node, "soak_noise")
    stream.deletes.append(load.Delete(range(3, 5), 1))
    with pytest.raises(Fault, match="2 deleted or never sent"):
        checks.check_samples(client, stream, SLOTS)

    stream.deletes.clear()
    flipped = int.from_bytes(stream.value(1, 9), "little") ^ 1
    labels = {"__name__": "soak_noise", "generation": "0", "number": "1"}
    body = wire.compress(wire.write_v1([wire.Series(labels, [(stream.time(9), flipped)])]))
    client.call("/api/v1/write", body, wire.V1_HEADERS)
    with pytest.raises(Fault, match="1 changed"):
        checks.check_samples(client, stream, SLOTS)
