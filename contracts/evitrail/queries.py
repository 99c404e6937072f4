"""The query event."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from evitrail import limits, wire
from evitrail.documents import ReplyTo, Tags
from evitrail.errors import InvalidInput
from evitrail.filters import parse_filter
from evitrail.results import STAGES
from evitrail.retrievers import SUPPLEMENTARY

DEFAULT_DEADLINE_MS = 5_000
# How far down the ranking search results go.
MOST_RESULTS = 1_000

StopAfter = str
if not TYPE_CHECKING:
    StopAfter = Literal[*STAGES, *SUPPLEMENTARY]


class Turn(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """An earlier message. Its words are in `text`, or in `content` as chat APIs have them."""

    role: Literal["user", "assistant", "system"]
    text: str = cast(str, UNSET)
    content: str | UnsetType = UNSET

    def __post_init__(self) -> None:
        if isinstance(self.text, str) == isinstance(self.content, str):
            raise ValueError("a turn needs either `text` or `content`")
        if self.content is not UNSET:
            self.text = self.content
            self.content = UNSET


class Query(Struct, kw_only=True, omit_defaults=True):
    text: str
    id: ReplyTo | None = None
    history: Annotated[list[Turn], Meta(max_length=limits.HISTORY_TURNS)] = []
    principals: Tags = []
    # The key that asks, unless it is an operator's. Servers set it, and its own feedback counts.
    caller: Annotated[str, Meta(max_length=500)] = ""
    filter: dict[str, Any] | None = None
    budget_tokens: Annotated[int, Meta(ge=1, le=limits.BUDGET_TOKENS)] | None = None
    # Asks for search results: this many ranked passages after the first `offset`, whatever the
    # budget.
    limit: Annotated[int, Meta(ge=1, le=MOST_RESULTS)] | None = None
    offset: Annotated[int, Meta(ge=0, lt=MOST_RESULTS)] = 0
    deadline_ms: Annotated[int, Meta(ge=1, le=limits.DEADLINE_MS)] = DEFAULT_DEADLINE_MS
    profile: str = "default"
    expect: Annotated[list[str], Meta(max_length=limits.EXPECTED_DOCUMENTS)] = []
    reply_to: ReplyTo | None = None
    # Query-time settings for this request alone, such as {"rerank.depth": 30}.
    settings: dict[str, Any] = {}
    # Puts each stage's whole ranking and its cuts into the result's trace.
    explain: bool = False
    # False keeps a rerun out of the trace stream, the statistics and the request log.
    record: bool = True
    until: StopAfter | None = None
    traceparent: Annotated[str, Meta(max_length=200)] | None = None


class _StrictQuery(Query, forbid_unknown_fields=True):
    """An unknown field is refused at the entry. Between workers it may be a newer version's."""


def parse_query(event: Mapping[str, Any] | Query) -> Query:
    with wire.refusing("query"):
        data = wire.encode(event, "json")
    limits.at_most(limits.QUERY_EVENT_BYTES, len(data), "the query event", "bytes")
    with wire.refusing("query", _StrictQuery):
        query = msgspec.json.decode(data, type=_StrictQuery)
    if not query.text.strip():
        raise InvalidInput("the query's text is blank")
    limits.at_most(limits.QUERY_CHARACTERS, len(query.text), "the query's text", "characters")
    if query.offset and query.limit is None:
        raise InvalidInput("`offset` needs a `limit`: the number of passages on a page")
    last = query.offset + (query.limit or 0)
    limits.at_most(MOST_RESULTS, last, "`offset` plus `limit`", "passages")
    if query.filter:
        parse_filter(query.filter)
    if query.settings:
        limits.check_nesting(query.settings, "'settings'")
        with wire.refusing("settings"):
            wire.encode(query.settings)
    return query
