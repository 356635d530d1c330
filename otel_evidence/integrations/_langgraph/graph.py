"""What the hooks in one graph share: its settings, and how its calls and answers are read."""

import copy
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import UnionType
from typing import Any, Union, get_args, get_origin

from langchain.agents.structured_output import AutoStrategy, ToolStrategy
from langchain_core.messages import AIMessage, BaseMessage, ToolCall
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool

from otel_evidence.integrations._agents import inputs
from otel_evidence.integrations._agents.arguments import parsed
from otel_evidence.integrations._agents.proposal import Proposal, Reply
from otel_evidence.integrations._agents.setup import Setup, position
from otel_evidence.integrations._agents.steps import Steps
from otel_evidence.integrations._answers import who_answered
from otel_evidence.integrations._langgraph import history
from otel_evidence.integrations._langgraph.interrupts import Said, understand
from otel_evidence.integrations._options import checked_texts, without_prefix
from otel_evidence.record.defaults import Schema, read_schema
from otel_evidence.record.run import history_of
from otel_evidence.record.tools import Tool, checked, with_schema
from otel_evidence.record.values import logger

ReadAnswer = Callable[[Any], object]

_TODO_MODULE = "langchain.agents.middleware.todo"
_SEARCH_MODULES = (
    "langchain.agents.middleware.file_search",
    "langchain.agents.middleware.tool_search",
)


class Graph:
    def __init__(
        self,
        setup: Setup,
        needs_approval: Sequence[str],
        prefixes: Sequence[str],
        read_answer: ReadAnswer | None,
    ) -> None:
        self.setup = setup
        self.needs_approval = checked_texts("needs_approval", needs_approval)
        self._prefixes = checked_texts("prefixes", prefixes)
        self._read_answer = read_answer
        self.functions: dict[str, object] = {}
        self.schemas: dict[str, Schema | None] = {}
        self.output_tools: set[str] = set()

    def for_one_agent(self) -> "Graph":
        """Two agents may each have another tool of one name."""
        own = copy.copy(self)
        own.functions, own.schemas, own.output_tools = {}, {}, set()
        return own

    def is_named_for_approval(self, listed: str) -> bool:
        return listed in self.needs_approval or self.tool(listed).name in self.needs_approval

    def learn(self, tools: Iterable[object]) -> None:
        """A review has only a tool's name, and must find the declaration that its call will."""
        for tool in tools:
            if isinstance(tool, BaseTool):
                function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
                self.functions[tool.name] = function
                self.schemas[tool.name] = _schema_of(tool)
                checked(self.tool(tool.name))
                if isinstance(tool.args_schema, dict):
                    self.setup.describe(self.tool(tool.name), tool.description, tool.args_schema)

    def learn_output(self, response_format: object) -> None:
        if isinstance(response_format, AutoStrategy):
            response_format = ToolStrategy(response_format.schema)
        if isinstance(response_format, ToolStrategy):
            self.output_tools |= {spec.name for spec in response_format.schema_specs}

    def tool(self, listed: str) -> Tool:
        name, function = without_prefix(listed, self._prefixes), self.functions.get(listed)
        only_reads = self._echoes(listed) or getattr(function, "__module__", "") in _SEARCH_MODULES
        declared = self.setup.tool(listed, name, function=function, is_built_in=only_reads)
        return with_schema(declared, self.schemas.get(listed))

    def has_listed(self, name: str) -> bool:
        return name in self.functions

    def proposal(self, call: ToolCall, messages: Sequence[BaseMessage]) -> Proposal:
        call_id = call["id"] or ""
        turn = history.turn_of(messages, call_id)
        return Proposal(self.setup, self.tool(call["name"]), parsed(call["args"]), call_id, turn)

    def label(self, messages: Sequence[BaseMessage], *, from_tool: bool = False) -> Steps[None]:
        """With `from_tool`, whatever is new among them is a tool's work, in any role."""
        metadata = (var_child_runnable_config.get() or {}).get("metadata", {})
        read = self._read(messages)
        if from_tool:
            read = (m._replace(author="other") for m in read if not m.tool)
        yield from inputs.label(self.setup, metadata.get("lc_agent_name") or "agent", read)

    def understand(self, answer: object) -> Said | None:
        return understand(self._read_answer(answer) if self._read_answer else answer)

    def answer(self, proposal: Proposal, said: Said | None) -> None:
        if said is None:
            logger.warning(
                "%r has no receipt, because the answer to its interrupt has an unknown form: "
                "pass `read_answer`",
                proposal.tool.name,
            )
            proposal.lose_track()
            return
        reply = Reply(said.approves, said.arguments, self.tool(said.name) if said.name else None)
        proposal.answer(reply, who_answered(proposal.call_id))

    def _read(self, messages: Sequence[BaseMessage]) -> Iterator[inputs.Message]:
        """Lazy, so that it runs under the run's lock: parallel calls all read the same messages."""
        yield from history.read(messages, self.tool, self._echoes, _end_of_known(messages))

    def _echoes(self, listed: str) -> bool:
        """LangChain's tools for structured output and to-do lists only repeat the model's words."""
        module = getattr(self.functions.get(listed), "__module__", None)
        return module == _TODO_MODULE or (listed in self.output_tools and module is None)


def _end_of_known(messages: Sequence[BaseMessage]) -> int:
    """The place of the model's latest message that this run has seen before."""
    if (here := position()) is None:
        return 0
    known = 0
    for place, message in enumerate(messages):
        if isinstance(message, AIMessage) and message.id:
            if history_of(here.run).noted(note := f"said:{here.name}:{message.id}"):
                known = place
            else:
                history_of(here.run).note(note, "1")
    return known


def _schema_of(tool: BaseTool) -> Schema | None:
    """A tool of an MCP server has a JSON schema, and one of the application a pydantic model."""
    model: Any = tool.args_schema
    if (fields := getattr(model, "model_fields", None)) is None:
        return read_schema(tool.args_schema, is_trusted=False)
    optional = {n: f for n, f in fields.items() if not (f.is_required() or f.default_factory)}
    defaults = {name: field.default for name, field in optional.items()}
    return Schema(defaults, frozenset(), True, _outline(model))


@functools.lru_cache(maxsize=1024)
def _outline(kind: Any, outer: tuple[object, ...] = ()) -> dict[str, Any]:
    """The members of a model, as a JSON schema. pydantic makes none for an injected argument."""
    if kind in outer:
        return {"additionalProperties": True}
    members = {
        name: {"anyOf": [_outline(each, (*outer, kind)) for each in _models_in(field.annotation)]}
        | ({} if field.is_required() or field.default_factory else {"default": field.default})
        for own, field in kind.model_fields.items()
        for name in (own, field.alias or own)
    }
    return {
        "properties": members,
        "additionalProperties": kind.model_config.get("extra") == "allow",
    }


def _models_in(annotation: object) -> list[object]:
    if get_origin(annotation) in (list, UnionType, Union):
        return [model for each in get_args(annotation) for model in _models_in(each)]
    return [annotation] if hasattr(annotation, "model_fields") else []
