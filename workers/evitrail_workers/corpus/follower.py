"""Keeps one index level with the store.

Every query first asks the store for its revision and catches up, so a write is searchable on every
replica as soon as it is committed. A thread does the same between queries, merges deltas, and has
snapshots rebuilt, which leaves a query little or nothing to do.
"""

import logging
import threading
import time
from pathlib import Path

from evitrail.errors import EvitrailError
from evitrail_workers.corpus.builder import Build, BuildProcess, run_build
from evitrail_workers.corpus.segment import Segment, Slice
from evitrail_workers.corpus.snapshots import Snapshots
from evitrail_workers.corpus.store import Store
from evitrail_workers.corpus.view import Layer, View

log = logging.getLogger(__name__)

_POLL_SECONDS, _QUIET_SECONDS = 0.25, 2.0
# How many chunks a merge may index again: while a query waits, and between queries.
_MERGE_NOW, _MERGE_LATER = 16, 8_000
# A new process indexes the delta before it serves, so these bound its start.
_LEAST_DELTA, _MOST_DELTA = 200, 20_000
_MOST_DELTA_WHILE_BUSY = 200_000


class Follower:
    def __init__(
        self, store: Store, home: Path, part: Slice, exact_up_to: int, generation: int | None = None
    ) -> None:
        """`generation` pins one that doesn't serve yet, to score it."""
        self._store, self._home, self._part = store, home, part
        self._exact_up_to, self._pinned = exact_up_to, generation
        self._view = View(0, [], 0)
        self._snapshots: Snapshots | None = None
        self._lock, self._closed = threading.RLock(), threading.Event()
        self._changed_at = time.monotonic()
        self._builder = BuildProcess()
        self._thread = threading.Thread(
            target=self._follow, daemon=True, name=f"follow-{part.kind}"
        )

    @property
    def revision(self) -> int:
        return self._view.revision

    def view(self) -> View:
        """The index with every write that was committed before this call."""
        revision, serving = self._store.head()
        generation, view = self._pinned or serving, self._view
        if (view.revision, view.generation) == (revision, generation):
            return view
        with self._lock:
            if not generation:
                self._view = View(0, [], revision)
            elif generation != self._view.generation:
                self._open(generation)
            if self._view.revision < revision:
                self._view = self._caught_up(self._view)
                self._changed_at = time.monotonic()
            return self._view

    def settle(self) -> None:
        """Builds a due snapshot now, so that the next process starts quickly."""
        view = self.view()
        if self._snapshots and (build := self._due_build(view, quiet=True)):
            run_build(build, self._snapshots)
            self._adopt_snapshot(self._snapshots)

    def close(self) -> None:
        self._closed.set()
        self._builder.stop()

    def _open(self, generation: int) -> None:
        snapshots = Snapshots(self._store, self._home, generation, self._part)
        snapshot = snapshots.open() or snapshots.rebuild(newer_than=0)
        self._snapshots, self._view = snapshots, _view_of(generation, snapshot)
        if self._thread.ident is None:
            self._thread.start()

    def _caught_up(self, view: View) -> View:
        assert self._snapshots is not None
        return view.extended(self._snapshots.read(view.merge_from(_MERGE_NOW, arriving=1)))

    def _follow(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            try:
                self._maintain()
            except (EvitrailError, OSError) as error:
                log.warning("the %s index can't follow the store: %s", self._part.kind, error)
                self._closed.wait(_QUIET_SECONDS)

    def _maintain(self) -> None:
        view = self.view()
        if len(view.layers) == 1 and not self._needs_graph(view):
            return
        assert self._snapshots is not None
        self._adopt_snapshot(self._snapshots)
        view = self._view
        quiet = time.monotonic() - self._changed_at > _QUIET_SECONDS
        if build := self._due_build(view, quiet):
            self._builder.start(build)
        if (after := view.merge_from(_MERGE_LATER)) < view.revision:
            self._replace(view.extended(self._snapshots.read(after)), view.layers[0].segment)

    def _adopt_snapshot(self, snapshots: Snapshots) -> None:
        """Switches to a snapshot that any process on this host has built."""
        current = self._view.layers[0].segment
        if snapshots.newest_revision() > current.revision and (snapshot := snapshots.open()):
            view = _view_of(snapshots.generation, snapshot)
            self._replace(view.extended(snapshots.read(snapshot.revision)), current)
        elif self._needs_graph(self._view):
            snapshots.attach_graph(current)

    def _replace(self, view: View, over: Segment) -> None:
        """Takes a view that was built without the lock. The next query catches it up."""
        with self._lock:
            if self._view.layers[0].segment is over:
                self._view = view

    def _needs_graph(self, view: View) -> bool:
        snapshot = view.layers[0].segment
        is_large = self._part.kind == "dense" and snapshot.size > self._exact_up_to
        return is_large and snapshot.graph is None

    def _due_build(self, view: View, quiet: bool) -> Build | None:
        """Waits for a pause in the writes or a far larger corpus, so a bulk load stays linear."""
        snapshot = view.layers[0].segment
        if quiet:
            limit = min(max(_LEAST_DELTA, snapshot.size // 10), _MOST_DELTA)
        else:
            limit = min(max(_MERGE_LATER, 2 * snapshot.size), _MOST_DELTA_WHILE_BUSY)
        is_stale = view.delta_size > limit
        if not is_stale and not (quiet and self._needs_graph(view)):
            return None
        return Build(
            store_url=self._store.url,
            home=str(self._home),
            generation=view.generation,
            part=self._part,
            newer_than=snapshot.revision if is_stale else 0,
            graph_above=self._exact_up_to if quiet else None,
        )


def _view_of(generation: int, snapshot: Segment) -> View:
    return View(generation, [Layer(snapshot)], snapshot.revision)
