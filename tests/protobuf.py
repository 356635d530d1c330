"""Spans as an OTLP protobuf request, and back."""

from collections.abc import Iterable, Mapping
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otel_evidence.contract.span import Span
from otel_evidence.otlp.otlp_proto import spans_of_message
from otel_evidence.sources.writing import by_service


def to_request(spans: Iterable[Span]) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    for service, group in by_service(spans).items():
        resource_spans = request.resource_spans.add()
        _add_pairs(resource_spans.resource.attributes, {"service.name": service} if service else {})
        messages = resource_spans.scope_spans.add().spans
        for span in group:
            message = messages.add(
                trace_id=bytes.fromhex(span.trace_id),
                span_id=bytes.fromhex(span.span_id),
                parent_span_id=bytes.fromhex(span.parent_span_id),
                name=span.name,
                start_time_unix_nano=span.start_ns,
                end_time_unix_nano=span.end_ns,
            )
            _add_pairs(message.attributes, span.attributes)
            for event in span.events:
                added = message.events.add(name=event.name, time_unix_nano=span.start_ns)
                _add_pairs(added.attributes, event.attributes)
    return request


def spans_of_request(request: Any) -> list[Span]:
    faults: list[str] = []
    spans = spans_of_message(request.SerializeToString(), faults)
    assert not faults
    return spans


def _add_pairs(pairs: Any, attributes: Mapping[str, Any]) -> None:
    for key, value in attributes.items():
        _set_value(pairs.add(key=key).value, value)


def _set_value(message: Any, value: Any) -> None:
    match value:
        case None:
            message.SetInParent()
        case bool():
            message.bool_value = value
        case int() if -(1 << 63) <= value < 1 << 63:
            message.int_value = value
        case float():
            message.double_value = value
        case bytes():
            message.bytes_value = value
        case list() | tuple():
            message.array_value.SetInParent()
            for item in value:
                _set_value(message.array_value.values.add(), item)
        case Mapping():
            message.kvlist_value.SetInParent()
            _add_pairs(message.kvlist_value.values, value)
        case _:
            message.string_value = value if isinstance(value, str) else str(value)
