"""Holds a whole input, and has it judged."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from functools import cache
from itertools import chain
from operator import itemgetter
from typing import TypeVar

from otel_evidence.contract import names
from otel_evidence.contract.events import Event
from otel_evidence.contract.span import Span
from otel_evidence.validate import tallies
from otel_evidence.validate.excuses import with_every_excuse, without_outgrown_excuses, witnessed_in
from otel_evidence.validate.extent import Absences, Extent, listings_in
from otel_evidence.validate.graph import Graph, Node
from otel_evidence.validate.groups import Group
from otel_evidence.validate.intake import Item, Rejected, admit
from otel_evidence.validate.judgement import judge_group, judge_runs
from otel_evidence.validate.lineage import Ancestries
from otel_evidence.validate.outsiders import findings_on_rejected, is_of_run
from otel_evidence.validate.periods import complete_periods
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.results import Action, Finding, Report
from otel_evidence.validate.seals import SealLedger, requires_seals
from otel_evidence.validate.tallies import Gap
from otel_evidence.validate.watches import Watches

_DEFAULT_POLICY = Policy()
_Value = TypeVar("_Value")


def validate(
    spans: Iterable[Span], policy: Policy | None = None, extent: Extent | None = None
) -> Report:
    """Judges the spans as they stream by. Ordinary ones are counted, and not kept."""
    validator = Validator(policy, extent)
    for span in spans:
        validator.add(span)
    return validator.report(is_last=True)


class Validator:
    """Takes spans in any order, and can report at any time on what it has. Not thread-safe."""

    def __init__(self, policy: Policy | None = None, extent: Extent | None = None) -> None:
        self.policy = policy or _DEFAULT_POLICY
        self._extent = extent or Extent()
        self._spans = 0
        self._saw_a_signature = False
        self._group = Group(self.policy)
        self._seals: set[Event] = set()
        self._tallies: set[Event] = set()

    def add(self, span: Span) -> None:
        self._spans += 1
        if names.SIGNATURE in span.attributes:
            self._saw_a_signature = True
        item = admit(span, self.policy)
        if item is not None:
            self.take(item)

    def take(self, item: Item) -> None:
        """Adds what `intake.admit` made of a span under the same policy."""
        if isinstance(item, Event) and item.stage in ("seal", "tally"):
            (self._seals if item.stage == "seal" else self._tallies).add(item)
        else:
            self._group.take(item)

    def count(self, spans: int, saw_a_signature: bool) -> None:
        """Accounts for the spans whose items came by `take`."""
        self._spans += spans
        self._saw_a_signature |= saw_a_signature

    def report(self, is_last: bool = False) -> Report:
        """Takes time in step with what is held. The last report needs less memory."""
        group, policy, extent = self._group, with_every_excuse(self.policy), self._extent
        graph = group.graph(is_last)
        gaps = _gaps(graph, self._tallies, extent, policy) if self._tallies else {}
        extent.shortfalls = {name: [*map(tallies.shortfall_of, own)] for name, own in gaps.items()}
        rejected = by_run((item.run_id, item) for item in group.rejected if is_of_run(item.event))
        sealed: Iterable[Event] = ()
        if self._seals or requires_seals(policy):
            sealed = chain((node.event for node in graph), self._seals)
        findings = findings_on_runs(sealed, gaps, rejected, policy)
        with_actions = runs_with_actions(graph) if findings else ()
        bare_runs = {name: rejected.get(name, ()) for name in findings if name not in with_actions}
        whole = WholeInput(graph, findings, self._tallies, policy)
        judged = judge_group(graph, group.rejected, group.tool_spans, bare_runs, whole, policy)
        show_tallies(judged.actions, gaps)
        actions = judge_runs(*judged, policy)
        witnessed = witnessed_in(actions, self.policy)
        broken = set(map(tallies.stream_of, chain.from_iterable(gaps.values())))
        return report_of(
            tuple(without_outgrown_excuses(actions, witnessed, self.policy)),
            self._spans,
            self._saw_a_signature,
            self._tallies,
            broken,
            extent,
            policy,
        )


def report_of(
    actions: Sequence[Action],
    spans: int,
    saw_a_signature: bool,
    taken: Iterable[Event],
    broken_streams: Container[str | None],
    extent: Extent,
    policy: Policy,
) -> Report:
    """`taken` are the tallies, and are read twice."""
    complete = complete_periods(filter(extent.vouches_for, taken), broken_streams)
    noise = tallies.noise_in(taken)
    report = Report(actions, spans, policy.relaxed(), complete=complete, noise=noise)
    if policy.producers or saw_a_signature:
        report = report._replace(signatures="verified" if policy.producers else "unverified")
    return report


def findings_on_runs(
    sealed: Iterable[Event],
    gaps: Mapping[str, Iterable[Gap]],
    rejected: Mapping[str, Iterable[Rejected]],
    policy: Policy,
) -> dict[str, list[Finding]]:
    """Takes the events and seals, the gaps, and the rejected prompts and seals of whole runs."""
    findings: dict[str, list[Finding]] = defaultdict(list)
    for run_id, events in by_run((event.run_id, event) for event in sealed).items():
        ledger = SealLedger(policy)
        for event in events:
            ledger.add(event)
        if not ledger.is_complete:
            findings[run_id] += [*map(ledger.gap_of, sorted(ledger.gaps)), *ledger.missing_seals()]
    for name, own in gaps.items():
        findings[name] += tallies.distinct(own)
    for run_id, items in rejected.items():
        findings[run_id] += findings_on_rejected(items, policy)
    return findings


def runs_with_actions(graph: Graph) -> set[str | None]:
    return {node.event.run_id for nodes in graph.actions.values() for node in nodes}


def show_tallies(actions: list[Action], gaps: Mapping[str, Collection[Gap]]) -> None:
    for position, action in enumerate(actions):
        if not action.events and action.action_id in gaps:
            actions[position] = tallies.with_tallies(action, gaps[action.action_id])


def watches_in(taken: Iterable[Event], policy: Policy) -> Watches:
    watches = Watches(policy)
    for tally in taken:
        watches.add(tally)
    return watches


def by_run(pairs: Iterable[tuple[str | None, _Value]]) -> dict[str, list[_Value]]:
    """Leaves out what has no run."""
    runs: dict[str, list[_Value]] = defaultdict(list)
    for run_id, value in pairs:
        if run_id:
            runs[run_id].append(value)
    return runs


def _gaps(graph: Graph, taken: set[Event], extent: Extent, policy: Policy) -> dict[str, list[Gap]]:
    entries = [*map(tallies.entry_of, taken), *tallies.count_arrivals(graph)]
    entries.sort(key=itemgetter(0))
    present = {node.event.run_id or "" for node in graph}
    listed = cache(lambda: by_run(each for each in listings_in(taken) if each[0] not in present))
    absences = Absences(lambda run_id: listed()[run_id], present, extent)
    gaps = tallies.find_gaps(entries, absences, extent, policy)
    return by_run((tallies.name_of(gap), gap) for gap in gaps)


class WholeInput:
    """Implements `Held` for a graph that has every event."""

    def __init__(
        self,
        graph: Graph,
        findings: Mapping[str, Sequence[Finding]],
        taken: Iterable[Event],
        policy: Policy,
    ) -> None:
        self._graph = graph
        self._findings = findings
        self.watched = watches_in(taken, policy).watched
        self.ancestries: Ancestries = {}

    def prompt(self, referrer: Event, event_id: str) -> Node | None:
        return self._graph.find(referrer, event_id, ("prompt",))

    def findings_on(self, run_id: str) -> Sequence[Finding]:
        return self._findings.get(run_id, ())

    def is_tool_span(self, trace_id: str, span_id: str) -> bool:
        return False

    def has_operation(self, run_id: str | None, operation: str) -> bool:
        return False

    def is_call_reused(self, call_id: str, operation: str) -> bool:
        return False
