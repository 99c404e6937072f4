"""The snapshots of one index. One process on a host builds or fetches each, and all map it."""

import logging
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeVar

import sqlalchemy as sql
from filelock import FileLock

from evitrail.errors import EvitrailError
from evitrail_workers.store import tables
from evitrail_workers.store.published import Published, last_removal
from evitrail_workers.store.segment import IndexShard, Segment, read_segment
from evitrail_workers.store.snapshot_files import SnapshotFile, files_in, generation_folders, save
from evitrail_workers.store.store import Commit, Store
from evitrail_workers.text import analyser

log = logging.getLogger(__name__)
T = TypeVar("T")

# Raise it whenever the arrays change. Snapshots are caches, so old ones are simply rebuilt.
LAYOUT = 6
_VERSION = f"-v{LAYOUT}.{analyser.VERSION}"
# With more documents changed than this, a newer snapshot is worth fetching. With more than half
# of all changed too, a rebuild beats a private delta.
_BEHIND = 2_000


class Rebuild(NamedTuple):
    """The arguments of `Snapshots.rebuild`."""

    newer_than: int = 0


class Snapshots:
    def __init__(self, store: Store, home: Path, generation: int, shard: IndexShard) -> None:
        self.store = store
        self.home = home
        self.generation = generation
        self.shard = shard
        self._recipe = store.recipe(generation)
        self._built_at = store.built_at(generation)
        index = f"{shard.builder.name}-{shard.number}of{shard.total}{_VERSION}"
        self._place = PurePosixPath(store.id, f"{generation}-{self._built_at}", index)
        self.folder = home / self._place
        self._published = Published(shard.snapshot_url, store) if shard.snapshot_url else None
        # Files that are no use. A read-only folder keeps them, and they are reported once.
        self._unusable: set[SnapshotFile] = set()

    def read(self, after: int) -> Segment:
        builder = self.shard.builder(self._recipe)
        return read_segment(self.store, self.generation, self.shard, after, builder)

    def can_follow(self, commit: Commit) -> bool:
        """Whether the documents that changed after `commit` are all that has changed."""
        store = self.store
        return store.descends_from(commit) and store.built_at(self.generation) == self._built_at

    def is_current(self) -> bool:
        """Whether there is a snapshot that needs no more than a small delta."""
        files = self._files()
        return bool(files) and not self._is_far_behind(files[0].name.commit)

    def open(self, newer_than: int = 0) -> Segment | None:
        """The newest snapshot that is whole, and that belongs to the store's own history."""
        for file in self._files():
            commit = file.name.commit
            if commit.revision <= newer_than:
                break
            if not self.store.descends_from(commit):
                file.remove()
            elif content := file.checked():
                on_disk = content.on_disk() if self.shard.total > 1 else None
                return Segment(content.mapped(), 0, commit, on_disk=on_disk)
            if file.path.exists():
                self._unusable.add(file)
        return None

    def open_or_rebuild(self) -> Segment:
        try:
            if self._published and self._is_behind():
                with self._lock():
                    self._if_shared(partial(self._fetch, self._newest_revision()))
            if self.is_current() and (segment := self.open()):
                return segment
            with self._lock():
                return self._obtain(0)
        except OSError as error:
            name = self.shard.builder.name
            log.warning("the %s snapshot can't be saved, so it stays in memory: %s", name, error)
            return self.open() or self.read(0)

    def rebuild(self, newer_than: int = 0) -> None:
        """Builds a snapshot past `newer_than`, unless another process has, and publishes it."""
        with self._lock():
            self._obtain(newer_than)
        self._if_shared(self._publish)

    def due_publication(self) -> Rebuild | None:
        """What it takes, if this host can give others a newer snapshot than they have."""
        return self._if_shared(self._due_publication)

    def erase(self, *, serves: bool) -> None:
        """Leaves no file here that holds a document which has changed since."""
        with self._lock():
            kept = self.open()
            try:
                if kept and (void_up_to := self._void_up_to(kept, serves)):
                    kept = None
                    kept = self._obtain(newer_than=void_up_to) if serves else None
            finally:
                self._remove_all_but(kept.commit if kept else None)
        if serves:
            self._if_shared(self._publish)

    def remove_before(self, revision: int) -> None:
        with self._lock():
            for file in files_in(self.home, self._place):
                if file.name.commit.revision < revision:
                    file.path.unlink(missing_ok=True)

    def _void_up_to(self, segment: Segment, serves: bool) -> int:
        """The last revision whose snapshot must go, or 0 if this one can stay."""
        documents = tables.documents.c
        changed = sql.select(documents.id).where(documents.revision > segment.revision)
        ids = self.store.database.fetch(changed)
        holds_one = any(segment.ids.find(id.encode()) is not None for (id,) in ids)
        removal = last_removal(self.store)
        # What is published can't be looked into, so it goes by its revision alone.
        is_too_old = serves and self._published and segment.revision < removal.revision
        return max(segment.revision, removal.revision - 1) if holds_one or is_too_old else 0

    def _obtain(self, newer_than: int) -> Segment:
        """Opens, fetches or builds a snapshot, whichever is quickest. Call it with the lock."""
        if self.is_current() and (segment := self.open(newer_than)):
            return segment
        if self._if_shared(partial(self._fetch, newer_than)) and (segment := self.open(newer_than)):
            return segment
        segment = self.read(0)
        save(self.home, self._place, segment.commit, segment.arrays)
        self._keep_only(segment.revision)
        return self.open() or segment

    def _if_shared(self, work: Callable[[Published], T]) -> T | None:
        """Where the published snapshots are out of reach, that costs only time."""
        if self._published and not self._published.objects.has_just_failed:
            try:
                return work(self._published)
            except EvitrailError as error:
                log.warning("%s", error)
        return None

    def _fetch(self, newer_than: int, published: Published) -> bool:
        """Call it with the lock."""
        # A second look finds what has replaced the one that the first look found.
        for _ in range(2):
            names = published.listing().of_index(self._place)
            if not names or names[0].commit.revision <= newer_than:
                break
            if self._is_far_behind(names[0].commit):
                break
            if published.fetch(names[0], self.home):
                log.info("fetched the snapshot %s", names[0].key)
                self._keep_only(names[0].commit.revision)
                return True
        return False

    def _publish(self, published: Published) -> None:
        with FileLock(self.folder / "publishing.lock"):
            if files := self._files():
                published.publish(files[0])

    def _due_publication(self, published: Published) -> Rebuild | None:
        if not (files := self._files()):
            return None
        listing = published.listing()
        if listing.lacks(files[0].name):
            return Rebuild()
        # An erasure may have voided this one, and left none in its place.
        is_voided = not listing.of_index(self._place)
        return Rebuild(newer_than=listing.erased.commit.revision - 1) if is_voided else None

    def _files(self) -> list[SnapshotFile]:
        """Newest first."""
        return [file for file in files_in(self.home, self._place) if file not in self._unusable]

    def _newest_revision(self) -> int:
        return max((file.name.commit.revision for file in self._files()), default=0)

    def _is_behind(self) -> bool:
        return bool(revision := self._newest_revision()) and self._changed(revision) > _BEHIND

    def _is_far_behind(self, commit: Commit) -> bool:
        changed = self._changed(commit.revision)
        return changed > _BEHIND and 2 * changed > self._changed(-1)

    def _changed(self, after: int) -> int:
        documents = sql.select(sql.func.count()).where(tables.documents.c.revision > after)
        return self.store.database.fetch(documents)[0][0]

    def _lock(self) -> FileLock:
        self.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / "arrays.lock")

    def _remove_all_but(self, kept: Commit | None) -> None:
        """Also removes what a killed build left half written. Call it with the lock."""
        files = {each.path for each in files_in(self.home, self._place) if each.name.commit == kept}
        for path in self.folder.iterdir():
            if path not in files and path.suffix != ".lock":
                path.unlink(missing_ok=True)

    def _keep_only(self, revision: int) -> None:
        """Removes older snapshots, and those of unknown generations and other layouts."""
        self._unusable.clear()
        for file in self._files():
            if file.name.commit.revision < revision:
                file.remove()
        # Listed first, so that the folder of a generation that is added meanwhile is safe.
        folders = list(self.folder.parents[1].iterdir())
        known = generation_folders(self.store)
        for folder in folders:
            if folder.name not in known and folder != self.folder.parent:
                shutil.rmtree(folder, ignore_errors=True)
        for folder in self.folder.parents[1].glob("*/*"):
            if not folder.name.endswith(_VERSION):
                shutil.rmtree(folder, ignore_errors=True)
