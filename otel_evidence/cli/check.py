"""`otel-evidence check`"""

import dataclasses
from collections.abc import Iterator
from urllib.parse import urlsplit

from otel_evidence.cli import reporting
from otel_evidence.cli.inputs import Inputs, as_read, open_spans, with_inputs
from otel_evidence.report.outcome import Outcome
from otel_evidence.serve.reader import with_lost_state
from otel_evidence.validate import Policy, Report, validate

_SEEN_ELSEWHERE = ("missing_tool", "missing_effect", "outcome_unknown")


@with_inputs
def command(
    inputs: Inputs,
    policy: reporting.PolicyOption = None,
    printed: reporting.FormatOption = reporting.Format.TEXT,
    reports: reporting.ReportOption = None,
    everything: reporting.AllOption = False,
    trace_url: reporting.TraceUrlOption = None,
) -> None:
    """Judge the evidence in files, Jaeger or Tempo.

    Exits 0 on a pass, 1 on a violation, 3 on a quarantine, damage or no action, 2 on bad input.
    """
    files = reporting.report_files(reports, in_use=[*(inputs.files or ()), policy])
    trace_url = reporting.checked_trace_url(trace_url) or _jaeger_trace_url(inputs)
    outcome = judge(inputs, reporting.read_policy(policy))
    reporting.publish(dataclasses.replace(outcome, trace_url=trace_url), printed, files, everything)


def judge(inputs: Inputs, policy: Policy) -> Outcome:
    with open_spans(inputs) as (spans, reading):
        report = validate(spans, policy, reading.extent)
    report = with_lost_state(as_read(report, reading), reading, policy)
    warnings = [*reading.warnings, *_left_out_by_query(inputs, report)]
    return Outcome(report, policy, reading.damage, warnings, reading.straddling)


def _left_out_by_query(inputs: Inputs, report: Report) -> Iterator[str]:
    if not report.actions and (inputs.jaeger or inputs.tempo):
        yield f"the search covered only --since {inputs.since} --until {inputs.until}"
    if inputs.services and any(action.rule in _SEEN_ELSEWHERE for action in report.actions):
        yield "what is missing may be under another --service, such as a witness's or a server's"


def _jaeger_trace_url(inputs: Inputs) -> str | None:
    """Jaeger serves its pages where it serves its API. A password stays out of the report."""
    try:
        url = urlsplit(inputs.jaeger or "")
    except ValueError:  # The query says what is wrong with it.
        return None
    if url.scheme not in ("http", "https"):
        return None
    host = url.netloc.rpartition("@")[2]
    return f"{url.scheme}://{host}{url.path.rstrip('/')}/trace/{{trace_id}}"
