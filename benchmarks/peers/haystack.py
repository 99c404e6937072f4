"""Haystack, with its in-memory store."""

from functools import cached_property

from haystack import Document
from haystack.components.joiners import DocumentJoiner
from haystack.components.retrievers.in_memory import (
    InMemoryBM25Retriever,
    InMemoryEmbeddingRetriever,
)
from haystack.document_stores.in_memory import InMemoryDocumentStore
from haystack_integrations.components.embedders.sentence_transformers import (
    SentenceTransformersDocumentEmbedder,
    SentenceTransformersTextEmbedder,
)
from haystack_integrations.components.rankers.sentence_transformers import (
    SentenceTransformersSimilarityRanker,
)

from benchmarks.peers import CANDIDATES, DEPTH, EMBEDDER, RERANKER


def warmed(component):
    component.warm_up()
    return component


class Peer:
    def __init__(self):
        self.for_queries = warmed(
            SentenceTransformersTextEmbedder(model=EMBEDDER, progress_bar=False)
        )
        self.for_documents = warmed(
            SentenceTransformersDocumentEmbedder(model=EMBEDDER, progress_bar=False)
        )
        self.joiner = DocumentJoiner("reciprocal_rank_fusion", top_k=CANDIDATES)

    @cached_property
    def reranker(self):
        return warmed(SentenceTransformersSimilarityRanker(model=RERANKER, top_k=CANDIDATES))

    def build(self, records, vectors, folder):
        given = [None] * len(records) if vectors is None else vectors.tolist()
        documents = [
            Document(id=record["id"], content=record["text"], embedding=vector)
            for record, vector in zip(records, given, strict=True)
        ]
        if vectors is None:
            documents = self.for_documents.run(documents)["documents"]
        store = InMemoryDocumentStore()
        store.write_documents(documents)
        store.save_to_disk(str(folder / "store.json"))

    def open(self, folder):
        store = InMemoryDocumentStore.load_from_disk(str(folder / "store.json"))
        self.lexical = InMemoryBM25Retriever(store, top_k=DEPTH)
        self.dense = InMemoryEmbeddingRetriever(store, top_k=DEPTH)

    def fused(self, query):
        vector = self.for_queries.run(query)["embedding"]
        lists = [self.lexical.run(query)["documents"], self.dense.run(vector)["documents"]]
        return self.joiner.run(lists)["documents"]

    def hybrid(self, query):
        return [document.id for document in self.fused(query)]

    def reranked(self, query):
        ranked = self.reranker.run(query=query, documents=self.fused(query))
        return [document.id for document in ranked["documents"]]
