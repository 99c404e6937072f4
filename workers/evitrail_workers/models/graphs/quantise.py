"""int8 matrix products that stay close to fp32, on every CPU."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .builder import Graph

# How much of a channel's excess moves from the activations into the weights.
_SMOOTHING_STRENGTH = 0.75


class Dense(NamedTuple):
    matrix: np.ndarray  # [inputs, outputs]
    bias: np.ndarray

    def split(self, parts: int) -> list["Dense"]:
        return list(map(Dense, np.hsplit(self.matrix, parts), np.split(self.bias, parts)))


class Profile(NamedTuple):
    """What a layer's input looks like on sample text, channel by channel."""

    mean: np.ndarray
    magnitude: np.ndarray


def profile_of(rows: np.ndarray) -> Profile:
    return Profile(rows.mean(axis=0), np.sqrt(np.square(rows).mean(axis=0)))


def smoothed_products(
    graph: Graph, states: str, denses: Sequence[Dense], profile: Profile
) -> list[str]:
    """For input with large channels: shrink those, and grow their weights to match."""
    factors = _smoothing_factors(profile, np.hstack([dense.matrix for dense in denses]))
    levels, step, zero = graph.ops("DynamicQuantizeLinear", 3, graph.op("Mul", states, 1 / factors))
    products = []
    for dense in denses:
        smoothed = dense.matrix * factors[:, None]
        weights, steps = quantise_columns(smoothed)
        # The bias gives back what rounding the weights loses on an average input.
        bias = dense.bias + (profile.mean / factors) @ (smoothed - weights * steps)
        inputs = (levels, weights, step, steps, zero, "", bias)
        products.append(graph.op("ms.MatMulIntegerToFloat", *inputs))
    return products


def per_token_product(graph: Graph, states: str, dense: Dense) -> str:
    """For input with large tokens: give each token its own scale."""
    op = graph.op
    lowest, highest = op("ReduceMin", states, [-1]), op("ReduceMax", states, [-1])
    peaks = op("Max", op("Neg", lowest), highest, 1e-9)
    levelled = op("Mul", states, op("Reciprocal", peaks))
    product = op("ms.DynamicQuantizeMatMul", levelled, *quantise_columns(dense.matrix))
    restored = op("Mul", product, peaks)
    return op("Add", restored, dense.bias) if dense.bias.any() else restored


def quantise_columns(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """int8 weights and each column's step.

    Without VNNI, x86 adds the products of two neighbouring rows in 16 bits, which saturates unless
    their weights sum to at most 128. Bounding that sum keeps more precision than 7-bit weights.
    """
    even = np.pad(matrix, ((0, len(matrix) % 2), (0, 0)))
    widest = np.maximum(np.abs(matrix).max(axis=0), np.abs(even[::2] + even[1::2]).max(axis=0))
    steps = np.maximum(widest, 1e-20).astype(np.float32) / 127
    return np.rint(matrix / steps).astype(np.int8), steps


def _smoothing_factors(profile: Profile, matrix: np.ndarray) -> np.ndarray:
    activations, weights = _floored(profile.magnitude), _floored(np.abs(matrix).max(axis=1))
    return activations**_SMOOTHING_STRENGTH / weights ** (1 - _SMOOTHING_STRENGTH)


def _floored(sizes: np.ndarray) -> np.ndarray:
    """A channel that is silent on the samples may not be on other text."""
    return np.maximum(sizes, 0.1 * np.median(sizes) + 1e-9)
