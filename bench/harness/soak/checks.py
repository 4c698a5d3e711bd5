"""Compares what a node answers with what was sent. Each check raises Fault."""

import struct
from collections.abc import Iterator

from .. import wire
from .load import Key, Stream, sample_around_value
from .nodes import Client, Fault

SAMPLES_A_READ = 200_000
_HISTOGRAM_FIELDS = (1, 3, 4, 12)  # The count, the sum, the schema and the buckets.


def _read(client: Client, stream: Stream, slots: range) -> Iterator[tuple[Key, bytes]]:
    """Each series, with its samples still encoded."""
    query = (stream.time(slots.start), stream.time(slots.stop) - 1, stream.matchers())
    reply = client.call("/api/v1/read", wire.read_request([query], False), wire.READ_HEADERS)
    for series in wire.fields(wire.fields(wire.decompress(reply))[1][0]).get(1, []):
        labels, at = {}, 0
        while series[at : at + 1] == b"\x0a":
            size, at = wire.read_varint(series, at + 1)
            pair = wire.fields(series[at : at + size])
            labels[pair[1][0]], at = pair[2][0], at + size
        if labels[b"tenant_id"] != stream.tenant.encode():
            raise Fault(f"the {client.node.name} showed {labels} to {stream.tenant}")
        yield (int(labels.get(b"generation", 0)), int(labels[b"number"])), series[at:]


def _by_time(encoded: bytes) -> list[tuple[int, object]]:
    series = wire.fields(encoded)
    floats, histograms = (map(wire.fields, series.get(field, [])) for field in (2, 4))
    return [
        *((one[2][0], one.get(1, [0])[0]) for one in floats),
        *((one[15][0], [one.get(field) for field in _HISTOGRAM_FIELDS]) for one in histograms),
    ]


def _difference(sent: bytes, held: bytes) -> str:
    """Empty if the two differ only in their encoding."""
    if sent == held or (wanted := _by_time(sent)) == (found := _by_time(held)):
        return ""
    ours, theirs = dict(wanted), dict(found)
    times = {
        "lost": sorted(ours.keys() - theirs.keys()),
        "deleted or never sent": sorted(theirs.keys() - ours.keys()),
        "changed": [time for time in ours if theirs.get(time, ours[time]) != ours[time]],
    }
    said = [f"{len(at)} {what}, from {at[0]} to {at[-1]}" for what, at in times.items() if at]
    return "; ".join(said) or "repeated or out of order"


def check_samples(client: Client, stream: Stream, slots: range) -> int:
    """These slots hold what was sent and not deleted, and nothing else. Returns that count."""
    count, width = 0, max(1, SAMPLES_A_READ // stream.size)
    for part in (slots[at : at + width] for at in range(0, len(slots), width)):
        held: dict[Key, bytes] = {}
        for key, samples in _read(client, stream, part):
            held[key] = held.get(key, b"") + samples
        around = {slot: sample_around_value(stream.time(slot)) for slot in part}
        wrong = {}
        for key, kept in stream.kept(part):
            if stream.kind.metric == "soak_histogram":
                sent = [wire.nested(4, stream.histogram(key[1], slot)) for slot in kept]
            else:
                sent = [stream.value(key[1], slot).join(around[slot]) for slot in kept]
            if difference := _difference(b"".join(sent), held.pop(key, b"")):
                wrong[key] = difference
            count += len(kept)
        wrong |= dict.fromkeys(held, "never sent")
        if wrong:
            raise Fault(
                f"on the {client.node.name}, {len(wrong)} series of {stream} differ in {part}, "
                f"such as {next(iter(wrong.items()))}"
            )
    return count


def check_exemplars(client: Client, stream: Stream, slots: range) -> None:
    if not (sent := stream.exemplars(slots)):
        return
    span = {"start": sent[0][0] / 1000, "end": sent[-1][0] / 1000}
    held = [
        (round(one["timestamp"] * 1000), float(one["value"]), one["labels"])
        for series in client.api("query_exemplars", query=stream.kind.metric, **span)
        for one in series["exemplars"]
    ]
    if held != sent:
        raise Fault(
            f"on the {client.node.name}, the {len(held)} exemplars of {stream} in {slots} "
            f"are not the {len(sent)} that were sent"
        )


def check_query(client: Client, stream: Stream, slots: range) -> None:
    """A panel over a stream of counters, with a step in each of these slots. A pair counts once."""
    query = f"sum({stream.kind.metric})"
    start, end = ((stream.time(slot) + 500) / 1000 for slot in (slots[0], slots[-1]))
    result = client.api("query_range", query=query, start=start, end=end, step=slots.step)["result"]
    found = [float(value) for series in result for _, value in series["values"]]
    if found != (wanted := [float(stream.total(slot)) for slot in slots]):
        first = next((pair for pair in zip(slots, found, wanted) if pair[1] != pair[2]), None)
        raise Fault(
            f"on the {client.node.name}, {query} of {stream.tenant} in {slots} has {len(found)} "
            f"steps; the first wrong slot, with its value and the right one, is {first}"
        )


def recorded(client: Client, metric: str, start_ms: int, end_ms: int) -> list[tuple[int, float]]:
    """With stale markers, which a query would hide."""
    request = wire.read_request([(start_ms, end_ms, [("__name__", "=", metric)])], False)
    reply = client.call("/api/v1/read", request, wire.READ_HEADERS)
    return [
        (time, struct.unpack("<d", struct.pack("<Q", bits))[0])
        for _, samples in wire.parse_samples_response(reply)[0]
        for time, bits in samples
    ]
