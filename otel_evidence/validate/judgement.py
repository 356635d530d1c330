"""Runs every rule over a reconstruction, and gives each action its verdict."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from operator import attrgetter

from otel_evidence.contract import names
from otel_evidence.contract.events import Event
from otel_evidence.validate.attempts import uncovered_attempts
from otel_evidence.validate.bindings import check_bindings
from otel_evidence.validate.chain import Chain
from otel_evidence.validate.completeness import check_completeness
from otel_evidence.validate.conduct import check_conduct, find_repeated_writes
from otel_evidence.validate.effects import check_effects
from otel_evidence.validate.graph import Graph, Node, in_order
from otel_evidence.validate.intake import Rejected
from otel_evidence.validate.outsiders import Outsiders
from otel_evidence.validate.own_rules import apply_rule
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.provenance import Lineage, check_provenance
from otel_evidence.validate.results import Action, Finding, Report, in_deciding_order
from otel_evidence.validate.seals import check_seals
from otel_evidence.validate.tallies import (
    Extent,
    Gap,
    Watches,
    complete_periods,
    count_arrivals,
    find_gaps,
)
from otel_evidence.validate.tool_spans import ToolSpan

_event_of, _run_id_of, _action_id_of = map(attrgetter, ("event", "run_id", "action_id"))


def judge(
    graph: Graph,
    seals: Collection[Event],
    tallies: Collection[Event],
    rejected: Collection[Rejected],
    tool_spans: Collection[ToolSpan],
    policy: Policy,
    extent: Extent,
) -> Report:
    """Uses the graph up: each action's nodes make room for its result."""
    attempts = uncovered_attempts(graph, tool_spans)
    judgement = _Judgement(graph, seals, rejected, policy)
    actions = judgement.take_tallies(tallies, extent) + judgement.actions()
    for action_id, spans in attempts.items():
        actions.append(_action_without_evidence(action_id, spans, policy))
    if len(actions) > 1:
        actions.sort(key=_action_id_of)
        actions.sort(key=lambda action: action.first_time or 0)
    if policy.rules:
        actions = judgement.with_own_rules(actions)
    counted = (tally for tally in tallies if (tally.tally_since or extent.since) >= extent.since)
    return Report(tuple(actions), complete=complete_periods(counted, judgement.gaps))


class _Judgement:
    def __init__(
        self, graph: Graph, seals: Collection[Event], rejected: Collection[Rejected], policy: Policy
    ) -> None:
        self._graph = graph
        self._policy = policy
        self._lineage = Lineage(graph, policy)
        self._repeats = find_repeated_writes(graph.actions.values())
        self._of_run = check_seals(graph, seals, policy)
        self._watches = Watches(policy)
        self.gaps: list[Gap] = []
        self._incomplete_runs = set(self._of_run)
        self._outsiders = None
        if rejected or graph.displaced:
            self._outsiders = Outsiders(graph, rejected, policy)
            for run_id, findings in self._outsiders.findings_of_run.items():
                self._of_run.setdefault(run_id, []).extend(findings)
        # Most actions compare the same fields, and can share the list.
        self._compared: dict[tuple[str, ...], tuple[str, ...]] = {}
        # Actions whose signed evidence is known to lack an event.
        self._in_doubt: set[str] = set()

    def take_tallies(self, tallies: Collection[Event], extent: Extent) -> list[Action]:
        """Notes the gaps of runs, and returns an action for each tally with a gap in no run."""
        if not tallies:
            return []
        for tally in tallies:
            self._watches.add(tally)
        arrived = count_arrivals(n.copies.equal if n.copies else (n.event,) for n in self._graph)
        runs = {node.event.run_id or "" for node in self._graph}
        of_tally: dict[str, list[Finding]] = defaultdict(list)
        self.gaps += find_gaps(tallies, arrived, runs, extent, self._policy)
        for run_id, tally_id, gap in self.gaps:
            if run_id is None:
                of_tally[tally_id].append(gap._replace(level=self._policy.level(gap.rule, None)))
                continue
            self._incomplete_runs.add(run_id)
            found = self._of_run.setdefault(run_id, [])
            if not any(
                (f.rule, f.stage, f.field) == (gap.rule, gap.stage, gap.field) for f in found
            ):
                found.append(gap)
        return [Action(tally_id, in_deciding_order(gaps)) for tally_id, gaps in of_tally.items()]

    def actions(self) -> list[Action]:
        waiting = self._graph.actions
        emptied_runs = set(self._of_run)
        if emptied_runs:
            emptied_runs -= {node.event.run_id for nodes in waiting.values() for node in nodes}
        for action_id in (*emptied_runs, *(self._outsiders.of_action if self._outsiders else ())):
            waiting.setdefault(action_id, [])
        actions = []
        while waiting:
            action_id, nodes = waiting.popitem()
            actions.append(self._judge(action_id, nodes, action_id in emptied_runs))
        return actions

    def _judge(self, action_id: str, nodes: list[Node], stands_for_run: bool) -> Action:
        chain = Chain(action_id, nodes, self._policy, self._watches.watched)
        check_bindings(chain)
        check_provenance(chain, self._lineage)
        check_conduct(chain, self._repeats)
        check_effects(chain)
        check_completeness(chain)
        rejected = self._outsiders.report_on(chain, stands_for_run) if self._outsiders else ()
        events = tuple(map(_event_of, nodes))
        findings = chain.findings()
        run_id = action_id if stands_for_run else None
        if self._of_run or self._graph.signed:
            run_ids = list(filter(None, (*map(_run_id_of, events), run_id)))
            findings += self._findings_of_runs(chain, run_ids)
            is_incomplete = not self._incomplete_runs.isdisjoint(run_ids)
            if self._graph.signed and (is_incomplete or self._lacks_a_parent(chain)):
                self._in_doubt.add(action_id)
        compared = tuple(sorted(chain.compared))
        return Action(
            action_id,
            self._deciding(action_id, findings) if findings else (),
            self._compared.setdefault(compared, compared),
            chain.operation,
            _first_run_id(events) or run_id or _first_run_id(rejected),
            events,
            self._prompts_of(events),
            rejected,
        )

    def _findings_of_runs(self, chain: Chain, run_ids: list[str]) -> list[Finding]:
        return [
            found._replace(level=self._policy.level(found.rule, chain.operation))
            for run_id in dict.fromkeys(run_ids)
            for found in self._of_run.get(run_id, ())
        ]

    def _lacks_a_parent(self, chain: Chain) -> bool:
        parent_ids = (node.event.parent_id for node in chain.tools + chain.effects)
        return any(parent_id and parent_id not in self._graph for parent_id in parent_ids)

    def _prompts_of(self, events: Iterable[Event]) -> tuple[Event, ...]:
        named: dict[Node, Event] = {}
        for event in events:
            if event.sources or event.stage == "decision":
                for prompt in self._lineage.named_by(event).values():
                    if prompt:
                        named[prompt] = prompt.event
        return tuple(sorted(named.values(), key=in_order) if len(named) > 1 else named.values())

    def _deciding(self, action_id: str, findings: list[Finding]) -> tuple[Finding, ...]:
        if action_id in self._in_doubt:
            certain = [each for each in findings if not could_be_excused(each)]
            # Where the policy makes a note of what is absent, the doubt must not buy a pass.
            if any(each.level != "note" for each in certain):
                findings = certain
        return in_deciding_order(findings)

    def with_own_rules(self, actions: list[Action]) -> list[Action]:
        runs: dict[str | None, list[Action]] = defaultdict(list)
        for action in actions:
            runs[action.run_id].append(action)
        added: dict[str, list[Finding]] = defaultdict(list)
        for name in sorted(self._policy.rules):
            for run in runs.values():
                for action_id, found in apply_rule(name, tuple(run), self._policy):
                    added[action_id].append(found)
        return [
            a._replace(findings=self._deciding(a.action_id, [*a.findings, *added[a.action_id]]))
            for a in actions
        ]


def _first_run_id(events: Iterable[Event]) -> str | None:
    for event in events:
        if event.run_id:
            return event.run_id
    return None


def could_be_excused(found: Finding) -> bool:
    is_gate_2 = names.RULE_LEVELS.get(found.rule, "violation") == "violation"
    return found.provisional and found.level == "violation" and is_gate_2


def _action_without_evidence(action_id: str, spans: list[ToolSpan], policy: Policy) -> Action:
    operation = spans[0].tool or None
    missing = Finding(
        "missing_decision",
        policy.level("missing_decision", operation),
        "decision",
        "A tool was called, and there is no evidence of the call.",
        components=tuple(sorted({span.service for span in spans} - {""})),
        trace_ids=tuple(sorted({span.trace_id for span in spans} - {""})),
        provisional=True,
    )
    run_id = next((span.run_id for span in spans if span.run_id), None)
    return Action(action_id, (missing,), (), operation, run_id, tool_spans=tuple(spans))
