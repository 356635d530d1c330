"""A span as the Python SDK's console exporter, or `ReadableSpan.to_json`, prints it."""

from datetime import UTC, datetime
from typing import Any

from otel_evidence.contract.span import Span, SpanEvent
from otel_evidence.otlp.bad_records import TooDeepError
from otel_evidence.otlp.ids import SPAN_DIGITS, TRACE_DIGITS, hex_id
from otel_evidence.otlp.limits import MAX_NESTING
from otel_evidence.otlp.otlp_json import nanoseconds, text
from otel_evidence.sources.time_range import since_epoch


def span_of_object(span: dict[str, Any]) -> Span:
    context = span["context"] or {}
    resource = span.get("resource") or {}
    service = resource.get("attributes", resource).get("service.name", "")
    return Span(
        hex_id(context.get("trace_id"), TRACE_DIGITS),
        hex_id(context.get("span_id"), SPAN_DIGITS),
        hex_id(span.get("parent_id"), SPAN_DIGITS),
        text(span["name"]),
        _attributes(span),
        service if type(service) is str else "",
        _time(span.get("start_time")),
        _time(span.get("end_time")),
        tuple(SpanEvent(text(e.get("name")), _attributes(e)) for e in span.get("events") or ()),
    )


def _attributes(owner: dict[str, Any]) -> dict[str, Any]:
    attributes: dict[str, Any] = owner.get("attributes") or {}
    level = list(attributes.values())
    for _ in range(MAX_NESTING + 1):
        containers = [value for value in level if isinstance(value, list | dict)]
        if not containers:
            return attributes
        level = [v for c in containers for v in (c.values() if isinstance(c, dict) else c)]
    raise TooDeepError


def _time(stamp: str | None) -> int:
    if not stamp:
        return 0
    time = datetime.fromisoformat(stamp)
    return nanoseconds(since_epoch(time.replace(tzinfo=time.tzinfo or UTC)))
