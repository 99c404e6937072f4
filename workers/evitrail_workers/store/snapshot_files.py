"""A snapshot's file: written aside, renamed into place, and checked before it is mapped.

Its checksum also covers its store, generation, index, layout and commit. So a whole file in the
wrong place is refused just as a damaged one is.
"""

import hashlib
import logging
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import xxhash

from evitrail_workers.store.array_files import ArrayFile, write_arrays
from evitrail_workers.store.postings import Arrays
from evitrail_workers.store.store import Commit, Store

log = logging.getLogger(__name__)

_KEY = re.compile(r"([^/]+/[^/]+/[^/]+)/(\d{1,18})\.([0-9a-f]{1,16})\.([0-9a-f]{16})\.arrays")


class SnapshotName(NamedTuple):
    commit: Commit
    checksum: str
    # STORE_ID/GENERATION-BUILT_AT/INDEX-NUMBERofTOTAL-LAYOUT
    folder: PurePosixPath

    @classmethod
    def parse(cls, key: str) -> "SnapshotName | None":
        if not (found := _KEY.fullmatch(key)):
            return None
        name = cls(Commit(int(found[2]), int(found[3], 16)), found[4], PurePosixPath(found[1]))
        return name if name.key == key else None

    @property
    def key(self) -> str:
        return f"{self.folder}/{self.commit.revision}.{self.commit.nonce:x}.{self.checksum}.arrays"

    def matches(self, path: Path) -> bool:
        return _checksum(self.folder, self.commit, path) == self.checksum

    def replaces(self, other: "SnapshotName") -> bool:
        """Whether the other is an older one of this index, even of another layout or sharding."""
        if other.folder.parent != self.folder.parent or other.commit >= self.commit:
            return False
        index, number, shape = _index_of(self.folder)
        its_index, its_number, its_shape = _index_of(other.folder)
        return index == its_index and (number == its_number or shape != its_shape)


class SnapshotFile(NamedTuple):
    name: SnapshotName
    home: Path

    @property
    def path(self) -> Path:
        return self.home / self.name.key

    def checked(self) -> ArrayFile | None:
        """Its content, unless it is damaged or has just been replaced."""
        try:
            if self.name.matches(self.path):
                return ArrayFile(self.path)
        except FileNotFoundError:
            return None
        except OSError as error:
            log.debug("%s", error)
        log.warning("the snapshot %s is damaged, and will be rebuilt", self.path)
        self.remove()
        return None

    def arriving(self) -> AbstractContextManager[Path]:
        return _partial(self.path.parent)

    def remove(self) -> None:
        """Safe while others have it mapped: they keep their pages until they let go."""
        with suppress(OSError):
            self.path.unlink()


def files_in(home: Path, folder: PurePosixPath) -> list[SnapshotFile]:
    """Newest first."""
    try:
        names = [SnapshotName.parse(f"{folder}/{path.name}") for path in (home / folder).iterdir()]
    except OSError:
        return []
    return [SnapshotFile(name, home) for name in sorted(filter(None, names), reverse=True)]


def save(home: Path, folder: PurePosixPath, commit: Commit, arrays: Arrays) -> None:
    """Makes a file appear whole, or not at all. Call it with the folder's lock."""
    with _partial(home / folder) as partial:
        write_arrays(arrays, partial)
        name = SnapshotName(commit, _checksum(folder, commit, partial), folder)
        partial.replace(home / name.key)


def generation_folders(store: Store) -> set[str]:
    return {f"{id}-{found.built_at}" for id, found in store.generations().items()}


@contextmanager
def _partial(folder: Path) -> Iterator[Path]:
    path = folder / "arrays.partial"
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def _checksum(folder: PurePosixPath, commit: Commit, path: Path) -> str:
    digest = xxhash.xxh3_64(f"{folder}/{commit.revision}.{commit.nonce}".encode())
    with path.open("rb") as file:
        hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def _index_of(folder: PurePosixPath) -> tuple[str, str, str]:
    """Its name, its shard, and its number of shards with its layout."""
    index, _, rest = folder.name.partition("-")
    number, _, shape = rest.partition("of")
    return index, number, shape
