"""Rebuilds an index's snapshot in the background. A build that is killed leaves the old one."""

import subprocess
import sys
import threading
import time
from pathlib import Path

from evitrail.errors import EvitrailError
from evitrail_workers.store import background
from evitrail_workers.store.segment import IndexShard
from evitrail_workers.store.snapshots import Rebuild, Snapshots
from evitrail_workers.store.store import Store

_REST_SECONDS = 30
# While writes go on, builds take about one part of the time for this many of rest.
_REST_PER_BUILD = 4


class SnapshotBuilder:
    """Runs one build at a time, and rests in between."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._rested_at = time.monotonic() + _REST_SECONDS
        self._failed = self._stopped = False
        self._lock = threading.Lock()

    @property
    def has_rested(self) -> bool:
        return time.monotonic() > self._rested_at

    def start(self, snapshots: Snapshots, rebuild: Rebuild) -> None:
        if not self._process and (self.has_rested or not self._failed):
            threading.Thread(target=self.run, args=[snapshots, rebuild], daemon=True).start()

    def run(self, snapshots: Snapshots, rebuild: Rebuild) -> None:
        job = (snapshots.store.url, snapshots.home, snapshots.generation, snapshots.shard, rebuild)
        with self._lock:
            if self._stopped or self._process:
                return
            started_at = time.monotonic()
            process = background.start(f"{__name__}:_build", *job, ends_with_parent=True)
            self._process = process
        with process:
            self._failed = bool(process.wait())
        now = time.monotonic()
        self._rested_at = now + max(_REST_SECONDS, _REST_PER_BUILD * (now - started_at))
        self._process = None

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            if process := self._process:
                process.kill()
                process.wait()


def _build(url: str, home: Path, generation: int, shard: IndexShard, rebuild: Rebuild) -> None:
    try:
        Snapshots(Store(url), home, generation, shard).rebuild(*rebuild)
    except (EvitrailError, OSError) as error:
        sys.exit(f"the {shard.builder.name} snapshot was not rebuilt: {error}")
