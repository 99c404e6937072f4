"""Entries of the trace stream: one per stage run, and a last one with the stage `result`."""

from msgspec import Struct

from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.queries import Query
from evitrail.results import Reason, Span, Status, Support

RESULT_STAGE = "result"


class Given(Struct):
    """A piece of evidence that a caller was given, without its text."""

    doc_id: str
    version: int
    spans: list[tuple[int, int]]


class Outcome(Struct, kw_only=True):
    status: Status
    error: str | None = None
    query: Query | None = None
    revision: int | None = None
    settings: str | None = None
    tokens: int = 0
    support: Support | None = None
    reason: Reason | None = None
    given: list[Given] = []


class TraceEntry(Span, kw_only=True):
    # The caller's id, which need not be unique, and the id that admission gave the request.
    request: str
    key: str
    collection: str = DEFAULT_COLLECTION
    outcome: Outcome | None = None
