"""The one filter evaluator: an inverted index from each field's values to documents."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import reduce
from operator import iand, ior

import numpy as np

from evitrail.documents import Attributes
from evitrail.filters import AllOf, AnyOf, Filter, Not
from evitrail_workers.store.filter_keys import Wanted, keys_of, readable_by, wanted_by
from evitrail_workers.store.postings import Array, Arrays, Inverter, Postings, SortedKeys


class FilterIndexBuilder:
    def __init__(self) -> None:
        self._inverter = Inverter()

    def add(self, id: str, document: Attributes, acl: Sequence[str] = ()) -> None:
        self._inverter.add_row(keys_of(id, document, acl))

    def arrays(self) -> Arrays:
        keys = self._inverter.keys()
        postings = self._inverter.postings(keys, np.arange(self._inverter.rows))
        return SortedKeys.arrays(keys, "values") | postings.arrays("values")


class FilterIndex:
    def __init__(self, arrays: Arrays, documents: int) -> None:
        self._keys = SortedKeys(arrays, "values")
        self._postings = Postings.of(arrays, "values")
        self._documents = documents

    def readable(self, principals: Sequence[str]) -> Array:
        return self._holding(readable_by(principals))

    def matching(self, filter: Filter) -> Array:
        match filter:
            case Not(part):
                return ~self.matching(part)
            case AllOf(parts):
                return reduce(iand, map(self.matching, parts), np.ones(self._documents, bool))
            case AnyOf(parts):
                return reduce(ior, map(self.matching, parts), np.zeros(self._documents, bool))
        return self._holding(wanted_by(filter))

    def _holding(self, wanted: Wanted) -> Array:
        keys = self._keys
        places = [(at, at + 1) for at in map(keys.find, wanted.keys) if at is not None]
        places += [(bisect_left(keys, low), bisect_left(keys, high)) for low, high in wanted.ranges]
        offsets, rows, _ = self._postings
        mask = np.zeros(self._documents, bool)
        for first, last in places:
            mask[rows[offsets[first] : offsets[last]]] = True
        return mask


def meets(filter: Filter, id: str, document: Attributes) -> bool:
    """Whether one document meets a filter."""
    return which_meet(filter, [(id, document)])[0]


def which_meet(filter: Filter, documents: Sequence[tuple[str, Attributes]]) -> list[bool]:
    builder = FilterIndexBuilder()
    for id, document in documents:
        builder.add(id, document)
    return FilterIndex(builder.arrays(), len(documents)).matching(filter).tolist()
