"""The validator: from spans to verdicts. It does no I/O and reads no clock.

A verdict depends on the set of spans, never on their order or on how often each arrived.
"""

from otel_evidence.contract.events import Event
from otel_evidence.validate.own_rules import Breach, Rule
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.results import Action, Finding, Report
from otel_evidence.validate.tool_spans import matters
from otel_evidence.validate.validator import Validator, validate

__all__ = [
    "Action",
    "Breach",
    "Event",
    "Finding",
    "Policy",
    "Report",
    "Rule",
    "Validator",
    "matters",
    "validate",
]
