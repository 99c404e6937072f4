"""A Haystack retriever component."""

from typing import Any

from evitrail.client import Client
from evitrail.errors import InvalidInput
from evitrail.filters import narrowed
from evitrail_workers.interfaces.extras import needing
from evitrail_workers.interfaces.frameworks import retrieve

with needing("haystack"):
    from haystack import Document, component, default_to_dict

_OPERATORS = {"==": "$eq", "!=": "$ne", ">": "$gt", ">=": "$gte", "<": "$lt", "<=": "$lte"}
_OPERATORS |= {"in": "$in", "not in": "$nin"}


@component
class EvitrailRetriever:
    def __init__(
        self, client: Client | None = None, top_k: int | None = None, **fields: Any
    ) -> None:
        """`fields` are those of a query event. The client defaults to EVITRAIL_REDIS_URL's."""
        self._client, self._top_k, self._fields = client or Client(), top_k, fields

    @component.output_types(documents=list[Document])  # type: ignore[untyped-decorator]
    def run(
        self,
        query: str,
        filters: dict[str, Any] | None = None,
        top_k: int | None = None,
        principals: list[str] | None = None,
    ) -> dict[str, Any]:
        """`filters` are in Haystack's syntax, and narrow the component's own `filter`."""
        filter = narrowed(self._fields.get("filter"), _translated(filters) if filters else None)
        fixed = self._fields.get("principals")
        # Where the component is an agent's tool, a model chooses these arguments.
        if fixed is not None and not set(principals or ()) <= set(fixed):
            raise InvalidInput("a run can only narrow the component's own principals")
        stated = fixed if principals is None else principals
        fields = self._fields | {"filter": filter, "principals": stated}
        found = retrieve(self._client, query, fields, self._top_k if top_k is None else top_k)
        documents = [
            Document(id=f.id, content=f.text, meta=f.metadata, score=f.score) for f in found
        ]
        return {"documents": documents}

    def to_dict(self) -> dict[str, Any]:
        """Without the client, whose URL may hold a password."""
        return default_to_dict(self, top_k=self._top_k, **self._fields)


def _translated(filters: dict[str, Any]) -> dict[str, Any]:
    match filters:
        case {"operator": "AND" | "OR" as operator, "conditions": list(conditions)}:
            return {f"${operator.lower()}": [_translated(each) for each in conditions]}
        case {"operator": "NOT", "conditions": list(conditions)}:
            return {"$not": {"$and": [_translated(each) for each in conditions]}}
        case {"field": str(field), "operator": str(operator), "value": value} if (
            operator in _OPERATORS
        ):
            name = field.removeprefix("meta.")
            return {"id" if name == "doc_id" else name: {_OPERATORS[operator]: value}}
    raise InvalidInput(f"not a Haystack filter: {filters!r}")
