"""One request's entries as spans, with the attributes that OpenInference names."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from opentelemetry.context import Context
from opentelemetry.trace import SpanKind, StatusCode, TracerProvider, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from evitrail.documents import Document, may_read
from evitrail.queries import Query
from evitrail.traces import Given, Outcome, TraceEntry
from evitrail_workers.traces.telemetry.exporter import LoadDocuments

_Fields = dict[str, Any]

_KIND = "openinference.span.kind"
_CHAINS = ("understanding", "fusion", "selection", "assembly")


class SpanWriter:
    def __init__(self, provider: TracerProvider, load: LoadDocuments | None) -> None:
        """With a way to load documents, the request's span carries the text of its evidence."""
        self._tracer = provider.get_tracer("evitrail")
        self._load = load

    def write(self, entries: list[TraceEntry]) -> None:
        *stages, last = entries
        assert last.outcome is not None
        query = last.outcome.query or Query(text="")
        carrier = {"traceparent": query.traceparent or ""}
        root = self._tracer.start_span(
            "evitrail.query",
            TraceContextTextMapPropagator().extract(carrier, Context()),
            SpanKind.SERVER,
            self._of_request(last, last.outcome, query),
            start_time=_nanoseconds(last.started_at),
        )
        parent = set_span_in_context(root, Context())
        end = last.started_at
        fused: list[str] = []
        for entry in stages:
            # A stage that was passed over never started.
            start = entry.started_at or end
            end = start + entry.elapsed_ms
            attributes = _of_stage(entry, query.text, fused)
            span = self._tracer.start_span(
                entry.stage, parent, attributes=attributes, start_time=_nanoseconds(start)
            )
            if "passed_over" in entry.notes:
                span.set_status(StatusCode.ERROR, str(entry.notes["passed_over"]))
            span.end(_nanoseconds(end))
            fused = entry.top_ids if entry.stage == "fusion" else fused
        error = last.outcome.error
        root.set_status(StatusCode.ERROR if error else StatusCode.OK, error)
        root.end(_nanoseconds(last.started_at + last.elapsed_ms))

    def _of_request(self, last: TraceEntry, outcome: Outcome, query: Query) -> _Fields:
        loaded = self._load(last) if self._load else []
        texts = _texts(loaded, outcome.given, query)
        documents = (
            {"id": item.doc_id, "metadata": _json({"version": item.version, "spans": item.spans})}
            | ({"content": texts[at]} if at in texts else {})
            for at, item in enumerate(outcome.given)
        )
        return {
            _KIND: "RETRIEVER",
            "input.value": query.text,
            "evitrail.request": last.request,
            "evitrail.collection": last.collection,
            "evitrail.status": outcome.status,
            "evitrail.profile": query.profile,
            "evitrail.degraded": last.degraded,
            "evitrail.tokens": outcome.tokens,
            **({"evitrail.support": outcome.support} if outcome.support else {}),
            "evitrail.revision": outcome.revision or 0,
            **_documents("retrieval.documents", documents),
        }


def _of_stage(entry: TraceEntry, text: str, fused: list[str]) -> _Fields:
    common = {
        "evitrail.count_in": entry.count_in,
        "evitrail.count_out": entry.count_out,
        "evitrail.queued_ms": entry.queued_ms,
        "evitrail.hop": entry.hop,
        **({} if entry.shard is None else {"evitrail.shard": entry.shard}),
        **({"metadata": _json(entry.notes)} if entry.notes else {}),
    }
    if entry.stage in _CHAINS:
        output = {"output.value": _json(entry.top_ids), "output.mime_type": "application/json"}
        return common | {_KIND: "CHAIN"} | output
    if entry.stage == "rerank":
        given = _ids("reranker.input_documents", fused)
        kept = _ids("reranker.output_documents", entry.top_ids)
        return common | {_KIND: "RERANKER", "reranker.query": text} | given | kept
    found = _ids("retrieval.documents", entry.top_ids)
    return common | {_KIND: "RETRIEVER", "input.value": text} | found


def _texts(documents: list[Document], given: list[Given], query: Query) -> dict[int, str]:
    """By place. A document that was changed, deleted or revoked meanwhile gives no text."""
    current = {
        (document.id, document.version): document.body or ""
        for document in documents
        if not document.deleted and may_read(query.principals, document.acl or [])
    }
    return {
        at: " … ".join(body[start:end] for start, end in item.spans)
        for at, item in enumerate(given)
        if (body := current.get((item.doc_id, item.version)))
    }


def _ids(prefix: str, ids: list[str]) -> _Fields:
    return _documents(prefix, ({"id": id} for id in ids))


def _documents(prefix: str, documents: Iterable[Mapping[str, str]]) -> _Fields:
    return {
        f"{prefix}.{at}.document.{name}": value
        for at, document in enumerate(documents)
        for name, value in document.items()
    }


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _nanoseconds(milliseconds: float) -> int:
    return round(milliseconds * 1000) * 1000
