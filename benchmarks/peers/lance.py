"""LanceDB's hybrid search, with sentence-transformers for the models."""

from functools import cached_property

import lancedb
import numpy as np
from lancedb.index import FTS
from sentence_transformers import CrossEncoder, SentenceTransformer

from benchmarks.peers import CANDIDATES, DEPTH, EMBEDDER, RERANKER


class Peer:
    def __init__(self):
        self.embedder = SentenceTransformer(EMBEDDER)

    @cached_property
    def reranker(self):
        return CrossEncoder(RERANKER)

    def build(self, records, vectors, folder):
        if vectors is None:
            vectors = self.embedder.encode([record["text"] for record in records])
        rows = [
            record | {"vector": vector} for record, vector in zip(records, vectors, strict=True)
        ]
        table = lancedb.connect(folder).create_table("records", rows, mode="overwrite")
        table.create_index("text", config=FTS())

    def open(self, folder):
        self.table = lancedb.connect(folder).open_table("records")

    def fused(self, query):
        search = self.table.search(query_type="hybrid").vector(self.embedder.encode(query))
        found = search.text(query.replace('"', " ")).select(["id", "text"]).limit(DEPTH)
        return found.to_arrow().slice(0, CANDIDATES).to_pylist()

    def hybrid(self, query):
        return [row["id"] for row in self.fused(query)]

    def reranked(self, query):
        # LanceDB's own reranker would score both whole lists, ten times the others' work.
        rows = self.fused(query)
        scores = self.reranker.predict([(query, row["text"]) for row in rows])
        return [rows[at]["id"] for at in np.argsort(-scores)]
