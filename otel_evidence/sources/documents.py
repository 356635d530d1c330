"""Tells the JSON formats apart. An envelope that is not known is an error, never zero spans.

So are the search summaries of Jaeger and Tempo, which lack the spans' attributes.
"""

from collections.abc import Callable, Sequence
from typing import Any

from otel_evidence.contract.span import Span
from otel_evidence.otlp.bad_records import SHAPE_ERRORS, BadRecordError, cause_of
from otel_evidence.otlp.json_logs import RESOURCE_LOGS_KEYS, spans_of_logs
from otel_evidence.otlp.otlp_json import RESOURCE_KEYS, WRAPPER_KEYS, spans_of_resources
from otel_evidence.sources.console_json import span_of_object
from otel_evidence.sources.jaeger_json import admits_truncation, spans_of_trace

# Reads a JSON record of another format, or gives None if the record is not of that format.
Dialect = Callable[[dict[str, Any]], list[Span] | None]

_BACKEND_ERROR = "the backend's reply reports an error"
_OTHER_SIGNALS = frozenset(
    {"resourceMetrics", "resourceProfiles", "resource_metrics"}
    | {"severity_number"}  # The console exporter's log record.
)


def spans_of_document(
    document: Any, faults: list[str], dialects: Sequence[Dialect] = ()
) -> list[Span]:
    """Adds a cause to `faults` for each bad span, and raises if the whole is bad."""
    try:
        if type(document) is not dict:
            raise BadRecordError("JSON, but not an object that holds spans")
        for dialect in dialects:
            if (spans := dialect(document)) is not None:
                return spans
        return _spans(document, faults)
    except BadRecordError:
        raise
    except SHAPE_ERRORS as error:
        raise BadRecordError(cause_of(error)) from None


def loss_admitted_by(document: dict[str, Any], spans: list[Span]) -> str | None:
    """What a backend's reply says about spans that it left out."""
    if any(map(admits_truncation, spans)):
        return "Jaeger cut a trace at its max_trace_size; --jaeger fetches it whole"
    if "trace" in document and document.get("status") in ("PARTIAL", 1):
        return "Tempo marks the trace as partial"
    if "data" in document and document.get("errors"):
        return _BACKEND_ERROR
    return None


def is_console_span(document: dict[str, Any]) -> bool:
    return "context" in document and "name" in document and "attributes" in document


def is_other_output(value: Any) -> bool:
    """Whether JSON that could not be read has no sign of having been spans."""
    if type(value) is dict:
        return value.keys().isdisjoint(
            ("attributes", "parent_id", "spans", *RESOURCE_KEYS, *RESOURCE_LOGS_KEYS)
        )
    return type(value) is not list


def _spans(document: dict[str, Any], faults: list[str]) -> list[Span]:
    # Every envelope that is there is read, so that none can hide another.
    batches = []
    for key, value in document.items():
        if key in RESOURCE_KEYS:
            batches.append(spans_of_resources(value or [], faults))
        elif key in RESOURCE_LOGS_KEYS:
            batches.append(spans_of_logs(value or [], faults))
        elif key in WRAPPER_KEYS and type(value) is dict:
            batches.append(_spans(value, faults))
        elif key == "context" and is_console_span(document):
            batches.append([span_of_object(document)])
        elif key == "data" and type(value) is list and all(map(_is_jaeger_trace, value)):
            batches += [spans_of_trace(trace, faults) for trace in value] or [[]]
        elif key == "spans" and _is_jaeger_trace(document):
            batches.append(spans_of_trace(document, faults))
    if len(batches) == 1:
        return batches[0]
    if batches or not document or not _OTHER_SIGNALS.isdisjoint(document):
        return [span for batch in batches for span in batch]
    raise BadRecordError(_why_unknown(document))


def _is_jaeger_trace(trace: Any) -> bool:
    return (
        type(trace) is dict
        and type(trace.get("spans")) is list
        and all(type(span) is dict and "spanID" in span for span in trace["spans"][:1])
    )


def _why_unknown(document: dict[str, Any]) -> str:
    if "summaries" in document:
        return "a Jaeger search summary, which holds no spans: download the traces, or use --jaeger"
    if "traces" in document:
        return (
            "a Tempo search result, which only summarises spans: "
            "fetch the traces by id, or use --tempo"
        )
    if "spans" in document:
        return "spans in a private layout, not OTLP's, Jaeger's or the console exporter's"
    if document.get("errors") or document.get("error"):
        return _BACKEND_ERROR
    return "JSON in no known trace format: it has no resourceSpans, batches, result or data"
