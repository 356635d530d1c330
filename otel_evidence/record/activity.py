"""The calls at work in this process, for code with no context, as in a worker thread."""

from __future__ import annotations

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from otel_evidence.record.call import CallCore

# Reentrant, because collecting a generator may leave its run at any point.
_lock = threading.RLock()
_unfinished: set[CallCore] = set()
# By run id, for the runs whose `with` is open.
_entries: Counter[str] = Counter()
_latest: dict[str, CallCore] = {}
# What database clients must do before a call's body runs. None of it may raise.
before_each_call: list[Callable[[], None]] = []


class Request:
    """A web request, and the agent's work that began in it."""

    def __init__(self) -> None:
        self.has_ended = False
        # Run ids, and the tokens of calls that have no run.
        self.work: set[str] = set()

    def close(self) -> None:
        self.has_ended = True

    def is_behind(self, call: CallCore) -> bool:
        return _work_of(call) in self.work


_request: ContextVar[Request | None] = ContextVar("evidence_request", default=None)


def current_request() -> Request | None:
    """A task that outlives its request may have gone on to serve others, so it has none."""
    request = _request.get()
    return None if request is None or request.has_ended else request


def start_request(request: Request | None) -> None:
    """For a framework that only sends signals, and so has no block to enter."""
    _request.set(request)


@contextmanager
def working_for(request: Request | None) -> Iterator[None]:
    reset = _request.set(request)
    try:
        yield
    finally:
        with suppress(ValueError):  # A coroutine can be closed in another context than its own.
            _request.reset(reset)


def calls_at_work() -> list[CallCore]:
    """Those that have not finished, and the latest of each open run, whose writes may come late."""
    return list(_unfinished.copy().union(_latest.copy().values()))


def call_started(call: CallCore) -> None:
    for prepare in before_each_call:
        prepare()
    if request := current_request():
        request.work.add(_work_of(call))
    _unfinished.add(call)
    with _lock:
        if call.run and call.run.id in _entries:
            _latest[call.run.id] = call


def call_finished(call: CallCore) -> None:
    _unfinished.discard(call)


def run_entered(run_id: str) -> None:
    if request := current_request():
        request.work.add(run_id)
    with _lock:
        _entries[run_id] += 1


def run_left(run_id: str) -> None:
    with _lock:
        _entries[run_id] -= 1
        if _entries[run_id] <= 0:
            del _entries[run_id]
            _latest.pop(run_id, None)


def _work_of(call: CallCore) -> str:
    return call.run.id if call.run else call.token


def _forget() -> None:
    global _lock
    _lock = threading.RLock()
    for table in (_unfinished, _entries, _latest):
        table.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
