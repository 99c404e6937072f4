"""Chooses a back end for each model in the settings, and loads it once."""

import importlib.util
import re

from evitrail.errors import InvalidInput, Unavailable
from evitrail.model_settings import SCHEME, Models, is_checkpoint

from .cache import once_per_process
from .checkpoint import Checkpoint, find_checkpoint
from .conventions import Task, check_task, input_limit, onnx_obstacle, prefixes
from .cores import usable_cores
from .custom import make_custom
from .embedder import Embedder
from .onnx_backend import OnnxEncoder, OnnxScorer
from .protocols import Encoder, Llm, Tokens
from .reranker import Reranker
from .tokens import load_tokens, model_tokens

GPU_BATCH_REQUESTS = 32
_CUSTOM_MAX_TOKENS = 8192


def load_embedder(models: Models, *, device: str = "cpu", threads: int | None = None) -> Embedder:
    return _embedder(models, device, threads or usable_cores())


def load_reranker(models: Models, *, device: str = "cpu", threads: int | None = None) -> Reranker:
    return _reranker(models, device, threads or usable_cores())


def load_llm(models: Models) -> Llm | None:
    return None if models.llm is None else _llm(models)


def embedder_tokens(models: Models) -> Tokens:
    """The embedder's tokenizer, without its weights."""
    return load_tokens(models.tokenizer)


def pull(models: Models) -> list[str]:
    """Download and prepare the models that run here from a checkpoint, and return their names."""
    prepared = []
    for name, endpoint, load in (
        (models.embedder, models.embedder_endpoint, load_embedder),
        (models.reranker, models.reranker_endpoint, load_reranker),
    ):
        if is_checkpoint(name, endpoint):
            load(models)
            prepared.append(name)
    return prepared


@once_per_process
def _embedder(models: Models, device: str, threads: int) -> Embedder:
    encoder: Encoder
    if endpoint := models.embedder_endpoint:
        from .remote.embeddings import SPECIAL_TOKENS, RemoteEncoder

        encoder = RemoteEncoder(models.embedder, endpoint)
        limit = endpoint.max_tokens - SPECIAL_TOKENS
    elif models.embedder.startswith(SCHEME):
        encoder = make_custom(models.embedder, "dimension", "embed")
        limit = getattr(encoder, "max_tokens", None) or _CUSTOM_MAX_TOKENS
    else:
        return _local_embedder(models, device, threads)
    return Embedder(encoder, embedder_tokens(models), limit, prefixes(models, None))


def _local_embedder(models: Models, device: str, threads: int) -> Embedder:
    checkpoint = find_checkpoint(models.embedder)
    encoder: Encoder
    if _uses_onnx(models, checkpoint, "embed", device):
        encoder = OnnxEncoder(checkpoint, threads)
    else:
        from .torch_backend import TorchEncoder

        encoder = TorchEncoder(checkpoint, device, threads)
    tokens = model_tokens(checkpoint.tokenizer_file)
    limit = input_limit(checkpoint) - tokens.special_count
    return Embedder(encoder, tokens, limit, prefixes(models, checkpoint))


@once_per_process
def _reranker(models: Models, device: str, threads: int) -> Reranker:
    if models.reranker_endpoint:
        from .remote.rerank import RemoteScorer

        return Reranker(RemoteScorer(models.reranker, models.reranker_endpoint))
    if models.reranker.startswith(SCHEME):
        scorer = make_custom(models.reranker, "score")
        return Reranker(scorer, getattr(scorer, "batch_requests", 1))
    checkpoint = find_checkpoint(models.reranker)
    if _uses_onnx(models, checkpoint, "score", device):
        return Reranker(OnnxScorer(checkpoint, threads))
    from .torch_backend import TorchScorer

    batch_requests = 1 if device == "cpu" else GPU_BATCH_REQUESTS
    return Reranker(TorchScorer(checkpoint, device, threads), batch_requests)


@once_per_process
def _llm(models: Models) -> Llm:
    if models.llm is None or models.llm_endpoint is None:
        raise InvalidInput("models.llm needs models.llm_endpoint, with its api and url")
    from .remote.llm import remote_llm

    return remote_llm(models.llm, models.llm_endpoint)


def _uses_onnx(models: Models, checkpoint: Checkpoint, task: Task, device: str) -> bool:
    """Whether our graph runs this model. If not, torch must be there to do it."""
    if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", device):
        raise InvalidInput(f"unknown device {device!r}: choose cpu, cuda, cuda:N or mps")
    check_task(checkpoint, task)
    if models.backend == "torch":
        obstacle: str | None = "models.backend is torch"
    else:
        obstacle = onnx_obstacle(checkpoint, task) if device == "cpu" else f"the device is {device}"
    if obstacle is None:
        return True
    problem = f"model {checkpoint.name!r} needs torch, because {obstacle}"
    if models.backend == "onnx":
        raise InvalidInput(f"{problem}. Set models.backend to auto.")
    if importlib.util.find_spec("sentence_transformers") is None:
        raise Unavailable(f"{problem}. Install it from the checkout: pip install '.[torch]'")
    return False
