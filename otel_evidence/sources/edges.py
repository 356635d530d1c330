"""The edge of a backend's time range, which an action or its run may cross.

A search covers a margin on both sides, so that such an action is usually whole. The validator
judges all that was found, and `within_range` then tells the actions apart.
"""

from collections.abc import Iterable, Iterator
from time import time_ns

from otel_evidence.contract import names
from otel_evidence.contract.span import Span
from otel_evidence.sources.reading import Reading, Surroundings
from otel_evidence.sources.time_range import SECOND, TimeRange
from otel_evidence.validate.extent import shortfalls_of
from otel_evidence.validate.results import Action, Report
from otel_evidence.validate.tool_spans import matters

# An action that was this close to the end of the search may have been under way.
_UNDER_WAY_NS = 30 * SECOND
_OFTEN_EARLIER = frozenset({"missing_prompt", "missing_parent", "evidence_gap"})


def note_surroundings(spans: Iterable[Span], time: TimeRange, reading: Reading) -> Iterator[Span]:
    seen = reading.surroundings = Surroundings(time, min(time.search_end_ns, time_ns()))
    reading.extent.since = time.search_start_ns // 1000
    within: set[tuple[str, str]] = set()
    for span in spans:
        if matters(span.attributes):
            # A span with no time is judged, so that none is left out by mistake.
            is_within = not span.start_ns or time.since_ns <= span.start_ns <= time.until_ns
            (within if is_within else seen.spans_beyond).add((span.trace_id, span.span_id))
            if isinstance(run_id := span.attributes.get(names.RUN_ID), str):
                (seen.runs_within if is_within else seen.runs_beyond).add(run_id)
        yield span
    # Ids repeat where a program seeds its random numbers.
    seen.spans_beyond -= within


def within_range(report: Report, reading: Reading) -> Report:
    """Leaves out the actions that are wholly outside the range, and notes those across its edge."""
    if (seen := reading.surroundings) is None:
        return report
    kept = []
    since, until = seen.time.since_ns // 1000, seen.time.until_ns // 1000
    for action in report.actions:
        beyond = [ids in seen.spans_beyond for ids in _span_ids(action)]
        shortfalls = shortfalls_of(action, reading.extent.shortfalls)
        lacks_some_within = any(shortfall.overlaps(since, until) for shortfall in shortfalls)
        if not lacks_some_within and _is_outside(action, beyond, seen):
            if action.verdict == "violation":
                reading.warn("there is a violation just outside the range; widen it to see that")
            continue
        kept.append(action)
        if any(beyond) or action.run_id in seen.runs_beyond or _may_be_under_way(action, seen):
            reading.straddling.add(action.action_id)
        if action.rule in _OFTEN_EARLIER:
            reading.warn(
                "some events refer to others that were not found; "
                "if their run began long before the range, a larger --margin finds them"
            )
    return report._replace(actions=tuple(kept))


def _is_outside(action: Action, beyond: list[bool], seen: Surroundings) -> bool:
    is_run_within = action.run_id in seen.runs_within
    # The event that a seal lists, and that is lost, may have been in the range.
    if is_run_within and any(finding.rule == "evidence_gap" for finding in action.findings):
        return False
    return all(beyond) if beyond else action.run_id in seen.runs_beyond and not is_run_within


def _span_ids(action: Action) -> list[tuple[str, str]]:
    events = [(e.trace_id, e.span_id) for e in (*action.events, *action.rejected) if not e.carried]
    return events + [(span.trace_id, span.span_id) for span in action.tool_spans]


def _may_be_under_way(action: Action, seen: Surroundings) -> bool:
    awaits_more = action.rule in (
        "missing_tool",
        "missing_effect",
        "outcome_unknown",
        "missing_seal",
    )
    return (
        awaits_more and abs(seen.end_of_search_ns - (action.last_time or 0) * 1000) < _UNDER_WAY_NS
    )
