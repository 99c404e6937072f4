"""Small corpora whose rankings are known in advance, and `why` on them."""

import math
import re

import numpy as np
from tests.support.models import named

from evitrail.queries import parse_query
from evitrail_workers.diagnosis.why.explain import explain
from evitrail_workers.interfaces.cli.options import parse_settings


class DialEmbedder:
    """A text that holds `dial7` is the seventh closest to a query, which holds no dial."""

    dimension = 2

    def embed(self, texts):
        dials = (re.search(r"dial(\d+)", text) for text in texts)
        angles = [0.6 + 0.0035 * int(dial[1]) if dial else 0.0 for dial in dials]
        return np.array([[math.cos(angle), math.sin(angle)] for angle in angles], np.float32)


class SpitefulReranker:
    """Likes every passage but one that says `shunned`, and most of all one that says `pet`."""

    def score(self, pairs):
        return [-1.0 if "shunned" in text else 1.0 + (" pet " in text) for _, text in pairs]


DIALS = {"models.embedder": named(DialEmbedder)}
# Every setting that the tests' rankings depend on.
PLAIN = {
    "understanding.variants": 3,
    "understanding.history": True,
    "understanding.split": False,
    "understanding.restate": False,
    "understanding.adapt_weights": False,
    "lexical.depth": 100,
    "lexical.weight": 1,
    "lexical.document_weight": 0,
    "dense.depth": 100,
    "dense.weight": 1,
    "dense.document_weight": 0,
    "fusion.method": "rrf",
    "fusion.k": 60,
    "fusion.neighbour_weight": 0,
    "fusion.similarity_weight": 0,
    "fusion.second_hop": False,
    "rerank.enabled": False,
    "rerank.depth": 20,
    "selection.budget_tokens": 2_000,
    "selection.cutoff": 0,
    "selection.mmr_lambda": 1,
    "selection.per_document": 0,
    "selection.drop_duplicates": True,
    "selection.expand": "none",
    "selection.compress": "none",
    "assembly.order": "rank",
}


def passage(dial, words=""):
    """One sentence of about 70 tokens. A query matches it only through `words`."""
    return (
        " ".join(["Dial", *words.split(), f"dial{dial}", *(f"w{dial}x{n}" for n in range(16))])
        + "."
    )


def ladder(count, words=""):
    """The documents d1, d2, …, in dense search's order."""
    return [{"id": f"d{dial}", "text": passage(dial, words)} for dial in range(1, count + 1)]


def event(text="otter", settings=None, **fields):
    return {"text": text, "settings": PLAIN | (settings or {}), **fields}


def why(trail, doc_id, query, **options):
    store, topology = trail.pipeline.resources.store, trail.config.topology
    return explain(trail.send, store, topology, doc_id, parse_query(query), **options)


def shows(trail, query, doc_id, quote=None, fix=()):
    """Whether an ordinary request, with the fix as `--set` reads it, has it in its window."""
    result = trail.send(query | {"settings": query["settings"] | parse_settings(list(fix))})
    assert result.status == "ok", result.error
    texts = [" ".join(item.text.split()) for item in result.evidence if item.doc_id == doc_id]
    return any((quote or "") in text for text in texts)
