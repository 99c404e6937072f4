"""Puts the entry for an option or a setting that a question names before any mention of it."""

import re
from collections.abc import Callable

from evitrail.envelope import Passage, Ranking
from evitrail_workers.stages.scoring import in_order
from evitrail_workers.text.entries import entry_at, names_in

# Of the fused order, and of the hits for the question's own words.
_CANDIDATES = 30
_WORD = re.compile(r"[^\W_]+")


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
    found = (next((id for id in candidates if has_entry(passages[id], name)), "") for name in names)
    return list(dict.fromkeys(filter(None, found)))


def has_entry(passage: Passage, name: str) -> bool:
    """Source code has definitions instead."""
    return not passage.structure.is_code and entry_at(passage.text, name) is not None


def _fit(passage: Passage, asked: set[str]) -> int:
    """How many words the document's title or file name has, if the question has them all."""
    file = (passage.source or passage.doc_id).rpartition("/")[2]
    names = (set(_WORD.findall(name.lower())) for name in (passage.title, file.rsplit(".", 1)[0]))
    return max((len(words) for words in names if words <= asked), default=0)
