"""Merges ranked lists. Pure functions of the lists, whatever order they arrived in."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from statistics import fmean

from msgspec import structs

from evitrail.documents import chunk_id, document_of
from evitrail.envelope import Ranking
from evitrail.settings import Fusion, Settings
from evitrail.topology import split_part

# Only the best chunks lift their neighbours.
_LIFTING = 10
# A list of cosines loses this much of its weight when one document holds all of its best hits.
_CROWDED_DISCOUNT = 0.5
_BEST_HITS = 50
# The reranker reads an excerpt, so its lowest scores say less than its highest.
_LOWEST_Z = -1.0


def whole_lists(rankings: Iterable[Ranking], settings: Settings) -> list[Ranking]:
    """One list for each hop, retriever and variant, with its shards merged by score."""
    groups = defaultdict(list)
    for ranking in rankings:
        groups[ranking.hop, split_part(ranking.part)[0], ranking.variant].append(ranking)
    return [
        _merged(name, shards, settings.retriever(name).depth)
        for (_, name, _), shards in sorted(groups.items())
    ]


def fuse(lists: Sequence[tuple[Ranking, float]], fusion: Fusion) -> dict[str, float]:
    """Each chunk's score, where about 1 is a clear first in every list."""
    lists = [(each, weight * _say(each)) for each, weight in lists if each.chunk_ids]
    total = sum(weight for _, weight in lists) or 1.0
    fused: dict[str, float] = {}
    for ranking, weight in lists:
        shares = (
            reciprocal_ranks(len(ranking.scores), fusion.k)
            if fusion.method == "rrf"
            else normalised(ranking)
        )
        scale = weight / total
        for id, share in zip(ranking.chunk_ids, shares, strict=True):
            fused[id] = fused.get(id, 0.0) + scale * share
    return fused


def with_neighbours(scores: dict[str, float], weight: float) -> dict[str, float]:
    """An answer often runs on into the next chunk, or starts in the one before."""
    lifted = dict(scores)
    for id in in_order(scores)[:_LIFTING] if weight else ():
        doc_id, _, ordinal = id.rpartition("#")
        for beside in (chunk_id(doc_id, int(ordinal) - 1), chunk_id(doc_id, int(ordinal) + 1)):
            if (own := scores.get(beside)) is not None:
                lifted[beside] = max(lifted[beside], own + weight * (scores[id] - own))
    return lifted


def in_order(scores: dict[str, float]) -> list[str]:
    """Best first, and ties by id."""
    return sorted(sorted(scores), key=scores.__getitem__, reverse=True)


def reciprocal_ranks(count: int, k: float) -> list[float]:
    return [(k + 1) / (k + rank) for rank in range(1, count + 1)]


def normalised(ranking: Ranking) -> list[float]:
    """How far each hit stands above the list's end, so that a list with no clear best says little.

    A cosine halfway from there to 1 counts as much as BM25's best hit over a floor of 0.
    """
    scores = ranking.scores
    if ranking.scale == "other" or scores[0] == scores[-1]:
        return min_max(scores)
    if ranking.scale == "cosine":
        floor = _floor(scores)
        unit = max(1 - floor, scores[0] - floor) / 2
    else:
        floor, unit = max(0.0, _floor(scores)) if ranking.is_cut else 0.0, scores[0]
    return [(score - floor) / unit for score in scores]


def min_max(scores: Sequence[float]) -> list[float]:
    if scores[0] == scores[-1]:
        return [1.0] * len(scores)
    floor = _floor(scores)
    return [(score - floor) / (scores[0] - floor) for score in scores]


def blended(fused: Sequence[float], model: Sequence[float], weight: float) -> list[float]:
    """A weighted geometric mean, so that a passage needs the support of both.

    The model's scores are standardised, since each reranker has a scale of its own. Passages past
    the end of them count as poor.
    """
    read = [max(_LOWEST_Z, z) for z in z_scores(model)]
    both = zip_longest(fused, read, fillvalue=_LOWEST_Z)
    return [max(ours, 1e-9) ** (1 - weight) * math.exp(weight * theirs) for ours, theirs in both]


def z_scores(scores: Sequence[float]) -> list[float]:
    mean = fmean(scores)
    spread = fmean((score - mean) ** 2 for score in scores) ** 0.5
    return [(score - mean) / spread if spread > 1e-12 else 0.0 for score in scores]


def _say(ranking: Ranking) -> float:
    """A long document's chunks mean much the same, and words tell them apart better.

    Where the query named the document, it is no sign of that when its chunks fill the list.
    """
    if ranking.scale != "cosine" or ranking.named:
        return 1.0
    [(_, most)] = Counter(map(document_of, ranking.chunk_ids[:_BEST_HITS])).most_common(1)
    return 1 - _CROWDED_DISCOUNT * max(0.0, 2 * most / _BEST_HITS - 1)


def _floor(scores: Sequence[float]) -> float:
    """One mean step below the last hit, which is still a hit."""
    return scores[-1] - (scores[0] - scores[-1]) / (len(scores) - 1)


def _merged(name: str, shards: list[Ranking], depth: int) -> Ranking:
    if len(shards) == 1 and len(shards[0].scores) <= depth:
        return structs.replace(shards[0], part=name, is_cut=len(shards[0].scores) == depth)
    hits = sorted(
        (-score, id)
        for shard in shards
        for id, score in zip(shard.chunk_ids, shard.scores, strict=True)
    )[:depth]
    return structs.replace(
        shards[0],
        part=name,
        is_cut=len(hits) >= depth,
        chunk_ids=[id for _, id in hits],
        scores=[-score for score, _ in hits],
        revision=min(shard.revision for shard in shards),
    )
