"""Each of the demo's processes keeps its spans in a file, and may send them over OTLP too."""

import threading
from collections.abc import Sequence
from pathlib import Path

from opentelemetry import trace
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from otel_evidence.contract.sdk_span import from_sdk_span
from otel_evidence.demo.bank import TRANSFER
from otel_evidence.otlp.exporter import OtlpExporter
from otel_evidence.sdk.recorder import Recorder
from otel_evidence.sources.writing import to_json_line

OTLP_FAILED = "otlp-failed"


class _Exporter(SpanExporter):
    def __init__(self, path: Path, otlp: bool) -> None:
        self._path = path
        self._failed = path.with_name(OTLP_FAILED)
        self._otlp = OtlpExporter(retries=4) if otlp else None
        self._lock = threading.Lock()

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        with self._lock:
            with self._path.open("ab") as file:
                file.write(to_json_line(map(from_sdk_span, spans)))
            # Each failure takes the exporter's whole timeout, so all processes stop at the first.
            otlp = None if self._failed.exists() else self._otlp
            if otlp and otlp.export(spans) is not SpanExportResult.SUCCESS:
                self._failed.touch()
        return SpanExportResult.SUCCESS


def start_recorder(component: str, folder: Path, key: str, otlp: bool, *, traces: bool) -> Recorder:
    """With `traces`, the process's ordinary spans, such as MCP's own, go the same way."""
    exporter = _Exporter(folder / f"{component}.jsonl", otlp)
    resource = Resource.create({SERVICE_NAME: component})
    provider = TracerProvider(ALWAYS_ON, resource, shutdown_on_exit=False)
    if traces:
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        trace.set_tracer_provider(provider)
    return Recorder(
        component,
        exporter=exporter,
        key=key,
        tools=[TRANSFER],
        label_targets=True,
        tracer_provider=provider,
    )
