"""`otel-evidence explain`"""

from collections.abc import Iterable, Iterator
from typing import Annotated

import typer

from otel_evidence.audit.query import runs_of
from otel_evidence.cli import console, reporting
from otel_evidence.cli.inputs import Inputs, with_inputs
from otel_evidence.cli.judging import Kept, judge
from otel_evidence.contract import names
from otel_evidence.contract.errors import ConfigError, InputError
from otel_evidence.contract.events import Event
from otel_evidence.contract.span import Span
from otel_evidence.record.values import as_id
from otel_evidence.report import explanation, story
from otel_evidence.report.outcome import Outcome
from otel_evidence.report.text import counted, listed
from otel_evidence.sources.reading import Wanted
from otel_evidence.validate import Action, Policy
from otel_evidence.validate.batches import only, settled
from otel_evidence.validate.intake import admit


@with_inputs
def command(
    name: Annotated[
        str, typer.Argument(metavar="ID", help="An action's or a run's id, or the start of it.")
    ],
    inputs: Inputs,
    policy: reporting.PolicyOption = None,
    acks: reporting.AcksOption = None,
    printed: reporting.PlainFormatOption = reporting.PlainFormat.TEXT,
) -> None:
    """Show one action in full, or tell the story of one run.

    Exits as `check` would if that were all the evidence.
    """
    require_evidence(inputs, "explain")
    # An application may name a run with any text, which the recorder then turns into an id.
    name = as_id(name)
    in_force = reporting.read_policy(policy)
    prompts = Kept(lambda spans: list(_prompts(spans, name, in_force)))
    whole = named_by(name, judge(inputs, in_force, policy, acks, Wanted(id_prefix=name), prompts))
    as_json = printed == reporting.PlainFormat.JSON
    if run_id := _run_named(name, whole):
        outcome = whole.narrowed_to([a for a in whole.in_range() if run_id in runs_of(a)])
        of_run = {prompt.statement(): prompt for prompt in prompts if prompt.run_id == run_id}
        told = story.Story(run_id, list(of_run.values()), outcome)
        console.echo([told.as_json()]) if as_json else console.print_lines(told.lines())
    else:
        outcome = whole.narrowed_to([action := action_named(name, whole)])
        if as_json:
            console.echo([explanation.as_json(action, outcome)])
        else:
            console.print_lines(explanation.lines(action, outcome))
    raise typer.Exit(outcome.exit_status)


def require_evidence(inputs: Inputs, command: str) -> None:
    if not (inputs.files or inputs.jaeger or inputs.tempo):
        raise ConfigError(f"give an id and then its evidence, as in: {command} ACTION FILE")


def named_by(wanted: str, outcome: Outcome) -> Outcome:
    """With only the actions whose own id, or the id of whose run, starts so."""

    def is_named(action: Action) -> bool:
        return any(name.startswith(wanted) for name in (action.action_id, *runs_of(action)))

    return outcome.narrowed_to(settled(only(outcome.report.actions, is_named)))


def action_named(wanted: str, outcome: Outcome) -> Action:
    near = [a.action_id for a in outcome.in_range() if a.action_id.startswith(wanted)]
    found = [action_id for action_id in near if action_id == wanted] or near
    if not found:
        if wanted in outcome.history.erased_runs:
            raise InputError(f"run {wanted} was erased")
        if wanted in outcome.history.expired_runs:
            raise InputError(f"run {wanted} has expired")
        lost = "".join(f"\ndamage: {place}" for place in outcome.damage)
        advice = "; `otel-evidence find` lists them"
        if time_range := outcome.checked.time_range():
            advice = f" {time_range}; widen --since or --until to look further"
        raise InputError(f"no action's id starts with {wanted!r}{advice}{lost}")
    if len(found) > 1:
        ids = listed(found)
        raise InputError(f"{len(found):,} actions have an id that starts with {wanted!r}: {ids}")
    return next(action for action in outcome.in_range() if action.action_id == found[0])


def _run_named(wanted: str, outcome: Outcome) -> str | None:
    """A whole id comes before the start of one, and an action before a run."""
    actions = outcome.in_range()
    runs = {run_id for a in actions for run_id in runs_of(a) if run_id.startswith(wanted)}
    near = {action.action_id for action in actions if action.action_id.startswith(wanted)}
    if wanted in near or (near and wanted not in runs):
        return None
    if len(runs) > 1 and wanted not in runs:
        ids = listed(sorted(runs))
        raise InputError(
            f"{counted(len(runs), 'run')} have an id that starts with {wanted!r}: {ids}"
        )
    return wanted if wanted in runs else next(iter(runs), None)


def _prompts(spans: Iterable[Span], run_prefix: str, policy: Policy) -> Iterator[Event]:
    """All those of the runs that may be meant. An action holds only the prompts that it names."""
    for span in spans:
        run_id = str(span.attributes.get(names.RUN_ID))
        is_meant = span.attributes.get(names.STAGE) == "prompt" and run_id.startswith(run_prefix)
        if is_meant and isinstance(prompt := admit(span, policy), Event):
            yield prompt
