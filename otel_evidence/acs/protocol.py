"""What the client, the readers and `attach_receipt` all know of ACS release 0.1.5."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from otel_evidence.contract.errors import EvidenceError

Json = dict[str, Any]

VERSION = "0.1.0"
HELLO = "handshake/hello"
SESSION_START = "steps/sessionStart"
SESSION_END = "steps/sessionEnd"
USER_MESSAGE = "steps/userMessage"
AGENT_TRIGGER = "steps/agentTrigger"
AGENT_RESPONSE = "steps/agentResponse"
KNOWLEDGE = "steps/knowledgeRetrieval"
MEMORY_READ = "steps/memoryContextRetrieval"
MEMORY_WRITE = "steps/memoryStore"
TOOL_REQUEST = "steps/toolCallRequest"
TOOL_RESULT = "steps/toolCallResult"
SUBAGENT_START = "steps/subagentStart"

# The hooks that the client sends, each with its span in the acs-trace profile.
SPAN_NAMES = {
    SESSION_START: "acs.session",
    SESSION_END: "acs.session.end",
    USER_MESSAGE: "acs.message.user",
    AGENT_TRIGGER: "acs.agent.trigger",
    AGENT_RESPONSE: "acs.message.agent",
    KNOWLEDGE: "acs.knowledge.retrieval",
    MEMORY_READ: "acs.memory.retrieval",
    MEMORY_WRITE: "acs.memory.store",
    TOOL_REQUEST: "gen_ai.tool.call",
    TOOL_RESULT: "gen_ai.tool.result",
    SUBAGENT_START: "acs.subagent",
}
OUTCOMES = ("allow", "modify", "deny", "ask", "defer")

# Our own member of `policy_data`, of a request's `metadata` and of the ClientHello.
EXTENSION = "otel_evidence"
# The custom fields of a decision event.
SESSION_FIELD = "acs.session_id"
REQUEST_FIELD = "acs.request_id"
CHAIN_FIELD = "acs.chain_hash"
UNSTATED = "unstated"

_is_hash = re.compile("[0-9a-f]{64}").fullmatch
_is_code = re.compile(r"[\w.:/-]{1,64}", re.ASCII).fullmatch


class StepRefusedError(EvidenceError):
    """The Guardian withheld a step, or could not be asked.

    Args:
        method: The step's ACS method.
        reason: A short code for why.
    """

    def __init__(self, method: str, reason: str) -> None:
        super().__init__(method, reason)
        self.method = method
        self.reason = reason

    def __str__(self) -> str:
        return f"the ACS step {self.method} may not go on: {self.reason}"


class Verdict(NamedTuple):
    """A Guardian's answer. Its reasoning is left out, because that may quote content."""

    outcome: str
    reason_codes: tuple[str, ...] = ()
    # The id, the version and the rule of each, empty where the Guardian gave none.
    policies: tuple[tuple[str, str, str], ...] = ()
    chain_hash: str | None = None
    modifications: Any = None
    receipt: Mapping[str, Any] | None = None

    @property
    def reason(self) -> str:
        return "+".join(self.reason_codes[:3]) or UNSTATED

    @property
    def policy_version(self) -> str:
        named = ("@".join(filter(None, policy[:2])) for policy in self.policies)
        return "+".join(dict.fromkeys(filter(None, named))) or UNSTATED

    def fields(self, session_id: str, request_id: str) -> dict[str, str]:
        fields = {SESSION_FIELD: session_id, REQUEST_FIELD: request_id}
        return fields | {CHAIN_FIELD: self.chain_hash} if self.chain_hash else fields


def parse_verdict(result: Json) -> Verdict | None:
    head = result.get("chain_hash")
    if result.get("type") != "final" or result.get("decision") not in OUTCOMES:
        return None
    if head is not None and not (isinstance(head, str) and _is_hash(head)):
        return None
    return Verdict(
        result["decision"],
        codes(result.get("reason_codes")),
        tuple(
            (text_at(each, "policy_id"), text_at(each, "policy_version"), text_at(each, "rule_id"))
            for each in listed(result.get("policy_references"))
        ),
        head,
        result.get("modifications"),
        object_at(result, "policy_data", EXTENSION, "receipt") or None,
    )


def codes(value: object) -> tuple[str, ...]:
    """The vocabulary is open, so what reads like a sentence is dropped: it may be content."""
    return tuple(code for code in listed(value) if isinstance(code, str) and _is_code(code))


def listed(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else []


def at(value: Any, *path: str) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, Mapping) else None
    return value


def text_at(value: Any, *path: str) -> str:
    return found if isinstance(found := at(value, *path), str) else ""


def object_at(value: Any, *path: str) -> Json:
    return found if isinstance(found := at(value, *path), dict) else {}
