"""Has one case judged as `check` would judge it among all that is held."""

from collections.abc import Callable, Collection, Container, Iterable, Sequence
from itertools import islice
from typing import cast

from otel_evidence.contract.events import STAGES, Event
from otel_evidence.contract.span import Span
from otel_evidence.live.holdings import Holdings
from otel_evidence.live.parts import Case, Run
from otel_evidence.live.settings import NEVER
from otel_evidence.validate.graph import Graph, Node, in_one_run
from otel_evidence.validate.groups import group_of
from otel_evidence.validate.intake import Item, admit
from otel_evidence.validate.judgement import (
    ACTIONS_AT_A_TIME,
    Judged,
    Subject,
    judge_group,
    judge_groups,
    judge_runs,
)
from otel_evidence.validate.lineage import Ancestries
from otel_evidence.validate.partial_view import as_seen_from, past_absent_hops
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.results import Action, Finding
from otel_evidence.validate.tallies import with_tallies
from otel_evidence.validate.watches import Watches


class Judge:
    def __init__(
        self,
        held: Holdings,
        watches: Watches,
        policy: Policy,
        stages: Collection[str],
        stored: Callable[[str], Iterable[Span]] | None,
    ) -> None:
        self._stored = stored
        self._from_store: tuple[object, dict[str, Action]] = None, {}
        self._watches = watches
        self._held = held
        self._policy = policy
        self._stages = None if set(stages) >= set(STAGES) else stages

    def actions_of(self, case: Case) -> list[Action]:
        actions = self._judged(case).actions
        if self._policy.rules:
            of_run = self._with_own_rules(case.run)
            actions = [of_run[action.action_id] for action in actions]
        actions = [self._with_run_of_its_id(action, case) for action in actions]
        return [as_seen_from(a, self._stages) for a in actions] if self._stages else actions

    def in_stored_run(self, action_id: str, case: Case) -> Action | None:
        """The action among all that is stored of a run which is too large to be held whole."""
        run, policy = case.run, self._policy
        if not (self._stored and run.id) or run.is_spoiled or run.whole_from > -NEVER:
            return None
        state = run.id, run.active, run.findings, case, case.judged
        if self._from_store[0] != state:
            items = filter(None, (admit(span, policy) for span in self._stored(run.id)))
            group = group_of({*case.items, *filter(_is_in_a_group, items)}, policy)
            graph = group.graph()
            around = _Around(self._held, self._watches, case, policy, graph)
            judged = judge_group(graph, group.rejected, group.tool_spans, {}, around, policy)
            self._from_store = state, {a.action_id: a for a in judge_runs(*judged, policy)}
        return self._from_store[1].get(action_id) if action_id != run.id else None

    def _with_run_of_its_id(self, action: Action, case: Case) -> Action:
        """A run with no action gets a verdict under its id, which a pass must not overrule."""
        run = self._held.runs.get(action.action_id)
        if run is None or run is case.run or run.has_actions:
            return action
        level = self._policy.level
        findings = (f._replace(level=level(f.rule, action.operation)) for f in run.findings)
        return action.with_findings((*action.findings, *findings))

    def look_at(self, cases: Iterable[Case]) -> None:
        """Judges those that need it, which is quicker for many together than one by one."""
        waiting = (case for case in cases if case.judged is None)
        while batch := list(islice(waiting, ACTIONS_AT_A_TIME)):
            results = judge_groups(list(map(self._subject_of, batch)), self._policy)
            for case, judged in zip(batch, results, strict=True):
                case.judged = _with_its_tallies(judged, case.run) if _is_bare(case) else judged
                case.looked_at = len(case.items)
                case.run.with_own_rules = None

    def _judged(self, case: Case) -> Judged:
        if case.judged is None:
            self.look_at([case])
        return cast("Judged", case.judged)

    def _with_own_rules(self, run: Run) -> dict[str, Action]:
        if run.with_own_rules is None:
            cases = [self._judged(case) for case in run.cases()]
            actions = [action for judged in cases for action in judged.actions]
            in_doubt = {action_id for judged in cases for action_id in judged.in_doubt}
            actions = judge_runs(actions, in_doubt, self._policy)
            run.with_own_rules = {action.action_id: action for action in actions}
        return run.with_own_rules

    def _subject_of(self, case: Case) -> Subject:
        run, policy = case.run, self._policy
        items = past_absent_hops(case.items, self._stages) if self._stages else case.items
        group = group_of(items, policy)
        for key in case.keys:
            if prompt := self._held.prompts.get(key):
                for rival in prompt.copies:
                    if rival not in case.items:
                        group.take(rival)
        bare_runs = {run.id or "": run.rejected} if _is_bare(case) else {}
        around = _Around(self._held, self._watches, case, policy)
        return Subject(group.graph(), group.rejected, group.tool_spans, bare_runs, around)


class _Around:
    """Implements `Held` for one case, and notes what the case would have to be judged again for."""

    def __init__(
        self,
        held: Holdings,
        watches: Watches,
        case: Case,
        policy: Policy,
        whole_run: Graph | None = None,
    ) -> None:
        self._whole_run = whole_run
        self._watches = watches
        case.unwatched = ()
        self._held = held
        self._case = case
        self._policy = policy
        self.ancestries: Ancestries = {} if whole_run else case.run.ancestries

    def prompt(self, referrer: Event, event_id: str) -> Node | None:
        if self._whole_run and (stored := self._whole_run.find(referrer, event_id, ("prompt",))):
            return stored
        prompt, found = self._held.prompts.get(event_id), None
        if prompt:
            prompt.run.parts.move_to_end(prompt)
            if len(prompt.copies) > 1:
                graph = group_of(prompt.copies, self._policy).graph()
                found = graph.find(referrer, event_id, ("prompt",))
            elif in_one_run(referrer, prompt.copies[0]):
                found = Node(prompt.copies[0])
        if found is None:
            self._held.awaits(self._case, event_id)
            self._case.lacks_an_ancestor |= referrer.stage == "prompt"
        return found

    def findings_on(self, run_id: str) -> Sequence[Finding]:
        if run_id == self._case.run.id:
            return self._case.run.findings
        self._held.awaits(self._case, ("findings", run_id))
        return run.findings if (run := self._held.runs.get(run_id)) else ()

    def has_operation(self, run_id: str | None, operation: str) -> bool:
        self._held.awaits(self._case, ("operation", run_id, operation))
        run = self._case.run if run_id is None else self._held.runs.get(run_id)
        return run is not None and run.id == run_id and operation in run.operations

    def is_tool_span(self, trace_id: str, span_id: str) -> bool:
        self._held.awaits(self._case, ("tool span", trace_id, span_id))
        return self._held.case_of(f"{trace_id}:{span_id}") is not None

    def is_call_reused(self, call_id: str, operation: str) -> bool:
        return False  # A window keeps the spans of such calls in cases of their own.

    def watched(self, kind: str, start: int, end: int, apart_from: Container[str | None]) -> bool:
        is_watched = self._watches.watched(kind, start, end, apart_from)
        if not is_watched:
            self._held.awaits(self._case, ("watch", kind))
            self._case.unwatched += ((kind, start, end, apart_from),)
        return is_watched


def _is_bare(case: Case) -> bool:
    run = case.run
    return case is run.own_case and bool(run.findings) and not run.has_actions


def _with_its_tallies(judged: Judged, run: Run) -> Judged:
    gaps = [gap for _, posted in run.gaps.values() for gap in posted]
    return Judged([with_tallies(judged.actions[0], gaps)]) if run.gaps else judged


def _is_in_a_group(item: Item) -> bool:
    return not isinstance(item, Event) or item.stage in STAGES
