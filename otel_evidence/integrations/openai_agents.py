"""Evidence for agents of the OpenAI Agents SDK."""
# ruff: noqa: E402

from otel_evidence.integrations._libraries import require, require_members

require("openai-agents", extra="openai-agents", at_least="0.28", below="1")

from typing import Any, TypeVar

from agents import Agent, FunctionTool, RunContextWrapper

from otel_evidence.contract.errors import ConfigError
from otel_evidence.integrations._agents.setup import Setup
from otel_evidence.integrations._openai_agents import servers, tools
from otel_evidence.integrations._openai_agents.hooks import EvidenceHooks
from otel_evidence.integrations._options import Decide
from otel_evidence.sdk.recorder import Recorder

__all__ = ["instrument_agent"]

_Agent = TypeVar("_Agent", bound=Agent[Any])


def instrument_agent(
    agent: _Agent, evidence: Recorder, *, policy_version: str, decide: Decide | None = None
) -> _Agent:
    """Records the inputs, approvals and tool calls of an agent.

    It records `needs_approval`, an MCP server's `require_approval`, and rejections by tool input
    guardrails. The SDK's approvers cannot edit a call. A handoff is a read-only action named
    `handoff`, and keeps the depth. An instrumented MCP session is carried over to its server's
    later sessions.

    Args:
        agent: The `Agent`. Its clones are covered too, and so are the agents that it hands off to
            or has as tools, unless they were instrumented first.
        evidence: The agent's `Recorder`.
        policy_version: Your name for the current version of the agents' approval settings.
        decide: A function from a `ToolRequest` to a `Decision`, or a `DecisionPoint`. It is asked
            about each call before it runs, and may be `async`.

    Returns:
        The same agent.

    Raises:
        ConfigError: It is no `Agent` or is instrumented already, an argument has the wrong form, or
            a declaration names a parameter that its tool lacks.
        MissingDependencyError: This release of the SDK lacks a hook that recording needs.
    """
    if not isinstance(agent, Agent):
        raise ConfigError(f"expected an Agent, not a {type(agent).__name__}")
    if _is_instrumented(agent):
        raise ConfigError(f"agent {agent.name!r} is instrumented already")
    require_members("agents:FunctionTool", "_agent_instance", "_is_agent_tool", "_mcp_tool_binding")
    require_members("agents:Handoff", "_agent_ref")
    require_members("agents.tool:_FailureHandlingFunctionToolInvoker", "_on_handled_error")
    require_members("agents.mcp:MCPServerStreamableHttp", "_call_tool_with_session")
    _instrument(Setup(evidence, policy_version, decide), agent)
    return agent


def _instrument(setup: Setup, agent: Agent[Any]) -> None:
    if _is_instrumented(agent):
        return
    base = type(agent)
    for tool in agent.tools:
        if isinstance(tool, FunctionTool):
            tools.declaration(setup, tool)

    # The only place that has the tools of MCP servers too. On the class, so that clones keep it.
    async def get_all_tools(self: Agent[Any], run_context: RunContextWrapper[Any]) -> list[Any]:
        hooks = _attach(setup, self)
        listed = await base.get_all_tools(self, run_context)
        functions = [tool for tool in listed if isinstance(tool, FunctionTool)]
        hooks.declared |= {tool.name: tools.declaration(setup, tool) for tool in functions}
        return tools.recorded(setup, listed, run_context)

    members = {"get_all_tools": get_all_tools, "_evidence": setup, "__module__": base.__module__}
    agent.__class__ = type(base.__name__, (base,), members)
    _attach(setup, agent)


def _attach(setup: Setup, agent: Agent[Any]) -> EvidenceHooks:
    """Runs in every turn, since an application may set hooks, handoffs and tools at any time."""
    if not isinstance(hooks := agent.hooks, EvidenceHooks):
        agent.hooks = hooks = EvidenceHooks(setup, hooks, lambda other: _instrument(setup, other))
    for server in agent.mcp_servers:
        servers.follow(server)
    reached = [getattr(tool, "_agent_instance", None) for tool in agent.tools]
    for handoff in agent.handoffs:
        reference = getattr(handoff, "_agent_ref", None)
        reached.append(reference() if reference else handoff)
    for other in reached:
        if isinstance(other, Agent):
            _instrument(setup, other)
    return hooks


def _is_instrumented(agent: Agent[Any]) -> bool:
    return hasattr(agent, "_evidence")
