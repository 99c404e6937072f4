"""Reads a query against the corpus: its typos, and the documents that it names."""

import threading
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import msgspec

from evitrail.envelope import Plan, Ranking, Variant
from evitrail_workers.models import load_tokens
from evitrail_workers.retrievers.lexical import spelling
from evitrail_workers.retrievers.lexical.scope import scope_of
from evitrail_workers.retrievers.lexical.vocabulary import Vocabulary
from evitrail_workers.store.index_view import View
from evitrail_workers.store.passages import Access
from evitrail_workers.store.recipe import Recipe
from evitrail_workers.text.analyser import analyser_for

_reading = threading.Lock()


class Reading(NamedTuple):
    # The query with its typos corrected.
    text: str
    # What chooses the passage in the named documents: the text without their names.
    rest: str
    corrections: dict[str, str] = {}
    doc_ids: Sequence[str] = ()
    # Little is asked beside the name, which is then the subject too: "How big is North Dock?"
    is_about_name: bool = False

    def describe(self, ranking: Ranking) -> None:
        ranking.corrections = self.corrections
        ranking.named = list(self.doc_ids)
        if self.corrections or self.doc_ids:
            ranking.question = self.text if self.is_about_name else self.rest


def as_written(variants: Sequence[Variant]) -> list[Reading]:
    return [Reading(variant.text, variant.text) for variant in variants]


def read(
    view: View, access: Access, recipe: Recipe, plan: Plan, variants: Sequence[Variant]
) -> list[Reading]:
    """One for each variant. `view` is the lexical index's."""
    # Pasted text and a second hop are full of names that nobody chose.
    if plan.intent == "passage" or variants[0].kind == "second_hop":
        return as_written(variants)
    texts = {variant.text for variant in variants}
    caller = msgspec.json.encode(access)
    # In one process, the second retriever takes what the first has worked out.
    with _reading:
        last_caller, vocabulary, readings = view.derived.get("last_reading", (None, None, {}))
        if last_caller != caller:
            vocabulary = Vocabulary(view, access)
            readings = {}
        if readings.keys() != texts:
            readings = {text: _read(text, vocabulary, recipe) for text in texts}
            view.derived["last_reading"] = (caller, vocabulary, readings)
    return [readings[variant.text] for variant in variants]


def _read(text: str, vocabulary: Vocabulary, recipe: Recipe) -> Reading:
    analyser = analyser_for(recipe.language)
    is_word = partial(_is_word, recipe)
    corrections = spelling.corrections(text, vocabulary, analyser, is_word)
    if corrections:
        text = spelling.corrected(text, corrections)
    if (scope := scope_of(text, vocabulary, analyser, is_word)) is None:
        return Reading(text, text, corrections)
    rest = scope.rest if analyser.terms(scope.rest) else text
    return Reading(text, rest, corrections, scope.doc_ids, len(analyser.terms(scope.rest)) < 2)


def _is_word(recipe: Recipe, word: str) -> bool:
    """The embedder's tokenizer serves as a dictionary: it keeps the common words whole."""
    return load_tokens(recipe.tokenizer).count(f" {word.lower()}") == 1
