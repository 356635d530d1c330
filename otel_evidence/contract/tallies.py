"""Tallies: a producer's running count of the events that it emitted, and of what it lost.

Each event names the tally that will count it, so a lost event leaves a count that is short, and a
lost tally leaves a hole in the numbers. The caller supplies the time and the locking.
"""

import functools
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from otel_evidence.contract import names
from otel_evidence.contract.ids import ID_PATTERN, new_id

# Tempo cuts a value at 2,048 bytes, and one more run id may take 128 of them.
_MAX_LIST_BYTES = 1880
# What follows a run's id in the list: the sign, the count, the mark and the comma.
_ENTRY_BYTES = 12
_ENTRY = re.compile(rf"((?:{ID_PATTERN})?)=([0-9]{{1,9}})!?")

Tally = dict[str, str | int]


class Watch(NamedTuple):
    """A witness has reported every write to these kinds of target between two times."""

    kinds: tuple[str, ...]
    since: int
    until: int
    # What it leaves out, for reports.
    noise: str = ""


def tally_id(stream: object, number: object) -> str:
    return f"{stream}:{number}"


def process_in(counted_in: str | None) -> str | None:
    """The process that a `tally.id` names, if it does. Its events share a clock."""
    process, dot, _ = (counted_in or "").partition(".")
    return process if process and dot else None


@functools.cache
def _name_of_process(pid: int) -> str:
    """By `pid`, so that a forked child has a name of its own."""
    return new_id()[:12]


def are_counts(entries: Iterable[str]) -> bool:
    """Whether each entry of `tally.runs` has the right form."""
    return all(map(_ENTRY.fullmatch, entries))


def counts_in(entries: Iterable[str]) -> dict[str, int]:
    """The count of each run, from entries of the right form."""
    counts: dict[str, int] = {}
    for entry in entries:
        run_id, _, digits = entry.partition("=")
        count = int(digits.rstrip("!"))
        if count >= counts.get(run_id, 0):
            counts[run_id] = count
    return counts


class TallyBook:
    """The open tally of one stream. Given a stream and a number, it goes on from there."""

    def __init__(self, component: str, stream: str | None = None, number: int = 1) -> None:
        self._component = component
        self.stream = stream or f"{_name_of_process(os.getpid())}.{new_id()[:6]}"
        self._open(number)

    def _open(self, number: int) -> None:
        self.number = number
        self.is_full = False
        self._id = tally_id(self.stream, number)
        # By run. The ids are kept so that an effect that is reported twice counts once.
        self._events: dict[str, set[str]] = {}
        self._privileged: set[str] = set()
        self._lost_runs: set[str] = set()
        self._causes: set[str] = set()
        self._since: int | None = None
        self._list_bytes = 0

    def count(self, run_id: str, event_id: str, time: int, is_privileged: bool) -> str:
        """Counts one event, and returns the id of the tally, which the event is to carry."""
        if run_id not in self._events:
            self._events[run_id] = set()
            self._grow(run_id)
        self._events[run_id].add(event_id)
        if is_privileged:
            self._privileged.add(run_id)
        if self._since is None or time < self._since:
            self._since = time
        return self._id

    def lose(self, cause: str, run_id: str | None) -> None:
        if run_id is None:
            self._causes.add(cause)
        elif run_id not in self._lost_runs:
            self._lost_runs.add(run_id)
            self._grow(run_id)

    def close(self, now: int, watch: Watch | None = None) -> Tally | None:
        """The open tally, after which the next is open. None if it has nothing to say."""
        if not (self._events or self._lost_runs or self._causes or watch):
            return None
        return self.close_even_if_empty(now, watch)

    def close_even_if_empty(self, now: int, watch: Watch | None = None) -> Tally:
        tally: Tally = {
            names.SCHEMA_VERSION: 1,
            names.STAGE: "tally",
            names.EVENT_ID: new_id(),
            names.COMPONENT: self._component,
            names.TIME: now,
            names.TALLY_STREAM: self.stream,
            names.TALLY_NUMBER: self.number,
        }
        if self._since is not None:
            tally[names.TALLY_SINCE] = max(self._since, 0)
        entries = (
            f"{run_id}={len(events)}{'!' if run_id in self._privileged else ''}"
            for run_id, events in self._events.items()
        )
        lists = {
            names.TALLY_RUNS: entries,
            names.TALLY_LOST_RUNS: self._lost_runs,
            names.TALLY_LOST_CAUSES: self._causes,
            names.TALLY_WATCH_KINDS: set(watch.kinds if watch else ()),
        }
        tally |= {name: text for name, items in lists.items() if (text := ",".join(sorted(items)))}
        if watch:
            tally[names.TALLY_WATCH_SINCE] = watch.since
            tally[names.TALLY_WATCH_UNTIL] = watch.until
            if watch.noise:
                tally[names.TALLY_WATCH_NOISE] = watch.noise
        self._open(self.number + 1)
        return tally

    def _grow(self, run_id: str) -> None:
        self._list_bytes += len(run_id) + _ENTRY_BYTES
        self.is_full = self._list_bytes > _MAX_LIST_BYTES
