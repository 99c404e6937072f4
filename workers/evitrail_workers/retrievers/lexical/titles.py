"""Finds the whole titles that a query spells out, however short their documents are."""

from itertools import islice
from typing import NamedTuple

import regex

from evitrail_workers.retrievers.lexical.vocabulary import Vocabulary
from evitrail_workers.text.analyser import TITLE, Analyser, normalise

_WORD = regex.compile(r"\w+")
_MOST_WORDS = 100
_LONGEST_TITLE_WORDS = 12


class Title(NamedTuple):
    start: int
    end: int
    documents: list[int]


def titles_in(text: str, vocabulary: Vocabulary, analyser: Analyser) -> list[Title]:
    """Each with two words or more that aren't stop words, unless it lies within a longer one."""
    words = list(islice(_WORD.finditer(text), _MOST_WORDS))
    folded = [normalise(word[0]).casefold() for word in words]
    spans = {
        TITLE + " ".join(folded[first : last + 1]): (words[first].start(), words[last].end())
        for first in range(len(words))
        for last in reversed(range(first + 1, min(len(words), first + _LONGEST_TITLE_WORDS)))
    }
    titles: list[Title] = []
    for term in vocabulary.known(list(spans)):
        start, end = spans[term]
        is_within = any(title.start <= start and end <= title.end for title in titles)
        is_telling = sum(bool(analyser.terms(word)) for word in text[start:end].split()) > 1
        if is_telling and not is_within:
            titles.append(Title(start, end, vocabulary.documents(term).tolist()))
    return titles
