"""The request log, for operators: past requests, the latest ones' times, and the gaps in them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import dropwhile, islice
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from starlette.concurrency import run_in_threadpool

from evitrail.errors import NotFound
from evitrail.queries import Query
from evitrail.results import Reason, Span, Status, Support
from evitrail.traces import Given, TraceEntry
from evitrail_workers.diagnosis.gaps.report import GapReport
from evitrail_workers.interfaces.ages import milliseconds_of
from evitrail_workers.interfaces.http.messages import Name
from evitrail_workers.interfaces.http.routing import Context, Route
from evitrail_workers.traces.log import FinishedRequest
from evitrail_workers.traces.totals import EntrySummary, StageStats, Totals, summarise

_LATEST = 50
# A listing names a question. The whole of it is in the request's own record.
_TEXT_CHARACTERS = 500

Time = Annotated[str, Meta(max_length=100, description="An age such as 2h or 7d, or a timestamp.")]


class LogSearch(Struct, forbid_unknown_fields=True):
    text: Annotated[str, Meta(max_length=500, description="Words that the query holds.")] = ""
    principal: Annotated[list[Name], Meta(max_length=100, description="Who asked.")] = []
    since: Time | None = None
    before: Time | None = None

    def conditions(self) -> dict[str, Any]:
        return {
            "text": self.text,
            "principals": self.principal,
            "since": milliseconds_of(self.since) or 0.0,
            "before": milliseconds_of(self.before),
        }


class RequestSearch(LogSearch):
    status: Status | None = None
    given: Annotated[Name, Meta(description="A document that its window held.")] | None = None
    limit: Annotated[int, Meta(ge=1, le=200)] = 50
    cursor: Annotated[Name, Meta(description="The last page's `next`.")] | None = None


class GapSearch(LogSearch):
    limit: Annotated[int, Meta(ge=1, le=5_000, description="The newest requests to read.")] = 1_000
    show: Annotated[int, Meta(ge=1, le=1_000, description="The largest groups to give.")] = 10


class RequestSummary(Struct, kw_only=True):
    # The caller's id, which need not be unique, and the one that admission gave it.
    id: str
    key: str
    # Milliseconds since the epoch.
    started_at: float
    elapsed_ms: float
    # Null where the request ended before its query was recorded.
    text: str | None
    principals: list[str]
    caller: str
    status: Status
    # Its error, and what it ran without and why.
    causes: list[str]
    support: Support | None
    reason: Reason | None
    passages: int


class RequestPage(Struct):
    requests: list[RequestSummary]
    next: str | None


class RequestRecord(Struct):
    request: RequestSummary
    query: Query | None
    given: list[Given]
    trace: list[TraceEntry]


class Activity(Struct):
    """The latest requests, newest first, and each stage's counts and times over those alone."""

    requests: list[RequestSummary]
    stages: list[StageStats]


@Route(
    "GET", "/v1/requests", "operator", RequestPage, "List past requests", parameters=RequestSearch
)
def list_requests(context: Context) -> RequestPage:
    asked: RequestSearch = context.parameters
    backend = context.backend
    found = backend.requests(status=asked.status, given=asked.given, **asked.conditions())
    found = _after(asked.cursor, found)
    page = [
        _summary(each, backend.trace_of(each.last.key, wait=False) if each.last.degraded else [])
        for each in islice(found, asked.limit)
    ]
    return RequestPage(page, page[-1].key if next(found, None) else None)


@Route(
    "GET",
    "/v1/requests/{id}",
    "operator",
    RequestRecord,
    "Get a past request with its trace",
    statuses={404: "It is not in the log."},
)
def get_request(context: Context) -> RequestRecord:
    *trace, last = recorded(context, context.id)
    assert last.outcome is not None
    summary = _summary(FinishedRequest(last, last.outcome), trace)
    return RequestRecord(summary, last.outcome.query, last.outcome.given, trace)


@Route("GET", "/v1/activity", "operator", Activity, "Sum up the latest requests", is_watching=True)
def activity(context: Context) -> Activity:
    totals: dict[str, Totals] = defaultdict(Totals)
    summaries = []
    for request in islice(context.backend.requests(), _LATEST):
        trace = context.backend.trace_of(request.last.key, wait=False)
        summaries.append(_summary(request, trace))
        for entry in trace:
            totals[entry.stage].add(msgspec.convert(entry, EntrySummary, from_attributes=True))
    return Activity(summaries, summarise(totals, 0).stages)


@Route(
    "GET",
    "/v1/gaps",
    "operator",
    GapReport,
    "Group the past questions that have no good answer",
    parameters=GapSearch,
)
async def gaps(context: Context) -> GapReport:
    """One at a time, since each asks many questions again."""
    asked: GapSearch = context.parameters
    options = {"limit": asked.limit, "shown": asked.show, **asked.conditions()}
    async with context.turn("gaps", 1):
        return await run_in_threadpool(context.backend.gaps, **options)


def recorded(context: Context, request: str) -> list[TraceEntry]:
    """The trace of this collection's latest request with that id or key."""
    if entries := context.backend.trace_of(request):
        return entries
    raise NotFound(f"the request log has no request {request[:200]!r}")


def _after(cursor: str | None, found: Iterator[FinishedRequest]) -> Iterator[FinishedRequest]:
    if cursor is None:
        return found
    return islice(dropwhile(lambda each: each.last.key != cursor, found), 1, None)


def _summary(request: FinishedRequest, trace: Sequence[Span]) -> RequestSummary:
    last, outcome = request
    query = outcome.query
    errors = [outcome.error] if outcome.error else []
    return RequestSummary(
        id=last.request,
        key=last.key,
        started_at=last.started_at,
        elapsed_ms=last.elapsed_ms,
        text=query.text[:_TEXT_CHARACTERS] if query else None,
        principals=query.principals if query else [],
        caller=query.caller if query else "",
        status=outcome.status,
        causes=errors + [_without(part, trace) for part in last.degraded],
        support=outcome.support,
        reason=outcome.reason,
        passages=len(outcome.given),
    )


def _without(part: str, trace: Sequence[Span]) -> str:
    notes = next((span.notes for span in trace if part in span.degraded), {})
    cause = notes.get("passed_over") or notes.get("llm_error") or []
    return ": ".join([f"ran without {part}", *([cause] if isinstance(cause, str) else cause)])
