"""bm25s, numpy and sentence-transformers, wired by hand with their defaults."""

from functools import cached_property

from sentence_transformers import CrossEncoder, SentenceTransformer

from benchmarks.peers import EMBEDDER, RERANKER
from benchmarks.peers.hybrid import HandWired


class Peer(HandWired):
    def __init__(self):
        super().__init__()
        self.embedder = SentenceTransformer(EMBEDDER)

    @cached_property
    def reranker(self):
        return CrossEncoder(RERANKER)

    def embed_passages(self, texts):
        return self.embedder.encode(texts)

    def embed_query(self, text):
        return self.embedder.encode(text)

    def score(self, pairs):
        return self.reranker.predict(pairs)
