"""Tool calls with no evidence at all: the foreign tool spans that no action covers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator

from otel_evidence.validate.coverage import Coverage
from otel_evidence.validate.graph import Graph
from otel_evidence.validate.held import Held
from otel_evidence.validate.tool_spans import ToolSpan

# Each is a list of spans, the earliest first. A call is one try at a tool. An attempt is the calls
# that share a call id, as one that pauses does with the one that resumes it.
Call = list[ToolSpan]
Attempt = list[ToolSpan]


def uncovered_attempts(
    graph: Graph, spans: Collection[ToolSpan], elsewhere: Held
) -> dict[str, list[ToolSpan]]:
    """By action id, which is the trace id and the span id of the outermost span."""
    if not spans:
        return {}
    coverage = Coverage(graph, spans, elsewhere)

    def call_id(span: ToolSpan) -> Hashable:
        return span.call_id, span.trace_id if coverage.is_call_id_reused(span) else None

    uncovered: dict[str, list[ToolSpan]] = defaultdict(list)
    for attempt in _joined(sorted(spans, key=_start), call_id):
        calls = list(_joined(attempt, _overlaps(attempt).__getitem__))
        bare = _uncovered_calls(calls, coverage)
        for group in [attempt] if len(bare) == len(calls) else bare:
            inside = {(span.trace_id, span.span_id) for span in group}
            group.sort(key=lambda span: (span.trace_id, span.parent_span_id) in inside)
            uncovered[f"{group[0].trace_id}:{group[0].span_id}"] += group
    return uncovered


def _start(span: ToolSpan) -> tuple[int, ToolSpan]:
    return span.time, span


def _uncovered_calls(calls: list[Call], coverage: Coverage) -> list[Call]:
    claimed: Counter[tuple[str, str, str]] = Counter()

    def claims_result(span: ToolSpan) -> bool:
        claimed[span.tool, span.trace_id, span.call_id] += 1
        return claimed[span.tool, span.trace_id, span.call_id] <= coverage.results_of_call_id(span)

    covered: list[Call] = []
    others: list[Call] = []
    # Those that are tied to an action have the first claim on its results.
    for call in sorted(calls, key=lambda call: not any(map(coverage.is_tied, call))):
        if _shows(call, "result"):
            distinct = {(span.tool, span.call_id): span for span in call}.values()
            has_call_id = any(list(map(claims_result, distinct)))
        else:
            has_call_id = any(map(coverage.has_call_id, call))
        (covered if has_call_id or any(map(coverage.is_tied, call)) else others).append(call)
    return _without_pauses(others, covered) if covered else others


def _without_pauses(calls: list[Call], covered: list[Call]) -> list[Call]:
    traces = {call[0].trace_id for call in covered}
    resumed = max(call[0].time for call in covered)
    bare: list[Call] = []
    unexplained: list[Call] = []
    for call in calls:
        if _shows(call, "result"):
            bare.append(call)
        elif call[0].trace_id not in traces and not _shows(call, "pause"):
            could_be_pause = call[0].time <= resumed and not _shows(call, "error")
            (unexplained if could_be_pause else bare).append(call)
    # Not every library marks a pause. Several such calls show that the model reuses its ids.
    return bare + unexplained if len(unexplained) > 1 else bare


def _shows(call: Call, outcome: str) -> bool:
    return any(span.outcome == outcome for span in call)


def _overlaps(attempt: Attempt) -> dict[ToolSpan, Hashable]:
    """Two instrumentations of one call make spans that overlap, and neither need be the parent."""
    periods: dict[tuple[str, str, str], tuple[int, int]] = {}
    labels: dict[ToolSpan, Hashable] = {}
    for span in attempt:
        key = span.tool, span.trace_id, span.call_id
        start, end = periods.get(key, (span.time, span.end))
        if span.time != start and span.time >= end:
            start = span.time
        periods[key] = start, max(end, span.end)
        labels[span] = key, start
    return labels


def _joined(
    spans: list[ToolSpan], label: Callable[[ToolSpan], Hashable]
) -> Iterator[list[ToolSpan]]:
    """Joins spans of one tool to their parents, and those with call ids to all of equal label."""

    def places(span: ToolSpan) -> list[tuple[str, str, str]]:
        tools = (span.tool, span.delegate) if span.delegate else (span.tool,)
        return [(tool, span.trace_id, span.span_id) for tool in tools]

    present = {place for span in spans for place in places(span)}

    def keys(span: ToolSpan) -> Iterator[Hashable]:
        yield from places(span)
        if (parent := (span.tool, span.trace_id, span.parent_span_id)) in present:
            yield parent
        if span.call_id:
            yield span.tool, label(span)

    return _connected(spans, keys) if len(spans) > 1 else iter([spans])


def _connected(
    spans: list[ToolSpan], keys: Callable[[ToolSpan], Iterable[Hashable]]
) -> Iterator[list[ToolSpan]]:
    """Spans that share a key are one group, and so are those that such spans connect."""
    sharing: dict[Hashable, list[ToolSpan]] = defaultdict(list)
    for span in spans:
        for key in keys(span):
            sharing[key].append(span)
    placed: set[ToolSpan] = set()
    for first in spans:
        if first in placed:
            continue
        placed.add(first)
        group = [first]
        for span in group:  # It grows as it goes.
            for key in keys(span):
                others = set(sharing.pop(key, ())) - placed
                placed |= others
                group += others
        yield sorted(group, key=_start)
