"""A trace as Jaeger's UI downloads it, and as `/api/traces` gives it."""

import base64
from typing import Any

from otel_evidence.contract.span import Span, SpanEvent
from otel_evidence.otlp.bad_records import BadRecordError, convert_each
from otel_evidence.otlp.ids import SPAN_DIGITS, TRACE_DIGITS, hex_id
from otel_evidence.otlp.otlp_json import nanoseconds, text

# Where API v3 has what the download calls a span's `warnings`.
_WARNINGS = "@jaeger@warnings"


def admits_truncation(span: Span) -> bool:
    """Past its `max_trace_size`, Jaeger drops a trace's spans, and marks only the first one."""
    return "spans, showing first" in str(span.attributes.get(_WARNINGS, ""))


def spans_of_trace(trace: dict[str, Any], faults: list[str]) -> list[Span]:
    processes = trace.get("processes") or {}
    return convert_each(_span, trace["spans"], processes, faults)


def _span(span: dict[str, Any], processes: dict[str, Any]) -> Span:
    trace_id = hex_id(span["traceID"], TRACE_DIGITS)
    process = span.get("process") or processes.get(span.get("processID", "")) or {}
    start_ns = nanoseconds(int(span.get("startTime") or 0) * 1000)
    attributes = _tags(span.get("tags"))
    if warnings := span.get("warnings"):
        attributes[_WARNINGS] = [text(warning) for warning in warnings]
    return Span(
        trace_id,
        hex_id(span["spanID"], SPAN_DIGITS),
        _parent(span, trace_id),
        text(span.get("operationName")),
        attributes,
        text(process.get("serviceName")),
        start_ns,
        nanoseconds(start_ns + int(span.get("duration") or 0) * 1000),
        tuple(map(_event, span.get("logs") or ())),
    )


def _parent(span: dict[str, Any], trace_id: str) -> str:
    # Links are references too.
    for reference in span.get("references") or ():
        is_local = hex_id(reference.get("traceID"), TRACE_DIGITS) == trace_id
        if is_local and reference.get("refType") == "CHILD_OF":
            return hex_id(reference.get("spanID"), SPAN_DIGITS)
    return hex_id(span.get("parentSpanID"), SPAN_DIGITS)


def _event(log: dict[str, Any]) -> SpanEvent:
    fields = _tags(log.get("fields"))
    return SpanEvent(str(fields.pop("event", "")), fields)


def _tags(tags: list[Any] | None) -> dict[str, Any]:
    return {text(tag["key"]): _value(tag.get("type"), tag.get("value")) for tag in tags or ()}


def _value(kind: str | None, value: Any) -> Any:
    if isinstance(value, list | dict):
        raise BadRecordError("a tag's value is not a string, a number or a boolean")
    if kind == "int64" and type(value) is str:  # Beyond JavaScript's safe range.
        return int(value)
    if kind == "float64" and value is not None:
        return float(value)
    if kind == "binary" and type(value) is str:
        return base64.b64decode(value)
    return value
