"""Haystack's filters, as Evitrail's.

Evitrail filters documents, while Haystack's `id` names a passage. So a query searches every
document that may hold a match, and each passage that comes back is then checked.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import msgspec

from evitrail import wire
from evitrail.documents import document_of
from evitrail.errors import InvalidInput
from evitrail.filters import narrowed
from evitrail.results import Evidence

# Takes the ids that a passage must have one of, and whether that is negated. Gives a filter.
_ResolveIds = Callable[[list[str], bool], dict[str, Any]]

_IDS_AT_ONCE = 50
_OPERATORS = {
    "==": "$eq",
    "!=": "$ne",
    ">": "$gt",
    ">=": "$gte",
    "<": "$lt",
    "<=": "$lte",
    "in": "$in",
    "not in": "$nin",
}


class PassageFilter:
    def __init__(self, *filters: dict[str, Any] | None) -> None:
        """A passage must meet each of `filters`."""
        self._conditions = [each for each in filters if each]
        self._named: set[str] = set()
        self.on_documents = self._translated(self._candidates)

    def kept(
        self, evidence: list[Evidence], meeting: Callable[[dict[str, Any]], set[str]]
    ) -> list[Evidence]:
        """Of passages whose documents met `on_documents`, those that meet the whole filter.

        `meeting` gives the ids of the documents that meet a filter, so the deployment judges them.
        """
        if not self._named:
            return evidence
        filters = [wire.encode(self._for_passage(item)) for item in evidence]
        ids = defaultdict(set)
        for filter, item in zip(filters, evidence, strict=True):
            ids[filter].add(item.doc_id)
        met = {filter: _among(ids[filter], filter, meeting) for filter in ids}
        pairs = zip(filters, evidence, strict=True)
        return [item for filter, item in pairs if item.doc_id in met[filter]]

    def id_of(self, item: Evidence) -> str:
        """A passage keeps the id that it was asked by, even when earlier chunks have joined it."""
        return next((id for id in item.chunk_ids if id in self._named), item.chunk_ids[0])

    def _candidates(self, ids: list[str], is_negated: bool) -> dict[str, Any]:
        """Leaving out one passage must not leave out the rest of its document."""
        self._named.update(ids)
        return {"id": {"$in": ids if is_negated else [*ids, *map(document_of, ids)]}}

    def _for_passage(self, item: Evidence) -> dict[str, Any]:
        """The filter, with each condition on `id` replaced by one that is always or never met."""
        held = {item.doc_id, *item.chunk_ids}
        return self._translated(lambda ids, _: {"id": {"$exists": not held.isdisjoint(ids)}})

    def _translated(self, resolve: _ResolveIds) -> dict[str, Any]:
        return narrowed(*(_translate(each, resolve, False) for each in self._conditions)) or {}


def _among(ids: set[str], filter: bytes, meeting: Callable[[dict[str, Any]], set[str]]) -> set[str]:
    """A few ids at a time, since over HTTP a filter must fit a URL."""
    condition = msgspec.msgpack.decode(filter)
    listed = sorted(ids)
    pages = (listed[at : at + _IDS_AT_ONCE] for at in range(0, len(listed), _IDS_AT_ONCE))
    return {id for page in pages for id in meeting({"$and": [condition, {"id": {"$in": page}}]})}


def _translate(filters: object, resolve: _ResolveIds, is_negated: bool) -> dict[str, Any]:
    match filters:
        case {"operator": "AND" | "OR" as operator, "conditions": list(conditions)}:
            parts = [_translate(each, resolve, is_negated) for each in conditions]
            return {f"${operator.lower()}": parts}
        case {"operator": "NOT", "conditions": list(conditions)}:
            parts = [_translate(each, resolve, not is_negated) for each in conditions]
            return {"$not": {"$and": parts}}
        case {"field": "id", "operator": operator, "value": value}:
            ids = _ids(operator, value)
            if operator in ("==", "in"):
                return resolve(ids, is_negated)
            return {"$not": resolve(ids, not is_negated)}
        case {"field": str(field), "operator": str(operator), "value": value} if (
            operator in _OPERATORS
        ):
            name = field.removeprefix("meta.")
            return {"id" if name == "doc_id" else name: {_OPERATORS[operator]: value}}
    raise InvalidInput(f"not a Haystack filter: {filters!r}")


def _ids(operator: object, value: Any) -> list[str]:
    match operator, value:
        case "==" | "!=", str(id):
            return [id]
        case "in" | "not in", [*ids] if all(isinstance(id, str) for id in ids):
            return ids
    raise InvalidInput(
        "a filter on id takes == or != with a string, or `in` or `not in` with a list of them; "
        "for a range of documents, use meta.doc_id"
    )
