"""The result of a query, and the trace of how it came about."""

from typing import Any, Literal

from msgspec import Struct

from evitrail.documents import Attributes
from evitrail.retrievers import SEARCHING

# Those that follow the retrievers.
LATER_STAGES = ("fusion", "rerank", "selection", "assembly")
STAGES = ("understanding", *SEARCHING, *LATER_STAGES)

Status = Literal["ok", "degraded", "rejected", "failed"]
Support = Literal["strong", "weak", "none"]
Reason = Literal["no_support", "no_documents", "filter_matches_nothing", "budget_too_small"]


class Hit(Struct, omit_defaults=True):
    """One retriever's vote for a chunk."""

    retriever: str
    rank: int
    score: float | None = None
    # The query variant that found it; 0 is the original words.
    variant: int = 0
    hop: int = 0


class StoredAttributes(Attributes, kw_only=True):
    """A document's attributes as a query finds them, with its version and who may read it."""

    version: int = 0
    # Of a long list, only tags that let this caller read the document.
    acl: list[str] = []

    def attributes(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in StoredAttributes.__struct_fields__}


class Evidence(StoredAttributes, kw_only=True):
    citation: int
    rank: int
    doc_id: str
    chunk_ids: list[str]
    headings: list[str] = []
    page: int | None = None
    # The source with its place, such as `#install`, `#L10-L20` or `#page=4`.
    link: str = ""
    # The first and the last, from 1, in code and other text files.
    lines: tuple[int, int] | None = None
    spans: list[tuple[int, int]]
    text: str
    # In search results: where the query's words stand in `text`, as [start, end) in characters.
    highlights: list[tuple[int, int]] = []
    tokens: int = 0
    # From 0 to 1, and comparable between queries.
    relevance: float = 0.0
    found_by: list[Hit]


class Cut(Struct, omit_defaults=True):
    """Why a stage dropped chunks, and the setting whose limit applied."""

    reason: str
    setting: str | None = None
    limit: float | None = None
    # Empty where the cut took the whole tail of the span's ranking.
    chunk_ids: list[str] = []


class Detail(Struct, omit_defaults=True):
    """What diagnosis needs of a stage, beyond its counts."""

    # Chunk ids, best first. The span's first `count_out` of them went on.
    ranking: list[str] = []
    cuts: list[Cut] = []
    # Fusion's view of each sharded retriever, since a shard knows only its own ranks.
    retrieved: dict[str, list[str]] = {}


class Span(Struct, kw_only=True):
    stage: str
    count_in: int = 0
    count_out: int = 0
    queued_ms: float = 0.0
    elapsed_ms: float = 0.0
    top_ids: list[str] = []
    # The place of each expected document's best chunk; null where it is absent.
    expected_ranks: dict[str, int | None] = {}
    notes: dict[str, Any] = {}
    # What the stage had to do without.
    degraded: list[str] = []
    shard: int | None = None
    hop: int = 0
    # Milliseconds since the epoch.
    started_at: float = 0.0
    detail: Detail | None = None


class Result(Struct, kw_only=True):
    id: str
    status: Status
    degraded: list[str] = []
    error: str | None = None
    # Set when the same query may succeed later.
    retry_after_ms: int | None = None
    revision: int | None = None
    settings: str | None = None
    window: str = ""
    tokens: int = 0
    # How well the evidence answers the question. Unset where the request ended before selection.
    support: Support | None = None
    # Why the window is empty, as far as the documents that the caller may read tell.
    reason: Reason | None = None
    evidence: list[Evidence] = []
    # In search results: the `offset` of the next page, if there is one.
    next_offset: int | None = None
    # For operators: what may be a mistake in the query, such as a field that no document has.
    warnings: list[str] = []
    trace: list[Span] = []
