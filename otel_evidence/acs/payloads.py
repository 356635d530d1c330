"""The hooks' payloads. Each value is labelled from the run's provenance, under its prompt's id."""

import base64
import math
from collections.abc import Mapping, Set
from enum import Enum
from itertools import islice
from typing import Any, NamedTuple, get_args

from otel_evidence.acs import protocol
from otel_evidence.acs.protocol import Json, at
from otel_evidence.contract import canonical, ids, names
from otel_evidence.record.core import core
from otel_evidence.record.deciding import ToolRequest
from otel_evidence.record.leaves import KEYS, leaves
from otel_evidence.record.run import Origin, Prompt, Run, history_of
from otel_evidence.record.tools import LINKS, Arguments, Tool

MAX_TRACED_VALUES = 64
MAX_DEPTH = 100
_ORIGINS = get_args(Origin)
_TRIGGERS = {"system": "system", "agent_generated": "system", "a2a_inbound": "a2a_inbound"}


class Hook(NamedTuple):
    method: str
    # Where in the payload its content stands.
    path: tuple[str, ...]


USER_MESSAGE = Hook(protocol.USER_MESSAGE, ("content", "0", "value"))
AGENT_TRIGGER = Hook(protocol.AGENT_TRIGGER, ("trigger_source", "value"))
AGENT_RESPONSE = Hook(protocol.AGENT_RESPONSE, ("content", "0", "value"))
KNOWLEDGE = Hook(protocol.KNOWLEDGE, ("results", "0", "value"))
MEMORY_READ = Hook(protocol.MEMORY_READ, ("results", "0", "value"))
MEMORY_WRITE = Hook(protocol.MEMORY_WRITE, ("content", "value"))
TOOL_RESULT = Hook(protocol.TOOL_RESULT, ("outputs", "0", "value"))


def hook_for(run: Run, prompt: Prompt, origin: str) -> Hook:
    if names.MEMORY_OWNER in (history_of(run).prompts.get(prompt.id) or {}):
        return MEMORY_READ
    if origin == "user_input":
        return USER_MESSAGE
    return AGENT_TRIGGER if origin in _TRIGGERS else KNOWLEDGE


def entering(hook: Hook, run: Run, prompt: Prompt, content: object, query: str) -> Json:
    label = _label_of(run, prompt)
    value = {"value": plain(content, lenient=True), "provenance": label}
    name = {"name": label["source_id"]} if "source_id" in label else {}
    if hook.method == protocol.USER_MESSAGE:
        return {"content": [{"type": "text", **value}]}
    if hook.method == protocol.AGENT_TRIGGER:
        return {"trigger_type": _TRIGGERS[label["origin"]], "trigger_source": value}
    if hook.method == protocol.MEMORY_READ:
        return {"results": [value], "memory_store": name}
    return {"query": _generated(run, str(query or "")), "results": [value], "source": name}


def agent_response(run: Run, content: object) -> Json:
    return {"content": [{"type": "text", **_generated(run, content)}]}


def memory_write(run: Run, content: object, store: str | None) -> Json:
    name = {"name": plain(str(store))} if store else {}
    return {"content": _generated(run, content), "memory_store": name}


def tool_request(request: ToolRequest) -> Json:
    run, tool = request.run, request.tool
    sent = core(tool).as_sent(request.arguments)
    chosen, controlling = core(run).sources(tool, request.arguments), controlling_names(tool, sent)
    arguments = {}
    for name, value in sent.items():
        holders, is_explained = _holders(run, value)
        if name in controlling:  # as the decision will have it
            lineage = [each for each in chosen if each in holders or not is_explained]
        else:
            lineage = holders if is_explained else _suspects(run)
        arguments[plain(str(name))] = {"value": plain(value), "provenance": _made_of(run, lineage)}
    payload: Json = {"tool": {"name": plain(tool.name)}, "arguments": arguments}
    # The reference Guardians look for a shell command's destination here alone.
    if isinstance(command := at(arguments, "command", "value"), str):
        payload["raw_command"] = command
    if not tool.capabilities:
        return payload
    # ACS has room for one capability.
    everything = {protocol.EXTENSION: {"capabilities": list(tool.capabilities)}}
    return payload | {"capability": tool.capabilities[0]} | everything


def tool_result(
    request: ToolRequest, prompt: Prompt | None, result: object, failed: bool, request_id: str
) -> Json:
    unrecorded = {"provenance_id": ids.new_id(), "origin": "tool_output"}
    label = _label_of(request.run, prompt) if prompt else unrecorded
    payload = {
        "tool": {"name": plain(request.tool.name)},
        "exit_status": "failure" if failed else "success",
        "outputs": [{"value": plain(result, lenient=True), "provenance": label}],
    }
    return payload | {"request_id_ref": request_id} if request_id else payload


def controlling_names(tool: Tool, arguments: Arguments) -> set[str]:
    """The arguments that the declaration says untrusted text must not choose."""
    heads = {path.removesuffix(LINKS).partition(".")[0] for path in core(tool).controlling_paths}
    return heads.intersection(arguments)


def plain(value: Any, *, lenient: bool = False, depth: int = 0) -> Any:
    """As JSON that any Guardian reads alike. What RFC 8785 cannot hold becomes text."""
    if depth > MAX_DEPTH:
        raise ValueError("nested too deeply")

    def inner(item: object) -> Any:
        return plain(item, lenient=lenient, depth=depth + 1)

    match value:
        case None | bool():
            return value
        case Enum():
            return inner(value.value)
        case str():
            return value.encode(errors="backslashreplace").decode()
        case int():
            return int(value) if abs(value) < 2**53 else str(value)
        case float():
            return float(value) if math.isfinite(value) else str(value)
        case Mapping():
            members = {inner(canonical.member_name(name)): inner(v) for name, v in value.items()}
            if len(members) < len(value) and not lenient:
                raise ValueError("two names read alike, so one value would be hidden")
            return members
        case list() | tuple() | Set():
            return [inner(item) for item in value]
        case bytes() | bytearray() | memoryview():
            return base64.b64encode(value).decode()
    if hasattr(value, "get_secret_value"):
        return inner(str(value))  # its mask
    try:
        return inner(canonical.json_form(value))
    except canonical.UnencodableError:
        if lenient:
            return inner(str(value))
        raise


def _label_of(run: Run, prompt: Prompt) -> Json:
    event = history_of(run).prompts.get(prompt.id) or {}
    origin = stated if (stated := event.get(names.SOURCE_ORIGIN)) in _ORIGINS else "external"
    label: Json = {"provenance_id": prompt.id, "origin": origin}
    if source := event.get(names.SOURCE_ID):
        label["source_id"] = source
    if lineage := event.get(names.SOURCE_DERIVED_FROM):
        label["derived_from"] = str(lineage).split(",")
    return label


def _generated(run: Run, content: object) -> Json:
    """Free text may rest on anything that the model has seen."""
    return {"value": plain(content, lenient=True), "provenance": _made_of(run, _suspects(run))}


def _made_of(run: Run, lineage: list[str]) -> Json:
    parents = dict.fromkeys(filter(None, [core(run).instruction[1], *lineage]))
    return {"provenance_id": ids.new_id(), "origin": "agent_generated", "derived_from": [*parents]}


def _holders(run: Run, value: object) -> tuple[list[str], bool]:
    """The suspect prompts that hold parts of the value, and whether prompts hold all of it."""
    texts = (text for path, text in leaves(value, ".") if not path.endswith(KEYS))
    traced = list(islice(texts, MAX_TRACED_VALUES + 1))
    with history_of(run).lock:
        found = [history_of(run).provenance.holders(text) for text in traced]
    holders = [entry.prompt_id for entries in found for entry in entries or ()]
    return holders, None not in found and len(traced) <= MAX_TRACED_VALUES


def _suspects(run: Run) -> list[str]:
    with history_of(run).lock:
        return [entry.prompt_id for entry in history_of(run).provenance.suspects()]
