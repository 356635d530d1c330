"""The span exporter that the standard variables describe."""

import logging
import time
from collections.abc import Sequence

from opentelemetry import context
from opentelemetry.context import _SUPPRESS_INSTRUMENTATION_KEY
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_evidence.otlp.client import LONGEST_DELAY_SECONDS, Client, NotDeliveredError
from otel_evidence.otlp.environment import traces_endpoint

_log = logging.getLogger("otel_evidence")
_shared: list[SpanExporter] = []


class OtlpExporter(SpanExporter):
    """Makes one attempt at a batch. Unlike the SDK's, it succeeds only if every span was taken."""

    def __init__(self) -> None:
        from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

        self._encode = encode_spans
        self._client = Client([traces_endpoint()])
        self._quiet_until = 0.0
        self._last_cause = ""

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        if time.monotonic() < self._quiet_until:
            return SpanExportResult.FAILURE
        try:
            self._client.send("traces", self._encode(spans).SerializeToString())
        except NotDeliveredError as error:
            self._quiet_until = time.monotonic() + min(error.delay, LONGEST_DELAY_SECONDS)
            if str(error) != self._last_cause:
                self._last_cause = str(error)
                _log.error("spans were not taken at OTEL_EXPORTER_OTLP_ENDPOINT: %s", error)
            return SpanExportResult.FAILURE
        self._last_cause = ""
        return SpanExportResult.SUCCESS

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True

    def shutdown(self) -> None:
        self._client.close()


def share(exporter: SpanExporter) -> None:
    """Makes this the default exporter of the process's later recorders."""
    _shared[:] = [exporter]


def exporter_from_environment() -> SpanExporter:
    return _shared[0] if _shared else OtlpExporter()


def stop_tracing_this_thread() -> None:
    """For a thread that exports, whose own requests would otherwise make more spans."""
    context.attach(context.set_value(_SUPPRESS_INSTRUMENTATION_KEY, True))
