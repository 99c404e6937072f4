"""Finds chunks by their words."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from evitrail.envelope import Plan, Ranking, Request, Variant
from evitrail.topology import Topology
from evitrail_workers.models import load_tokens
from evitrail_workers.retrievers.base import IndexedRetriever
from evitrail_workers.retrievers.lexical import index
from evitrail_workers.retrievers.lexical.reading import read
from evitrail_workers.retrievers.lexical.settings import (
    CONTEXT_TERMS,
    INTENT_WEIGHTS,
    NAME_CREDIT,
    NAME_REMAINS,
    NAME_WEIGHT,
    UNNAMED_SHARE,
)
from evitrail_workers.store.index_view import View, joined
from evitrail_workers.store.passages import Access
from evitrail_workers.store.segment import IndexShard, shards_of
from evitrail_workers.text.analyser import Analyser, analyser_for, name_term


class LexicalRetriever(IndexedRetriever):
    intent_weights = INTENT_WEIGHTS

    @classmethod
    def index_shards(cls, topology: Topology, name: str) -> list[IndexShard]:
        return shards_of(index.LexicalBuilder, topology, name)

    def warm(self, request: Request | None = None) -> None:
        self.warm_generation(self.corpus_view().generation)

    def corpus_view(self, *, as_shard: bool = True) -> View:
        """Every shard's layers. All are foreign but this shard's, or all of them to an outsider."""
        if self.shards == 1:
            return self.live_index.view()
        shards = self.index_shards(self.resources.topology, self.name)
        indexes = [self.resources.live_index(shard, self.warm_generation) for shard in shards]
        while True:
            views = [each.view() for each in indexes]
            if len({view.generation for view in views}) == 1:
                return joined(views, self.shard if as_shard else None)

    def warm_generation(self, generation: int) -> Analyser:
        recipe = self.resources.recipe(generation)
        if generation:
            load_tokens(recipe.tokenizer)
        return analyser_for(recipe.language)

    def search(self, request: Request, plan: Plan, variants: list[Variant]) -> Iterator[Ranking]:
        view = self.corpus_view()
        settings = request.settings.retriever(self.name)
        access = Access(request.principals, plan.filter)
        recipe = self.resources.recipe(view.generation)
        analyser = analyser_for(recipe.language)
        search = partial(
            index.search,
            view,
            access=access,
            documents_too=bool(settings.document_weight or settings.documents),
        )
        readings = read(view, access, recipe, plan, variants)
        for variant, reading in zip(variants, readings, strict=True):
            terms = _weighted_terms(reading.text, variant, analyser)
            scored, rarity = search(terms)
            if reading.doc_ids:
                rest = _weighted_terms(reading.rest, variant, analyser)
                name = [term for term in terms if term not in rest]
                credit = NAME_CREDIT * sum(rarity[term] for term in name)
                terms = rest | dict.fromkeys(name, NAME_REMAINS)
                named, rarity = search(terms, within=reading.doc_ids)
                others = [part.outside(reading.doc_ids) for part in scored]
                scored = [part.rescaled(UNNAMED_SHARE, 0.0) for part in others]
                scored += [part.rescaled(1.0, credit) for part in named]
            ranking = self.ranking(view, scored, settings, access)
            ranking.scale = "bm25"
            ranking.term_weights = {
                term: rare * terms[term] for term, rare in rarity.items() if rare
            }
            reading.describe(ranking)
            yield ranking

    def notes(self, plan: Plan, rankings: list[Ranking]) -> dict[str, Any]:
        first = rankings[0]
        notes = {
            "corrected": [f"{typo} to {word}" for typo, word in first.corrections.items()],
            "names_documents": bool(first.named),
            "searched_for": first.question[:200],
        }
        return {key: value for key, value in notes.items() if value}


def _weighted_terms(text: str, variant: Variant, analyser: Analyser) -> dict[str, float]:
    terms: dict[str, float] = dict(Counter(analyser.terms(text)))
    for context, weight in variant.context:
        found = dict.fromkeys(analyser.terms(context))
        each = weight * min(1.0, CONTEXT_TERMS / max(1, len(found))) ** 0.5
        for term in found:
            terms[term] = terms.get(term, 0.0) + each
    return terms | {name_term(name): NAME_WEIGHT for name in variant.names}
