"""Judges what a command's arguments name, for every command that reports verdicts."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from otel_evidence.acs.reading.converter import Seen
from otel_evidence.audit.acks import Acks, load_acks
from otel_evidence.cli import reporting
from otel_evidence.cli.inputs import Inputs
from otel_evidence.cli.opening import Source, as_read, open_source
from otel_evidence.contract.span import Span
from otel_evidence.report.history import History
from otel_evidence.report.outcome import Checked, Outcome
from otel_evidence.serve.reader import with_lost_state
from otel_evidence.sources.files import STANDARD_INPUT
from otel_evidence.sources.layouts import read_block
from otel_evidence.sources.notes import Notes
from otel_evidence.sources.reading import Reading, Sharing, Wanted
from otel_evidence.sources.stored_verdicts import with_stored_violations
from otel_evidence.spill.intake import BoundedValidator
from otel_evidence.spill.scratch import Shelf, Value
from otel_evidence.validate import Policy, Report

_SEEN_ELSEWHERE = ("missing_tool", "missing_effect", "outcome_unknown")


class Kept(Shelf[Value]):
    """What a command wants of the spans, beside their verdicts. `choose` may run in a worker."""

    def __init__(self, choose: Callable[[list[Span]], Sequence[Value]]) -> None:
        super().__init__()
        self.choose = choose


def judge(
    inputs: Inputs,
    policy: Policy,
    policy_file: Path | None = None,
    acks_file: Path | None = None,
    wanted: Wanted | None = None,
    kept: Kept[Any] | None = None,
) -> Outcome:
    """Judges whole runs, whatever the time range."""
    acks = load_acks(acks_file) if acks_file else Acks()
    time = inputs.time_range()
    checked = Checked(
        inputs=tuple(_sources(inputs)),
        policy=str(policy_file) if policy_file else None,
        acks=str(acks_file) if acks_file else None,
        since=time.since_ns // 1000 if time and (inputs.since or inputs.has_backend) else None,
        until=time.asked_until_ns // 1000
        if time and (inputs.until or inputs.has_backend)
        else None,
        is_range_applied=not inputs.files,
        usage=_usage(inputs),
    )
    with open_source(inputs, wanted, policy) as source:
        report, reading = _report_on(source, policy, kept), source.reading
    report = with_lost_state(as_read(report, reading), reading, policy)
    report = with_stored_violations(report, reading)
    if reading.is_partial:
        report = report._replace(complete=())
    warnings = [*reading.warnings, *_left_out_by_query(inputs, report)]
    shortfalls = reading.extent.shortfalls
    return Outcome(
        report,
        policy,
        reading.damage,
        warnings,
        reading.straddling,
        checked=checked,
        history=_history(reading),
        tallies_left_out=reading.extent.expired_tallies | reading.extent.left_out,
        shortfalls=shortfalls,
        is_partial=reading.is_partial,
        ack_of=lambda action: acks.of(action, shortfalls),
    )


def _report_on(source: Source, policy: Policy, kept: Kept[Any] | None) -> Report:
    def look_at(spans: list[Span]) -> tuple[tuple[Notes, Seen], Sequence[Any]]:
        return source.look_at(spans), kept.choose(spans) if kept else ()

    def take_notes(notes: tuple[tuple[Notes, Seen], Sequence[Any]]) -> None:
        source.add(*notes[0])
        if kept:
            kept.extend(notes[1])

    validator = BoundedValidator(
        policy, look_at, take_notes, lambda text: read_block(text, source.dialects)
    )
    with contextlib.closing(validator):
        source.reading.sharing = Sharing(validator.block_bytes, validator.share)
        validator.add(source.spans)
        validator.flush()
        validator.add(source.complete())
        if validator.is_on_disk:
            source.reading.on_progress("judging", 0, None)
        return validator.report(source.reading.extent)


def _history(reading: Reading) -> History:
    extent = reading.extent
    return History(
        sorted(extent.expired),
        sorted(extent.erased),
        sorted(extent.of_lower_class),
        extent.lowest_class,
        sorted(reading.stripped),
        sorted(reading.stored_policies),
    )


def _sources(inputs: Inputs) -> Iterator[str]:
    for path in inputs.files or ():
        yield "standard input" if path == STANDARD_INPUT else str(path)
    if url := inputs.jaeger or inputs.tempo:
        address = reporting.without_password(url).partition("?")[0]
        services = f" (only {', '.join(inputs.services)})" if inputs.services else ""
        yield f"{'Jaeger' if inputs.jaeger else 'Tempo'} at {address}{services}"


def _usage(inputs: Inputs) -> str:
    options = {
        "FILE...": inputs.files,
        "--jaeger URL": inputs.jaeger,
        "--tempo URL": inputs.tempo,
        "--since TIME": inputs.has_backend and inputs.since,
    }
    return " ".join(option for option, given in options.items() if given) or "FILE..."


def _left_out_by_query(inputs: Inputs, report: Report) -> Iterator[str]:
    if not report.actions and inputs.has_backend:
        since, until = inputs.since or "1h", inputs.until or "now"
        yield f"the search covered only --since {since} --until {until}"
    if inputs.services and any(action.rule in _SEEN_ELSEWHERE for action in report.actions):
        yield "what is missing may be under another --service, such as a witness's or a server's"


def jaeger_trace_url(inputs: Inputs) -> str | None:
    """Jaeger serves its pages where it serves its API. A password stays out of the report."""
    try:
        url = urlsplit(inputs.jaeger or "")
    except ValueError:  # The query says what is wrong with it.
        return None
    if url.scheme not in ("http", "https"):
        return None
    host = url.netloc.rpartition("@")[2]
    return f"{url.scheme}://{host}{url.path.rstrip('/')}/trace/{{trace_id}}"
