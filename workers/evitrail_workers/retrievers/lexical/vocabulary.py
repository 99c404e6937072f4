"""The terms of the documents that one caller may read. No other document has any effect."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from evitrail_workers.retrievers.lexical.corpus import Corpus
from evitrail_workers.retrievers.lexical.term_postings import TermPostings
from evitrail_workers.retrievers.lexical.terms import term_hashes
from evitrail_workers.store.index_view import View
from evitrail_workers.store.passages import Access
from evitrail_workers.store.postings import Array, distinct, offsets

_NONE = np.empty(0, np.int64)


class Vocabulary:
    """Chunks and documents are numbered through all of the view's layers."""

    def __init__(self, view: View, access: Access) -> None:
        self._indexes = Corpus.of(view).indexes
        self._segments = [layer.segment for layer in view.layers]
        self._allowed = [layer.allowed(access) for layer in view.layers]

    def __contains__(self, term: str) -> bool:
        # A common word is nearly always in one of the first few chunks that hold it.
        return any(
            self._allows_all[at]
            or self._allowed[at][postings.first_few(column)].any()
            or self._allowed[at][postings.occurrences(column)].any()
            for at, postings, column in self._columns(term)
        )

    def known(self, terms: list[str]) -> list[str]:
        """Those of many terms that it holds. Hashes rule most of them out at once."""
        hashes = term_hashes(terms)
        likely = np.zeros(len(terms), bool)
        for segment in self._segments:
            if len(held := segment.arrays["terms.hashes"]):
                likely |= held[np.searchsorted(held, hashes).clip(max=len(held) - 1)] == hashes
        return [terms[at] for at in np.flatnonzero(likely) if terms[at] in self]

    def chunks(self, term: str) -> Array:
        """In ascending order."""
        return _united([rows + self._first_chunks[at] for at, rows in self._allowed_rows(term)])

    def documents(self, term: str) -> Array:
        """In ascending order."""
        found = [
            self._segments[at].document_of_row[rows] + self._first_documents[at]
            for at, rows in self._allowed_rows(term)
        ]
        return _united(found)

    @cached_property
    def document_count(self) -> int:
        both = zip(self._segments, self._allowed, strict=True)
        return sum(int(allowed[segment.first_rows[:-1]].sum()) for segment, allowed in both)

    def doc_id(self, document: int) -> str:
        at = int(np.searchsorted(self._first_documents, document, "right")) - 1
        return self._segments[at].ids[document - int(self._first_documents[at])].decode()

    @cached_property
    def _allows_all(self) -> list[bool]:
        return [bool(allowed.all()) for allowed in self._allowed]

    @cached_property
    def _first_chunks(self) -> Array:
        return offsets(np.array([segment.size for segment in self._segments]))

    @cached_property
    def _first_documents(self) -> Array:
        return offsets(np.array([len(segment.ids) for segment in self._segments]))

    def _allowed_rows(self, term: str) -> Iterable[tuple[int, Array]]:
        for at, postings, column in self._columns(term):
            rows = postings.occurrences(column)
            yield at, rows if self._allows_all[at] else rows[self._allowed[at][rows]]

    def _columns(self, term: str) -> Iterable[tuple[int, TermPostings, int]]:
        for at, index in enumerate(self._indexes):
            if (column := index.column(term)) is not None:
                yield at, index.postings, column


def _united(found: list[Array]) -> Array:
    return distinct(np.concatenate([_NONE, *found])) if found else _NONE


def among(wanted: Array, ascending: Array) -> Array:
    """Which of `wanted` are in the other, at a cost that barely grows with its length."""
    if not len(ascending):
        return np.zeros(len(wanted), bool)
    return ascending[np.searchsorted(ascending, wanted).clip(max=len(ascending) - 1)] == wanted
