"""How well each passage answers the question, on one scale for every question.

It reads only the question and the passages, and no statistic of the corpus: those count documents
that the caller may not read.
"""

import math
from functools import cached_property
from operator import mul
from typing import NamedTuple

from evitrail.envelope import Envelope, Passage
from evitrail.model_settings import DEFAULT_EMBEDDER
from evitrail_workers.models.checkpoint import split_revision
from evitrail_workers.stages.rewrites import is_follow_up
from evitrail_workers.stages.stage import needed
from evitrail_workers.text.analyser import Analyser, analyser_for


class Signals(NamedTuple):
    cosine: float
    # The share of the question's terms that the passage holds.
    coverage: float
    # The logarithm of the chunks searched over `_USUAL_CHUNKS`. The more there are, the closer the
    # best one comes by chance.
    size: float = 0.0


# A logistic model for the default embedder, which `python -m benchmarks.support` fits.
WEIGHTS = Signals(cosine=72.96, coverage=8.1, size=-1.05)
BIAS = -63.22

_USUAL_CHUNKS = 1_000
# The model is not carried far past the sizes that it was fitted on.
_FEWEST_CHUNKS = 50
_MOST_CHUNKS = 3_000
# About the cosine of unrelated texts. It stands in where the shortlist has no dense hit at all.
_UNRELATED = 0.75
# Without a calibrated cosine, the log-odds run this far either side of 0 with the coverage.
_COVERAGE_RANGE = 6.0
# The best signals are sought among this many of the first passages, and of the closest.
_LEADING = 3


class Relevance:
    def __init__(self, envelope: Envelope) -> None:
        plan = needed(envelope.plan, "understanding")
        self._shortlist = needed(envelope.shortlist, "fusion")
        self._analyser = analyser_for(self._shortlist.language)
        corrections = self._shortlist.corrections
        meant = self._terms_of(*corrections.values())
        is_timely = any(passage.timely for passage in self._shortlist.passages)
        # A timestamp has answered the words of time, so the text needn't.
        asked = plan.when.subject if plan.when and is_timely else plan.question
        self.terms = (self._terms_of(asked) - self._terms_of(*corrections)) | meant
        # Names can match by what is not in the text, such as a folder or a tag.
        self._names: set[str] = set()
        if self._shortlist.names_documents:
            self._names = self.terms - self._terms_of(self._shortlist.question)
        # Earlier turns are close to their own answers, so they count only where they are needed.
        self._variants = {
            at
            for at, variant in enumerate(plan.variants)
            if not variant.context or is_follow_up(variant.text)
        }
        # A passage that has the words of the message's question needn't have those of the rest.
        alone = (variant.text for variant in plan.variants if variant.kind == "question")
        self._term_sets = [self.terms, *(self.terms & self._terms_of(text) for text in alone)]
        self._coverages: dict[str, float] = {}
        self._cosines = {
            passage.chunk_id: max(found)
            for passage in self._shortlist.passages
            if (found := self._dense_scores(passage))
        }
        is_default = split_revision(self._shortlist.embedder)[0] == DEFAULT_EMBEDDER
        self.is_calibrated = is_default and self._shortlist.searched > 0

    def of(self, passage: Passage) -> float:
        """From 0 to 1. The log-odds are halved, or most good passages would have 1."""
        return round(1 / (1 + math.exp(-self.log_odds(passage) / 2)), 3)

    def log_odds(self, passage: Passage) -> float:
        return self.weighed(Signals(self._cosine(passage), self._coverage(passage)))

    def most_log_odds(self, passage: Passage) -> float:
        """An upper bound, which takes no reading of the passage."""
        return self.weighed(Signals(self._cosine(passage), 1.0))

    @cached_property
    def best(self) -> Signals:
        """The best of each signal, whichever passage has it."""
        passages = self._shortlist.passages
        closest = sorted(passages, key=lambda each: -self._cosines.get(each.chunk_id, 0.0))
        chunks = min(max(self._shortlist.searched, _FEWEST_CHUNKS), _MOST_CHUNKS)
        return Signals(
            cosine=max(self._cosines.values(), default=_UNRELATED),
            coverage=max(map(self._coverage, passages[:_LEADING] + closest[:_LEADING])),
            size=math.log(chunks / _USUAL_CHUNKS),
        )

    def weighed(self, signals: Signals) -> float:
        """The log-odds that the signals come from a question that the corpus answers."""
        if not self.is_calibrated:
            return _COVERAGE_RANGE * (2 * signals.coverage - 1)
        return BIAS + sum(map(mul, WEIGHTS, signals))

    def _cosine(self, passage: Passage) -> float:
        cosine = self._cosines.get(passage.chunk_id) or max(self._dense_scores(passage), default=0)
        # What dense search didn't return is no closer than the last passage that it did.
        return cosine or min(self._cosines.values(), default=_UNRELATED)

    def _dense_scores(self, passage: Passage) -> list[float]:
        return [
            hit.score or 0.0
            for hit in passage.found_by
            if hit.retriever in self._shortlist.cosines_from
            if not hit.hop and hit.variant in self._variants
        ]

    def _coverage(self, passage: Passage) -> float:
        if passage.chunk_id not in self._coverages:
            held = self.terms.intersection(terms_of(passage, self._analyser)) | self._names
            shares = (len(held & terms) / max(1, len(terms)) for terms in self._term_sets)
            self._coverages[passage.chunk_id] = max(shares)
        return self._coverages[passage.chunk_id]

    def _terms_of(self, *texts: str) -> set[str]:
        return set(self._analyser.terms(" ".join(texts)))


def terms_of(passage: Passage, analyser: Analyser) -> set[str]:
    parts = [passage.doc_id, passage.title, *passage.headings, passage.text]
    return set(analyser.terms(" ".join(parts)))
