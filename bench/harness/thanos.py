"""Thanos's router and ingestor, on loopback."""

import http.client
import json
from collections.abc import Iterable

from .servers import Server, free_port


class Receiver(Server):
    """`thanos receive`: a router if it is given nodes, and else an ingestor."""

    def __init__(self, name: str, nodes: Iterable[str] = ()) -> None:
        super().__init__("thanos")
        self.name, self.nodes = name, list(nodes)
        self.grpc_address = f"127.0.0.1:{free_port()}"
        self.write_port = free_port()

    def connect_for_writes(self) -> tuple[http.client.HTTPConnection, str]:
        return (
            http.client.HTTPConnection("127.0.0.1", self.write_port, timeout=300),
            "/api/v1/receive",
        )

    def _arguments(self) -> list[str]:
        ring = json.dumps([{"endpoints": [{"address": node} for node in self.nodes]}])
        routing = [
            f"--receive.hashrings={ring}",
            "--receive.hashrings-algorithm=ketama",
            f"--receive.replication-factor={len(self.nodes)}",
        ]
        return [
            "receive",
            f"--remote-write.address=127.0.0.1:{self.write_port}",
            f"--http-address={self.address}",
            f"--grpc-address={self.grpc_address}",
            f"--receive.capnproto-address=127.0.0.1:{free_port()}",
            f"--tsdb.path={self.data}",
            f'--label=node="{self.name}"',
            *(routing if self.nodes else []),
        ]


class StoreGateway(Server):
    """`thanos store`. Its flags must name a bucket."""

    def __init__(self, flags: Iterable[str]) -> None:
        super().__init__("thanos", flags)
        self.grpc_address = f"127.0.0.1:{free_port()}"

    def _arguments(self) -> list[str]:
        addresses = [f"--http-address={self.address}", f"--grpc-address={self.grpc_address}"]
        return ["store", *addresses, f"--data-dir={self.data}"]


class Querier(Server):
    """`thanos query` over one store. A partial answer is an error."""

    def __init__(self, store: str, flags: Iterable[str] = ()) -> None:
        super().__init__("thanos", flags)
        self.store = store

    def _arguments(self) -> list[str]:
        return [
            "query",
            f"--http-address={self.address}",
            f"--grpc-address=127.0.0.1:{free_port()}",
            f"--endpoint={self.store}",
            "--no-query.partial-response",
            "--query.timeout=5m",
        ]
