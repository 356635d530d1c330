"""OTLP's protobuf messages, as spans."""

from collections.abc import Sequence
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import Span as SpanMessage
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from otel_evidence.contract import agent_logs
from otel_evidence.contract.span import Span, SpanEvent
from otel_evidence.otlp.bad_records import BadRecordError, TooDeepError, convert_each
from otel_evidence.otlp.ids import SPAN_DIGITS, TRACE_DIGITS
from otel_evidence.otlp.limits import MAX_NESTING
from otel_evidence.otlp.proto_items import check_item_limits


def spans_of_message(data: bytes, faults: list[str]) -> list[Span]:
    """Decodes an export request. `TracesData` has the same bytes, and needs no gRPC."""
    try:
        check_item_limits(data)
        request = TracesData.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise BadRecordError("not a valid OTLP protobuf message of spans") from None
    spans = []
    for group in request.resource_spans:
        service = _service(group.resource.attributes)
        tenant = _service(group.resource.attributes, "service.namespace")
        for scope in group.scope_spans:
            spans += convert_each(_span, scope.spans[:], (service, tenant), faults)
    return spans


def spans_of_logs_message(data: bytes, faults: list[str]) -> list[Span]:
    """The events in an export request of logs."""
    try:
        check_item_limits(data, is_logs=True)
        request = LogsData.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise BadRecordError("not a valid OTLP protobuf message of logs") from None
    spans = []
    for group in request.resource_logs:
        service = _service(group.resource.attributes)
        for scope in group.scope_logs:
            spans += convert_each(_span_of_record, scope.log_records[:], service, faults)
    return spans


def _service(pairs: Sequence[KeyValue], key: str = "service.name") -> str:
    return {pair.key: pair.value.string_value for pair in pairs}.get(key, "")


def _span_of_record(record: LogRecord, service: str) -> Span | None:
    attributes = {
        pair.key: _text(pair.value)
        for pair in record.attributes
        if pair.key in agent_logs.READ_KEYS
    }
    said = record.event_name, record.body.string_value, attributes
    if not agent_logs.is_known(*said):
        return None
    ids = _hex(record.trace_id, TRACE_DIGITS), _hex(record.span_id, SPAN_DIGITS)
    time = record.time_unix_nano or record.observed_time_unix_nano
    return agent_logs.span_of_record(agent_logs.LogRecord(*said, *ids, service, time))


def _span(span: SpanMessage, origin: tuple[str, str]) -> Span:
    service, tenant = origin
    events = span.events
    return Span(
        _hex(span.trace_id, TRACE_DIGITS),
        _hex(span.span_id, SPAN_DIGITS),
        _hex(span.parent_span_id, SPAN_DIGITS),
        span.name,
        _attributes(span.attributes, 0),
        service,
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        tuple([SpanEvent(e.name, _attributes(e.attributes, 0)) for e in events]) if events else (),
        tenant,
    )


def _text(value: AnyValue) -> str:
    return str(value.bool_value).lower() if value.HasField("bool_value") else value.string_value


def _hex(raw: bytes, digits: int) -> str:
    if raw and len(raw) * 2 != digits:
        raise BadRecordError("a trace or span id has the wrong length")
    return raw.hex() if any(raw) else ""


def _attributes(pairs: Sequence[KeyValue], depth: int) -> dict[str, Any]:
    # A slice of a repeated field is a list, which is far quicker to walk.
    return {
        pair.key: (value := pair.value).string_value or value.int_value or _value(value, depth)
        for pair in pairs[:]
    }


def _value(value: AnyValue, depth: int) -> Any:
    kind = value.WhichOneof("value")
    if kind not in ("array_value", "kvlist_value"):
        return getattr(value, kind) if kind else None
    if depth >= MAX_NESTING:
        raise TooDeepError
    if kind == "array_value":
        return [_value(item, depth + 1) for item in value.array_value.values]
    return _attributes(value.kvlist_value.values, depth + 1)
