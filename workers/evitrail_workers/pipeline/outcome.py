"""The result of a finished request, and the trace entries that record it."""

from msgspec import structs

from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.envelope import Envelope, Request
from evitrail.queries import Query
from evitrail.results import Result, Span
from evitrail.traces import RESULT_STAGE, Given, Outcome, TraceEntry
from evitrail_workers.pipeline.running import Ending


def result_of(envelope: Envelope, ending: Ending | None = None) -> Result:
    request = envelope.request
    trace = envelope.spans
    if not request.explain:
        trace = [structs.replace(span, detail=None) for span in trace]
    degraded = list(dict.fromkeys(name for span in trace for name in span.degraded))
    result = Result(
        id=request.id,
        status="degraded" if degraded else "ok",
        degraded=degraded,
        settings=request.settings_hash,
        trace=trace,
    )
    if source := envelope.chosen or envelope.shortlist:
        result.revision = source.revision
        result.warnings = source.warnings
        result.reason = None if ending else source.reason
    if ending:
        result.status, result.error, result.retry_after_ms = ending
    elif envelope.chosen:
        result.evidence = envelope.chosen.evidence
        result.support = envelope.chosen.support
        result.next_offset = envelope.chosen.next_offset
        if result.support == "none" and not (result.evidence or result.reason or degraded):
            result.reason = "no_support"
        if envelope.window:
            result.window = envelope.window.text
            result.tokens = envelope.window.tokens
    return result


def refusal(id: str, ending: Ending) -> Result:
    return Result(
        id=id, status=ending.status, error=ending.error, retry_after_ms=ending.retry_after_ms
    )


def span_entry(request: Request, span: Span) -> TraceEntry:
    return TraceEntry(
        request=request.id, key=request.key, collection=request.collection, **structs.asdict(span)
    )


def result_entry(
    key: str,
    query: Query | None,
    result: Result,
    accepted_at: float,
    now: float,
    collection: str = DEFAULT_COLLECTION,
) -> TraceEntry:
    """The request's last entry. It spans the whole request, and holds no passage text."""
    return TraceEntry(
        request=result.id,
        key=key,
        collection=collection,
        stage=RESULT_STAGE,
        count_in=1,
        count_out=len(result.evidence),
        started_at=accepted_at,
        elapsed_ms=round(max(0.0, now - accepted_at), 3),
        top_ids=list(dict.fromkeys(item.doc_id for item in result.evidence)),
        degraded=result.degraded,
        outcome=Outcome(
            status=result.status,
            error=result.error,
            query=query,
            revision=result.revision,
            settings=result.settings,
            tokens=result.tokens,
            support=result.support,
            reason=result.reason,
            given=[Given(item.doc_id, item.version, item.spans) for item in result.evidence],
        ),
    )
