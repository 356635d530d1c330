"""What counts against every action of a run, and from when it counts."""

from collections.abc import Callable, Hashable, Iterable

from otel_evidence.contract.events import Event
from otel_evidence.live.forgotten import Forgotten
from otel_evidence.live.holdings import Holdings
from otel_evidence.live.parts import SEAL_ENTRY_BYTES, SMALL, Case, Prompt, Run, size_of
from otel_evidence.live.settings import NEVER
from otel_evidence.validate.intake import Rejected, admit_carried
from otel_evidence.validate.outsiders import findings_on_rejected
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.results import Finding
from otel_evidence.validate.seals import SealLedger, requires_seals
from otel_evidence.validate.tallies import Gap, distinct, name_of

_GAP_BYTES = 900


class RunFindings:
    """`on_left` hears of a run whose gaps the tallies that are still held would not show again."""

    def __init__(
        self,
        held: Holdings,
        forgotten: Forgotten,
        policy: Policy,
        wait: int,
        on_left: Callable[[str], None] | None,
    ) -> None:
        self._on_left = on_left
        # The runs whose findings have to be drawn again.
        self._changed: dict[Run, None] = {}
        self._held = held
        self._forgotten = forgotten
        self._policy = policy
        self._wait = wait
        self._requires_seals = requires_seals(policy)

    def take_changed(self) -> dict[Run, None]:
        changed, self._changed = self._changed, {}
        return dict.fromkeys(filter(self._held.is_held, changed))

    def note_rejected(self, item: Rejected, run: Run) -> None:
        """It keeps one of each kind, since more add no finding."""
        if len(findings_on_rejected((*run.rejected, item), self._policy)) > len(run.rejected):
            run.rejected += (item,)
            self._held.charge(run, size_of(item))
            self._changed[run] = None

    def note_no_action(self, run: Run) -> None:
        """Its findings are drawn anew, and then go to a case of its own."""
        run.has_actions, run.findings = False, ()
        self._changed[run] = None

    def post(self, owner: Hashable, before: set[str], gaps: Iterable[Gap], since: int) -> set[str]:
        """Replaces the gaps that the owner posted on these names, and returns the new names."""
        by_name: dict[str, list[Gap]] = {name: [] for name in before if name in self._held.runs}
        for gap in gaps:
            by_name.setdefault(name_of(gap), []).append(gap)
        for name, own in by_name.items():
            run = self._held.run(name, since if own and name not in before else 0)
            due, known = run.gaps.pop(owner, (since + self._wait, []))
            if own:
                # A declared loss waits only for the run's first action, which it may overtake.
                may_overtake = not run.has_actions and any(gap.run_id for gap in own)
                is_firm = not may_overtake and not all(gap.finding.provisional for gap in own)
                run.gaps[owner] = min(due, since) if is_firm else due, own
            self._held.charge(run, (len(own) - len(known)) * _GAP_BYTES)
            self._changed[run] = None
        return {name for name, own in by_name.items() if own}

    def leave(self, owner: Hashable, names: Iterable[str], now: int) -> None:
        """The owner is forgotten, and its gaps stay. One that was not due yet is only a doubt."""
        for name in names:
            run = self._held.runs.get(name)
            if run and owner in run.gaps and run.gaps[owner][0] > now:
                run.is_partial, run.whole_from = True, max(run.whole_from, 0)
            if self._on_left:
                self._on_left(name)

    def doubt(self, run_id: str, until: int) -> None:
        """What the run did until then may lack an event."""
        if run := self._held.runs.get(run_id):
            run.is_partial, run.whole_from = True, max(run.whole_from, until)
            for case in run.cases():
                run.unsettled[case] = None
                self._held.timers.no_later_than(case, run.active)

    def note_event(self, event: Event, run: Run, now: int) -> None:
        """A run pays for a ledger from its first seal, unless the policy requires seals."""
        if run.seals is None:
            if event.stage != "seal" and not self._requires_seals:
                return
            run.seals = SealLedger(self._policy, self._forgotten.was_held)
            self._held.charge(run, SEAL_ENTRY_BYTES)
            for held in [each for part in run.parts for each in _events_of(part)]:
                for each in (held, held.receipt and admit_carried(held.receipt, self._policy)):
                    if each and each.run_id == run.id:
                        self.note_event(each, run, now)
        before, had_gap = len(run.seals), bool(run.seals.gaps)
        run.seals.add(event, now)
        self._held.charge(run, (len(run.seals) - before) * SEAL_ENTRY_BYTES)
        if event.stage == "seal" or had_gap:
            is_small = len(run.unsettled) <= SMALL
            self._held.timers.no_later_than(run, now if is_small else now + self._wait)

    def forget(self, part: Case | Prompt, now: int) -> None:
        if (seals := part.run.seals) is not None:
            before = len(seals)
            for event in _events_of(part):
                self._forgotten.bury_number(seals.forget(event), 1, now)
            self._held.charge(part.run, (len(seals) - before) * SEAL_ENTRY_BYTES)

    def by_now(self, run: Run, now: int) -> tuple[Finding, ...]:
        """A gap counts once it has lasted for a wait, and a missing seal only at the end."""
        findings = []
        if run.seals is not None:
            # A seal that nobody asked for is not held against a run whose start is unknown.
            is_cut = run.began < self._forgotten.horizon_of(run)
            for name, since in sorted(run.seals.gaps.items()):
                if is_cut and not run.seals.requires(name):
                    run.seals.excuse(name)
                elif since + self._wait <= (NEVER if run.has_ended else now):
                    findings.append(run.seals.gap_of(name))
                else:
                    self._held.timers.no_later_than(run, since + self._wait)
            findings += run.seals.missing_seals() if run.has_ended else ()
        run.gaps_due = 0
        if run.gaps:
            counted = []
            for due, gaps in run.gaps.values():
                if due <= now or run.has_ended:
                    counted += gaps
                else:
                    run.gaps_due = max(run.gaps_due, due)
                    self._held.timers.no_later_than(run, due)
            findings += distinct(counted)
        if run.rejected:
            findings += findings_on_rejected(run.rejected, self._policy)
        return tuple(findings)


def _events_of(part: Case | Prompt) -> list[Event]:
    items = part.items if isinstance(part, Case) else part.copies
    return [item for item in items if isinstance(item, Event)]
