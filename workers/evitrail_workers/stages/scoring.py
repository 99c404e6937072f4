"""Merges ranked lists. Pure functions of the lists, whatever order they arrived in."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from msgspec import structs

from evitrail.envelope import Ranking
from evitrail.settings import Fusion, Settings
from evitrail.topology import split_part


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
    """Each chunk's score from 0 to 1, where 1 is first in every list."""
    lists = [(ranking, weight) for ranking, weight in lists if ranking.chunk_ids]
    total = sum(weight for _, weight in lists) or 1.0
    fused: dict[str, float] = {}
    for ranking, weight in lists:
        shares = (
            reciprocal_ranks(len(ranking.scores), fusion.k)
            if fusion.method == "rrf"
            else min_max(ranking.scores)
        )
        scale = weight / total
        for id, share in zip(ranking.chunk_ids, shares, strict=True):
            fused[id] = fused.get(id, 0.0) + scale * share
    return fused


def in_order(scores: dict[str, float]) -> list[str]:
    """Best first, and ties by id."""
    return sorted(sorted(scores), key=scores.__getitem__, reverse=True)


def reciprocal_ranks(count: int, k: float) -> list[float]:
    return [(k + 1) / (k + rank) for rank in range(1, count + 1)]


def min_max(scores: Sequence[float]) -> list[float]:
    """A short list's last hit is still a hit, so the floor sits one mean step below it."""
    high, low = scores[0], scores[-1]
    if high == low:
        return [1.0] * len(scores)
    floor = low - (high - low) / (len(scores) - 1)
    return [(score - floor) / (high - floor) for score in scores]


def z_scores(scores: Sequence[float]) -> list[float]:
    mean = fmean(scores)
    spread = fmean((score - mean) ** 2 for score in scores) ** 0.5
    return [(score - mean) / spread if spread > 1e-12 else 0.0 for score in scores]


def _merged(name: str, shards: list[Ranking], depth: int) -> Ranking:
    if len(shards) == 1:
        return structs.replace(shards[0], part=name)
    hits = sorted(
        (-score, id)
        for shard in shards
        for id, score in zip(shard.chunk_ids, shard.scores, strict=True)
    )[:depth]
    return structs.replace(
        shards[0],
        part=name,
        chunk_ids=[id for _, id in hits],
        scores=[-score for score, _ in hits],
        revision=min(shard.revision for shard in shards),
    )
