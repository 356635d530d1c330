"""Moves effects from where they wait to the exporter: once, or for as long as it runs."""

import threading
import time
from contextlib import suppress

from otel_evidence.contract.errors import ConfigError, EvidenceError
from otel_evidence.contract.tallies import Watch
from otel_evidence.record.values import log_failure, logger
from otel_evidence.sdk.pipeline import is_captured
from otel_evidence.sdk.recorder import Recorder
from otel_evidence.witness.delivery import Delivery, GiveUp, report_alone
from otel_evidence.witness.source import BlindError, Loss, Source

_POLL_SECONDS = 0.2
PATIENCE_SECONDS = 30.0
WATCH_EVERY_SECONDS = 10.0
_CHECK_EVERY_SECONDS = 60.0
_RETRY_SECONDS = 2.0
# After this long a pass starts over, and so takes in what has come since.
_TRY_FOR_SECONDS = 10.0
_BLIND = Loss("witness_blind")


class Relay:
    def __init__(self, source: Source, component: str, recorder: Recorder | None) -> None:
        self._source = source
        self._component = component
        self._given_recorder = recorder
        self._own_recorder: Recorder | None = None
        self._delivery: Delivery | None = None
        self._thread: threading.Thread | None = None
        self._stop = threading.Event()
        self._is_blind = False

    def prepare(self, timeout: float = PATIENCE_SECONDS) -> Delivery:
        """Raises whatever is wrong with the set-up. Until now no key was needed."""
        try:
            self._source.check()
        except BlindError:
            # The waiting records stay, because the mapping may be what is wrong.
            with suppress(EvidenceError):  # The first error is the one to mend.
                give_up = _after(min(timeout, _TRY_FOR_SECONDS))
                report_alone(self._recorder(), self._source.name, _BLIND, give_up)
            raise
        if self._delivery is None:
            self._delivery = Delivery(self._recorder(), self._source)
        return self._delivery

    def drain(self, timeout: float, *, is_finished: bool = True) -> int:
        delivery, watch = self._delivery or self.prepare(timeout), self._watch()
        reported = delivery.send_all(
            lambda: _after(timeout), watch, is_finished=is_finished, closing=True
        )
        # Last, so that what was seen before a trigger went is delivered.
        self._check(delivery, _after(timeout))
        return reported

    def follow(self, stop: threading.Event) -> None:
        is_check_due, is_watch_due = _after(_CHECK_EVERY_SECONDS), _after(WATCH_EVERY_SECONDS)
        while not stop.is_set():
            spent = time.thread_time()
            try:
                delivery, watch = self._delivery or self.prepare(), None
                if is_watch_due() or is_captured():  # A gated test may be waiting for one.
                    is_watch_due, watch = _after(WATCH_EVERY_SECONDS), self._watch()
                if not delivery.send_all(
                    lambda: _after(_TRY_FOR_SECONDS, stop),
                    watch,
                    is_finished=False,
                    is_stopped=stop.is_set,
                ):  # Finding nothing in a large folder must not take much of a processor.
                    stop.wait(min(10 * (time.thread_time() - spent), WATCH_EVERY_SECONDS))
                if is_check_due():
                    is_check_due = _after(_CHECK_EVERY_SECONDS)
                    self._check(delivery, _after(_TRY_FOR_SECONDS, stop))
            except Exception as error:  # A thread that died would leave the target unwatched.
                if not isinstance(error, EvidenceError):
                    log_failure("a witness's effects for now", error)
                elif not stop.is_set():
                    logger.error("%s", error)
                stop.wait(_RETRY_SECONDS)
            stop.wait(_POLL_SECONDS)

    def start(self) -> None:
        if self._thread is None:
            self._stop.clear()
            thread = threading.Thread(
                target=self.follow, args=[self._stop], name="otel-evidence-witness", daemon=True
            )
            thread.start()
            self._thread = thread

    def forget(self) -> None:
        """Makes the next pass start from the saved state."""
        self._delivery = None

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

    def _recorder(self) -> Recorder:
        if self._given_recorder:
            return self._given_recorder
        self._own_recorder = self._own_recorder or Recorder(self._component)
        return self._own_recorder

    def _watch(self) -> Watch:
        """One of no kinds claims nothing. Its tally still shows if the one before was lost."""
        return self._source.watch() or Watch((), 0, 0)

    def _check(self, delivery: Delivery, give_up: GiveUp) -> None:
        try:
            self._source.check()
        except ConfigError:
            if not self._is_blind:
                self._is_blind = True
                delivery.report(_BLIND, give_up)
            raise
        self._is_blind = False


def _after(seconds: float, stop: threading.Event | None = None) -> GiveUp:
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() >= deadline or bool(stop and stop.is_set())
