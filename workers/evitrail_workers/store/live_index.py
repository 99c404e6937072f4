"""Keeps one index up to date with the store.

Every query first asks the store for its revision and catches up, so a write is searchable on every
replica as soon as it is committed. The follower does the same between queries, merges deltas, has
snapshots rebuilt and gets the upcoming generation ready, which leaves a query little or nothing
to do.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from evitrail.errors import EvitrailError
from evitrail_workers.database import CollectionGone, StoreReplaced
from evitrail_workers.store.index import Index, StaleIndex
from evitrail_workers.store.index_view import View
from evitrail_workers.store.segment import IndexShard
from evitrail_workers.store.snapshot_builder import SnapshotBuilder
from evitrail_workers.store.snapshots import Rebuild, Snapshots
from evitrail_workers.store.store import Store
from evitrail_workers.store.warmup import warming_up

log = logging.getLogger(__name__)

_QUIET_SECONDS = 2.0
# Indexing this many chunks takes less than starting a process for it.
_SMALL = 2_000


class LiveIndex:
    def __init__(
        self,
        store: Store,
        home: Path,
        shard: IndexShard,
        generation: int | None = None,
        warm: Callable[[int], object] = lambda generation: None,
    ) -> None:
        """`generation` pins one that doesn't serve. `warm` loads what else a generation needs."""
        self._store = store
        self._name = shard.builder.name
        self._snapshots_of = partial(Snapshots, store, home, shard=shard)
        self._pinned = generation
        self._warm = warm
        self._index: Index | None = None
        self._upcoming: Index | None = None
        self._announced = self._empty_at = 0
        self._opening = threading.Lock()
        self._closed = threading.Event()
        self._builder = SnapshotBuilder()
        self._upcoming_builder = SnapshotBuilder()
        self._rests_until = 0.0

    @property
    def revision(self) -> int:
        return self._index.view.revision if self._index else self._empty_at

    def view(self) -> View:
        """The index with every write that was committed before this call."""
        while True:
            # Taken first, so that a switch by another thread is never taken for a switch back.
            index = self._index
            state = self._store.state()
            if not (generation := self._pinned or state.generation):
                self._empty_at = state.revision
                return View(0, [], state.commit)
            if index and index.generation == generation:
                with suppress(StaleIndex):
                    return index.at(state.commit)
            self._open(generation, in_place_of=index)

    def follow(self) -> None:
        """The follower's turn. Raises `CollectionGone`, and reports any other trouble."""
        # A query that is opening the index may take long, and the follower has others to serve.
        if self._closed.is_set() or self._opening.locked() or time.monotonic() < self._rests_until:
            return
        try:
            self._watch_for_promotion()
            self.view()
            if self._index and not self._index.is_tidy:
                self._tidy(self._index)
        except StaleIndex:
            return
        except CollectionGone:
            raise
        except Exception as error:
            self._report(error)
            rest = math.inf if isinstance(error, StoreReplaced) else _QUIET_SECONDS
            self._rests_until = time.monotonic() + rest

    def settle(self) -> None:
        """Builds a due snapshot now, so that the next process starts quickly."""
        self.view()
        if index := self._index:
            with suppress(StaleIndex, OSError):
                index.settle()

    def close(self) -> None:
        self._closed.set()
        self._builder.stop()
        self._upcoming_builder.stop()

    def _open(self, generation: int, in_place_of: Index | None) -> None:
        with self._opening:
            if self._index is in_place_of:
                ready = self._upcoming
                self._upcoming = None
                is_ready = ready and ready.generation == generation
                self._index = ready if is_ready else self._new_index(generation)

    def _new_index(self, generation: int) -> Index:
        return Index(self._snapshots_of(generation))

    def _tidy(self, index: Index) -> None:
        index.adopt_snapshot()
        is_quiet = time.monotonic() - index.changed_at > _QUIET_SECONDS
        # Writes that never pause must not put off a snapshot for ever.
        if rebuild := index.due_rebuild(calm=is_quiet or self._builder.has_rested):
            self._builder.start(index.snapshots, rebuild)
        index.merge()

    def _watch_for_promotion(self) -> None:
        state = self._store.state()
        upcoming = state.upcoming
        if upcoming != self._announced and not self._pinned:
            self._announced = upcoming
            if upcoming:
                threading.Thread(target=self._get_ready, args=[upcoming], daemon=True).start()
        if (ready := self._upcoming) and ready.generation != state.generation:
            with suppress(StaleIndex):
                if ready.generation == upcoming and ready.at(state.commit):
                    return
            self._upcoming = None

    def _get_ready(self, generation: int) -> None:
        """Opens the upcoming generation, while its promotion waits and queries go on."""
        try:
            with warming_up(self._store):
                self._warm(generation)
                snapshots = self._snapshots_of(generation)
                size = sum(layer.segment.size for layer in self.view().layers)
                if size > _SMALL and not snapshots.is_current():
                    self._upcoming_builder.run(snapshots, Rebuild())
                if not self._closed.is_set():
                    index = self._new_index(generation)
                    index.at(self._store.state().commit)
                    self._upcoming = index
        except Exception as error:
            self._report(error)

    def _report(self, error: Exception) -> None:
        is_bug = not isinstance(error, EvitrailError | OSError | StaleIndex)
        log.warning("the %s index can't follow the store: %s", self._name, error, exc_info=is_bug)
