"""The validator, for spans that a program holds."""

from collections.abc import Iterable

from opentelemetry.sdk.trace import ReadableSpan

from otel_evidence.contract.sdk_span import from_sdk_span
from otel_evidence.validate import Policy, Report, validate


def check(spans: Iterable[ReadableSpan], policy: Policy | None = None) -> Report:
    """Judges finished spans, such as those of an `InMemorySpanExporter`.

    Args:
        spans: Spans of the OpenTelemetry SDK, in any order.
        policy: The `Policy` to judge by, if not the default.

    Returns:
        A `Report`.
    """
    return validate(map(from_sdk_span, spans), policy)
