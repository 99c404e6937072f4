"""Retrievers for LangChain, LlamaIndex and Haystack. Each takes a `Client` or an `Embedded`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from evitrail.client import Client
from evitrail.errors import InvalidInput, Unavailable
from evitrail.results import Evidence, Result


class Found(NamedTuple):
    id: str
    text: str
    # 1 / rank: a result has an order, and no score that is comparable between queries.
    score: float
    metadata: dict[str, Any]


def retrieve(
    client: Client, text: str, fields: Mapping[str, Any], top_k: int | None
) -> list[Found]:
    """The evidence in rank order. An unanswered query raises, so it isn't taken for no match."""
    if top_k is not None and top_k < 1:
        raise InvalidInput("top_k must be at least 1")
    result = client.ask(text, **fields)
    if result.error:
        is_final = result.status == "rejected" and not result.retry_after_ms
        raise (InvalidInput if is_final else Unavailable)(result.error)
    return [_found(item, result) for item in result.evidence[:top_k]]


def _found(item: Evidence, result: Result) -> Found:
    """The document's own metadata is at the top level, where the frameworks look for it."""
    attributes = msgspec.to_builtins(item)
    text, own = attributes.pop("text"), attributes.pop("metadata")
    metadata = own | attributes | {"request_id": result.id, "degraded": result.degraded}
    if metadata["page"] is None:
        metadata["page"] = own.get("page")
    return Found(item.chunk_ids[0], text, 1 / item.rank, metadata)
