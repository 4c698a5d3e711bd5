"""`millrace export` holds little of a reply, however fast that comes."""

import http.server
import random
import threading

import pytest

from harness.commands import run_command
from harness.servers import binary

PIECE = random.Random(1).randbytes(1 << 20)


@pytest.mark.slow
@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_fast_server_does_not_fill_the_command_s_memory(tmp_path, is_chunked):
    def peak_mb(pieces):
        framed = b"%x\r\n%b\r\n" % (len(PIECE), PIECE) if is_chunked else PIECE
        body = framed * pieces + (b"0\r\n\r\n" if is_chunked else b"")
        size = b"Content-Length: %d" % len(body)
        head = b"HTTP/1.1 200 OK\r\n%b\r\n\r\n" % (
            b"Transfer-Encoding: chunked" if is_chunked else size
        )

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.wfile.write(head)
                self.wfile.write(body)

        with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.handle_request, daemon=True).start()
            output = tmp_path / "out.csv"
            flags = [f"--url=127.0.0.1:{server.server_port}", f"--output={output}"]
            finished = run_command([binary("millrace"), "export", *flags])
        is_whole = output.read_bytes() == PIECE * pieces
        assert is_whole
        return finished.peak_mb

    assert peak_mb(100) < peak_mb(2) + 12
