"""OpenTelemetry export: each request's trace entries become one trace."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from evitrail.errors import InvalidInput
from evitrail_workers.corpus.store import Store
from evitrail_workers.telemetry.exporter import Exporter

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider

__all__ = ["Exporter", "open_exporter"]

_PROTOCOL = "http/protobuf"


def open_exporter(store: Callable[[], Store]) -> Exporter | None:
    """None unless the standard variables name an endpoint. The store is opened only for text."""
    is_off = _is_true("OTEL_SDK_DISABLED") or os.environ.get("OTEL_TRACES_EXPORTER") == "none"
    if is_off or not _otlp("ENDPOINT"):
        return None
    if (_otlp("PROTOCOL") or _PROTOCOL) != _PROTOCOL:
        raise InvalidInput(
            f"traces are exported as {_PROTOCOL}, not {_otlp('PROTOCOL')}; change "
            "OTEL_EXPORTER_OTLP_PROTOCOL, or set OTEL_TRACES_EXPORTER=none"
        )
    provider = _provider()
    from evitrail_workers.telemetry.spans import SpanWriter

    writer = SpanWriter(provider, store if _is_true("EVITRAIL_OTEL_PASSAGES") else None)
    return Exporter(writer.write, provider.shutdown)


def _provider() -> "TracerProvider":
    """Our own, so that the app's global provider is left as it is."""
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import SpanLimits, TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        raise InvalidInput(
            "an OTLP endpoint is set, and exporting needs the `otel` extra: "
            'pip install ".[otel]", or set OTEL_TRACES_EXPORTER=none'
        ) from None
    resource = Resource.create()
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "evitrail"}))
    # Each document takes several attributes, and past the limit the SDK drops the earliest.
    limits = SpanLimits(max_span_attributes=4_096)
    provider = TracerProvider(resource=resource, span_limits=limits, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider


def _otlp(name: str) -> str | None:
    names = (f"OTEL_EXPORTER_OTLP_TRACES_{name}", f"OTEL_EXPORTER_OTLP_{name}")
    return next(filter(None, map(os.environ.get, names)), None)


def _is_true(name: str) -> bool:
    return os.environ.get(name, "").lower() in ("true", "1")
