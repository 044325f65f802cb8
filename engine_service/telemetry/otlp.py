"""Traces, sent to an OpenTelemetry collector."""

from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from engine_service.telemetry import Note, Traces

_W3C = TraceContextTextMapPropagator()


class OtlpTraces(Traces):
    def __init__(self, endpoint: str) -> None:
        self._provider = TracerProvider(resource=Resource.create({"service.name": "ripresa"}))
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint, timeout=3)))
        self._tracer = self._provider.get_tracer("ripresa")

    @contextmanager
    def span(self, name: str, parent: str = "") -> Iterator[Note]:
        context = _W3C.extract({"traceparent": parent}) if parent else None
        # An exception's text may quote a payload.
        with self._tracer.start_as_current_span(
            name, context, record_exception=False, set_status_on_exception=False
        ) as span:
            yield span.set_attribute

    def headers(self) -> dict[str, str]:
        headers: dict[str, str] = {}
        _W3C.inject(headers)
        return headers

    def close(self) -> None:
        self._provider.shutdown()
