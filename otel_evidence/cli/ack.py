"""`otel-evidence ack`"""

from pathlib import Path
from typing import Annotated

import typer

from otel_evidence.audit.acks import add_ack
from otel_evidence.cli import console, reporting
from otel_evidence.cli.explain import action_named, named_by, require_evidence
from otel_evidence.cli.inputs import Inputs, with_inputs
from otel_evidence.cli.judging import judge
from otel_evidence.contract.errors import ConfigError, InputError
from otel_evidence.report.terminal import Line, action_lines
from otel_evidence.sources.reading import Wanted


@with_inputs
def command(
    action_id: Annotated[
        str, typer.Argument(metavar="ACTION", help="An action's id, or the start of it.")
    ],
    inputs: Inputs,
    acks: Annotated[
        Path, typer.Option(metavar="FILE", help="The file to add to. It is made if it is absent.")
    ],
    by: Annotated[str, typer.Option(metavar="WHO", help="Who dealt with it.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="What was found and done.")],
    policy: reporting.PolicyOption = None,
) -> None:
    """Note that an action's findings have been dealt with, so that `check --acks` passes them.

    Give the policy that `check` is given. A new finding on the action fails it again.
    The file holds no value from the evidence but the action's id.
    """
    require_evidence(inputs, "ack")
    if not (by.strip() and reason.strip()):
        raise ConfigError("--by and --reason cannot be empty")
    reporting.refuse_to_overwrite(acks, in_use=[*(inputs.files or ()), policy])
    earlier = acks if acks.exists() else None
    wanted = Wanted(id_prefix=action_id)
    outcome = judge(inputs, reporting.read_policy(policy), policy, earlier, wanted)
    action = action_named(action_id, named_by(action_id, outcome))
    if action.verdict == "pass":
        raise InputError(f"action {action.action_id} passes, so there is nothing to acknowledge")
    if ack := outcome.ack_of(action):
        console.print_lines([Line(f"{ack.by} has already acknowledged this: {ack.reason}")])
        return
    add_ack(acks, action, outcome.shortfalls, by, reason)
    console.print_lines([*action_lines(action), Line(f"Acknowledged in {acks}.")])
