"""`otel-evidence probe`"""

import dataclasses
import enum
import functools
from datetime import UTC, datetime
from typing import Annotated

import typer

from otel_evidence.cli import console, reporting
from otel_evidence.cli.durations import duration_option
from otel_evidence.cli.inputs import Inputs, with_inputs
from otel_evidence.cli.opening import open_spans
from otel_evidence.contract.errors import ConfigError

_EXIT_STATUS = {"intact": 0, "broken": 1, "unknown": 3}
# The probe sets its own time range, and sends nothing of ACS.
_UNUSED_INPUTS = ("since", "until", "margin", "acs_keys", "acs_agent_keys", "acs_tools")


class RunClass(enum.StrEnum):
    ORDINARY = "ordinary"
    ROUTINE = "routine"
    PRIVILEGED = "privileged"
    VIOLATION = "violation"


@functools.partial(with_inputs, without=_UNUSED_INPUTS)
def command(
    inputs: Inputs,
    policy: reporting.PolicyOption = None,
    wait: Annotated[
        float, duration_option("--wait", "How long the pipeline may take to store.")
    ] = 60,
    no_content: Annotated[
        bool, typer.Option("--no-content", help="Fail if any of the planted content is stored.")
    ] = False,
    store_class: Annotated[
        RunClass | None,
        typer.Option(
            "--class",
            help="The store must hold this class and the higher ones whole, and of lower ones only "
            "tallies. The ordinary store must hold no event.",
        ),
    ] = None,
    printed: reporting.PlainFormatOption = reporting.PlainFormat.TEXT,
) -> None:
    """Send canaries to OTEL_EXPORTER_OTLP_ENDPOINT, and say what the pipeline did to them.

    They are read back from Jaeger, Tempo or the files that the pipeline writes, and stay there for
    the store's lifetime. The probe needs no key. If the policy lists producers, the canaries are
    signed and sealed, so that any edit counts. The policy's own bindings get canaries too.

    Each probe also plants made-up content in attributes, names, errors, events, links, the scope
    and the resource, and lists each place that kept it. With --no-content and files, it also
    plants content in logs.

    JSON has `result` (intact, broken or unknown), the counts `canaries`, `traces`, `spans` and
    `misplaced`, and `losses`, `edits`, `blind`, `false_alarms`, `at_risk`, `damage` and `content`.

    Exits 0 if the pipeline is sound, 1 if not, 3 if it cannot tell, 2 on bad input.
    """
    from otel_evidence.probe import rendering, transit
    from otel_evidence.probe.canaries import Flock
    from otel_evidence.probe.flight import fly

    _check_usage(inputs)
    started = datetime.now(UTC)
    flock = Flock(reporting.read_policy(policy), store_class and store_class.value)
    if inputs.has_backend:
        services = inputs.services or [flock.service]
        since = started.isoformat(timespec="seconds")
        inputs = dataclasses.replace(inputs, since=since, margin="5s", services=services)
        # A wrong address or credential shows before anything is sent.
        transit.collect(lambda: open_spans(inputs), seconds=0)
    diagnosis = fly(flock, lambda: open_spans(inputs), wait, no_content, bool(inputs.files))
    if printed == reporting.PlainFormat.JSON:
        console.print_json(rendering.as_document(diagnosis))
    else:
        console.print_lines(rendering.as_lines(diagnosis))
    raise typer.Exit(_EXIT_STATUS[diagnosis.result])


def _check_usage(inputs: Inputs) -> None:
    from otel_evidence.otlp.environment import endpoint_url

    if not endpoint_url("traces"):
        raise ConfigError("set OTEL_EXPORTER_OTLP_ENDPOINT to where your agents send their spans")
    if any(str(path) == "-" for path in inputs.files or ()):
        raise ConfigError("the probe reads more than once, so it cannot read standard input")
    # Opening checks the flags, and reads nothing.
    with open_spans(inputs):
        pass
