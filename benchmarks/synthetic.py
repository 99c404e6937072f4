"""A generated corpus of any size, and an embedder that gives it clustered vectors.

    python -m benchmarks.synthetic FOLDER CHUNKS

Words follow Zipf's law. A document has one topic, which is its title, and each of its chunks opens
with a second one. A vector blends a broad field, both topics and a part of its own, so clusters
overlap. Like a real model's, the vectors vary far more in some directions than in others.
"""

import argparse
import hashlib
import itertools
import zlib
from functools import cache

import numpy as np

from evitrail_workers import Embedded

EMBEDDER = "python:benchmarks.synthetic:ClusteredEmbedder"
SETTINGS = {
    "models.embedder": EMBEDDER,
    "models.reranker": "python:tests.support.models:OverlapReranker",
}
# `bucket` is uniform and unrelated to the topic. These filters pass 50%, 1% and 0.01%.
BUCKETS = 10_000
FILTERS = {f"{share:g}%": {"bucket": {"$lt": round(share * 100)}} for share in (50, 1, 0.01)}

VOCABULARY, TOPICS, FIELDS, DIMENSION = 200_000, 2_000, 30, 384
# Documents are made a block at a time, each from its own seed, so a build can start at any block.
BLOCK_CHUNKS = 1_000
_COMMON = """the of and to a in is that for it as was with be by on not he this are or his from at
which but have an had they you were their all we can her has there been if more when will would who
so no"""


class ClusteredEmbedder:
    dimension = DIMENSION

    def __init__(self):
        turn, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(DIMENSION, DIMENSION)))
        spread = (np.arange(DIMENSION) + 8.0) ** -0.5
        self._shape = (turn * (spread / np.linalg.norm(spread))[:, None]).astype(np.float32)

    def embed(self, texts):
        first, second = zip(*([*text.split(None, 2), "", ""][:2] for text in texts), strict=True)
        fields = [str(zlib.crc32(topic.encode()) % FIELDS) for topic in first]
        blend = np.array([zlib.crc32(text.encode()) / 2**32 for text in texts], np.float32)[:, None]
        return (
            0.45 * _directions(fields)
            + (0.6 - 0.2 * blend) * _directions(first)
            + (0.2 + 0.3 * blend) * _directions(second)
            + 0.55 * _directions(texts)
        ) @ self._shape


def documents(chunks, start=0):
    """The documents that hold chunks `start` to `chunks`. `start` is a multiple of BLOCK_CHUNKS."""
    for first in range(start, chunks, BLOCK_CHUNKS):
        yield from _block(first // BLOCK_CHUNKS, min(BLOCK_CHUNKS, chunks - first))


def queries(count, seed=0):
    """Two topics and eight words. None is a chunk's own text."""
    random = np.random.default_rng([1, seed])
    return [" ".join([*_topics(random, 2), *_words(random, 8)]) for _ in range(count)]


def build(home, chunks, start=0, settings=None, store_url=None):
    """Fills a data folder through the ordinary ingest path, and leaves its snapshots built."""
    with Embedded(SETTINGS | (settings or {}), home=home, store_url=store_url) as trail:
        ingest(trail, chunks, start)


def ingest(trail, chunks, start=0):
    remaining = documents(chunks, start)
    while batch := list(itertools.islice(remaining, 2_048)):
        trail.ingest(batch)


def _block(number, chunks):
    random = np.random.default_rng([0, number])
    ends = np.cumsum(random.integers(55, 105, chunks))
    words, openers, titles = _words(random, ends[-1]), *(_topics(random, chunks) for _ in range(2))
    texts = [
        f"{opener} {' '.join(words[start:end])}."
        for opener, start, end in zip(openers, [0, *ends], ends, strict=False)
    ]
    at = 0
    while at < chunks:
        size = int(random.integers(1, 8))
        yield {
            "id": f"doc-{number * BLOCK_CHUNKS + at}",
            "title": titles[at],
            "chunks": texts[at : at + size],
            "metadata": {"bucket": int(random.integers(BUCKETS))},
        }
        at += size


def _directions(names):
    """For each name a fixed vector of independent values, with variance one."""
    digests = b"".join(hashlib.shake_128(name.encode()).digest(DIMENSION) for name in names)
    return (np.frombuffer(digests, np.uint8).reshape(-1, DIMENSION) - np.float32(127.5)) / 73.9


def _words(random, count):
    return _vocabulary()[_zipf(VOCABULARY, 1.0).searchsorted(random.random(count))].tolist()


def _topics(random, count):
    ranks = _zipf(TOPICS, 0.6).searchsorted(random.random(count))
    return [f"{word}x" for word in _vocabulary()[ranks + 100]]


@cache
def _zipf(size, exponent):
    totals = np.cumsum(np.arange(1, size + 1) ** -exponent)
    return totals / totals[-1]


@cache
def _vocabulary():
    syllables = ["".join(pair) for pair in itertools.product("bdfgklmnprtvz", "aiou")]
    made = ("".join(word) for n in (2, 3, 4) for word in itertools.product(syllables, repeat=n))
    return np.array(
        list(itertools.islice(itertools.chain(_COMMON.split(), made), VOCABULARY)), object
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("home", metavar="FOLDER")
    parser.add_argument("chunks", type=int, metavar="CHUNKS")
    build(**vars(parser.parse_args()))
