"""The window: takes spans as they come, and says when each verdict can go out.

- A violation that no absent event could excuse goes out at once. Every other verdict goes out
  once its action has been quiet for `wait`, and a late item corrects it.
- What is held is judged as `check` judges it. Where something is no longer held that could have
  mattered, the verdict is `state_lost`.
- Times are microseconds since the epoch, and come from the caller. Nothing here is thread-safe.
"""

from collections.abc import Collection, Iterable

from otel_evidence.contract.events import STAGES, Event, receipt_id
from otel_evidence.contract.span import Span
from otel_evidence.live.forgotten import Forgotten
from otel_evidence.live.holdings import Holdings, OnAdopted
from otel_evidence.live.judge import Judge
from otel_evidence.live.parts import SMALL, Case, Prompt, Run, size_of
from otel_evidence.live.seal_ledger import SealLedger
from otel_evidence.live.settings import NEVER, SECOND, Limits
from otel_evidence.live.verdicts import LiveVerdict, Verdicts
from otel_evidence.validate.intake import Item, Rejected, admit, admit_carried
from otel_evidence.validate.policy import Policy

_TYPICAL_SPAN_BYTES = 3000


class Window:
    """`horizon` is the time up to which an earlier window may have taken spans that are now lost.

    `stages` are those that can reach it. `on_adopted` hears of the run that an item with no run
    id turns out to belong to.
    """

    def __init__(
        self,
        policy: Policy | None = None,
        limits: Limits | None = None,
        *,
        horizon: int | None = None,
        stages: Collection[str] = STAGES,
        on_adopted: OnAdopted | None = None,
    ) -> None:
        self._policy = policy = policy or Policy()
        self._limits = limits = limits or Limits()
        self._wait = round(limits.wait * SECOND)
        self._retain = round(limits.retain * SECOND)
        self._room = limits.max_bytes - limits.tombstone_bytes
        self._uses_seals = any(producer.seals for producer in policy.producers.values())
        self._held = Holdings(on_adopted)
        self._judge = Judge(self._held, policy, stages)
        self._forgotten = Forgotten(limits, policy, horizon)
        self._verdicts = Verdicts(self._judge, self._forgotten, policy, self._wait)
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
        return min((min(run.active, run.strays_since) for run in runs), default=None)

    def holds(self, run_id: str) -> bool:
        return run_id in self._held.runs

    def is_spoiled(self, run_id: str) -> bool:
        """Whether forgetting the run would lose what counts against its later actions."""
        run = self._held.runs.get(run_id)
        return self._forgotten.is_spoiled(run_id) or (run is not None and run.would_be_spoiled)

    def add(self, spans: Iterable[Span], now: int) -> list[LiveVerdict]:
        cases: dict[Case, None] = {}
        runs: dict[Run, None] = {}
        for span in spans:
            if span.attributes.get("evidence.stage") == "tally":
                continue
            if (item := admit(span, self._policy)) is not None:
                self._take(item, now, cases, runs)
        changed = [case for case in cases if case in case.run.parts]
        for case in changed:
            self._reopen(case, now + self._wait)
            runs[case.run] = None
        for run in runs:
            self._forgotten.remind(run)
        for case in changed:
            if _deserves_a_look(case):
                self._verdicts.send_proven(case, now)
        for run in runs:
            if self._held.is_held(run):
                self._after_activity(run, now)
        self._make_room(now)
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
        runs = [*self._held.settled, *self._held.owing]
        for run in runs:
            run.has_ended = True
            self._update_findings(run, now)
        for run in runs:
            self._send_the_rest(run, now)
        for run in runs:
            self._forget(run, now)
        return self._verdicts.take()

    def evict_all(self, now: int) -> list[LiveVerdict]:
        """More may come, and will not be joined with what is held."""
        for run in [*self._held.settled, *self._held.owing]:
            self._evict(run, now)
        return self._verdicts.take()

    def give_up(self, run_ids: Iterable[str], now: int) -> list[LiveVerdict]:
        """Evicts those of these runs that still owe a verdict."""
        for run_id in run_ids:
            if (run := self._held.runs.get(run_id)) and run.owes_verdicts:
                self._evict(run, now)
        return self._verdicts.take()

    def find_room(self, spans: int, now: int) -> bool:
        """Whether that many spans fit. To that end it evicts no run that a wait will settle.

        For a caller that can make its senders wait. Verdicts come with the next `advance`.
        """
        wanted = min(spans * _TYPICAL_SPAN_BYTES, self._room // 2)
        while self.size + wanted > self._room:
            run = next(iter(self._held.settled or self._held.owing))
            if not self._held.settled and now < run.active + 2 * self._wait:
                return False
            self._evict(run, now)
        return True

    def mark_forgotten(self, run_id: str, spans: Iterable[Span], now: int) -> None:
        """For a caller that knows of an earlier part of a run, which this window never got."""
        items = list(filter(None, (admit(span, self._policy) for span in spans)))
        self._forgotten.bury_unheld(items, run_id, now)

    def mark_unknown(self, run_id: str | None, before: int, is_spoiled: bool = False) -> None:
        """The same, where only the time of that part is known. None is for spans with no run."""
        if run_id and is_spoiled:
            self._forgotten.bury_run(run_id, -NEVER, before, is_spoiled)
        self._forgotten.bury_unknown(run_id, before)

    def _take(self, item: Item, now: int, cases: dict[Case, None], runs: dict[Run, None]) -> None:
        event = item.event if isinstance(item, Rejected) else item
        if isinstance(event, Event) and event.stage in ("prompt", "seal") and event.run_id:
            run = self._held.run(event.run_id, now)
            runs[run] = None
            if isinstance(item, Rejected):
                self._note_rejected(item, run, now)
            elif event.stage == "prompt":
                self._forgotten.note_prompt(event, run)
                self._add_prompt(event, run, now, cases)
        elif case := self._held.add_to_case(item, now):
            cases[case] = None
        else:
            return
        if isinstance(item, Event):
            if item.stage not in ("prompt", "seal"):
                self._note_event(item, now, cases)
            if self._uses_seals and item.run_id:
                run = self._held.run(item.run_id, now)
                runs[run] = None
                self._enter_in_ledger(item, run, now)

    def _add_prompt(self, event: Event, run: Run, now: int, cases: dict[Case, None]) -> None:
        for case in self._held.add_prompt(event, run):
            case.actions, case.roused = None, now
            cases[case] = None
        if event.stage == "prompt" and (namesake := self._held.case_of(event.event_id)):
            for item in namesake.items:
                if isinstance(item, Event) and item.event_id == event.event_id:
                    self._add_prompt(item, run, now, cases)

    def _note_event(self, event: Event, now: int, cases: dict[Case, None]) -> None:
        if namesake := self._held.prompts.get(event.event_id):
            self._add_prompt(event, namesake.run, now, cases)
        if (run := self._held.runs.get(event.run_id or "")) and not run.has_actions:
            run.has_actions = True
            if run.own_case:
                run.own_case.changed = now
                cases[run.own_case] = None

    def _note_rejected(self, item: Rejected, run: Run, now: int) -> None:
        def kind(each: Rejected) -> tuple[object, ...]:
            return (
                each.rule,
                each.event.stage,
                self._policy.producers.get(each.event.component or ""),
            )

        if all(kind(known) != kind(item) for known in run.rejected):
            run.rejected += (item,)
            self._held.charge(run, size_of(item))
            self._held.timers.no_later_than(run, now)

    def _enter_in_ledger(self, event: Event, run: Run, now: int) -> None:
        before = run.seals.size if run.seals else 0
        seals = run.seals = run.seals or SealLedger(self._policy)
        had_gap = bool(seals.gaps)
        seals.add(event, now)
        # An authentic carried receipt counts as its decision having arrived.
        if event.receipt and not seals.knows(*receipt_id(event.receipt)):
            carried = admit_carried(event.receipt, self._policy)
            if carried and carried.run_id == run.id:
                seals.add(carried, now)
        self._held.charge(run, seals.size - before)
        if event.stage == "seal" or had_gap:
            is_small = len(run.unsettled) <= SMALL
            self._held.timers.no_later_than(run, now if is_small else now + self._wait)

    def _after_activity(self, run: Run, now: int) -> None:
        if run.rejected and run.due <= now:
            self._update_findings(run, now)  # while the passes that it takes back are still held
        self._held.timers.no_later_than(run, now + self._retain)
        if self._policy.rules:
            self._held.timers.no_later_than(run, now + self._wait)
        if run.seals and run.seals.size > self._limits.run_bytes // 2:
            self._evict(run, now)
            return
        while run.size > self._limits.run_bytes and run.parts:
            self._drop_part(next(iter(run.parts)), now)
            run.is_partial = True
            self._forgotten.remind(run)  # what went may have spoiled it
        self._held.rank(run)

    def _reopen(self, case: Case, time: int) -> None:
        case.run.unsettled[case] = None
        self._held.timers.no_later_than(case, time)

    def _review_case(self, case: Case, now: int) -> None:
        run = case.run
        due = self._verdicts.send_due(case, now)
        if due is None:
            run.unsettled.pop(case, None)
            if not self._policy.rules:
                case.actions = None
            if not run.unsettled:
                self._held.rank(run)
        else:
            self._reopen(case, due if len(case.items) <= SMALL else max(due, now + self._wait))

    def _review_run(self, run: Run, now: int) -> None:
        timers = self._held.timers
        end = max([run.active + self._retain, *(c.due for c in run.unsettled if c.due < NEVER)])
        if run.active + self._retain <= now and all(c.due == NEVER for c in run.unsettled):
            run.has_ended = True
            self._update_findings(run, now)
            self._send_the_rest(run, now)
            self._forget(run, now)
            return
        self._update_findings(run, now)
        for case in run.unsettled:
            if case.due == NEVER:
                timers.no_later_than(case, now)
        for since in run.seals.gaps.values() if run.seals else ():
            if since + self._wait > now:
                timers.no_later_than(run, since + self._wait)
        timers.no_later_than(run, end)
        self._held.rank(run)

    def _update_findings(self, run: Run, now: int) -> None:
        findings = self._judge.findings_on_rejected(run)
        if run.seals:
            absent_before = NEVER if run.has_ended else now - self._wait
            findings += tuple(run.seals.findings(absent_before, run.has_ended))
        # A user's rule may find against an earlier action because of a later one.
        if findings != run.findings or self._policy.rules:
            run.findings = findings
            if findings and not run.has_actions and not run.own_case:
                run.own_case = self._held.new_case(run)
                run.own_case.changed = now if run.rejected else now - self._wait
            for case in run.cases():
                self._reopen(case, now)

    def _send_the_rest(self, run: Run, now: int) -> None:
        for case in run.unsettled:
            self._verdicts.send_due(case, now)
        run.unsettled.clear()

    def _make_room(self, now: int) -> None:
        while self.size > self._room:
            self._evict(next(iter(self._held.settled or self._held.owing)), now)

    def _evict(self, run: Run, now: int) -> None:
        is_unsealed = run.seals is not None and not run.seals.is_complete
        for case in run.cases() if is_unsealed else run.unsettled:
            self.evictions += self._verdicts.send_lost(case)
        self._forget(run, now)

    def _forget(self, run: Run, now: int) -> None:
        for part in run.parts:
            self._forgotten.bury(part, now)
        if run.id:
            self._forgotten.bury_run(run.id, run.active, now, run.would_be_spoiled)
        self._held.drop_run(run)

    def _drop_part(self, part: Case | Prompt, now: int) -> None:
        run = part.run
        if isinstance(part, Case) and part in run.unsettled:
            self.evictions += self._verdicts.send_lost(part)
        self._forgotten.bury(part, now)
        if run.seals:
            before = run.seals.size
            for item in part.items if isinstance(part, Case) else part.copies:
                if isinstance(item, Event):
                    run.seals.forget(item)
            self._held.charge(run, run.seals.size - before)
        self._held.drop(part)


def _deserves_a_look(case: Case) -> bool:
    count = len(case.items)
    if count > SMALL:
        return count > case.looked_at + case.looked_at // 8
    # A decision alone proves no violation.
    return any(getattr(item, "stage", "") != "decision" for item in case.items)
