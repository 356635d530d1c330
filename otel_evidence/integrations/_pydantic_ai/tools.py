"""Sees through pydantic-ai's renaming of tools, and its validation of their arguments."""

from typing import Any

from pydantic_ai import ModelRetry, RunContext, ToolDefinition
from pydantic_ai.output import OutputContext
from pydantic_ai.toolsets import PrefixedToolset, RenamedToolset, ToolsetTool
from pydantic_core import to_json, to_jsonable_python

from otel_evidence.contract import ids
from otel_evidence.contract.canonical import UnencodableError, canonical_json
from otel_evidence.integrations._agents.arguments import parsed
from otel_evidence.integrations._agents.proposal import Admission, Proposal
from otel_evidence.integrations._agents.setup import Setup
from otel_evidence.record.defaults import read_schema
from otel_evidence.record.tools import Arguments, Tool, checked, with_schema


class Validation:
    """Tells what validation made of a call's arguments from what hooks did to them afterwards."""

    def __init__(self, given: Arguments) -> None:
        self.given = given
        self._raw = given
        self._validated: dict[str, object] | None = None

    def saw_raw(self, arguments: object) -> None:
        self._raw = parsed(arguments)

    def saw_validated(self, arguments: Arguments) -> None:
        self._validated = {name: _snapshot(value) for name, value in arguments.items()}

    def as_sent(self, executed: Arguments) -> Arguments:
        """The arguments before defaults and coercion, with each later change laid over them."""
        if (before := self._validated) is None:
            return executed
        kept = {
            name: value
            for name, value in self._raw.items()
            if name in executed or name not in before
        }
        changed = {
            name: value for name, value in executed.items() if before.get(name) != _snapshot(value)
        }
        return kept | changed


def declaration(setup: Setup, listed: str, tool: ToolsetTool[Any] | None) -> Tool:
    if tool is None:
        return setup.tool(listed)
    inner: Any = tool
    while hasattr(inner, "source_tool"):
        inner = inner.source_tool
    name, toolset = inner.tool_def.name, inner.toolset
    while hasattr(toolset, "wrapped"):
        if isinstance(toolset, PrefixedToolset):
            name = name.removeprefix(f"{toolset.prefix}_")
        elif isinstance(toolset, RenamedToolset):
            name = toolset.name_map.get(name, name)
        toolset = toolset.wrapped
    functions = getattr(toolset, "tools", None)
    source = functions.get(name) if isinstance(functions, dict) else None
    function = getattr(source, "function", None)
    declared = setup.tool(listed, name, function=function, is_built_in=is_built_in(tool.tool_def))
    schema = inner.tool_def.parameters_json_schema
    return checked(with_schema(declared, read_schema(schema, is_trusted=function is not None)))


def learn_listed(setup: Setup, ctx: RunContext[Any]) -> None:
    """Checks each tool's declaration. Only the tools of an MCP server have annotations."""
    for listed, tool in ((ctx.tool_manager and ctx.tool_manager.tools) or {}).items():
        declared = declaration(setup, listed, tool)
        if "annotations" in ((shown := tool.tool_def).metadata or {}):
            setup.describe(declared, shown.description, shown.parameters_json_schema)


def is_built_in(definition: ToolDefinition) -> bool:
    """Whether it is the framework's own search for tools, or its loader of capabilities."""
    return definition.tool_kind in ("tool-search", "capability-load")


def validated(tool: ToolsetTool[Any], arguments: Arguments, ctx: RunContext[Any]) -> dict[str, Any]:
    """A policy's arguments, in the form that the tool takes."""
    found = tool.args_validator.validate_json(to_json(arguments), context=ctx.validation_context)
    return dict(found)


def output_name(context: OutputContext) -> str:
    call = context.tool_call
    return context.function_name or (call.tool_name if call else "output_function")


def of_output(setup: Setup, context: OutputContext, output: object) -> Proposal:
    call, name = context.tool_call, output_name(context)
    arguments = parsed(call.args) if call else {"": to_jsonable_python(output, fallback=repr)}
    return Proposal(setup, setup.tool(name), arguments, call.tool_call_id if call else ids.new_id())


def refused_output(proposal: Proposal, admission: Admission) -> ModelRetry:
    """An output function can be neither paused nor given other arguments."""
    if admission.refusal:
        return ModelRetry(admission.message)
    proposal.dismiss("cannot_modify")
    return ModelRetry("The call was not allowed with these arguments.")


def _snapshot(value: object) -> object:
    try:
        return canonical_json(value)
    except UnencodableError:
        return repr(value)
