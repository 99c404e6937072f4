"""bm25s and numpy, fused by rank. A subclass brings the models."""

import json
from collections import Counter

import bm25s
import numpy as np
import Stemmer

from benchmarks.peers import CANDIDATES, DEPTH, RRF_K


class HandWired:
    def __init__(self):
        self.stemmer = Stemmer.Stemmer("english")

    def build(self, records, vectors, folder):
        texts = [record["text"] for record in records]
        if vectors is None:
            vectors = self.embed_passages(texts)
        lexical = bm25s.BM25()
        lexical.index(self.tokens(texts), show_progress=False)
        lexical.save(folder / "bm25")
        np.save(folder / "vectors.npy", vectors)
        (folder / "records.json").write_text(json.dumps(records))

    def open(self, folder):
        self.lexical = bm25s.BM25.load(folder / "bm25")
        self.vectors = np.load(folder / "vectors.npy")
        self.records = json.loads((folder / "records.json").read_text())

    def tokens(self, texts):
        return bm25s.tokenize(texts, stemmer=self.stemmer, show_progress=False)

    def fused(self, query):
        depth = min(DEPTH, len(self.records) - 1)
        [by_words], _ = self.lexical.retrieve(self.tokens([query]), k=depth, show_progress=False)
        similarity = self.vectors @ self.embed_query(query)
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
        scores = self.score([(query, passage) for passage in self.passages(query, records)])
        return [records[at]["id"] for at in np.argsort(-scores)]
