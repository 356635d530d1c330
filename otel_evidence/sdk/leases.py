"""Lets recorders share an exporter, which only the last of them shuts down."""

import weakref
from collections.abc import Sequence

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

_leases: "weakref.WeakValueDictionary[int, Lease]" = weakref.WeakValueDictionary()
# By id, the exporters whose last recorder was dropped unclosed. Their owners may use them again.
_left_open: dict[int, SpanExporter] = {}


class Lease(SpanExporter):
    def __init__(self, exporter: SpanExporter) -> None:
        self.exporter: SpanExporter = exporter.exporter if isinstance(exporter, Lease) else exporter
        _leases[id(self)] = self
        _left_open.pop(id(self.exporter), None)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        return self.exporter.export(spans)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self.exporter.force_flush(timeout_millis)

    def shutdown(self) -> None:
        if self._end():
            self.exporter.shutdown()

    def leave_open(self) -> None:
        """Ends the lease, and puts the exporter's shutdown off until the process ends."""
        if self._end():
            _left_open[id(self.exporter)] = self.exporter

    def _end(self) -> bool:
        """Whether this was the last lease of its exporter."""
        if _leases.pop(id(self), None) is None:
            return False
        others = (reference() for reference in _leases.valuerefs())
        return not any(other and other.exporter is self.exporter for other in others)


def take_exporters_left_open() -> list[SpanExporter]:
    return [_left_open.popitem()[1] for _ in range(len(_left_open))]
