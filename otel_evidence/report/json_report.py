"""The report for programs. It is written an action at a time, one to a line."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from otel_evidence.report.chain import approvers, decided_at, principals, ran_at
from otel_evidence.report.outcome import Outcome
from otel_evidence.validate import Action, Finding
from otel_evidence.validate.batches import by_batch


def render(outcome: Outcome) -> Iterator[str]:
    yield dumps(head(outcome)).removesuffix("}") + ',"actions":['

    def lines(actions: Sequence[Action]) -> str:
        return ",\n".join([dumps(action_object(action, outcome)) for action in actions])

    for number, part in enumerate(filter(None, by_batch(outcome.report.actions, lines))):
        yield ",\n" if number else "\n"
        yield part
    yield "\n]}\n"


def head(outcome: Outcome) -> dict[str, Any]:
    inputs, policy, acks, since, until, *_ = outcome.checked
    checked = {"inputs": inputs, "policy": policy, "acks": acks, "since": since, "until": until}
    return {
        "summary": outcome.summary,
        "verdict": outcome.verdict,
        "gate": outcome.gate,
        "checked": {
            **checked,
            "policy_identity": outcome.policy.identity,
            "version": outcome.version,
        },
        "history": outcome.history._asdict(),
        "relaxed": outcome.report.relaxed,
        "damage": outcome.damage,
        "warnings": outcome.all_warnings,
        "signatures": outcome.report.signatures,
        "complete": [period._asdict() for period in outcome.report.complete],
        "noise": [{"component": by, "patterns": noise} for by, noise in outcome.report.noise],
        "command_status": outcome.command_status,
    }


def action_object(action: Action, outcome: Outcome) -> dict[str, Any]:
    ack = outcome.ack_of(action)
    return {
        "action_id": action.action_id,
        "verdict": action.verdict,
        "rule": action.rule,
        "stage": action.stage,
        "operation": action.operation,
        "run_id": action.run_id,
        "principal": next(iter(principals(action)), None),
        "approver": next(reversed(approvers(action)), None),
        "first_time": action.first_time,
        "last_time": action.last_time,
        "decided_at": decided_at(action),
        "ran_at": ran_at(action),
        "handled": ack and ack._asdict(),
        "at_edge": outcome.is_at_edge(action),
        "trace_ids": action.trace_ids,
        "compared": action.compared,
        "findings": [_finding_object(finding) for finding in action.findings],
    }


def dumps(value: object) -> str:
    """JSON in ASCII alone, which no terminal acts on and no encoding spoils."""
    try:
        return orjson.dumps(value).decode("ascii")
    except (UnicodeDecodeError, orjson.JSONEncodeError):
        return json.dumps(value, separators=(",", ":"))


def _finding_object(finding: Finding) -> dict[str, Any]:
    return {
        "rule": finding.rule,
        "level": finding.level,
        "stage": finding.stage,
        "message": finding.message,
        "event_ids": finding.event_ids,
        "field": finding.field,
        "approved": finding.approved,
        "observed": finding.observed,
        "changed_arguments": finding.changed_arguments,
        "details": dict(finding.details),
        "components": finding.components,
        "trace_ids": finding.trace_ids,
    }
