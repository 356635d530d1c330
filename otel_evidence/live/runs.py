"""What counts against every action of a run, and from when it counts."""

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


class RunFindings:
    def __init__(self, held: Holdings, forgotten: Forgotten, policy: Policy, wait: int) -> None:
        self._held = held
        self._forgotten = forgotten
        self._policy = policy
        self._wait = wait
        self._requires_seals = requires_seals(policy)

    def note_rejected(self, item: Rejected, run: Run, now: int) -> None:
        """It keeps one of each kind, since more add no finding."""
        if len(findings_on_rejected((*run.rejected, item), self._policy)) > len(run.rejected):
            run.rejected += (item,)
            self._held.charge(run, size_of(item))
            self._held.timers.no_later_than(run, now)

    def note_event(self, event: Event, run: Run, now: int) -> None:
        """A run pays for a ledger from its first seal, unless the policy requires seals."""
        events = [event]
        if run.seals is None:
            if event.stage != "seal" and not self._requires_seals:
                return
            run.seals = SealLedger(self._policy, self._forgotten.was_held)
            events[:0] = (each for part in run.parts for each in _events_of(part))
        before, had_gap = len(run.seals), bool(run.seals.gaps)
        for each in events:
            for entered in (each, each.receipt and admit_carried(each.receipt, self._policy)):
                if entered and entered.run_id == run.id:
                    run.seals.add(entered, now)
        self._held.charge(run, (len(run.seals) - before) * SEAL_ENTRY_BYTES)
        if event.stage == "seal" or had_gap:
            is_small = len(run.unsettled) <= SMALL
            self._held.timers.no_later_than(run, now if is_small else now + self._wait)

    def forget(self, part: Case | Prompt, now: int) -> None:
        if (seals := part.run.seals) is not None:
            before = len(seals)
            for event in _events_of(part):
                self._forgotten.bury_sealed(seals.forget(event), now)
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
        return (*findings, *findings_on_rejected(run.rejected, self._policy))


def _events_of(part: Case | Prompt) -> list[Event]:
    items = part.items if isinstance(part, Case) else part.copies
    return [item for item in items if isinstance(item, Event)]
