"""A Haystack retriever component."""

import os
from typing import Any

import msgspec

from evitrail.base_client import BaseClient
from evitrail.client import Client
from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.errors import InvalidInput
from evitrail.extras import needing
from evitrail.filters import narrowed
from evitrail.frameworks import asking_for, check, metadata_of, retrieve
from evitrail.frameworks.haystack_filters import PassageFilter
from evitrail.queries import MOST_RESULTS
from evitrail.results import Evidence, Result
from evitrail.transport import KEY_VARIABLE, URL_VARIABLE

with needing("haystack"):
    from haystack import Document, component, default_to_dict


@component
class EvitrailRetriever:
    def __init__(
        self,
        client: BaseClient | None = None,
        top_k: int | None = None,
        filters: dict[str, Any] | None = None,
        *,
        collection: str | None = None,
        key_env: str | None = None,
        **fields: Any,
    ) -> None:
        """`fields` are those of a query event.

        Without a client, as in a loaded pipeline, it connects as `Client()` does. `key_env` names
        the variable that then holds the key.
        """
        self._top_k = top_k
        self._filters = filters
        self._fields = fields
        client = _from_environment(key_env) if client is None else client
        check(client, asking_for(top_k, self._narrowed(PassageFilter(filters), None)))
        self._client = client if collection is None else client.collection(collection)
        self._key_env = key_env or (KEY_VARIABLE if client.has_key else None)

    @component.output_types(documents=list[Document])  # type: ignore[untyped-decorator]
    def run(
        self,
        query: str,
        filters: dict[str, Any] | None = None,
        top_k: int | None = None,
        principals: list[str] | None = None,
    ) -> dict[str, Any]:
        """`filters` are in Haystack's syntax, and narrow the component's own."""
        wanted = PassageFilter(self._filters, filters)
        fields = self._narrowed(wanted, principals)
        top_k = self._top_k if top_k is None else top_k
        asked = asking_for(top_k, fields)
        result, kept = self._search(query, asked, wanted)
        if top_k and len(kept) < min(top_k, len(result.evidence)) and result.next_offset:
            # A condition on `id` took some of the first passages out.
            result, kept = self._search(query, asking_for(MOST_RESULTS, fields), wanted)
        found = kept[:top_k]
        return {"documents": [_document(wanted.id_of(item), item, result) for item in found]}

    def to_dict(self) -> dict[str, Any]:
        """Without the client, which holds a key or a password, but with what confines it."""
        confining = {}
        if self._client.collection_name != DEFAULT_COLLECTION:
            confining["collection"] = self._client.collection_name
        if self._key_env:
            confining["key_env"] = self._key_env
        stated = self._fields | confining
        return default_to_dict(self, top_k=self._top_k, filters=self._filters, **stated)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "EvitrailRetriever":
        """Haystack's default would take a filter on a field named `type` for a class to load."""
        return cls(**data.get("init_parameters", {}))

    def _search(
        self, query: str, fields: dict[str, Any], wanted: PassageFilter
    ) -> tuple[Result, list[Evidence]]:
        def meeting(filter: dict[str, Any]) -> set[str]:
            principals = fields["principals"] or []
            found = self._client.all_documents(filter=filter, principals=principals)
            return {document.id for document in found}

        result = retrieve(self._client, query, fields)
        return result, wanted.kept(result.evidence, meeting)

    def _narrowed(self, wanted: PassageFilter, principals: list[str] | None) -> dict[str, Any]:
        """The component's query fields, with a run's filter and principals."""
        fixed = self._fields.get("principals")
        # Where the component is an agent's tool, a model chooses these arguments.
        if fixed is not None and not set(principals or ()) <= set(fixed):
            raise InvalidInput("a run can only narrow the component's own principals")
        return self._fields | {
            "filter": narrowed(self._fields.get("filter"), wanted.on_documents),
            "principals": fixed if principals is None else principals,
        }


def _from_environment(key_env: str | None) -> Client:
    """A pipeline that had a key never falls back to Redis, where nothing would confine it."""
    if key_env is None:
        return Client()
    if not (os.environ.get(URL_VARIABLE) and os.environ.get(key_env)):
        raise InvalidInput(f"this retriever asks with a key: set {URL_VARIABLE} and {key_env}")
    return Client(os.environ[URL_VARIABLE], key=os.environ[key_env])


def _document(id: str, item: Evidence, result: Result) -> Document:
    """Haystack merges documents by id, so their metadata can also say how they were found."""
    meta = metadata_of(item) | {
        "request_id": result.id,
        "degraded": result.degraded,
        "citation": item.citation,
        "rank": item.rank,
        "found_by": msgspec.to_builtins(item.found_by),
    }
    return Document(id=id, content=item.text, meta=meta, score=item.relevance)
