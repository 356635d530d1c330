"""Runs a command with a receiver and a throwaway key, as `run` and `init` do."""

import contextlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_evidence.cli.processes import Ending, run_to_end
from otel_evidence.config.keys import KEY_VARIABLE
from otel_evidence.contract.sdk_span import from_sdk_span
from otel_evidence.contract.span import Span
from otel_evidence.otlp.loopback import pointed_at
from otel_evidence.otlp.receiver import Receiver
from otel_evidence.witness.launching import Witnesses

STANDARD_ERROR = 2
Take = Callable[[list[Span]], None]


class Collected(NamedTuple):
    ending: Ending
    damage: list[str]


def collect(
    arguments: Sequence[str],
    take: Take,
    variables: dict[str, str],
    *,
    settings: Path | None,
    stdout: int | None,
    wait: float,
) -> Collected:
    """`variables` has the digest key. The witnesses that `settings` names run meanwhile."""
    with Receiver(take) as receiver:
        environment = pointed_at(receiver.http_url, os.environ) | variables
        environment.pop(f"{KEY_VARIABLE}_FILE", None)
        with contextlib.closing(Witnesses(environment, _Handover(take))) as witnesses:
            if settings:
                witnesses.start(settings)
            ending = run_to_end(arguments, environment, stdout, wait, witnesses.stop_services)
    return Collected(ending, [*receiver.damage, *witnesses.failures])


class _Handover(SpanExporter):
    def __init__(self, take: Take) -> None:
        self._take = take

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        self._take(list(map(from_sdk_span, spans)))
        return SpanExportResult.SUCCESS
