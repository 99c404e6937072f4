"""BM25 over raw term counts.

Nothing corpus-wide is baked into the postings, so a snapshot with any deltas, and any shard of it,
scores exactly as a fresh index of the same documents does.
"""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from evitrail_workers.retrievers.lexical.corpus import Corpus, Level, TermIndex
from evitrail_workers.retrievers.lexical.names import labels_of, marked_terms
from evitrail_workers.retrievers.lexical.settings import K1, B
from evitrail_workers.retrievers.lexical.term_postings import packed
from evitrail_workers.retrievers.lexical.terms import term_arrays
from evitrail_workers.store.index_view import Scored, View
from evitrail_workers.store.passages import Access
from evitrail_workers.store.postings import (
    Array,
    Arrays,
    Inverter,
    distinct,
    narrowest,
    offsets,
    run_starts,
)
from evitrail_workers.store.recipe import Recipe
from evitrail_workers.store.records import Record, indexed_text
from evitrail_workers.store.segment import IndexBuilder
from evitrail_workers.text.analyser import analyser_for, name_term

_NONE = np.empty(0, np.intp)


def saturation(counts: Array, lengths: Array, mean_length: float) -> Array:
    return counts / (counts + (K1 * (1 - B) + K1 * B / mean_length * lengths))


class LexicalBuilder(IndexBuilder):
    name = "lexical"
    columns = ("context", "text")

    def __init__(self, recipe: Recipe) -> None:
        self._analyser = analyser_for(recipe.language)
        self._inverter = Inverter()
        self._lengths = array("i")

    def add(self, record: Record, chunks: Sequence[Sequence[Any]]) -> None:
        labels = labels_of(record)
        shared = [name_term(record.title)] if record.title else []
        shared += dict.fromkeys(self._analyser.terms(" ".join(labels)))
        marked = marked_terms(record.title, labels, [text for _, text in chunks], self._analyser)
        for context, text in chunks:
            terms = self._analyser.terms(indexed_text(context, text))
            self._lengths.append(len(terms))
            self._inverter.add_row(terms + shared + marked)
            marked = []

    def arrays(self, rows: Arrays, *, is_large: bool) -> Arrays:
        terms = self._inverter.keys()
        lengths = np.array(self._lengths, np.int64)
        bounds, occurrences = self._inverter.occurrences(terms, np.arange(len(lengths)))
        return {
            **term_arrays(terms),
            **packed(bounds, occurrences, rows["document_of_row"]),
            "chunks.lengths": narrowest(lengths),
            "documents.lengths": narrowest(np.diff(offsets(lengths)[rows["first_rows"]])),
        }


def search(
    view: View,
    terms: Mapping[str, float],
    access: Access,
    *,
    documents_too: bool = True,
    within: Sequence[str] = (),
) -> tuple[list[Scored], dict[str, float]]:
    """Scores the allowed chunks that hold a term, or all those `within` some documents.

    Other shards' layers only count towards each term's rarity, which is given too.
    """
    if not terms or not view.layers:
        return [], {}
    corpus = Corpus.of(view)
    holders = [corpus.holders(term) for term in terms]
    rarity = [corpus.chunks.rarity(chunks) for chunks, _ in holders]
    weights = _times(rarity, terms)
    documents_too = documents_too and corpus.documents.total < corpus.chunks.total
    document_weights = _times([corpus.documents.rarity(count) for _, count in holders], terms)
    parts = []
    for index in corpus.indexes:
        layer = index.layer
        segment = layer.segment
        if layer.is_foreign:
            continue
        allowed = layer.allowed(access)
        if within:
            allowed = allowed & layer.rows_of(within)
        found, bounds = _occurrences(index, terms, allowed)
        scores = _scores(found, bounds, segment.arrays["chunks.lengths"], corpus.chunks, weights)
        rows = np.flatnonzero(allowed) if within else _scoring(found, scores)
        own = whole = scores[rows]
        if documents_too:
            owners = segment.document_of_row
            lengths = segment.arrays["documents.lengths"]
            whole = _scores(owners[found], bounds, lengths, corpus.documents, document_weights)
            whole = whole[owners[rows]]
        parts.append(Scored(segment, rows, own, whole))
    return parts, dict(zip(terms, rarity, strict=True))


def _occurrences(index: TermIndex, terms: Iterable[str], allowed: Array) -> tuple[Array, Array]:
    """The allowed rows of the terms' occurrences, term after term, and each term's bounds."""
    columns = map(index.column, terms)
    lists = [_NONE if at is None else index.postings.occurrences(at) for at in columns]
    rows = np.concatenate(lists)
    bounds = np.array([0, *accumulate(map(len, lists))])
    is_allowed = allowed[rows]
    if is_allowed.all():
        return rows, bounds
    kept = np.flatnonzero(is_allowed)
    return rows[kept], np.searchsorted(kept, bounds)


def _scores(
    occurrences: Array, bounds: Array, lengths: Array, level: Level, weights: list[float]
) -> Array:
    """For each chunk of a layer, or each document, whichever the occurrences name."""
    starts = run_starts(occurrences, bounds)
    units = occurrences[starts[:-1]].astype(np.intp, copy=False)
    gains = saturation(starts[1:] - starts[:-1], lengths[units], level.mean_length)
    firsts = np.searchsorted(starts, bounds)
    gains *= np.repeat(weights, firsts[1:] - firsts[:-1])
    return np.bincount(units, gains, len(lengths))


def _scoring(occurrences: Array, scores: Array) -> Array:
    """The rows with a score. In a large layer, sorting the few that may have one is quicker."""
    if len(occurrences) * 4 > len(scores):
        return np.flatnonzero(scores > 0)
    rows = distinct(np.sort(occurrences.astype(np.int32))).astype(np.intp)
    return rows[scores[rows] > 0]


def _times(rarity: list[float], terms: Mapping[str, float]) -> list[float]:
    return [rare * weight for rare, weight in zip(rarity, terms.values(), strict=True)]
