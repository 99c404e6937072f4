"""Builds a snapshot in a process of its own, at low priority, so that serving never pauses."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import msgspec
from msgspec import Struct

from evitrail_workers.corpus.segment import Slice
from evitrail_workers.corpus.snapshots import Snapshots
from evitrail_workers.corpus.store import Store
from evitrail_workers.models import usable_cores

_RETRY_SECONDS = 30


class Build(Struct, kw_only=True):
    store_url: str
    home: str
    generation: int
    part: Slice
    # A snapshot past this revision, built by another replica meanwhile, will do.
    newer_than: int = 0
    # A dense snapshot of more chunks than this gets a graph.
    graph_above: int | None = None


def run_build(build: Build, snapshots: Snapshots) -> None:
    snapshot = snapshots.rebuild(build.newer_than)
    if build.part.kind == "dense" and snapshot.size > (build.graph_above or snapshot.size):
        snapshots.add_graph(snapshot, usable_cores())


class BuildProcess:
    """At most one build at a time. It ends when its parent does, since its input closes."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._started_at = 0.0
        self._stopped = False

    def start(self, build: Build) -> None:
        status = self._process.poll() if self._process else 0
        failed_lately = status and time.monotonic() - self._started_at < _RETRY_SECONDS
        if self._stopped or status is None or failed_lately:
            return
        self._end_process()
        # The store's URL may hold a password, so it stays off the command line.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        assert self._process.stdin is not None
        self._process.stdin.write(msgspec.json.encode(build) + b"\n")
        self._started_at = time.monotonic()

    def stop(self) -> None:
        self._stopped = True
        self._end_process()

    def _end_process(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    os.nice(10)
    job = msgspec.json.decode(sys.stdin.buffer.readline(), type=Build)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    run_build(job, Snapshots(Store(job.store_url), Path(job.home), job.generation, job.part))
