"""A large snapshot's vectors, as codes that are grouped by their nearest centroid (IVF).

The same vectors give the same clusters on any host, so replicas agree whoever built the snapshot.
"""

import math

import numkong
import numpy as np

from evitrail_workers.retrievers.dense.codes import Codes, dots
from evitrail_workers.store.postings import Array, Arrays, offsets, ranges

# Each of these two is multiplied by the square root of the number of rows.
_CLUSTERS = 2
_ROWS_SCANNED = 50
_SAMPLE_PER_CLUSTER = 64
_ROUNDS = 6
_BATCH = 2_000


def clustered(vectors: Array) -> Arrays:
    values, steps = Codes.quantised(vectors)
    centroids = _centroids(values)
    nearest = _nearest(values, centroids)
    rows = np.argsort(nearest, kind="stable").astype(np.int32)
    sizes = np.bincount(nearest, minlength=len(centroids))
    return {
        **Codes(values[rows], steps[rows]).arrays("codes"),
        "clusters.centroids": centroids[sizes > 0],
        "clusters.starts": offsets(sizes[sizes > 0]),
        "clusters.rows": rows,
        "clusters.places": np.argsort(rows).astype(np.int32),
    }


class Clusters:
    def __init__(self, arrays: Arrays) -> None:
        self._codes = Codes.of(arrays, "codes")
        self._centroids = arrays["clusters.centroids"]
        self._starts = arrays["clusters.starts"]
        self._row_at = arrays["clusters.rows"]
        self._place_of = arrays["clusters.places"]

    def cosines(self, rows: Array, query: Codes) -> Array:
        return self._codes.cosines(self._place_of[rows], query)

    def deviations(self, rows: Array, query: Codes) -> Array:
        return self._codes.deviations(self._place_of[rows], query)

    def neighbours(self, query: Codes, allowed: Array, wanted: int, least_scanned: int) -> Array:
        """The best allowed rows of the nearest clusters.

        The fewer rows are allowed, the further away the best of them lie, so more are scanned.
        """
        size = len(allowed)
        share = np.count_nonzero(allowed) / size
        span = max(least_scanned, _ROWS_SCANNED * math.sqrt(size)) / math.sqrt(share)
        order = np.argsort(-dots(self._centroids, query.values), kind="stable")
        reach = np.cumsum(np.diff(self._starts)[order])
        chosen = np.sort(order[: np.searchsorted(reach, span) + 1])
        places = ranges(self._starts[chosen], self._starts[chosen + 1])
        kept = np.flatnonzero(allowed[self._row_at[places]])
        if len(kept) < max(len(places) * share / 2, 4 * wanted):
            # The allowed rows are on other subjects, where centroids tell little. All are scanned.
            chosen = np.arange(len(order))
            places = np.arange(size)
            kept = np.flatnonzero(allowed[self._row_at])
        if len(kept) * 3 > len(places):
            cosines = self._codes.scaled(self._scan(chosen, query)[kept], places[kept], query)
        else:
            cosines = self._codes.cosines(places[kept], query)
        if len(kept) > wanted:
            kept = kept[cosines >= np.partition(cosines, -wanted)[-wanted]]
        return self._row_at[places[kept]]

    def _scan(self, chosen: Array, query: Codes) -> Array:
        spans = map(slice, self._starts[chosen].tolist(), self._starts[chosen + 1].tolist())
        return np.concatenate([dots(self._codes.values[span], query.values) for span in spans])


def _centroids(values: Array) -> Array:
    """Spherical k-means on a sample."""
    count = min(len(values), round(_CLUSTERS * math.sqrt(len(values))))
    sample = values[
        np.random.default_rng(0).permutation(len(values))[: count * _SAMPLE_PER_CLUSTER]
    ]
    centroids = _directions(sample[:count])
    for _ in range(_ROUNDS):
        nearest = _nearest(sample, centroids)
        sizes = np.bincount(nearest)
        members = np.split(sample[np.argsort(nearest)], np.cumsum(sizes[sizes > 0])[:-1])
        centroids = _directions(np.array([each.sum(axis=0, dtype=np.int64) for each in members]))
    return centroids


def _directions(sums: Array) -> Array:
    """Of one length, so that the greatest product is the greatest cosine."""
    lengths = np.sqrt(np.square(sums, dtype=np.int64).sum(axis=1, keepdims=True).clip(min=1))
    units = sums / lengths
    return np.rint(units * (127 / np.abs(units).max(initial=1e-9))).astype(np.int8)


def _nearest(values: Array, centroids: Array) -> Array:
    packed = numkong.dots_pack(centroids, dtype="int8")
    batches = (values[start : start + _BATCH] for start in range(0, len(values), _BATCH))
    products = (np.asarray(numkong.dots_packed(batch, packed)) for batch in batches)
    return np.concatenate([each.argmax(axis=1) for each in products])
