"""Exports a witness's effects, and lets the source drop them only once they are safe."""

import time
from collections.abc import Callable
from contextlib import suppress

from otel_evidence.contract.errors import EvidenceError
from otel_evidence.contract.tallies import Watch
from otel_evidence.record.core import core
from otel_evidence.record.values import logger
from otel_evidence.sdk.pipeline import pipeline_of
from otel_evidence.sdk.recorder import Recorder
from otel_evidence.witness.effects import Effect
from otel_evidence.witness.ledger import Ledger
from otel_evidence.witness.source import Loss, Source, SourceError

_FLUSH_SECONDS = 1.0
_RETRY_SECONDS = 0.2
_COMPLAIN_AFTER_SECONDS = 10.0

GiveUp = Callable[[], bool]


class UndeliveredError(EvidenceError):
    """The exporter did not take the effects. They stay where they were."""


class Delivery:
    def __init__(self, recorder: Recorder, source: Source) -> None:
        self._pipeline = pipeline_of(recorder)
        self._source = source
        self._ledger = Ledger(core(recorder).producer, source)

    def send_all(
        self,
        patience: Callable[[], GiveUp],
        watch: Watch | None,
        *,
        is_finished: bool,
        closing: bool = False,
        is_stopped: Callable[[], bool] = lambda: False,
    ) -> int:
        """One pass over the source. Returns the number of effects."""
        reported, delivered = 0, set[str]()
        for batch in self._source.batches(is_finished):
            self._ledger.forget(delivered)
            if is_stopped():
                return reported
            delivered = self._ledger.enter(batch)
            self._send(patience())
            reported += sum(isinstance(entry, Effect) for entry in batch)
            if any(isinstance(entry, Loss) for entry in batch):
                watch = None
        self._ledger.forget()
        self._ledger.enter([], watch, closing=closing)
        self._send(patience())
        return reported

    def report(self, loss: Loss, give_up: GiveUp) -> None:
        self._ledger.enter([loss])
        with suppress(SourceError):  # The saved state may have gone with the outbox.
            self._ledger.save()
        self._export(give_up)
        self._ledger.unsent = []

    def _send(self, give_up: GiveUp) -> None:
        if self._ledger.unsent:
            self._ledger.save()
            self._export(give_up)
            self._ledger.unsent = []
            self._ledger.save()

    def _export(self, give_up: GiveUp) -> None:
        dropped, complain_at = None, time.monotonic() + _COMPLAIN_AFTER_SECONDS
        while True:
            if dropped != self._pipeline.dropped:  # the queue retries, but not for ever
                dropped = self._pipeline.dropped
                for item in self._ledger.unsent:
                    self._pipeline.put(*item)
            if self._pipeline.flush(_FLUSH_SECONDS) and dropped == self._pipeline.dropped:
                return
            message = f"{self._source.name}: the exporter has not taken the effects, which are kept"
            if give_up():
                raise UndeliveredError(f"{message}; check OTEL_EXPORTER_OTLP_ENDPOINT")
            if time.monotonic() > complain_at:
                complain_at = float("inf")
                logger.warning("%s; still trying", message)
            time.sleep(_RETRY_SECONDS)
