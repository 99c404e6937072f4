"""An index at one revision: a snapshot and the delta segments over it."""

from collections.abc import Sequence
from operator import is_not
from typing import Any, NamedTuple

import numpy as np

from evitrail.results import Reason
from evitrail_workers.store.passages import Access
from evitrail_workers.store.postings import Array
from evitrail_workers.store.segment import Segment
from evitrail_workers.store.store import Commit


class Layer(NamedTuple):
    segment: Segment
    # The rows that no newer segment has replaced. None is all of them.
    live: Array | None = None
    # It is another shard's: it counts towards the corpus's statistics, and is not searched.
    is_foreign: bool = False

    def allowed(self, access: Access) -> Array:
        mask = self.segment.allowed(access)
        return mask if self.live is None else mask & self.live

    def rows_of(self, doc_ids: Sequence[str]) -> Array:
        """A mask of the documents' rows, live or not."""
        segment = self.segment
        mask = np.zeros(segment.size, bool)
        for id in doc_ids:
            if (at := segment.ids.find(id.encode())) is not None:
                mask[segment.first_rows[at] : segment.first_rows[at + 1]] = True
        return mask

    def without(self, doc_ids: Sequence[str]) -> "Layer":
        replaced = self.rows_of(doc_ids)
        if not replaced.any():
            return self
        return Layer(self.segment, ~replaced if self.live is None else self.live & ~replaced)


class View:
    def __init__(self, generation: int, layers: Sequence[Layer], commit: Commit) -> None:
        self.generation = generation
        self.layers = layers
        self.commit = commit
        self.revision = commit.revision
        # Whatever an index derives from the whole view, such as term statistics.
        self.derived: dict[str, Any] = {}

    @property
    def delta_size(self) -> int:
        return sum(len(layer.segment.touched) + layer.segment.size for layer in self.layers[1:])

    def why_empty(self, access: Access) -> Reason | None:
        """Why a caller has nothing to search. What it may not read counts as absent."""
        if any(layer.allowed(access).any() for layer in self.layers):
            return None
        unfiltered = Access(access.principals)
        if any(layer.allowed(unfiltered).any() for layer in self.layers):
            return "filter_matches_nothing"
        return "no_documents"

    def extended(self, segment: Segment) -> "View":
        """The view with a newer segment, in place of any deltas that it covers."""
        snapshot, *deltas = self.layers
        kept = [snapshot, *(layer for layer in deltas if layer.segment.revision <= segment.after)]
        layers = [layer.without(segment.touched) for layer in kept]
        if segment.touched or segment.size:
            layers.append(Layer(segment))
        return View(self.generation, layers, segment.commit)

    def merge_from(self, limit: int, arriving: int = 0) -> int:
        """Where a new segment should start, to absorb deltas of up to `limit` chunks in all.

        A delta is absorbed once the newer ones rival it, so their number stays logarithmic.
        """
        after = self.revision
        total = arriving
        for layer in reversed(self.layers[1:]):
            size = max(layer.segment.size, len(layer.segment.touched))
            if total + size > limit:
                break
            if total >= size:
                after = layer.segment.after
            total += size
        return after


def joined(views: Sequence[View], own: int | None) -> View:
    """The views of all shards as one, with the layers of shard `own` first."""
    first = views[own or 0]
    parts = [view.layers for view in views]
    known, view = first.derived.get(f"joined {own}", ([], None))
    if view is None or any(map(is_not, known, parts)):
        layers = [
            layer._replace(is_foreign=at != own) for at, part in enumerate(parts) for layer in part
        ]
        layers.sort(key=lambda layer: layer.is_foreign)
        view = View(first.generation, layers, first.commit)
        first.derived[f"joined {own}"] = (parts, view)
    return view


class Scored(NamedTuple):
    """Some rows of a segment with their scores, and those of their whole documents."""

    segment: Segment
    rows: Array
    scores: Array
    document_scores: Array

    def only(self, keep: Array) -> "Scored":
        return Scored(self.segment, self.rows[keep], self.scores[keep], self.document_scores[keep])

    def blended(self, document_weight: float) -> Array:
        own = self.scores
        whole = self.document_scores
        return own if whole is own else own + document_weight * (whole - own)

    def outside(self, doc_ids: Sequence[str]) -> "Scored":
        return self.only(~Layer(self.segment).rows_of(doc_ids)[self.rows])

    def rescaled(self, factor: float, offset: float) -> "Scored":
        scores = self.scores * factor + offset
        return Scored(self.segment, self.rows, scores, self.document_scores * factor + offset)


def best(
    parts: Sequence[Scored], depth: int, document_weight: float, documents: int
) -> tuple[list[str], list[float]]:
    """The top chunks and their scores. Ties break by chunk id."""
    if documents:
        parts = within_best_documents(parts, documents)
    found: list[tuple[float, str]] = []
    for part in parts:
        scores = part.blended(document_weight)
        top = _top(scores, depth)
        found += zip((-scores[top]).tolist(), part.segment.chunk_ids(part.rows[top]), strict=True)
    found.sort()
    return [id for _, id in found[:depth]], [-score for score, _ in found[:depth]]


def _top(scores: Array, depth: int) -> Array:
    """The places of the best scores, with the first few that tie with the last of them."""
    if len(scores) <= depth:
        return np.arange(len(scores))
    floor = np.partition(scores, -depth)[-depth]
    top = np.flatnonzero(scores >= floor)
    if len(top) <= 50 * depth:
        return top
    return np.concatenate((top[scores[top] > floor], top[scores[top] == floor][:depth]))


def within_best_documents(parts: Sequence[Scored], documents: int) -> Sequence[Scored]:
    per_document = [
        part.document_scores[
            np.unique(part.segment.document_of_row[part.rows], return_index=True)[1]
        ]
        for part in parts
    ]
    ranked = np.sort(np.concatenate([np.empty(0), *per_document]))
    if len(ranked) <= documents:
        return parts
    return [part.only(part.document_scores >= ranked[-documents]) for part in parts]
