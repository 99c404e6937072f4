"""Keeps a window from saying one thing twice."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from evitrail.envelope import Passage
from evitrail_workers.corpus.dense import HALF
from evitrail_workers.corpus.postings import Array

_ALIKE, _SAMPLES, _SAMPLE_LENGTH = 0.8, 4, 24
_LONGER_AT_MOST = 1.4
_PUNCTUATION = ".,;:!?()[]\"'“”*_#"
_CHANGES_MEANING = re.compile(r"\d|^(?:no|not|never|cannot|without|except|unless|only)$|n['’]t$")


def mmr_order(relevance: Sequence[float], vectors: Array, weight: float) -> list[int]:
    """Maximal marginal relevance: each pick is judged against every earlier one."""
    gains, similarities = weight * np.asarray(relevance), vectors @ vectors.T
    order = [0]
    closest = similarities[0].copy()
    for _ in range(len(relevance) - 1):
        value = gains - (1 - weight) * closest
        value[order] = -np.inf
        order.append(int(value.argmax()))
        np.maximum(closest, similarities[order[-1]], out=closest)
    return order


def vectors_of(passages: Sequence[Passage]) -> Array:
    stacked = np.frombuffer(b"".join(passage.vector for passage in passages), HALF)
    return stacked.reshape(len(passages), -1).astype(np.float32)


class Duplicates:
    """Remembers the passages in a window, and spots another that adds nothing to one of them."""

    def __init__(self, query: str) -> None:
        self._query_words = set(_bare(query.lower().split()))
        self._kept: list[tuple[Passage, str]] = []
        self._kept_text = ""

    def add(self, passage: Passage) -> None:
        self._kept.append((passage, text := passage.text.lower()))
        self._kept_text += text

    def has_twin(self, passage: Passage) -> bool:
        """A twin is all but sure to hold one of a few samples, which spares comparing the rest."""
        text = passage.text.strip().lower()
        places = range(0, max(1, len(text) - _SAMPLE_LENGTH), len(text) // _SAMPLES + 1)
        samples = [text[at : at + _SAMPLE_LENGTH] for at in places]
        if not any(map(self._kept_text.__contains__, samples)):
            return False
        alike = (kept for kept, text in self._kept if any(map(text.__contains__, samples)))
        return any(self._repeats(passage, kept) for kept in alike)

    def _repeats(self, passage: Passage, kept: Passage) -> bool:
        """Two pages that differ in a number, a negation or a word of the query both stay."""
        if not 1 / _LONGER_AT_MOST < len(passage.text) / len(kept.text) < _LONGER_AT_MOST:
            return False
        ours, theirs = _bare(passage.text.lower().split()), _bare(kept.text.lower().split())
        different = set(ours) ^ set(theirs)
        new_in_title = set(_bare(passage.title.lower().split())) - set(
            _bare(kept.title.lower().split())
        )
        if (different | new_in_title) & self._query_words or any(
            map(_CHANGES_MEANING.search, different)
        ):
            return False
        our_pairs, their_pairs = set(pairwise(["", *ours])), set(pairwise(["", *theirs]))
        return len(our_pairs & their_pairs) >= _ALIKE * len(our_pairs | their_pairs)


def _bare(words: list[str]) -> list[str]:
    return [bare for word in words if (bare := word.strip(_PUNCTUATION))]
