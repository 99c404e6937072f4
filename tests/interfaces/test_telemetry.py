"""OpenTelemetry, to a real OTLP receiver."""

import sys
import uuid

import pytest

from evitrail.results import STAGES
from evitrail_workers.traces.telemetry import open_exporter
from tests.interfaces.otlp import attributes, receiving
from tests.interfaces.serving import DOCUMENTS, PATIENT, SETTINGS
from tests.support.commands import HANDBOOK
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
    spans = eventually(lambda: receiver.trace(trace_id), 60)
    # It has a span for as long as another test's collection is known.
    assert spans.pop("feedback", spans["dense"]).parent_span_id == spans["evitrail.query"].span_id
    assert_connected(spans)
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


def exported(embedded, receiver):
    """Whether a query, which must succeed, sent anything."""
    with embedded(SETTINGS) as trail:
        assert trail.ask("canteen", **PATIENT).status == "ok"
    return bool(receiver.raw)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "takes grpc"),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json", "takes http/json"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "-1", "max_queue_size"),
        ("OTEL_SPAN_EVENT_COUNT_LIMIT", "many", "OTEL_SPAN_EVENT_COUNT_LIMIT"),
        ("OTEL_PYTHON_EXPORTER_OTLP_HTTP_CREDENTIAL_PROVIDER", "the_hosts", "the_hosts"),
    ],
)
def test_a_variable_that_cannot_be_followed_is_a_warning(
    exporting, embedded, monkeypatch, caplog, name, value, cause
):
    monkeypatch.setenv(name, value)
    assert not exported(embedded, exporting)
    assert "exports no traces" in caplog.text and cause in caplog.text


def test_a_missing_extra_is_a_warning(exporting, embedded, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    assert not exported(embedded, exporting)
    assert "`otel` extra" in caplog.text


@pytest.mark.parametrize(
    ("endpoint", "cause"),
    [("http://127.0.0.1:4317", "takes grpc"), ("localhost:55680", "not an http://")],
)
def test_a_grpc_endpoint_is_known_without_its_protocol(monkeypatch, caplog, endpoint, cause):
    """No query is made, so nothing could be sent there."""
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
    assert open_exporter(None) is None
    assert cause in caplog.text


@pytest.mark.parametrize(
    ("name", "value", "is_sent"),
    [
        ("OTEL_TRACES_EXPORTER", "console", False),
        ("OTEL_TRACES_EXPORTER", "None", False),
        ("OTEL_TRACES_EXPORTER", "console, otlp", True),
        ("OTEL_TRACES_EXPORTER", "", True),
        ("OTEL_SDK_DISABLED", "true", False),
        ("EVITRAIL_OTEL_DISABLED", "true", False),
    ],
)
def test_traces_go_to_the_endpoint_only_if_they_are_meant_to(
    exporting, embedded, monkeypatch, caplog, name, value, is_sent
):
    monkeypatch.setenv(name, value)
    assert exported(embedded, exporting) == is_sent
    assert "exports no traces" not in caplog.text


def test_commands_and_the_collector_run_beside_an_app_that_uses_grpc(exporting, cli):
    cli.environment |= exporting.environment | {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}
    assert "takes grpc" in cli.run("ingest", HANDBOOK / "returns.md").stderr
    with cli.up():
        assert cli.json("ask", "returns", "--deadline", 60_000)["evidence"]
    assert not exporting.raw


def test_mcp_starts_under_its_clients_propagator(cli):
    cli.environment["OTEL_PROPAGATORS"] = "xray"
    assert cli.run("mcp", status=None).returncode == 0
