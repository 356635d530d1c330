"""Ties a framework's span for a call to the call's action."""

from opentelemetry.trace import get_current_span

from otel_evidence.contract import names
from otel_evidence.contract.dialects import read_call
from otel_evidence.record.tools import Tool
from otel_evidence.record.values import Attributes


def name_action(tool: Tool, event: Attributes) -> None:
    """That span starts before any hook, and not every hook runs inside it."""
    span = get_current_span()
    name = str(getattr(span, "name", ""))
    # Some libraries add their attributes only when the span ends.
    traced = read_call(getattr(span, "attributes", None) or {}, name)
    if name.endswith(tool.name) or (traced and traced.tool.endswith(tool.name)):
        span.set_attributes({key: event[key] for key in (names.ACTION_ID, names.RUN_ID)})
