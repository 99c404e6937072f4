"""Finds the sentences of a passage that matter to a query, by the rare terms that they share."""

from collections.abc import Mapping

from evitrail.envelope import Passage, Shortlist
from evitrail_workers.text.analyser import analyser_for
from evitrail_workers.text.sentences import sentence_spans

Spans = list[tuple[int, int]]


class Focus:
    def __init__(self, shortlist: Shortlist, question: str) -> None:
        self._analyser = analyser_for(shortlist.language)
        # Without the lexical retriever nobody knows which terms are rare.
        self.weights: Mapping[str, float] = shortlist.term_weights or dict.fromkeys(
            self._analyser.terms(question), 1.0
        )

    def sentences(self, text: str) -> list[tuple[float, int, int]]:
        """Each sentence's score and span, best first."""
        scored = [(self._score(text[start:end]), start, end) for start, end in sentence_spans(text)]
        return sorted(scored, key=lambda sentence: (-sentence[0], sentence[1]))

    def best(self, passage: Passage, tokens: int) -> Spans:
        """Whole sentences of about this many tokens at most, in their order in the passage."""
        room, chosen = characters(passage, tokens), []
        for _, start, end in self.sentences(passage.text):
            if end - start <= room:
                chosen.append((start, end))
                room -= end - start
        return sorted(chosen)

    def excerpt(self, passage: Passage, tokens: int) -> str:
        """About this many tokens whatever the passage's length, so that length wins nothing."""
        room = characters(passage, tokens)
        if len(passage.text) <= room:
            return passage.text.strip()
        chosen = []
        for _, start, end in self.sentences(passage.text):
            chosen.append((start, min(end, start + room)))
            if (room := room - (end - start)) <= 0:
                break
        return " ".join(passage.text[start:end].strip() for start, end in sorted(chosen))

    def _score(self, sentence: str) -> float:
        shared = self.weights.keys() & self._analyser.terms(sentence)
        return sum(sorted(self.weights[term] for term in shared))


def characters(passage: Passage, tokens: int) -> int:
    """How many of this passage's characters make so many tokens."""
    return len(passage.text) * tokens // (passage.tokens or len(passage.text) // 4 or 1)
