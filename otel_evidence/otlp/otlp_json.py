"""OTLP/JSON as spans, with the spellings of Tempo, Grafana and protobuf's own JSON printer.

This is the hot path of `check`. A wrong shape raises whatever Python raises for it, and
`bad_records.cause_of` turns that into damage.
"""

import base64
from typing import Any

from otel_evidence.contract.span import Span, SpanEvent
from otel_evidence.otlp.bad_records import BadRecordError, TooDeepError, convert_each
from otel_evidence.otlp.ids import SPAN_DIGITS, TRACE_DIGITS, URL_SAFE_TO_USUAL, hex_id
from otel_evidence.otlp.limits import MAX_NESTING

RESOURCE_KEYS = ("resourceSpans", "resource_spans", "batches")
# Jaeger's API v3 and Tempo's API v2 put the resources under one of these.
WRAPPER_KEYS = ("result", "trace")
SCOPE_KEYS = (
    *("scopeSpans", "scope_spans"),
    *("instrumentationLibrarySpans", "instrumentation_library_spans"),
)


def spans_of_resources(groups: list[Any], faults: list[str]) -> list[Span]:
    spans = []
    for group in groups:
        resource = group.get("resource")
        origin = service_of(resource), service_of(resource, "service.namespace")
        for key in group:
            if key in SCOPE_KEYS:
                for scope in group[key] or ():
                    spans += convert_each(_span, scope.get("spans") or (), origin, faults)
            elif key == "spans":
                raise BadRecordError("spans stand directly under a resource, with no scopeSpans")
    return spans


def service_of(resource: dict[str, Any] | None, key: str = "service.name") -> str:
    for pair in (resource and resource.get("attributes")) or ():
        if pair.get("key") == key:
            name = _value(pair.get("value"), 0)
            return name if type(name) is str else ""
    return ""


def _span(span: dict[str, Any], origin: tuple[str, str]) -> Span:
    service, tenant = origin
    get = span.get
    events = get("events")
    return Span(
        hex_id(get("traceId") or get("trace_id"), TRACE_DIGITS),
        hex_id(get("spanId") or get("span_id"), SPAN_DIGITS),
        hex_id(get("parentSpanId") or get("parent_span_id"), SPAN_DIGITS),
        text(get("name")),
        _attributes(get("attributes"), 0),
        service,
        nanoseconds(get("startTimeUnixNano") or get("start_time_unix_nano")),
        nanoseconds(get("endTimeUnixNano") or get("end_time_unix_nano")),
        tuple(map(_event, events)) if events else (),
        tenant,
    )


def _event(event: dict[str, Any]) -> SpanEvent:
    return SpanEvent(text(event.get("name")), _attributes(event.get("attributes"), 0))


def text(value: object) -> str:
    if type(value) is str:
        return value
    if value is None:
        return ""
    raise BadRecordError("a name is not a string")


def nanoseconds(value: str | float | None) -> int:
    time = int(value or 0)
    if not 0 <= time < 1 << 64:
        raise BadRecordError("a time is out of range")
    return time


def _attributes(pairs: list[Any] | None, depth: int) -> dict[str, Any]:
    attributes = {}
    for pair in pairs or ():
        try:
            key, value = pair["key"], pair["value"].get("stringValue")
        except (KeyError, AttributeError):  # An empty key or value may be left out.
            key, value = pair.get("key", ""), None
        if type(key) is not str:
            raise BadRecordError("an attribute's key is not a string")
        attributes[key] = value if type(value) is str else _value(pair.get("value"), depth)
    return attributes


def _value(value: dict[str, Any] | None, depth: int) -> Any:
    if value is None:
        return None
    if len(value) == 1 and type(digits := value.get("intValue")) is str:  # as most are
        return int(digits)
    for kind, inner in value.items():
        if inner is None:
            continue
        match kind:
            case "intValue" | "int_value":
                # Rounding a fraction would change what was recorded.
                return inner if type(inner) is float and inner % 1 else int(_number(inner))
            case "stringValue" | "string_value" if type(inner) is str:
                return inner
            case "boolValue" | "bool_value" if type(inner) is bool:
                return inner
            case "doubleValue" | "double_value":
                return float(_number(inner))
            case "bytesValue" | "bytes_value":
                return base64.b64decode((inner + "==").translate(URL_SAFE_TO_USUAL))
            case "arrayValue" | "array_value" | "kvlistValue" | "kvlist_value":
                if depth >= MAX_NESTING:
                    raise TooDeepError
                if kind.startswith("kvlist"):
                    return _attributes(inner.get("values"), depth + 1)
                return [_value(item, depth + 1) for item in inner.get("values") or ()]
            case "stringValue" | "string_value" | "boolValue" | "bool_value":
                raise BadRecordError("an attribute's value is not of the type that it declares")
    return None


def _number(value: str | float) -> str | float:
    if type(value) is bool:
        raise BadRecordError("an attribute's value is not of the type that it declares")
    return value
