"""Models for `python:` names."""

from collections.abc import Sequence

import numpy as np


class Letters:
    """Counts each text's a, b and c, and records what it was given."""

    dimension = 3
    max_tokens = 40

    def __init__(self) -> None:
        self.seen: list[str] = []

    def embed(self, texts: Sequence[str]) -> list[list[int]]:
        self.seen += texts
        return [[text.count(letter) for letter in "abc"] for text in texts]


class Lengths:
    def score(self, pairs: Sequence[tuple[str, str]]) -> list[int]:
        return [len(passage) for _, passage in pairs]


class Broken:
    dimension = 3

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        return np.full((len(texts), 3), np.nan) if texts[0] == "nan" else np.ones((len(texts), 2))

    def score(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        return [1.0]
