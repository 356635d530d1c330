"""`otel-evidence init`"""

import sys
import tomllib
from pathlib import Path
from typing import Annotated

import typer

from otel_evidence.cli import console
from otel_evidence.cli.inputs import Inputs, as_read, open_spans, with_inputs
from otel_evidence.config.files import unwritable
from otel_evidence.config.policy import parse_policy
from otel_evidence.contract.errors import ConfigError, InputError
from otel_evidence.drafting.document import written
from otel_evidence.drafting.sample import Sample
from otel_evidence.report.text import plain, totals
from otel_evidence.validate import Policy, Report


@with_inputs
def command(
    inputs: Inputs,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the policy to a new file, not to the screen."),
    ] = None,
) -> None:
    """Draft a policy from a sample, relaxing only the stages that are not instrumented yet."""
    with open_spans(inputs) as (spans, reading):
        sample = Sample(spans)
    sample.report = as_read(sample.report, reading)
    if reading.damage:
        raise InputError(
            "in a damaged sample, a stage that was lost looks like one that is not instrumented\n"
            + "\n".join(reading.damage)
        )
    if not sample.report.actions:
        where = ", ".join(map(str, inputs.files or ())) or "the backend"
        raise InputError(f"{where}: there is no action to draft a policy from")
    text = written(sample, [])
    if out:
        _write_new(out, text)
    else:
        console.echo([text])
    policy = parse_policy(tomllib.loads(text))
    for line in (
        *(f"Warning: {warning}" for warning in reading.warnings),
        *(f"Relaxed: {relaxed}" for relaxed in policy.relaxed()),
        f"With this policy, {totals(_under(policy, sample.report).summary)}",
    ):
        print(plain(line), file=sys.stderr)


def _under(policy: Policy, report: Report) -> Report:
    """The draft changes levels alone, so the sample need not be read again."""
    actions = (
        action.with_findings(
            finding._replace(level=policy.level(finding.rule, action.operation))
            for finding in action.findings
        )
        for action in report.actions
    )
    return report._replace(actions=tuple(actions))


def _write_new(path: Path, text: str) -> None:
    try:
        if not path.parent.exists():
            path.parent.mkdir(parents=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise ConfigError(f"{path}: exists already, and a policy is never overwritten") from None
    except OSError as error:
        raise unwritable(path, error) from None
