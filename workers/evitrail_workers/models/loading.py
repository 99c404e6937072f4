"""Chooses a back end for each model in the settings, and loads it once."""

import importlib.util
import pkgutil
import re
from typing import Any

from evitrail.errors import InvalidInput, Unavailable
from evitrail.model_settings import SCHEME, Endpoint, Models, is_checkpoint
from evitrail_workers.config.cores import usable_cores
from evitrail_workers.text.language import reads_only_english

from . import watchdog
from .cache import once_per_process
from .checkpoint import Checkpoint, find_checkpoint, split_revision
from .conventions import Task, check_task, input_limit, onnx_obstacle
from .embedder import Embedder
from .onnx_backend import OnnxEncoder, OnnxScorer
from .prefixes import prefixes
from .protocols import Llm
from .reranker import Reranker
from .tokens import ModelTokens, load_tokens, model_tokens

GPU_BATCH_REQUESTS = 32
_CUSTOM_MAX_TOKENS = 8192
# A worker may meet a new generation, and so have to fetch its embedder, in the middle of an entry.
_LOAD_SECONDS = 600


def load_embedder(
    models: Models, *, device: str = "cpu", threads: int | None = None, patient: bool = False
) -> Embedder:
    """A `patient` embedder waits out its endpoint's rate limits."""
    if models.embedder_endpoint:
        return _remote_embedder(models, models.embedder_endpoint, patient)
    if models.embedder_dimensions:
        raise InvalidInput("models.embedder_dimensions needs models.embedder_endpoint")
    if models.embedder.startswith(SCHEME):
        return _custom_embedder(models)
    return _local_embedder(models, device, threads or usable_cores())


def load_reranker(models: Models, *, device: str = "cpu", threads: int | None = None) -> Reranker:
    return _reranker(models, device, threads or usable_cores())


@once_per_process
def load_llm(models: Models) -> Llm | None:
    if models.llm is None:
        return None
    if models.llm_endpoint is None:
        raise InvalidInput("models.llm needs models.llm_endpoint, with its api and url")
    from .remote.llm import RemoteLlm

    return RemoteLlm(models.llm, models.llm_endpoint, models.llm_max_tokens)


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
def _remote_embedder(models: Models, endpoint: Endpoint, patient: bool) -> Embedder:
    from .remote.embeddings import SPECIAL_TOKENS, RemoteEncoder

    encoder = RemoteEncoder(models.embedder, endpoint, models.embedder_dimensions, patient=patient)
    limit = endpoint.max_tokens - SPECIAL_TOKENS
    tokens = load_tokens(models.tokenizer)
    return Embedder(encoder, tokens, limit, prefixes(models), encoder.embed_queries)


@once_per_process
def _custom_embedder(models: Models) -> Embedder:
    encoder = _make_custom(models.embedder, "dimension", "embed")
    limit = getattr(encoder, "max_tokens", None) or _CUSTOM_MAX_TOKENS
    return Embedder(encoder, load_tokens(models.tokenizer), limit, prefixes(models))


@once_per_process
def _local_embedder(models: Models, device: str, threads: int) -> Embedder:
    watchdog.feed(next_seconds=_LOAD_SECONDS)
    checkpoint = find_checkpoint(models.embedder)
    uses_onnx = _uses_onnx(models, checkpoint, "embed", device)
    if checkpoint.revision:
        tokens = model_tokens(checkpoint.tokenizer_file)
    else:
        _check_unchanged(checkpoint, split_revision(models.embedder)[1])
        # Read again, since the folder may have changed while this process ran.
        tokens = ModelTokens(checkpoint.tokenizer_file)
    limit = input_limit(checkpoint) - tokens.special_count
    if uses_onnx:
        return Embedder(OnnxEncoder(checkpoint, tokens, threads), tokens, limit, prefixes(models))
    from .torch_backend import TorchEncoder

    encoder = TorchEncoder(checkpoint, tokens, device, threads)
    return Embedder(encoder, tokens, limit, prefixes(models), encoder.embed_queries)


def _check_unchanged(folder: Checkpoint, digest: str | None) -> None:
    if digest not in (None, folder.fingerprint()):
        raise Unavailable(
            f"the model in {folder.name} has changed since the corpus was embedded. "
            "Put its files back, or run `evitrail reindex`"
        )


@once_per_process
def _reranker(models: Models, device: str, threads: int) -> Reranker:
    if models.reranker_endpoint:
        from .remote.rerank import RemoteScorer

        return Reranker(RemoteScorer(models.reranker, models.reranker_endpoint))
    if models.reranker.startswith(SCHEME):
        scorer = _make_custom(models.reranker, "score")
        return Reranker(scorer, getattr(scorer, "batch_requests", 1))
    checkpoint = find_checkpoint(models.reranker)
    uses_onnx = _uses_onnx(models, checkpoint, "score", device)
    folds = reads_only_english(load_tokens(models.reranker).count)
    if uses_onnx:
        return Reranker(OnnxScorer(checkpoint, threads), folds=folds)
    from .torch_backend import TorchScorer

    batch_requests = 1 if device == "cpu" else GPU_BATCH_REQUESTS
    return Reranker(TorchScorer(checkpoint, device, threads), batch_requests, folds=folds)


def _make_custom(name: str, *needs: str) -> Any:
    """A user's own model, named `python:module:factory`, with the attributes in `needs`."""
    try:
        factory = pkgutil.resolve_name(name.removeprefix(SCHEME))
    except (ImportError, AttributeError, ValueError) as error:
        raise InvalidInput(
            f"can't import the model {name!r}: {error}. "
            "Write python:package.module:factory, with the package installed or on PYTHONPATH."
        ) from error
    if not callable(factory):
        raise InvalidInput(f"the model {name!r} must name a function or a class")
    model = factory()
    if lacking := [need for need in needs if not hasattr(model, need)]:
        raise InvalidInput(f"the model that {name!r} returns has no {' and no '.join(lacking)}")
    return model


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
