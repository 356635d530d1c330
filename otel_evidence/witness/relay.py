"""Moves effects from where they wait to the exporter: once, or for as long as it runs."""

import threading
import time
from collections.abc import Callable

from otel_evidence.contract.errors import EvidenceError
from otel_evidence.record.values import logger
from otel_evidence.sdk.recorder import Recorder
from otel_evidence.witness.delivery import Delivery, GiveUp
from otel_evidence.witness.effects import Effect
from otel_evidence.witness.source import Source

_POLL_SECONDS = 0.2
PATIENCE_SECONDS = 30.0
_CHECK_EVERY_SECONDS = 60.0
_RETRY_SECONDS = 2.0


class Relay:
    def __init__(self, source: Source, component: str, recorder: Recorder | None) -> None:
        self._source = source
        self._component = component
        self._given_recorder = recorder
        self._own_recorder: Recorder | None = None
        self._delivery: Delivery | None = None
        self._thread: threading.Thread | None = None
        self._stop = threading.Event()

    def prepare(self) -> Delivery:
        """Raises whatever is wrong with the set-up. Until now no key was needed."""
        self._source.check()
        if self._delivery is None:
            recorder = self._given_recorder
            if recorder is None:
                recorder = self._own_recorder = self._own_recorder or Recorder(self._component)
            self._delivery = Delivery(recorder, self._source)
        return self._delivery

    def drain(self, timeout: float, *, is_finished: bool = True) -> int:
        delivery = self._delivery or self.prepare()
        reported = self._pass(delivery, lambda: _after(timeout), is_finished)
        delivery.send([], _after(timeout), closing=True)
        self._source.check()  # last, so that what was seen before a trigger went is delivered
        return reported

    def follow(self, stop: threading.Event) -> None:
        delivery = self._delivery or self.prepare()
        is_check_due = _after(_CHECK_EVERY_SECONDS)
        while not stop.is_set():
            try:
                self._pass(delivery, lambda: stop.is_set, is_finished=False, stop=stop)
                if is_check_due():
                    is_check_due = _after(_CHECK_EVERY_SECONDS)
                    self._source.check()
            except EvidenceError as error:
                if not stop.is_set():
                    logger.error("%s", error)
                stop.wait(_RETRY_SECONDS)
            stop.wait(_POLL_SECONDS)

    def start(self) -> None:
        self.prepare()
        self._stop.clear()
        self._thread = threading.Thread(
            target=self.follow, args=[self._stop], name="otel-evidence-witness", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        """Ends the thread, reports what is left, and closes."""
        try:
            if self._thread:
                self._stop.set()
                self._thread.join()
                self._thread = None
                self.drain(PATIENCE_SECONDS)
        finally:
            self.close()

    def close(self) -> None:
        self._source.close()
        if self._own_recorder:
            self._own_recorder.shutdown()
        self._own_recorder = self._delivery = None

    def _pass(
        self,
        delivery: Delivery,
        patience: Callable[[], GiveUp],
        is_finished: bool,
        stop: threading.Event | None = None,
    ) -> int:
        reported = 0
        for batch in self._source.batches(is_finished):
            if stop and stop.is_set():
                break
            delivery.send(batch, patience())
            reported += sum(isinstance(item, Effect) for item in batch)
        delivery.send([], patience())
        return reported


def _after(seconds: float) -> GiveUp:
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() >= deadline
