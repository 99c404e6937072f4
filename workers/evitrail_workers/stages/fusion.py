"""Merges the retrievers' lists, cuts the shortlist, and loads its text."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from evitrail.documents import chunk_id
from evitrail.envelope import Envelope, Passage, Plan, Ranking, Request, Shortlist
from evitrail.errors import Unavailable
from evitrail.results import Cut, Hit, Reason
from evitrail.retrievers import SUPPLEMENTARY
from evitrail.topology import split_part
from evitrail_workers.stages import hops
from evitrail_workers.stages.budget import extra_depth
from evitrail_workers.stages.definitions import definitions_first
from evitrail_workers.stages.exact_matches import entries_for, exact_first
from evitrail_workers.stages.focus import Focus
from evitrail_workers.stages.lifting import with_lifts
from evitrail_workers.stages.paging import deepened, further_passages
from evitrail_workers.stages.rescoring import needs_vectors, rescored
from evitrail_workers.stages.retrieval import interleaved
from evitrail_workers.stages.scoring import fuse, in_order, whole_lists, with_neighbours
from evitrail_workers.stages.stage import Stage, advance, needed
from evitrail_workers.stages.time_favour import favoured
from evitrail_workers.stages.time_order import in_time_order
from evitrail_workers.store.field_names import unknown_fields
from evitrail_workers.store.passages import Access, load_passages
from evitrail_workers.store.resources import Resources


class FusionStage(Stage):
    name = "fusion"
    reads = ("query", "plan", "rankings", "second_hop")

    def __init__(self, resources: Resources) -> None:
        self._resources = resources

    def warm(self, request: Request | None = None) -> None:
        self._resources.store.state()

    def run(self, envelope: Envelope) -> Envelope:
        settings, plan = envelope.request.settings, needed(envelope.plan, "understanding")
        lists = _current_lists(envelope, envelope.request)
        language = self._resources.recipe(lists[0].generation).language
        load = partial(self._load, envelope, lists)
        scores, lists = with_lifts(_scores(envelope, lists), lists, settings)
        favour = favoured(envelope, lists[0].generation, scores, load, language)
        scores = favour.scores
        entries = []
        if settings.fusion.exact_first:
            entries = entries_for(envelope.request.text, scores, lists, load)
            scores = definitions_first(scores, plan, lists, load)
            scores = scores | dict.fromkeys(entries, max(scores.values(), default=0.0))
        ranking, passages = self._shortlist(envelope, lists, in_order(scores))
        for passage in passages:
            passage.score = scores[passage.chunk_id]
        _add_hits(passages, lists, envelope.request)
        favour.mark(passages)
        passages = rescored(passages, envelope)
        if settings.fusion.exact_first:
            passages = exact_first(passages, plan, entries)
        passages = in_time_order(envelope, passages, lists, language)
        ranking[: len(passages)] = [passage.chunk_id for passage in passages]
        cut = Cut("shortlist", "rerank.depth", settings.rerank.depth)
        span = self.span(
            envelope,
            sum(len(found.chunk_ids) for found in lists),
            ranking,
            count_out=len(passages),
            cuts=[cut] if len(ranking) > len(passages) else [],
        )
        assert span.detail is not None
        span.detail.retrieved = _sharded_rankings(envelope, lists)
        if len({ranking.generation for ranking in envelope.rankings} - {0}) > 1:
            span.degraded = ["reindex"]
        may_hop = settings.fusion.second_hop and not envelope.hop
        if may_hop and (hop := hops.follow_up(plan.question, passages)):
            span.notes["second_hop"] = len(hop.variants)
            return advance(envelope, span, second_hop=hop)
        shortlist = self._with_surroundings(envelope, lists, passages)
        if envelope.request.limit is not None:
            shortlist.further = self._further(envelope, shortlist, ranking)
        return advance(envelope, span, shortlist=shortlist)

    def _further(
        self, envelope: Envelope, shortlist: Shortlist, ranking: list[str]
    ) -> list[Passage]:
        """For search results: the rest of the ranking, and then of the retrievers' whole lists."""
        request = envelope.request
        names = {split_part(part)[0] for part in request.parts}
        lists = _current_lists(envelope, deepened(request, *names))
        order = list(dict.fromkeys([*ranking, *in_order(_scores(envelope, lists))]))
        focus = Focus.of(shortlist, needed(envelope.plan, "understanding"))
        load = partial(self._load, envelope, lists, may_need_vectors=False)
        further = further_passages(
            request, shortlist, focus, order[len(shortlist.passages) :], load
        )
        _add_hits(further, lists, request)
        return further

    def _shortlist(
        self, envelope: Envelope, lists: list[Ranking], order: list[str]
    ) -> tuple[list[str], list[Passage]]:
        """The order without what was deleted or revoked meanwhile, and its top passages."""
        request = envelope.request
        extra = 0 if request.limit else extra_depth(request.budget_tokens)
        depth = request.settings.rerank.depth + extra
        passages: list[Passage] = []
        taken = 0
        while len(passages) < depth and taken < len(order):
            wanted = order[taken : taken + depth - len(passages)]
            found = self._load(envelope, lists, wanted)
            passages += [found[id] for id in wanted if id in found]
            taken += len(wanted)
        return [passage.chunk_id for passage in passages] + order[taken:], passages

    def _load(
        self,
        envelope: Envelope,
        lists: list[Ranking],
        ids: list[str],
        may_need_vectors: bool = True,
    ) -> dict[str, Passage]:
        request = envelope.request
        return load_passages(
            self._resources.store,
            lists[0].generation,
            ids,
            Access(request.principals, needed(envelope.plan, "understanding").filter),
            filtered_at=min(ranking.revision for ranking in lists),
            vectors=may_need_vectors and needs_vectors(envelope),
        )

    def _with_surroundings(
        self, envelope: Envelope, lists: list[Ranking], passages: list[Passage]
    ) -> Shortlist:
        expand = envelope.request.settings.selection.expand
        wanted = {id for passage in passages for id in around(passage, expand)}
        wanted -= {passage.chunk_id for passage in passages}
        recipe = self._resources.recipe(lists[0].generation)
        term_weights: dict[str, float] = {}
        for ranking in lists:
            term_weights = ranking.term_weights | term_weights if not ranking.hop else term_weights
        asked = [found for found in lists if not found.hop and not found.variant]
        stated = envelope.query.filter if envelope.query else None
        return Shortlist(
            passages=passages,
            surroundings=list(self._load(envelope, lists, sorted(wanted)).values()),
            term_weights=term_weights,
            corrections={typo: word for each in asked for typo, word in each.corrections.items()},
            names_documents=any(found.named for found in asked),
            question=_question(needed(envelope.plan, "understanding"), lists, passages),
            revision=min(ranking.revision for ranking in lists),
            language=recipe.language,
            tokenizer=recipe.tokenizer,
            cosines_from=sorted({each.part for each in lists if each.scale == "cosine"}),
            embedder=recipe.embedder,
            searched=_searched(envelope),
            warnings=unknown_fields(self._resources.store, stated),
            reason=None if passages else _why_empty(envelope),
        )


def around(passage: Passage, expand: str) -> list[str]:
    """The chunks that expansion would add to a passage, nearest first."""
    if expand == "none":
        return []
    at = passage.ordinal
    first, last = passage.parent if expand == "parents" else (max(0, at - 1), at + 1)
    nearest = sorted(range(first, last + 1), key=lambda ordinal: (abs(ordinal - at), -ordinal))
    return [chunk_id(passage.doc_id, ordinal) for ordinal in nearest if ordinal != at]


def _question(plan: Plan, lists: list[Ranking], passages: list[Passage]) -> str:
    """What the retrievers made of the wording that the reranker would read.

    Where the best passage is not in a named document, the name is the subject, and must stay.
    """
    best = passages[0].doc_id if passages else None
    for found in lists:
        if found.question and not found.hop and plan.variants[found.variant].text == plan.question:
            return found.question if not found.named or best in found.named else ""
    return ""


def _searched(envelope: Envelope) -> int:
    """How many chunks the query's vector was compared with, over all shards."""
    by_shard = {each.part: each.searched for each in envelope.rankings if each.scale == "cosine"}
    return sum(by_shard.values())


def _why_empty(envelope: Envelope) -> Reason | None:
    """A retriever can tell only if all of its shards answered, and none had anything to search."""
    reasons = {ranking.part: ranking.reason for ranking in envelope.rankings}
    by_retriever: dict[str, set[Reason | None]] = defaultdict(set)
    for part in envelope.request.parts:
        by_retriever[split_part(part)[0]].add(reasons.get(part))
    for told in by_retriever.values():
        if None not in told:
            return "no_documents" if told == {"no_documents"} else "filter_matches_nothing"
    return None


def _current_lists(envelope: Envelope, request: Request) -> list[Ranking]:
    """Chunk ids mean something only within a generation, so during a switch one is left out."""
    if not envelope.rankings:
        raise Unavailable("no retriever answered")
    parts = defaultdict(set)
    for ranking in envelope.rankings:
        parts[ranking.generation].add(ranking.part)
    whole = {each for each in parts if _covers_the_corpus(parts[each], request)}
    kept = max(
        envelope.rankings,
        key=lambda ranking: (ranking.generation in whole, ranking.revision, ranking.generation),
    ).generation
    current = (ranking for ranking in envelope.rankings if ranking.generation == kept)
    return whole_lists(current, request.settings)


def _covers_the_corpus(parts: set[str], request: Request) -> bool:
    """Whether these hold every shard of a retriever that searches."""
    incomplete = {split_part(part)[0] for part in request.parts if part not in parts}
    return bool({split_part(part)[0] for part in parts}.difference(incomplete, SUPPLEMENTARY))


def _scores(envelope: Envelope, lists: list[Ranking]) -> dict[str, float]:
    settings, plan = envelope.request.settings, needed(envelope.plan, "understanding")

    def weighted(hop: int, only_variant: int | None = None) -> Iterator[tuple[Ranking, float]]:
        for found in lists:
            if found.scale != "lift" and found.hop == hop and only_variant in (None, found.variant):
                weight = (
                    settings.retriever(found.part).weight
                    * plan.weights.get(found.part, 1.0)
                    * found.trust
                )
                yield found, weight * (1.0 if hop else plan.variants[found.variant].weight)

    first = fuse(list(weighted(0)), settings.fusion)
    first = with_neighbours(first, settings.fusion.neighbour_weight)
    if envelope.second_hop is None:
        return first
    variants = range(len(envelope.second_hop.variants))
    second = [fuse(list(weighted(1, variant)), settings.fusion) for variant in variants]
    return hops.with_second_hop(first, envelope.second_hop, second)


def _add_hits(passages: list[Passage], lists: list[Ranking], request: Request) -> None:
    shortlisted = {passage.chunk_id: passage for passage in passages}
    order = {split_part(part)[0]: at for at, part in enumerate(request.parts)}
    for found in sorted(lists, key=lambda each: (each.hop, each.variant, order.get(each.part, 0))):
        for at, id in enumerate(found.chunk_ids):
            if id in shortlisted:
                hit = Hit(found.part, at + 1, round(found.scores[at], 6), found.variant, found.hop)
                shortlisted[id].found_by.append(hit)


def _sharded_rankings(envelope: Envelope, lists: list[Ranking]) -> dict[str, list[str]]:
    sharded = {part.partition(".")[0] for part in envelope.request.parts if "." in part}
    return {
        name: interleaved(
            [found.chunk_ids for found in lists if found.part == name and not found.hop]
        )
        for name in sorted(sharded)
    }
