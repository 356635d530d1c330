"""The report for a terminal or a log. It ends with the verdict, where the eye lands."""

import textwrap
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from otel_evidence.report.census import MOST_EXAMPLES, Group
from otel_evidence.report.chain import finding_details, links, principals
from otel_evidence.report.outcome import Outcome
from otel_evidence.report.text import clipped, counted, listed, plain, shown_time, totals
from otel_evidence.validate import Action

WIDTH = 100
# Up to this many failures are all shown. Past it, each rule gets a few examples.
_FEW = MOST_EXAMPLES
_EXAMPLES = 3
_COLOURS = {"violation": "1;31", "quarantine": "1;33", "pass": "1;32", "bold": "1", "note": "2"}


class Line(NamedTuple):
    """`text` is raw, and is made harmless in one place: `paint`."""

    text: str = ""
    style: str = ""


def render(outcome: Outcome, everything: bool = False, colour: bool = False) -> Iterator[str]:
    lines = _listing_lines(outcome) if outcome.is_listing else _report_lines(outcome, everything)
    return paint(lines, colour)


def paint(lines: Iterable[Line], colour: bool = False) -> Iterator[str]:
    for text, style in lines:
        text = plain(text)
        yield f"\x1b[{_COLOURS[style]}m{text}\x1b[0m\n" if colour and style else f"{text}\n"


def labelled(label: str, text: str, indent: int, width: int = 11) -> Iterator[Line]:
    """A label and its prose, wrapped beneath itself."""
    head = f"{' ' * indent}{label:<{width}}"
    for part in textwrap.wrap(text, WIDTH - len(head), break_on_hyphens=False):
        yield Line(head + part)
        head = " " * len(head)


def action_lines(action: Action) -> Iterator[Line]:
    yield Line(f"  action {action.action_id}  {clipped(action.operation or '')}".rstrip(), "bold")
    yield Line(f"    {chain_text(action)}")
    yield from finding_lines(action)


def finding_lines(action: Action, indent: int = 4) -> Iterator[Line]:
    for finding in action.findings:
        level = "" if finding.level == action.verdict else f" ({finding.level})"
        style = "note" if finding.level == "note" else ""
        message = clipped(finding.message, 1000)
        yield Line(f"{'':{indent}}{finding.rule} at {finding.stage}{level}: {message}", style)
        for label, value in finding_details(finding, action):
            yield Line(f"{'':{indent}}  {label:<10} {value}", style)


def chain_text(action: Action) -> str:
    parts = []
    for stage, state, summary, _ in links(action):
        part = f"{stage}: {summary or 'absent'}"
        parts.append(f"[{part}] BROKEN" if state == "broken" else part)
    return " -> ".join(parts)


def verdict_line(action: Action, outcome: Outcome) -> Line:
    rule = f"  {action.rule} at {action.stage}" if action.rule else ""
    if ack := outcome.ack_of(action):
        return Line(f"{action.verdict.upper()}{rule}, handled by {clipped(str(ack))}", "note")
    return Line(f"{action.verdict.upper()}{rule}", action.verdict)


def closing_lines(outcome: Outcome) -> Iterator[Line]:
    yield from context_lines(outcome)
    is_handled = outcome.handled and outcome.gate == "pass"
    word = "HANDLED" if is_handled else outcome.gate.upper()
    handled = f" ({outcome.handled:,} handled)" if outcome.handled else ""
    style = "quarantine" if outcome.gate == "pass" and outcome.exit_status else outcome.gate
    yield Line(f"{word}  {totals(outcome.summary)}{handled}", style)


def _listing_lines(outcome: Outcome) -> Iterator[Line]:
    for action in outcome.report.actions:
        when = "no time" if action.first_time is None else shown_time(action.first_time)
        verdict, style = verdict_line(action, outcome)
        yield Line(f"{when}  {clipped(action.operation or 'unknown')}  {verdict}", style)
        whose = [
            ("action", action.action_id),
            ("run", action.run_id),
            ("for", listed(principals(action))),
        ]
        yield Line("  " + "  ".join(f"{label} {value}" for label, value in whose if value))
    if outcome.summary["actions"]:
        yield Line()
        command = f"otel-evidence explain ID {outcome.checked.usage}"
        yield Line(f"To see an action or a run in full: {command}", "note")
    yield from closing_lines(outcome)


def context_lines(outcome: Outcome) -> Iterator[Line]:
    yield from (Line(sentence, "note") for sentence in outcome.scope)
    yield from map(Line, outcome.remarks)
    yield from (Line(problem, "quarantine") for problem in outcome.problems)


def _report_lines(outcome: Outcome, everything: bool) -> Iterator[Line]:
    failed = sum(group.size for group in outcome.groups)
    most = failed if everything or failed <= _FEW else _EXAMPLES
    if everything:
        yield from _passing_lines(outcome)
    for group in outcome.groups:
        yield from _group_lines(group, most, outcome)
    if failed > _FEW:
        yield from _tally_lines(outcome.groups)
    if failed:
        keep = "" if outcome.command_status is None else " (`run --out FILE` keeps the evidence)"
        command = f"otel-evidence explain ACTION {outcome.checked.usage}"
        yield Line(f"To see one action in full: {command}{keep}", "note")
    if notes := outcome.census.notes:
        tally = ", ".join(f"{rule} on {counted(n, 'action')}" for rule, n in sorted(notes.items()))
        yield Line(f"Notes: {tally}", "note")
    yield from closing_lines(outcome)


def _passing_lines(outcome: Outcome) -> Iterator[Line]:
    if passed := outcome.summary["pass"]:
        yield Line(f"PASS  {counted(passed, 'action')}", "pass")
        for action in outcome.passing():
            yield from action_lines(action)
            yield Line(f"    compared: {listed(action.compared, 20) or 'nothing'}", "note")
        yield Line()


def _group_lines(group: Group, most: int, outcome: Outcome) -> Iterator[Line]:
    style = "note" if group.is_handled else group.verdict
    yield Line(f"{_group_title(group)}  {counted(group.size, 'action')}", style)
    for action in (
        group.examples(most) if min(most, group.size) <= _FEW else outcome.actions_in(group)
    ):
        yield from action_lines(action)
        if ack := outcome.ack_of(action):
            yield Line(f"    handled by {clipped(str(ack), 1000)}")
    if (hidden := group.size - most) > 0:
        yield Line(f"  and {hidden:,} more; --all lists them", "note")
    if not group.is_handled:
        yield from labelled("Next:", outcome.next_step(group.first), indent=2, width=6)
    yield Line()


def _group_title(group: Group) -> str:
    edge = " AT THE RANGE'S EDGE" if group.at_edge else ""
    handled = ", HANDLED" if group.is_handled else ""
    return f"{group.verdict.upper() + edge + handled:<10}  {group.rule}"


def _tally_lines(groups: list[Group]) -> Iterator[Line]:
    width = max(len(_group_title(group)) for group in groups)
    for group in groups:
        counts = f"{_group_title(group):<{width}}  {group.size:>7,}"
        yield Line(f"{counts}  {group.operations()}".rstrip())
    yield Line()
