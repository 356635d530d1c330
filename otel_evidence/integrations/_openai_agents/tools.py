"""Makes, for one turn, a copy of a function tool that records its approvals and its calls."""

import copy
import dataclasses
import inspect
import json
from typing import Any

from agents import FunctionTool, ToolInputGuardrail, ToolOutputText
from agents._tool_identity import get_function_tool_lookup_key_for_tool as lookup_key
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval, parse_function_tool_arguments
from pydantic_core import to_json

from otel_evidence.contract import ids
from otel_evidence.integrations._agents import spans
from otel_evidence.integrations._agents.arguments import parsed
from otel_evidence.integrations._agents.execution import Execution
from otel_evidence.integrations._agents.proposal import Proposal, Reply, pauses
from otel_evidence.integrations._agents.setup import Setup
from otel_evidence.integrations._agents.steps import adrive
from otel_evidence.integrations._answers import who_answered
from otel_evidence.integrations._openai_agents.context import Call, Context, approval_status, watch
from otel_evidence.record.core import core
from otel_evidence.record.defaults import read_schema
from otel_evidence.record.tools import Arguments, Tool, checked, with_schema


def declaration(setup: Setup, tool: FunctionTool) -> Tool:
    binding = tool._mcp_tool_binding  # noqa: SLF001
    on_server = binding[1] if binding else tool.name
    function = getattr(tool, "__wrapped__", None)
    is_built_in = tool._is_agent_tool  # noqa: SLF001
    declared = setup.tool(tool.name, on_server, function=function, is_built_in=is_built_in)
    if binding:
        setup.describe(declared, tool.description, tool.params_json_schema)
    schema = read_schema(tool.params_json_schema, is_trusted=not binding)
    return checked(with_schema(declared, schema))


def recorded(setup: Setup, listed: list[Any], context: Context) -> list[Any]:
    hooks = {id(tool): _Hooks(setup, tool) for tool in listed if isinstance(tool, FunctionTool)}
    watch(context, {lookup_key(each.tool): each for each in hooks.values()})
    return [hooks[id(tool)].hooked_copy() if id(tool) in hooks else tool for tool in listed]


class _Hooks:
    def __init__(self, setup: Setup, tool: FunctionTool) -> None:
        self._setup = setup
        self.tool = tool
        self._declared = declaration(setup, tool)
        # By call id, the calls that were found to need no approval.
        self._cleared: dict[str, Proposal] = {}
        # By call id, the calls that the SDK does not pass to `needs_approval`.
        self._settled: dict[str, Proposal] = {}
        self._is_gated = bool(setup.point) or tool.needs_approval is not False

    def hooked_copy(self) -> FunctionTool:
        copied = copy.copy(self.tool)
        copied.on_invoke_tool = self.invoke
        if self._is_gated:
            copied.needs_approval = self.needs_approval
        if guardrails := self.tool.tool_input_guardrails:
            copied.tool_input_guardrails = list(map(self.guardrail, guardrails))
        return copied

    async def needs_approval(
        self, context: Context, arguments: dict[str, Any], call_id: str
    ) -> bool:
        proposal = self._proposal(parsed(arguments), call_id)
        return await self._ask_or_clear(context, proposal, json.dumps(arguments))

    async def proposed(self, context: Context, agent: Any, call: Call) -> None:
        text, call_id = call["arguments"], call["call_id"]
        is_unreadable = self._is_gated and parse_function_tool_arguments(text) is None
        if is_unreadable and approval_status(context, agent, call) is None:
            self._settled[call_id] = proposal = self._proposal(parsed(text), call_id)
            await self._ask_or_clear(context, proposal, text)

    def looked_up(self, call: Call, status: bool | None) -> bool | None:
        call_id = call["call_id"]
        if status is False and call_id not in self._settled:
            proposal = self._proposal(parsed(call["arguments"]), call_id)
            if proposal.standing.by == "nobody":
                self._settled[call_id] = proposal
                proposal.dismiss("always_rejected")
        if not (settled := self._settled.get(call_id)):
            return status
        if receipt := settled.standing.receipt:
            spans.name_action(self._declared, core(receipt).event)
        # Or the SDK would ask a person only because we gave the tool a `needs_approval`.
        return True if status is None and call_id in self._cleared else status

    def guardrail(self, guardrail: ToolInputGuardrail[Any]) -> ToolInputGuardrail[Any]:
        async def check(data: Any) -> Any:
            output = await guardrail.run(data)
            if output.behavior["type"] != "allow":
                arguments = parsed(data.context.tool_arguments)
                self._proposal(arguments, data.context.tool_call_id).dismiss("guardrail")
            return output

        return dataclasses.replace(guardrail, guardrail_function=check, name=guardrail.get_name())

    async def invoke(self, context: ToolContext[Any], text: str) -> Any:
        arguments, call_id = parsed(text), context.tool_call_id
        cleared = self._cleared.pop(call_id, None)
        is_cleared = cleared is not None and cleared.arguments == arguments
        proposal = cleared if cleared and is_cleared else self._proposal(arguments, call_id)
        is_standing_order = (
            not is_cleared and self._is_gated and self._take_approval(context, proposal)
        )
        admission = await adrive(
            proposal.admit(
                needs_approval=self.tool.needs_approval is not False
                and not (is_cleared or is_standing_order),
                always_approved=is_standing_order,
            )
        )
        if admission.refusal:
            return admission.message
        if admission.arguments is not proposal.arguments:
            text = context.tool_arguments = to_json(admission.arguments).decode()
        execution = result = None
        try:
            with Execution(proposal, admission) as execution:
                result = await self._run(context, text, execution)
        finally:
            await adrive(_report(proposal, result, execution))
        return result

    async def _ask_or_clear(self, context: Context, proposal: Proposal, text: str) -> bool:
        """Returns True if the call has to be put to a person."""
        # The SDK's own evaluation, which asks whenever validation would change the arguments.
        own = await evaluate_function_tool_approval(self.tool, context, text, proposal.call_id)
        verdict = await adrive(proposal.consult())
        is_denied = getattr(verdict, "outcome", None) == "deny"
        if not is_denied and (own.outcome != "invoke" or pauses(verdict)):
            proposal.ask(verdict)
            return True
        self._cleared[proposal.call_id] = proposal
        return False

    def _take_approval(self, context: ToolContext[Any], proposal: Proposal) -> bool:
        """Returns True if what lets the call run is `always_approve`, said of an earlier call."""
        call = context.tool_call and context.tool_call.model_dump(exclude_none=True)
        if not (call and approval_status(context, context.agent, call)):
            return False
        is_unasked = proposal.standing.by in ("nobody", "ruled")
        if is_unasked and context.is_tool_approved(self.tool.qualified_name, ids.new_id()):
            return True
        proposal.answer(Reply(approves=True), who_answered(proposal.call_id))
        return False

    async def _run(self, context: ToolContext[Any], text: str, execution: Execution) -> Any:
        invoke: Any = copy.copy(self.tool).on_invoke_tool
        if handle := getattr(invoke, "_on_handled_error", None):
            # The SDK turns a tool's exception into an ordinary result.
            def on_error(*details: object) -> None:
                execution.status = "error"
                handle(*details)

            invoke._on_handled_error = on_error  # noqa: SLF001
        returned = invoke(context, text)
        result = await returned if inspect.isawaitable(returned) else returned
        if context.tool_call and self.tool._is_agent_tool:  # noqa: SLF001
            scope = get_agent_tool_state_scope(context)
            nested = peek_agent_tool_run_result(context.tool_call, scope_id=scope)
            if getattr(nested, "interruptions", None):
                execution.status = "pending"
        return result

    def _proposal(self, arguments: Arguments, call_id: str) -> Proposal:
        return Proposal(self._setup, self._declared, arguments, call_id)


def _report(proposal: Proposal, result: object, execution: Execution | None) -> Any:
    if execution and execution.status == "pending":
        proposal.pause()
    elif execution:
        content = result.text if isinstance(result, ToolOutputText) else result
        yield from proposal.report(content, failed=execution.status != "ok")
