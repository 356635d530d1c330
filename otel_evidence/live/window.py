"""The window: takes spans as they come, and says when each verdict can go out.

- A violation that no absent event could excuse goes out at once. Every other verdict goes out
  once its action has been quiet for `wait`, and a late item corrects it.
- What is held is judged as `check` judges it. Where something is no longer held that could have
  mattered, the verdict is `state_lost`.
- Times are microseconds since the epoch, and come from the caller. Nothing here is thread-safe.
"""

from collections.abc import Collection, Iterable
from typing import Protocol

from otel_evidence.contract.events import STAGES
from otel_evidence.contract.span import Span
from otel_evidence.live.filing import Filing
from otel_evidence.live.forgotten import Forgotten
from otel_evidence.live.holdings import Holdings
from otel_evidence.live.judge import Judge
from otel_evidence.live.parts import SEAL_ENTRY_BYTES, SMALL, Case, Prompt, Run
from otel_evidence.live.runs import RunFindings
from otel_evidence.live.settings import NEVER, Limits, microseconds
from otel_evidence.live.streams import Streams
from otel_evidence.live.verdicts import LiveVerdict, Verdicts, as_sent
from otel_evidence.validate.intake import Item
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.watches import Watches

_TYPICAL_SPAN_BYTES = 3000
# Eight times what one takes, so that they add little to the tombstones' share.
_WATCH_BYTES = 3200


class Keeper(Protocol):
    """A caller that stores the spans, and restores a run before it adds more of it."""

    def note_adopted(self, item: Item, run_id: str) -> None:
        """An item with no run id has turned out to belong to the run."""

    def note_spoiled(self, run_id: str) -> None:
        """What counted against every action of the run is no longer held."""

    def spans_of(self, run_id: str) -> Iterable[Span]:
        """All that it has of the run."""

    def last_tally(self, component: str | None, stream: str) -> int:
        """The highest number of the stream among those that it will not restore, or 0."""


class Window:
    """`horizon` is the time up to which an earlier window may have taken spans that are now lost.

    `stages` are those that can reach it.
    """

    def __init__(
        self,
        policy: Policy | None = None,
        limits: Limits | None = None,
        *,
        horizon: int | None = None,
        stages: Collection[str] = STAGES,
        keeper: Keeper | None = None,
    ) -> None:
        self._policy = policy = policy or Policy()
        self._limits = limits = limits or Limits()
        self._keeper = keeper
        self._wait, self._retain = microseconds(limits.wait), microseconds(limits.retain)
        self._room = limits.max_bytes - limits.tombstone_bytes
        self._forgotten = forgotten = Forgotten(limits, policy, horizon, keeper is not None)
        self._held = held = Holdings(forgotten.remind, keeper.note_adopted if keeper else None)
        self._of_runs = RunFindings(
            held, forgotten, policy, self._wait, keeper.note_spoiled if keeper else None
        )
        self._streams = Streams(
            held, forgotten, self._of_runs, limits, policy, keeper.last_tally if keeper else None
        )
        watches = Watches(policy, limits.tombstone_bytes // _WATCH_BYTES + 1)
        self._filing = Filing(held, forgotten, self._of_runs, self._streams, watches, policy)
        self._judge = Judge(held, watches, policy, stages, keeper.spans_of if keeper else None)
        self._verdicts = Verdicts(self._judge, forgotten, policy, self._wait)
        # Actions that had to go before their verdict was due.
        self.evictions = 0

    @property
    def size(self) -> int:
        """An estimate of the bytes held."""
        return self._held.size

    @property
    def held_since(self) -> int | None:
        """All that it holds arrived since then, or is of a run that has been active since."""
        runs = (*self._held.settled, *self._held.owing)
        return min((min(run.active, run.holds_others_since) for run in runs), default=None)

    def holds(self, run_id: str) -> bool:
        return self._held.has_items_of(run_id)

    def take_verdicts(self) -> list[LiveVerdict]:
        """Those that `find_room` caused, which otherwise come with the next call."""
        return self._verdicts.take()

    def add(self, spans: Iterable[Span], now: int) -> list[LiveVerdict]:
        self._filing.take(spans, now)
        changed = self._filing.take_changed_cases()
        for case in changed:
            self._reopen(case, now + self._wait)
        self._judge.look_at(deserving := list(filter(_deserves_a_look, changed)))
        for case in deserving:
            self._verdicts.send_proven(case, now)
        self._after_activity(now)
        return self._verdicts.take()

    def restore(
        self, arrivals: Iterable[tuple[int, list[Span]]], sent: Iterable[LiveVerdict], now: int
    ) -> list[LiveVerdict]:
        """Takes back whole runs, with the times at which their spans came and what was said.

        It leaves it to the next `add` to make room, so that those spans find their runs held.
        """
        for time, spans in arrivals:
            self._filing.take(spans, min(time, now), is_restoring=True)
        self._filing.runs.update(self._of_runs.take_changed())
        for run in self._filing.runs:
            run.has_ended = run.active + self._retain <= now
            self._update_findings(run, now)
        for verdict in sent:
            name = verdict.action.action_id
            is_bare = name == verdict.action.run_id
            bare = self._filing.touch(name, 0) if is_bare else self._held.runs.get(name)
            if case := self._held.case_of(name) or (bare and self._own_case(bare)):
                if name not in case.sent or case.sent[name].revision <= verdict.revision:
                    case.sent[name] = as_sent(verdict)
                self._filing.cases[case] = None
        for case in self._filing.take_changed_cases():
            self._held.timers.cancel(case)
            case.run.unsettled.pop(case, None)
            if (due := self._verdicts.next_due(case, now)) is not None:
                self._verdicts.send_proven(case, now)
                self._reopen(case, due)
            case.judged = None
        for run in self._filing.runs:
            run.has_ended = False
        return self._verdicts.take()

    def advance(self, now: int) -> list[LiveVerdict]:
        while due := self._held.timers.pop_due(now):
            if isinstance(due, Case):
                self._review_case(due, now)
            else:
                self._review_run(due, now)
        return self._verdicts.take()

    def close(self, now: int) -> list[LiveVerdict]:
        """Nothing more will come: sends what is outstanding, and forgets everything."""
        self._end([*self._held.settled, *self._held.owing], now)
        return self._verdicts.take()

    def evict_all(self, now: int) -> list[LiveVerdict]:
        """More may come, and will not be joined with what is held."""
        for run in [*self._held.settled, *self._held.owing]:
            if self._held.is_held(run):
                self._evict(run, now)
        return self._verdicts.take()

    def give_up(self, run_ids: Iterable[str], now: int) -> list[LiveVerdict]:
        """Evicts these runs, which the keeper is about to delete."""
        for run_id in run_ids:
            if run := self._held.runs.get(run_id):
                self._evict(run, now)
        return self._verdicts.take()

    def find_room(self, spans: int, now: int) -> bool:
        """Whether that many spans fit. To that end it evicts no run that a wait will settle.

        For a caller that can make its senders wait.
        """
        wanted = min(spans * _TYPICAL_SPAN_BYTES, self._room // 2)
        while self.size + wanted > self._room:
            run = next(iter(self._held.settled or self._held.owing))
            if not self._held.settled and now < run.active + 2 * self._wait:
                return False
            self._evict(run, now)
        return True

    def mark_unknown(self, run_id: str | None, before: int) -> None:
        """The keeper lacks what came of the run before then. None is for spans with no run."""
        self._forgotten.note_unknown(self._filing.touch(run_id, 0) if run_id else None, before)

    def mark_spoiled(self, run_id: str) -> None:
        self._filing.touch(run_id, 0).is_spoiled = True

    def _after_activity(self, now: int) -> None:
        for run in self._of_runs.take_changed():
            self._update_findings(run, now)  # while the passes that it takes back are held
            self._filing.runs[run] = None
        runs, self._filing.runs = self._filing.runs, {}
        for run in filter(self._held.is_held, runs):
            self._held.timers.no_later_than(run, run.active + self._retain)
            if self._policy.rules:
                self._held.timers.no_later_than(run, now + self._wait)
            self._trim(run, now)
        while self.size > self._room:
            self._evict(next(iter(self._held.settled or self._held.owing)), now)

    def _trim(self, run: Run, now: int) -> None:
        if len(run.seals or ()) * SEAL_ENTRY_BYTES > self._limits.run_bytes // 2:
            self._evict(run, now)
            return
        while run.size > self._limits.run_bytes and run.parts:
            self._drop_part(next(iter(run.parts)), now)
        self._held.rank(run)

    def _reopen(self, case: Case, time: int) -> None:
        case.run.unsettled[case] = None
        self._held.timers.no_later_than(case, time)

    def _review_case(self, case: Case, now: int) -> None:
        run = case.run
        if 0 < run.gaps_due <= now:
            self._update_findings(run, now)
        due = self._verdicts.send_due(case, now)
        if due is None:
            run.unsettled.pop(case, None)
            if not self._policy.rules:
                case.judged = None
            if not run.unsettled:
                self._held.rank(run)
        else:
            self._reopen(case, due if len(case.items) <= SMALL else max(due, now + self._wait))

    def _review_run(self, run: Run, now: int) -> None:
        together = run.joined or [run]
        dues = (case.due for each in together for case in each.unsettled if case.due < NEVER)
        end = max([*(each.active + self._retain for each in together), *dues])
        if end <= now:
            self._end(together, now)
            return
        self._update_findings(run, now)
        for case in run.unsettled:
            if case.due == NEVER:
                self._held.timers.no_later_than(case, now)
        self._held.timers.no_later_than(run, end)
        self._held.rank(run)

    def _update_findings(self, run: Run, now: int) -> None:
        findings = self._of_runs.by_now(run, now)
        has_changed, run.findings = findings != run.findings, findings
        if findings and not run.has_actions and not run.own_case:
            self._own_case(run).changed = now if run.rejected else now - self._wait
        if has_changed:
            for case in (*run.cases(), *self._held.take_awaiting(("findings", run.id))):
                case.judged = None
                self._reopen(case, now)
        elif self._policy.rules:
            # A user's rule may find against an earlier action because of a later one.
            for case in run.cases():
                self._reopen(case, now)

    def _own_case(self, run: Run) -> Case:
        run.own_case = run.own_case or self._held.new_case(run)
        return run.own_case

    def _end(self, runs: list[Run], now: int) -> None:
        for run in runs:
            run.has_ended = True
            self._update_findings(run, now)
        for run in runs:
            for case in run.unsettled:
                self._verdicts.send_due(case, now)
        for run in runs:
            self._forget(run, now)

    def _evict(self, run: Run, now: int) -> None:
        together = run.joined or [run]
        for each in together:
            self._give_last_verdicts(each, now)
        for each in together:
            self._forget(each, now)

    def _give_last_verdicts(self, run: Run, now: int) -> None:
        is_open = run.awaits_proof
        if is_open and not run.has_actions:
            run.has_ended = True
            self._update_findings(run, now)
        for case in run.cases() if is_open else run.unsettled:
            self.evictions += self._verdicts.send_lost(case, -NEVER if is_open else now)

    def _forget(self, run: Run, now: int) -> None:
        self._streams.forget(run, now)
        self._forgotten.bury(run.parts, now)
        if run.id:
            self._forgotten.bury_run(run, now)
            if self._keeper and run.would_be_spoiled:
                self._keeper.note_spoiled(run.id)
        self._held.drop_run(run)

    def _drop_part(self, part: Case | Prompt, now: int) -> None:
        run = part.run
        if isinstance(part, Prompt):
            run.is_spoiled |= len(part.copies) > 1
        elif part in run.unsettled:
            self.evictions += self._verdicts.send_lost(part, now)
        self._forgotten.bury([part], now)
        self._of_runs.forget(part, now)
        self._held.drop(part)
        run.is_partial = True


def _deserves_a_look(case: Case) -> bool:
    count = len(case.items)
    if count > SMALL:
        return count > case.looked_at + case.looked_at // 8
    # A decision alone proves no violation.
    return any(getattr(item, "stage", "") != "decision" for item in case.items)
