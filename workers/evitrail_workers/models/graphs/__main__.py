"""Prepares one model: `python -m ...graphs SETTINGS_FOLDER TASK OUTPUT_FOLDER WEIGHTS_FILE...`.

The first file is the transformer's, and any others are those of its modular head.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from safetensors.numpy import load_file

from ..checkpoint import Checkpoint
from ..conventions import modular_head, pooling
from ..onnx_backend import GRAPH_FILE, open_session, session_options
from ..tokens import truncating_tokenizer
from . import bert, head, modernbert
from .layers import Layers
from .quantise import Profile, profile_of
from .samples import SAMPLES


def prepare(checkpoint: Checkpoint, weights_files: list[str], task: str, folder: Path) -> None:
    """Run the model in fp32 to profile each layer's input, then write it in int8."""
    config = checkpoint.read("config.json")
    weights = _read_weights(weights_files[0])
    for module, file in zip(modular_head(checkpoint), weights_files[1:], strict=True):
        weights |= {f"{module.folder}.{name}": each for name, each in _read_weights(file).items()}
    exact = Layers(config, weights)
    _write_layers(exact, checkpoint, task)
    quantised = Layers(config, weights, _profile(exact, checkpoint, task))
    output = _write_layers(quantised, checkpoint, task)
    _save(quantised.graph.model([output]), folder)


def _read_weights(file: str) -> dict[str, np.ndarray]:
    """fp32 arrays under current names. Importing onnx is what teaches numpy bfloat16."""
    weights = {}
    for name, tensor in load_file(file).items():
        bare = name.removeprefix("bert.").removeprefix("model.")
        current = bare.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")
        weights[current] = tensor.astype(np.float32, copy=False)
    return weights


def _write_layers(net: Layers, checkpoint: Checkpoint, task: str) -> str:
    family = bert if net.config["model_type"] == "bert" else modernbert
    if task == "embed":
        return family.embed(net, pooling(checkpoint))
    if modules := modular_head(checkpoint):
        return head.score(net, family.embed(net, pooling(checkpoint)), modules)
    return family.score(net)


def _profile(exact: Layers, checkpoint: Checkpoint, task: str) -> list[Profile]:
    tokenizer = truncating_tokenizer(checkpoint)
    inputs = SAMPLES if task == "score" else [text for pair in SAMPLES for text in pair]
    session = open_session(exact.graph.model(exact.taps).SerializeToString())
    runs = [
        session.run(None, {"ids": np.array([each.ids]), "types": np.array([each.type_ids])})
        for each in tokenizer.encode_batch(inputs)
    ]
    return [profile_of(np.concatenate(tap, axis=1)[0]) for tap in zip(*runs, strict=True)]


def _save(model: onnx.ModelProto, folder: Path) -> None:
    """Weights go to a file of their own, ready packed, which replicas map and so share."""
    options = session_options()
    options.optimized_model_filepath = str(folder / GRAPH_FILE)
    for key, value in {
        "optimized_model_external_initializers_file_name": "weights.bin",
        "optimized_model_external_initializers_min_size_in_bytes": "16384",
        "save_external_prepacked_constant_initializers": "1",
    }.items():
        options.add_session_config_entry(f"session.{key}", value)
    open_session(model.SerializeToString(), options)


if __name__ == "__main__":
    settings, task_name, output_folder, *weights_paths = sys.argv[1:]
    local = Checkpoint(settings, Path(settings), revision=None, has_safetensors=True)
    prepare(local, weights_paths, task_name, Path(output_folder))
