"""OTLP metrics as a sender sees them. A message is a dict in the form of OTLP's JSON."""

import base64
import gzip
import json
import struct
from collections.abc import Iterable, Mapping
from typing import Any

from . import wire
from .servers import Reply, Server

Message = dict[str, Any]

PATH = "/api/v1/otlp/v1/metrics"
PROTOBUF = {"Content-Type": "application/x-protobuf"}
DELTA, CUMULATIVE = 1, 2

# For each message, its fields as name:number:type.
_TIMES = "startTimeUnixNano:2:fixed timeUnixNano:3:fixed"
_TOTALS = f"{_TIMES} count:4:fixed sum:5:double"
_SCHEMA = {
    "Request": "resourceMetrics:1:ResourceMetrics",
    "ResourceMetrics": "resource:1:Resource scopeMetrics:2:ScopeMetrics",
    "Resource": "attributes:1:KeyValue",
    "ScopeMetrics": "scope:1:Scope metrics:2:Metric schemaUrl:3:text",
    "Scope": "name:1:text version:2:text attributes:3:KeyValue",
    "Metric": "name:1:text description:2:text unit:3:text gauge:5:Sum sum:7:Sum "
    "histogram:9:Histogram exponentialHistogram:10:Exponential summary:11:Summary",
    "Sum": "dataPoints:1:NumberPoint aggregationTemporality:2:varint isMonotonic:3:varint",
    "Histogram": "dataPoints:1:HistogramPoint aggregationTemporality:2:varint",
    "Exponential": "dataPoints:1:ExponentialPoint aggregationTemporality:2:varint",
    "Summary": "dataPoints:1:SummaryPoint",
    "NumberPoint": f"attributes:7:KeyValue {_TIMES} asDouble:4:double asInt:6:fixed "
    "exemplars:5:Exemplar flags:8:varint",
    "HistogramPoint": f"attributes:9:KeyValue {_TOTALS} bucketCounts:6:fixed "
    "explicitBounds:7:double exemplars:8:Exemplar flags:10:varint",
    "ExponentialPoint": f"attributes:1:KeyValue {_TOTALS} scale:6:zigzag zeroCount:7:fixed "
    "positive:8:Buckets negative:9:Buckets flags:10:varint exemplars:11:Exemplar",
    "Buckets": "offset:1:zigzag bucketCounts:2:varint",
    "SummaryPoint": f"attributes:7:KeyValue {_TOTALS} quantileValues:6:Quantile flags:8:varint",
    "Quantile": "quantile:1:double value:2:double",
    "Exemplar": "filteredAttributes:7:KeyValue timeUnixNano:2:fixed asDouble:3:double "
    "asInt:6:fixed spanId:4:hex traceId:5:hex",
    "KeyValue": "key:1:text value:2:Value",
    "Value": "stringValue:1:text boolValue:2:varint intValue:3:varint doubleValue:4:double "
    "arrayValue:5:List kvlistValue:6:Map bytesValue:7:base64",
    "List": "values:1:Value",
    "Map": "values:1:KeyValue",
}
_FIELDS = {
    message: {
        name: (int(number), kind) for name, number, kind in (f.split(":") for f in text.split())
    }
    for message, text in _SCHEMA.items()
}
_WIRE_TYPES = {"varint": 0, "zigzag": 0, "fixed": 1, "double": 1}


def _value(value: Any, kind: str) -> bytes:
    if kind in ("varint", "zigzag"):
        return wire.varint(int(value)) if kind == "varint" else wire.zigzag(value)
    if kind in ("fixed", "double"):
        return (
            struct.pack("<d", float(value)) if kind == "double" else struct.pack("<q", int(value))
        )
    if kind in ("hex", "base64"):
        return bytes.fromhex(value) if kind == "hex" else base64.b64decode(value)
    return str(value).encode() if kind == "text" else encode(value, kind)


def encode(message: Message, kind: str = "Request") -> bytes:
    """As protobuf."""
    parts = []
    for name, value in message.items():
        number, of = _FIELDS[kind][name]
        items = [_value(item, of) for item in (value if isinstance(value, list) else [value])]
        if of not in _WIRE_TYPES:
            parts += [wire.nested(number, item) for item in items]
        elif isinstance(value, list):
            parts.append(wire.nested(number, b"".join(items)))
        else:
            parts += [wire.varint(number << 3 | _WIRE_TYPES[of]), *items]
    return b"".join(parts)


def _any_value(value: object) -> Message:
    if isinstance(value, list):
        return {"arrayValue": {"values": [_any_value(item) for item in value]}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": attributes(value)}}
    if isinstance(value, bytes):
        return {"bytesValue": base64.b64encode(value).decode()}
    names = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}
    return {} if value is None else {names[type(value)]: value}


def attributes(pairs: Mapping[str, object]) -> list[Message]:
    return [{"key": key, "value": _any_value(value)} for key, value in pairs.items()]


def point(time_ms: int, start_ms: int = 0, of: Mapping[str, object] = {}, **more: Any) -> Message:
    times = {"startTimeUnixNano": str(start_ms * 10**6), "timeUnixNano": str(time_ms * 10**6)}
    return {"attributes": attributes(of), **times, **more}


def metric(
    name: str, kind: str, points: Iterable[Message], temporality: int = CUMULATIVE
) -> Message:
    """`kind` is a field of Metric, or "counter" for a monotonic sum."""
    data: Message = {"dataPoints": list(points)}
    if kind not in ("gauge", "summary"):
        data["aggregationTemporality"] = temporality
    if kind == "counter":
        return {"name": name, "sum": {**data, "isMonotonic": True}}
    return {"name": name, kind: data}


def request(*metrics: Message, resource: Mapping[str, object] = {}) -> Message:
    scopes = [{"metrics": list(metrics)}]
    described = {"attributes": attributes(resource)}
    return {"resourceMetrics": [{"resource": described, "scopeMetrics": scopes}]}


def send(
    server: Server, message: Message, form: str = "protobuf", headers: Mapping[str, str] = {}
) -> Reply:
    """`form` is protobuf or json, and may end in +gzip."""
    is_json = form.startswith("json")
    body = json.dumps(message).encode() if is_json else encode(message)
    own = {"Content-Type": "application/json"} if is_json else dict(PROTOBUF)
    if form.endswith("+gzip"):
        body, own["Content-Encoding"] = gzip.compress(body), "gzip"
    return server.request("POST", PATH, body, {**own, **headers})
