"""The layers that both architectures are made of, over a checkpoint's weights."""

from typing import Any

import numpy as np

from .builder import Graph
from .quantise import Dense, Profile, per_token_product, smoothed_products


class Layers:
    """Without `profiles`, layers are fp32 and `taps` names the inputs that should be profiled."""

    def __init__(
        self,
        config: dict[str, Any],
        weights: dict[str, np.ndarray],
        profiles: list[Profile] | None = None,
    ) -> None:
        self.graph = Graph()
        self.config = config
        self.weights = weights
        self.taps: list[str] = []
        self._profiles = profiles

    def dense(self, name: str) -> Dense:
        matrix = self.weights[f"{name}.weight"].T
        bias = self.weights.get(f"{name}.bias", np.zeros(matrix.shape[1], np.float32))
        return Dense(matrix, bias)

    def exact(self, states: str, dense: Dense) -> str:
        return self.graph.op("Add", self.graph.op("MatMul", states, dense.matrix), dense.bias)

    def project(self, states: str, *denses: Dense) -> list[str]:
        """Several products of one input, which is quantised once."""
        self.taps.append(states)
        if self._profiles is None:
            return [self.exact(states, dense) for dense in denses]
        profile = self._profiles[len(self.taps) - 1]
        return smoothed_products(self.graph, states, denses, profile)

    def project_per_token(self, states: str, dense: Dense) -> str:
        if self._profiles is None:
            return self.exact(states, dense)
        return per_token_product(self.graph, states, dense)

    def query_key_value(self, states: str, denses: list[Dense], queries: int | None) -> list[str]:
        """Keys and values for every token, and queries for the first `queries` of them."""
        if queries is None:
            return self.project(states, *denses)
        asking = self.graph.first_tokens(states, queries)
        return self.project(asking, denses[0]) + self.project(states, *denses[1:])

    def attend(self, query: str, key: str, value: str, mask: str = "") -> str:
        heads = self.config["num_attention_heads"]
        inputs = filter(None, (query, key, value, mask))
        return self.graph.op("Attention", *inputs, q_num_heads=heads, kv_num_heads=heads)

    def norm(self, states: str, name: str, epsilon: float) -> str:
        # A plain Add before this is several times faster than the fused SkipLayerNormalization.
        learned = [self.weights.get(f"{name}.{part}") for part in ("weight", "bias")]
        present = [part for part in learned if part is not None]
        return self.graph.op("LayerNormalization", states, *present, epsilon=epsilon)

    def activate(self, states: str, activation: str) -> str:
        if activation == "silu":
            return self.graph.op("ms.QuickGelu", states, alpha=1.0)
        if activation == "relu":
            return self.graph.op("Relu", states)
        return self.graph.op("Gelu", states, approximate="none" if activation == "gelu" else "tanh")

    def mean(self, states: str) -> str:
        return self.graph.op("ReduceMean", states, [1])
