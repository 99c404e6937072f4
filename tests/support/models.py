"""Tiny models for tests that are about something else. Name one as `python:MODULE:FACTORY`."""

import re
import time
import zlib

import numpy as np

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def named(factory):
    return f"python:{factory.__module__}:{factory.__name__}"


def words(text):
    return re.findall(r"\w+", text.lower())


class WordEmbedder:
    """Texts are close when they share words."""

    dimension = 256

    def embed(self, texts):
        vectors = np.zeros((len(texts), self.dimension), np.float32)
        for row, text in enumerate(texts):
            for word in words(text):
                vectors[row, zlib.crc32(word.encode()) % self.dimension] += 1
        return vectors


class OverlapReranker:
    """Scores the share of the query's words that a passage holds."""

    def score(self, pairs):
        return [
            len(set(words(query)) & set(words(passage))) / max(1, len(set(words(query))))
            for query, passage in pairs
        ]


class SlowReranker(OverlapReranker):
    def score(self, pairs):
        time.sleep(5)
        return super().score(pairs)


TINY = {"models.embedder": named(WordEmbedder), "models.reranker": named(OverlapReranker)}
