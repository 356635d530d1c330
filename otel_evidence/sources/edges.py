"""The edge of a backend's time range, which an action or its run may cross.

A search covers a margin on both sides, so that such an action is usually whole. The validator
judges all that was found, and `within_range` then tells the actions apart.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from time import time_ns

from otel_evidence.contract import names
from otel_evidence.contract.durations import SECOND
from otel_evidence.contract.forms import string
from otel_evidence.contract.span import Span
from otel_evidence.sources.reading import Reading, Surroundings
from otel_evidence.sources.time_range import TimeRange
from otel_evidence.spill.scratch import Shelf
from otel_evidence.validate.batches import only
from otel_evidence.validate.extent import shortfalls_of
from otel_evidence.validate.results import Action, Report
from otel_evidence.validate.tool_spans import matters

# An action that was this close to the end of the search may have been under way.
_UNDER_WAY_NS = 30 * SECOND
_BATCH_SIZE = 512
_OFTEN_EARLIER = frozenset({"missing_prompt", "missing_parent", "evidence_gap"})


def note_surroundings(spans: Iterable[Span], time: TimeRange, reading: Reading) -> Iterator[Span]:
    seen = reading.surroundings = Surroundings(time, min(time.search_end_ns, time_ns()))
    reading.extent.since = time.search_start_ns // 1000
    within = Shelf[tuple[tuple[str, str], str | None]]()
    rest = iter(spans)
    while batch := list(islice(rest, _BATCH_SIZE)):
        found = []
        for span in (span for span in batch if matters(span.attributes)):
            ids, run_id = (span.trace_id, span.span_id), string(span.attributes.get(names.RUN_ID))
            # A span with no time is judged, so that none is left out by mistake.
            if not span.start_ns or time.since_ns <= span.start_ns <= time.until_ns:
                found.append((ids, run_id))
            else:
                seen.spans_beyond.add(ids)
                seen.runs_beyond.update(() if run_id is None else [run_id])
        within.extend(found)
        yield from batch
    for ids, run_id in within:
        # Ids repeat where a program seeds its random numbers.
        seen.spans_beyond.discard(ids)
        if run_id is not None and run_id in seen.runs_beyond:
            seen.runs_across.add(run_id)


def within_range(report: Report, reading: Reading) -> Report:
    """Leaves out the actions that are wholly outside the range, and notes those across its edge."""
    if (seen := reading.surroundings) is None:
        return report
    since, until = seen.time.since_ns // 1000, seen.time.until_ns // 1000

    def is_kept(action: Action) -> bool:
        shortfalls = shortfalls_of(action, reading.extent.shortfalls)
        lacks_some_within = any(shortfall.overlaps(since, until) for shortfall in shortfalls)
        return lacks_some_within or not _is_outside(action, seen)

    for action in report.actions:
        if not is_kept(action):
            if action.verdict == "violation":
                reading.warn("there is a violation just outside the range; widen it to see that")
            continue
        is_across = action.run_id in seen.runs_beyond or any(_are_beyond(action, seen))
        if is_across or _may_be_under_way(action, seen):
            reading.straddling.add(action.action_id)
        if action.rule in _OFTEN_EARLIER:
            reading.warn(
                "some events refer to others that were not found; "
                "if their run began long before the range, a larger --margin finds them"
            )
    return report._replace(actions=only(report.actions, is_kept))


def _is_outside(action: Action, seen: Surroundings) -> bool:
    beyond = _are_beyond(action, seen)
    is_run_beyond = action.run_id in seen.runs_beyond and action.run_id not in seen.runs_across
    # The event that a seal lists, and that is lost, may have been in the range.
    has_gap = any(finding.rule == "evidence_gap" for finding in action.findings)
    if has_gap and action.run_id and not is_run_beyond:
        return False
    return all(beyond) if beyond else is_run_beyond


def _are_beyond(action: Action, seen: Surroundings) -> list[bool]:
    events = [(e.trace_id, e.span_id) for e in (*action.events, *action.rejected) if not e.carried]
    spans = [(span.trace_id, span.span_id) for span in action.tool_spans]
    return [ids in seen.spans_beyond for ids in events + spans]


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
