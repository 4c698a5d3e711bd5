"""What the tests with pyarrow and Polars share."""

import io
import json
import struct
import urllib.parse

import pyarrow as pa

from support import HOUR, NOW

START = NOW - HOUR
STREAM = {"Content-Type": "application/vnd.apache.arrow.stream"}


def from_bits(bits):
    return struct.unpack("<d", struct.pack("<Q", bits))[0]


def table(**labels):
    """A row for each cell of the label columns: row i has the time START + i and the value i."""
    rows = range(len(next(iter(labels.values()))))
    times = pa.array([START + i for i in rows], pa.timestamp("ms"))
    return pa.table({"timestamp": times, "value": pa.array(rows, pa.float64()), **labels})


def ipc(*parts, new=pa.ipc.new_stream, **options):
    out = io.BytesIO()
    with new(out, parts[0].schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        for part in parts:
            writer.write(part)
    return out.getvalue()


def post(server, body, headers=STREAM, **parameters):
    path = "/api/v1/import?" + urllib.parse.urlencode(parameters)
    reply = server.request("POST", path, body, headers)
    return reply.status, json.loads(reply.body)


def load(server, body, headers=STREAM, **parameters):
    status, answer = post(server, body, headers, **parameters)
    assert status == 200, answer
    return answer["data"]


def export(server, selector='{__name__!=""}', format="arrow"):
    query = urllib.parse.urlencode({"match[]": selector, "format": format})
    reply = server.request("GET", f"/api/v1/export?{query}")
    assert reply.status == 200, reply.body
    return reply.body
