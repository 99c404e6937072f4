"""The dense index's arrays: each chunk's vector, and one for each document of several chunks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evitrail_workers.retrievers.dense.clusters import clustered
from evitrail_workers.retrievers.dense.codes import Codes
from evitrail_workers.store.postings import Array, Arrays
from evitrail_workers.store.recipe import Recipe
from evitrail_workers.store.records import HALF, Record
from evitrail_workers.store.segment import IndexBuilder


class DenseBuilder(IndexBuilder):
    name = "dense"
    columns = ("vector",)

    def __init__(self, recipe: Recipe) -> None:
        self._vectors = bytearray()
        self._pooled = bytearray()

    def add(self, record: Record, chunks: Sequence[Sequence[Any]]) -> None:
        vectors = b"".join(vector for (vector,) in chunks)
        self._vectors += vectors
        if len(chunks) > 1:
            self._pooled += _pooled(np.frombuffer(vectors, HALF).reshape(len(chunks), -1)).tobytes()

    def arrays(self, rows: Arrays, *, is_large: bool) -> Arrays:
        has_several = np.diff(rows["first_rows"]) > 1
        vectors = _matrix(self._vectors, len(rows["document_of_row"]))
        return {
            **(clustered(vectors) if is_large else {"vectors": vectors}),
            **Codes.quantised(_matrix(self._pooled, int(has_several.sum()))).arrays("pooled"),
            # A document of one chunk has none.
            "pooled.places": np.where(has_several, has_several.cumsum() - 1, -1).astype(np.int32),
        }


def _matrix(vectors: bytearray, count: int) -> Array:
    return np.frombuffer(vectors, HALF).reshape(count, -1 if count else 0)


def _pooled(vectors: Array) -> Array:
    total = vectors.sum(axis=0, dtype=np.float32)
    return (total / max(float(np.linalg.norm(total)), 1e-6)).astype(HALF)
