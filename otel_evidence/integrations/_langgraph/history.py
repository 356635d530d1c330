"""Reads a graph's messages: who wrote each, and which of them proposed a call."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    HumanMessage,
    SystemMessage,
    ToolCall,
    ToolMessage,
    convert_to_messages,
)
from langgraph.types import Command, Send

from otel_evidence.integrations._agents.inputs import Message
from otel_evidence.record.tools import Tool

_MEDIA = ("image", "audio", "video", "file")


def messages_in(state: Any, key: str = "messages") -> list[BaseMessage]:
    found = state.get(key) if isinstance(state, Mapping) else getattr(state, key, state)
    items = found if isinstance(found, list | tuple) else ()
    # A `ToolNode` also takes a list of bare tool calls.
    return [
        _as_message(i) for i in items if not (isinstance(i, dict) and i.get("type") == "tool_call")
    ]


def _as_message(item: Any) -> BaseMessage:
    """Anything else in the list, such as a document, may reach the model too, as outside text."""
    if isinstance(item, BaseMessage):
        return item
    try:
        return convert_to_messages([item])[0]
    except (ValueError, NotImplementedError):
        return ChatMessage(content=str(item), role="unknown")


def latest_calls(messages: Sequence[BaseMessage]) -> list[ToolCall]:
    proposing = (message for message in reversed(messages) if isinstance(message, AIMessage))
    return next((message.tool_calls for message in proposing), [])


def turn_of(messages: Sequence[BaseMessage], call_id: str) -> str:
    """Names the message that proposed a call, since some models use its id again in each turn."""
    for place in reversed(range(len(messages))):
        message = messages[place]
        if isinstance(message, AIMessage) and any(c["id"] == call_id for c in message.tool_calls):
            return message.id or str(place)
    return ""


def added_by(result: object, key: str) -> list[BaseMessage]:
    """The messages that a tool's `Command` puts into a state."""
    found = []
    for command in result if isinstance(result, list) else [result]:
        if isinstance(command, Command):
            sends = command.goto if isinstance(command.goto, Sequence) else [command.goto]
            for state in (command.update, *(s.arg for s in sends if isinstance(s, Send))):
                added = state.get(key) if isinstance(state, Mapping) else getattr(state, key, None)
                if added:
                    found += messages_in(added if isinstance(added, list) else [added])
    return found


def read(
    messages: Iterable[BaseMessage],
    declared: Callable[[str], Tool],
    echoes: Callable[[str], bool],
    end_of_known: int,
) -> Iterator[Message]:
    """A new system message before `end_of_known` was put into the past, as a summary is."""
    called: dict[str | None, str] = {}
    for place, message in enumerate(messages):
        if isinstance(message, ToolMessage):
            name = message.name or called.get(message.tool_call_id, "unnamed")
            result = Message("tool", message.content, declared(name), message.tool_call_id)
            yield result._replace(author="model") if echoes(name) else result
        elif isinstance(message, AIMessage):
            yield Message("model", str(message.text))
            for call in message.tool_calls:
                called[call["id"]] = call["name"]
                yield Message("model", call["args"], declared(call["name"]), call["id"] or "")
            yield from (Message("other", block) for block in _of_providers_tools(message))
        elif "lc_source" in message.additional_kwargs:  # a summary, or another note of middleware's
            yield Message("other", message.content)
        elif isinstance(message, HumanMessage):
            yield Message("user", str(message.text))
            yield from (Message("other", each) for each in _attachments(message))
        elif isinstance(message, SystemMessage):
            author: Literal["other"] | None = "other" if place < end_of_known else None
            yield Message("system", str(message.text), author=author)
        else:
            yield Message("other", str(message.text))


def _of_providers_tools(message: AIMessage) -> list[object]:
    blocks = [] if isinstance(message.content, str) else message.content_blocks
    found = [block.get("output") for block in blocks if block["type"] == "server_tool_result"]
    return [*found, *(block.get("annotations") for block in blocks if block["type"] == "text")]


def _attachments(message: HumanMessage) -> list[object]:
    blocks = [] if isinstance(message.content, str) else message.content_blocks
    texts: list[object] = [block.get("text") for block in blocks if block["type"] == "text-plain"]
    texts += [{"type": "file", "source": block} for block in blocks if block["type"] in _MEDIA]
    # A provider's own kinds of block, such as search results.
    return [*texts, *(block.get("value") for block in blocks if block["type"] == "non_standard")]
