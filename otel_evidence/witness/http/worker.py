"""The HTTP witness's threads in one process, which keep the disk and the network off its requests.

One thread stores requests and renews their leases. Another delivers, when it is this process's
turn. What cannot be stored is delivered from memory by a third.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from otel_evidence.contract import ids
from otel_evidence.record.values import logger, never_raising
from otel_evidence.witness.http.outbox import RequestOutbox, loaded
from otel_evidence.witness.memory import Memory
from otel_evidence.witness.relay import PATIENCE_SECONDS, Relay
from otel_evidence.witness.source import Loss, Source, SourceError

_RENEW_SECONDS = 1.0
_TURN_SECONDS = 0.2


class Worker:
    def __init__(self, outbox: RequestOutbox, relay_for: Callable[[Source], Relay]) -> None:
        self._outbox, self._memory = outbox, Memory("the HTTP witness's memory")
        self._relay, self._memory_relay = relay_for(outbox), relay_for(self._memory)
        self._lock = threading.Lock()
        # By request: when it began, and the entries that are not yet stored.
        self._under_way: dict[str, int] = {}
        self._begun: dict[str, str] = {}
        self._finished: dict[str, str] = {}
        # Requests whose first entry is stored, and would be delivered if nothing replaced it.
        self._entered: set[str] = set()
        self._in_memory: set[str] = set()
        self._next_round: Future[None] = Future()
        self._round_began: float | None = None
        self._settled, self._renewed_at = ids.now(), 0.0
        self._is_failing = False
        self._wake, self._stop = threading.Event(), threading.Event()
        self._storing, self._delivering = _started(self._store_all), _started(self._deliver)

    def begin(self, request: str, began: int, entry: str) -> "Future[None]":
        """Both this and `finish` return at once. The future says when storing has been tried."""
        with self._lock:
            self._under_way[request], self._begun[request] = began, entry
            self._wake.set()
            return self._next_round

    def finish(self, request: str, entry: str) -> "Future[None]":
        with self._lock:
            self._under_way.pop(request, None)
            self._begun.pop(request, None)
            self._finished[request] = entry
            self._wake.set()
            return self._next_round

    def report(self, loss: Loss) -> None:
        self._memory.add([loss])

    def is_slower_than(self, seconds: float) -> bool:
        began = self._round_began
        return self._is_failing or (began is not None and time.monotonic() - began > seconds)

    def close(self) -> None:
        """Delivers what is left. Raises if some of it stays in the outbox, or is lost."""
        self._stop.set()
        self._wake.set()
        self._storing.join()
        self._delivering.join()
        try:
            self._store()
            self._memory_relay.stop()
            self._store()
            if not self._under_way:
                self._outbox.leave()
            self._drain()
        finally:
            self._relay.close()

    def _store_all(self) -> None:
        while not self._stop.is_set():
            with never_raising("a request for now"):
                self._store()
            self._wake.wait(_RENEW_SECONDS)

    def _store(self) -> None:
        with self._lock:
            self._wake.clear()
            begun, finished, this_round = self._begun, self._finished, self._next_round
            self._begun, self._finished, self._next_round = {}, {}, Future()
            under_way, now = dict(self._under_way), ids.now()
        settled = min(under_way.values(), default=now) if self._memory.is_empty else self._settled
        self._round_began = began = time.monotonic()
        is_renewing = began >= self._renewed_at + _RENEW_SECONDS
        try:
            self._outbox.store(begun, finished, under_way if is_renewing else (), settled)
        except SourceError as error:
            if not self._is_failing:
                logger.error("%s; effects are sent from memory until it can be written", error)
            self._is_failing = True
            self._keep_in_memory(begun, finished)
        else:
            self._is_failing, self._settled = False, settled
            self._entered = (self._entered | begun.keys()) - finished.keys()
            self._in_memory.clear()
            self._renewed_at = began if is_renewing else self._renewed_at
        finally:
            self._round_began = None
            this_round.set_result(None)
        if not self._memory.is_empty:
            self._memory_relay.start()

    def _keep_in_memory(self, begun: dict[str, str], finished: dict[str, str]) -> None:
        """An outcome is offered to the outbox again until it has left by either way."""
        if self._memory.is_empty:
            finished |= dict.fromkeys(self._in_memory, "")
            self._in_memory.clear()
        for id_, entry in finished.items():
            if entry and id_ not in self._in_memory and self._memory.add(loaded(entry)):
                self._in_memory.add(id_)
        again = dict.fromkeys(self._entered & finished.keys(), "")
        with self._lock:
            self._begun |= {id_: entry for id_, entry in begun.items() if id_ in self._under_way}
            self._finished |= again | {id_: finished[id_] for id_ in self._in_memory}

    def _deliver(self) -> None:
        while not self._stop.is_set():
            with self._outbox.turn() as is_ours:
                if is_ours:
                    self._relay.follow(self._stop)
                    self._relay.forget()  # Another worker may go on with the count.
            self._stop.wait(_TURN_SECONDS)

    def _drain(self) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with self._outbox.turn() as is_ours:
                if is_ours:
                    self._relay.drain(PATIENCE_SECONDS)
                if is_ours or not self._outbox.has_undelivered():
                    return
            time.sleep(_TURN_SECONDS)


def _started(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name="otel-evidence-witness", daemon=True)
    thread.start()
    return thread
