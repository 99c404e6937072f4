"""OpenTelemetry export: each request's trace entries become one trace."""

import logging
import os
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from evitrail.errors import InvalidInput
from evitrail_workers.traces.telemetry.exporter import Exporter, LoadDocuments

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider

__all__ = ["Exporter", "open_exporter"]

log = logging.getLogger(__name__)

_PROTOCOL = "http/protobuf"
_GRPC_PORT = 4317


def open_exporter(load_documents: LoadDocuments) -> Exporter | None:
    """Starts export if the standard variables ask for it. Documents are loaded only for text.

    The variables may be meant for the host app, so one that we can't follow is only a warning.
    """
    if not _is_asked_for():
        return None
    try:
        _check_protocol()
        provider = _provider()
        from evitrail_workers.traces.telemetry.spans import SpanWriter
    # The SDK raises errors of many kinds for a variable that it doesn't like.
    except Exception as error:
        log.warning(
            "Evitrail exports no traces: %s. Set EVITRAIL_OTEL_DISABLED=true if that is intended",
            error,
        )
        return None
    writer = SpanWriter(provider, load_documents if _is_true("EVITRAIL_OTEL_PASSAGES") else None)
    return Exporter(writer.write, provider.shutdown)


def _is_asked_for() -> bool:
    """An endpoint may be there for metrics or logs alone, while traces go elsewhere."""
    if _is_true("OTEL_SDK_DISABLED") or _is_true("EVITRAIL_OTEL_DISABLED"):
        return False
    exporters = (_variable("OTEL_TRACES_EXPORTER") or "otlp").lower().split(",")
    is_chosen = any(name.strip() in ("otlp", "otlp_proto_http") for name in exporters)
    return is_chosen and bool(_otlp("ENDPOINT"))


def _check_protocol() -> None:
    """Many SDKs default to gRPC, so its endpoints often come with no protocol stated."""
    endpoint = urlsplit(_otlp("ENDPOINT"))
    protocol = _otlp("PROTOCOL").lower() or ("grpc" if endpoint.port == _GRPC_PORT else _PROTOCOL)
    if protocol != _PROTOCOL:
        raise InvalidInput(f"the OTLP endpoint takes {protocol}, and only {_PROTOCOL} is supported")
    if endpoint.scheme not in ("http", "https"):
        raise InvalidInput("the OTLP endpoint is not an http:// or https:// URL")


def _provider() -> "TracerProvider":
    """Our own, so that the app's global provider is left as it is."""
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import SpanLimits, TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        raise InvalidInput('that needs the `otel` extra (pip install ".[otel]")') from None
    resource = Resource.create()
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "evitrail"}))
    # Each document takes several attributes, and past the limit the SDK drops the earliest.
    limits = SpanLimits(max_span_attributes=4_096)
    provider = TracerProvider(resource=resource, span_limits=limits, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider


def _otlp(name: str) -> str:
    return _variable(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or _variable(f"OTEL_EXPORTER_OTLP_{name}")


def _is_true(name: str) -> bool:
    return _variable(name).lower() in ("true", "1")


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
