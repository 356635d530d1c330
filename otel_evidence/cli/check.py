"""`otel-evidence check`"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

from otel_evidence.audit.acks import Acks, load_acks
from otel_evidence.cli import reporting
from otel_evidence.cli.inputs import Inputs, as_read, open_spans, with_inputs
from otel_evidence.contract.span import Span
from otel_evidence.report.history import History
from otel_evidence.report.outcome import Checked, Outcome
from otel_evidence.serve.reader import with_lost_state
from otel_evidence.sources.files import STANDARD_INPUT
from otel_evidence.sources.reading import Reading, Wanted
from otel_evidence.sources.stored_verdicts import with_stored_violations
from otel_evidence.validate import Policy, Report, validate

_SEEN_ELSEWHERE = ("missing_tool", "missing_effect", "outcome_unknown")


@with_inputs
def command(
    inputs: Inputs,
    policy: reporting.PolicyOption = None,
    acks: reporting.AcksOption = None,
    printed: reporting.FormatOption = reporting.Format.TEXT,
    reports: reporting.ReportOption = None,
    everything: reporting.AllOption = False,
    trace_url: reporting.TraceUrlOption = None,
) -> None:
    """Judge the evidence in files, Jaeger or Tempo.

    An action that a backend's time range may have cut is set apart if it is quarantined, and still
    exits 3. A violation in the range never is, and one in the margin gives a warning. In JUnit, a
    handled action is skipped, and damage or no action is one more case, with an error.

    Exits 0 on a pass, 1 on a violation, 3 on a quarantine, damage or no action, 2 on bad input.
    """
    files = reporting.report_files(reports, in_use=[*(inputs.files or ()), policy, acks])
    trace_url = reporting.checked_trace_url(trace_url) or jaeger_trace_url(inputs)
    whole = judge(inputs, reporting.read_policy(policy), policy, acks)
    outcome = whole.narrowed_to(whole.in_range())
    reporting.publish(dataclasses.replace(outcome, trace_url=trace_url), printed, files, everything)


def judge(
    inputs: Inputs,
    policy: Policy,
    policy_file: Path | None = None,
    acks_file: Path | None = None,
    wanted: Wanted | None = None,
    tap: Callable[[Iterable[Span]], Iterable[Span]] = iter,
) -> Outcome:
    """Judges whole runs, whatever the time range. `tap` sees the spans on their way."""
    acks = load_acks(acks_file) if acks_file else Acks()
    time = inputs.time_range()
    checked = Checked(
        inputs=tuple(_sources(inputs)),
        policy=str(policy_file) if policy_file else None,
        acks=str(acks_file) if acks_file else None,
        since=time.since_ns // 1000 if time and (inputs.since or inputs.has_backend) else None,
        until=time.until_ns // 1000 if time and (inputs.until or inputs.has_backend) else None,
        is_range_applied=not inputs.files,
    )
    with open_spans(inputs, wanted, policy) as (spans, reading):
        report = validate(tap(spans), policy, reading.extent)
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
