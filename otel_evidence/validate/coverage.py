"""The ways in which events tie a foreign tool span to an action."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator

from otel_evidence.contract.events import EXECUTED, PERMITTING, Event
from otel_evidence.validate.graph import Graph, Node, in_order
from otel_evidence.validate.held import Held
from otel_evidence.validate.tool_spans import ToolSpan

_SEPARATORS = "_-./:"
_MAX_PREFIX_PARTS = 16
_MAX_RESULTS = 16
# An agent's log need not name a tool as its spans do. No name that is read is a mask.
_ANY_TOOL = "*"


class Coverage:
    def __init__(
        self, graph: Graph, spans: Collection[ToolSpan], elsewhere: Held, all_traces: bool = False
    ) -> None:
        self._elsewhere = elsewhere
        # By trace, call id and operation: how many results the events account for.
        self._results: Counter[tuple[str, str, str]] = Counter()
        self._by_child: set[tuple[str, str, str]] = set()
        self._by_action: set[tuple[str, str]] = set()
        self._call_ids: dict[str, set[str]] = defaultdict(set)
        self._operations: set[tuple[str | None, str]] = set()
        self._runs: dict[str, set[str | None]] = defaultdict(set)
        self._tool_span_ids = {(span.trace_id, span.span_id) for span in spans}
        self._actions_by_call: dict[tuple[str, str], set[str]] = defaultdict(set)
        # A displaced copy covers nothing, but still shows that its call id is reused.
        self._displaced_calls: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for event in graph.displaced:
            if event.call_id and event.operation and not event.carried:
                self._displaced_calls[event.event_id].add((event.call_id, event.operation))
        traces = {span.trace_id for span in spans}
        if all_traces:
            copies = (node.copies.equal if node.copies else (node.event,) for node in graph)
            traces.update(event.trace_id for equal in copies for event in equal)
        traces.discard("")
        for action_id, nodes in graph.actions.items():
            self._learn(action_id, nodes if graph.signed else _without_idle_receipts(nodes), traces)

    def _learn(self, action_id: str, nodes: list[Node], traces: set[str]) -> None:
        if logged := [node.event for node in nodes if node.event.logged]:
            calls_logged = {(e.trace_id, e.call_id) for e in logged if e.call_id}
            self._results.update((*call, _ANY_TOOL) for call in calls_logged if call[0] in traces)
            nodes = [node for node in nodes if not node.event.logged]
        events = [e for n in nodes for e in (n.copies.equal if n.copies else (n.event,))]
        named = [(event, event.operation) for event in events if event.operation]
        calls = {(event.call_id, operation) for event, operation in named if event.call_id}
        for call in calls:
            self._call_ids[action_id].add(call[0])
            self._actions_by_call[call].add(action_id)
        for node in nodes:
            for call in self._displaced_calls.get(node.event.event_id, ()):
                self._actions_by_call[call].add(action_id)
        results = _results_accounted_for([node.event for node in nodes])
        for trace_id in traces.intersection(event.trace_id for event in events):
            self._results.update({(trace_id, *call): results for call in calls})
        for event, operation in named:
            self._by_action.add((action_id, operation))
            self._operations.add((event.run_id, operation))
            self._runs[action_id].add(event.run_id)
            if event.trace_id in traces and event.stage == "tool":
                self._tool_span_ids.add((event.trace_id, event.span_id))
            if event.trace_id in traces and event.parent_span_id:
                self._by_child.add((event.trace_id, event.parent_span_id, operation))

    def facts(self) -> Iterator[tuple[Hashable, str]]:
        """What other groups may ask `Held` about this one. Only a call comes with its action."""
        yield from ((("tool span", *ids), "") for ids in self._tool_span_ids)
        yield from ((("operation", *pair), "") for pair in self._operations)
        for call, action_ids in self._actions_by_call.items():
            yield from ((("call", *call), action_id) for action_id in sorted(action_ids)[:2])

    def is_tied(self, span: ToolSpan) -> bool:
        """Whether the span names an action, or has one of its events inside it."""
        if (span.action_id, span.tool) in self._by_action:
            return True
        if (span.trace_id, span.span_id, span.tool) in self._by_child:
            return True
        return any(
            (span.action_id, operation) in self._by_action and not self._is_another_tool(span)
            for operation in _without_prefixes(span.tool)
        )

    def has_call_id(self, span: ToolSpan) -> bool:
        return any(call in self._results for call in _calls_in_trace(span))

    def results_of_call_id(self, span: ToolSpan) -> int:
        return sum(self._results[call] for call in _calls_in_trace(span))

    def is_call_id_reused(self, span: ToolSpan) -> bool:
        """Scripted and local models number their calls from the start in every run."""
        return any(
            len(self._actions_by_call.get(call, ())) > 1 or self._elsewhere.is_call_reused(*call)
            for call in calls_of(span)
        )

    def _is_another_tool(self, span: ToolSpan) -> bool:
        """`delete_note`, called inside an action on `note`, only looks like a prefixed name."""
        call_ids = self._call_ids.get(span.action_id)
        return (
            bool(span.call_id and call_ids and span.call_id not in call_ids)
            or (span.trace_id, span.parent_span_id) in self._tool_span_ids
            or self._elsewhere.is_tool_span(span.trace_id, span.parent_span_id)
            or any(
                (run, span.tool) in self._operations
                or self._elsewhere.has_operation(run, span.tool)
                for run in self._runs[span.action_id]
            )
        )


def calls_of(span: ToolSpan) -> list[tuple[str, str]]:
    """Its call id, with each operation that its tool's name could mean."""
    return [(span.call_id, operation) for operation in _without_prefixes(span.tool)]


def _results_accounted_for(events: list[Event]) -> int:
    ended = sum(event.stage == "tool" and event.tool_status != "pending" for event in events)
    decisions = sorted((event for event in events if event.stage == "decision"), key=in_order)
    is_approved = bool(decisions) and decisions[-1].decision_outcome in PERMITTING
    # An approval with no tool event is `missing_tool` already.
    return min(ended, _MAX_RESULTS) or int(is_approved)


def _without_idle_receipts(nodes: list[Node]) -> list[Node]:
    """An unverified carried decision may cover a call only where it is `missing_decision` too."""
    used = {id(node.decision) for node in nodes if node.event.tool_status in EXECUTED}
    return [node for node in nodes if not node.event.carried or id(node.event) in used]


def _calls_in_trace(span: ToolSpan) -> list[tuple[str, str, str]]:
    operations = {*_without_prefixes(span.tool), _ANY_TOOL}
    return [(span.trace_id, span.call_id, operation) for operation in operations]


def _without_prefixes(tool: str) -> list[str]:
    """The name itself, and what follows each separator in it."""
    starts = [position + 1 for position, letter in enumerate(tool) if letter in _SEPARATORS]
    return [tool, *(tool[start:] for start in starts[:_MAX_PREFIX_PARTS])]
