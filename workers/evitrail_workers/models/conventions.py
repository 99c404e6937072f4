"""What a checkpoint's configuration says about how to use it."""

from typing import Any, Literal, NamedTuple

from evitrail.errors import InvalidInput
from evitrail.model_settings import DEFAULT_RERANKER

from .checkpoint import Checkpoint

Task = Literal["embed", "score"]

# Attention costs the square of the length, and one vector says little about a longer text.
LONGEST_INPUT = 1024
ACTIVATIONS = ("gelu", "gelu_new", "gelu_pytorch_tanh", "relu", "silu")
_POOLING_FLAGS = {"pooling_mode_cls_token": "cls", "pooling_mode_mean_tokens": "mean"}
# What a Dense module may apply, and the ONNX operator for it.
_HEAD_ACTIVATIONS = {
    "torch.nn.modules.activation.GELU": "Gelu",
    "torch.nn.modules.activation.ReLU": "Relu",
    "torch.nn.modules.activation.Tanh": "Tanh",
    "torch.nn.modules.linear.Identity": "Identity",
}
_POOLED = "sentence_embedding"


class HeadModule(NamedTuple):
    folder: str
    # A Dense module's ONNX operator, or None for a LayerNorm.
    activation: str | None


def input_limit(checkpoint: Checkpoint) -> int:
    """The most tokens in one input, special tokens included."""
    module = checkpoint.text_module
    trained = checkpoint.read(f"{module}/sentence_bert_config.json").get("max_seq_length")
    stated = trained or checkpoint.read(f"{module}/tokenizer_config.json").get("model_max_length")
    positions = checkpoint.read(f"{module}/config.json").get("max_position_embeddings")
    return int(min(filter(None, (stated, positions, LONGEST_INPUT))))


def pooling(checkpoint: Checkpoint) -> str:
    """The pooling mode, from either config format. Several modes are joined by "+"."""
    config = _pooling_config(checkpoint)
    flags = [key for key, on in config.items() if key.startswith("pooling_mode_") and on]
    modes = config.get("pooling_mode") or [_POOLING_FLAGS.get(key, key) for key in flags] or "mean"
    return modes if isinstance(modes, str) else "+".join(modes)


def check_task(checkpoint: Checkpoint, task: Task) -> None:
    """Refuse a model that would load and then give meaningless numbers."""
    name, config, modules = checkpoint.name, checkpoint.read("config.json"), _modules(checkpoint)
    if not config and not modules:
        raise InvalidInput(f"model {name!r} has no config.json")
    stated = checkpoint.read("config_sentence_transformers.json").get("model_type")
    if task == "embed" and (stated == "CrossEncoder" or (_classifies(config) and not modules)):
        raise InvalidInput(f"{name!r} is a cross-encoder: set it as models.reranker")
    if pooling(checkpoint) == "mean" and _pooling_config(checkpoint).get("include_prompt") is False:
        raise InvalidInput(
            f"model {name!r} leaves its prefix out of the pooling, which Evitrail can't do. "
            "Serve it behind an endpoint, or choose another model."
        )
    one_score = len(config.get("id2label", "01")) == 1
    if task == "score" and not (one_score if _classifies(config) else stated == "CrossEncoder"):
        raise InvalidInput(
            f"models.reranker must be a cross-encoder with one output, and {name!r} is not. "
            f"Try {DEFAULT_RERANKER}."
        )


def is_plain_classifier(checkpoint: Checkpoint) -> bool:
    """Whether a pair's score is simply the transformer's logit for the two texts."""
    is_bare = len(_modules(checkpoint)) <= 1 and not _has_prompt(checkpoint)
    return is_bare and _classifies(checkpoint.read("config.json"))


def modular_head(checkpoint: Checkpoint) -> list[HeadModule]:
    """The modules that turn a pooled pair into its score, in order. Empty for any other head."""
    modules = _module_list(checkpoint)
    if modules[:1] != [("Transformer", "")] or [kind for kind, _ in modules[1:2]] != ["Pooling"]:
        return []
    head = []
    output = _POOLED
    for kind, folder in modules[2:]:
        config = checkpoint.read(f"{folder}/config.json")
        activation = _HEAD_ACTIVATIONS.get(config.get("activation_function"))
        is_known = kind == "LayerNorm" or (kind == "Dense" and activation)
        is_in_line = output == config.get("module_input_name", _POOLED)
        if not is_known or not is_in_line or config.get("use_residual"):
            return []
        head.append(HeadModule(folder, activation))
        output = config.get("module_output_name") or output
    return head if output == "scores" and not _has_prompt(checkpoint) else []


def has_routes(checkpoint: Checkpoint) -> bool:
    """Whether queries and documents may pass through different layers."""
    return not _modules(checkpoint).keys().isdisjoint(("Router", "Asym"))


def onnx_obstacle(checkpoint: Checkpoint, task: Task) -> str | None:
    """Why our graphs can't run this model, if they can't."""
    config = checkpoint.read("config.json")
    kind = config.get("model_type")
    activation = config.get("hidden_activation", config.get("hidden_act", "gelu"))
    positions = config.get("position_embedding_type", "absolute") if kind == "bert" else "absolute"
    ropes = {rope.get("rope_type") for rope in _rope_settings(config)} - {"default", None}
    has_head = task == "score" and bool(modular_head(checkpoint))
    extra = sorted(_modules(checkpoint).keys() - {"Transformer", "Pooling", "Normalize"})
    obstacles = {
        f"its architecture is {kind}": kind not in ("bert", "modernbert"),
        "it brings its own code": "auto_map" in config,
        "it has no model.safetensors": not checkpoint.has_safetensors,
        f"its activation is {activation}": activation not in ACTIVATIONS,
        "its position encoding is unusual": positions != "absolute" or bool(ropes),
        f"it has the modules {extra}": bool(extra) and not has_head,
        f"its pooling is {pooling(checkpoint)}": pooling(checkpoint) not in ("cls", "mean"),
        "it has a prompt or a head of its own": task == "score"
        and not (has_head or is_plain_classifier(checkpoint)),
    }
    return next((reason for reason, holds in obstacles.items() if holds), None)


def _classifies(config: dict[str, Any]) -> bool:
    return "".join(config.get("architectures") or []).endswith("ForSequenceClassification")


def _has_prompt(checkpoint: Checkpoint) -> bool:
    prompted = checkpoint.read("config_sentence_transformers.json").get("default_prompt_name")
    inputs = checkpoint.read("sentence_bert_config.json").get("modality_config") or {}
    return bool(prompted) or "message" in inputs


def _rope_settings(config: dict[str, Any]) -> list[dict[str, Any]]:
    if config.get("model_type") != "modernbert":
        return []
    return [config.get("rope_scaling") or {}, *(config.get("rope_parameters") or {}).values()]


def _modules(checkpoint: Checkpoint) -> dict[str, str]:
    """The folder of each sentence-transformers module, by class name."""
    return dict(_module_list(checkpoint))


def _module_list(checkpoint: Checkpoint) -> list[tuple[str, str]]:
    return [(m["type"].rpartition(".")[2], m["path"]) for m in checkpoint.read("modules.json")]


def _pooling_config(checkpoint: Checkpoint) -> dict[str, Any]:
    folder = _modules(checkpoint).get("Pooling")
    return checkpoint.read(f"{folder}/config.json") if folder else {}
