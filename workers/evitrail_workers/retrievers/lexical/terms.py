"""Finds a term's column through its hash, so that the terms themselves can stay on disk."""

import zlib
from bisect import bisect_left
from collections.abc import Mapping, Sequence

import numpy as np

from evitrail_workers.store.postings import Array, Arrays, Sliceable, SortedKeys, narrowest


def term_hashes(terms: Sequence[str]) -> Array:
    return np.fromiter(map(zlib.crc32, map(str.encode, terms)), np.uint32, len(terms))


def term_arrays(terms: Sequence[str]) -> Arrays:
    hashes = term_hashes(terms)
    columns = np.argsort(hashes, kind="stable")
    return {
        **SortedKeys.arrays([term.encode() for term in terms], "terms"),
        "terms.hashes": hashes[columns],
        "terms.columns": narrowest(columns),
    }


class Terms:
    def __init__(self, arrays: Arrays, lists: Mapping[str, Sliceable]) -> None:
        """`lists` are the same arrays, either mapped or left on disk."""
        self._hashes = memoryview(arrays["terms.hashes"].data)
        self._lists = lists

    def column(self, term: str) -> int | None:
        wanted = term.encode()
        hashed = zlib.crc32(wanted)
        at = bisect_left(self._hashes, hashed)
        while at < len(self._hashes) and self._hashes[at] == hashed:
            [column] = self._lists["terms.columns"][at : at + 1].tolist()
            start, end = self._lists["terms.starts"][column : column + 2].tolist()
            if self._lists["terms.bytes"][start:end].tobytes() == wanted:
                return column
            at += 1
        return None
