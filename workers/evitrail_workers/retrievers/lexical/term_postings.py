"""The rows of each term, at about two bytes for each time that it occurs.

A row is repeated for each occurrence, in place of a count. As in a Roaring bitmap, it keeps only
its low 16 bits. The high bits are kept once for each run of rows that share them.
"""

from collections.abc import Mapping

import numpy as np

from evitrail_workers.store.postings import Array, Arrays, Sliceable, narrowest, run_starts

_LOW_BITS = 16
_FIRST_FEW = 64


def packed(offsets: Array, rows: Array, document_of_row: Array) -> Arrays:
    """Term `k` occurs in `rows[offsets[k]:offsets[k + 1]]`."""
    arrays = {
        "postings.offsets": narrowest(offsets),
        "postings.rows": rows.astype(np.uint16),
        "postings.chunks": _distinct(rows, offsets),
        "postings.documents": _distinct(document_of_row[rows], offsets),
    }
    if len(document_of_row) > 1 << _LOW_BITS:
        high = narrowest(rows >> _LOW_BITS)
        starts = run_starts(high, offsets)
        arrays["runs.offsets"] = narrowest(np.searchsorted(starts, offsets))
        arrays["runs.high"] = high[starts[:-1]]
        arrays["runs.lengths"] = narrowest(np.diff(starts))
    return arrays


def _distinct(values: Array, offsets: Array) -> Array:
    return narrowest(np.diff(np.searchsorted(run_starts(values, offsets), offsets)))


class TermPostings:
    def __init__(self, lists: Mapping[str, Sliceable]) -> None:
        self._lists = lists

    def holders(self, column: int) -> tuple[int, int]:
        """How many chunks hold the term, and how many documents."""
        [chunks] = self._lists["postings.chunks"][column : column + 1].tolist()
        [documents] = self._lists["postings.documents"][column : column + 1].tolist()
        return chunks, documents

    def occurrences(self, column: int) -> Array:
        """The row of each, in ascending order."""
        low = self._lists["postings.rows"][self._span("postings.offsets", column)]
        if "runs.offsets" not in self._lists:
            return low.astype(np.intp)
        runs = self._span("runs.offsets", column)
        high = self._lists["runs.high"][runs].astype(np.intp) << _LOW_BITS
        rows = high.repeat(self._lists["runs.lengths"][runs])
        rows |= low
        return rows

    def first_few(self, column: int) -> Array:
        """The start of `occurrences`, at a cost that doesn't grow with them."""
        span = self._span("postings.offsets", column)
        count = min(_FIRST_FEW, span.stop - span.start)
        high = 0
        if "runs.offsets" in self._lists:
            first = self._span("runs.offsets", column).start
            count = min(count, int(self._lists["runs.lengths"][first : first + 1][0]))
            high = int(self._lists["runs.high"][first : first + 1][0]) << _LOW_BITS
        return self._lists["postings.rows"][span.start : span.start + count] + np.intp(high)

    def _span(self, name: str, column: int) -> slice:
        return slice(*self._lists[name][column : column + 2].tolist())
