"""Evitrail's models against sentence-transformers in fp32, on the same inputs and cores.

python -m benchmarks.models BEIR_FOLDER [--device cuda] [--only reranker]
"""

import argparse
import json
import random
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper
from scipy.stats import spearmanr
from sentence_transformers import CrossEncoder, SentenceTransformer
from sklearn.feature_extraction.text import TfidfVectorizer

from evitrail.model_settings import DEFAULT_EMBEDDER, DEFAULT_RERANKER, Models
from evitrail_workers.config.cores import usable_cores
from evitrail_workers.models import Tokens, load_embedder, load_reranker, load_tokens
from evitrail_workers.models.checkpoint import find_checkpoint
from evitrail_workers.models.onnx_backend import open_session

CANDIDATES = 20
SHORT_PASSAGE_TOKENS = 110
FP32 = {"dtype": torch.float32}
Request = list[tuple[str, str]]


def read_texts(file: Path) -> list[str]:
    records = map(json.loads, file.read_bytes().splitlines())
    return [f"{record.get('title', '')} {record['text']}".strip() for record in records]


def clip(texts: Sequence[str], tokens: Tokens, limit: int) -> list[str]:
    both = zip(texts, tokens.starts(texts), strict=True)
    return [text[: starts[limit]] if len(starts) > limit else text for text, starts in both]


def race(sides: Sequence[Callable[[], Any]], rounds: int) -> tuple[list[Any], list[float]]:
    """Each side's result and best time. They take turns, so both meet the same background load."""
    results, best = [None] * len(sides), [float("inf")] * len(sides)
    for _ in range(rounds):
        for place, side in enumerate(sides):
            started = time.perf_counter()
            results[place] = side()
            best[place] = min(best[place], time.perf_counter() - started)
    return results, best


def int8_limit() -> float:
    """Operations per second of a bare int8 matrix product, on all cores at once."""
    rows, inner, columns, repeats = 512, 384, 1536, 200
    weights = numpy_helper.from_array(np.ones((inner, columns), np.int8), "w")
    x = helper.make_tensor_value_info("x", TensorProto.UINT8, [rows, inner])
    y = helper.make_tensor_value_info("y", TensorProto.INT32, [rows, columns])
    node = helper.make_node("MatMulInteger", ["x", "w"], ["y"])
    graph = helper.make_graph([node], "limit", [x], [y], [weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    session = open_session(model.SerializeToString())
    feeds = [{"x": np.ones((rows, inner), np.uint8)}] * repeats
    with ThreadPoolExecutor(usable_cores()) as pool:
        _, [best] = race([lambda: list(pool.map(lambda f: len(session.run(None, f)), feeds))], 5)
    return 2 * rows * inner * columns * repeats / best


def share_of_limit(name: str, texts: Sequence[str], seconds: float, limit: float) -> str:
    """Counts the weight products of the whole model, those that our graph skips included."""
    config = find_checkpoint(name).read("config.json")
    width, wide = config["hidden_size"], config["intermediate_size"]
    matrices = 3 if config["model_type"] == "modernbert" else 2
    per_token = 2 * config["num_hidden_layers"] * width * (4 * width + matrices * wide)
    tokens = np.minimum(load_tokens(name).counts(texts), config["max_position_embeddings"])
    share = f", {per_token * tokens.sum() / seconds / limit:.0%} of the int8 limit" if limit else ""
    return f"{tokens.mean():.0f} tokens each{share}"


def compare_embedder(name: str, corpus: list[str], queries: list[str], options: Any) -> None:
    ours = load_embedder(Models(embedder=name), device=options.device)
    peer = SentenceTransformer(name, device=options.device, model_kwargs=FP32)
    sample = random.Random(0).sample(corpus, min(options.passages, len(corpus)))
    texts = clip(sample, ours.tokenizer, min(ours.max_tokens, 512) - 2)
    sides = [
        lambda: ours.embed_passages(texts),
        lambda: peer.encode_document(texts, normalize_embeddings=True),
        lambda: peer.encode_document(texts, batch_size=4),
    ]
    (vectors, expected, _), (mine, theirs, tuned) = race(sides, options.rounds)
    cosines = (vectors * expected).sum(axis=1)
    print(f"{name}: {len(texts)} passages, {share_of_limit(name, texts, mine, options.limit)}")
    print(f"  passages/s: {len(texts) / mine:.1f} against {len(texts) / theirs:.1f}", end=" ")
    print(f"({theirs / mine:.1f}x; {tuned / mine:.1f}x against batches of 4)")
    print(f"  cosine: mean {cosines.mean():.4f}, lowest {cosines.min():.4f}")
    latencies = [median_ms(embed, queries) for embed in (ours.embed_queries, peer.encode_query)]
    print("  one query, median ms: {:.2f} against {:.2f}".format(*latencies))


def median_ms(embed: Callable[[list[str]], Any], queries: list[str]) -> float:
    _, seconds = race([lambda query=query: embed([query]) for query in set(queries)], 1)
    return 1000 * statistics.median(seconds)


def shortlists(corpus: list[str], queries: list[str]) -> list[list[str]]:
    """Each query's best lexical matches: a reranker has to tell close candidates apart."""
    words = TfidfVectorizer(stop_words="english").fit(corpus)
    matches = (words.transform(queries) @ words.transform(corpus).T).toarray()
    return [[corpus[place] for place in np.argsort(-row)[:CANDIDATES]] for row in matches]


def compare_reranker(name: str, requests: list[Request], options: Any) -> None:
    ours = load_reranker(Models(reranker=name), device=options.device)
    peer = CrossEncoder(name, device=options.device, model_kwargs=FP32)
    step = ours.batch_requests
    calls = [list(chain(*requests[at : at + step])) for at in range(0, len(requests), step)]
    raw = {"activation_fn": torch.nn.Identity()}
    sides = [
        lambda: np.concatenate([ours.score(call) for call in calls]),
        lambda: np.array([peer.predict(request, **raw) for request in requests]),
    ]
    (scores, expected), (mine, theirs) = race(sides, options.rounds)
    scores = scores.reshape(expected.shape)
    ranks = [spearmanr(a, b).statistic for a, b in zip(scores, expected, strict=True)]
    work = share_of_limit(name, [" ".join(pair) for pair in chain(*requests)], mine, options.limit)
    print(f"{name}: {len(requests)} requests of {CANDIDATES} pairs, {step} per call, {work}")
    each = 1000 / len(requests)
    print(f"  ms per request: {mine * each:.2f} against {theirs * each:.2f} ({theirs / mine:.1f}x)")
    print(
        f"  rank correlation within a request: mean {np.mean(ranks):.4f}, lowest {min(ranks):.4f}"
    )
    print(f"  mean logit difference: {np.abs(scores - expected).mean():.4f}")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds corpus.jsonl and queries.jsonl")
    embedders = [DEFAULT_EMBEDDER, "sentence-transformers/all-MiniLM-L6-v2"]
    parser.add_argument("--embedders", nargs="+", default=embedders)
    parser.add_argument("--reranker", default=DEFAULT_RERANKER)
    parser.add_argument("--only", choices=["embedders", "reranker"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--passages", type=int, default=128)
    parser.add_argument("--requests", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3)
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    corpus = read_texts(options.folder / "corpus.jsonl")
    queries = read_texts(options.folder / "queries.jsonl")
    torch.set_num_threads(usable_cores())
    options.limit = int8_limit() if options.device == "cpu" else 0
    hardware = f"int8 limit {options.limit / 1e9:.0f} GOP/s" if options.limit else options.device
    print(f"{usable_cores()} cores, {hardware}, best of {options.rounds} rounds")
    for name in options.embedders if options.only != "reranker" else []:
        compare_embedder(name, corpus, queries[:100], options)
    if options.only != "embedders":
        asked, tokens = queries[: options.requests], load_tokens(options.reranker)
        lists = list(zip(asked, shortlists(corpus, asked), strict=True))
        for limit in (SHORT_PASSAGE_TOKENS, 512):
            requests = [[(q, text) for text in clip(found, tokens, limit)] for q, found in lists]
            compare_reranker(options.reranker, requests, options)


if __name__ == "__main__":
    main()
