"""OpenTelemetry, to a real OTLP receiver."""

import sys
import uuid

import pytest

from evitrail.errors import InvalidInput
from evitrail.results import STAGES
from evitrail_workers.telemetry import open_exporter
from tests.interfaces.otlp import attributes, receiving
from tests.interfaces.serving import DOCUMENTS, PATIENT, SETTINGS
from tests.support.servers import eventually

PARENT = "00f067aa0ba902b7"


def traceparent(flags="01"):
    trace_id = uuid.uuid4().hex
    return trace_id, f"00-{trace_id}-{PARENT}-{flags}"


def assert_connected(spans):
    root = spans.pop("evitrail.query")
    assert root.parent_span_id.hex() == PARENT
    assert {name: span.parent_span_id for name, span in spans.items()} == dict.fromkeys(
        STAGES, root.span_id
    )
    assert attributes(root)["input.value"] == "canteen"
    assert attributes(root)["retrieval.documents.0.document.id"] == "p"
    kinds = [attributes(spans[name])["openinference.span.kind"] for name in STAGES[2:5]]
    assert kinds == ["RETRIEVER", "CHAIN", "RERANKER"]
    starts = [span.start_time_unix_nano for span in (root, spans["dense"], spans["assembly"])]
    assert starts == sorted(starts)


def test_a_request_that_crossed_the_workers_is_one_trace_under_its_caller(on_streams, receiver):
    trace_id, header = traceparent()
    query = {"text": "canteen", **PATIENT}
    on_streams.post("/v1/query", query, "staff", headers={"traceparent": header})
    assert_connected(eventually(lambda: receiver.trace(trace_id), 60))
    assert b"opens at noon" not in receiver.raw and b"staff" not in receiver.raw


@pytest.fixture
def exporting(monkeypatch):
    with receiving() as receiver:
        for name, value in receiver.environment.items():
            monkeypatch.setenv(name, value)
        yield receiver


def test_passage_text_is_exported_on_request(exporting, embedded, monkeypatch):
    monkeypatch.setenv("EVITRAIL_OTEL_PASSAGES", "true")
    trail, (trace_id, header) = embedded(SETTINGS), traceparent()
    trail.ingest(DOCUMENTS)
    trail.ask("canteen", principals=["staff"], traceparent=header, **PATIENT)
    trail.close()
    spans = exporting.trace(trace_id)
    content = attributes(spans["evitrail.query"])["retrieval.documents.0.document.content"]
    assert content == "canteen opens at noon"
    assert_connected(spans)


def test_an_unsampled_parent_is_left_out_and_a_malformed_one_starts_a_trace(exporting, embedded):
    trail = embedded(SETTINGS)
    trail.ask("unsampled", traceparent=traceparent("00")[1], **PATIENT)
    trail.ask("malformed", traceparent="00-zz", **PATIENT)
    trail.close()
    [root] = [span for span in exporting.spans if span.name == "evitrail.query"]
    assert (attributes(root)["input.value"], root.parent_span_id) == ("malformed", b"")


def test_export_that_cannot_work_says_why(exporting, monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    with pytest.raises(InvalidInput, match="`otel` extra"):
        open_exporter(None)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    with pytest.raises(InvalidInput, match="not grpc"):
        open_exporter(None)
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "none")
    assert open_exporter(None) is None
