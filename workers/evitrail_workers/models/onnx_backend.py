"""Runs prepared graphs on a CPU: one unpadded sequence per call, and one call per core.

Nothing is padded or shared within a batch, so a result never depends on its neighbours.
"""

import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from evitrail.errors import InvalidInput, Unavailable

from .cache import cache_root, fill_once, once_per_process, report
from .checkpoint import Checkpoint
from .conventions import Task, input_limit, modular_head
from .protocols import Floats, Pair
from .tokens import ModelTokens, truncating_tokenizer

# Raise this with any change to `graphs/`, so that cached graphs are built again.
GRAPH_VERSION = 2
GRAPH_FILE = "model.onnx"

Item = TypeVar("Item")


class OnnxEncoder:
    def __init__(self, checkpoint: Checkpoint, tokens: ModelTokens, threads: int) -> None:
        self.dimension: int = checkpoint.read("config.json")["hidden_size"]
        self._graph = _Runner(prepared_graph(checkpoint, "embed"), threads)
        self._tokens = tokens
        self._limit = input_limit(checkpoint)
        self._lower = checkpoint.read("sentence_bert_config.json").get("do_lower_case")

    def embed(self, texts: Sequence[str]) -> Floats:
        return self._graph.each(self._embed_one, texts, [len(text) for text in texts])

    def _embed_one(self, text: str) -> Floats:
        ids = self._tokens.ids(text.lower() if self._lower else text)
        if len(ids) > self._limit:
            ids = ids[: self._limit - 1] + ids[-1:]
        return self._graph.run(ids, [0] * len(ids))


class OnnxScorer:
    def __init__(self, checkpoint: Checkpoint, threads: int) -> None:
        self._graph = _Runner(prepared_graph(checkpoint, "score"), threads)
        self._tokenizer = truncating_tokenizer(checkpoint)

    def score(self, pairs: Sequence[Pair]) -> Floats:
        return self._graph.each(self._score_one, pairs, [len(a) + len(b) for a, b in pairs])

    def _score_one(self, pair: Pair) -> Floats:
        encoding = self._tokenizer.encode_batch_fast([pair])[0]
        return self._graph.run(encoding.ids, encoding.type_ids)


class _Runner:
    def __init__(self, graph: Path, threads: int) -> None:
        try:
            self._session = _shared_session(str(graph))
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise Unavailable(
                f"can't load a prepared model: {error}. Delete {graph.parent} to have it rebuilt."
            ) from error
        self._pool = ThreadPoolExecutor(threads, "model") if threads > 1 else None

    def run(self, ids: list[int], types: list[int]) -> Floats:
        feed = {"ids": np.array([ids], np.int64), "types": np.array([types], np.int64)}
        return self._session.run(None, feed)[0].ravel()

    def each(
        self, work: Callable[[Item], Floats], items: Sequence[Item], sizes: list[int]
    ) -> Floats:
        if self._pool is None or len(items) == 1:
            return np.array([work(item) for item in items])
        # Longest first, so that the cores finish together.
        order = sorted(range(len(items)), key=lambda place: -sizes[place])
        rows = np.array(list(self._pool.map(work, [items[place] for place in order])))
        return rows[np.argsort(order)]


def session_options() -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # With no pool of its own, the runtime has no threads that could spin.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # The graph is written in its final form, and the optimiser's fusions make it slower.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_mem_pattern = False
    options.log_severity_level = 3
    return options


def open_session(graph: str | bytes, options: Any = None) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime.InferenceSession(
        graph, options or session_options(), providers=["CPUExecutionProvider"]
    )


# One session serves any number of threads, so a worker's share of the cores can change freely.
_shared_session = once_per_process(open_session)


def prepared_graph(checkpoint: Checkpoint, task: Task) -> Path:
    builds = cache_root() / f"graphs-{GRAPH_VERSION}" / f"{checkpoint.label()}-{task}"
    folder = builds / checkpoint.fingerprint()[:12]
    return fill_once(folder, lambda draft: _build(checkpoint, task, draft)) / GRAPH_FILE


def _build(checkpoint: Checkpoint, task: Task, folder: Path) -> None:
    report(f"Preparing {checkpoint.name} (once)")
    for outdated in folder.parent.iterdir():
        if not outdated.suffix:
            shutil.rmtree(outdated, ignore_errors=True)
    # A process of its own, so that a worker doesn't keep the memory that building takes.
    modules = ["", *(module.folder for module in modular_head(checkpoint))]
    arguments = [checkpoint.folder, task, folder, *map(checkpoint.weights, modules)]
    command = [sys.executable, "-P", "-m", f"{__package__}.graphs", *map(str, arguments)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        raise InvalidInput(
            f"can't prepare model {checkpoint.name!r}: {cause}. "
            "Check its files and the free disk space, or set models.backend to torch."
        )
