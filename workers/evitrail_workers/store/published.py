"""The snapshots that hosts share through `corpus.snapshot_url`, so that only one builds each.

    STORE_ID/GENERATION/INDEX/FILE          as in the data folder
    STORE_ID/erased/REVISION.NONCE.TIME     a `Mark`

An erasure writes its mark and then lists, and a publisher uploads and then lists. So whichever
ends last sees the other, and an upload that an erasure overtakes is still removed.
"""

import logging
import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import sqlalchemy as sql

from evitrail.errors import EvitrailError
from evitrail_workers.store import tables
from evitrail_workers.store.object_store import object_store
from evitrail_workers.store.snapshot_files import SnapshotFile, SnapshotName, generation_folders
from evitrail_workers.store.store import Commit, Store

log = logging.getLogger(__name__)

_MARK = re.compile(r"[^/]+/erased/(\d{1,18})\.([0-9a-f]{1,16})\.(\d{1,12})")


class Mark(NamedTuple):
    """No snapshot from before this commit may stay, so none holds what was deleted by this time."""

    commit: Commit = Commit(0, 0)
    time: int = 0


class Listing(NamedTuple):
    # Those of the store's own history and generations that no erasure has voided, newest first.
    usable: list[SnapshotName]
    # The keys of all other snapshots, and of older marks.
    void: list[str]
    erased: Mark

    def of_index(self, folder: PurePosixPath) -> list[SnapshotName]:
        return [name for name in self.usable if name.folder == folder]

    def lacks(self, name: SnapshotName) -> bool:
        others = self.of_index(name.folder)
        is_newest = not others or others[0].commit < name.commit
        return is_newest and name.commit.revision >= self.erased.commit.revision


class Published:
    """One store's. Each method raises `Unavailable` if they are out of reach."""

    def __init__(self, url: str, store: Store) -> None:
        self.objects = object_store(url)
        self._store = store

    def listing(self) -> Listing:
        # Listed first, so that the store already has every commit and generation that they name.
        keys = self.objects.keys(self._store.id)
        generations = generation_folders(self._store)
        is_ours = self._store.descends_from
        marks = {
            key: Mark(Commit(int(found[1]), int(found[2], 16)), int(found[3]))
            for key in keys
            if (found := _MARK.fullmatch(key))
        }
        erased = max((mark for mark in marks.values() if is_ours(mark.commit)), default=Mark())
        listing = Listing([], [key for key in marks if marks[key] != erased], erased)
        for name in sorted(filter(None, map(SnapshotName.parse, keys)), reverse=True):
            is_known = name.folder.parent.name in generations and is_ours(name.commit)
            if is_known and name.commit.revision >= erased.commit.revision:
                listing.usable.append(name)
            else:
                listing.void.append(name.key)
        return listing

    def fetch(self, name: SnapshotName, home: Path) -> bool:
        """Copies a snapshot into the data folder, unless it has gone or is damaged."""
        file = SnapshotFile(name, home)
        with file.arriving() as partial:
            if not self.objects.download(name.key, partial):
                return False
            if name.matches(partial):
                partial.replace(file.path)
                return True
        log.warning("the published snapshot %s is damaged, and will be replaced", name.key)
        self.objects.remove([name.key])
        return False

    def publish(self, file: SnapshotFile) -> None:
        """Uploads a snapshot unless there is one as new, and removes those that it replaces."""
        name = file.name
        if not (listing := self.listing()).lacks(name):
            return
        if not listing.erased.time:
            self._write(Mark(time=int(file.path.stat().st_mtime)))
        self.objects.upload(name.key, file.path)
        try:
            listing = self.listing()
        except EvitrailError:
            # Its collection may have been dropped meanwhile.
            self.objects.remove([name.key])
            raise
        older = [each.key for each in listing.usable if name.replaces(each)]
        self.objects.remove(listing.void + older)

    def erase(self, mark: Mark) -> None:
        """Leaves no snapshot from before the mark, and no part of one."""
        self._write(mark)
        self.objects.remove_unfinished(self._store.id)
        self.objects.remove(self.listing().void)

    def _write(self, mark: Mark) -> None:
        (revision, nonce), time = mark
        self.objects.upload(f"{self._store.id}/erased/{revision}.{nonce:x}.{time}", b"")


def last_removal(store: Store) -> Commit:
    """The last commit that deleted or changed a document, if any usable snapshot can be older."""
    commits = tables.commits.c
    found = sql.select(commits.revision, commits.nonce).join_from(
        tables.commits, tables.head, commits.revision == tables.head.c.removed_at
    )
    return next((Commit(*row) for row in store.database.fetch(found)), Commit(0, 0))


def remove_published(url: str | None, store_id: str) -> None:
    """Removes all that was published of a store which is gone."""
    if url:
        objects = object_store(url)
        objects.remove_unfinished(store_id)
        objects.remove(objects.keys(store_id))
