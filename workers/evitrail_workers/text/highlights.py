"""Finds where a query's terms stand in a text, as the index would match them."""

from collections.abc import Callable, Set

import regex

from evitrail_workers.text.analyser import IDEOGRAPHIC, UNSPACED, WORD_PART, analyser_for
from evitrail_workers.text.stopwords import COMMON_WORDS

Span = tuple[int, int]
Matches = Callable[[str], bool]

_WORD = regex.compile(
    rf"(?<ideographs>[{IDEOGRAPHIC}]+)|(?<unspaced>[{UNSPACED}]+)"
    rf"|[^\s{IDEOGRAPHIC}{UNSPACED}]+"
)
_BARE = regex.compile(r"[\p{L}\p{N}](?:.*[\p{L}\p{N}\p{M}])?(?:\+\+|#)?")
_CLUSTER = regex.compile(r"\X")
# Text without spaces is indexed as runs of so many characters. The longest that match count.
_GRAMS = {"ideographs": (2, 1), "unspaced": (3, 2)}


def highlights(text: str, terms: Set[str], language: str) -> list[Span]:
    """In order, and apart from each other. A language's commonest words are not marked."""
    analyser = analyser_for(language)
    wanted = terms - set(analyser.terms(" ".join(COMMON_WORDS.get(language, ()))))

    def holds(word: str) -> bool:
        return not wanted.isdisjoint(analyser.terms(word))

    def is_term(gram: str) -> bool:
        return not wanted.isdisjoint(analyser.terms(gram)[-1:])

    spans = []
    for word in _WORD.finditer(text):
        if holds(word[0]):
            sizes = _GRAMS.get(word.lastgroup or "")
            found = _grams(word[0], sizes, is_term) if sizes else _parts(word[0], holds)
            spans += [(word.start() + start, word.start() + end) for start, end in found]
    return spans


def _parts(word: str, holds: Matches) -> list[Span]:
    """The "User" of `getUserId`, or the whole word where only that matches, as 2,500 does 2500."""
    parts = [part.span() for part in WORD_PART.finditer(word) if holds(part[0])]
    return _joined(word, parts or [bare.span() for bare in _BARE.finditer(word)])


def _grams(run: str, sizes: tuple[int, ...], is_term: Matches) -> list[Span]:
    edges = [0, *(cluster.end() for cluster in _CLUSTER.finditer(run))]
    for size in sizes:
        grams = zip(edges, edges[size:], strict=False)
        if found := [(start, end) for start, end in grams if is_term(run[start:end])]:
            return _joined(run, found)
    return []


def _joined(word: str, spans: list[Span]) -> list[Span]:
    """Makes one of spans that have only punctuation between them, as in `dry-run`."""
    joined = spans[:1]
    for start, end in spans[1:]:
        if _BARE.search(word[joined[-1][1] : start]):
            joined.append((start, end))
        else:
            joined[-1] = (joined[-1][0], end)
    return joined
