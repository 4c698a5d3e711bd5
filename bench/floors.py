#!/usr/bin/env python3
"""Times the paths out of Millrace beside the work that no design can avoid.

Usage: bench/floors.py
"""

import functools
import multiprocessing
import socket
import time

from harness import wire, workload
from harness.dashboard import DASHBOARD, range_path
from harness.raw_http import EXPORT_ALL, exchange, request_bytes
from harness.servers import Server
from harness.tables import Row, print_table
from harness.timing import median_ms


def repeat_reply(listener: socket.socket, request_size: int, reply: bytes) -> None:
    while True:
        with listener.accept()[0] as connection:
            connection.recv(request_size, socket.MSG_WAITALL)
            connection.sendall(reply)


def time_reply(server: Server, request: bytes) -> tuple[float, float]:
    """Millrace's milliseconds, and those of a process that has the reply ready."""
    pieces: list[bytes] = []
    exchange(server.port, request, lambda piece: pieces.append(bytes(piece)))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arguments = (listener, len(request), b"".join(pieces))
        bare = multiprocessing.Process(target=repeat_reply, args=arguments, daemon=True)
        bare.start()
        ours, floor = (
            median_ms(functools.partial(exchange, port, request))
            for port in (server.port, listener.getsockname()[1])
        )
        bare.kill()
    return ours, floor


def time_restart(server: Server) -> tuple[float, float]:
    server.kill()
    with Server("millrace") as empty:
        empty.kill()
        start_seconds = empty.start()
    began = time.perf_counter()
    for segment in (server.data / "wal").glob("*.wal"):
        with segment.open("rb", buffering=0) as log:
            while log.read(1 << 20):
                pass
    floor_seconds = start_seconds + time.perf_counter() - began
    return server.start() * 1000, floor_seconds * 1000


def main() -> None:
    fleet = workload.Fleet(hosts=56, scrapes=240)
    span = (fleet.start_ms, fleet.end_ms)

    def read(streamed: bool) -> bytes:
        body = wire.read_request([(*span, [("datacenter", "=", "dc-0")])], streamed)
        return request_bytes("/api/v1/read", body, wire.READ_HEADERS)

    requests = {
        "Remote read of samples": read(streamed=False),
        "Remote read of streamed chunks": read(streamed=True),
        "Export as Arrow": request_bytes(EXPORT_ALL + "&format=arrow"),
        "The query Memory ratio": request_bytes(range_path(DASHBOARD["Memory ratio"], *span)),
    }
    with Server("millrace") as server:
        workload.send(server, fleet.requests())
        server.settle()
        times = {name: time_reply(server, request) for name, request in requests.items()}
        times["Restart"] = time_restart(server)
    columns: list[Row] = [{name: pair[at] for name, pair in times.items()} for at in (0, 1)]
    print_table({"Millrace, ms": columns[0], "The floor, ms": columns[1]})


if __name__ == "__main__":
    main()
