"""Where the evidence gets too weak to be worth its tokens."""

import math
from collections import Counter

from evitrail.envelope import Envelope, Passage
from evitrail.retrievers import SUPPLEMENTARY
from evitrail_workers.stages.budget import crowding, cutoff_for
from evitrail_workers.stages.lookups import is_named_in
from evitrail_workers.stages.relevance import Relevance

# The question and this many passages are read for the names of other documents.
_NAMING = 2
# Another source adds more than more of the same. A passage must score this much more for each
# better one of its document.
_REPEAT = 0.2
# Each unit of a passage's own log-odds of relevance counts as this much more of a score.
_RELEVANCE = 0.04
# A passage within this many log-odds of the best is about as good.
_AS_GOOD = 1.0


class Cutoff:
    def __init__(
        self, envelope: Envelope, ranked: list[tuple[Passage, float]], relevance: Relevance
    ) -> None:
        """`ranked` holds the shortlist with its scores, best first."""
        request = envelope.request
        self._relevance = relevance
        self._scores = {}
        repeat = _REPEAT * crowding(request.budget_tokens)
        better = Counter[str]()
        for passage, score in ranked:
            self._scores[passage.chunk_id] = score / (1 + repeat * better[passage.doc_id])
            better[passage.doc_id] += 1
        share = cutoff_for(request.budget_tokens, request.settings.selection.cutoff)
        # Feedback raises some passages, and makes no other weaker.
        unlifted = [score for passage, score in ranked if not _is_lifted(passage)]
        self._least_score = share * max(unlifted or self._scores.values())
        # Fused scores fall to 0 along a list, even where all of it is good.
        best = relevance.weighed(relevance.best._replace(size=0.0))
        self._as_good_from = max(0.0, best - _AS_GOOD)
        self._question = request.text
        self._leading = [passage for passage, _ in ranked[:_NAMING]]

    def is_weak(self, passage: Passage) -> bool:
        if passage.pinned or passage.timely:
            return False
        score = self._scores[passage.chunk_id]
        # Most passages are clearly in, which spares reading them.
        if score >= 2 * self._least_score:
            return False
        # The bound spares reading most of those that are clearly out.
        estimates = (self._relevance.most_log_odds, self._relevance.log_odds)
        is_good = all(self._is_good(score, estimate(passage)) for estimate in estimates)
        return not (is_good or self._is_referred_to(passage))

    def _is_referred_to(self, passage: Passage) -> bool:
        """The second half of an answer is often in a document that the first half names."""
        texts = [each.text for each in self._leading if each.doc_id != passage.doc_id]
        if len(texts) == len(self._leading):
            texts.append(self._question)
        return is_named_in("\n".join(texts), passage)

    def _is_good(self, score: float, log_odds: float) -> bool:
        is_high = score * math.exp(_RELEVANCE * log_odds) >= self._least_score
        return is_high or log_odds >= self._as_good_from


def _is_lifted(passage: Passage) -> bool:
    return any(hit.retriever in SUPPLEMENTARY for hit in passage.found_by)
