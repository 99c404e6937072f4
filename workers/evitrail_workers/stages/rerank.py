"""Reorders the shortlist with a cross-encoder, blended with the retrievers' order.

A small cross-encoder that replaces a good retriever's order often makes it worse.
"""

import math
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
# A passage is read if a lead of this many standard deviations would lift it to this place.
_LEAD = 1.0
_CONTESTED_PLACE = 3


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
            [] if skip else self.pairs(envelope, _to_read(envelope))
            for envelope, skip in zip(envelopes, skips, strict=True)
        ]
        flat = [pair for each in pairs for pair in each]
        scores = iter(self._reranker().score(flat).tolist() if flat else [])
        return [
            self._ordered(envelope, list(islice(scores, len(each))), skip)
            for envelope, each, skip in zip(envelopes, pairs, skips, strict=True)
        ]

    def pairs(self, envelope: Envelope, passages: list[Passage]) -> list[tuple[str, str]]:
        return pairs_of(envelope, passages)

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
            depth = min(len(passages), envelope.request.settings.rerank.depth)
            scores = blended(scores, _with_unread(model_scores, depth), _model_weight(envelope))
        places = sorted(
            range(len(passages)), key=lambda at: (not passages[at].pinned, -scores[at], at)
        )
        # The scores stay with the ranks, so that they still fall.
        scores = [scores[at] for at in places]
        places = places_in_time_order(envelope, places)
        span = self.span(envelope, len(passages), [passages[at].chunk_id for at in places])
        if skip:
            span.notes["skipped"] = skip
        else:
            span.notes["read"] = len(model_scores)
            if len(needed(envelope.plan, "understanding").question) > _QUESTION_CHARACTERS:
                span.notes["query_truncated_to_characters"] = _QUESTION_CHARACTERS
        return advance(envelope, span, ordering=Ordering(places, scores))


def _to_read(envelope: Envelope) -> list[Passage]:
    """The passages that the model could lift to the top, and the last, which stands for the rest.

    The fused scores alone decide, so neither the batch nor the replica has any effect.
    """
    settings = envelope.request.settings.rerank
    passages = needed(envelope.shortlist, "fusion").passages[: settings.depth]
    weight = _model_weight(envelope)
    if not settings.skip or weight == 1 or len(passages) <= _CONTESTED_PLACE:
        return passages
    to_beat = sorted(passage.score for passage in passages)[-_CONTESTED_PLACE]
    least = min(to_beat, to_beat * math.exp(-_LEAD * weight / (1 - weight)))
    count = max(rank for rank, passage in enumerate(passages, 1) if passage.score >= least)
    # An odd total would leave one of a pair of cores idle.
    count += 1 - count % 2
    return passages[:-1][:count] + passages[-1:]


def _with_unread(scores: list[float], depth: int) -> list[float]:
    """The unread are taken to fall evenly, from the worst above them to the last passage.

    Without poor passages to compare with, tiny gaps between look-alikes would seem large.
    """
    if len(scores) == depth:
        return scores
    read = scores[:-1]
    steps = depth - len(read)
    fall = (min(read) - min(scores)) / steps
    return read + [min(read) - fall * step for step in range(1, steps + 1)]


def _model_weight(envelope: Envelope) -> float:
    """Cross-encoders learn from short queries, and a long one tells the retrievers more."""
    weight = envelope.request.settings.rerank.weight
    words = len(envelope.request.text.split())
    say = weight * min(1.0, _SHORT_QUESTION_WORDS / words)
    # In another order, rounding could take the share past 1.
    share = say / (say + (1 - weight))
    # It doesn't know which documents were asked about, and would bring their look-alikes back.
    return share / 4 if needed(envelope.shortlist, "fusion").names_documents else share


def pairs_of(envelope: Envelope, passages: list[Passage]) -> list[tuple[str, str]]:
    """What the cross-encoder reads: the question with each passage's title and best sentences."""
    shortlist = needed(envelope.shortlist, "fusion")
    question = shortlist.question or needed(envelope.plan, "understanding").question
    focus, tokens = Focus(shortlist, question), envelope.request.settings.rerank.passage_tokens
    return [
        (
            question[:_QUESTION_CHARACTERS],
            _titled(passage, focus.excerpt(passage, tokens) if tokens else passage.text),
        )
        for passage in passages
    ]


def _titled(passage: Passage, text: str) -> str:
    title = heading_path(passage.title, *passage.headings[-1:])
    return f"{title[:_TITLE_CHARACTERS]}\n{text}" if title and not text.startswith(title) else text


@cache
def _english_only(models: Models) -> bool:
    has_tokenizer = is_checkpoint(models.reranker, models.reranker_endpoint)
    return has_tokenizer and reads_only_english(load_tokens(models.reranker).count)
