"""The decision event of one ACS verdict, for a Guardian to attach or a reader to rebuild."""

from datetime import timedelta

from otel_evidence.acs import protocol
from otel_evidence.acs.modifications import modified_arguments
from otel_evidence.acs.protocol import Json, Verdict, at, object_at, text_at
from otel_evidence.contract import ids, names
from otel_evidence.contract.errors import InputError
from otel_evidence.contract.events import PERMITTING
from otel_evidence.contract.token import Token
from otel_evidence.record import values
from otel_evidence.record.core import core
from otel_evidence.record.receipt import without_prefix
from otel_evidence.record.recorder import BaseRecorder
from otel_evidence.record.run import DEFAULT_LIFETIME_SECONDS
from otel_evidence.record.values import Attributes


def attach_receipt(
    evidence: BaseRecorder,
    request: Json,
    result: Json,
    *,
    expires_in: float | timedelta = DEFAULT_LIFETIME_SECONDS,
) -> Json:
    """For a Guardian: adds a receipt, and a token for witnesses, to its verdict on a tool call.

    Sign the response afterwards, which covers the receipt.

    Args:
        evidence: A `Recorder` that declares the tool and has the witnesses' digest key. It emits
            nothing.
        request: The whole envelope of the request.
        result: The Guardian's result.
        expires_in: How long the receipt is good for, in seconds or as a `timedelta`.

    Returns:
        A copy of `result`, with both in `policy_data.otel_evidence`. The result of any other hook
        than `toolCallRequest` is returned as it is.

    Raises:
        InputError: The request lacks its ids or its tool's name, the result is no final verdict, or
            its modifications do not apply.
    """
    if request.get("method") != protocol.TOOL_REQUEST:
        return result
    params = object_at(request, "params")
    payload, metadata = object_at(params, "payload"), object_at(params, "metadata")
    session_id, request_id = text_at(metadata, "session_id"), text_at(params, "request_id")
    if not (session_id and request_id and (name := text_at(payload, "tool", "name"))):
        raise InputError("the request lacks its session_id, its request_id or its tool's name")
    verdict = protocol.parse_verdict(result)
    if verdict is None or (arguments := approved_arguments(payload, verdict)) is None:
        raise InputError("the result is no final verdict, or its modifications do not apply")
    producer, tool = core(evidence).producer, core(evidence).declaration(name)
    key, now = producer.keys.current, ids.now()
    event = decision_event(verdict, session_id, request_id, producer.component, now)
    event[names.KEY_ID], event[names.WRITES_MAX] = key.id, tool.writes
    if user := text_at(metadata, "user_context", "user_id"):
        event[names.PRINCIPAL] = producer.binder.person(key, user)
    if verdict.outcome in PERMITTING:
        seconds = expires_in.total_seconds() if isinstance(expires_in, timedelta) else expires_in
        event[names.DECISION_EXPIRES] = now + int(seconds * 1e6)
    producer.binder.bind_decision(event, key, tool, arguments)
    ours = {"receipt": without_prefix(event), "token": _token(session_id, request_id, key.id)}
    return result | {"policy_data": object_at(result, "policy_data") | {protocol.EXTENSION: ours}}


def step_token(session_id: str, request_id: str) -> str:
    """Returns the context token that ties a witness's effects to one `toolCallRequest`.

    Args:
        session_id, request_id: The ids in that request.
    """
    # It names no key, so a witness uses its current one.
    return _token(session_id, request_id, "acs")


def _token(session_id: str, request_id: str, key_id: str) -> str:
    run_id, action_id = values.as_id(session_id), values.as_id(request_id)
    return str(Token(run_id, action_id, tool_id(action_id), key_id))


def tool_id(action_id: str) -> str:
    return f"{action_id[:100]}:acs-tool"


def approved_arguments(payload: Json, verdict: Verdict) -> Json | None:
    arguments = {name: at(held, "value") for name, held in object_at(payload, "arguments").items()}
    if verdict.outcome != "modify":
        return arguments
    changed = modified_arguments(payload, verdict.modifications)
    return changed and arguments | changed


def decision_event(
    verdict: Verdict, session_id: str, request_id: str, component: str, time: int
) -> Attributes:
    """The session is the run, and the request is the action."""
    action_id = values.as_id(request_id)
    event: Attributes = {
        names.SCHEMA_VERSION: 1,
        names.STAGE: "decision",
        names.EVENT_ID: f"{action_id[:100]}:acs-decision",
        names.COMPONENT: component,
        names.TIME: time,
        names.RUN_ID: values.as_id(session_id),
        names.ACTION_ID: action_id,
        names.DECISION_OUTCOME: verdict.outcome,
        names.DECISION_REASON: values.text(verdict.reason),
        names.POLICY_VERSION: values.text(verdict.policy_version),
    }
    values.add_custom_fields(event, verdict.fields(session_id, request_id))
    return event
