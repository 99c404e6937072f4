"""The best that an engineer would assemble: bm25s, numpy, and both models in int8.

Each model runs on whichever engine, streams and batch size were fastest for its work. The passages
to rerank are Evitrail's excerpts, worked out beforehand, so cutting them costs this peer nothing.
"""

import json
from functools import cached_property

import numpy as np
from tokenizers import Tokenizer

from benchmarks.peers import EMBEDDER, RERANKER, engines
from benchmarks.peers.hybrid import HandWired

LONGEST = {"embedder": 256, "reranker": 512}


class Peer(HandWired):
    def __init__(self, work):
        super().__init__()
        self.work = work
        self.models = work / "models"

    def embed_passages(self, texts):
        return _pooled(self._passage_embedder.run(texts))

    def embed_query(self, text):
        return _pooled(self._query_embedder.run([text]))[0]

    def score(self, pairs):
        return np.concatenate(self._reranker.run(list(map(tuple, pairs))))

    def passages(self, query, records):
        known = self._focused.get(query, {})
        return [known.get(record["id"], record["text"]) for record in records]

    def prepare_embedder(self, texts, queries):
        from transformers import AutoModel

        self._export("embedder", EMBEDDER, AutoModel, [*texts[:100], *queries[:28]])
        self._tune("embedder", "passages", [texts[:40]])
        self._tune("embedder", "queries", [[query] for query in queries[:40]])

    def prepare_reranker(self, requests):
        from transformers import AutoModelForSequenceClassification

        requests = [list(map(tuple, pairs)) for pairs in requests]
        samples = [pair for pairs in requests[:32] for pair in pairs[::5]]
        self._export("reranker", RERANKER, AutoModelForSequenceClassification, samples)
        self._tune("reranker", "pairs", requests[:4])

    def _export(self, role, name, kind, samples):
        from transformers import AutoTokenizer

        AutoTokenizer.from_pretrained(name).save_pretrained(self.models / role)
        batches = [engines.padded([each]) for each in self._tokenizer(role).encode_batch(samples)]
        engines.export(kind.from_pretrained(name), batches, self.models / role)

    def _tune(self, role, work, calls):
        trials = engines.trials(self._tokenizer(role), self.models / role, calls)
        (self.models / f"{work}.json").write_text(json.dumps(trials))

    def _tokenizer(self, role):
        tokenizer = Tokenizer.from_file(str(self.models / role / "tokenizer.json"))
        tokenizer.no_padding()
        tokenizer.enable_truncation(LONGEST[role])
        return tokenizer

    def _fastest(self, role, work):
        _, *choice = json.loads((self.models / f"{work}.json").read_text())[0]
        return engines.Model(self._tokenizer(role), self.models / role, *choice)

    @cached_property
    def _passage_embedder(self):
        return self._fastest("embedder", "passages")

    @cached_property
    def _query_embedder(self):
        return self._fastest("embedder", "queries")

    @cached_property
    def _reranker(self):
        return self._fastest("reranker", "pairs")

    @cached_property
    def _focused(self):
        return json.loads((self.work / "focused.json").read_text())


def _pooled(states):
    means = np.array([each.mean(axis=0) for each in states])
    return means / np.linalg.norm(means, axis=1, keepdims=True)
