"""The events that wait in one process, and the thread that exports them."""

import os
import threading
import time
from collections import deque
from typing import Protocol

from otel_evidence.contract import names
from otel_evidence.sdk.process_end import signals_held
from otel_evidence.sdk.sending import BATCH_SIZE, Item, Sent

CAPACITY = 32_768
# Tallies show what was dropped, so they have this much more room.
TALLY_RESERVE = 1024
DELAY_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 4.0
WAIT_FOR_ROOM_SECONDS = 1.0
GIVE_UP_SECONDS = 300.0
# How long a flush or an exit goes on trying an endpoint that may soon be back, and any other.
PATIENCE_SECONDS = 5.0
LAST_RETRIES_SECONDS = 1.0
_RETRY_SECONDS = 0.25


class Owner(Protocol):
    def before_round(self) -> None: ...
    def export(self, items: list[Item]) -> Sent: ...
    def note_dropped(self, events: int, tallies: int, cause: str) -> None: ...


class Backlog:
    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        self._pid = os.getpid()
        self._queue: deque[Item] = deque()
        # Those that have left the queue, each with the time at which it is given up.
        self._batches: deque[tuple[float, list[Item]]] = deque()
        self._room = CAPACITY
        # Its lock is reentrant, so a signal's handler can use it whatever it interrupted.
        self._state = threading.Condition()
        self._is_wanted = self._is_closing = self._is_transient = self._is_stuck = False
        self._rounds_begun = self._rounds_done = 0
        self._worker: threading.Thread | None = None
        self.is_healthy = True

    @property
    def is_empty(self) -> bool:
        return not self._queue and self._room == CAPACITY

    @property
    def is_started(self) -> bool:
        return self._worker is not None

    @property
    def is_worker(self) -> bool:
        return threading.current_thread() is self._worker

    def _start(self) -> None:
        with self._state:
            if self._worker is None:
                worker = threading.Thread(target=self._work, name="otel-evidence", daemon=True)
                self._worker = worker
                try:
                    # Otherwise a signal that the application blocks would reach this thread.
                    with signals_held():
                        worker.start()
                except RuntimeError:  # The events wait, and a flush or the exit exports them.
                    self._worker = None

    def put(self, item: Item, *, is_last: bool = False) -> None:
        """Makes a fast producer wait rather than lose events. A last tally always finds room."""
        if self._worker is None:
            self._start()
        queued = len(self._queue)
        if queued >= self._room:
            if is_tally(item):
                has_room = is_last or queued < self._room + TALLY_RESERVE
            else:
                has_room = self._wait_for_room()
            if not has_room:
                self._drop([item], "the queue is full")
                return
        self._queue.append(item)
        if queued == BATCH_SIZE and self.is_healthy:
            self._wake()

    def flush(self, timeout: float) -> bool:
        """Whether nothing that was put before is still waiting."""
        began = time.monotonic()
        while self._await_round(began + timeout - time.monotonic()):
            is_late = time.monotonic() + _RETRY_SECONDS > began + min(timeout, PATIENCE_SECONDS)
            if self.is_healthy or not self._is_transient or is_late:
                return self.is_healthy
            time.sleep(_RETRY_SECONDS)
        return self.is_empty

    def close(self) -> None:
        """Has the thread export what is left, and end."""
        self._is_closing = True
        self._wake()

    def join(self, seconds: float) -> None:
        if self._worker is None:
            self._export_last()
        else:
            self._worker.join(seconds)

    def count_events(self) -> int:
        """Those of a request that is under way count, as nobody knows whether they arrived."""
        batches = [list(self._queue), *(items for _, items in list(self._batches))]
        return sum(not is_tally(item) for items in batches for item in items)

    def _wake(self) -> None:
        with self._state:
            self._is_wanted = True
            self._state.notify_all()

    def _await_round(self, timeout: float) -> bool:
        if self._worker is None:
            self._round()
            return True
        if self.is_worker or self._is_closing:
            return False
        with self._state:
            wanted = self._rounds_begun + 1
            self._wake()
            return self._state.wait_for(lambda: self._rounds_done >= wanted, timeout)

    def _wait_for_room(self) -> bool:
        if self._is_stuck or self.is_worker:
            return False
        with self._state:
            self._wake()
            if self._state.wait_for(lambda: len(self._queue) < self._room, WAIT_FOR_ROOM_SECONDS):
                return True
            # A stuck exporter delays one call, and not each.
            self._is_stuck, self.is_healthy = True, False
            return False

    def _work(self) -> None:
        pause = DELAY_SECONDS
        while True:
            with self._state:
                self._state.wait_for(lambda: self._is_wanted, pause)
                self._is_wanted = False
            # Under gevent this is a greenlet, which a forked child inherits. It sleeps there for
            # good, because `threading` has forgotten it and would fail at its end.
            if os.getpid() != self._pid:
                threading.Event().wait()
            if self._is_closing:
                self._export_last()
                return
            self._owner.before_round()
            self._round()
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS) if self._is_stuck else DELAY_SECONDS

    def _export_last(self) -> None:
        began = time.monotonic()
        while not self._round():
            patience = PATIENCE_SECONDS if self._is_transient else LAST_RETRIES_SECONDS
            if time.monotonic() >= began + patience:
                return
            time.sleep(_RETRY_SECONDS)

    def _round(self) -> bool:
        with self._state:
            self._rounds_begun += 1
            number = self._rounds_begun
        fresh = []
        for start in range(0, queued := len(self._queue), BATCH_SIZE):
            self._room -= (size := min(BATCH_SIZE, queued - start))
            items = [self._queue.popleft() for _ in range(size)]
            fresh.append((time.monotonic() + GIVE_UP_SECONDS, items))
        # New events go first, so that they never wait behind a span that is always refused.
        self._batches.extendleft(reversed(fresh))
        tried, outages = 0, 0
        for _ in range(len(self._batches)):
            if outages == 2 or os.getpid() != self._pid:
                break
            tried, outages = tried + 1, outages + 1 if self._export_first().is_outage else 0
        with self._state:
            self.is_healthy = not self._batches
            self._is_stuck = outages == 2 or outages == tried > 0
            self._rounds_done = number
            self._state.notify_all()
        return self.is_healthy

    def _export_first(self) -> Sent:
        deadline, items = self._batches[0]
        sent = self._owner.export(items)
        self._is_transient = sent.is_transient
        # A tally is kept however long it takes, and is sent again if it may have been rejected.
        kept = [item for item in sent.doubtful if is_tally(item)]
        if sent.doubtful and len(kept) == len(sent.doubtful):
            sent.refused, kept = sent.refused + kept, []
        elif sent.doubtful:
            events = len(sent.doubtful) - len(kept)
            self._owner.note_dropped(min(sent.rejected, events), 0, sent.cause)
        self._drop(sent.refused, sent.cause)
        if time.monotonic() < deadline:
            kept += sent.unsent
        else:
            kept += filter(is_tally, sent.unsent)
            given_up = [item for item in sent.unsent if not is_tally(item)]
            self._drop(given_up, f"the exporter failed for {GIVE_UP_SECONDS:.0f} seconds")
        with self._state:
            self._batches.popleft()
            if kept:
                self._batches.append((deadline, kept))
            self._room += len(items) - len(kept)
            self._state.notify_all()
        return sent

    def _drop(self, items: list[Item], cause: str) -> None:
        if items:
            tallies = sum(map(is_tally, items))
            self._owner.note_dropped(len(items) - tallies, tallies, cause)


def is_tally(item: Item) -> bool:
    return item[0][names.STAGE] == "tally"
