"""Puts the long histories into a bucket, for Millrace and for Thanos. Each step leaves a mark in
the folder, and is skipped when a later run finds that."""

import pathlib
import shutil
import subprocess
import time

from . import workload
from .long_workloads import DAY_MS, Age, Year
from .servers import Server, binary, free_port
from .slow_s3 import bucket_flag


def server_on(data: pathlib.Path, *flags: str) -> Server:
    server = Server("millrace", flags)
    server.data = data
    return server


def wait_until_shipped(server: Server) -> None:
    while (state := server.api("status/bucket")["data"])["pendingBlocks"] or state["lagSeconds"]:
        if state["error"]:
            raise RuntimeError(state["error"])
        time.sleep(0.1)


def last_midnight_ms(server: Server) -> int:
    """At the end of its blocks."""
    blocks = server.api("status/tsdb/blocks")["data"]["blocks"]
    return int(-(-max(block["maxTime"] for block in blocks) // DAY_MS) * DAY_MS)


class Prepared:
    def __init__(self, folder: pathlib.Path, port: int) -> None:
        self.folder, self.port = folder, port

    def _mark(self, step: str) -> pathlib.Path:
        return self.folder / f"{step}.done"

    def local(
        self, name: str, past: Year | Age, loaded: pathlib.Path | None = None
    ) -> pathlib.Path:
        """A data directory with the history, at rest. `loaded` is one to start from."""
        data = self.folder / name
        if self._mark(name).exists():
            return data
        shutil.rmtree(data, ignore_errors=True)
        if loaded:
            shutil.copytree(loaded, data)
        with server_on(data) as server:
            if isinstance(past, Age):
                for part in past.requests():
                    workload.send(server, [part])
                    server.request("POST", "/api/v1/admin/tsdb/snapshot")
            elif not loaded:
                workload.send(server, past.requests())
            server.flush()
            server.stop()
        shutil.rmtree(data / "snapshots")
        self._mark(name).touch()
        return data

    def upload(self, data: pathlib.Path) -> str:
        """Returns the prefix. `data` stays a store without a bucket."""
        prefix = f"millrace-{data.name}"
        if not self._mark(prefix).exists():
            server = Server("millrace", [bucket_flag(self.folder, self.port, prefix)])
            shutil.copytree(data, server.data)
            with server:
                server.settle()
                wait_until_shipped(server)
                server.stop()
            self._mark(prefix).touch()
        return prefix

    def for_thanos(self, data: pathlib.Path) -> str:
        """The same samples as Thanos's compactor leaves them: in blocks of 14 days, with its two
        downsampled copies. Returns the prefix."""
        prefix, work = f"thanos-{data.name}", self.folder / "work"
        if self._mark(prefix).exists():
            return prefix
        shutil.rmtree(work, ignore_errors=True)
        shutil.rmtree(self.folder / "s3/data/metrics" / prefix, ignore_errors=True)
        work.mkdir()
        bucket = bucket_flag(self.folder, self.port, prefix)
        with server_on(data) as server:
            export = ["export", f"--url=http://{server.address}", "--format=blocks"]
            blocks = ["--block-duration=14d", f"--output={work / 'blocks'}"]
            subprocess.run([binary("millrace"), *export, *blocks], check=True)
            server.stop()
        upload = ["tools", "bucket", "upload-blocks", f"--path={work / 'blocks'}", '--label=a="b"']
        compact = ["compact", f"--data-dir={work}", f"--http-address=127.0.0.1:{free_port()}"]
        for command in (upload, [*compact, "--consistency-delay=0s"]):
            subprocess.run([binary("thanos"), *command, bucket, "--log.level=warn"], check=True)
        shutil.rmtree(work)
        self._mark(prefix).touch()
        return prefix
