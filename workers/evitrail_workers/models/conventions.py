"""What a checkpoint's configuration says about how to use it."""

import re
from typing import Any, Literal

from evitrail.errors import InvalidInput
from evitrail.model_settings import Models

from .checkpoint import Checkpoint

Task = Literal["embed", "score"]

# Attention costs the square of the length, and one vector says little about a longer text.
LONGEST_INPUT = 1024
ACTIVATIONS = ("gelu", "gelu_new", "gelu_pytorch_tanh", "relu", "silu")
# These were trained with prefixes that their configuration doesn't state.
_E5_NAME = re.compile(r"(^|[/\\-])e5-(small|base|large)(?!.*instruct)", re.IGNORECASE)
_POOLING_FLAGS = {"pooling_mode_cls_token": "cls", "pooling_mode_mean_tokens": "mean"}


def prefixes(models: Models, checkpoint: Checkpoint | None) -> tuple[str, str]:
    """The query and passage prefixes: from the settings, else the model's own, else by its name."""
    config = checkpoint.read("config_sentence_transformers.json") if checkpoint else {}
    prompts = config.get("prompts") or {}
    query, passage = ("query: ", "passage: ") if _E5_NAME.search(models.embedder) else ("", "")
    default = prompts.get(config.get("default_prompt_name"))
    query = prompts.get("query") or default or query
    stated = (prompts.get(key) for key in ("document", "passage", "corpus"))
    passage = next(filter(None, stated), default or passage)
    return (
        query if models.query_prefix is None else models.query_prefix,
        passage if models.passage_prefix is None else models.passage_prefix,
    )


def input_limit(checkpoint: Checkpoint) -> int:
    """The most tokens in one input, special tokens included."""
    trained = checkpoint.read("sentence_bert_config.json").get("max_seq_length")
    stated = trained or checkpoint.read("tokenizer_config.json").get("model_max_length")
    positions = checkpoint.read("config.json").get("max_position_embeddings")
    return int(min(filter(None, (stated, positions, LONGEST_INPUT))))


def pooling(checkpoint: Checkpoint) -> str:
    """The pooling mode, from either config format. Several modes are joined by "+"."""
    config = _pooling_config(checkpoint)
    flags = [key for key, on in config.items() if key.startswith("pooling_mode_") and on]
    modes = config.get("pooling_mode") or [_POOLING_FLAGS.get(key, key) for key in flags] or "mean"
    return modes if isinstance(modes, str) else "+".join(modes)


def check_task(checkpoint: Checkpoint, task: Task) -> None:
    """Refuse a model that would load and then give meaningless numbers."""
    config, modules = checkpoint.read("config.json"), _modules(checkpoint)
    if not config and not modules:
        raise InvalidInput(f"model {checkpoint.name!r} has no config.json")
    architecture = "".join(config.get("architectures") or [])
    classifies = architecture.endswith("ForSequenceClassification")
    stated = checkpoint.read("config_sentence_transformers.json").get("model_type")
    if task == "embed" and (stated == "CrossEncoder" or (classifies and not modules)):
        raise InvalidInput(f"{checkpoint.name!r} is a cross-encoder: set it as models.reranker")
    one_score = classifies and len(config.get("id2label", "01")) == 1
    if task == "score" and not (one_score or stated == "CrossEncoder"):
        raise InvalidInput(
            f"models.reranker must be a cross-encoder with one output, and {checkpoint.name!r} "
            "is not. Try cross-encoder/ms-marco-MiniLM-L6-v2."
        )


def onnx_obstacle(checkpoint: Checkpoint, task: Task) -> str | None:
    """Why our graphs can't run this model, if they can't."""
    config = checkpoint.read("config.json")
    kind = config.get("model_type")
    activation = config.get("hidden_activation", config.get("hidden_act", "gelu"))
    positions = config.get("position_embedding_type", "absolute") if kind == "bert" else "absolute"
    ropes = {rope.get("rope_type") for rope in _rope_settings(config)} - {"default", None}
    known = {"Transformer", "Pooling", "Normalize"} if task == "embed" else {"Transformer"}
    extra = sorted(_modules(checkpoint).keys() - known)
    obstacles = {
        f"its architecture is {kind}": kind not in ("bert", "modernbert"),
        "it brings its own code": "auto_map" in config,
        "it has no model.safetensors": not checkpoint.has_safetensors,
        f"its activation is {activation}": activation not in ACTIVATIONS,
        "its position encoding is unusual": positions != "absolute" or bool(ropes),
        f"it has the modules {extra}": bool(extra),
        f"its pooling is {pooling(checkpoint)}": pooling(checkpoint) not in ("cls", "mean"),
        "it pools without its prefix": not _pooling_config(checkpoint).get("include_prompt", True),
    }
    return next((reason for reason, holds in obstacles.items() if holds), None)


def _rope_settings(config: dict[str, Any]) -> list[dict[str, Any]]:
    if config.get("model_type") != "modernbert":
        return []
    return [config.get("rope_scaling") or {}, *(config.get("rope_parameters") or {}).values()]


def _modules(checkpoint: Checkpoint) -> dict[str, str]:
    """The folder of each sentence-transformers module, by class name."""
    return {m["type"].rpartition(".")[2]: m["path"] for m in checkpoint.read("modules.json")}


def _pooling_config(checkpoint: Checkpoint) -> dict[str, Any]:
    folder = _modules(checkpoint).get("Pooling")
    return checkpoint.read(f"{folder}/config.json") if folder else {}
