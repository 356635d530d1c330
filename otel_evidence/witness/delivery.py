"""Exports a witness's effects, and lets the source drop them only once they are safe."""

import time
from collections.abc import Callable
from contextlib import suppress

from otel_evidence.contract import names
from otel_evidence.contract.errors import EvidenceError
from otel_evidence.contract.tallies import Watch
from otel_evidence.record.core import core
from otel_evidence.record.values import logger
from otel_evidence.sdk.pipeline import pipeline_of
from otel_evidence.sdk.recorder import Recorder
from otel_evidence.witness.effects import Effect
from otel_evidence.witness.ledger import Ledger
from otel_evidence.witness.memory import Memory
from otel_evidence.witness.source import Loss, Source, SourceError

# Events that the backend rejects wait in the saved state. Any more wait in the source.
MAX_SET_ASIDE = 1000
_RETRY_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 300.0

GiveUp = Callable[[], bool]


class UndeliveredError(EvidenceError):
    """The exporter did not take the effects. They stay where they were."""


def report_alone(recorder: Recorder, name: str, loss: Loss, give_up: GiveUp) -> None:
    """Starts a stream of tallies, since the saved one may be gone, or another witness's."""
    Delivery(recorder, Memory(name)).report(loss, give_up)


class Delivery:
    def __init__(self, recorder: Recorder, source: Source) -> None:
        self._pipeline = pipeline_of(recorder)
        self._source = source
        self._ledger = Ledger(core(recorder).producer, source)
        self._newly_set_aside: set[object] = set()
        self._retry_pause, self._retry_at = _RETRY_SECONDS, 0.0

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
        self._send(patience())  # First what is left, so that an outage piles up no tallies.
        self._ledger.enter([], watch, closing=closing)
        self._send(patience())
        self._retry_set_aside(patience(), closing=closing)
        return reported

    def report(self, loss: Loss, give_up: GiveUp) -> None:
        self._ledger.enter([loss])
        with suppress(SourceError):  # The saved state may have gone with the outbox.
            self._ledger.save()
        self._export(give_up)

    def _send(self, give_up: GiveUp) -> None:
        if self._ledger.unsent:
            self._ledger.save()
            self._export(give_up)
            self._ledger.save()

    def _export(self, give_up: GiveUp) -> None:
        """Returns once each unsent event has been taken, or set aside."""
        ledger = self._ledger
        while True:
            sent = self._pipeline.send(ledger.unsent)
            ledger.unsent = sent.refused + sent.unsent
            if not ledger.unsent:
                return
            # The backend is up, so what it would not take must not hold up the rest.
            if sent.delivered and len(ledger.unsent) + len(ledger.set_aside) <= MAX_SET_ASIDE:
                self._newly_set_aside |= {item[0][names.EVENT_ID] for item in ledger.unsent}
                ledger.set_aside, ledger.unsent = ledger.set_aside + ledger.unsent, []
                self._retry_pause, self._retry_at = _RETRY_SECONDS, 0.0
                return
            if not sent.unsent:
                raise self._rejection(len(sent.refused), sent.cause)
            if give_up():
                raise UndeliveredError(
                    f"{self._source.name}: the exporter has not taken the effects, which are kept "
                    f"({sent.cause}); check OTEL_EXPORTER_OTLP_ENDPOINT"
                )
            time.sleep(_RETRY_SECONDS)

    def _retry_set_aside(self, give_up: GiveUp, *, closing: bool) -> None:
        """At the end of a drain it raises for the events that this run has set aside."""
        ledger = self._ledger
        while ledger.set_aside and (closing or time.monotonic() >= self._retry_at):
            sent = self._pipeline.send(ledger.set_aside)
            ledger.set_aside = sent.refused + sent.unsent
            if sent.delivered:
                ledger.save()
            self._retry_pause = min(2 * self._retry_pause, _LONGEST_PAUSE_SECONDS)
            self._retry_at = time.monotonic() + self._retry_pause
            self._newly_set_aside &= {item[0][names.EVENT_ID] for item in ledger.set_aside}
            if not (closing and self._newly_set_aside):
                if ledger.set_aside:
                    logger.warning("%s", self._rejection(len(ledger.set_aside), sent.cause))
                return
            if not sent.unsent or give_up():
                self._newly_set_aside.clear()
                raise self._rejection(len(ledger.set_aside), sent.cause)
            time.sleep(_RETRY_SECONDS)

    def _rejection(self, count: int, cause: str) -> UndeliveredError:
        return UndeliveredError(
            f"{self._source.name}: the backend rejected {count} events, which are kept ({cause})"
        )
