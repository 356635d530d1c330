"""`otel-evidence faults`"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from otel_evidence.cli import console, reporting
from otel_evidence.cli.inputs import Inputs, with_inputs
from otel_evidence.cli.opening import open_spans
from otel_evidence.contract.errors import ConfigError
from otel_evidence.faults import NO_APPROVALS, TITLES, USAGE, inject, parse
from otel_evidence.report.outcome import EXIT_STATUS, Outcome
from otel_evidence.report.terminal import Line, context_lines
from otel_evidence.report.text import clipped, counted, totals
from otel_evidence.sources.edges import within_range
from otel_evidence.sources.writing import write_json_lines
from otel_evidence.study import tables
from otel_evidence.study.conditions import STANDARD_FAULTS, harder_faults
from otel_evidence.study.survival import FATES, WRONG_FATES, Fate, fates
from otel_evidence.validate import Action, matters, validate

_FORMAT = 1
_EXAMPLES = 3


@with_inputs
def command(
    inputs: Inputs,
    policy: reporting.PolicyOption = None,
    chosen: Annotated[
        list[str] | None,
        typer.Option(
            "--fault",
            metavar="FAULT",
            help=f"{USAGE}. Repeatable. Default: F1 to F6, and {NO_APPROVALS}.",
        ),
    ] = None,
    harder: Annotated[
        bool, typer.Option("--harder", help="Also inject each of the study's harder faults.")
    ] = False,
    seed: Annotated[int, typer.Option(help="Chooses what random faults hit.")] = 0,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Keep the spans as the one --fault leaves them."),
    ] = None,
    printed: reporting.PlainFormatOption = reporting.PlainFormat.TEXT,
) -> None:
    """Inject faults into a copy of your evidence, and say which verdicts survive.

    It holds the evidence in memory. The faults are:

    - `F1` to `F6`: decisions are lost, traces split, effects lose their parents,
      the witness's clock is behind, events come twice, or action ids are swapped.
    - `loss:PERCENT` loses that share of the spans.
    - `sample:PERCENT` keeps that share of the traces.
    - `cut:LENGTH` cuts every string to that many characters.
    - `drop:FIELD` takes a field, such as `targets`, from every event.
    - `reorder` shuffles the spans.
    - `clock:SECONDS` moves the times of tool events.
    - `spoof:decision` swaps each decision for a stranger's approval of what ran.
    - `spoof:effect` adds to each effect a stranger's, on another target.
    - `tail:COUNT` takes the last spans of each run.
    - `tail:STAGE` takes, in each run, the last event of that stage
      and all that its producer emitted later.
    - `untallied` loses the tallies, as if no producer sent any.
    - `F1+drop:receipt` leaves nothing of any approval, and no tally.

    Under each fault, an action has one of these fates:

    - `survived`: its verdict and rule are the same.
    - `quarantined`: it is quarantined, or a tally shows that its run is gone.
    - `changed`: it has the same verdict by another rule,
      or another action that fails takes in its events.
    - `gone`: nothing is left of it, and it was no violation.
    - `acquitted`: it failed and now passes, or was a violation and is gone.
    - `convicted`: it becomes a violation, or the fault makes a violating action.

    Exits 1 if a fault acquits or convicts an action, 3 on damage or no action, 2 on bad input.
    """
    faults = list(chosen or STANDARD_FAULTS)
    for fault in faults:
        parse(fault)
    if out:
        _check_out(out, len(faults) == 1 and not harder, [*(inputs.files or ()), policy])
    rules = reporting.read_policy(policy)
    with open_spans(inputs, policy=rules) as (stream, reading):
        spans = [span for span in stream if out or matters(span.attributes)]
    if harder:
        faults += (fault for kind in harder_faults(spans).values() for fault in kind)
    before = within_range(validate(spans, rules, reading.extent), reading)
    results = {}
    for fault in dict.fromkeys(faults):
        # An approval that nobody recorded would be in no tally either.
        damaged = inject(f"{fault}+untallied" if fault == NO_APPROVALS else fault, spans, seed)
        if damaged == spans and fault != "F0":
            reading.warn(f"{clipped(fault)} changed no span, so surviving it shows nothing")
        if out:
            write_json_lines(damaged, out)
        after = within_range(validate(damaged, rules, reading.extent), reading)
        results[fault] = _result(list(fates(before.actions, after.actions)))

    outcome = Outcome(before, rules, reading.damage, reading.warnings)
    if printed == reporting.PlainFormat.JSON:
        console.print_json(_document(outcome, results))
    else:
        console.print_lines(_lines(outcome, results))
    if any(result[fate] for result in results.values() for fate in WRONG_FATES):
        raise typer.Exit(EXIT_STATUS["violation"])
    raise typer.Exit(EXIT_STATUS["quarantine"] if outcome.problems else 0)


def _check_out(out: Path, has_one_fault: bool, in_use: list[Path | None]) -> None:
    if not has_one_fault:
        raise ConfigError("--out needs exactly one --fault; join several with +")
    reporting.refuse_to_overwrite(out, in_use)


def _result(found: list[Fate]) -> dict[str, Any]:
    counts = Counter(fate.name for fate in found)
    return {
        **{name: counts[name] for name in FATES},
        "still_pass": sum(bool(f.after and f.after.verdict == "pass") for f in found),
        "actions": [
            {
                "action_id": action.action_id,
                "operation": action.operation,
                "fate": name,
                "before": _verdict(before),
                "after": _verdict(after),
            }
            for name, before, after in found
            if name != "survived" and (action := before or after)
        ],
    }


def _verdict(action: Action | None) -> dict[str, str | None] | None:
    return {"verdict": action.verdict, "rule": action.rule} if action else None


def _document(outcome: Outcome, results: dict[str, Any]) -> dict[str, Any]:
    return {
        "format": _FORMAT,
        "summary": outcome.summary,
        "damage": list(outcome.damage),
        "warnings": outcome.all_warnings,
        "faults": results,
    }


def _lines(outcome: Outcome, results: dict[str, Any]) -> Iterator[Line]:
    yield Line(f"With no fault: {totals(outcome.summary)}")
    yield Line()
    rows = (
        [f"{fault} {TITLES.get(fault, '')}", *(f"{result[fate]:,}" for fate in FATES)]
        for fault, result in results.items()
    )
    yield from tables.lines([["Fault", *FATES], *rows])
    for fault, result in results.items():
        wrong = [action for action in result["actions"] if action["fate"] in WRONG_FATES]
        for action in wrong[:_EXAMPLES]:
            change = " -> ".join(_said(action[side]) for side in ("before", "after"))
            name = clipped(f"{action['action_id']} {action['operation'] or ''}".strip())
            yield Line(f"{fault} {action['fate']} {name}: {change}", "violation")
        if len(wrong) > _EXAMPLES:
            yield Line(f"  and {len(wrong) - _EXAMPLES:,} more; --format json lists them", "note")
    if unchecked := results.get(NO_APPROVALS, {}).get("still_pass"):
        text = f"{counted(unchecked, 'action')} would pass with no approval on record."
        yield Line(text, "quarantine")
    yield from context_lines(outcome)


def _said(verdict: dict[str, str | None] | None) -> str:
    return str(verdict["rule"] or verdict["verdict"]) if verdict else "no action"
