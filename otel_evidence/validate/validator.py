"""Holds a whole input, and has it judged."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import chain

from otel_evidence.contract import names
from otel_evidence.contract.events import Event
from otel_evidence.contract.span import Span
from otel_evidence.validate import tallies
from otel_evidence.validate.excuses import with_every_excuse, without_outgrown_excuses
from otel_evidence.validate.extent import Extent
from otel_evidence.validate.graph import Graph, Node
from otel_evidence.validate.groups import Group
from otel_evidence.validate.intake import Item, Rejected, admit
from otel_evidence.validate.judgement import judge_group, judge_runs
from otel_evidence.validate.lineage import Ancestries
from otel_evidence.validate.outsiders import findings_on_rejected, is_of_run
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.results import Finding, Report
from otel_evidence.validate.seals import SealLedger, requires_seals
from otel_evidence.validate.tallies import Gap, Watches

_DEFAULT_POLICY = Policy()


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

    def report(self, is_last: bool = False) -> Report:
        """Takes time in step with what is held. The last report needs less memory."""
        group, policy, extent = self._group, with_every_excuse(self.policy), self._extent
        graph = group.graph(is_last)
        whole = _WholeInput(graph, policy)
        whole.check_seals(self._seals)
        gaps = whole.check_tallies(self._tallies, extent) if self._tallies else {}
        bare_runs = whole.check_rejected(group.rejected)
        judged = judge_group(graph, group.rejected, group.tool_spans, bare_runs, whole, policy)
        for position, action in enumerate(judged.actions if gaps else ()):
            if action.action_id in gaps and not action.events:
                judged.actions[position] = tallies.with_tallies(action, gaps[action.action_id])
        counted = filter(extent.vouches_for, self._tallies)
        report = Report(
            tuple(without_outgrown_excuses(judge_runs(*judged, policy), self.policy)),
            self._spans,
            policy.relaxed(),
            complete=tallies.complete_periods(counted, chain.from_iterable(gaps.values())),
            noise=tallies.noise_in(self._tallies),
        )
        if policy.producers or self._saw_a_signature:
            report = report._replace(signatures="verified" if policy.producers else "unverified")
        return report


class _WholeInput:
    """Implements `Held` for a graph that has every event."""

    def __init__(self, graph: Graph, policy: Policy) -> None:
        self._graph = graph
        self._policy = policy
        self._findings: dict[str, list[Finding]] = defaultdict(list)
        self._watches = Watches(policy)
        self.watched = self._watches.watched
        self.ancestries: Ancestries = {}

    def prompt(self, referrer: Event, event_id: str) -> Node | None:
        return self._graph.find(referrer, event_id, ("prompt",))

    def findings_on(self, run_id: str) -> Sequence[Finding]:
        return self._findings.get(run_id, ())

    def is_tool_span(self, trace_id: str, span_id: str) -> bool:
        return False

    def has_operation(self, run_id: str | None, operation: str) -> bool:
        return False

    def check_seals(self, seals: Collection[Event]) -> None:
        if not (seals or requires_seals(self._policy)):
            return
        runs: dict[str, list[Event]] = defaultdict(list)
        for event in chain((node.event for node in self._graph), seals):
            if event.run_id:
                runs[event.run_id].append(event)
        for run_id, events in runs.items():
            ledger = SealLedger(self._policy)
            for event in events:
                ledger.add(event)
            if not ledger.is_complete:
                gaps = map(ledger.gap_of, sorted(ledger.gaps))
                self._findings[run_id] += [*gaps, *ledger.missing_seals()]

    def check_tallies(self, taken: Collection[Event], extent: Extent) -> dict[str, list[Gap]]:
        for tally in taken:
            self._watches.add(tally)
        gaps: dict[str, list[Gap]] = defaultdict(list)
        arrived = tallies.count_arrivals(self._graph)
        for gap in tallies.find_gaps(taken, arrived, extent, self._policy):
            gaps[tallies.name_of(gap)].append(gap)
        for name, own in gaps.items():
            self._findings[name] += tallies.distinct(own)
        extent.shortfalls = {name: [*map(tallies.shortfall_of, own)] for name, own in gaps.items()}
        return gaps

    def check_rejected(self, rejected: Iterable[Rejected]) -> dict[str, list[Rejected]]:
        """Returns the runs that now have findings and no action, with their rejected items."""
        of_run: dict[str, list[Rejected]] = defaultdict(list)
        for item in rejected:
            if item.run_id and is_of_run(item.event):
                of_run[item.run_id].append(item)
        for run_id, items in of_run.items():
            self._findings[run_id] += findings_on_rejected(items, self._policy)
        actions = self._graph.actions.values() if self._findings else ()
        with_actions = {node.event.run_id for nodes in actions for node in nodes}
        return {run_id: of_run[run_id] for run_id in self._findings if run_id not in with_actions}
