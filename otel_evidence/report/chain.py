"""An action as people see it: four links, and what was approved beside what was exercised."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from otel_evidence.contract.events import CUSTOM, EXECUTED, STAGES, Event, Value
from otel_evidence.report.text import clipped, listed, shown_value
from otel_evidence.validate import Action, Finding

# "broken" is the stage that decided the verdict, and "faulty" any other that has a fault.
State = Literal["sound", "absent", "broken", "faulty"]

_COMPARED = (
    *("operation", "principal", "arguments.digest", "targets", "scopes", "changes"),
    *("capabilities", "delegation.depth", "idempotency.key", "target.label"),
)


class Link(NamedTuple):
    stage: str
    state: State
    # Both are empty where the stage has no event.
    summary: str
    components: str


def links(action: Action) -> list[Link]:
    faulty = {finding.stage for finding in action.findings if finding.level != "note"}
    events = (*action.prompts, *action.events)
    # A client's tool event and its server's are one execution, and must not read as two.
    tools = {event.event_id: event for event in action.events if event.stage == "tool"}
    relays = {tool.parent_id for tool in tools.values()} & tools.keys()
    if len(relays) == len(tools):  # a cycle
        relays = set()
    chain = []
    for stage in STAGES:
        here = [event for event in events if event.stage == stage]
        words = Counter(headline(event) for event in here if event.event_id not in relays)
        summary = listed([word if n == 1 else f"{word} x{n}" for word, n in words.items()], 3)
        components = [event.component or "" for event in here]
        if stage == "tool" and not here and action.tool_spans:
            summary, components = "span only", [span.service for span in action.tool_spans]
        state: State = "sound" if summary else "absent"
        if stage in faulty:
            state = "broken" if stage == action.stage else "faulty"
        chain.append(Link(stage, state, summary, listed(sorted(set(components) - {""}), 3)))
    return chain


def headline(event: Event) -> str:
    word = event.source_origin or event.decision_outcome or event.tool_status or event.effect_kind
    return f"{word or 'malformed'}{' (carried)' if event.carried else ''}"


class Moment(NamedTuple):
    """One line of a run's timeline."""

    time: int | None
    stage: str
    text: str


def moments(action: Action) -> list[Moment]:
    """All that is on record of the action, apart from its prompts."""
    times = {event.event_id: event.time or 0 for event in action.events}
    found = []
    for event in action.events:
        # A database counts in milliseconds, which can date a write just before its own call.
        start = times.get(event.parent_id or "", 0)
        is_rounded = event.time is not None and 0 < start - event.time < 1000
        found.append(moment_of(event._replace(time=start) if is_rounded else event))
    found += (moment_of(event, " (rejected)") for event in action.rejected)
    for span in action.tool_spans:
        found.append(Moment(span.time, "tool", f"{clipped(span.tool)}: a framework's span"))
    return found


def moment_of(event: Event, remark: str = "") -> Moment:
    subject = event.operation or event.target_label or event.source_id
    parts = [f"{clipped(subject)}: " if subject else "", headline(event), remark]
    if event.decision_approver:
        parts.append(f" by {clipped(event.decision_approver)}")
    if detail := event.decision_reason or event.effect_ref:
        parts.append(f" ({clipped(detail)})")
    if event.component:
        parts.append(f", says {clipped(event.component)}")
    return Moment(event.time, event.stage, "".join(parts))


def principals(action: Action) -> list[str]:
    """The decision's comes first. There are several only if something is wrong."""
    return list(dict.fromkeys(event.principal for event in action.events if event.principal))


def approvers(action: Action) -> list[str]:
    """The latest comes last."""
    return [event.decision_approver for event in action.events if event.decision_approver]


def decided_at(action: Action) -> int | None:
    return next((e.time for e in reversed(action.events) if e.stage == "decision"), None)


def ran_at(action: Action) -> int | None:
    starts = [event.time for event in action.events if event.tool_status in EXECUTED]
    return next(iter(starts or [span.time for span in action.tool_spans]), None)


def finding_details(finding: Finding, action: Action) -> Iterator[tuple[str, str]]:
    """Labelled values that show a finding, for those that it has."""
    if finding.approved is not None or finding.observed is not None:
        if finding.field:
            yield "field", finding.field
        approved_label, observed_label = _target_labels(finding, action)
        yield "approved", shown_value(finding.field, finding.approved) + approved_label
        yield "exercised", shown_value(finding.field, _unapproved_first(finding)) + observed_label
    if finding.changed_arguments:
        yield "changed", listed(finding.changed_arguments, 20)
    yield from finding.details
    if finding.components:
        yield "seen by", listed(finding.components)


def comparison(action: Action, most: int) -> list[list[str]]:
    """A table with a row for each binding, and a column for each of the first `most` events.

    The events that findings name come first in the choice.
    """
    named = {event_id for finding in action.findings for event_id in finding.event_ids}
    chosen = sorted(action.events, key=lambda event: event.event_id not in named)[:most]
    chosen_ids = {event.event_id for event in chosen}
    events = [event for event in action.events if event.event_id in chosen_ids]
    own_fields = sorted({CUSTOM + name for event in events for name, _ in event.custom})
    rows = [["", *(f"{event.stage}: {headline(event)}" for event in events)]]
    for field in ("component", *_COMPARED, *own_fields):
        values = [event.get(field) for event in events]
        if any(value is not None for value in values):
            rows.append([clipped(field), *(shown_value(field, value) for value in values)])
    return rows if len(rows) > 1 else []


def _unapproved_first(finding: Finding) -> Value | None:
    """A long list is cut short, and the cut must not hide what is wrong with it."""
    if isinstance(finding.observed, tuple) and isinstance(finding.approved, tuple):
        return tuple(sorted(finding.observed, key=set(finding.approved).__contains__))
    return finding.observed


def _target_labels(finding: Finding, action: Action) -> tuple[str, str]:
    """A digest says nothing to a person, so a target comes with its label."""
    labels: dict[str, str] = {}
    if finding.field == "targets":
        named = set(finding.event_ids)
        for event in action.events:
            if event.target_label and event.event_id in named:
                labels.setdefault(event.stage, f" ({listed([event.target_label])})")
    return labels.get("decision", ""), labels.get(finding.stage, "")
