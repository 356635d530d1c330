"""Joins the window to the store. It has no socket and no thread, and is told the time.

The store is the truth, and the window can be rebuilt from it: spans are safe before the window
sees them, and a verdict is in the store before it goes out.
"""

import itertools
import sqlite3
import threading
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from otel_evidence.contract.errors import ConfigError
from otel_evidence.contract.span import Span
from otel_evidence.live import Limits, LiveVerdict, Window
from otel_evidence.live.settings import NEVER, SECOND
from otel_evidence.otlp.receiver import RetryLaterError
from otel_evidence.serve import layout
from otel_evidence.serve.journal import Comparison, Entry
from otel_evidence.serve.store import Store
from otel_evidence.validate import Policy
from otel_evidence.validate.intake import Item

MIN_STORE_BYTES = 256 * 1024
_HOUSEKEEPING_EVERY = 5 * SECOND


@dataclass(frozen=True, kw_only=True)
class Retention:
    """Of the store. The age is in seconds."""

    max_age: float = 7 * 86400
    max_bytes: int = 2 << 30

    def __post_init__(self) -> None:
        if self.max_bytes < MIN_STORE_BYTES:
            raise ConfigError(f"--store-max-bytes: must be at least {MIN_STORE_BYTES >> 10} KiB")


@dataclass
class Counts:
    """Since the process started."""

    spans: int = 0
    pushed_back: int = 0
    verdicts: Counter[tuple[str, str]] = field(default_factory=Counter)


class Engine:
    def __init__(
        self, store: Store, policy: Policy, limits: Limits, retention: Retention, now: int
    ) -> None:
        self.store = store
        self.counts = Counts()
        self.window = Window(policy, limits, on_adopted=self._note_adopted)
        self._retention = retention
        self._wait = round(limits.wait * SECOND)
        self._lock = threading.Lock()
        self._comparison = Comparison()
        self._unsaved: list[Entry] = []
        self._adopted: dict[str, str] = {}
        self._has_news = False
        self._now = self._next_housekeeping = self._paused_until = self._failed_at = 0
        # Runs that were idle since then are in the store, and were never in this window.
        self._replayed_since = store.mark("held since")
        self._replay(now)

    def take(self, spans: Iterable[Span], now: int) -> None:
        """Once it returns, the spans are safe. Raises `RetryLaterError` if there is no room."""
        runs: dict[str, list[Span]] = defaultdict(list)
        for span in filter(None, map(layout.without_content, spans)):
            runs[layout.run_name(span)].append(span)
        if not runs:
            return
        kept = list(itertools.chain.from_iterable(runs.values()))
        with self._lock:
            # Each request has a time of its own, by which a replay tells them apart.
            now = self._now = max(now, self._now + 1)
            if not (self.window.find_room(len(kept), now) and self._find_room_in_store(now)):
                self.counts.pushed_back += 1
                raise RetryLaterError
            self._recall(runs, now)
            try:
                self.store.add(runs, now)
            except sqlite3.Error:
                self._failed_at = now
                raise
            self.counts.spans += len(kept)
            self._note(self.window.add(kept, now), now)

    def tick(self, now: int) -> bool:
        """Stores the verdicts that are due, and returns whether any are new since the last time."""
        with self._lock:
            now = self._now = max(now, self._now)
            # After a failed write, what is missing may only be waiting at its sender.
            if now >= max(self._paused_until, self._failed_at + self._wait):
                self._note(self.window.advance(now), now)
            marks = {}
            if is_housekeeping := now >= max(self._next_housekeeping, self._paused_until):
                self._next_housekeeping = now + _HOUSEKEEPING_EVERY
                marks["held since"] = self.window.held_since or now
            self._save(marks)
        if is_housekeeping:
            age = max(round(self._retention.max_age * SECOND), 2 * self._wait)
            with self._lock:
                if self._delete_some(now - age):
                    self._next_housekeeping = now
        with self._lock:
            has_news, self._has_news = self._has_news, False
        return has_news

    def _delete_some(self, idle_since: int) -> bool:
        return self.store.delete_some(idle_since, self._retention.max_bytes, self._give_up)

    def _give_up(self, names: list[str]) -> list[str]:
        """Sends what these runs are owed, and returns the spoiled ones. A restart knows neither."""
        if verdicts := self.window.give_up(names, self._now):
            self._note(verdicts, self._now)
            self._save({})
        return list(filter(self.window.is_spoiled, names))

    def _find_room_in_store(self, now: int) -> bool:
        """A run that a wait will settle is never deleted."""
        limit = self._retention.max_bytes
        while self.store.size >= limit:
            self._save({})
            if now < self._paused_until or not self._delete_some(now - 2 * self._wait):
                return self.store.size < limit
        return True

    def _save(self, marks: dict[str, int]) -> None:
        entries = self._unsaved
        if entries or self._adopted or marks:
            self.store.save(map(Entry.row, entries), self._adopted, marks)
            self._unsaved, self._adopted = [], {}
            self.counts.verdicts.update((entry.result, entry.rule) for entry in entries)
        self._has_news = self._has_news or bool(entries)

    def _note(self, verdicts: list[LiveVerdict], now: int) -> None:
        entries = (self._comparison.as_news(Entry.of(verdict, now)) for verdict in verdicts)
        self._unsaved += filter(None, entries)

    def _note_adopted(self, item: Item, run_id: str) -> None:
        self._adopted[layout.loose_name(item.trace_id, item.span_id)] = run_id

    def _recall(self, names: Collection[str], now: int) -> None:
        """Tells the window of earlier parts of these runs that it never had."""
        self._recall_deleted(names, now)
        if self._replayed_since:
            rows = self.store.spans_of_idle_runs(names, self._replayed_since)
            for name, spans in _by_run(rows).items():
                self.window.mark_forgotten(name, spans, now)

    def _recall_deleted(self, names: Collection[str], now: int) -> None:
        for name in self.store.deleted_among(names):
            if not self.window.holds(name):
                before = min(self.store.mark("deleted before"), now - 2 * self._wait)
                is_spoiled = bool(self.store.deleted_among([layout.SPOILED + name]))
                self.window.mark_unknown(name, before, is_spoiled)

    def _replay(self, now: int) -> None:
        """Gives the window the requests of the runs that it held before, each at its time."""
        window, comparison = self.window, self._comparison
        comparison.begin(self.store.verdicts_of_runs_since(self._replayed_since))
        # The verdicts before then went out, and are no longer there to compare with.
        deleted_before = self.store.mark("deleted before")
        # A span with no run id cannot call back the run that it belongs to.
        if left_out := max(deleted_before, self.store.last_activity(self._replayed_since)):
            window.mark_unknown(None, left_out)
        rows = self.store.spans_of_runs_since(self._replayed_since)
        for time, request in itertools.groupby(rows, key=lambda row: row[0]):
            runs = _by_run(row[1:] for row in request)
            self._recall_deleted(runs, time)
            window.advance(min(time, deleted_before))
            # Only as far as the stored verdicts show, since time stood still while it was down.
            reached = comparison.read_sent(before=time)
            comparison.note(window.advance(reached), reached)
            window.find_room(sum(map(len, runs.values())), time)
            verdicts = window.add(itertools.chain.from_iterable(runs.values()), time)
            comparison.note(verdicts if time >= deleted_before else [], time)
            self._now = max(self._now, time)
            # Senders need time to catch up before anything is called missing.
            self._paused_until = now + self._wait
        window.advance(deleted_before)
        reached = comparison.read_sent(before=NEVER)
        comparison.note(window.advance(reached), reached)
        self._unsaved += comparison.take_news(now)


def _by_run(rows: Iterable[tuple[str, bytes]]) -> dict[str, list[Span]]:
    """Even one request can have several rows for a run, once that has adopted loose spans."""
    runs: dict[str, list[Span]] = defaultdict(list)
    for name, body in rows:
        runs[name] += layout.decode(body)
    return runs
