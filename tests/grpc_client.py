"""A client of Thanos's gRPC services, on grpcio and on what protoc makes of thanos.proto; and
one of OTLP's."""

import pathlib
import re
import struct
import subprocess

import grpc
from google.protobuf import descriptor_pb2, message_factory

from harness import otlp, wire
from support import ALL_TIME, ANY_SERIES, PATIENCE_S

WRITE = "/thanos.WriteableStore/RemoteWrite"
SERIES = "/thanos.Store/Series"
EXPORT = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export"


def _message_types():
    command = ["protoc", "--descriptor_set_out=/dev/stdout", "thanos.proto"]
    described = subprocess.check_output(command, cwd=pathlib.Path(__file__).parent)
    return message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(described).file)


TYPES = _message_types()


def encoded_series(sent):
    return wire.fields(wire.write_v1(sent)).get(1, [])


def write_request(*sent, **fields):
    return TYPES["WriteRequest"](series=encoded_series(sent), **fields).SerializeToString()


def read_request(name, matchers, span, **fields):
    listed = [{"type": wire.MATCH_TYPES[op], "name": n, "value": v} for n, op, v in matchers]
    request = TYPES[name](min_time=span[0], max_time=span[1], matchers=listed, **fields)
    return request.SerializeToString()


def snappy_frames(message):
    framed = b"\xff\x06\x00\x00sNaPpY"
    for at in range(0, len(message), 1 << 16):
        part = message[at : at + (1 << 16)]
        crc, block = wire.crc32c(part), wire.compress(part)
        masked = ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
        framed += struct.pack("<II", (len(block) + 4) << 8, masked) + block
    return framed


def pairs(message):
    return tuple((label.name, label.value) for label in message.labels)


def floats(series):
    return [sample for chunk in series.chunks for sample in wire.decode_xor_chunk(chunk.raw.data)]


def failure(call, *arguments, **fields):
    """The name of the code that the call fails with, and its text."""
    try:
        call(*arguments, **fields)
    except grpc.RpcError as error:
        return error.code().name, error.details()
    raise AssertionError("the call succeeded")


def export_otlp(server, message, headers=None, credentials=None, method=EXPORT, **settings):
    """The reply to an OTLP request, on a new connection."""
    address = re.findall(r"otlp_address=(\S+)", server.log())[-1].strip('"')
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    if credentials:
        channel = grpc.secure_channel(address, credentials, options)
    else:
        channel = grpc.insecure_channel(address, options)
    body = message if isinstance(message, bytes) else otlp.encode(message)
    metadata = [(name.lower(), value) for name, value in (headers or {}).items()]
    with channel:
        return channel.unary_unary(method)(body, PATIENCE_S, metadata, **settings)


class Client:
    def __init__(self, server, credentials=None, options=()):
        self.address = re.findall(r"grpc_address=(\S+)", server.log())[-1].strip('"')
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1), *options]
        # grpcio 1.51 can hang, past the deadline, when it repeats a call to a server that stops.
        options.append(("grpc.enable_retries", 0))
        if credentials:
            self.channel = grpc.secure_channel(self.address, credentials, options)
        else:
            self.channel = grpc.insecure_channel(self.address, options)

    def call(self, method, request, **settings):
        return self.channel.unary_unary(method)(request, timeout=PATIENCE_S, **settings)

    def write(self, *sent, **fields):
        assert self.call(WRITE, write_request(*sent, **fields)) == b""

    def info(self):
        return TYPES["InfoResponse"].FromString(self.call("/thanos.info.Info/Info", b""))

    def stream(self, matchers=ANY_SERIES, span=ALL_TIME, timeout=PATIENCE_S, **fields):
        call = self.channel.unary_stream(SERIES, None, TYPES["SeriesResponse"].FromString)
        return call(read_request("SeriesRequest", matchers, span, **fields), timeout=timeout)

    def series(self, *arguments, **fields):
        return [
            series
            for message in self.stream(*arguments, **fields)
            for series in (message.batch.series if message.HasField("batch") else [message.series])
        ]

    def labels(self, label=None, matchers=(), span=ALL_TIME, **fields):
        """The values of `label`, or else the names."""
        method = "LabelNames" if label is None else "LabelValues"
        fields.update({} if label is None else {"label": label})
        request = read_request(f"{method}Request", matchers, span, **fields)
        reply = self.call(f"/thanos.Store/{method}", request)
        return list(TYPES["LabelResponse"].FromString(reply).texts)
