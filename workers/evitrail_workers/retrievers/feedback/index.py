"""Finds the past questions nearest to a query. It holds only vectors: marks stay in the store."""

import threading
from collections.abc import Callable, Iterable, Mapping

import numkong
import numpy as np

from evitrail_workers.models import Embedder
from evitrail_workers.retrievers.feedback.settings import MOST_QUESTIONS, SCORED_EXACTLY
from evitrail_workers.store import questions
from evitrail_workers.store.postings import Array
from evitrail_workers.store.records import HALF
from evitrail_workers.store.store import Commit, Store

_WORD_BITS = 64
_HASHED_AT_ONCE = 10_000


class Questions:
    """Questions by their vectors, compared by the cosine around the corpus's centre."""

    def __init__(self, centre: Array) -> None:
        self._centre = centre
        self._ids: list[str] = []
        self._rows: dict[str, int] = {}
        self._vectors = np.empty((0, len(centre)), HALF)
        # One bit for each axis, with a column for each question.
        self._signs = self._signs_of(self._vectors)

    def add(self, vectors: Mapping[str, bytes]) -> None:
        new = [id for id in vectors if id not in self._rows]
        start = len(self._ids)
        end = start + len(new)
        if end > len(self._vectors):
            room = end + start // 2 - len(self._vectors)
            self._vectors = np.pad(self._vectors, ((0, room), (0, 0)))
            self._signs = np.pad(self._signs, ((0, 0), (0, room)))
        added = np.frombuffer(b"".join(vectors[id] for id in new), HALF)
        self._vectors[start:end] = added.reshape(-1, len(self._centre))
        self._ids += new
        self._rows.update(zip(new, range(start, end), strict=True))
        self._hash(start, end)

    def remove(self, ids: Iterable[str]) -> None:
        """The last question takes the place of each."""
        for id in ids:
            if (row := self._rows.pop(id, None)) is None:
                continue
            last = self._ids.pop()
            if last != id:
                self._ids[row] = last
                self._rows[last] = row
                self._vectors[row] = self._vectors[len(self._ids)]
                self._signs[:, row] = self._signs[:, len(self._ids)]

    def move_centre(self, centre: Array) -> None:
        if not np.array_equal(centre, self._centre):
            self._centre = centre
            self._hash(0, len(self._ids))

    def nearest(self, vector: Array, above: float) -> list[tuple[str, float]]:
        """Ids with their cosines, nearest first. Ties break by id."""
        if not self._ids:
            return []
        rows = self._candidates(vector)
        # numpy widens half precision twenty times more slowly.
        centred = np.asarray(numkong.astype(self._vectors[rows], "float32"))
        centred -= self._centre
        query = vector - self._centre
        lengths = np.sqrt(np.einsum("ij,ij->i", centred, centred) * (query @ query))
        cosines = np.einsum("ij,j->i", centred, query) / np.maximum(lengths, 1e-9)
        least = np.sort(cosines)[-MOST_QUESTIONS:][0]
        near = np.flatnonzero((cosines > above) & (cosines >= least))
        found = zip(rows[near].tolist(), cosines[near].tolist(), strict=True)
        ordered = sorted((-cosine, self._ids[row]) for row, cosine in found)
        return [(id, -cosine) for cosine, id in ordered[:MOST_QUESTIONS]]

    def _candidates(self, vector: Array) -> Array:
        count = len(self._ids)
        if count <= SCORED_EXACTLY:
            return np.arange(count)
        distances = np.zeros(count, np.uint16)
        for words, word in zip(self._signs, self._signs_of(vector[None]), strict=True):
            distances += np.bitwise_count(words[:count] ^ word)
        return np.flatnonzero(distances <= np.partition(distances, SCORED_EXACTLY)[SCORED_EXACTLY])

    def _hash(self, start: int, end: int) -> None:
        for first in range(start, end, _HASHED_AT_ONCE):
            rows = slice(first, min(end, first + _HASHED_AT_ONCE))
            self._signs[:, rows] = self._signs_of(self._vectors[rows])

    def _signs_of(self, vectors: Array) -> Array:
        bits = np.zeros((len(vectors), len(self._centre) + -len(self._centre) % _WORD_BITS), bool)
        bits[:, : len(self._centre)] = vectors > self._centre
        return np.packbits(bits, axis=1).view(np.uint64).T.copy()


class QuestionIndex:
    """One generation's questions. The trusted stand apart, so that no key can crowd them out."""

    def __init__(self, store: Store, generation: int, embedder: Callable[[], Embedder]) -> None:
        self.generation = generation
        self._store = store
        self._embedder = embedder
        self._commit = Commit(0, 0)
        self._by_trust: dict[bool, Questions] = {}
        self._lock = threading.Lock()

    def catch_up(self) -> int:
        """Takes in every mark that was committed before this call, and gives the revision."""
        with self._lock:
            commit = self._store.state().commit
            if commit != self._commit:
                if not self._store.descends_from(self._commit):
                    self._commit = Commit(0, 0)
                    self._by_trust = {}
                self._add_new()
                self._commit = commit
            return commit.revision

    def nearest(self, vector: Array, above: float, trusted: bool) -> list[tuple[str, float]]:
        with self._lock:
            return self._by_trust[trusted].nearest(vector, above) if self._by_trust else []

    def forget(self, ids: Iterable[str], trusted: bool, revision: int) -> None:
        """Drops questions that were found to have no marks at `revision` or later."""
        with self._lock:
            # Otherwise one of them may since have been marked again, and taken in.
            if self._by_trust and self._commit.revision == revision:
                self._by_trust[trusted].remove(ids)

    def _add_new(self) -> None:
        store = self._store
        marked = questions.marked_since(store, self.generation, self._commit.revision)
        if not marked and not self._by_trust:
            return
        if any(vector is None for _, _, vector in marked):
            questions.embed_missing(store, self.generation, self._embedder)
            marked = questions.marked_since(store, self.generation, self._commit.revision)
        if (centre := questions.centre_of(store, self.generation)) is None:
            return
        for trusted in (True, False):
            group = self._by_trust.setdefault(trusted, Questions(centre))
            group.move_centre(centre)
            group.add({id: vector for id, trust, vector in marked if vector and trust == trusted})
