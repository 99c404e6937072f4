"""Cosine search: of all allowed rows, or of the nearest clusters where those are too many.

A large snapshot holds only int8 codes. They choose the contenders, whose scores then come from the
store's vectors. So a chunk has the same score in any snapshot, delta or shard.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sqlalchemy as sql

from evitrail.settings import RetrieverSettings
from evitrail_workers.retrievers.dense.clusters import Clusters
from evitrail_workers.retrievers.dense.codes import Codes, dots, dots_at
from evitrail_workers.store import tables
from evitrail_workers.store.index_view import Scored, View, within_best_documents
from evitrail_workers.store.passages import Access
from evitrail_workers.store.postings import Array, ranges
from evitrail_workers.store.records import HALF
from evitrail_workers.store.segment import Segment
from evitrail_workers.store.store import Store

# The documents of at least this many of the nearest chunks are scored whole.
_LEAST_NEIGHBOURS = 256
# How far an estimate may be from its cosine, in standard deviations.
_MARGIN = 3
# Only a flood of near copies brings more contenders than this, for each place.
_MOST_CONTENDERS = 10


class DenseSearch:
    """One vector against one view."""

    def __init__(
        self, store: Store, view: View, vector: Array, access: Access, settings: RetrieverSettings
    ) -> None:
        self._store = store
        self._view = view
        self._access = access
        self._settings = settings
        self._query = vector.astype(HALF)[None]
        self._code = Codes.quantised(self._query)

    def outside(self, doc_ids: Sequence[str], exact_up_to: int) -> list[Scored]:
        """The best chunks of all documents but these."""
        parts = []
        for layer in self._view.layers:
            allowed = layer.allowed(self._access)
            if doc_ids:
                allowed = allowed & ~layer.rows_of(doc_ids)
            parts.append((layer.segment, self._candidates(layer.segment, allowed, exact_up_to)))
        return [self._scored(segment, rows) for segment, rows in parts if len(rows)]

    def within(self, doc_ids: Sequence[str]) -> list[Scored]:
        parts = [
            (layer.segment, np.flatnonzero(layer.rows_of(doc_ids) & layer.allowed(self._access)))
            for layer in self._view.layers
        ]
        return [self._scored(segment, rows) for segment, rows in parts if len(rows)]

    def _candidates(self, segment: Segment, allowed: Array, exact_up_to: int) -> Array:
        if "vectors" in segment.arrays or np.count_nonzero(allowed) <= exact_up_to:
            return np.flatnonzero(allowed)
        wanted = max(_LEAST_NEIGHBOURS, 2 * self._settings.depth)
        near = Clusters(segment.arrays).neighbours(self._code, allowed, wanted, exact_up_to // 5)
        documents = np.unique(segment.document_of_row[near])
        return ranges(segment.first_rows[documents], segment.first_rows[documents + 1])

    def _scored(self, segment: Segment, rows: Array) -> Scored:
        if "vectors" in segment.arrays:
            scores = dots_at(segment.arrays["vectors"], rows, self._query)
            return self._with_documents(segment, rows, scores)
        clusters = Clusters(segment.arrays)
        estimated = self._with_documents(segment, rows, clusters.cosines(rows, self._code))
        contenders = self._contenders(estimated, _MARGIN * clusters.deviations(rows, self._code))
        return self._with_documents(segment, contenders.rows, self._exact(contenders))

    def _with_documents(self, segment: Segment, rows: Array, scores: Array) -> Scored:
        """A document's score is the cosine to its pooled vector."""
        if segment.one_chunk_each:
            return Scored(segment, rows, scores, scores)
        places = segment.arrays["pooled.places"][segment.document_of_row[rows]]
        pooled = np.flatnonzero(places >= 0)
        whole = scores.copy()
        whole[pooled] = Codes.of(segment.arrays, "pooled").cosines(places[pooled], self._code)
        return Scored(segment, rows, scores, whole)

    def _contenders(self, estimated: Scored, margins: Array) -> Scored:
        """The rows that may be among the best, once their scores are exact."""
        settings = self._settings
        if settings.documents:
            # Other layers' documents may displace any of these, so none of their chunks is cut.
            return within_best_documents([estimated], settings.documents + 1)[0]
        if len(estimated.rows) <= settings.depth:
            return estimated
        scores = estimated.blended(settings.document_weight)
        floor = np.partition(scores - margins, -settings.depth)[-settings.depth]
        close = np.flatnonzero(scores + margins >= floor)
        by_score = close[np.argsort(-scores[close], kind="stable")]
        return estimated.only(np.sort(by_score[: _MOST_CONTENDERS * settings.depth]))

    def _exact(self, contenders: Scored) -> Array:
        """A chunk that has just been deleted keeps its estimate, and fusion drops it."""
        ids = contenders.segment.chunk_ids(contenders.rows)
        select = self._store.prepared(_vectors)
        stored = dict(
            select(generation=self._view.generation, ids=self._store.database.listed(ids))
        )
        found = [at for at, id in enumerate(ids) if len(stored.get(id, b"")) == self._query.nbytes]
        vectors = np.frombuffer(b"".join(stored[ids[at]] for at in found), HALF)
        scores = contenders.scores.copy()
        scores[found] = dots(vectors.reshape(-1, self._query.size), self._query)
        return scores


def _vectors(store: Store) -> sql.Select[*tuple[Any, ...]]:
    chunk = tables.chunks.c
    return sql.select(chunk.id, chunk.vector).where(
        chunk.generation == sql.bindparam("generation"), store.database.among(chunk.id, "ids")
    )
