"""Decides which of a case's verdicts can go out now, and when to look at the rest again."""

from typing import NamedTuple

from otel_evidence.contract.events import PERMITTING, Event
from otel_evidence.live.forgotten import Forgotten
from otel_evidence.live.judge import Judge
from otel_evidence.live.parts import Case, Sent
from otel_evidence.live.settings import NEVER, SECOND
from otel_evidence.validate.intake import Item
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.results import Action
from otel_evidence.validate.state_lost import as_lost

# A receipt that never expires must not hold its verdict back for good.
LONGEST_RECEIPT = 24 * 3600 * SECOND


class LiveVerdict(NamedTuple):
    action: Action
    # From 1. A later revision corrects an earlier one.
    revision: int


class Verdicts:
    def __init__(self, judge: Judge, forgotten: Forgotten, policy: Policy, wait: int) -> None:
        self._judge = judge
        self._forgotten = forgotten
        self._policy = policy
        self._wait = wait
        self._ready: list[LiveVerdict] = []

    def take(self) -> list[LiveVerdict]:
        ready, self._ready = self._ready, []
        return ready

    def send_proven(self, case: Case, now: int) -> None:
        for action in self._judge.actions_of(case):
            self._send_if_proven(action, case, now)

    def send_due(self, case: Case, now: int) -> int | None:
        """Returns when more is due: NEVER if that depends on a seal, None if nothing is left."""
        actions = self._judge.actions_of(case)
        # Where a case has several actions, one that is busy does not keep the others waiting.
        arrivals = {_name(i): time for i, time in case.items.items()} if len(actions) > 1 else {}
        later = []
        for action in actions:
            own: list[Item] = [*action.events, *action.tool_spans] if arrivals else []
            changed = max((arrivals.get(_name(item), 0) for item in own), default=case.changed)
            due = self._due(action, case, changed)
            if due <= now or case.run.has_ended:
                is_lost = self._forgotten.affects(action, case.run, now)
                self._send(as_lost(action, self._policy) if is_lost else action, case)
            else:
                self._send_if_proven(action, case, now)
                later.append(due)
        present = {action.action_id for action in actions}
        if gone := [s.action for i, s in case.sent.items() if s.action and i not in present]:
            if case.changed + self._wait <= now or case.run.has_ended:
                # It stood alone, and turned out to belong to an action with a verdict of its own.
                for action in gone:
                    self._send(action.with_findings(()), case)
            else:
                later.append(case.changed + self._wait)
        return min(later, default=None)

    def send_lost(self, case: Case) -> int:
        """For a case that goes before its time. Returns how many actions it had."""
        actions = self._judge.actions_of(case)
        for action in actions:
            self._send(as_lost(action, self._policy), case)
        return len(actions)

    def _due(self, action: Action, case: Case, changed: int) -> int:
        due = max(changed, case.roused) + self._wait
        if (expires := _unused_until(action)) is not None:
            expires = min(expires, changed + LONGEST_RECEIPT)
            return max(due, expires + self._policy.skew + self._wait)
        seals = case.run.seals
        if seals and _needs_seals(action) and not seals.vouches_for(action.events):
            return NEVER
        return due

    def _send_if_proven(self, action: Action, case: Case, now: int) -> None:
        if action.verdict != "violation":
            return
        if self._forgotten.affects(action, case.run, now):
            action = as_lost(action, self._policy)
        last = case.sent.get(action.action_id)
        proven = action.with_findings(f for f in action.findings if not f.provisional)
        if proven.verdict == "violation" and not (last and last.outcome[0] == "violation"):
            self._send(proven, case)

    def _send(self, action: Action, case: Case) -> None:
        verdict = action.verdict
        outcome = verdict, action.rule, action.stage
        last = case.sent.get(action.action_id)
        if last and last.outcome == outcome:
            return
        if verdict != "violation" and any(f.rule == "state_lost" for f in action.findings):
            is_convicted = last and last.outcome[0] == "violation"
            if is_convicted or self._forgotten.was_convicted(action.action_id):
                return
        revision = last.revision + 1 if last else 1
        case.sent[action.action_id] = Sent(outcome, revision, None if verdict == "pass" else action)
        self._ready.append(LiveVerdict(action, revision))


def _name(item: Item) -> str:
    return item.event_id if isinstance(item, Event) else item.span_id


def _unused_until(action: Action) -> int | None:
    """The expiry of a receipt that has yet to be used."""
    if not action.events or not any(found.rule == "missing_tool" for found in action.findings):
        return None
    decisions = [event for event in action.events if event.stage == "decision"]
    others = (event for event in action.events if event.stage != "decision")
    if not decisions or any(event.tool_status != "pending" for event in others):
        return None
    latest = decisions[-1]
    return latest.decision_expires if latest.decision_outcome in PERMITTING else None


def _needs_seals(action: Action) -> bool:
    """Whether a missing seal would change the verdict's result."""
    violations = [found for found in action.findings if found.level == "violation"]
    return action.verdict != "quarantine" and all(found.provisional for found in violations)
