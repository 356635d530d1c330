"""Writes spans as OTLP. A `Span` has no kind, status, links or scope, so none is written."""

import base64
import math
import os
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from otel_evidence.config.files import unwritable
from otel_evidence.contract.span import Span

_OWNER_ONLY = 0o600


def write_json_lines(spans: Iterable[Span], path: str | os.PathLike[str]) -> None:
    try:
        with open_private(Path(path)) as file:
            file.writelines(to_json_line([span]) for span in spans)
    except OSError as error:
        raise unwritable(path, error) from None


def open_private(path: Path) -> BinaryIO:
    """Empties a file, or makes it, so that only its owner can read what is then written."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, _OWNER_ONLY)
    file = os.fdopen(descriptor, "wb")
    # A pipe or a device, such as /dev/stdout, is not ours to change.
    if stat.S_ISREG(os.fstat(descriptor).st_mode):
        path.chmod(_OWNER_ONLY)
    return file


def to_json_line(spans: Iterable[Span]) -> bytes:
    """One OTLP/JSON request, with its newline."""
    groups = [
        {
            "resource": {"attributes": _json_pairs(_resource(service))},
            "scopeSpans": [{"spans": [_json_span(span) for span in group]}],
        }
        for service, group in by_service(spans).items()
    ]
    return orjson.dumps({"resourceSpans": groups}, option=orjson.OPT_APPEND_NEWLINE)


def by_service(spans: Iterable[Span]) -> dict[str, list[Span]]:
    groups: dict[str, list[Span]] = {}
    for span in spans:
        groups.setdefault(span.service, []).append(span)
    return groups


def _resource(service: str) -> dict[str, str]:
    return {"service.name": service} if service else {}


def _json_span(span: Span) -> dict[str, Any]:
    written: dict[str, Any] = {"traceId": span.trace_id, "spanId": span.span_id}
    if span.parent_span_id:
        written["parentSpanId"] = span.parent_span_id
    written["name"] = span.name
    written["startTimeUnixNano"] = str(span.start_ns)
    written["endTimeUnixNano"] = str(span.end_ns)
    written["attributes"] = _json_pairs(span.attributes)
    if span.events:
        written["events"] = [
            {"timeUnixNano": str(span.start_ns), "name": name, "attributes": _json_pairs(values)}
            for name, values in span.events
        ]
    return written


def _json_pairs(attributes: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key, "value": _json_value(value)} for key, value in attributes.items()]


def _json_value(value: Any) -> dict[str, Any]:
    match value:
        case str():
            return {"stringValue": value}
        case bool():
            return {"boolValue": value}
        case int() if -(1 << 63) <= value < 1 << 63:
            return {"intValue": str(value)}
        case float() if math.isfinite(value):
            return {"doubleValue": value}
        case float():
            return {"doubleValue": {math.inf: "Infinity", -math.inf: "-Infinity"}.get(value, "NaN")}
        case bytes():
            return {"bytesValue": base64.b64encode(value).decode()}
        case list() | tuple():
            return {"arrayValue": {"values": [_json_value(item) for item in value]}}
        case Mapping():
            return {"kvlistValue": {"values": _json_pairs(value)}}
    return {} if value is None else {"stringValue": str(value)}
