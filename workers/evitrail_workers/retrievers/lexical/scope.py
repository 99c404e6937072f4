"""Finds the words of a query that name documents, wherever they stand in it.

A name is a run of words that all belong to one document's names, with an anchor among them. It
counts only if it fits few documents, and few others so much as mention it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial, reduce
from itertools import compress, count
from typing import NamedTuple

import numpy as np
import regex

from evitrail_workers.retrievers.lexical import names
from evitrail_workers.retrievers.lexical.corpus import idf
from evitrail_workers.retrievers.lexical.names import ANCHOR, LABEL
from evitrail_workers.retrievers.lexical.settings import MENTIONS, MOST_DOCUMENTS
from evitrail_workers.retrievers.lexical.titles import Title, titles_in
from evitrail_workers.retrievers.lexical.vocabulary import Vocabulary, among
from evitrail_workers.store.postings import Array
from evitrail_workers.text.analyser import Analyser

_WORD = regex.compile(r"[^\s,;:?!()/\\\"“”]+")
# What may stand between two words of a name.
_LINK = regex.compile(r"(?i)(?:[\s,&/\\\"“”-]|\b(?:a|and|between|for|of|the|with)\b){1,30}")
# A word in the names of this share of the documents says what kind they are: "agreement".
_KIND_SHARE = 0.1
_KIND_DOCUMENTS = 3
_MOST_WORDS = 100
# A name this short that is in no title or path may be the subject too, and stays in the query.
_SHORT_NAME = 2
# The file HashBuilder.java is named for its subject, so such a name stays in the query too.
_IDENTIFIER = regex.compile(r"`?\w*\p{Ll}[\p{Lu}_]\w*`?")
# An anchor of more documents leads to none of them, though it may be part of a name.
_MOST_CANDIDATES = 200


class Scope(NamedTuple):
    doc_ids: list[str]
    # The query without the names.
    rest: str


class _Word(NamedTuple):
    start: int
    end: int
    terms: list[str]
    # The first term stands for all of it. In a script without case, that may be one character.
    has_whole: bool
    # Whether it may continue a name that the word before it is in.
    follows: bool


class _Name(NamedTuple):
    rarity: float
    # Of its words.
    places: tuple[int, ...]


def scope_of(
    text: str, vocabulary: Vocabulary, analyser: Analyser, is_word: Callable[[str], bool]
) -> Scope | None:
    """`is_word` tells a common word, which is no name by itself unless it has a capital."""
    words = _words(text, analyser)[:_MOST_WORDS]
    finder = _Finder(words, vocabulary)
    titles = cache(partial(titles_in, text, vocabulary, analyser))
    documents: list[int] = []
    taken: set[int] = set()
    spans: list[tuple[int, int]] = []
    for name, bearers in finder.names():
        # A name that fits more documents than those before it is rather a word of the question.
        is_as_exact = not documents or len(bearers) <= max(2, len(documents))
        is_another = not taken.intersection(name.places) and len(documents) < MOST_DOCUMENTS
        if not (is_another and is_as_exact and finder.singles_out(name, bearers)):
            continue
        places = finder.with_kind(name)
        start = words[places[0]].start
        end = words[places[-1]].end
        written = text[start:end].rstrip(".")
        is_plain = written.isalpha() and (written.islower() or (written.istitle() and not start))
        if is_plain and is_word(written):
            continue
        if _is_anothers_title(words[name.places[0]], words[name.places[-1]], bearers, titles()):
            continue
        documents += bearers
        taken.update(name.places)
        is_only_a_name = len(places) > _SHORT_NAME or finder.has_label(places)
        if is_only_a_name and not _IDENTIFIER.fullmatch(written):
            spans.append((start, end))
    if not documents:
        return None
    doc_ids = sorted({vocabulary.doc_id(document) for document in documents})
    return Scope(doc_ids, _without(text, spans))


def _is_anothers_title(first: _Word, last: _Word, bearers: list[int], titles: list[Title]) -> bool:
    """A document that only opens with these words yields to one that has them in its title."""
    around = (title for title in titles if title.start < first.end and last.start < title.end)
    return any(set(bearers).isdisjoint(title.documents) for title in around)


class _Finder:
    def __init__(self, words: list[_Word], vocabulary: Vocabulary) -> None:
        self._words = words
        self._vocabulary = vocabulary
        self._documents = cache(vocabulary.documents)

    def names(self) -> list[tuple[_Name, list[int]]]:
        """Each name that few documents bear, with those documents, the most telling first."""
        anchored = self._anchored()
        rare = [documents for documents in anchored.values() if len(documents) <= _MOST_CANDIDATES]
        if not rare:
            return []
        candidates = np.unique(np.concatenate(rare))
        anchors = np.zeros((len(candidates), len(self._words)), bool)
        for at, documents in anchored.items():
            anchors[:, at] = among(candidates, documents)
        labels = np.array([among(candidates, self._marked(LABEL, word)) for word in self._words]).T
        bearers = defaultdict(list)
        rows = zip(candidates.tolist(), anchors.tolist(), (anchors | labels).tolist(), strict=True)
        for document, is_anchor, is_named in rows:
            for run in self._runs(list(compress(count(), is_named))):
                if any(is_anchor[at] for at in run):
                    bearers[tuple(run)].append(document)
        few = (each for each in bearers.items() if len(each[1]) <= self._limit)
        return sorted(((self._name(places), documents) for places, documents in few), reverse=True)

    def singles_out(self, name: _Name, bearers: list[int]) -> bool:
        mentioning = _common([self._mentioning(self._words[at]) for at in name.places])
        return len(mentioning) <= MENTIONS * len(bearers)

    def with_kind(self, name: _Name) -> list[int]:
        """The places of a name, and of the words beside it for its kind of document."""
        kinds = [at for at, word in enumerate(self._words) if self._is_kind(word)]
        runs = self._runs(sorted({*kinds, *name.places}))
        return next(run for run in runs if name.places[0] in run)

    def has_label(self, places: list[int]) -> bool:
        return any(len(self._marked(LABEL, self._words[at])) for at in places)

    def _is_kind(self, word: _Word) -> bool:
        least = max(_KIND_DOCUMENTS, _KIND_SHARE * self._vocabulary.document_count)
        return len(self._marked(LABEL, word)) >= least

    @property
    def _limit(self) -> int:
        return min(MOST_DOCUMENTS, self._vocabulary.document_count // 2)

    def _anchored(self) -> dict[int, Array]:
        """For each word, the documents that it is an anchor of, alone or in a whole name."""
        found = defaultdict(list)
        for at, word in enumerate(self._words):
            if len(documents := self._marked(ANCHOR, word)):
                found[at].append(documents)
        labelled = [at for at, word in enumerate(self._words) if len(self._marked(LABEL, word))]
        for run in self._runs(labelled):
            for places in _stretches(run):
                name = names.whole_name(self._words[at].terms[0] for at in places)
                if len(documents := self._documents(ANCHOR + name)):
                    for at in places:
                        found[at].append(documents)
        return {at: np.unique(np.concatenate(lists)) for at, lists in found.items()}

    def _marked(self, mark: str, word: _Word) -> Array:
        """The documents with a word's whole term, or with the terms of all its parts."""
        found = [self._documents(mark + term) for term in word.terms]
        if not word.has_whole or len(found) == 1:
            return _common(found)
        parts = _common(found[1:])
        return np.union1d(found[0], parts) if len(parts) else found[0]

    def _mentioning(self, word: _Word) -> Array:
        whole = self._documents(word.terms[0])
        return whole if word.has_whole and len(whole) else self._marked("", word)

    def _runs(self, places: list[int]) -> Iterator[list[int]]:
        run: list[int] = []
        for at in places:
            if run and not (at == run[-1] + 1 and self._words[at].follows):
                yield run
                run = []
            run.append(at)
        if run:
            yield run

    def _name(self, places: tuple[int, ...]) -> _Name:
        total = self._vocabulary.document_count
        rarity = sum(idf(len(self._mentioning(self._words[at])), total) for at in places)
        return _Name(rarity, places)


def _words(text: str, analyser: Analyser) -> list[_Word]:
    """The words that aren't stop words."""
    words: list[_Word] = []
    for found in _WORD.finditer(text):
        if terms := analyser.terms(found[0]):
            follows = bool(words and _LINK.fullmatch(text[words[-1].end : found.start()]))
            has_whole = found[0].lower() != found[0].upper()
            words.append(_Word(found.start(), found.end(), terms, has_whole, follows))
    return words


def _common(lists: list[Array]) -> Array:
    return reduce(lambda some, others: some[among(some, others)], lists)


def _stretches(run: list[int]) -> Iterator[list[int]]:
    for size in range(2, names.LONGEST_NAME_WORDS + 1):
        yield from (run[first : first + size] for first in range(len(run) - size + 1))


def _without(text: str, spans: list[tuple[int, int]]) -> str:
    kept = []
    at = 0
    for start, end in sorted(spans):
        kept.append(text[at:start])
        at = max(at, end)
    return " ".join(" ".join([*kept, text[at:]]).split())
