"""Puts first what a question names exactly: a definition, an option's entry, or an identifier."""

import re
from collections.abc import Callable

from evitrail.envelope import Passage, Plan, Ranking
from evitrail_workers.stages.definitions import defining
from evitrail_workers.stages.rewrites import mentions
from evitrail_workers.stages.scoring import in_order
from evitrail_workers.text.entries import entry_at, names_in

# An identifier that more of the shortlist holds is a topic, and singles nothing out.
_MOST_PINNED = 5
# Of the fused order, and of the hits for the question's own words.
_CANDIDATES = 30
_WORD = re.compile(r"[^\W_]+")


def exact_first(passages: list[Passage], plan: Plan, entries: list[str]) -> list[Passage]:
    """The definition or entry that was asked for, or else what holds every identifier."""
    exact = defining(passages, plan.variants[0].text)
    exact = exact or [passage for passage in passages if passage.chunk_id in entries]
    if plan.identifiers and not exact:
        exact = [passage for passage in passages if _holds_all(passage, plan.identifiers)]
    for passage in exact if len(exact) <= _MOST_PINNED else exact[:1]:
        passage.pinned = True
    return sorted(passages, key=lambda passage: not passage.pinned)


def _holds_all(passage: Passage, identifiers: list[str]) -> bool:
    """Its headings count: a method is about its class, whether or not it repeats the name."""
    text = "\n".join([passage.title, *passage.headings, passage.text])
    return all(mentions(text, identifier) for identifier in identifiers)


def entries_for(
    question: str,
    scores: dict[str, float],
    lists: list[Ranking],
    load: Callable[[list[str]], dict[str, Passage]],
) -> list[str]:
    """One chunk for each name that has an entry.

    Many commands have a `--force`, so it is of the document that the question names best.
    """
    if not (names := names_in(question)):
        return []
    by_words = (each for each in lists if each.scale == "bm25" and not (each.hop or each.variant))
    ids = in_order(scores)[:_CANDIDATES] + [
        id for each in by_words for id in each.chunk_ids[:_CANDIDATES]
    ]
    passages = load(list(dict.fromkeys(ids)))
    asked = set(_WORD.findall(" ".join(w for w in question.split() if not names_in(w)).lower()))
    fits = {id: _fit(passage, asked) for id, passage in passages.items()}
    best = max(fits.values(), default=0)
    candidates = in_order({id: scores[id] for id in passages if fits[id] == best})
    found = (
        next((id for id in candidates if _has_entry(passages[id], name)), "") for name in names
    )
    return list(dict.fromkeys(filter(None, found)))


def _has_entry(passage: Passage, name: str) -> bool:
    """Source code has definitions instead."""
    return not passage.structure.is_code and entry_at(passage.text, name) is not None


def _fit(passage: Passage, asked: set[str]) -> int:
    """How many words the document's title or file name has, if the question has them all."""
    file = (passage.source or passage.doc_id).rpartition("/")[2]
    names = (set(_WORD.findall(name.lower())) for name in (passage.title, file.rsplit(".", 1)[0]))
    return max((len(words) for words in names if words <= asked), default=0)
