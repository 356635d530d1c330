"""What a coding agent tells a server of a call, by which its own log of the call is joined."""

from typing import NamedTuple

from otel_evidence.contract import ids
from otel_evidence.contract.agent_logs import action_id_of
from otel_evidence.integrations._mcp.wire import Json


class HostCall(NamedTuple):
    call_id: str
    action_id: str


def host_call(meta: Json) -> HostCall:
    """A call that its host does not name has an empty call id, and a new action."""
    match meta:
        case {"claudecode/toolUseId": str(call_id)} if call_id:
            return HostCall(call_id, action_id_of("claude-code", "", call_id))
        case {"callId": str(call_id), "threadId": str(session)} if call_id:
            return HostCall(call_id, action_id_of("codex", session, call_id))
    return HostCall("", ids.dated_id(ids.now()))
