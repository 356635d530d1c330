"""The one judge: `check` gives it a whole input, and a live window one group at a time."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from otel_evidence.contract import names
from otel_evidence.contract.events import Event
from otel_evidence.validate.attempts import uncovered_attempts
from otel_evidence.validate.bindings import check_bindings
from otel_evidence.validate.chain import Chain
from otel_evidence.validate.completeness import check_completeness
from otel_evidence.validate.conduct import check_conduct, find_repeated_writes
from otel_evidence.validate.effects import check_effects
from otel_evidence.validate.graph import Graph, in_order
from otel_evidence.validate.held import Held
from otel_evidence.validate.intake import Rejected
from otel_evidence.validate.lineage import Lineage
from otel_evidence.validate.logged import TracedCalls, check_logged
from otel_evidence.validate.outsiders import check_outsiders, in_report_order, outsiders_by_action
from otel_evidence.validate.own_rules import apply_rule
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.provenance import check_provenance
from otel_evidence.validate.results import Action, Finding, in_deciding_order
from otel_evidence.validate.tool_spans import ToolSpan

# The findings on a run which say that some of its evidence is absent.
INCOMPLETE = ("evidence_gap", "missing_seal")
ACTIONS_AT_A_TIME = 64
_event_of, _run_id_of = map(attrgetter, ("event", "run_id"))


class Judged(NamedTuple):
    actions: list[Action]
    # The ids of those whose signed evidence is known to lack an event.
    in_doubt: Collection[str] = ()


class Subject(NamedTuple):
    """Items that share no key with any others, and what is held beyond them."""

    # It is used up: each action's nodes make room for its result.
    graph: Graph
    rejected: Collection[Rejected]
    tool_spans: Collection[ToolSpan]
    # The runs that have findings and no action, and so are actions themselves. Each comes with its
    # rejected prompts and seals.
    bare_runs: Mapping[str, Sequence[Rejected]]
    held: Held


def judge_group(
    graph: Graph,
    rejected: Collection[Rejected],
    tool_spans: Collection[ToolSpan],
    bare_runs: Mapping[str, Sequence[Rejected]],
    held: Held,
    policy: Policy,
) -> Judged:
    return judge_groups([Subject(graph, rejected, tool_spans, bare_runs, held)], policy)[0]


def judge_groups(subjects: Iterable[Subject], policy: Policy) -> list[Judged]:
    """Applies every rule but users' own to each subject, apart from the others.

    One kind of rule goes over many actions before the next does, which keeps its code in the
    processor's cache.
    """
    judgements = [_Judgement(subject, policy) for subject in subjects]
    waiting = ((each, chain) for each in judgements for chain in each.chains())
    while batch := list(islice(waiting, ACTIONS_AT_A_TIME)):
        for _, chain in batch:
            check_bindings(chain)
        for judgement, chain in batch:
            check_provenance(chain, judgement.lineage)
        for judgement, chain in batch:
            check_conduct(chain, judgement.repeats)
        for _, chain in batch:
            check_effects(chain)
        for _, chain in batch:
            check_completeness(chain)
        for judgement, chain in batch:
            judgement.conclude(chain)
    return [judgement.result() for judgement in judgements]


def judge_runs(actions: list[Action], in_doubt: Container[str], policy: Policy) -> list[Action]:
    """Puts the actions of whole runs in order, and applies users' own rules to each run."""
    actions.sort(key=position_of)
    if not policy.rules:
        return actions
    runs: dict[str | None, list[Action]] = defaultdict(list)
    for action in actions:
        runs[action.run_id].append(action)
    findings = {action.action_id: list(action.findings) for action in actions}
    for name in sorted(policy.rules):
        for run in runs.values():
            for action_id, found in apply_rule(policy.rules[name], name, tuple(run), policy.level):
                findings[action_id].append(found)
    return [
        action._replace(
            findings=_deciding(findings[action.action_id], action.action_id in in_doubt)
        )
        for action in actions
    ]


def position_of(action: Action) -> tuple[int, str]:
    """Where it stands in a report."""
    return action.first_time or 0, action.action_id


class _Judgement:
    def __init__(self, subject: Subject, policy: Policy) -> None:
        graph, rejected, tool_spans, self._bare_runs, held = subject
        self._graph = graph
        self._attempts = uncovered_attempts(graph, tool_spans, held)
        self._traced = TracedCalls(tool_spans)
        self._held = held
        self._policy = policy
        self.lineage = Lineage(held.prompt, held.ancestries, policy)
        self.repeats = find_repeated_writes(graph.actions.values())
        has_outsiders = rejected or graph.displaced
        self._outsiders = outsiders_by_action(graph, rejected) if has_outsiders else {}
        # Most actions compare the same fields, and can share the list.
        self._compared: dict[tuple[str, ...], tuple[str, ...]] = {}
        self._actions: list[Action] = []
        self._in_doubt: set[str] = set()

    def chains(self) -> Iterator[Chain]:
        waiting = self._graph.actions
        for action_id in (*self._bare_runs, *self._outsiders):
            waiting.setdefault(action_id, [])
        while waiting:
            action_id, nodes = waiting.popitem()
            yield Chain(action_id, nodes, self._policy, self._held.watched)

    def result(self) -> Judged:
        for action_id, spans in self._attempts.items():
            self._actions.append(_action_without_evidence(action_id, spans, self._policy))
        return Judged(self._actions, self._in_doubt or ())

    def conclude(self, chain: Chain) -> None:
        """Applies the rules that few actions need, and keeps the result."""
        action_id, nodes = chain.action_id, chain.nodes
        if chain.logged:
            check_logged(chain, self._traced)
        outsiders, of_bare_run = self._outsiders.get(action_id, ()), self._bare_runs.get(action_id)
        rejected: tuple[Event, ...] = ()
        if outsiders or of_bare_run:
            check_outsiders(chain, outsiders)
            rejected = tuple(map(_event_of, (*outsiders, *in_report_order(of_bare_run or ()))))
        events = tuple(map(_event_of, nodes))
        run_ids = dict.fromkeys(filter(None, map(_run_id_of, events)))
        if of_bare_run is not None:
            run_ids[action_id] = None
        findings = chain.findings()
        for run_id in run_ids:
            for found in self._held.findings_on(run_id):
                level = self._policy.level(found.rule, chain.operation)
                findings.append(found._replace(level=level))
        if is_in_doubt := self._graph.signed and self._lacks_an_event(chain, findings):
            self._in_doubt.add(action_id)
        compared = tuple(sorted(chain.compared))
        action = Action(
            action_id,
            _deciding(findings, is_in_doubt) if findings else (),
            self._compared.setdefault(compared, compared),
            chain.operation,
            next(iter(run_ids or filter(None, map(_run_id_of, rejected))), None),
            events,
            self._prompts_of(events),
            rejected,
        )
        self._actions.append(action)

    def _lacks_an_event(self, chain: Chain, findings: list[Finding]) -> bool:
        parent_ids = (node.event.parent_id for node in chain.tools + chain.effects)
        lacks_a_parent = any(parent_id and parent_id not in self._graph for parent_id in parent_ids)
        return lacks_a_parent or any(found.rule in INCOMPLETE for found in findings)

    def _prompts_of(self, events: Iterable[Event]) -> tuple[Event, ...]:
        named: dict[int, Event] = {}
        for event in events:
            if event.sources or event.stage == "decision":
                for prompt in self.lineage.named_by(event).values():
                    if prompt:
                        named[id(prompt.event)] = prompt.event
        return tuple(sorted(named.values(), key=in_order) if len(named) > 1 else named.values())


def _deciding(findings: list[Finding], is_in_doubt: bool) -> tuple[Finding, ...]:
    if is_in_doubt:
        certain = [each for each in findings if not _could_be_excused(each)]
        # Where the policy makes a note of what is absent, the doubt must not buy a pass.
        if any(each.level != "note" for each in certain):
            findings = certain
    return in_deciding_order(findings)


def _could_be_excused(found: Finding) -> bool:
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
