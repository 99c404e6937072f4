"""A segment is an immutable index of the documents that changed between two revisions.

A snapshot is the segment that starts at revision 0. Rows are chunks, in order of document id.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import msgspec
import numpy as np
import sqlalchemy as sql
from msgspec import Struct

from evitrail.documents import chunk_id
from evitrail.filters import parse_filter
from evitrail.topology import Corpus, Topology
from evitrail_workers.database import pages
from evitrail_workers.store import tables
from evitrail_workers.store.filter_index import FilterIndex, FilterIndexBuilder
from evitrail_workers.store.passages import Access
from evitrail_workers.store.postings import Array, Arrays, Sliceable, SortedKeys, narrowest, offsets
from evitrail_workers.store.reads import of_documents, records_in
from evitrail_workers.store.recipe import Recipe
from evitrail_workers.store.records import Record
from evitrail_workers.store.store import STATE, Commit, Store, StoreState

_CACHED_MASKS = 32
_IDS_KEPT = 30_000


class IndexBuilder:
    """Makes one kind of index from chunks. A subclass gets snapshots and deltas for it."""

    # Names the snapshots' folder.
    name: ClassVar[str]
    # What `add` gets of each chunk.
    columns: ClassVar[tuple[str, ...]]

    def __init__(self, recipe: Recipe) -> None:
        pass

    def add(self, record: Record, chunks: Sequence[Sequence[Any]]) -> None:
        raise NotImplementedError

    def arrays(self, rows: Arrays, *, is_large: bool) -> Arrays:
        """`rows` tell which document each chunk is of. `is_large` goes by `large_above`."""
        raise NotImplementedError


class IndexShard(Struct, frozen=True):
    """Which index this is, and which part of the corpus it holds."""

    builder: type[IndexBuilder]
    number: int = 0
    total: int = 1
    # A snapshot of more chunks than this is large.
    large_above: int = Corpus().exact_up_to
    # Where its snapshots are published.
    snapshot_url: str | None = None


def shards_of(builder: type[IndexBuilder], topology: Topology, name: str) -> list[IndexShard]:
    total = len(topology.parts(name))
    corpus = topology.corpus
    return [
        IndexShard(builder, number, total, corpus.exact_up_to, corpus.snapshot_url)
        for number in range(total)
    ]


class Segment:
    def __init__(
        self,
        arrays: Arrays,
        after: int,
        commit: Commit,
        touched: Sequence[str] = (),
        on_disk: Mapping[str, Sliceable] | None = None,
    ) -> None:
        self.arrays = arrays
        # The same arrays, for reads that are too rare to keep them in memory.
        self.on_disk = on_disk or arrays
        self.after = after
        self.commit = commit
        self.revision = commit.revision
        # Every id that changed, deleted ones too: older segments' rows for them are void.
        self.touched = touched
        self.ids = SortedKeys(arrays, "ids")
        self.first_rows = arrays["first_rows"]
        self.document_of_row = arrays["document_of_row"]
        self.size = len(self.document_of_row)
        self.one_chunk_each = self.size == len(self.ids)
        self._mask = lru_cache(_CACHED_MASKS)(_masker(arrays))

    def allowed(self, access: Access) -> Array:
        """The rows that a caller may read and that meet the filter."""
        return self._mask(msgspec.json.encode(access))

    def chunk_ids(self, rows: Array) -> list[str]:
        is_small_snapshot = not self.after and self.size <= _IDS_KEPT
        return self._every_id[rows].tolist() if is_small_snapshot else self._spelt_out(rows)

    @cached_property
    def _every_id(self) -> Array:
        return np.array(self._spelt_out(np.arange(self.size)), object)

    def _spelt_out(self, rows: Array) -> list[str]:
        doc_ids = self.ids.texts(self.document_of_row[rows])
        return list(map(chunk_id, doc_ids, self.arrays["ordinals"][rows].tolist()))


def _masker(arrays: Arrays) -> Callable[[bytes], Array]:
    """Holds no reference to its segment, so that a replaced snapshot is unmapped at once."""
    filters = FilterIndex(arrays, len(arrays["first_rows"]) - 1)

    def mask(access: bytes) -> Array:
        principals, filter = msgspec.json.decode(access)
        documents = filters.readable(principals)
        if filter:
            documents &= filters.matching(parse_filter(filter))
        rows = arrays["document_of_row"]
        return documents if len(rows) == len(documents) else documents[rows]

    return mask


def shard_hash(doc_id: str) -> int:
    return zlib.crc32(doc_id.encode())


def read_segment(
    store: Store, generation: int, shard: IndexShard, after: int, index: IndexBuilder
) -> Segment:
    """Indexes what has changed since the revision `after`, from one state of the store."""
    changed = sql.select(tables.documents.c.id).where(tables.documents.c.revision > after)
    content = sql.select(*tables.chunks.c[("doc_id", "ordinal", *index.columns)])
    sizes: dict[str, int] = {}
    ordinals: list[int] = []
    filters = FilterIndexBuilder()
    with store.database.reading() as connection:
        commit = StoreState(*connection.execute(STATE).one()).commit
        ids = sorted(
            id for id in connection.scalars(changed) if shard_hash(id) % shard.total == shard.number
        )
        for page in pages(ids):
            chunks: dict[str, list[Any]] = defaultdict(list)
            for row in connection.execute(of_documents(content, generation, page)).all():
                chunks[row[0]].append(row)
            for id, record in records_in(connection, [id for id in page if id in chunks]).items():
                sizes[id] = len(chunks[id])
                ordinals += [row[1] for row in chunks[id]]
                filters.add(id, record, record.acl or ())
                index.add(record, [row[2:] for row in chunks[id]])
    rows = _row_arrays(sizes, ordinals)
    own = index.arrays(rows, is_large=not after and len(ordinals) > shard.large_above)
    return Segment(rows | filters.arrays() | own, after, commit, ids if after else ())


def _row_arrays(sizes: dict[str, int], ordinals: list[int]) -> Arrays:
    """Which chunk of which document each row is. `sizes` has each document's number of chunks."""
    counts = np.fromiter(sizes.values(), np.int64)
    return {
        **SortedKeys.arrays([id.encode() for id in sizes], "ids"),
        "ordinals": narrowest(np.array(ordinals, np.int64)),
        "first_rows": offsets(counts),
        "document_of_row": np.repeat(np.arange(len(counts), dtype=np.int32), counts),
    }
