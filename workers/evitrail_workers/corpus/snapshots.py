"""Snapshots on disk: written aside, renamed into place, checked, and mapped by every replica."""

import logging
import mmap
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import msgspec
import numpy as np
import xxhash
from filelock import FileLock
from msgspec import Struct

from evitrail_workers.corpus.dense import DenseBuilder
from evitrail_workers.corpus.graph import build_graph, open_graph
from evitrail_workers.corpus.lexical import LexicalBuilder
from evitrail_workers.corpus.segment import IndexBuilder, Segment, Slice, read_segment
from evitrail_workers.corpus.store import Store
from evitrail_workers.text import analyser

log = logging.getLogger(__name__)

# Raise it whenever the arrays change. Snapshots are caches, so old ones are simply rebuilt.
LAYOUT = 1
_ALIGNMENT = 64


class _Header(Struct):
    revision: int
    # Each array's type, shape and offset.
    arrays: dict[str, tuple[str, list[int], int]]


class Snapshots:
    """The files of one index of one generation. A file's name ends with its checksum."""

    def __init__(self, store: Store, home: Path, generation: int, part: Slice) -> None:
        self.store, self.home, self.generation, self.part = store, home, generation, part
        self._built_at = store.generations()[generation].built_at
        index = f"{part.kind}-{part.shard}of{part.shards}-v{LAYOUT}.{analyser.VERSION}"
        self._folder = home / store.id / f"{generation}-{self._built_at}" / index

    def read(self, after: int) -> Segment:
        language = self.store.recipe(self.generation).language
        builder: IndexBuilder = (
            DenseBuilder()
            if self.part.kind == "dense"
            else LexicalBuilder(analyser.analyser_for(language))
        )
        return read_segment(self.store, self.generation, self.part, after, builder)

    def newest_revision(self) -> int:
        return max(
            (int(path.name.split(".")[0]) for path in self._folder.glob("*.arrays")), default=0
        )

    def open(self) -> Segment | None:
        """The newest snapshot, unless it is missing, damaged, or ahead of a restored store."""
        revision = self.newest_revision()
        found = self._checked(revision, "arrays")
        if found is None:
            return None
        if revision > self.store.head().revision:
            shutil.rmtree(self._folder, ignore_errors=True)
            return None
        segment = _segment(found[1])
        self.attach_graph(segment)
        return segment

    def attach_graph(self, segment: Segment) -> None:
        if segment.graph is None and (found := self._checked(segment.revision, "graph")):
            segment.graph = open_graph(found[0], segment.arrays["vectors"].shape[1])

    def rebuild(self, newer_than: int) -> Segment:
        """One process on a host builds a snapshot. The others wait for it, and share it."""
        with self._lock("arrays"):
            if self.newest_revision() > newer_than and (segment := self.open()):
                return segment
            segment = self.read(0)
            self._publish(segment.revision, "arrays", lambda path: _write(segment, path))
            self._remove_older(segment.revision)
            return self.open() or segment

    def add_graph(self, segment: Segment, threads: int) -> None:
        with self._lock("graph"):
            self.attach_graph(segment)
            if segment.graph is None:
                vectors = segment.arrays["vectors"]
                self._publish(
                    segment.revision, "graph", lambda path: build_graph(vectors, path, threads)
                )

    def _lock(self, kind: str) -> FileLock:
        self.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self._folder / f"{kind}.lock")

    def _publish(self, revision: int, kind: str, write: Callable[[Path], None]) -> None:
        partial = self._folder / f"{kind}.partial"
        write(partial)
        checksum = xxhash.xxh3_64_hexdigest(_mapped(partial))
        os.replace(partial, self._folder / f"{revision}.{checksum}.{kind}")

    def _checked(self, revision: int, kind: str) -> tuple[Path, mmap.mmap] | None:
        for path in self._folder.glob(f"{revision}.*.{kind}"):
            try:
                content = _mapped(path)
                if xxhash.xxh3_64_hexdigest(content) == path.name.split(".")[1]:
                    return path, content
            except FileNotFoundError:
                continue
            except ValueError:
                pass  # an empty file
            log.warning("the snapshot %s is damaged, and will be rebuilt", path)
            path.unlink(missing_ok=True)
        return None

    def _remove_older(self, revision: int) -> None:
        """Safe while others have the files mapped: they keep their pages until they let go."""
        for path in (*self._folder.glob("*.arrays"), *self._folder.glob("*.graph")):
            if int(path.name.split(".")[0]) < revision:
                path.unlink(missing_ok=True)
        known = {f"{id}-{found.built_at}" for id, found in self.store.generations().items()}
        for folder in self._folder.parents[1].iterdir():
            if folder.name not in known and folder != self._folder.parent:
                shutil.rmtree(folder, ignore_errors=True)


def _mapped(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _write(segment: Segment, path: Path) -> None:
    """The arrays, then the header, then the header's length in 8 bytes."""
    header = _Header(segment.revision, {})
    with path.open("wb") as file:
        for name, values in segment.arrays.items():
            file.write(bytes(-file.tell() % _ALIGNMENT))
            header.arrays[name] = (values.dtype.str, list(values.shape), file.tell())
            values.tofile(file)
        encoded = msgspec.msgpack.encode(header)
        file.write(encoded + len(encoded).to_bytes(8))


def _segment(content: mmap.mmap) -> Segment:
    length = int.from_bytes(content[-8:])
    header = msgspec.msgpack.decode(content[-8 - length : -8], type=_Header)
    arrays = {
        name: np.ndarray(shape, dtype, content, offset)
        for name, (dtype, shape, offset) in header.arrays.items()
    }
    return Segment(arrays, 0, header.revision)
