"""Sends the canaries, and waits for them at the pipeline's end."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from typing import NamedTuple

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_evidence.contract.errors import EvidenceError, InputError
from otel_evidence.contract.span import Span
from otel_evidence.otlp.client import Client, NotDeliveredError
from otel_evidence.otlp.environment import Endpoint
from otel_evidence.probe.markers import Markers
from otel_evidence.sources.reading import Reading

_SPANS_PER_REQUEST = 256
_ATTEMPTS = 5
_NOT_TAKEN = "the canaries were not taken; check OTEL_EXPORTER_OTLP_*"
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
                raise EvidenceError(_NOT_TAKEN)
    finally:
        exporter.shutdown()


def plant(request: bytes, endpoint: Endpoint) -> None:
    with closing(Client([endpoint])) as client:
        for retries_left in reversed(range(_ATTEMPTS)):
            try:
                client.send(endpoint.signal, request)
                return
            except NotDeliveredError as error:
                if error.is_final and endpoint.signal == "logs":
                    # A pipeline that takes no logs stores none, and the report says that none came.
                    return
                if error.is_final or not retries_left:
                    raise EvidenceError(f"{_NOT_TAKEN} ({error})") from None
                time.sleep(1)


def collect(
    source: Source,
    seconds: float,
    span_ids: Collection[str] = (),
    is_all: Callable[[Arrivals], bool] = lambda _: True,
    markers: Markers | None = None,
) -> Arrivals:
    """Reads until all has come, or once more after the time is up."""
    deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE
    while True:
        is_last = time.monotonic() >= deadline
        try:
            arrivals = _read(span_ids, source, markers)
        except InputError:
            # A file that the pipeline has yet to write is absent, or empty.
            if is_last:
                raise
        else:
            if is_last or is_all(arrivals):
                return arrivals
        time.sleep(max(0, min(pause, deadline - time.monotonic())))
        pause = min(2 * pause, _LONGEST_PAUSE)


def _read(span_ids: Collection[str], source: Source, markers: Markers | None) -> Arrivals:
    copies: dict[str, list[Span]] = {}
    with source() as (spans, reading):
        if markers:
            reading.on_bytes = markers.look_in
        for span in spans:
            if markers and span.span_id not in span_ids:
                # A store of `serve` shows no bytes.
                markers.look_in(repr(span).encode())
            if span.span_id in span_ids:
                copies.setdefault(span.span_id, []).append(span)
    return Arrivals(copies, reading.damage)
