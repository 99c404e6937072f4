"""Sorted keys and inverted lists as flat arrays, so that a snapshot can be mapped, not loaded."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]


class Sliceable(Protocol):
    """An array, or one that is left on disk."""

    def __getitem__(self, span: slice, /) -> Array: ...


class SortedKeys:
    """Byte strings in ascending order."""

    def __init__(self, arrays: Arrays, name: str) -> None:
        self._bytes = memoryview(arrays[f"{name}.bytes"].data)
        self._starts = memoryview(arrays[f"{name}.starts"].data)
        self._count = len(self._starts) - 1

    @staticmethod
    def arrays(keys: Sequence[bytes], name: str) -> Arrays:
        starts = offsets(np.fromiter(map(len, keys), np.int64, len(keys)))
        return {
            f"{name}.bytes": np.frombuffer(b"".join(keys), np.uint8),
            f"{name}.starts": narrowest(starts),
        }

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, at: int) -> bytes:
        return self._bytes[self._starts[at] : self._starts[at + 1]].tobytes()

    def texts(self, places: Array) -> list[str]:
        starts = np.asarray(self._starts)
        spans = map(slice, starts[places].tolist(), starts[places + 1].tolist())
        return [str(self._bytes[span], "utf-8") for span in spans]

    def find(self, key: bytes) -> int | None:
        at = bisect_left(self, key)
        return at if at < self._count and self[at] == key else None


class Postings(NamedTuple):
    """For key `k`, `rows[offsets[k]:offsets[k + 1]]` hold it, `counts` times each."""

    offsets: Array
    rows: Array
    counts: Array

    @classmethod
    def of(cls, arrays: Arrays, name: str) -> "Postings":
        return cls(*(arrays[f"{name}.{field}"] for field in cls._fields))

    def arrays(self, name: str) -> Arrays:
        return {f"{name}.{field}": values for field, values in self._asdict().items()}


class Inverter:
    """Collects each row's keys in turn, and inverts them with one sort."""

    def __init__(self) -> None:
        self._numbers: dict[Any, int] = defaultdict(count().__next__)
        self._occurrences = array("i")
        self._lengths = array("i")

    @property
    def rows(self) -> int:
        return len(self._lengths)

    def add_row(self, keys: Iterable[str] | Iterable[bytes]) -> None:
        before = len(self._occurrences)
        self._occurrences.fromlist(list(map(self._numbers.__getitem__, keys)))
        self._lengths.append(len(self._occurrences) - before)

    def keys(self) -> list[Any]:
        return sorted(self._numbers)

    def occurrences(self, keys: list[Any], rows: Array) -> tuple[Array, Array]:
        """Where each key's begin, and the row of each, key after key."""
        places = np.empty(len(keys), np.int64)
        places[[self._numbers[key] for key in keys]] = np.arange(len(keys)) << 32
        pairs = places[np.frombuffer(self._occurrences, np.int32)]
        pairs |= np.repeat(rows.astype(np.int32), np.frombuffer(self._lengths, np.int32))
        pairs.sort()
        return np.searchsorted(pairs, np.arange(len(keys) + 1) << 32), pairs.astype(np.int32)

    def postings(self, keys: list[Any], rows: Array) -> Postings:
        bounds, rows = self.occurrences(keys, rows)
        starts = run_starts(rows, bounds)
        counts = narrowest(np.diff(starts))
        return Postings(narrowest(np.searchsorted(starts, bounds)), rows[starts[:-1]], counts)


def offsets(lengths: Array) -> Array:
    return np.concatenate(([0], np.cumsum(lengths, dtype=np.int64)))


def run_starts(values: Array, bounds: Array) -> Array:
    """Where each run of equal values starts, and where the last one ends.

    No run goes across any of `bounds`, which has both ends.
    """
    is_start = np.empty(len(values) + 1, bool)
    np.not_equal(values[1:], values[:-1], out=is_start[1:-1])
    is_start[bounds] = True
    return np.flatnonzero(is_start)


def distinct(ascending: Array) -> Array:
    return ascending[run_starts(ascending, np.array([0, len(ascending)]))[:-1]]


def ranges(starts: Array, ends: Array) -> Array:
    """Every number from each start up to its end."""
    sizes = ends - starts
    return np.repeat(starts - offsets(sizes)[:-1], sizes) + np.arange(sizes.sum())


def narrowest(counts: Array) -> Array:
    """In the smallest unsigned type that holds them. Widen them before any arithmetic."""
    return counts.astype(np.min_scalar_type(int(counts.max(initial=0))))
