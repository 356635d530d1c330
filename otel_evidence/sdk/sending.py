"""Exports a batch of events so that one span which the endpoint refuses blocks no other.

A refused batch is halved until the refused spans stand alone. After status 400 or 413 such a span
is dropped, as are those that a partial success rejects.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_evidence.otlp.client import NotDeliveredError
from otel_evidence.otlp.exporter import Batch
from otel_evidence.record.producer import Place
from otel_evidence.record.values import Attributes, log_failure
from otel_evidence.sdk.event_spans import EventSpans, event_span

BATCH_SIZE = 512

# An event, where its span hangs, and when that ends.
Item = tuple[Attributes, Place, int]

_turns = itertools.count()


@dataclass
class Sent:
    """What became of some items. Those that are in none of the lists were delivered."""

    # The endpoint would never take these.
    refused: list[Item] = field(default_factory=list)
    # These may be taken later.
    unsent: list[Item] = field(default_factory=list)
    # The endpoint rejected `rejected` of these, and did not say which.
    doubtful: list[Item] = field(default_factory=list)
    rejected: int = 0
    delivered: int = 0
    # Why the last request failed, in words that hold no secret.
    cause: str = ""
    # Whether the endpoint's answer says that it may soon be back.
    is_transient: bool = False

    @property
    def is_outage(self) -> bool:
        return bool(self.unsent) and not self.delivered


class Sending:
    """One attempt. A request that fails is halved, for as long as the endpoint takes anything.

    OTLP forbids sending a partial success again. Only `is_exact` does so, for a caller that has to
    know which items were rejected.
    """

    def __init__(self, exporter: SpanExporter, spans: EventSpans, *, is_exact: bool) -> None:
        self._exporter = exporter
        self._spans = spans
        self._is_exact = is_exact
        self._sent = Sent()
        self._failed_probes = 0

    def send(self, items: Sequence[Item]) -> Sent:
        for start in range(0, len(items), BATCH_SIZE):
            self._send(list(items[start : start + BATCH_SIZE]))
        return self._sent

    def _send(self, items: list[Item]) -> None:
        sent = self._sent
        if self._failed_probes >= (2 if sent.delivered else 1):
            sent.unsent += items
        elif not items or not (failure := self._export(items)):
            return
        elif failure.rejected >= len(items) or (len(items) == 1 and failure.is_invalid):
            sent.refused += items
        elif failure.rejected and not self._is_exact:
            sent.doubtful += items
            sent.rejected += failure.rejected
        elif len(items) == 1:
            sent.unsent += items
        elif failure.rejected or failure.is_too_large or (failure.is_invalid and sent.delivered):
            self._halve(items)
        else:
            self._probe(items)

    def _probe(self, items: list[Item]) -> None:
        """One span alone tells an outage from a refusal. Each attempt picks another."""
        one = items.pop(next(_turns) % len(items))
        delivered = self._sent.delivered
        self._send([one])
        if self._sent.delivered > delivered:
            self._halve(items)
        else:
            self._failed_probes += 1
            self._sent.unsent += items

    def _halve(self, items: list[Item]) -> None:
        self._send(items[: len(items) // 2])
        self._send(items[len(items) // 2 :])

    def _export(self, items: list[Item]) -> NotDeliveredError | None:
        batch = Batch()
        try:
            resource = self._spans.resource()
            batch += [event_span(resource, *item) for item in items]
            if self._exporter.export(batch) is not SpanExportResult.FAILURE:
                self._sent.delivered += len(items)
                self._failed_probes = 0
                return None
        except Exception as error:
            log_failure("a batch, which the exporter refused", error)
        failure = batch.failure or NotDeliveredError("the exporter failed", is_final=True)
        self._sent.cause, self._sent.is_transient = str(failure), not failure.is_final
        return failure
