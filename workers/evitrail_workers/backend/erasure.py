"""Runs one erasure: asks the streams, the request log, the store and the snapshots in turn.

Each step can be repeated, so an erasure that fails or is killed is simply run again.
"""

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import redis

from evitrail.connection import connected
from evitrail.errors import EvitrailError, Unavailable
from evitrail.streams import Keys
from evitrail_workers.backend import redis_of
from evitrail_workers.backend.collections import remove_dropped
from evitrail_workers.backend.upload_folders import remove_abandoned_uploads
from evitrail_workers.config.config import Config
from evitrail_workers.retrievers.registry import index_shards
from evitrail_workers.store.collections import Collections
from evitrail_workers.store.erasure_schedule import ErasureFile
from evitrail_workers.store.feedback import remove_principals
from evitrail_workers.store.first_erasure import join_other_hosts
from evitrail_workers.store.published import remove_published
from evitrail_workers.store.questions import erase_unused
from evitrail_workers.store.request_log import open_log
from evitrail_workers.store.snapshot_erasure import erase_snapshots
from evitrail_workers.store.store import Commit, Store
from evitrail_workers.streams.erasure import StreamEraser
from evitrail_workers.streams.lane_monitor import LaneMonitor
from evitrail_workers.streams.monitor import monitoring
from evitrail_workers.streams.private_redis import PrivateRedis, rewrite_files
from evitrail_workers.streams.up_state import UpState
from evitrail_workers.traces.askers import NOBODY, Askers
from evitrail_workers.traces.totals import EntrySummary

_START_SECONDS = 120


@dataclass
class ErasureReport:
    dead_letters: int = 0
    results: int = 0
    requests: int = 0
    feedback: int = 0
    has_outside_redis: bool = False
    # What could not be erased, and why.
    failures: list[str] = field(default_factory=list)


class Erasure:
    """Erases every collection's deleted text, and some questions. A failed step stops no other."""

    def __init__(self, config: Config, stores: Collections, askers: Askers = NOBODY) -> None:
        self._config = config
        self._stores = stores
        self._askers = askers
        self._topology = config.topology
        self._requests: list[EntrySummary] = []
        self._report = ErasureReport()
        # Whether the request log and the trace stream have anything to lose.
        self._erases_questions = bool(askers.principals)

    def run(self, *, always_rewrite: bool) -> ErasureReport:
        """Waits for any other erasure of this data folder first."""
        default = self._stores.default
        file = ErasureFile(self._config.home, default)
        with file.lock(wait=True):
            last = file.read()
            began_at = time.time()
            commit = default.state().commit
            remove_abandoned_uploads()
            dropped = self._erase_dropped()
            self._erase_streams_and_log()
            # Only now is the workers' topology known, which may publish where this one doesn't.
            for id in dropped:
                with self._noting_failure("a dropped collection's published snapshots"):
                    remove_published(self._topology.corpus.snapshot_url, id)
            # The default collection's file also held the names of those that were dropped.
            since = None if always_rewrite or dropped else last.rewritten
            last.rewritten = self._erase_store(default, since) or last.rewritten
            last.others_rewritten = self._erase_others(last.others_rewritten, always_rewrite)
            with self._noting_failure("the snapshots"):
                self._remove_unknown_snapshots()
            if not self._report.failures:
                for id in dropped:
                    self._stores.registry.note_erased(id)
                last.erased = commit
                last.erased_at = began_at
            file.write(last)
        return self._report

    def _erase_dropped(self) -> list[str]:
        dropped = self._stores.registry.to_erase()
        for id in dropped:
            self._erases_questions = True
            with self._noting_failure("a dropped collection"):
                remove_dropped(self._config, self._stores, id)
        return dropped

    def _erase_others(self, before: dict[str, Commit], always_rewrite: bool) -> dict[str, Commit]:
        """One at a time, so that idle collections stay closed. Gives where each was rewritten."""
        rewritten = {}
        for listed in self._stores.registry.all():
            since = None if always_rewrite else before.get(listed.id or "", Commit(0, 0))
            failures = self._report.failures
            earlier = len(failures)
            with (
                self._noting_failure(f"the collection {listed.name!r}"),
                closing(self._stores.opened_apart(listed)) as store,
            ):
                if commit := self._erase_store(store, since):
                    rewritten[store.id] = commit
            if failures[earlier:] and self._stores.find(listed.name).id != listed.id:
                # It was dropped meanwhile, which leaves it to the next erasure.
                del failures[earlier:]
        return rewritten

    def _erase_store(self, store: Store, since: Commit | None) -> Commit | None:
        """Rewrites it, unless nothing was removed after `since`. Gives where it stood."""
        whose = "" if store is self._stores.default else f" of {store.collection!r}"
        rewritten = None
        with self._noting_failure(f"the store{whose}"):
            commit = store.state().commit
            if principals := self._askers.within(store.collection):
                self._report.feedback += remove_principals(store, principals)
            if since is None or store.has_removed_since(since):
                erase_unused(store)
                store.database.erase_free_space()
            rewritten = commit
        with self._noting_failure(f"the snapshots{whose}"):
            erase_snapshots(store, self._config.home / "snapshots", index_shards(self._topology))
        return rewritten

    def _remove_unknown_snapshots(self) -> None:
        # Listed first, so that the folder of a collection that is added meanwhile is safe.
        folders = [path for path in self._config.home.glob("snapshots/*") if path.is_dir()]
        known = {self._stores.default.id, *(each.id for each in self._stores.registry.all())}
        for folder in folders:
            if folder.name not in known:
                # A drop that is under way removes it too.
                shutil.rmtree(folder, ignore_errors=True)
                if folder.exists():
                    shutil.rmtree(folder)

    @contextmanager
    def _noting_failure(self, what: str) -> Iterator[None]:
        try:
            yield
        except (EvitrailError, OSError, redis.RedisError) as error:
            self._report.failures.append(f"not erased from {what}: {error}")

    def _erase_streams_and_log(self) -> None:
        url, name = redis_of(self._config)
        folder = self._config.home / "redis"
        private_url = None
        if self._erases_questions:
            with self._noting_failure("the request log"):
                self._erase_questions()
        if folder.is_dir():
            with self._noting_failure("the private Redis"), _private(folder) as private_url:
                self._erase_private(private_url, folder)
        if url is not None and url != private_url:
            self._report.has_outside_redis = True
            with self._noting_failure("Redis"):
                self._erase_lanes(url, name)

    def _erase_lanes(self, url: str, name: str) -> None:
        with monitoring(url, name, self._topology.streams.lanes) as monitor:
            for number, cause in monitor.down.items():
                self._report.failures.append(f"not erased from Redis's lane {number}: {cause}")
            for lane in monitor.lanes.values():
                with self._noting_failure("Redis"):
                    self._erase_streams(lane)

    def _erase_private(self, url: str, folder: Path) -> None:
        with connected(url, Keys(self._topology.name)) as client:
            # Listing every key also removes those that have expired.
            tags = {key.partition(b"}:")[0] for key in client.scan_iter(count=1_000)}
            for tag in tags:
                if tag.startswith(b"{"):
                    with self._noting_failure("the private Redis"):
                        self._erase_streams(LaneMonitor(client, tag[1:].decode(errors="replace")))
            rewrite_files(client, folder)

    def _erase_streams(self, monitor: LaneMonitor) -> None:
        workers = monitor.workers()
        if any(beat.store not in (None, self._stores.default.id) for beat in workers):
            # These streams are about another corpus.
            return
        self._topology = monitor.topology(workers) or self._topology
        eraser = StreamEraser(monitor, self._stores, self._askers)
        eraser.finish_requests()
        if self._erases_questions:
            self._erase_questions(eraser)
        self._report.dead_letters += eraser.erase_dead_letters()
        self._report.results += eraser.erase_results(self._requests)
        eraser.erase_waiting_documents()

    def _erase_questions(self, eraser: StreamEraser | None = None) -> None:
        """The trace stream goes first, since it tells of requests that are only half logged."""
        with closing(open_log(self._config, self._stores)) as log:
            if eraser:
                self._requests += eraser.erase_traces(log)
            self._requests += log.erase(self._askers.asked, (each.key for each in self._requests))
        self._report.requests = len({each.key for each in self._requests})


def erase_on_schedule(config: Config) -> None:
    """What `ErasureSchedule` runs in the background."""
    try:
        with closing(Collections(config.store_url)) as stores:
            if join_other_hosts(config, stores.default):
                return
            failures = Erasure(config, stores).run(always_rewrite=False).failures
    except (EvitrailError, OSError) as error:
        failures = [f"not erased: {error}"]
    if failures:
        sys.exit("\n".join(f"deleted text was {failure}" for failure in failures))


@contextmanager
def _private(folder: Path) -> Iterator[str]:
    """The URL of the server on this folder: `up`'s, or else one that runs only for now."""
    give_up_at = time.monotonic() + _START_SECONDS
    while time.monotonic() < give_up_at:
        running = UpState(folder.parent).running()
        if running and _keeps_files_in(running.redis_url, Keys(running.name), folder):
            yield running.redis_url
            return
        with ExitStack() as cleanup:
            server = PrivateRedis(folder)
            cleanup.callback(server.stop)
            if server.start_unless_taken():
                yield server.url
                return
        time.sleep(0.1)
    raise Unavailable(f"a Redis that is not `up`'s is running on {folder}")


def _keeps_files_in(url: str, keys: Keys, folder: Path) -> bool:
    if not url.startswith("unix:"):
        return False
    with connected(url, keys) as client:
        try:
            return Path(client.config_get("dir")["dir"]) == folder.resolve()
        except redis.ResponseError:  # Only an outside server forbids CONFIG.
            return False
