"""One action in full."""

from collections.abc import Iterator

from otel_evidence.contract.events import Event
from otel_evidence.report import json_report
from otel_evidence.report.chain import comparison, headline
from otel_evidence.report.outcome import AT_EDGE_ADVICE, Outcome
from otel_evidence.report.terminal import (
    Line,
    chain_text,
    context_lines,
    finding_lines,
    labelled,
    verdict_line,
)
from otel_evidence.report.text import clipped, listed, plain, shown_time, shown_value
from otel_evidence.validate import Action

_MOST_EVENTS = 40
_MOST_COLUMNS = 6
# What an event says, besides the bindings, which stand in the table.
_PARTICULARS = (
    *("parent.id", "call.id", "source.id", "source.derived_from", "memory.owner", "sources"),
    *("decision.reason", "decision.approver", "decision.expires", "policy.version"),
    *("writes.max", "effect.ref", "key.id"),
)


def lines(action: Action, outcome: Outcome) -> Iterator[Line]:
    yield verdict_line(action, outcome)
    for label, value in (
        ("action", action.action_id),
        ("operation", clipped(action.operation or "")),
        ("run", action.run_id),
        ("traces", listed(action.trace_ids)),
        ("chain", chain_text(action)),
        ("compared", listed(action.compared, 20) or "nothing"),
    ):
        if value:
            yield Line(f"  {label:<11}{value}")
    yield from _section("Events", [*_event_lines((*action.prompts, *action.events))])
    yield from _section("Events that take no part", [*_event_lines(action.rejected)])
    yield from _section("Tool spans with no evidence", [*_tool_span_lines(action)])
    yield from _section("Approved beside exercised", [*_table_lines(action)])
    yield from _section("Findings", [*finding_lines(action, indent=2)])
    yield from _section("What to do next", [*_advice_lines(action, outcome)])
    yield Line()
    yield from context_lines(outcome)


def as_json(action: Action, outcome: Outcome) -> str:
    explained = {
        **json_report.head(outcome),
        **json_report.action_object(action, outcome),
        "events": [_event_object(event) for event in (*action.prompts, *action.events)],
        "rejected": [_event_object(event) for event in action.rejected],
    }
    return json_report.dumps(explained) + "\n"


def _event_object(event: Event) -> dict[str, object]:
    arrival = {"trace_id": event.trace_id, "span_id": event.span_id, "carried": event.carried}
    return {"fields": event.fields(), **arrival}


def _section(title: str, body: list[Line]) -> list[Line]:
    return [Line(), Line(title, "bold"), *body] if body else []


def _event_lines(events: tuple[Event, ...]) -> Iterator[Line]:
    for event in events[:_MOST_EVENTS]:
        when = "" if event.time is None else f" at {shown_time(event.time)}"
        who = f" by {clipped(event.component)}" if event.component else ""
        yield Line(f"  {event.stage:<9} {event.event_id}  {headline(event)}{who}{when}")
        for field in _PARTICULARS:
            if (value := event.get(field)) is not None:
                yield Line(f"{'':12}{field:<20} {shown_value(field, value)}", "note")
        if event.malformed:
            yield Line(f"{'':12}{'malformed':<20} {listed(event.malformed, 20)}", "quarantine")
    if len(events) > _MOST_EVENTS:
        yield Line(f"  and {len(events) - _MOST_EVENTS:,} more; --format json has them all")


def _tool_span_lines(action: Action) -> Iterator[Line]:
    for span in action.tool_spans[:_MOST_EVENTS]:
        who = f" in {clipped(span.service)}" if span.service else ""
        yield Line(f"  span {span.span_id}  {clipped(span.tool)}{who} at {shown_time(span.time)}")


def _table_lines(action: Action) -> Iterator[Line]:
    rows = [[plain(cell) for cell in row] for row in comparison(action, _MOST_COLUMNS)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    faulty = {finding.field for finding in action.findings if finding.level != "note"}
    for row in rows:
        cells = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        mark, style = ("!", action.verdict) if row[0] in faulty else (" ", "")
        yield Line(f"{mark} {cells}".rstrip(), style)
    if rows and (more := len(action.events) - _MOST_COLUMNS) > 0:
        yield Line(f"  and {more:,} more events; --format json has them all")


def _advice_lines(action: Action, outcome: Outcome) -> Iterator[Line]:
    if outcome.is_at_edge(action):
        yield from labelled("", AT_EDGE_ADVICE, indent=2, width=0)
    for rule in dict.fromkeys(f.rule for f in action.findings if f.level != "note"):
        if advice := outcome.policy.hypothesis(rule).next_step:
            yield from labelled(f"{rule}:", advice, indent=2, width=len(rule) + 2)
