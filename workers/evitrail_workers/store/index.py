"""One index of one generation: a snapshot, and the deltas that bring it up to date."""

import threading
import time

from evitrail_workers.store.index_view import Layer, View
from evitrail_workers.store.segment import Segment
from evitrail_workers.store.snapshots import Rebuild, Snapshots
from evitrail_workers.store.store import Commit

# How many chunks a merge may index again: while a query waits, and between queries.
_MERGE_NOW = 16
_MERGE_LATER = 4_000
# A new process indexes the delta before it serves, so these bound its start.
_LEAST_DELTA = 200
_MOST_DELTA = 20_000
_MOST_DELTA_WHILE_BUSY = 200_000
# How often it looks whether the published snapshot is older than its own, or gone.
_PUBLICATION_SECONDS = 120


class StaleIndex(Exception):
    """The index can't be caught up: the store was restored, or the generation built again."""


class Index:
    def __init__(self, snapshots: Snapshots) -> None:
        self.snapshots = snapshots
        self.generation = snapshots.generation
        self.view = self._view_of(snapshots.open_or_rebuild())
        self.changed_at = time.monotonic()
        self._publication_due_at = 0.0
        self._lock = threading.Lock()

    def at(self, commit: Commit) -> View:
        """The view at `commit` or later."""
        if (view := self.view).commit == commit:
            return view
        with self._lock:
            view = self.view
            if view.revision < commit.revision:
                self.view = self._extended(view, view.merge_from(_MERGE_NOW, arriving=1))
                self.changed_at = time.monotonic()
            else:
                self._check(view)
            return self.view

    def merge(self) -> None:
        view = self.view
        if (after := view.merge_from(_MERGE_LATER)) < view.revision:
            self._replace(self._extended(view, after))

    def adopt_snapshot(self) -> None:
        """Switches to a snapshot that any process on this host has built or fetched."""
        if snapshot := self.snapshots.open(newer_than=self._snapshot.revision):
            self._replace(self._extended(self._view_of(snapshot), snapshot.revision))

    def settle(self) -> None:
        """Builds and publishes what is due, now."""
        if rebuild := self._outgrown(calm=True) or self.snapshots.due_publication():
            self.snapshots.rebuild(*rebuild)
            self.adopt_snapshot()

    @property
    def is_tidy(self) -> bool:
        return len(self.view.layers) == 1 and not self._is_publication_due

    def due_rebuild(self, *, calm: bool) -> Rebuild | None:
        rebuild = self._outgrown(calm=calm)
        if not rebuild and calm and self._is_publication_due:
            self._publication_due_at = time.monotonic() + _PUBLICATION_SECONDS
            return self.snapshots.due_publication()
        return rebuild

    def _outgrown(self, *, calm: bool) -> Rebuild | None:
        """While writes go on, a rebuild waits longer, so that a bulk load is linear."""
        snapshot = self._snapshot
        if calm:
            limit = min(max(_LEAST_DELTA, snapshot.size // 10), _MOST_DELTA)
        else:
            limit = min(max(2 * _MERGE_LATER, 2 * snapshot.size), _MOST_DELTA_WHILE_BUSY)
        return Rebuild(newer_than=snapshot.revision) if self.view.delta_size > limit else None

    @property
    def _snapshot(self) -> Segment:
        return self.view.layers[0].segment

    @property
    def _is_publication_due(self) -> bool:
        is_shared = self.snapshots.shard.snapshot_url is not None
        return is_shared and time.monotonic() >= self._publication_due_at

    def _view_of(self, snapshot: Segment) -> View:
        return View(self.generation, [Layer(snapshot)], snapshot.commit)

    def _extended(self, view: View, after: int) -> View:
        """Checks after reading, so that nothing can slip between the two."""
        segment = self.snapshots.read(after)
        self._check(view)
        return view.extended(segment)

    def _check(self, view: View) -> None:
        if not self.snapshots.can_follow(view.commit):
            raise StaleIndex

    def _replace(self, view: View) -> None:
        """Takes a view that was built without the lock. The next query catches it up."""
        with self._lock:
            self.view = view
