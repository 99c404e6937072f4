"""Retrievers for LangChain, LlamaIndex and Haystack. Each takes a `Client` or an `Embedded`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from evitrail.base_client import BaseClient, query_event
from evitrail.errors import InvalidInput, Unavailable
from evitrail.queries import MOST_RESULTS, parse_query
from evitrail.results import Evidence, Result

# The frameworks merge passages whose text and metadata are equal, so none of these may depend on
# the query.
_OF_A_PASSAGE = (
    "doc_id",
    "chunk_ids",
    "version",
    "title",
    "source",
    "timestamp",
    "acl",
    "headings",
    "page",
    "spans",
    "tokens",
)


_collections: ContextVar[tuple[list[Result], ...]] = ContextVar("collections", default=())


@contextmanager
def collect_results() -> Iterator[list[Result]]:
    """Collects the whole result of each query that a retriever makes inside the block.

    Callers that share a retriever, in threads or tasks, each get only their own.
    """
    results: list[Result] = []
    token = _collections.set((*_collections.get(), results))
    try:
        yield results
    finally:
        _collections.reset(token)


def retrieve(client: BaseClient, text: str, fields: Mapping[str, Any]) -> Result:
    """Asks one query. An unanswered one raises, so that it isn't taken for no match."""
    result = client.ask(text, **fields)
    for results in _collections.get():
        results.append(result)
    if result.error:
        is_final = result.status == "rejected" and not result.retry_after_ms
        raise (InvalidInput if is_final else Unavailable)(result.error)
    return result


def check(client: object, fields: Mapping[str, Any]) -> None:
    """Refuses a retriever's bad client or fields when it is built, rather than at each query."""
    if not isinstance(client, BaseClient):
        raise InvalidInput("a retriever takes a Client or an Embedded, also in async code")
    parse_query(query_event("any", fields))


def asking_for(count: int | None, fields: Mapping[str, Any]) -> dict[str, Any]:
    """Query fields that give `count` passages, unless they state a token budget, which holds."""
    if count is not None and (type(count) is not int or count < 1):
        raise InvalidInput("k or top_k must be a whole number of at least 1")
    if count is None or fields.get("budget_tokens") is not None:
        return dict(fields)
    return {**fields, "limit": min(count, MOST_RESULTS)}


def metadata_of(item: Evidence) -> dict[str, Any]:
    """The document's own metadata is at the top level, where the frameworks look for it."""
    # A document's own `link` or `lines` stays.
    places = {"link": item.link, "lines": item.lines}
    metadata = places | item.metadata | {name: getattr(item, name) for name in _OF_A_PASSAGE}
    if item.page is None:
        metadata["page"] = item.metadata.get("page")
    return metadata
