"""Takes spans into a window, and notes which cases and runs they change."""

from collections.abc import Hashable, Iterable, Iterator

from otel_evidence.contract.events import Event
from otel_evidence.contract.span import Span
from otel_evidence.live.forgotten import Forgotten
from otel_evidence.live.holdings import Holdings
from otel_evidence.live.parts import SMALL, Case, Run
from otel_evidence.live.runs import RunFindings
from otel_evidence.live.streams import Streams
from otel_evidence.validate.groups import carried_decision, group_of
from otel_evidence.validate.intake import Rejected, admit_all, admit_carried
from otel_evidence.validate.outsiders import is_of_run
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.tallies import places_in_tallies
from otel_evidence.validate.validator import runs_with_actions
from otel_evidence.validate.watches import Watches


class Filing:
    def __init__(
        self,
        held: Holdings,
        forgotten: Forgotten,
        of_runs: RunFindings,
        streams: Streams,
        watches: Watches,
        policy: Policy,
    ) -> None:
        self._held, self._forgotten, self._of_runs = held, forgotten, of_runs
        self._streams, self._watches, self._policy = streams, watches, policy
        # What has changed since the window last looked.
        self.cases: dict[Case, None] = {}
        self.runs: dict[Run, None] = {}

    def touch(self, run_id: str, now: int) -> Run:
        run = self._held.run(run_id, now)
        self.runs[run] = None
        return run

    def take(self, spans: Iterable[Span], now: int, is_restoring: bool = False) -> None:
        for item in admit_all(spans, self._policy):
            if isinstance(item, Event):
                self._take_event(item, now)
            elif isinstance(item, Rejected) and item.run_id and is_of_run(item.event):
                run = self.touch(item.run_id, now)
                run.has_items = True
                self._of_runs.note_rejected(item, run)
            elif case := self._held.add_to_case(item, now):
                self.cases[case] = None
                case.run.has_items = True
                self._judge_again(("tool span", item.trace_id, item.span_id))
        self.runs.update(dict.fromkeys(self._streams.review(now, is_restoring)))

    def _take_event(self, event: Event, now: int) -> None:
        if event.stage == "tally":
            self._take_tally(event, now)
            return
        was_named = self._held.case_of(event.event_id)
        if event.run_id and is_of_run(event):
            if event.stage == "prompt":
                self._add_prompt(event, self._held.run(event.run_id, now), now)
        elif case := self._held.add_to_case(event, now):
            self.cases[case] = None
            self._judge_again(("operation", event.run_id, event.operation))
            if same_id := self._held.prompts.get(event.event_id):
                self._add_prompt(event, same_id.run, now)
            # The receipt is kept only if its decision has not arrived, and then counts as that.
            receipt = event.receipt and event in case.items and event.receipt
            if receipt and (carried := admit_carried(receipt, self._policy)):
                self._count(carried, now)
        else:
            return
        self._count(event, now)
        if was_named:
            self._discount_displaced(event.event_id, now)

    def _discount_displaced(self, event_id: str, now: int) -> None:
        """A copy that takes no part has not arrived for its tally, nor given its run an action."""
        case = self._held.case_of(event_id)
        if case is None or len(case.items) > SMALL:
            return
        copies = [each for each in _events_in(case) if each.event_id == event_id]
        if len({(copy.run_id, copy.tally_id) for copy in copies}) < 2:
            return
        graph = group_of(case.items, self._policy).graph()
        arrived = places_in_tallies(node for node in graph if node.event.event_id == event_id)
        with_actions = runs_with_actions(graph)
        for copy in copies:
            if copy.tally_id and (copy.component, copy.tally_id, copy.run_id) in arrived:
                self._streams.note_event(copy, copy.tally_id, now)
            elif copy.tally_id:
                self._streams.take_back(copy, copy.tally_id)
            run = self._held.runs.get(copy.run_id or "")
            if run and run.has_actions and not run.is_partial and run.id not in with_actions:
                others = (c for each in run.joined or [run] for c in each.cases() if c is not case)
                if not any(e.run_id == run.id for other in others for e in _events_in(other)):
                    self._of_runs.note_no_action(run)

    def _judge_again(self, arrived: Hashable) -> None:
        for case in self._held.take_awaiting(arrived):
            case.judged = None
            self.cases[case] = None

    def _take_tally(self, tally: Event, now: int) -> None:
        self._streams.note_tally(tally, now)
        self._watches.add(tally)
        for kind in tally.tally_watch_kinds or ():
            for case in self._held.awaiting(("watch", kind)):
                if any(self._watches.watched(*question) for question in case.unwatched):
                    case.judged = None
                    self.cases[case] = None

    def _count(self, event: Event, now: int) -> None:
        """Enters the event with its tally and its run."""
        if event.tally_id:
            self._streams.note_event(event, event.tally_id, now)
        if not event.run_id:
            return
        run = self._held.run(event.run_id, now)
        self.runs[run], run.has_items = None, True
        if event.time is not None and event.time < run.began:
            run.began = event.time
        if event.stage == "prompt":
            self._forgotten.note_prompt(event, run)
        elif event.stage != "seal" and not run.has_actions:
            run.has_actions = True
            if run.own_case:
                run.own_case.changed, run.own_case.judged = now, None
                self.cases[run.own_case] = None
        self._of_runs.note_event(event, run, now)

    def _add_prompt(self, event: Event, run: Run, now: int) -> None:
        for case in self._held.add_prompt(event, run):
            case.judged, case.reopened = None, now
            self.cases[case] = None
        if event.stage == "prompt" and (same_id := self._held.case_of(event.event_id)):
            for item in same_id.items:
                if isinstance(item, Event) and item.event_id == event.event_id:
                    self._add_prompt(item, run, now)

    def take_changed_cases(self) -> list[Case]:
        changed, self.cases = [case for case in self.cases if case in case.run.parts], {}
        self.runs.update((case.run, None) for case in changed)
        return changed


def _events_in(case: Case) -> Iterator[Event]:
    """With the decisions that they carry."""
    for item in case.items:
        if isinstance(item, Event):
            yield item
            if item.receipt and (carried := carried_decision(item.receipt)):
                yield carried
