"""Joins the window to the store. It has no socket and no thread, and is told the time.

The store is the truth, and the window can be rebuilt from it: spans are safe before the window
sees them, and a verdict is in the store before it goes out.
"""

import itertools
import sqlite3
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from otel_evidence.contract.agent_logs import joinable_actions
from otel_evidence.contract.events import Event
from otel_evidence.contract.ids import date_of
from otel_evidence.contract.names import STAGE
from otel_evidence.contract.span import Span
from otel_evidence.live import Limits, LiveVerdict, Window
from otel_evidence.live.settings import microseconds
from otel_evidence.live.verdict_span import VerdictSpan
from otel_evidence.otlp.receiver import RetryLaterError
from otel_evidence.serve import filing, index, layout
from otel_evidence.serve.expiry import Expiry, Retention
from otel_evidence.serve.store import Store
from otel_evidence.validate import Action, Policy
from otel_evidence.validate.intake import Item, admit

_HOUSEKEEPING_EVERY = microseconds(5)
_RUNS_AT_A_TIME = 500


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
        self.window = Window(policy, limits, keeper=self)
        self._policy = policy
        self._retention = retention
        self._wait = microseconds(limits.wait)
        self._expiry = Expiry(store, retention, policy, 2 * self._wait, self._give_up)
        self._lock = threading.Lock()
        self._unsaved: list[VerdictSpan] = []
        self._spoiled: set[str] = set()
        self._adopted: dict[str, str] = {}
        self._classes: dict[str, layout.Class] = {}
        self._has_news = False
        self._now = self._next_housekeeping = self._paused_until = self._failed_at = 0
        # What arrived before this time is in the store, and is not on its way into the window.
        self._edge = min(store.mark("held since"), now)
        self._start(now)

    def take(self, spans: Iterable[Span], now: int) -> None:
        """Once it returns, the spans are safe. Raises `RetryLaterError` if there is no room."""
        runs: dict[str, list[Span]] = defaultdict(list)
        for span in filter(None, map(layout.without_content, spans)):
            runs[layout.run_name(span)].append(span)
        if not runs:
            return
        kept = list(itertools.chain.from_iterable(runs.values()))
        with self._lock:
            now = self._now = self._edge = max(now, self._now + 1)
            if not (self.window.find_room(len(kept), now) and self._find_room_in_store(now)):
                self.counts.pushed_back += 1
                raise RetryLaterError
            try:
                names = (name for name in runs if not name.startswith(layout.LOOSE))
                self._recall({*names, *_listed_in(kept), *self._joined_with(kept)}, now)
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
            with self._lock:
                if self._expiry.delete_expired(now):
                    self._next_housekeeping = now
        with self._lock:
            has_news, self._has_news = self._has_news, False
        return has_news

    def note_adopted(self, item: Item, run_id: str) -> None:
        self._adopted[layout.loose_name(item.trace_id, item.span_id)] = run_id

    def note_spoiled(self, run_id: str) -> None:
        self._spoiled.add(run_id)

    def spans_of(self, run_id: str) -> Iterable[Span]:
        return (span for _, spans in self.store.spans_of([run_id]) for span in spans)

    def last_tally(self, component: str | None, stream: str) -> int:
        items = (admit(span, self._policy) for span in self.store.last_tallies(stream, self._edge))
        own = (item for item in items if isinstance(item, Event) and item.component == component)
        return max((tally.tally_number or 0 for tally in own), default=0)

    def _give_up(self, names: list[str]) -> None:
        self._note(self.window.give_up(names, self._now), self._now)
        self._save({})

    def _find_room_in_store(self, now: int) -> bool:
        """A run that a wait will settle is never deleted."""
        limit = self._retention.max_bytes
        while self.store.size >= limit:
            self._save({})
            if now < self._paused_until or not self._expiry.make_room(now):
                return self.store.size < limit
        return True

    def _save(self, marks: dict[str, int]) -> None:
        verdicts = self._unsaved
        if verdicts or self._adopted or self._spoiled or marks:
            self.store.save(verdicts, self._adopted, marks, self._spoiled, self._classes)
            self._unsaved, self._adopted, self._spoiled, self._classes = [], {}, set(), {}
            self.counts.verdicts.update((verdict.result, verdict.rule) for verdict in verdicts)
        self._has_news = self._has_news or bool(verdicts)

    def _note(self, verdicts: list[LiveVerdict], now: int) -> None:
        verdicts = [each for each in verdicts if not self._is_erased(each.action)]
        self._unsaved += (VerdictSpan.of(verdict, now, self._policy) for verdict in verdicts)
        for action, _ in verdicts:
            if kind := filing.CLASS_OF_VERDICT.get(action.verdict):
                for name in filing.places_of(action):
                    self._classes[name] = max(kind, self._classes.get(name, kind))

    def _is_erased(self, action: Action) -> bool:
        """Whether it stands for a run that a tally still lists, and that was erased."""
        is_bare = action.action_id == action.run_id and not (action.events or action.rejected)
        return is_bare and bool(self.store.erased_among([action.action_id]))

    def _recall(self, names: Iterable[str], now: int, is_starting: bool = False) -> None:
        """Gives the window all that the store has of those of these runs that it does not hold."""
        unheld = [name for name in names if not self.window.holds(name)]
        if not unheld:
            return
        self._note(self.window.take_verdicts(), now)
        if self._adopted or self._spoiled:
            self._save({})
        arrivals = self.store.spans_of(unheld)
        while more := self._joined_with(s for _, spans in arrivals for s in spans) - {*unheld}:
            arrivals = self.store.spans_of(unheld := [*unheld, *more])
        listed = self.store.deleted_among([*unheld, *(layout.SPOILED + name for name in unheld)])
        deleted_before = min(self.store.mark(layout.DELETED_BEFORE), now - 2 * self._wait)
        if not self.store.lists_every_deleted_run():
            stored = {layout.run_name(spans[0]) for _, spans in arrivals}
            listed += (
                n for n in unheld if n not in stored and (date_of(n) or now) < deleted_before
            )
        for name in listed:
            if name.startswith(layout.SPOILED):
                self.window.mark_spoiled(name.removeprefix(layout.SPOILED))
            else:
                self.window.mark_unknown(name, deleted_before)
        for name, time in self.store.erased_among(unheld).items():
            self.window.mark_unknown(name, min(time, now))
        if arrivals or is_starting:
            self._save({})
            self._restore(arrivals, self.store.verdicts_of(unheld), now)
        if is_starting:
            # A tally counts the events of its runs, however long ago those went idle.
            self._recall({name for _, spans in arrivals for name in _listed_in(spans)}, now)

    def _joined_with(self, spans: Iterable[Span]) -> set[str]:
        """The runs that are not held and share an action with these, as a proxy and host do."""
        runs = self.store.runs_with_ids(joinable_actions(spans))
        return {name for name in runs if not self.window.holds(name)}

    def _restore(
        self, arrivals: list[tuple[int, list[Span]]], sent: list[VerdictSpan], now: int
    ) -> None:
        last = {verdict.action_id: verdict.as_verdict() for verdict in sent}
        self._note(self.window.restore(arrivals, last.values(), now), now)

    def _start(self, now: int) -> None:
        """Gives the window the runs that it held before. The others wait until they go on."""
        since = self._edge
        # A span with no run id cannot call back the run that it belongs to.
        gone = max(self.store.mark(layout.DELETED_BEFORE), self.store.last_erasure_of_no_run())
        if left_out := max(gone, self.store.last_activity(since)):
            self.window.mark_unknown(None, min(left_out, now))
        names = self.store.runs_since(since)
        for start in range(0, len(names), _RUNS_AT_A_TIME):
            self._recall(names[start : start + _RUNS_AT_A_TIME], now, is_starting=True)
            self._note(self.window.add([], now), now)
        self._restore([], self.store.verdicts_of_no_run(self.store.first_arrival(since)), now)
        self._note(self.window.add([], now), now)
        if names:
            # Senders need time to catch up before anything is called missing.
            self._paused_until = now + self._wait


def _listed_in(spans: Iterable[Span]) -> set[str]:
    """The runs that the tallies among these spans count, or report a loss in."""
    tallies = (span.attributes for span in spans if span.attributes.get(STAGE) == "tally")
    return {run_id for tally in tallies for run_id in index.runs_listed_by(tally)}
