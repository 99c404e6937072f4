"""int8 matrix products that stay close to fp32, on every CPU."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .builder import Graph

X = os.environ.get("QX", "").split(",")
ALPHA = float(os.environ.get("QA", 0.5))


class Dense(NamedTuple):
    matrix: np.ndarray  # [inputs, outputs]
    bias: np.ndarray

    def split(self, parts: int) -> list["Dense"]:
        return list(map(Dense, np.hsplit(self.matrix, parts), np.split(self.bias, parts)))


class Profile(NamedTuple):
    """What a layer's input looks like on sample text, channel by channel."""

    mean: np.ndarray
    peak: np.ndarray


def profile_of(rows: np.ndarray) -> Profile:
    if "rel" in X and rows.shape[1] > 1000:
        return Profile(
            rows.mean(axis=0), np.sqrt(np.square(rows / np.abs(rows).max(1, keepdims=True)).mean(0))
        )
    if "rms" in X:
        return Profile(rows.mean(axis=0), np.sqrt(np.square(rows).mean(0)))
    return Profile(rows.mean(axis=0), np.abs(rows).max(axis=0))


def int8_products(
    graph: Graph, states: str, denses: Sequence[Dense], profile: Profile, per_token: bool
) -> list[str]:
    per_token = (per_token and "notok" not in X) or "alltok" in X
    smoothing = np.ones_like(profile.peak)
    wide = len(smoothing) > 1000
    if "nosmooth" not in X and not (wide and "nowide" in X) and not (not wide and "nonarrow" in X):
        smoothing = _smoothing(profile.peak, np.hstack([dense.matrix for dense in denses]))
        states = graph.op("Mul", states, 1 / smoothing)
    if per_token:
        peaks = graph.op(
            "Max",
            graph.op("ReduceMax", states, [-1]),
            graph.op("Neg", graph.op("ReduceMin", states, [-1])),
            1e-9,
        )
        states = graph.op("Mul", states, graph.op("Reciprocal", peaks))
    levels, step, zero = graph.ops("DynamicQuantizeLinear", 3, states)
    products = []
    for dense in denses:
        smoothed = dense.matrix * smoothing[:, None]
        weights, steps = quantise_columns(smoothed)
        bias = dense.bias
        if "nobias" not in X and not per_token:
            bias = bias + (profile.mean / smoothing) @ (smoothed - weights * steps)
        inputs = (levels, weights, step, steps, zero)
        if per_token:
            product = graph.op("Mul", graph.op("ms.MatMulIntegerToFloat", *inputs), peaks)
            products.append(graph.op("Add", product, bias) if bias.any() else product)
        else:
            products.append(graph.op("ms.MatMulIntegerToFloat", *inputs, "", bias))
    return products


def _smoothing(peaks: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    weight_peaks = np.abs(matrix).max(axis=1)
    floored = [np.maximum(each, 0.1 * np.median(each) + 1e-9) for each in (peaks, weight_peaks)]
    return floored[0] ** ALPHA / floored[1] ** (1 - ALPHA)


def quantise_columns(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """int8 weights and each column's step.

    Without VNNI, x86 adds the products of two neighbouring rows in 16 bits, which saturates unless
    their weights sum to at most 128. Bounding that sum keeps more precision than 7-bit weights.
    """
    even = np.pad(matrix, ((0, len(matrix) % 2), (0, 0)))
    widest = np.maximum(np.abs(matrix).max(axis=0), np.abs(even[::2] + even[1::2]).max(axis=0))
    steps = np.maximum(widest, 1e-20).astype(np.float32) / 127
    return np.rint(matrix / steps).astype(np.int8), steps
