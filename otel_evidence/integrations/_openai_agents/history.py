"""Reads the items of a Responses API conversation for who wrote each."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from agents.handoffs.history import _flatten_nested_history_messages as unnested
from agents.util._transforms import transform_string_function_style
from pydantic import BaseModel

from otel_evidence.integrations._agents.arguments import parsed
from otel_evidence.integrations._agents.inputs import Message
from otel_evidence.record.tools import Tool

# Where the items of hosted and built-in tools hold what came back.
_RESULTS = ("output", "outputs", "results", "error")


def as_mappings(items: Iterable[object]) -> list[Mapping[str, Any]]:
    dumped = (i.model_dump(exclude_none=True) if isinstance(i, BaseModel) else i for i in items)
    return [item for item in dumped if isinstance(item, Mapping)]


def read(
    items: Iterable[Mapping[str, Any]], declared: Callable[[str], Tool], agent: str
) -> Iterator[Message]:
    called: dict[str, Tool] = {}
    for item in _with_nested(items):
        kind, role = item.get("type", "message"), item.get("role")
        if kind == "function_call":
            tool = called[item["call_id"]] = declared(item["name"])
            yield Message("model", item.get("arguments"), tool, item["call_id"])
        elif kind == "function_call_output":
            tool = called.get(item["call_id"]) or declared("unnamed")
            if not _is_handoff(item.get("output"), tool.name, agent):
                yield Message("tool", item.get("output"), tool, item["call_id"])
        elif kind != "message":  # a hosted or built-in tool
            name = kind.removesuffix("_output").removesuffix("_call")
            yield from (Message("tool", found, declared(name)) for found in _results(item))
        elif role == "assistant":
            yield from (Message("model", text) for text in _texts(item))
            yield from (Message("other", block.get("annotations")) for block in _blocks(item))
        else:
            yield from (Message("user" if role == "user" else "system", t) for t in _texts(item))
            if role == "user":  # What is attached is not the user's own words.
                yield from (Message("other", b) for b in _blocks(item) if "text" not in b)


def _with_nested(items: Iterable[Any]) -> Iterator[Mapping[str, Any]]:
    """A handoff may fold the whole conversation into one message in the model's role."""
    for item in items:
        yield from unnested([item]) if item.get("role") == "assistant" else [item]


def _is_handoff(output: object, tool: str, agent: str) -> bool:
    """Whether it is the SDK's own note of which agent took over."""
    if not (isinstance(output, str) and output.startswith('{"assistant": ')):
        return False
    name = (note := parsed(output)).get("assistant")
    usual = transform_string_function_style(f"transfer_to_{name}", warn_on_whitespace=False)
    return len(note) == 1 and (name == agent or tool == usual)


def _results(item: Mapping[str, Any]) -> list[object]:
    found = [item.get(key) for key in _RESULTS]
    if item["type"] == "program_output":  # an image's `result` is no text
        found.append(item.get("result"))
    return found + [action.get("sources") for action in as_mappings([item.get("action")])]


def _blocks(message: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    content = message.get("content") or []
    return [{"text": content}] if isinstance(content, str) else as_mappings(content)


def _texts(message: Mapping[str, Any]) -> list[str]:
    return [block["text"] for block in _blocks(message) if "text" in block]
