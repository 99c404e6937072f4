"""ModernBERT, as an embedder or a cross-encoder."""

import numpy as np

from ..conventions import LONGEST_INPUT
from .layers import Layers
from .local_attention import LocalAttention

_GLOBAL, _LOCAL = "full_attention", "sliding_attention"


def embed(net: Layers, pooling: str) -> str:
    states = _Stack(net).encode(first_only=pooling == "cls")
    return states if pooling == "cls" else net.mean(states)


def score(net: Layers) -> str:
    pooled = embed(net, net.config.get("classifier_pooling", "cls"))
    hidden = net.exact(pooled, net.dense("head.dense"))
    active = net.activate(hidden, net.config.get("classifier_activation", "gelu"))
    return net.exact(_norm(net, active, "head.norm"), net.dense("classifier"))


class _Stack:
    def __init__(self, net: Layers) -> None:
        config = net.config
        every = config.get("global_attn_every_n_layers", 3)
        self._net = net
        self._kinds: list[str] = config.get("layer_types") or [
            _LOCAL if layer % every else _GLOBAL for layer in range(config["num_hidden_layers"])
        ]
        self._reach: int = config.get("local_attention", 128) // 2
        self._local = LocalAttention(net, self._reach)
        self._rotations = {kind: _rotation_tables(net, kind) for kind in sorted(set(self._kinds))}

    def encode(self, first_only: bool) -> str:
        net = self._net
        words = net.graph.lookup(net.weights["embeddings.tok_embeddings.weight"], "ids")
        states = _norm(net, words, "embeddings.norm")
        for layer, kept in enumerate(self._tokens_needed(first_only)):
            states = self._attention(states, layer, kept)
            states = _feed_forward(net, states, f"layers.{layer}")
        return _norm(net, states, "final_norm")

    def _tokens_needed(self, first_only: bool) -> list[int | None]:
        """How many leading tokens of each layer's output can affect the result. None is all."""
        needed: list[int | None] = [1 if first_only else None]
        for kind in reversed(self._kinds[1:]):
            after = needed[0]
            needed.insert(0, after + self._reach if after and kind == _LOCAL else None)
        return needed

    def _attention(self, states: str, layer: int, kept: int | None) -> str:
        net, name, kind = self._net, f"layers.{layer}", self._kinds[layer]
        normed = _norm(net, states, f"{name}.attn_norm") if layer else states
        denses = net.dense(f"{name}.attn.Wqkv").split(3)
        query, key, value = net.query_key_value(normed, denses, kept)
        query, key = self._rotate(query, kind), self._rotate(key, kind)
        if kind == _LOCAL:
            mixed = self._local.attend(query, key, value, kept)
        else:
            mixed = net.attend(query, key, value)
        [update] = net.project(mixed, net.dense(f"{name}.attn.Wo"))
        return net.graph.op("Add", net.graph.first_tokens(states, kept), update)

    def _rotate(self, states: str, kind: str) -> str:
        heads = self._net.config["num_attention_heads"]
        tables = self._rotations[kind]
        return self._net.graph.op("ms.RotaryEmbedding", states, [0], *tables, num_heads=heads)


def _rotation_tables(net: Layers, kind: str) -> list[str]:
    config = net.config
    key, default = ("local_rope_theta", 1e4) if kind == _LOCAL else ("global_rope_theta", 16e4)
    stated = (config.get("rope_parameters") or {}).get(kind, {}).get("rope_theta")
    theta = stated or config.get(key) or default
    size = config["hidden_size"] // config["num_attention_heads"]
    angles = np.outer(np.arange(LONGEST_INPUT), theta ** -(np.arange(0, size, 2) / size))
    return [net.graph.value(np.cos(angles)), net.graph.value(np.sin(angles))]


def _feed_forward(net: Layers, states: str, name: str) -> str:
    normed = _norm(net, states, f"{name}.mlp_norm")
    wide, gate = net.project(normed, *net.dense(f"{name}.mlp.Wi").split(2))
    active = net.activate(wide, net.config.get("hidden_activation", "gelu"))
    gated = net.graph.op("Mul", active, gate)
    # A few tokens reach huge values here, and a shared scale would round the others to zero.
    update = net.project_per_token(gated, net.dense(f"{name}.mlp.Wo"))
    return net.graph.op("Add", states, update)


def _norm(net: Layers, states: str, name: str) -> str:
    return net.norm(states, name, net.config.get("norm_eps", 1e-5))
