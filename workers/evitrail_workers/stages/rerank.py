"""Reorders the shortlist with a cross-encoder, blended with the retrievers' order.

A small cross-encoder that replaces a good retriever's order often makes it worse.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import islice

from evitrail.envelope import Envelope, Ordering, Passage, Request
from evitrail.model_settings import Models, is_checkpoint
from evitrail_workers.models import Reranker, load_tokens
from evitrail_workers.stages.focus import Focus
from evitrail_workers.stages.scoring import blended
from evitrail_workers.stages.stage import Stage, advance, needed
from evitrail_workers.stages.support import are_all_poor
from evitrail_workers.stages.time_order import places_in_time_order
from evitrail_workers.text.language import is_foreign, reads_only_english
from evitrail_workers.text.sentences import heading_path

_QUESTION_CHARACTERS = 600
_TITLE_CHARACTERS = 160
_SHORT_QUESTION_WORDS = 8


class RerankStage(Stage):
    name = "rerank"
    reads = ("plan", "shortlist")

    def __init__(self, reranker: Callable[[], Reranker], models: Models) -> None:
        self._reranker = reranker
        self._models = models

    def warm(self, request: Request | None = None) -> None:
        self._reranker()

    def batch_limit(self) -> int:
        return self._reranker().batch_requests

    def run(self, envelope: Envelope) -> Envelope:
        return self.run_batch([envelope])[0]

    def run_batch(self, envelopes: Sequence[Envelope]) -> list[Envelope]:
        """One model call for all the requests, which is what fills a GPU."""
        skips = [self._reason_to_skip(envelope) for envelope in envelopes]
        pairs = [
            [] if skip else self.pairs(envelope)
            for envelope, skip in zip(envelopes, skips, strict=True)
        ]
        flat = [pair for each in pairs for pair in each]
        scores = iter(self._reranker().score(flat).tolist() if flat else [])
        return [
            self._ordered(envelope, list(islice(scores, len(each))), skip)
            for envelope, each, skip in zip(envelopes, pairs, skips, strict=True)
        ]

    def pairs(self, envelope: Envelope) -> list[tuple[str, str]]:
        return pairs_of(envelope)

    def _reason_to_skip(self, envelope: Envelope) -> str | None:
        settings, shortlist = envelope.request.settings.rerank, needed(envelope.shortlist, "fusion")
        if len(shortlist.passages) < 2:
            return "nothing to reorder"
        plan = needed(envelope.plan, "understanding")
        if is_foreign(envelope.request, plan, shortlist.language) and _english_only(self._models):
            return "the query is not English, and the reranker is"
        first, second = shortlist.passages[:2]
        is_clear = second.score <= (1 - settings.skip_margin) * first.score
        if settings.skip and is_clear and not are_all_poor(envelope):
            return "the retrievers give a clear order"
        return None

    def _ordered(self, envelope: Envelope, model_scores: list[float], skip: str | None) -> Envelope:
        passages = needed(envelope.shortlist, "fusion").passages
        scores = [passage.score for passage in passages]
        if model_scores:
            scores = _blended(scores, model_scores, _model_weight(envelope))
        places = sorted(
            range(len(passages)), key=lambda at: (not passages[at].pinned, -scores[at], at)
        )
        # The scores stay with the ranks, so that they still fall.
        scores = [scores[at] for at in places]
        places = places_in_time_order(envelope, places)
        span = self.span(envelope, len(passages), [passages[at].chunk_id for at in places])
        if skip:
            span.notes["skipped"] = skip
        elif len(needed(envelope.plan, "understanding").question) > _QUESTION_CHARACTERS:
            span.notes["query_truncated_to_characters"] = _QUESTION_CHARACTERS
        return advance(envelope, span, ordering=Ordering(places, scores))


def _blended(fused: list[float], model: list[float], weight: float) -> list[float]:
    """The passages that the model didn't read follow those that it did, in their fused order."""
    scores = blended(fused[: len(model)], model, weight)
    lowest = min(scores)
    last_read = max(fused[len(model) - 1], 1e-9)
    return scores + [lowest * min(1.0, score / last_read) for score in fused[len(model) :]]


def _model_weight(envelope: Envelope) -> float:
    """Cross-encoders learn from short queries, and a long one tells the retrievers more."""
    weight = envelope.request.settings.rerank.weight
    words = len(envelope.request.text.split())
    say = weight * min(1.0, _SHORT_QUESTION_WORDS / words)
    share = say / (say + 1 - weight)
    # It doesn't know which documents were asked about, and would bring their look-alikes back.
    return share / 4 if needed(envelope.shortlist, "fusion").names_documents else share


def pairs_of(envelope: Envelope) -> list[tuple[str, str]]:
    """What the cross-encoder reads: the question with each passage's title and best sentences."""
    shortlist = needed(envelope.shortlist, "fusion")
    question = shortlist.question or needed(envelope.plan, "understanding").question
    focus, tokens = Focus(shortlist, question), envelope.request.settings.rerank.passage_tokens
    return [
        (
            question[:_QUESTION_CHARACTERS],
            _titled(passage, focus.excerpt(passage, tokens) if tokens else passage.text),
        )
        for passage in to_rerank(envelope)
    ]


def to_rerank(envelope: Envelope) -> list[Passage]:
    """A large budget has a longer shortlist than the cross-encoder reads."""
    return needed(envelope.shortlist, "fusion").passages[: envelope.request.settings.rerank.depth]


def _titled(passage: Passage, text: str) -> str:
    title = heading_path(passage.title, *passage.headings[-1:])
    return f"{title[:_TITLE_CHARACTERS]}\n{text}" if title and not text.startswith(title) else text


@cache
def _english_only(models: Models) -> bool:
    has_tokenizer = is_checkpoint(models.reranker, models.reranker_endpoint)
    return has_tokenizer and reads_only_english(load_tokens(models.reranker).count)
