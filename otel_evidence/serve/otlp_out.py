"""Verdicts as OTLP messages: a span, a log record, and counters with bounded labels."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.metrics.v1 import metrics_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from otel_evidence.contract import names
from otel_evidence.live.verdict_span import SPAN_NAME, VerdictSpan
from otel_evidence.sdk.event_spans import SCOPE

Resource = Mapping[str, str]

_SAMPLED = 1
_SEVERITIES = {
    "violation": ("ERROR", logs_pb2.SEVERITY_NUMBER_ERROR),
    "quarantine": ("WARN", logs_pb2.SEVERITY_NUMBER_WARN),
    "pass": ("INFO", logs_pb2.SEVERITY_NUMBER_INFO),
}


def as_spans(entries: Iterable[VerdictSpan], resource: Resource) -> bytes:
    message = trace_pb2.TracesData()

    @functools.cache
    def spans_of(tenant: str) -> Any:
        group = message.resource_spans.add()
        return _describe(group, group.scope_spans.add(), resource, tenant).spans

    for entry in entries:
        span = spans_of(entry.tenant).add(
            trace_id=bytes.fromhex(entry.trace_id),
            span_id=bytes.fromhex(entry.span_id),
            parent_span_id=bytes.fromhex(entry.parent_span_id),
            name=SPAN_NAME,
            kind=trace_pb2.Span.SPAN_KIND_INTERNAL,
            flags=_SAMPLED,
            start_time_unix_nano=(entry.start or entry.time) * 1000,
            end_time_unix_nano=(entry.start or entry.time) * 1000,
        )
        _add_attributes(span, entry.attributes)
        if entry.result == "violation":
            span.status.code, span.status.message = trace_pb2.Status.STATUS_CODE_ERROR, entry.rule
    return message.SerializeToString()


def as_logs(entries: Iterable[VerdictSpan], resource: Resource) -> bytes:
    message = logs_pb2.LogsData()

    @functools.cache
    def records_of(tenant: str) -> Any:
        group = message.resource_logs.add()
        return _describe(group, group.scope_logs.add(), resource, tenant).log_records

    for entry in entries:
        text, number = _SEVERITIES[entry.result]
        record = records_of(entry.tenant).add(
            trace_id=bytes.fromhex(entry.trace_id),
            span_id=bytes.fromhex(entry.span_id),
            event_name="evidence.verdict",
            severity_text=text,
            severity_number=number,
            time_unix_nano=entry.time * 1000,
            observed_time_unix_nano=entry.time * 1000,
        )
        record.body.string_value = entry.attributes.get(names.VERDICT_MESSAGE, entry.result)
        _add_attributes(record, entry.attributes)
    return message.SerializeToString()


def as_metrics(
    verdicts: Mapping[tuple[str, str], int],
    evictions: int,
    times: tuple[int, int],
    resource: Resource,
) -> bytes:
    """Cumulative between the two times. `verdicts` are counted by result and rule."""
    message = metrics_pb2.MetricsData()
    group = message.resource_metrics.add()
    metrics = _describe(group, group.scope_metrics.add(), resource).metrics

    def add_counter(name: str, unit: str, points: Iterable[tuple[dict[str, str], int]]) -> None:
        counter = metrics.add(name=name, unit=unit).sum
        counter.aggregation_temporality = metrics_pb2.AGGREGATION_TEMPORALITY_CUMULATIVE
        counter.is_monotonic = True
        for labels, count in points:
            point = counter.data_points.add(
                start_time_unix_nano=times[0] * 1000, time_unix_nano=times[1] * 1000, as_int=count
            )
            _add_attributes(point, {name: value for name, value in labels.items() if value})

    labels = names.VERDICT_RESULT, names.VERDICT_RULE
    by_label = [(dict(zip(labels, key, strict=True)), count) for key, count in verdicts.items()]
    add_counter("evidence.verdicts", "{verdict}", by_label)
    add_counter("evidence.evictions", "{action}", [({}, evictions)])
    return message.SerializeToString()


def _describe(group: Any, scope_group: Any, resource: Resource, tenant: str = "") -> Any:
    _add_attributes(
        group.resource, {**resource, "service.namespace": tenant} if tenant else resource
    )
    scope_group.scope.name = SCOPE.name
    return scope_group


def _add_attributes(message: Any, attributes: Mapping[str, str | int]) -> None:
    add = message.attributes.add
    for key, value in attributes.items():
        pair = add()  # Setting a field is quicker than passing it.
        pair.key = key
        if isinstance(value, str):
            pair.value.string_value = value
        else:
            pair.value.int_value = value
