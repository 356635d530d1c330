"""What a window knows of what it no longer holds, and so when to say `state_lost`."""

import itertools
from collections.abc import Collection, Hashable, Iterable, Iterator

from otel_evidence.contract.events import PERMITTING, WITHHOLDING, Event
from otel_evidence.live.joins import attempt_key, write_keys
from otel_evidence.live.parts import Case, Prompt, Run
from otel_evidence.live.settings import NEVER, SECOND, Limits
from otel_evidence.live.tombstones import Tombstones
from otel_evidence.validate.intake import Item, Rejected
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.results import Action
from otel_evidence.validate.state_lost import is_in_doubt
from otel_evidence.validate.validator import Validator

_CONVICTED = NEVER + 1


class Forgotten:
    """An action's tombstone holds the time from which a decision makes the action whole again.

    A run's holds the time from which its forgotten items have tombstones of their own.
    """

    def __init__(self, limits: Limits, policy: Policy, horizon: int | None) -> None:
        self._policy = policy
        self._retain = round(limits.retain * SECOND)
        self._last_loss = -NEVER if horizon is None else horizon
        # Spoiled runs are few, and their later actions look whole, so they are remembered longer.
        share = limits.tombstone_bytes // 8
        self._spoiled = Tombstones(share, -NEVER, policy.skew)
        self._stones = Tombstones(limits.tombstone_bytes - share, self._last_loss, policy.skew)
        self._loose_whole_from = -NEVER

    def bury_run(self, run_id: str, active: int, now: int, is_spoiled: bool = False) -> None:
        """It is spoiled by a finding that would count against its later actions too."""
        self._stones.add(("run", run_id), -NEVER, active)
        if is_spoiled:
            self._spoiled.add(run_id, True, now, now + self._policy.skew)
        self._last_loss = max(self._last_loss, now)

    def bury_unknown(self, run_id: str | None, before: int) -> None:
        """Items that arrived before then are gone, and left no tombstones."""
        whole_from = before + self._policy.skew
        if run_id is None:
            self._loose_whole_from = whole_from
        else:
            self._stones.add(("run", run_id), whole_from, -NEVER)
        self._last_loss = max(self._last_loss, before)

    def bury_unheld(self, items: Collection[Item], run_id: str, now: int) -> None:
        """Nothing says what a window made of these, so they are judged here."""
        self.bury_items(items, -NEVER, now)
        validator = Validator(self._policy)
        for item in items:
            validator.take(item)
        is_spoiled = False
        for action in validator.report().actions:
            if action.verdict == "violation":
                self._stones.add(action.action_id, _CONVICTED, -NEVER)
            is_spoiled |= any(found.rule == "evidence_gap" for found in action.findings)
        self.bury_run(run_id, -NEVER, now, is_spoiled)

    def bury(self, part: Case | Prompt, now: int) -> None:
        if isinstance(part, Prompt):
            self.bury_items(part.copies, part.run.active, now)
            return
        self.bury_items(part.items, part.changed, now)
        for action_id, sent in part.sent.items():
            if sent.outcome[0] == "violation":
                self._stones.add(action_id, _CONVICTED, part.changed)

    def bury_items(self, items: Iterable[Item], active: int, now: int) -> None:
        self._last_loss = now
        for item in items:
            if item.run_id and self._spoils(item):
                self.bury_run(item.run_id, active, now, is_spoiled=True)
            for key, value in _tombstones(item):
                self._stones.add(key, value, active, item.time)

    def was_convicted(self, action_id: str) -> bool:
        return self._stones.get(action_id) == _CONVICTED

    def is_spoiled(self, run_id: str) -> bool:
        return bool(self._spoiled.get(run_id))

    def remind(self, run: Run) -> None:
        """Notes the run's losses on the run, which may outlast their tombstones."""
        if self._last_loss == -NEVER:
            return
        if run.id is None:
            run.whole_from = self._loose_whole_from
            return
        run.is_spoiled = run.is_spoiled or self.is_spoiled(run.id)
        if (whole_from := self._stones.get(("run", run.id))) is not None:
            run.is_partial, run.whole_from = True, max(run.whole_from, whole_from)

    def note_prompt(self, prompt: Event, run: Run) -> None:
        """One that is sent again may show that its run has a forgotten past."""
        if self._last_loss == -NEVER:
            return

        def is_back(stones: Tombstones) -> bool:
            return run.first_seen >= stones.arrived_before and self._is_beyond(prompt.time, stones)

        run.is_partial = run.is_partial or is_back(self._stones)
        run.is_spoiled = run.is_spoiled or self._spoils(prompt) or is_back(self._spoiled)

    def affects(self, action: Action, run: Run, now: int) -> bool:
        """Whether what is gone could change the action's verdict."""
        if self._last_loss == -NEVER:
            return False
        self.remind(run)
        # A user's rule weighs each action against the whole run.
        needs_whole_run = self._policy.rules or action.action_id == run.id
        if run.is_spoiled or (run.is_partial and needs_whole_run) or self._is_cut(action, run):
            return True
        if not is_in_doubt(action):
            return False
        if run.id is None:
            return now < self._last_loss + self._retain
        return run.is_partial or run.first_seen < self._stones.arrived_before + self._retain

    def _spoils(self, item: Item) -> bool:
        """A rejected prompt or seal does, and so does a prompt that a forgotten one contradicts."""
        if isinstance(item, Rejected):
            return item.event.stage in ("prompt", "seal")
        if not isinstance(item, Event) or item.stage != "prompt":
            return False
        gist = self._stones.get(("prompt", item.event_id))
        return gist is not None and gist != _gist(item)

    def _is_cut(self, action: Action, run: Run) -> bool:
        def is_untraced(time: int | None) -> bool:
            is_early = time is not None and time < run.whole_from
            return is_early or self._is_beyond(time, self._stones)

        find = self._stones.get
        if (whole_from := find(action.action_id)) is not None:
            decisions = [event for event in action.events if event.stage == "decision"]
            binding = decisions[-1:] + [d for d in decisions if d.decision_outcome in PERMITTING]
            if not binding or any((decision.time or 0) < whole_from for decision in binding):
                return True
        for event, following in itertools.zip_longest(action.events, action.events[1:]):
            # A resumed run sends its `ask` again, which the decision after it answers.
            is_answered = following and following.stage == "decision"
            is_resent = is_answered and event.decision_outcome in WITHHOLDING
            if not is_resent and is_untraced(event.time):
                return True
            if event.idempotency_key and any(map(find, write_keys(event))):
                return True
            if find(("child", event.event_id)):
                return True
        for span in action.tool_spans:
            last_gone = max(find(key) or -NEVER for key in _places(span))
            if is_untraced(span.time) or span.time <= last_gone + self._policy.skew:
                return True
            if span.action_id and find(span.action_id) is not None:
                return True
        return False

    def _is_beyond(self, time: int | None, stones: Tombstones) -> bool:
        """What is older still is a replay, which no window would have held."""
        horizon = stones.happened_before
        return time is not None and horizon - self._retain <= time < horizon


def _tombstones(item: Item) -> Iterator[tuple[Hashable, int]]:
    if isinstance(item, Rejected):
        # It marks its action, which must not be forgotten into a pass.
        yield item.action_id, NEVER
    elif isinstance(item, Event) and item.stage == "prompt":
        yield ("prompt", item.event_id), _gist(item)
    else:
        yield from ((key, item.time or 0) for key in _places(item))
        if isinstance(item, Event):
            yield item.action_id, (item.time or 0) if item.stage == "decision" else NEVER
            yield from ((key, NEVER) for key in write_keys(item))
            if not item.action_id and item.stage != "decision":
                yield ("child", item.parent_id), NEVER


def _places(item: Item) -> list[Hashable]:
    """Where a foreign span would have looked for it."""
    return [("trace", item.trace_id), *filter(None, [attempt_key(item)])]


def _gist(prompt: Event) -> int:
    return hash(prompt.statement())
