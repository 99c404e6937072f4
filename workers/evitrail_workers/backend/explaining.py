"""`why`, for a caller who may know everything."""

from typing import Any

from evitrail.errors import InvalidInput, NotFound
from evitrail.explanations import Explanation
from evitrail.queries import Query, parse_query
from evitrail.traces import TraceEntry
from evitrail_workers.backend.base import Backend
from evitrail_workers.diagnosis.why.logged_requests import NOT_IN_THE_LOG, query_of


def why(
    backend: Backend,
    *,
    doc_id: str,
    query: dict[str, Any] | None = None,
    request: str | None = None,
    quote: str | None = None,
) -> Explanation:
    if request is None:
        return backend.explain(doc_id, parse_query(query or {}), quote=quote)
    if query is not None:
        raise InvalidInput("give either 'query' or 'request'")
    if not (past := backend.trace_of(request)):
        raise NotFound(NOT_IN_THE_LOG)
    return backend.explain(doc_id, query_of(past), quote=quote, past=past)


def explain(
    backend: Backend, *, doc_id: str, query: Query, past: list[TraceEntry], quote: str | None = None
) -> Explanation:
    """Replays a past request as `query`, which may differ from it."""
    return backend.explain(doc_id, query, quote=quote, past=past)
