"""The events in OTLP/JSON logs. A wrong shape raises, as it does for spans."""

from typing import Any

from otel_evidence.contract import agent_logs
from otel_evidence.contract.span import Span
from otel_evidence.otlp.bad_records import convert_each
from otel_evidence.otlp.ids import SPAN_DIGITS, TRACE_DIGITS, hex_id
from otel_evidence.otlp.otlp_json import nanoseconds, service_of, text

RESOURCE_LOGS_KEYS = ("resourceLogs", "resource_logs")
RECORD_KEYS = ("logRecords", "log_records")
_SCOPE_KEYS = ("scopeLogs", "scope_logs")
LOG_KEYS = (*RESOURCE_LOGS_KEYS, *_SCOPE_KEYS, *RECORD_KEYS)


def spans_of_logs(groups: list[Any], faults: list[str]) -> list[Span]:
    spans = []
    for group in groups:
        service = service_of(group.get("resource"))
        for scope in _either(group, *_SCOPE_KEYS) or ():
            spans += convert_each(_span, _either(scope, *RECORD_KEYS) or (), service, faults)
    return spans


def _span(record: dict[str, Any], service: str) -> Span | None:
    attributes = {
        pair["key"]: _text(pair.get("value"))
        for pair in record.get("attributes") or ()
        if pair.get("key") in agent_logs.READ_KEYS
    }
    said = text(_either(record, "eventName", "event_name")), _text(record.get("body")), attributes
    if not agent_logs.is_known(*said):
        return None
    trace_id = hex_id(_either(record, "traceId", "trace_id"), TRACE_DIGITS)
    span_id = hex_id(_either(record, "spanId", "span_id"), SPAN_DIGITS)
    time = nanoseconds(_either(record, "timeUnixNano", "time_unix_nano"))
    time = time or nanoseconds(_either(record, "observedTimeUnixNano", "observed_time_unix_nano"))
    return agent_logs.span_of_record(agent_logs.LogRecord(*said, trace_id, span_id, service, time))


def _text(value: dict[str, Any] | None) -> str:
    for kind, inner in (value or {}).items():
        if kind in ("stringValue", "string_value") and type(inner) is str:
            return inner
        if kind in ("boolValue", "bool_value") and type(inner) is bool:
            return str(inner).lower()
    return ""


def _either(message: dict[str, Any], camel_case: str, snake_case: str) -> Any:
    return message.get(camel_case) or message.get(snake_case)
