"""Sends the canaries, and waits for them at the pipeline's end."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_evidence.contract.errors import EvidenceError, InputError
from otel_evidence.contract.span import Span
from otel_evidence.sources.reading import Reading

_SPANS_PER_REQUEST = 256
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 8.0

Source = Callable[[], AbstractContextManager[tuple[Iterator[Span], Reading]]]


class Arrivals(NamedTuple):
    # By span id, which outlives the loss of any attribute. A span may be stored more than once.
    copies: dict[str, list[Span]]
    damage: list[str]


def send(spans: Sequence[ReadableSpan], exporter: SpanExporter) -> None:
    try:
        for start in range(0, len(spans), _SPANS_PER_REQUEST):
            result = exporter.export(spans[start : start + _SPANS_PER_REQUEST])
            if result != SpanExportResult.SUCCESS:
                raise EvidenceError("the canaries were not taken; check OTEL_EXPORTER_OTLP_*")
    finally:
        exporter.shutdown()


def collect(span_ids: set[str], source: Source, seconds: float) -> Arrivals:
    """Reads until all have come, or once more after the time is up."""
    deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE
    while True:
        is_last = time.monotonic() >= deadline
        try:
            arrivals = _read(span_ids, source)
        except InputError:
            # A file that the pipeline has yet to write is absent, or empty.
            if is_last:
                raise
        else:
            if is_last or len(arrivals.copies) == len(span_ids):
                return arrivals
        time.sleep(max(0, min(pause, deadline - time.monotonic())))
        pause = min(2 * pause, _LONGEST_PAUSE)


def _read(span_ids: set[str], source: Source) -> Arrivals:
    copies: dict[str, list[Span]] = {}
    with source() as (spans, reading):
        for span in spans:
            if span.span_id in span_ids:
                copies.setdefault(span.span_id, []).append(span)
    return Arrivals(copies, reading.damage)
