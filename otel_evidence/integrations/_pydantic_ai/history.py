"""Reads pydantic-ai's messages for who wrote each part."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai import messages as parts
from pydantic_ai.capabilities import ReinjectSystemPrompt
from pydantic_ai.models import ModelRequestParameters

from otel_evidence.integrations._agents.inputs import Message
from otel_evidence.integrations._agents.setup import Setup
from otel_evidence.integrations._pydantic_ai import steering, tools
from otel_evidence.record.tools import Tool


class Reader:
    """A tool or a history processor can add a part in the user's or the system's role too.

    The user's are those that began a turn, and the system's those that the agent started with.
    """

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._users: list[Any] = []
        self._systems: set[str] = set()
        self._is_new_conversation = True
        self._has_requested = False

    def start(self, ctx: RunContext[Any]) -> None:
        self._users, self._systems = [], _system_texts(ctx.messages)
        self._is_new_conversation = not any(m.kind == "response" for m in ctx.messages)
        is_turn_over = True
        for message in ctx.messages:
            if isinstance(message, parts.ModelResponse):
                is_turn_over = not message.tool_calls
                continue
            for part in message.parts:
                if isinstance(part, parts.UserPromptPart) and (is_turn_over or _ran_none(message)):
                    self._users.append(part.content)
            is_turn_over = is_turn_over or _ends_with_output(message)
        if ctx.prompt is not None:
            self._users.append(ctx.prompt)

    def before_request(self, ctx: RunContext[Any], messages: Sequence[Any]) -> list[Message]:
        """Returns what the user said that a history processor has rewritten or dropped."""
        if self._has_requested:
            return []
        self._has_requested = True
        # A system prompt that comes in beside an existing history may be a summary of it.
        if self._is_new_conversation or any(
            isinstance(each, ReinjectSystemPrompt) for each in ctx.capabilities.values()
        ):
            self._systems |= _system_texts(messages)
        kept = [p.content for m in messages for p in m.parts if isinstance(p, parts.UserPromptPart)]
        gone = [content for content in self._users if content not in kept]
        return [message for content in gone for message in _of_user_part(content, True, ctx.run_id)]

    def read(self, ctx: RunContext[Any], messages: Sequence[Any]) -> Iterator[Message]:
        listed = (ctx.tool_manager.tools or {}) if ctx.tool_manager else {}

        def declared(name: str) -> Tool:
            return tools.declaration(self._setup, name, listed.get(name))

        for part in (part for message in messages for part in message.parts):
            if isinstance(part, parts.SystemPromptPart):
                is_systems = part.dynamic_ref or part.content in self._systems
                yield Message("system", part.content, author=None if is_systems else "other")
            elif isinstance(part, parts.UserPromptPart):
                yield from _of_user_part(part.content, part.content in self._users, ctx.run_id)
            elif isinstance(part, parts.BaseToolReturnPart):
                yield Message("tool", part.content, declared(part.tool_name), part.tool_call_id)
            elif isinstance(part, parts.TextPart):
                yield Message("model", part.content)
                yield from (Message("other", cited.sources) for cited in part.citations or ())
            elif isinstance(part, parts.ToolCallPart):
                yield Message("model", part.args, declared(part.tool_name), part.tool_call_id)
            elif isinstance(part, parts.CompactionPart) or _is_from_outside(part):
                yield Message("other", part.content)
            elif isinstance(part, parts.CapabilityPart):
                is_system = isinstance(part, parts.InstructionCapabilityPart) and (
                    part.source.authority == "operator"
                )
                yield Message("system" if is_system else "other", getattr(part, "content", None))


def of_instructions(ctx: RunContext[Any], request: ModelRequestParameters) -> Iterator[Message]:
    """An MCP server's instructions stand among the application's, and nothing marks them."""
    toolsets: list[object] = []
    if ctx.tool_manager:
        ctx.tool_manager.toolset.apply(toolsets.append)
    served = [getattr(toolset, "instructions", None) for toolset in toolsets]
    for part in request.instruction_parts or ():
        is_served = any(
            isinstance(text, str) and text.strip() and text.strip() in part.content
            for text in served
        )
        is_outside = is_served or _has_lowered_authority(ctx, request, part)
        yield Message("other" if is_outside else "system", part.content)


def denied_calls(messages: Sequence[parts.ModelMessage]) -> list[str]:
    latest = messages[-1].parts if messages else ()
    returns = [part for part in latest if isinstance(part, parts.ToolReturnPart)]
    return [part.tool_call_id for part in returns if part.outcome == "denied"]


def _system_texts(messages: Sequence[parts.ModelMessage]) -> set[str]:
    return {p.content for m in messages for p in m.parts if isinstance(p, parts.SystemPromptPart)}


def _has_lowered_authority(
    ctx: RunContext[Any], request: ModelRequestParameters, part: parts.InstructionPart
) -> bool:
    """Such instructions travel in the history, and so do those of a capability that was loaded."""
    if part.id is None or request.instruction_visibility_of(part) != "via_history":
        return False
    capability = ctx.capabilities.get(getattr(part.id.source, "id", ""))
    return capability is None or capability._effective_authority != "operator"  # noqa: SLF001


def _is_from_outside(part: object) -> bool:
    """An output function's or validator's error, or instructions whose authority was lowered."""
    if isinstance(part, parts.RetryFeedbackPart):
        return part.retry.cause == "model_retry"
    return isinstance(part, parts.InstructionDeltaPart) and part.source.authority != "operator"


def _ends_with_output(request: parts.ModelRequest) -> bool:
    """Structured output arrives as a tool call, whose return ends the turn."""
    return any(
        isinstance(part, parts.ToolReturnPart) and part.content == "Final result processed."
        for part in request.parts
    )


def _ran_none(request: parts.ModelRequest) -> bool:
    """Whether all of its calls were denied, as by a user who then says what to do instead."""
    outcomes = {part.outcome for part in request.parts if isinstance(part, parts.ToolReturnPart)}
    return outcomes == {"denied"}


def _of_user_part(
    content: str | Sequence[Any], is_users: bool, run_id: str | None
) -> Iterator[Message]:
    for item in [content] if isinstance(content, str) else content:
        if isinstance(item, str | parts.TextContent):
            text = item if isinstance(item, str) else item.content
            is_said = is_users or steering.is_steering(run_id, text)
            yield Message("user", text, author=None if is_said else "other")
        elif isinstance(item, parts.BinaryContent) and item.media_type.startswith("text/"):
            yield Message("other", item.data.decode(errors="replace"))
        elif identifier := getattr(item, "identifier", None):  # any other file, which is unread
            yield Message("other", {"type": "file", "file_id": identifier})
