"""Unit vectors at one byte an axis. Their products are integers, and so alike on any hardware."""

import hashlib
import math
from functools import cache
from typing import NamedTuple

import numkong
import numpy as np

from evitrail_workers.store.postings import Array, Arrays

_BATCH = 2_000
_WIDEST_BLOCK = 128


class Codes(NamedTuple):
    """Vector `n`, rotated, is about `values[n] * steps[n]`."""

    values: Array
    steps: Array

    @classmethod
    def quantised(cls, vectors: Array) -> "Codes":
        codes = cls(np.empty(vectors.shape, np.int8), np.empty(len(vectors), np.float32))
        for start in range(0, len(vectors), _BATCH):
            batch = slice(start, start + _BATCH)
            wide = _rotated(vectors[batch])
            codes.steps[batch] = np.abs(wide).max(axis=1).clip(min=1e-9) / 127
            codes.values[batch] = np.rint(wide / codes.steps[batch, None])
        return codes

    @classmethod
    def of(cls, arrays: Arrays, name: str) -> "Codes":
        return cls(arrays[f"{name}.values"], arrays[f"{name}.steps"])

    def arrays(self, name: str) -> Arrays:
        return {f"{name}.values": self.values, f"{name}.steps": self.steps}

    def cosines(self, places: Array, query: "Codes") -> Array:
        return self.scaled(dots_at(self.values, places, query.values), places, query)

    def scaled(self, products: Array, places: Array, query: "Codes") -> Array:
        return products * self.steps[places] * float(query.steps[0])

    def deviations(self, places: Array, query: "Codes") -> Array:
        """The standard deviation of each cosine's error, from rounding both vectors."""
        return np.hypot(self.steps[places], query.steps[0]) / 12**0.5


def dots(vectors: Array, query: Array) -> Array:
    """`query` is a matrix of one row."""
    return np.asarray(numkong.dot(vectors, query)).reshape(-1) if len(vectors) else np.empty(0)


def dots_at(vectors: Array, places: Array, query: Array) -> Array:
    # Copying a row out costs about as much as scoring three in place.
    if len(places) * 3 > len(vectors):
        return dots(vectors, query)[places]
    return dots(vectors[places], query)


def _rotated(vectors: Array) -> Array:
    """Spreads each axis over many. Models have a few huge ones, which would coarsen every step.

    Signed sums of half-precision values are exact in double, whatever the batch and the hardware.
    """
    signs, hadamard = _rotation(vectors.shape[1])
    blocks = (vectors * signs).reshape(-1, len(hadamard))
    return (blocks @ hadamard).reshape(vectors.shape) / math.sqrt(len(hadamard))


@cache
def _rotation(dimension: int) -> tuple[Array, Array]:
    """Fixed random signs, and the Hadamard matrix of the widest block that divides a vector."""
    noise = np.frombuffer(hashlib.shake_128().digest(dimension), np.uint8)
    axes = np.arange(math.gcd(dimension, _WIDEST_BLOCK))
    return (-1.0) ** noise, (-1.0) ** np.bitwise_count(axes[:, None] & axes)
