"""Traces, sent to an OpenTelemetry collector."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from engine_service.telemetry import Span, Traces

_W3C = TraceContextTextMapPropagator()


class _OtlpSpan(Span):
    def __init__(self, span: trace.Span) -> None:
        self._span = span

    def note(self, name: str, value: str) -> None:
        self._span.set_attribute(name, value)

    def fail(self, kind: str) -> None:
        self._span.set_attribute("error.type", kind)
        self._span.set_status(trace.StatusCode.ERROR)


class OtlpTraces(Traces):
    is_on = True

    def __init__(self, endpoint: str) -> None:
        # `OTEL_SERVICE_NAME` and `OTEL_RESOURCE_ATTRIBUTES` go over our default.
        resource = Resource.create({"service.name": "ripresa"})
        self._provider = TracerProvider(resource=resource.merge(OTELResourceDetector().detect()))
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint, timeout=3)))
        self._tracer = self._provider.get_tracer("ripresa")

    @contextmanager
    def span(
        self, name: str, parent: Mapping[str, str] | None = None, *, is_request: bool = False
    ) -> Iterator[Span]:
        context = _W3C.extract(parent) if parent and parent.get("traceparent") else None
        kind = trace.SpanKind.CLIENT if is_request else trace.SpanKind.INTERNAL
        # An exception's text may quote a payload.
        with self._tracer.start_as_current_span(
            name, context, kind, record_exception=False, set_status_on_exception=False
        ) as span:
            yield _OtlpSpan(span)

    def headers(self) -> dict[str, str]:
        headers: dict[str, str] = {}
        _W3C.inject(headers)
        return headers

    def close(self) -> None:
        self._provider.shutdown()
