"""`otel-evidence rules`"""

from collections.abc import Iterator, Sequence
from typing import Annotated

import typer

from otel_evidence.cli import console, reporting
from otel_evidence.report.terminal import Line, labelled
from otel_evidence.validate import Policy
from otel_evidence.validate.policy import check_choice

_LABELS = {"maestro": "MAESTRO", "stride": "STRIDE", "asi": "OWASP", "next_step": "next step"}


def command(
    wanted: Annotated[
        list[str] | None,
        typer.Argument(metavar="RULE...", help="Only these rules.", show_default=False),
    ] = None,
    policy: reporting.PolicyOption = None,
    printed: reporting.PlainFormatOption = reporting.PlainFormat.TEXT,
) -> None:
    """Print each rule with its level and its threat hypothesis, a policy's own rules too.

    JSON has `relaxed` and `rules`. Each rule has `rule`, `level`, and the keys of a hypothesis:
    `boundary`, `precondition`, `invariant`, `evidence`, `oracle`, `maestro`, `stride`, `asi` and
    `next_step`.
    """
    in_force = reporting.read_policy(policy)
    for rule in wanted or ():
        check_choice("rule", rule, in_force.rule_names)
    rules = wanted or in_force.rule_names
    if printed == reporting.PlainFormat.JSON:
        described = [
            {"rule": rule, "level": in_force.level(rule), **in_force.hypothesis(rule)._asdict()}
            for rule in rules
        ]
        console.print_json({"rules": described, "relaxed": in_force.relaxed()})
    else:
        console.print_lines(_lines(rules, in_force))


def _lines(rules: Sequence[str], policy: Policy) -> Iterator[Line]:
    for rule in rules:
        yield Line(f"{rule}  ({policy.level(rule)})", "bold")
        for key, text in policy.hypothesis(rule)._asdict().items():
            yield from labelled(_LABELS.get(key, key), text, indent=2, width=14)
        yield Line()
    yield from (Line(f"Relaxed by the policy: {relaxed}") for relaxed in policy.relaxed())
