"""Evidence for pydantic-ai agents."""
# ruff: noqa: E402

from otel_evidence.integrations._libraries import require, require_members

require("pydantic-ai-slim", extra="pydantic-ai", at_least="2.82", below="3")

import copy
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Self

from pydantic_ai import (
    ApprovalRequired,
    CallDeferred,
    CallToolsNode,
    DeferredToolRequests,
    RunContext,
    ToolApproved,
    ToolDenied,
    ToolReturn,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import SkipToolExecution, SkipToolValidation
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from otel_evidence.contract.errors import ConfigError
from otel_evidence.integrations._agents import inputs
from otel_evidence.integrations._agents.arguments import parsed
from otel_evidence.integrations._agents.execution import Execution, previewing, record_step
from otel_evidence.integrations._agents.proposal import Proposal, Reply, pauses
from otel_evidence.integrations._agents.setup import Setup
from otel_evidence.integrations._agents.steps import adrive
from otel_evidence.integrations._answers import who_answered
from otel_evidence.integrations._options import Decide
from otel_evidence.integrations._pydantic_ai import history, tools
from otel_evidence.integrations._pydantic_ai.tools import Validation
from otel_evidence.record.tools import Arguments
from otel_evidence.sdk.recorder import Recorder

__all__ = ["EvidenceCapability"]


class EvidenceCapability(AbstractCapability[Any]):
    """Records an agent's inputs, approvals and tool calls. Give one to each agent and sub-agent.

    It records `requires_approval`, `ApprovalRequired`, `override_args`, handlers of deferred calls,
    and pydantic-ai's own `answered_by`. `search_tools` and `load_capability` are read-only actions,
    which `decide` is not asked about.

    These prompts are `external`: a user or system part that is enqueued or that a history processor
    adds, the instructions of a capability below `operator` authority, and a `ModelRetry` about a
    text output. In a history that is given to a new run, a prompt that directly follows a tool's
    result counts as the tool's.

    Args:
        evidence: The agent's `Recorder`.
        policy_version: Your name for the current version of the agent's approval settings.
        decide: A function from a `ToolRequest` to a `Decision`, or a `DecisionPoint`. It is asked
            about each call just before it runs, and may be `async`.

    Raises:
        ConfigError: An argument has the wrong form. A run raises it if its agent has two of these.
        MissingDependencyError: This release of pydantic-ai lacks a hook that recording needs.
    """

    def __init__(
        self, evidence: Recorder, *, policy_version: str, decide: Decide | None = None
    ) -> None:
        require_members("pydantic_ai:RunContext", "_answered_by")
        require_members("pydantic_ai.capabilities:AbstractCapability", "_effective_authority")
        require_members("pydantic_ai.tool_manager:_ValidationDeferral", "deferral")
        self._setup = Setup(evidence, policy_version, decide)
        self._begin_run()

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        fresh = copy.copy(self)
        fresh._begin_run()  # noqa: SLF001
        return fresh

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        # Other capabilities' hooks can still change a call inside `wrap_tool_execute`.
        return _RecordedToolset(toolset, self._call_tool)

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Any) -> Any:
        if sum(isinstance(each, EvidenceCapability) for each in ctx.capabilities.values()) > 1:
            raise ConfigError("this agent has more than one EvidenceCapability")
        self._reader.start(ctx)
        result = await handler()
        if isinstance(result.output, DeferredToolRequests):
            for call in result.output.approvals:
                self._shown(ctx, call).ask()
        await self._label(ctx, result.all_messages())
        return result

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        if isinstance(node, CallToolsNode):
            await self._label(ctx, ctx.messages)
            for call in node.model_response.tool_calls:
                call_id = call.tool_call_id
                result = (node.tool_call_results or {}).get(call_id)
                person = (node.tool_call_answered_by or {}).get(call_id) or who_answered(call_id)
                if isinstance(result, ToolDenied):
                    self._shown(ctx, call).answer(Reply(approves=False), person)
                elif isinstance(result, ToolApproved):
                    self._approvals[call_id] = (result, person)
        return node

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: Any, handler: Any
    ) -> Any:
        for call_id in history.denied_calls(ctx.messages):
            if seen := self._unapproved.get(call_id):  # a handler answered within the run
                seen.answer(Reply(approves=False), None)
        self._begin_turn()
        response = await handler(request_context)
        for call in response.tool_calls:
            self._shown(ctx, call).begin()
        return response

    async def before_model_request(self, ctx: RunContext[Any], request_context: Any) -> Any:
        tools.learn_listed(self._setup, ctx)
        instructions = history.of_instructions(ctx, request_context.model_request_parameters)
        rewritten = self._reader.before_request(ctx, request_context.messages)
        await self._label(ctx, request_context.messages, [*instructions, *rewritten])
        return request_context

    async def wrap_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        self._validations[call.tool_call_id] = Validation(parsed(call.args))
        if not ctx.tool_call_approved:
            self._unapproved[call.tool_call_id] = self._shown(ctx, call)
        try:
            return await handler(args)
        except Exception as error:
            if not (hasattr(error, "deferral") or isinstance(error, SkipToolValidation)):
                self._shown(ctx, call).dismiss("invalid_arguments")
            raise

    async def before_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: Any, args: Any
    ) -> Any:
        self._validations[call.tool_call_id].saw_raw(args)
        return args

    async def after_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: Any, args: Any
    ) -> Any:
        self._validations[call.tool_call_id].saw_validated(args)
        return args

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        try:
            return await handler(args)
        except SkipToolExecution:
            if call.tool_call_id not in self._reached:
                self._reached.add(call.tool_call_id)
                self._shown(ctx, call).dismiss("skipped_by_hook")
            raise
        finally:
            # The framework's own toolsets wrap ours, and answer such a call themselves.
            if tools.is_built_in(tool_def) and call.tool_call_id not in self._reached:
                record_step(self._setup, call.tool_name, parsed(call.args), call.tool_call_id)

    async def wrap_output_process(
        self, ctx: RunContext[Any], *, output_context: Any, output: Any, handler: Any
    ) -> Any:
        """An output function is the application's code, called with the model's arguments."""
        if not output_context.has_function:
            return await handler(output)
        if ctx.partial_output:
            with previewing(self._setup, tools.output_name(output_context)):
                return await handler(output)
        proposal = tools.of_output(self._setup, output_context, output)
        if (call := output_context.tool_call) and call.tool_name != proposal.tool.name:
            record_step(self._setup, call.tool_name, {})
        admission = await adrive(proposal.admit())
        if admission.refusal or admission.arguments is not proposal.arguments:
            raise tools.refused_output(proposal, admission)
        with Execution(proposal, admission):
            return await handler(output)

    async def _call_tool(
        self,
        toolset: AbstractToolset[Any],
        name: str,
        args: dict[str, Any],
        ctx: RunContext[Any],
        tool: ToolsetTool[Any],
    ) -> Any:
        call_id = ctx.tool_call_id or ""
        self._reached.add(call_id)
        validation = self._validations.get(call_id) or Validation(args)
        declared = tools.declaration(self._setup, name, tool)
        proposal = Proposal(self._setup, declared, validation.as_sent(args), call_id)
        if ctx.tool_call_approved:
            self._take_approval(ctx, proposal, validation.given)
        needs_approval = ctx.tool_call_approved or tool.tool_def.kind == "unapproved"
        admission = await adrive(proposal.admit(needs_approval=needs_approval))
        if pauses(admission.refusal):
            raise ApprovalRequired
        if admission.refusal:
            self._unapproved.pop(call_id, None)
            return ToolDenied(admission.message)
        try:
            with Execution(proposal, admission) as execution:
                if admission.arguments is not proposal.arguments:
                    args = tools.validated(tool, admission.arguments, ctx)
                try:
                    result = await toolset.call_tool(name, args, ctx, tool)
                except (ApprovalRequired, CallDeferred):
                    execution.status = "pending"
                    raise
        except (ApprovalRequired, CallDeferred):
            proposal.pause()
            raise
        except Exception:
            await adrive(proposal.report(None, failed=True))
            raise
        value = result.return_value if isinstance(result, ToolReturn) else result
        await adrive(proposal.report(value, failed=execution.status != "ok"))
        return result

    def _take_approval(self, ctx: RunContext[Any], proposal: Proposal, given: Arguments) -> None:
        call_id = proposal.call_id
        if shown := self._unapproved.pop(call_id, None):  # a handler answered within the run
            shown.ask()
            edit = None if given == shown.arguments else given
            person = ctx._answered_by  # noqa: SLF001
        else:
            approval, person = self._approvals.get(call_id, (ToolApproved(), None))
            edit = approval.override_args
        proposal.answer(Reply(approves=True, arguments=edit), person)

    def _shown(self, ctx: RunContext[Any], call: ToolCallPart) -> Proposal:
        """The call as the model made it, which is how an approver sees it."""
        if seen := self._unapproved.get(call.tool_call_id):
            return seen
        listed = (ctx.tool_manager.tools or {}) if ctx.tool_manager else {}
        declared = tools.declaration(self._setup, call.tool_name, listed.get(call.tool_name))
        return Proposal(self._setup, declared, parsed(call.args), call.tool_call_id)

    async def _label(self, ctx: RunContext[Any], messages: Any, first: Any = ()) -> None:
        agent = (ctx.agent and ctx.agent.name) or "agent"
        await adrive(inputs.label(self._setup, agent, [*first, *self._reader.read(ctx, messages)]))

    def _begin_run(self) -> None:
        self._reader = history.Reader(self._setup)
        self._begin_turn()

    def _begin_turn(self) -> None:
        """These go by call id, and last for one response of the model's."""
        self._reached: set[str] = set()
        self._unapproved: dict[str, Proposal] = {}
        self._approvals: dict[str, tuple[ToolApproved, str | None]] = {}
        self._validations: dict[str, Validation] = {}


@dataclass
class _RecordedToolset(WrapperToolset[Any]):
    record_call: Callable[..., Awaitable[Any]]

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        return await self.record_call(self.wrapped, name, tool_args, ctx, tool)
