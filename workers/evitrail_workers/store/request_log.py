"""Joins the request log and OpenTelemetry to the collections that requests were made in."""

from functools import partial

from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.documents import Document
from evitrail.traces import TraceEntry
from evitrail_workers.config.config import Config
from evitrail_workers.database import CollectionGone
from evitrail_workers.store.collections import Collections
from evitrail_workers.store.reads import load_documents
from evitrail_workers.traces.log import TraceLog
from evitrail_workers.traces.telemetry import Exporter, open_exporter


def open_log(config: Config, collections: Collections) -> TraceLog:
    return TraceLog(config.trace_url, config.topology.traces, partial(_find, collections))


def open_telemetry(collections: Collections) -> Exporter | None:
    return open_exporter(partial(_documents_given, collections))


def _find(collections: Collections, name: str) -> tuple[str | None, float]:
    if name == DEFAULT_COLLECTION:
        return name, 0.0
    listed = collections.registry.find(name)
    return listed.id, listed.dropped_at


def _documents_given(collections: Collections, last: TraceEntry) -> list[Document]:
    ids = [item.doc_id for item in last.outcome.given] if last.outcome else []
    try:
        return load_documents(collections.store_at(last.collection, last.started_at), ids)
    except CollectionGone:
        return []
