"""Chooses what goes into the window, within the token budget."""

from collections.abc import Callable
from itertools import chain

from evitrail.envelope import Chosen, Envelope, Passage, Request
from evitrail.errors import Unavailable
from evitrail.results import Cut, Span
from evitrail_workers.models import Llm, load_tokens
from evitrail_workers.stages import compression
from evitrail_workers.stages.cutoff import Cutoff
from evitrail_workers.stages.diversity import copies_of, mmr_order, vectors_of
from evitrail_workers.stages.excerpts import Spans
from evitrail_workers.stages.filling import Filling
from evitrail_workers.stages.focus import Focus
from evitrail_workers.stages.paging import Listing, next_offset, page_of
from evitrail_workers.stages.relevance import Relevance
from evitrail_workers.stages.stage import Stage, advance, llm_seconds, needed
from evitrail_workers.stages.support import support_of, support_within


class SelectionStage(Stage):
    name = "selection"
    reads = ("plan", "shortlist", "ordering")

    def __init__(self, default_tokenizer: Callable[[], str], llm: Llm | None = None) -> None:
        self._default_tokenizer = default_tokenizer
        self._llm = llm

    def warm(self, request: Request | None = None) -> None:
        load_tokens((request and request.settings.selection.tokenizer) or self._default_tokenizer())

    def calls_llm(self, request: Request) -> bool:
        return request.settings.selection.compress == "llm"

    def run(self, envelope: Envelope) -> Envelope:
        request, shortlist = envelope.request, needed(envelope.shortlist, "fusion")
        tokenizer = request.settings.selection.tokenizer or shortlist.tokenizer
        chosen = Chosen([], shortlist.revision, tokenizer, shortlist.reason, "none")
        chosen.warnings = shortlist.warnings
        if not shortlist.passages:
            return advance(envelope, self.span(envelope, 0, []), chosen=chosen)
        relevance = Relevance(envelope)
        chosen.support = support_of(envelope, relevance)
        if chosen.support == "none" and request.settings.selection.abstain:
            chosen.reason = "no_support"
            ids = [passage.chunk_id for passage in shortlist.passages]
            cuts = [Cut("no_support", "selection.abstain", None, ids)]
            span = self.span(envelope, len(ids), [], cuts=cuts)
        elif request.limit is None:
            span = self._fill(envelope, chosen, relevance)
            chosen.support = support_within(chosen.support or "weak", chosen.evidence)
        else:
            span = self._list(envelope, chosen, relevance)
        cuts = span.detail.cuts if span.detail else []
        if dropped := {cut.reason: len(cut.chunk_ids) for cut in cuts}:
            span.notes["dropped"] = dropped
        if not chosen.evidence and "over_budget" in dropped:
            chosen.reason = "budget_too_small"
        return advance(envelope, span, chosen=chosen)

    def _list(self, envelope: Envelope, chosen: Chosen, relevance: Relevance) -> Span:
        """Chooses a page of search results."""
        request = envelope.request
        shortlist = needed(envelope.shortlist, "fusion")
        focus = Focus.of(shortlist, needed(envelope.plan, "understanding"))
        groups = _groups(request, _ranked(envelope), focus)
        passages = [*chain.from_iterable(groups), *shortlist.further]
        listing = Listing(request, focus)
        listed = listing.kept(passages)
        chosen.evidence = page_of(envelope, listed, chosen.tokenizer, relevance)
        chosen.next_offset = next_offset(request, listed)
        ids = [item.chunk_ids[0] for item in chosen.evidence]
        return self.span(envelope, len(passages), ids, cuts=listing.cuts())

    def _fill(self, envelope: Envelope, chosen: Chosen, relevance: Relevance) -> Span:
        """Chooses a window."""
        request = envelope.request
        shortlist = needed(envelope.shortlist, "fusion")
        plan = needed(envelope.plan, "understanding")
        focus = Focus.of(shortlist, plan)
        ranked = _ranked(envelope)
        groups = _groups(request, ranked, focus)
        passages = list(chain.from_iterable(groups))
        sentences, failure = self._compressed(request, passages, plan.question, focus)
        cutoff = Cutoff(envelope, ranked, relevance)
        filling = Filling(request, shortlist, chosen.tokenizer, focus, cutoff)
        for copies in groups:
            filling.consider(copies, sentences)
        chosen.evidence = filling.evidence(relevance)
        span = self.span(envelope, len(passages), filling.chosen, cuts=filling.cuts())
        if failure:
            span.degraded = ["llm"]
            span.notes["llm_error"] = failure
        return span

    def _compressed(
        self, request: Request, passages: list[Passage], question: str, focus: Focus
    ) -> tuple[dict[str, Spans] | None, str]:
        method = request.settings.selection.compress
        if method == "sentences":
            return compression.by_terms(passages, focus), ""
        if method == "llm" and self._llm is not None:
            try:
                return compression.by_llm(passages, question, self._llm, llm_seconds(request)), ""
            except Unavailable as error:
                return None, str(error)
        return None, ""


def _ranked(envelope: Envelope) -> list[tuple[Passage, float]]:
    """The shortlist with its last scores, best first."""
    passages = needed(envelope.shortlist, "fusion").passages
    if ordering := envelope.ordering:
        places = zip(ordering.places, ordering.scores, strict=True)
        return [(passages[at], score) for at, score in places]
    return [(passage, passage.score) for passage in passages]


def _groups(
    request: Request, ranked: list[tuple[Passage, float]], focus: Focus
) -> list[list[Passage]]:
    """Each passage with its copies, in the order in which they are considered."""
    passages = _diversified(ranked, request.settings.selection.mmr_lambda)
    if request.settings.selection.drop_duplicates:
        return copies_of(passages, focus)
    return [[passage] for passage in passages]


def _diversified(ranked: list[tuple[Passage, float]], weight: float) -> list[Passage]:
    passages = [passage for passage, _ in ranked]
    if weight == 1:
        return passages
    # Pinned passages stand above their scores, so the gains follow the order.
    scores = sorted((score for _, score in ranked), reverse=True)
    gains = [score / (scores[0] or 1) for score in scores]
    return [passages[at] for at in mmr_order(gains, vectors_of(passages), weight)]
