"""Finds chunks by their meaning."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from evitrail.envelope import Plan, Ranking, Request, Variant
from evitrail.errors import InvalidInput
from evitrail.topology import Topology
from evitrail_workers.database import pages
from evitrail_workers.models import Embedder, watchdog
from evitrail_workers.retrievers.base import IndexedRetriever
from evitrail_workers.retrievers.dense.index import DenseBuilder
from evitrail_workers.retrievers.dense.search import DenseSearch
from evitrail_workers.retrievers.dense.settings import (
    CONTEXT_CHARACTERS,
    EMBEDDED_AT_ONCE,
    FOREIGN_TRUST,
    UNNAMED_DISTANCE,
)
from evitrail_workers.retrievers.lexical import LexicalRetriever
from evitrail_workers.retrievers.lexical.reading import Reading, as_written, read
from evitrail_workers.store.passages import Access
from evitrail_workers.store.reads import vector_size
from evitrail_workers.store.records import HALF, Chunk, indexed_text
from evitrail_workers.store.segment import IndexShard, shards_of
from evitrail_workers.text.language import is_foreign, reads_only_english


class DenseRetriever(IndexedRetriever):
    @classmethod
    def index_shards(cls, topology: Topology, name: str) -> list[IndexShard]:
        return shards_of(DenseBuilder, topology, name)

    def warm(self, request: Request | None = None) -> None:
        generation = self.live_index.view().generation
        # An empty store needs no model for one query, but a worker should be ready for what comes.
        if generation or request is None:
            self.warm_generation(generation)
        if (request.settings if request else self.resources.topology).retriever("lexical").enabled:
            self._lexical.warm(request)

    def warm_generation(self, generation: int) -> Embedder:
        return self.resources.query_embedder(generation)

    def search(self, request: Request, plan: Plan, variants: list[Variant]) -> Iterator[Ranking]:
        view = self.live_index.view()
        settings = request.settings.retriever(self.name)
        access = Access(request.principals, plan.filter)
        if not view.generation:
            yield from (self.ranking(view, [], settings, access) for _ in variants)
            return
        embedder = self.warm_generation(view.generation)
        language = self.resources.recipe(view.generation).language
        cannot_judge = is_foreign(request, plan, language) and reads_only_english(
            embedder.tokenizer.count
        )
        embed = embedder.embed_passages if plan.intent == "passage" else embedder.embed_queries
        exact_up_to = self.resources.topology.corpus.exact_up_to
        readings = self._readings(request, plan, variants)
        both = zip(readings, variants, strict=True)
        vectors = embed([_with_context(reading.rest, variant) for reading, variant in both])
        for reading, vector in zip(readings, vectors, strict=True):
            search = DenseSearch(self.resources.store, view, vector, access, settings)
            scored = search.outside(reading.doc_ids, exact_up_to)
            if reading.doc_ids:
                scored = [part.rescaled(UNNAMED_DISTANCE, 1 - UNNAMED_DISTANCE) for part in scored]
                scored += search.within(reading.doc_ids)
            ranking = self.ranking(view, scored, settings, access)
            ranking.scale = "cosine"
            ranking.named = list(reading.doc_ids)
            ranking.trust = FOREIGN_TRUST if cannot_judge else 1.0
            yield ranking

    def _readings(self, request: Request, plan: Plan, variants: list[Variant]) -> list[Reading]:
        """Typos and names are told by the lexical index, so only where that is searched too."""
        if not request.settings.retriever("lexical").enabled:
            return as_written(variants)
        view = self._lexical.corpus_view(as_shard=False)
        access = Access(request.principals, plan.filter)
        return read(view, access, self.resources.recipe(view.generation), plan, variants)

    @cached_property
    def _lexical(self) -> LexicalRetriever:
        return LexicalRetriever(self.resources, "lexical")

    def notes(self, plan: Plan, rankings: list[Ranking]) -> dict[str, Any]:
        if rankings[0].trust < 1:
            return {"outweighed": "the query is not English, and the embedder is"}
        return {"encoded_as": "passage"} if plan.intent == "passage" else {}

    def ingest(self, generation: int, documents: Sequence[tuple[str, list[Chunk]]]) -> None:
        """Embeds the chunks that have no vector yet."""
        new = [chunk for _, chunks in documents for chunk in chunks if not chunk.vector]
        for page in pages(new, EMBEDDED_AT_ONCE):
            watchdog.feed(len(page) * 2)
            texts = [indexed_text(chunk.context, chunk.text) for chunk in page]
            vectors = self.resources.ingest_embedder(generation).embed_passages(texts)
            for chunk, vector in zip(page, vectors.astype(HALF), strict=True):
                chunk.vector = vector.tobytes()
            self._check_width(generation, len(page[0].vector))

    def _check_width(self, generation: int, size: int) -> None:
        """One vector of another length would break the whole index."""
        if (stored := vector_size(self.resources.store, generation)) not in (None, size):
            raise InvalidInput(
                f"the embedder now gives {size // HALF.itemsize} dimensions, and the corpus has "
                f"{(stored or 0) // HALF.itemsize}; rebuild it with `evitrail reindex --fresh`"
            )


def _with_context(text: str, variant: Variant) -> str:
    if not variant.context:
        return text
    return f"{text}\n{variant.context[0][0][:CONTEXT_CHARACTERS]}"
