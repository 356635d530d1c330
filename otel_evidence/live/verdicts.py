"""Decides which of a case's verdicts can go out now, and when to look at the rest again."""

from typing import NamedTuple

from otel_evidence.contract.events import Event
from otel_evidence.live.forgotten import Forgotten
from otel_evidence.live.judge import Judge
from otel_evidence.live.parts import Case, Sent
from otel_evidence.live.settings import NEVER, microseconds
from otel_evidence.validate.doubt import as_lost, needs_whole_run, under_way_until
from otel_evidence.validate.intake import Item
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.results import Action

# A receipt that never expires must not hold its verdict back for good.
LONGEST_RECEIPT = microseconds(24 * 3600)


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
                self._send(self._with_losses(action, case, now), case)
            else:
                self._send_if_proven(action, case, now)
                later.append(due)
        present = {action.action_id for action in actions}
        if case.run.is_spoiled and not case.run.has_actions:
            present.add(case.run.id or "")
        if gone := [s.action for i, s in case.sent.items() if s.action and i not in present]:
            if case.changed + self._wait <= now or case.run.has_ended:
                # It stood alone, and turned out to belong to an action with a verdict of its own.
                for action in gone:
                    self._send(action.with_findings(()), case)
            else:
                later.append(case.changed + self._wait)
        return min(later, default=None)

    def send_lost(self, case: Case, now: int) -> int:
        """For a case that has to go. Returns how many of its actions were not due by `now`."""
        count = 0
        for action in self._judge.actions_of(case):
            is_early = self._due(action, case, case.changed) > now
            self._send(self._with_losses(action, case, now, is_early), case)
            count += is_early
        return count

    def next_due(self, case: Case, now: int) -> int | None:
        """Like `send_due`, but it sends nothing. None if all that it would say has been said."""
        actions = self._judge.actions_of(case)
        unsaid = {action_id for action_id, sent in case.sent.items() if sent.action}
        due = []
        for action in actions:
            unsaid.discard(action.action_id)
            if self._is_news(self._with_losses(action, case, now), case):
                due.append(self._due(action, case, case.changed))
        return min(due, default=case.changed + self._wait if unsaid else None)

    def _with_losses(self, action: Action, case: Case, now: int, is_lost: bool = False) -> Action:
        if not is_lost and self._forgotten.affects(action, case.run, now):
            if whole := self._judge.in_stored_run(action.action_id, case):
                return whole
            is_lost = True
        return as_lost(action, self._policy) if is_lost else action

    def _due(self, action: Action, case: Case, changed: int) -> int:
        due = max(changed, case.reopened) + self._wait
        if action.findings and (expires := under_way_until(action)) is not None:
            expires = min(expires, changed + LONGEST_RECEIPT)
            return max(due, expires + self._policy.skew + self._wait)
        seals = case.run.seals
        if seals is not None and needs_whole_run(action) and not seals.vouches_for(action.events):
            return NEVER
        if case.run.gaps_due > due and needs_whole_run(action):
            return min(case.run.gaps_due, due + self._wait)
        return due

    def _send_if_proven(self, action: Action, case: Case, now: int) -> None:
        if action.verdict != "violation":
            return
        action = self._with_losses(action, case, now)
        last = case.sent.get(action.action_id)
        proven = action.with_findings(f for f in action.findings if not f.provisional)
        if proven.verdict == "violation" and not (last and last.outcome[0] == "violation"):
            self._send(proven, case)

    def _is_news(self, action: Action, case: Case) -> bool:
        verdict, last = action.verdict, case.sent.get(action.action_id)
        if last and last.outcome == (verdict, action.rule, action.stage):
            return False
        if verdict != "violation" and any(f.rule == "state_lost" for f in action.findings):
            is_convicted = last and last.outcome[0] == "violation"
            return not (is_convicted or self._forgotten.was_convicted(action.action_id))
        return True

    def _send(self, action: Action, case: Case) -> None:
        if self._is_news(action, case):
            last = case.sent.get(action.action_id)
            verdict = LiveVerdict(action, last.revision + 1 if last else 1)
            case.sent[action.action_id] = as_sent(verdict)
            self._ready.append(verdict)


def as_sent(verdict: LiveVerdict) -> Sent:
    action, result = verdict.action, verdict.action.verdict
    outcome = result, action.rule, action.stage
    return Sent(outcome, verdict.revision, None if result == "pass" else action)


def _name(item: Item) -> str:
    return item.event_id if isinstance(item, Event) else item.span_id
