"""bm25s, numpy and sentence-transformers, wired by hand with their defaults."""

import json
from collections import Counter
from functools import cached_property

import bm25s
import numpy as np
import Stemmer
from sentence_transformers import CrossEncoder, SentenceTransformer

from benchmarks.peers import CANDIDATES, DEPTH, EMBEDDER, RERANKER, RRF_K


class Peer:
    batch_size = 32

    def __init__(self):
        self.embedder, self.stemmer = SentenceTransformer(EMBEDDER), Stemmer.Stemmer("english")

    @cached_property
    def reranker(self):
        return CrossEncoder(RERANKER)

    def build(self, records, vectors, folder):
        texts = [record["text"] for record in records]
        if vectors is None:
            vectors = self.embedder.encode(texts, batch_size=self.batch_size)
        lexical = bm25s.BM25()
        lexical.index(self.tokens(texts), show_progress=False)
        lexical.save(folder / "bm25")
        np.save(folder / "vectors.npy", vectors)
        (folder / "records.json").write_text(json.dumps(records))

    def open(self, folder):
        self.lexical, self.vectors = (
            bm25s.BM25.load(folder / "bm25"),
            np.load(folder / "vectors.npy"),
        )
        self.records = json.loads((folder / "records.json").read_text())

    def tokens(self, texts, **options):
        return bm25s.tokenize(texts, stemmer=self.stemmer, show_progress=False, **options)

    def fused(self, query):
        depth = min(DEPTH, len(self.records) - 1)
        [by_words], _ = self.lexical.retrieve(self.tokens([query]), k=depth, show_progress=False)
        similarity = self.vectors @ self.embedder.encode(query)
        top = np.argpartition(-similarity, depth)[:depth]
        scores = Counter()
        for ranking in (by_words, top[np.argsort(-similarity[top])]):
            for rank, row in enumerate(ranking.tolist(), 1):
                scores[row] += 1 / (RRF_K + rank)
        return [self.records[row] for row, _ in scores.most_common(CANDIDATES)]

    def passages(self, query, records):
        return [record["text"] for record in records]

    def hybrid(self, query):
        return [record["id"] for record in self.fused(query)]

    def reranked(self, query):
        records = self.fused(query)
        pairs = [(query, passage) for passage in self.passages(query, records)]
        scores = self.reranker.predict(pairs, batch_size=self.batch_size)
        return [records[at]["id"] for at in np.argsort(-scores)]
