"""Takes stored verdicts to where they go. Each outlet has its own place in the list, and thread.

After a 400, a 413 or INVALID_ARGUMENT, verdicts go again in smaller requests, and one that is
refused alone is dropped. OTLP forbids sending a partial success again. After any other error they
wait in the store, as long as the endpoint asks, up to five minutes.
"""

import logging
import random
import sqlite3
import threading
from collections.abc import Callable

from otel_evidence.live.verdict_span import VerdictSpan
from otel_evidence.otlp.client import LONGEST_DELAY_SECONDS, NotDeliveredError
from otel_evidence.serve.store import Store

BATCH_SIZE = 1000
_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 15
# The marks that say up to which verdict an endpoint has taken a signal.
_TAKEN = "taken as "

_log = logging.getLogger("otel_evidence.serve")


class Outlet:
    """Delivers at least once. One that is new to a store begins with the next verdict.

    With `is_kept_for`, the store deletes no verdict that it has yet to send.
    """

    def __init__(
        self,
        name: str,
        store: Store,
        deliver: Callable[[list[VerdictSpan]], None],
        *,
        is_kept_for: bool = True,
    ) -> None:
        self.name = name
        # Why the last attempt failed, if it did.
        self.fault: str | None = None
        self._store = store
        self._deliver = deliver
        self._batch_size = BATCH_SIZE
        self._mark = f"sent to {name}"
        self._position = store.mark(self._mark, default=store.last_verdict())
        store.save(marks={self._mark: self._position})
        if is_kept_for:
            store.outlet_marks.append(self._mark)
        self._has_delivered = bool(store.mark(_TAKEN + name))
        self._has_news = threading.Event()
        self._is_stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, name=f"verdicts-{name}", daemon=True)

    @property
    def backlog(self) -> int:
        return max(self._store.last_verdict() - self._position, 0)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._has_news.set()

    def stop(self) -> None:
        """It goes on while it has verdicts, and they are taken."""
        self._is_stopping.set()
        self.wake()

    def join(self, seconds: float) -> None:
        if self._thread.is_alive():
            self._thread.join(seconds)

    def _work(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while True:
            self._has_news.clear()
            is_last = self._is_stopping.is_set()
            try:
                while self._send_some():
                    pause = _FIRST_PAUSE_SECONDS
            except (NotDeliveredError, OSError, sqlite3.Error) as error:
                self._note_fault(f"{error}; they wait in the store")
                asked = error.delay if isinstance(error, NotDeliveredError) else 0
                least = max(pause, min(asked, LONGEST_DELAY_SECONDS))
                self._is_stopping.wait(least * random.uniform(1, 1.2))
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
                self.wake()
            if is_last:
                return
            if not self._is_stopping.is_set():
                self._has_news.wait()

    def _send_some(self) -> bool:
        rows = self._store.verdicts_after(self._position, self._batch_size)
        if not rows:
            self._batch_size = BATCH_SIZE
            return False
        last, marks = rows[-1][0], {}
        try:
            self._deliver([verdict for _, verdict in rows])
            self.fault, self._has_delivered = None, True
            marks[_TAKEN + self.name] = last
        except NotDeliveredError as error:
            if (error.is_too_large or error.is_invalid) and len(rows) > 1:
                self._batch_size = len(rows) // 2
                return True
            if error.is_invalid or error.rejected:
                self._batch_size = BATCH_SIZE
            elif not error.is_final or (last := self._taken_otherwise()) <= self._position:
                raise
            self._note_fault(f"{error}; they are dropped")
        self._position = last
        self._store.save(marks={self._mark: last, **marks})
        return True

    def _taken_otherwise(self) -> int:
        """An endpoint with no pipeline for this signal has the verdicts that it took as another."""
        taken = (self._store.mark(_TAKEN + signal) for signal in ("traces", "logs"))
        return 0 if self._has_delivered else max(taken)

    def _note_fault(self, fault: str) -> None:
        if fault != self.fault:
            _log.warning("verdicts cannot go to %s: %s", self.name, fault)
        self.fault = fault
