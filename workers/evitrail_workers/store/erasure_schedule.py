"""Starts an erasure in the background whenever `corpus.erase_hours` calls for one.

An erasure is recorded only once it is complete, so one that was killed is simply run again.
"""

import logging
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import filelock
import msgspec
from msgspec import Struct

from evitrail.errors import EvitrailError
from evitrail_workers.config.config import Config
from evitrail_workers.store import background
from evitrail_workers.store.collection_registry import CollectionRegistry
from evitrail_workers.store.store import Commit, Store

log = logging.getLogger(__name__)

_ERASE = "evitrail_workers.backend.erasure:erase_on_schedule"
_LONGEST_SLEEP_SECONDS = 60


class LastErasure(Struct):
    # Where the store stood when the last complete erasure began, and when that was.
    erased: Commit = Commit(0, 0)
    erased_at: float = 0.0
    # Where it stood when its file was last rewritten, so that a retry needn't do that again.
    rewritten: Commit = Commit(0, 0)
    tried_at: float = 0.0
    # The same as `rewritten` for each of the other collections, by its id.
    others_rewritten: dict[str, Commit] = {}


class ErasureFile:
    """Holds a data folder's `LastErasure` of one store."""

    def __init__(self, home: Path, store: Store) -> None:
        self._home = home
        self._path = home / "erasure" / f"{store.id}.json"

    def lock(self, *, wait: bool) -> filelock.BaseFileLock:
        """One erasure at a time works on a data folder."""
        self._home.mkdir(parents=True, exist_ok=True, mode=0o700)
        return filelock.FileLock(self._path.with_name("lock"), blocking=wait)

    def read(self) -> LastErasure:
        """Without a whole file, everything is still to be erased."""
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=LastErasure)
        except (FileNotFoundError, msgspec.DecodeError):
            return LastErasure()

    def write(self, last: LastErasure) -> None:
        """Call it with the lock."""
        self._path.write_bytes(msgspec.json.encode(last))


class ErasureSchedule:
    def __init__(self, config: Config, store: Store) -> None:
        """`store` is the default collection's. An erasure covers every collection."""
        file = store.database.file
        # The working folder may change before an erasure begins.
        self._config = replace(config, store_url=f"sqlite:///{file.path}") if file else config
        self._store = store
        self._file = ErasureFile(config.home, store)
        # The other half of the time is for the work itself, and for retries.
        self._period = config.topology.corpus.erase_hours * 3600 / 2
        self._pause = self._period / 10
        self._process: subprocess.Popen[bytes] | None = None
        self._starting = threading.Lock()
        self._closed = threading.Event()
        self._warning = ""

    def start(self) -> None:
        """Looks once before it returns, so that a new store is known to have been empty."""
        self._look()
        threading.Thread(target=self._look_now_and_then, daemon=True, name="erasure").start()

    def stop(self) -> None:
        """Ends an erasure that is under way. The next start takes it up again."""
        if process := self._close():
            process.terminate()
            process.wait()

    def finish(self, seconds: float) -> None:
        """Waits for an erasure that is under way. After that long, it goes on by itself."""
        if process := self._close():
            with suppress(subprocess.TimeoutExpired):
                process.wait(seconds)

    @cached_property
    def _registry(self) -> CollectionRegistry:
        return CollectionRegistry(self._store.database)

    def _close(self) -> "subprocess.Popen[bytes] | None":
        with self._starting:
            self._closed.set()
            return self._process

    def _look_now_and_then(self) -> None:
        while not self._closed.wait(min(self._pause, _LONGEST_SLEEP_SECONDS)):
            self._look()

    def _look(self) -> None:
        with self._starting:
            if self._closed.is_set() or (self._process and self._process.poll() is None):
                return
            try:
                if self._is_due(self._file.read()):
                    self._begin()
            except (EvitrailError, OSError) as error:
                if str(error) != self._warning:
                    log.warning("deleted text can't be erased now: %s", error)
                self._warning = str(error)

    def _is_due(self, last: LastErasure) -> bool:
        now = time.time()
        # A time in the future comes from a clock that has since been set back.
        if 0 <= now - last.erased_at < self._period:
            return False
        if 0 <= now - last.tried_at < self._pause:
            return False
        # Only opening each of the other collections would tell, and the erasure does that.
        if not last.erased_at or self._registry.was_ever_used():
            return True
        if self._config.redis_url or (self._config.home / "redis").exists():
            # Even a new document may overtake an event that Redis holds.
            return last.erased != self._store.state().commit
        return self._store.has_removed_since(last.erased)

    def _begin(self) -> None:
        """`tried_at` keeps other processes from starting one before this has taken the lock."""
        with suppress(filelock.Timeout), self._file.lock(wait=False):
            last = self._file.read()
            if not self._is_due(last):
                return
            if not self._store.state().revision and not self._registry.was_ever_used():
                self._file.write(LastErasure(erased_at=time.time()))
                return
            last.tried_at = time.time()
            self._file.write(last)
            self._process = background.start(_ERASE, self._config, ends_with_parent=False)
