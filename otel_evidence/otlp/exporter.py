"""The span exporter that the standard variables describe."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from opentelemetry import context
from opentelemetry.context import _SUPPRESS_INSTRUMENTATION_KEY
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_evidence.otlp.client import LONGEST_DELAY_SECONDS, Client, NotDeliveredError
from otel_evidence.otlp.environment import traces_endpoint

_LOG_EVERY_SECONDS = 10.0

_log = logging.getLogger("otel_evidence")
_shared: list[SpanExporter] = []


class Batch(list[ReadableSpan]):
    """Spans whose sender learns why they were not taken, even through an exporter that wraps."""

    failure: NotDeliveredError | None = None


class OtlpExporter(SpanExporter):
    """Unlike the SDK's, it succeeds only if every span was taken, and obeys any `Retry-After`."""

    def __init__(self, retries: int = 0) -> None:
        from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

        self._encode = encode_spans
        self._client = Client([traces_endpoint()])
        self._retries = retries
        self._failure: NotDeliveredError | None = None
        self._quiet_until = self._next_log = 0.0

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        failure = self._attempt(spans)
        for retry in range(self._retries):
            if failure and not failure.is_final:
                time.sleep(2**retry / 2)
                failure = self._attempt(spans)
        if isinstance(spans, Batch):
            spans.failure = failure
        return SpanExportResult.FAILURE if failure else SpanExportResult.SUCCESS

    def _attempt(self, spans: Sequence[ReadableSpan]) -> NotDeliveredError | None:
        if time.monotonic() < self._quiet_until:
            return self._failure
        try:
            self._client.send("traces", self._encode(spans).SerializeToString())
        except NotDeliveredError as error:
            now = time.monotonic()
            if error.delay and not error.is_invalid:
                self._failure = error
                self._quiet_until = now + min(error.delay, LONGEST_DELAY_SECONDS)
            if now >= self._next_log:
                self._next_log = now + _LOG_EVERY_SECONDS
                _log.error("spans were not taken at OTEL_EXPORTER_OTLP_ENDPOINT: %s", error)
            return error
        return None

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True

    def shutdown(self) -> None:
        self._client.close()


def share(exporter: SpanExporter) -> None:
    """Makes this the default exporter of the process's later recorders."""
    _shared[:] = [exporter]


def exporter_from_environment() -> SpanExporter:
    return _shared[0] if _shared else OtlpExporter()


@contextmanager
def not_traced() -> Iterator[None]:
    """For an export, whose own requests would otherwise make more spans."""
    token = context.attach(context.set_value(_SUPPRESS_INSTRUMENTATION_KEY, True))
    try:
        yield
    finally:
        context.detach(token)
