"""Shows, on OpenTelemetry spans, that an AI agent did what was approved.

Names load on first use: pytest imports this package in every project that has it installed.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from otel_evidence._check import check
    from otel_evidence.config.policy import load_policy
    from otel_evidence.contract.errors import (
        CallRefusedError,
        ConfigError,
        EvidenceError,
        InputError,
        MissingDependencyError,
    )
    from otel_evidence.contract.events import Event
    from otel_evidence.integrations._answers import answered_by
    from otel_evidence.integrations._attaching import attach
    from otel_evidence.record.call import Call
    from otel_evidence.record.context import current_run, current_token
    from otel_evidence.record.deciding import Decision, DecisionPoint, ToolRequest
    from otel_evidence.record.receipt import Receipt
    from otel_evidence.record.run import Prompt, Run
    from otel_evidence.record.tools import Tool
    from otel_evidence.sdk.instrumentation import instrument
    from otel_evidence.sdk.recorder import Recorder
    from otel_evidence.sdk.validating import ValidatingExporter
    from otel_evidence.validate.own_rules import Breach, Rule
    from otel_evidence.validate.policy import Policy
    from otel_evidence.validate.results import Action, Finding, Report

_MODULES = {
    "Action": "validate.results",
    "Breach": "validate.own_rules",
    "Call": "record.call",
    "CallRefusedError": "contract.errors",
    "ConfigError": "contract.errors",
    "Decision": "record.deciding",
    "DecisionPoint": "record.deciding",
    "Event": "contract.events",
    "EvidenceError": "contract.errors",
    "Finding": "validate.results",
    "InputError": "contract.errors",
    "MissingDependencyError": "contract.errors",
    "Policy": "validate.policy",
    "Prompt": "record.run",
    "Receipt": "record.receipt",
    "Recorder": "sdk.recorder",
    "Report": "validate.results",
    "Rule": "validate.own_rules",
    "Run": "record.run",
    "Tool": "record.tools",
    "ToolRequest": "record.deciding",
    "ValidatingExporter": "sdk.validating",
    "answered_by": "integrations._answers",
    "attach": "integrations._attaching",
    "check": "_check",
    "current_run": "record.context",
    "current_token": "record.context",
    "instrument": "sdk.instrumentation",
    "load_policy": "config.policy",
}

__all__ = [
    "Action",
    "Breach",
    "Call",
    "CallRefusedError",
    "ConfigError",
    "Decision",
    "DecisionPoint",
    "Event",
    "EvidenceError",
    "Finding",
    "InputError",
    "MissingDependencyError",
    "Policy",
    "Prompt",
    "Receipt",
    "Recorder",
    "Report",
    "Rule",
    "Run",
    "Tool",
    "ToolRequest",
    "ValidatingExporter",
    "answered_by",
    "attach",
    "check",
    "current_run",
    "current_token",
    "instrument",
    "load_policy",
]

if not TYPE_CHECKING:  # or a checker would take any misspelt name for an attribute

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(
            importlib.import_module(f"{__name__}.{_MODULES[name]}"), name
        )
        return value

    def __dir__() -> list[str]:
        return list(__all__)
