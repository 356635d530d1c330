"""The calls at work in this process, for code with no context, as in a worker thread."""

from __future__ import annotations

import os
import threading
from collections import Counter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from otel_evidence.record.call import CallCore

# Reentrant, because collecting a generator may leave its run at any point.
_lock = threading.RLock()
_unfinished: set[CallCore] = set()
# By run id, for the runs whose `with` is open.
_entries: Counter[str] = Counter()
_latest: dict[str, CallCore] = {}


def calls_at_work() -> list[CallCore]:
    """Those that have not finished, and the latest of each open run, whose writes may come late."""
    return list(_unfinished.copy().union(_latest.copy().values()))


def call_started(call: CallCore) -> None:
    _unfinished.add(call)
    with _lock:
        if call.run and call.run.id in _entries:
            _latest[call.run.id] = call


def call_finished(call: CallCore) -> None:
    _unfinished.discard(call)


def run_entered(run_id: str) -> None:
    with _lock:
        _entries[run_id] += 1


def run_left(run_id: str) -> None:
    with _lock:
        _entries[run_id] -= 1
        if _entries[run_id] <= 0:
            del _entries[run_id]
            _latest.pop(run_id, None)


def _forget() -> None:
    global _lock
    _lock = threading.RLock()
    for table in (_unfinished, _entries, _latest):
        table.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
