"""Finds the documents of a question's time, which a retriever's best hits may all miss."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sql
from msgspec import structs

from evitrail.documents import document_of
from evitrail.envelope import Plan, Ranking, Request, Variant, When
from evitrail.errors import InvalidInput
from evitrail.filters import narrowed, parse_filter
from evitrail.timestamps import parse_timestamp
from evitrail_workers.retrievers.base import IndexedRetriever, Retriever
from evitrail_workers.stages.time_words import is_a_day
from evitrail_workers.store import tables
from evitrail_workers.store.passages import Access
from evitrail_workers.store.store import Store

_MOST_PROBES = 16
# A hit is about as good as the best within this share of its BM25 score, or this far in cosine.
_BM25_SHARE = 0.6
_LEAST_COSINE_MARGIN = 0.04

Search = Callable[[dict[str, Any] | None], Ranking]


def add_timely(retriever: Retriever, request: Request, plan: Plan, ranking: Ranking) -> None:
    """Gives the ranking its `subject` and `timely`: the hits of any time, and of the one asked."""
    when = plan.when
    if when is None or ranking.scale == "other" or not isinstance(retriever, IndexedRetriever):
        return
    # With no timestamps, only a day can count: a file may be named for it.
    dated = Access(request.principals, {"timestamp": {"$exists": True}})
    if not is_a_day(when) and retriever.corpus_view().why_empty(dated):
        return
    period = _filter(when)
    context = next((variant.context for variant in plan.variants if variant.context), [])
    has_words = any(character.isalnum() for character in when.subject)
    variant = Variant(when.subject if has_words else request.text, context=context)
    about = structs.replace(plan, variants=[variant], question=variant.text)

    def search(time: dict[str, Any] | None) -> Ranking:
        within = structs.replace(about, filter=narrowed(plan.filter, time))
        return next(retriever.search(request, within, [variant]))

    try:
        parse_filter(narrowed(plan.filter, narrowed(period, _after(0))) or {})
    except InvalidInput:
        # The caller's own filter leaves no room within the limits.
        return
    ranking.subject = search(None)
    ranking.timely = search(period) if period else ranking.subject
    if when.newest and ranking.timely.scores:
        depth = request.settings.retriever(retriever.name).depth
        newest = _Newest(retriever.resources.store, ranking.timely, depth)
        ranking.timely = newest.found(lambda time: search(narrowed(period, time)), request)


def cosine_margin(best: float) -> float:
    """Models differ in how far their cosines spread, which the best one's distance from 1 shows."""
    return max(_LEAST_COSINE_MARGIN, (1 - best) / 3)


class _Newest:
    """The newest of the hits that are about as good as the best."""

    def __init__(self, store: Store, first: Ranking, depth: int) -> None:
        self._store = store
        self._first = first
        self._depth = depth
        best = first.scores[0]
        self._floor = best * _BM25_SHARE if first.scale == "bm25" else best - cosine_margin(best)
        # Each dated hit's time and score.
        self._hits: dict[str, tuple[float, float]] = {}

    def found(self, search: Search, request: Request) -> Ranking:
        """While good hits fill a whole list, newer ones may hide behind it."""
        is_full = self._take(self._first) >= self._depth
        empty_after = request.accepted_at / 1000
        for probe in range(_MOST_PROBES if is_full else 0):
            newest = max((time for time, _ in self._hits.values()), default=0.0)
            # Every other probe halves the time left, as hits that tie may come oldest first.
            after = max(newest, (newest + empty_after) / 2) if probe % 2 else newest
            count = self._take(search(_after(after)))
            if count < self._depth and (count or after == newest):
                break
            if not count:
                empty_after = after
        kept = sorted(self._hits, key=lambda id: (self._hits[id], id))[-self._depth :]
        kept.sort(key=lambda id: (-self._hits[id][1], id))
        return structs.replace(
            self._first, chunk_ids=kept, scores=[self._hits[id][1] for id in kept]
        )

    def _take(self, ranking: Ranking) -> int:
        """Keeps a list's good hits, and counts them."""
        both = zip(ranking.chunk_ids, ranking.scores, strict=True)
        good = {id: score for id, score in both if score >= self._floor}
        select = self._store.prepared(_timestamps)
        times = dict(select(ids=self._store.database.listed(sorted(set(map(document_of, good))))))
        for id, score in good.items():
            if time := times.get(document_of(id)):
                self._hits[id] = parse_timestamp(time).timestamp(), score
        return len(good)


def _timestamps(store: Store) -> sql.Select[*tuple[Any, ...]]:
    document = tables.documents.c
    wanted = store.database.among(document.id, "ids")
    return sql.select(document.id, document.timestamp).where(wanted)


def _filter(when: When) -> dict[str, Any] | None:
    ranges = [
        {"timestamp": {"$gte": start.isoformat(), "$lt": end.isoformat()}}
        for start, end in when.periods
    ]
    return {"$or": ranges} if ranges else None


def _after(time: float) -> dict[str, Any]:
    return {"timestamp": {"$gt": datetime.fromtimestamp(time, UTC).isoformat()}}
