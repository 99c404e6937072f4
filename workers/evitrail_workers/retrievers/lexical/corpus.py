"""What BM25 knows of the whole corpus: where each term is kept, and how rare it is."""

import math
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

from evitrail_workers.retrievers.lexical.term_postings import TermPostings
from evitrail_workers.retrievers.lexical.terms import Terms
from evitrail_workers.store.index_view import Layer, View
from evitrail_workers.store.postings import Array, distinct

_CACHED_TERMS = 1_000


def idf(holding: int, total: int) -> float:
    return math.log(1 + (total - holding + 0.5) / (holding + 0.5))


class Level(NamedTuple):
    """The live chunks of a corpus, or its whole documents."""

    total: int
    mean_length: float

    def rarity(self, holding: int) -> float:
        return idf(holding, self.total) if holding else 0.0


class TermIndex:
    """One layer's terms. Another shard's stay on disk with their postings, until asked for."""

    def __init__(self, layer: Layer) -> None:
        segment = layer.segment
        self.layer = layer
        lists = segment.on_disk if layer.is_foreign else segment.arrays
        self.postings = TermPostings(lists)
        self.column = lru_cache(_CACHED_TERMS)(Terms(segment.arrays, lists).column)

    def holders(self, term: str) -> tuple[int, int]:
        """How many live chunks hold a term, and how many documents."""
        if (column := self.column(term)) is None:
            return 0, 0
        chunks, documents = self.postings.holders(column)
        if (live := self.layer.live) is None:
            return chunks, documents
        rows = self.postings.occurrences(column)
        gone = distinct(rows[~live[rows]])
        owners = distinct(self.layer.segment.document_of_row[gone])
        return chunks - len(gone), documents - len(owners)

    def lengths(self, level: str) -> Array:
        """Of its live chunks or documents."""
        segment = self.layer.segment
        lengths = segment.arrays[f"{level}.lengths"]
        if (live := self.layer.live) is None:
            return lengths
        return lengths[live if level == "chunks" else live[segment.first_rows[:-1]]]


class Corpus:
    """The statistics of every layer of a view together, whichever shard each belongs to."""

    def __init__(self, view: View) -> None:
        self.indexes = [TermIndex(layer) for layer in view.layers]
        self.holders = lru_cache(_CACHED_TERMS)(partial(_holders, self.indexes))

    @staticmethod
    def of(view: View) -> "Corpus":
        if "lexical" not in view.derived:
            view.derived["lexical"] = Corpus(view)
        return view.derived["lexical"]

    @cached_property
    def chunks(self) -> Level:
        return self._level("chunks")

    @cached_property
    def documents(self) -> Level:
        return self._level("documents")

    def _level(self, name: str) -> Level:
        lengths = [index.lengths(name) for index in self.indexes]
        total = sum(map(len, lengths))
        return Level(total, max(1, sum(int(each.sum()) for each in lengths)) / max(1, total))


def _holders(indexes: list[TermIndex], term: str) -> tuple[int, int]:
    counts = [index.holders(term) for index in indexes]
    return sum(chunks for chunks, _ in counts), sum(documents for _, documents in counts)
