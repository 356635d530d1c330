"""A summary for a CI job's page. Its size does not grow with the number of actions.

Text from spans stands only inside code, where no renderer makes a link, a mention or a tag of it.
"""

import re
from collections.abc import Iterator

from otel_evidence.report.census import Group
from otel_evidence.report.chain import principals
from otel_evidence.report.outcome import Outcome
from otel_evidence.report.terminal import action_lines, paint, verdict_line
from otel_evidence.report.text import clipped, counted, listed, plain, shown_time, totals

_EXAMPLES = 3
_MOST_LISTED = 200


def render(outcome: Outcome) -> Iterator[str]:
    handled = f" ({outcome.handled:,} handled)" if outcome.handled else ""
    yield f"## Evidence: {outcome.verdict}{handled}\n\n{totals(outcome.summary)}.\n\n"
    for sentence in (*outcome.problems, *outcome.remarks, *outcome.scope):
        yield f"- {_code(sentence)}\n"
    yield "\n"
    if outcome.is_listing:
        yield from _listing(outcome)
        return
    if outcome.groups:
        yield "| Verdict | Rule | Actions | Operations |\n|---|---|--:|---|\n"
        for group in outcome.groups:
            yield (
                f"| {_verdict(group)} | {_code(group.rule)} | {group.size:,} "
                f"| {_code(group.operations())} |\n"
            )
    for group in outcome.groups:
        yield from _details(group, outcome)


def _listing(outcome: Outcome) -> Iterator[str]:
    actions, total = outcome.report.actions, outcome.summary["actions"]
    yield "| Time | Operation | Verdict | Action | Principal |\n|---|---|---|---|---|\n"
    for action in actions[:_MOST_LISTED]:
        when = "" if action.first_time is None else shown_time(action.first_time)
        verdict = verdict_line(action, outcome).text
        cells = (
            when,
            action.operation or "",
            verdict,
            action.action_id,
            listed(principals(action)),
        )
        yield f"| {' | '.join(_code(clipped(cell)) for cell in cells)} |\n"
    if total > _MOST_LISTED:
        yield f"\nAnd {counted(total - _MOST_LISTED, 'more action')}.\n"


def _details(group: Group, outcome: Outcome) -> Iterator[str]:
    yield f"\n### {_code(group.rule)}: {_verdict(group)}\n\n```text\n"
    for action in group.examples(_EXAMPLES):
        # Each line is indented or starts with a word of ours, so none can close the fence.
        yield from paint(action_lines(action))
        if ack := outcome.ack_of(action):
            yield f"    handled by {plain(clipped(str(ack)))}\n"
    yield "```\n"
    if (hidden := group.size - _EXAMPLES) > 0:
        yield f"\nAnd {counted(hidden, 'more action')}.\n"
    if not group.is_handled and (advice := outcome.next_step(group.first)):
        yield f"\n**Next:** {_prose(advice)}\n"


def _verdict(group: Group) -> str:
    if group.is_handled:
        return f"{group.verdict}, handled"
    return f"{group.verdict}, at the range's edge" if group.at_edge else group.verdict


def _code(text: str) -> str:
    # A backtick would end the code, and a bar a table's cell.
    safe = plain(text).replace("`", r"\x60").replace("|", r"\x7c")
    return f"`{safe}`" if safe else ""


def _prose(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&~$]", r"\\\g<0>", plain(text))
