"""JUnit XML, with a test case for each action. It fails whenever the exit status is not 0."""

from collections.abc import Iterable, Iterator
from html import escape

from otel_evidence.report.outcome import Outcome
from otel_evidence.report.terminal import action_lines
from otel_evidence.report.text import clipped, plain
from otel_evidence.validate import Action
from otel_evidence.validate.batches import by_batch


def render(outcome: Outcome) -> Iterator[str]:
    summary, problems = outcome.summary, outcome.problems
    failures = summary["actions"] - summary["pass"] - outcome.handled
    counts = (
        f'tests="{summary["actions"] + bool(problems)}" '
        f'failures="{failures}" errors="{int(bool(problems))}"'
    )
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield f'<testsuites name="otel-evidence" {counts}>\n'
    yield f'<testsuite name="otel-evidence" {counts} skipped="{outcome.handled}">\n'
    if problems:
        yield (
            '<testcase classname="evidence" name="the evidence as a whole">'
            f'<error message="{_xml(problems[0])}">{_lines(problems)}</error></testcase>\n'
        )
    yield from by_batch(outcome.report.actions, lambda batch: "".join(_cases(batch, outcome)))
    context = _lines([*outcome.scope, *outcome.remarks])
    yield f"<system-out>{context}</system-out>\n</testsuite>\n</testsuites>\n"


def _cases(actions: Iterable[Action], outcome: Outcome) -> Iterator[str]:
    for action in actions:
        operation = _xml(clipped(action.operation or "unknown"))
        yield (
            f'<testcase classname="evidence.{operation}" name="{_xml(action.action_id)}">'
            f"{_failure(action, outcome)}</testcase>\n"
        )


def _failure(action: Action, outcome: Outcome) -> str:
    if not (rule := action.rule):
        return ""
    if ack := outcome.ack_of(action):
        handled = f"{action.verdict} {rule}, handled by {ack}"
        return f'<skipped message="{_xml(handled)}"/>'
    advice = outcome.next_step(action)
    lines = [line.text for line in action_lines(action)] + [f"  Next: {advice}"] * bool(advice)
    message = f"{rule} at {action.stage}: {clipped(action.findings[0].message)}"
    return f'<failure type="{action.verdict}" message="{_xml(message)}">{_lines(lines)}</failure>'


def _lines(lines: Iterable[str]) -> str:
    return "\n".join(map(_xml, lines))


def _xml(text: str) -> str:
    # `plain` leaves no character that XML forbids.
    return escape(plain(text))
