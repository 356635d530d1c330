"""What a window knows of what it no longer holds, and so when to say `state_lost`.

To *bury* something is to leave a *tombstone* for it: a number under a key, in a bounded table.
When the table is full the oldest go, and what happened before its *horizon* has left no trace.
"""

from collections.abc import Hashable, Iterable

from otel_evidence.contract.events import EXECUTED, PERMITTING, Event
from otel_evidence.contract.ids import date_of
from otel_evidence.live.parts import Case, Prompt, Run
from otel_evidence.live.settings import NEVER, Limits, microseconds
from otel_evidence.live.tombstones import Tombstones
from otel_evidence.validate import doubt
from otel_evidence.validate.groups import attempt_key, idempotency_key
from otel_evidence.validate.intake import Item, Rejected
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.results import Action
from otel_evidence.validate.seals import Entry

_CONVICTED = NEVER + 1


class Forgotten:
    """An action's tombstone holds the time from which a decision makes the action whole again.

    A run's holds when it began, negated. With `has_store`, the caller says which runs have a past.
    """

    def __init__(
        self, limits: Limits, policy: Policy, horizon: int | None, has_store: bool
    ) -> None:
        self._policy = policy
        self._retain = microseconds(limits.retain)
        self._has_store = has_store
        self._last_loss = start = -NEVER if horizon is None else horizon
        # What is rare, and is needed for longest, has tables that other traffic does not flush.
        share = limits.tombstone_bytes // 8
        self._paused = Tombstones(share, start, policy.skew)
        self._keys = Tombstones(share, start, policy.skew)
        self._spoiled = Tombstones(share, -NEVER, policy.skew)
        self._stones = Tombstones(5 * share, start, policy.skew)
        self._loose_whole_from = -NEVER

    def horizon_of(self, run: Run) -> int:
        """What the run did before this time may be gone without a tombstone."""
        if not self._has_past(run):
            return -NEVER
        return max(
            self._stones.happened_before, run.whole_from if run.id else self._loose_whole_from
        )

    def remind(self, run: Run) -> None:
        """Notes on a new run what is known of its past, which may outlast its tombstones."""
        if self._last_loss == -NEVER or self._has_store or run.id is None:
            return
        run.horizon = self._stones.happened_before
        run.is_spoiled = bool(self._spoiled.get(run.id))
        if (began := self._stones.get(("run", run.id))) is not None:
            run.is_partial, run.began = True, min(run.began, -began)

    def note_unknown(self, run: Run | None, before: int) -> None:
        """Items that arrived before then are gone, and left no tombstones. None is for no run."""
        if run is None:
            self._loose_whole_from = before + self._policy.skew
        else:
            run.is_partial, run.began, run.whole_from = True, -NEVER, before + self._policy.skew
        self._last_loss = max(self._last_loss, before)

    def note_prompt(self, prompt: Event, run: Run) -> None:
        """One that contradicts a forgotten copy spoils its run."""
        if self._last_loss != -NEVER and self._has_past(run):
            forgotten = self._stones.get(("prompt", prompt.event_id))
            run.is_spoiled |= forgotten not in (None, hash(prompt.statement()))

    def bury_run(self, run: Run, now: int) -> None:
        for entry in run.seals.held if run.seals is not None else ():
            self._stones.add(entry, True, run.active)
        self._stones.add(("run", run.id), -run.began, run.active)
        if run.would_be_spoiled:
            self._spoiled.add(run.id, True, now, now + self._policy.skew)
        self._last_loss = max(self._last_loss, now)

    def bury(self, parts: Iterable[Case | Prompt], now: int) -> None:
        self._last_loss = max(self._last_loss, now)
        for part in parts:
            if isinstance(part, Case):
                self._bury_case(part)
                continue
            for copy in part.copies:
                key = "prompt", copy.event_id
                self._stones.add(key, hash(copy.statement()), part.run.active, copy.time)

    def bury_number(
        self, key: Hashable, number: int, arrived: int, time: int | None = None
    ) -> None:
        self._stones.add(key, number, arrived, time)

    def number(self, key: Hashable) -> int:
        return self._stones.get(key) or 0

    def horizon_of_counts(self, run_id: str | None, run: Run | None) -> int:
        """A tally that reaches back before this time may count events that left no trace."""
        if self._has_store and run_id:
            return run.whole_from if run else -NEVER
        return max(self._stones.happened_before, self._loose_whole_from)

    def was_held(self, entry: Entry) -> bool:
        return self._stones.get(entry) is not None

    def was_convicted(self, action_id: str) -> bool:
        return self._stones.get(action_id) == _CONVICTED

    def affects(self, action: Action, run: Run, now: int) -> bool:
        """Whether what is gone could change the action's verdict."""
        if run.is_spoiled and not run.findings:
            return True
        has_past = self._has_past(run)
        if self._last_loss == -NEVER or (self._has_store and not has_past):
            return False
        if action.tallies and not action.run_id:
            return run.is_partial and any(found.provisional for found in action.findings)
        if has_past and run.id:
            # A user's rule weighs each action against the whole run.
            needs_whole_run = self._policy.rules or action.action_id == run.id
            if needs_whole_run or (
                run.began < self._spoiled.happened_before and not self._has_store
            ):
                return True
        if self._lacks_events(action, run) or self._may_repeat_a_key(action, run):
            return True
        if not doubt.is_in_doubt(action):
            return False
        if run.id is None:
            return now < self._last_loss + self._retain
        return has_past or run.first_seen < self._stones.arrived_before + self._retain

    def _has_past(self, run: Run) -> bool:
        return run.is_partial or run.began < run.horizon or run.id is None

    def _whole_from(self, action_id: str | None) -> int | None:
        found = self._stones.get(action_id), self._paused.get(action_id)
        return None if found == (None, None) else max(each or 0 for each in found)

    def _is_untraced(self, event: Event, run: Run) -> bool:
        """Whether the event's action may have begun before the run's horizon."""
        began = date_of(event.action_id or "") or (run.began if event.decision_approver else NEVER)
        return min(began, NEVER if event.time is None else event.time) < self.horizon_of(run)

    def _lacks_events(self, action: Action, run: Run) -> bool:
        """Whether some of the action's own events or spans may be gone, however whole it looks."""
        find = self._stones.get
        if (whole_from := self._whole_from(action.action_id)) is not None:
            decisions = [event for event in action.events if event.stage == "decision"]
            binding = decisions[-1:] + [d for d in decisions if d.decision_outcome in PERMITTING]
            if not binding or any((decision.time or 0) < whole_from for decision in binding):
                return True
        elif any(self._is_untraced(event, run) for event in action.events):
            return True
        for span in action.tool_spans:
            last_gone = max(find(key) or -NEVER for key in _places(span))
            if span.time < self.horizon_of(run) or span.time <= last_gone + self._policy.skew:
                return True
            if span.action_id and find(span.action_id) is not None:
                return True
        return any(find(("child", event.event_id)) for event in action.events)

    def _may_repeat_a_key(self, action: Action, run: Run) -> bool:
        keys = [key for event in action.events if (key := idempotency_key(event))]
        if not keys or not any(e.tool_status in EXECUTED or e.effect_kind for e in action.events):
            return False
        horizon = max(self._keys.happened_before, run.whole_from)
        return any(map(self._keys.get, keys)) or (self._has_past(run) and run.began < horizon)

    def _bury_case(self, case: Case) -> None:
        run, arrived = case.run, case.changed
        is_paused = doubt.is_paused(case.items)
        whole_from: dict[str | None, int] = {}
        last_time = 0
        for item in case.items:
            if isinstance(item, Rejected):
                # It marks its action, which must not be forgotten into a pass.
                whole_from[item.action_id] = NEVER
                continue
            time = item.time or 0
            last_time = max(last_time, time)
            if not isinstance(item, Event):
                continue
            # No later decision takes the place of a logged one.
            if ((item.stage != "decision" or item.logged) and not is_paused) or (
                self._whole_from(item.action_id) is None and self._is_untraced(item, run)
            ):
                time = NEVER
            # The earlier tombstone is read now, because those added below may push it out.
            earlier = whole_from.get(item.action_id) or self._whole_from(item.action_id) or 0
            whole_from[item.action_id] = max(time, earlier)
            if item.idempotency_key and doubt.may_use_its_key(item):
                self._keys.add(idempotency_key(item), True, arrived, item.time)
            if not item.action_id and item.stage != "decision":
                self._stones.add(("child", item.parent_id), True, arrived, item.time)
        for place in {place for item in case.items for place in _places(item)}:
            self._stones.add(place, last_time, arrived, last_time)
        for action_id, sent in case.sent.items():
            if sent.outcome[0] == "violation":
                whole_from[action_id] = _CONVICTED
        for name, time in whole_from.items():
            if is_paused or self._paused.get(name) is not None:
                self._paused.add(name, time, arrived)
            self._stones.add(name, time, arrived, last_time)


def _places(item: Item) -> list[Hashable]:
    """Where a foreign span would have looked for it."""
    return [("trace", item.trace_id), *filter(None, [attempt_key(item)])]
