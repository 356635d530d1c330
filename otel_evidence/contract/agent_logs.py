"""Turns an agent's log record of a decision, or of a call's end, into an event.

collector/internal/contract/agentlogs.go makes the same spans. No other record is kept.
"""

import hashlib
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from otel_evidence.contract import names
from otel_evidence.contract.forms import FORMS
from otel_evidence.contract.log_table import AGENT_LOGS, AgentLog
from otel_evidence.contract.patterns import matches_any
from otel_evidence.contract.span import Span

_NAME_KEY = "event.name"
_ACTION_ID_LENGTH = 24
_BY_NAME = {name: log for log in AGENT_LOGS.values() for name in (log.decided, log.ended) if name}
READ_KEYS = frozenset(
    key
    for log in AGENT_LOGS.values()
    for key in (_NAME_KEY, log.session, log.call_id, log.tool, log.outcome, log.source, log.success)
    if key
)
# Of decisions with one time, the event id puts the question first and the refusal last.
_RANKS = {"ask": 0, "allow": 1}


class LogRecord(NamedTuple):
    event_name: str
    # Empty unless it is a string.
    body: str
    # Those of `READ_KEYS` that are strings, or booleans as `true` and `false`.
    attributes: Mapping[str, str]
    trace_id: str
    span_id: str
    service: str
    time_ns: int


def is_known(event_name: str, body: str, attributes: Mapping[str, str]) -> bool:
    return bool(_known_name(event_name, body, attributes))


def action_id_of(agent: str, session: str, call_id: str) -> str:
    """A proxy works out the same id from what the agent tells an MCP server."""
    return _hash(agent, session, call_id)[:_ACTION_ID_LENGTH]


def joinable_actions(spans: Iterable[Span]) -> set[str]:
    """The ids that `action_id_of` may have made. Such an action can have events in two runs."""
    ids = (span.attributes.get(names.ACTION_ID) for span in spans)
    return {each for each in ids if isinstance(each, str) and len(each) == _ACTION_ID_LENGTH}


def span_of_record(record: LogRecord) -> Span:
    """The record must be a known one."""
    log = _BY_NAME[name := _known_name(*record[:3])]
    keys = log.session, log.call_id, log.tool, log.outcome, log.source, log.success
    session, call_id, tool, outcome, source, success = (record.attributes.get(k, "") for k in keys)
    said = _hash(name, str(record.time_ns), session, call_id, tool, outcome, source, success)
    scope = "" if matches_any(log.sessionless_tools, tool) else session or record.trace_id
    action_id = action_id_of(log.name, scope, call_id or said)
    run_id = _as_id(session) or record.trace_id or f"session-{action_id}"
    if name == log.decided:
        stage, outcome = "decision", _outcome(log, outcome)
        own = {names.DECISION_OUTCOME: outcome, names.DECISION_REASON: _as_id(source) or "logged"}
    else:
        stage, outcome = "tool", ""
        own = {names.TOOL_STATUS: {"true": "ok", "false": "error"}.get(success, "")}
    event_id = f"{_RANKS.get(outcome, 2)}{_hash(action_id, said)[:23]}"
    attributes = {
        names.SCHEMA_VERSION: 1,
        names.STAGE: stage,
        names.LOGGED: log.name,
        names.EVENT_ID: event_id,
        names.COMPONENT: (log.named_by_service and record.service) or log.name,
        names.TIME: record.time_ns // 1000,
        names.RUN_ID: run_id,
        names.ACTION_ID: action_id,
        names.CALL_ID: call_id,
        names.OPERATION: tool,
        **own,
    }
    return Span(
        record.trace_id or _hash(run_id)[:32],
        event_id[8:],
        record.span_id if record.trace_id else "",
        f"evidence {stage} {tool}".rstrip(" "),
        {key: value for key, value in attributes.items() if value != ""},
        record.service,
        record.time_ns,
        record.time_ns,
    )


def _known_name(event_name: str, body: str, attributes: Mapping[str, str]) -> str:
    candidates: Iterable[str] = (event_name, attributes.get(_NAME_KEY, ""), body)
    return next((name for name in candidates if name in _BY_NAME), "")


def _outcome(log: AgentLog, word: str) -> str:
    """With a word that the table lacks, the decision has no outcome, and so is malformed."""
    patterns = {"deny": log.deny, "ask": log.ask, "allow": log.allow}
    return next((outcome for outcome in patterns if matches_any(patterns[outcome], word)), "")


def _as_id(text: str) -> str:
    return text if FORMS["id"].read(text) else ""


def _hash(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode(errors="replace")).hexdigest()
