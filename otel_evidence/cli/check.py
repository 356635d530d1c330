"""`otel-evidence check`"""

import dataclasses

from otel_evidence.cli import reporting
from otel_evidence.cli.inputs import Inputs, with_inputs
from otel_evidence.cli.judging import jaeger_trace_url, judge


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
