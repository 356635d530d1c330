"""`otel-evidence find`"""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from otel_evidence.audit.excerpt import for_excerpts, write_excerpt
from otel_evidence.audit.query import Query, as_recorded_people, as_recorded_targets
from otel_evidence.cli import reporting
from otel_evidence.cli.inputs import Inputs, with_inputs
from otel_evidence.cli.judging import Kept, jaeger_trace_url, judge
from otel_evidence.config.keys import has_key, load_key_ring
from otel_evidence.contract import names
from otel_evidence.contract.digests import KeyRing
from otel_evidence.contract.errors import ConfigError
from otel_evidence.record import values
from otel_evidence.report.outcome import Outcome
from otel_evidence.report.text import listed
from otel_evidence.sources.reading import Wanted
from otel_evidence.validate import Action, Policy, Report
from otel_evidence.validate.batches import by_batch, only, settled
from otel_evidence.validate.extent import shortfalls_of

_VERDICTS = ("pass", "quarantine", "violation")


def _filter(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel="Filters")


Values = list[str] | None


@with_inputs
def command(
    inputs: Inputs,
    principals: Annotated[
        Values,
        _filter(
            "--principal", "ID", "For whom it ran. With the digest key, a pseudonym matches too."
        ),
    ] = None,
    approvers: Annotated[
        Values, _filter("--approver", "ID", "Who decided, or their pseudonym.")
    ] = None,
    runs: Annotated[Values, _filter("--run", "ID", "Its run.")] = None,
    targets: Annotated[
        Values,
        _filter(
            "--target",
            "TARGET",
            "A target or a scope that it approved or touched, such as order:17, and not an alias. "
            "Needs the digest key.",
        ),
    ] = None,
    operations: Annotated[Values, _filter("--operation", "NAME", "The tool.")] = None,
    rules: Annotated[
        Values,
        _filter("--rule", "RULE", "The rule of any finding, even if another decided the verdict."),
    ] = None,
    verdicts: Annotated[
        Values, _filter("--verdict", "VERDICT", "pass, quarantine or violation.")
    ] = None,
    key_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The digest key, instead of OTEL_EVIDENCE_KEY."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Write the runs of what is found, whole, as OTLP/JSON. "
            "Its first line, which is not signed, says which runs were left out on purpose.",
        ),
    ] = None,
    policy: reporting.PolicyOption = None,
    acks: reporting.AcksOption = None,
    printed: reporting.FormatOption = reporting.Format.TEXT,
    reports: reporting.ReportOption = None,
    trace_url: reporting.TraceUrlOption = None,
) -> None:
    """List the actions that match every filter, in time order. Repeat a filter for any of several.

    Values match exactly. Whole runs are judged first, so a filter never changes a verdict. A store
    of `serve` that is the only source is searched by its index, unless a tool that is found has
    `until_witnessed` in the policy.

    Exits as `check` would if those were the only actions, so 3 if there are none.
    """
    in_use = [*(inputs.files or ()), policy, acks, key_file]
    reporting.refuse_to_overwrite(out, in_use)
    files = reporting.report_files(reports, [*in_use, out])
    trace_url = reporting.checked_trace_url(trace_url) or jaeger_trace_url(inputs)
    in_force = reporting.read_policy(policy)
    keys = load_key_ring(key_file) if targets or key_file or has_key(os.environ) else None
    query = Query(
        principals=as_recorded_people(principals or (), keys),
        approvers=as_recorded_people(approvers or (), keys),
        runs={values.as_id(run_id) for run_id in runs or ()},
        targets=as_recorded_targets(targets, keys) if targets and keys else set(),
        operations={values.text(operation) for operation in operations or ()},
        rules=_known("--rule", rules, _rules_of(in_force)),
        verdicts=_known("--verdict", verdicts, _VERDICTS),
    )
    wanted = Wanted(query.principals, query.approvers, query.targets, query.runs)
    spans = Kept(for_excerpts)
    whole = judge(inputs, in_force, policy, acks, wanted, spans if out else None)
    found = settled(only(whole.in_range(), query.matches))
    if out:
        write_excerpt(out, found, whole.report.actions, spans, whole.damage, whole.tallies_left_out)
    cautions = _cautions(
        whole.report, keys, bool(targets), bool(principals or approvers) and not found
    )
    outcome = dataclasses.replace(
        whole.narrowed_to(found),
        warnings=[*whole.warnings, *cautions, *_unseen(whole, found)],
        trace_url=trace_url,
        is_listing=True,
    )
    reporting.publish(outcome, printed, files, everything=True)


def _rules_of(policy: Policy) -> tuple[str, ...]:
    return (*names.RULE_LEVELS, *policy.bindings, *policy.rules)


def _known(flag: str, given: Values, known: tuple[str, ...]) -> set[str]:
    """A slip of the pen must not read as "nothing was found"."""
    for value in given or ():
        if value not in known:
            raise ConfigError(f"{flag}: {value!r} is none of {', '.join(known)}")
    return set(given or ())


def _unseen(whole: Outcome, found: Sequence[Action]) -> Iterator[str]:
    """What is missing can match no filter, and may be just what was looked for."""

    def lacking(actions: Sequence[Action]) -> set[str]:
        return {a.run_id or a.action_id for a in actions if shortfalls_of(a, whole.shortfalls)}

    if not whole.shortfalls:
        return
    in_range = set[str]().union(*by_batch(whole.in_range(), lacking))
    if others := sorted(in_range.difference(*by_batch(found, lacking))):
        yield f"evidence is missing from {listed(others)}, and might have matched"


def _keys_used(actions: Sequence[Action]) -> set[str]:
    return {event.key_id for action in actions for event in action.events if event.key_id}


def _cautions(
    report: Report, keys: KeyRing | None, seeks_targets: bool, found_nobody: bool
) -> Iterator[str]:
    """Why the evidence may hold more than was found."""
    if not (seeks_targets or found_nobody):
        return
    used = set[str]().union(*by_batch(report.actions, _keys_used))
    if unknown := sorted(used - {key.id for key in keys or ()}):
        what = "targets" if seeks_targets else "pseudonyms, if it has any,"
        lacks = "the ring lacks" if keys else "neither --key-file nor OTEL_EVIDENCE_KEY gives"
        yield f"{lacks} the key {listed(unknown)}, so that evidence's {what} cannot match"
