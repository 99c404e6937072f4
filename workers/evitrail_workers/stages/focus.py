"""Finds the sentences of a passage that matter to a query, by the rare terms that they share."""

from collections.abc import Mapping

from evitrail.envelope import Passage, Plan, Shortlist
from evitrail_workers.stages.excerpts import Excerpts
from evitrail_workers.text.analyser import analyser_for
from evitrail_workers.text.entries import entry_at, names_in
from evitrail_workers.text.sentences import sentence_spans


class Focus:
    def __init__(self, shortlist: Shortlist, question: str) -> None:
        self._analyser = analyser_for(shortlist.language)
        self._names = names_in(question)
        # Without a retriever that counts terms, nobody knows which terms are rare.
        self.weights: Mapping[str, float] = shortlist.term_weights or dict.fromkeys(
            self._analyser.terms(question), 1.0
        )

    @classmethod
    def of(cls, shortlist: Shortlist, plan: Plan) -> "Focus":
        return cls(shortlist, shortlist.question or plan.question)

    def scores(self, text: str, excerpts: Excerpts) -> list[float]:
        """One for each piece. Where the text has an entry that is asked for, only that counts."""
        pieces = excerpts.pieces
        if entries := [at for name in self._names if (at := entry_at(text, name)) is not None]:
            return [float(any(each.start <= at < each.end for at in entries)) for each in pieces]
        return [self._score(text[piece.start : piece.end]) for piece in pieces]

    def shared_terms(self, text: str) -> frozenset[str]:
        return frozenset(self.weights.keys() & self._analyser.terms(text))

    def excerpt(self, passage: Passage, tokens: int) -> str:
        """For the reranker: about this many tokens whatever the passage, so length wins nothing."""
        room = characters(passage, tokens)
        if len(passage.text) <= room:
            return passage.text.strip()
        chosen = []
        for _, start, end in self._sentences(passage.text):
            chosen.append((start, min(end, start + room)))
            if (room := room - (end - start)) <= 0:
                break
        return " ".join(passage.text[start:end].strip() for start, end in sorted(chosen))

    def _sentences(self, text: str) -> list[tuple[float, int, int]]:
        """Each sentence's score and span, best first."""
        spans = sentence_spans(text)
        scored = [(self._score(text[start:end]), start, end) for start, end in spans]
        return sorted(scored, key=lambda sentence: (-sentence[0], sentence[1]))

    def _score(self, sentence: str) -> float:
        """A heading only names the subject, so it yields to a sentence that says something."""
        score = sum(sorted(self.weights[term] for term in self.shared_terms(sentence)))
        return score / 4 if sentence.startswith("#") else score


def characters(passage: Passage, tokens: int) -> int:
    """How many of this passage's characters make so many tokens."""
    return len(passage.text) * tokens // (passage.tokens or len(passage.text) // 4 or 1)
