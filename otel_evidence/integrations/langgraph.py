"""Evidence for LangGraph graphs and LangChain agents."""
# ruff: noqa: E402

from otel_evidence.integrations._libraries import require, require_members

require("langgraph", extra="langgraph", at_least="1.3.2", below="2")
require("langchain", extra="langgraph", at_least="1.7", below="2")

import functools
import inspect
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import BaseMessage
from langgraph.prebuilt import ToolNode

from otel_evidence.contract.errors import ConfigError
from otel_evidence.integrations._agents.setup import Setup
from otel_evidence.integrations._agents.steps import adrive, drive
from otel_evidence.integrations._langgraph import history
from otel_evidence.integrations._langgraph.graph import Graph, ReadAnswer
from otel_evidence.integrations._langgraph.middleware import (
    EvidenceApprovals,
    EvidenceCalls,
    Middleware,
    record_reviews,
)
from otel_evidence.integrations._langgraph.reviews import reviewing
from otel_evidence.integrations._langgraph.streams import follow_generators
from otel_evidence.integrations._langgraph.tool_node import TOOL_NODE_MEMBERS, record_tool_node
from otel_evidence.integrations._options import Decide
from otel_evidence.sdk.recorder import Recorder

__all__ = ["GraphEvidence"]

_Node = TypeVar("_Node", bound=Callable[..., Any])


class GraphEvidence:
    """Records a graph's inputs, approvals and tool calls.

    It records both modes of `HumanInTheLoopMiddleware`. For `interrupt_before`, call `Run.decide`
    yourself. If `decide` asks or defers, the graph interrupts with `{"type": "tool_approval"}` and
    the call's `tool_call_id`, `name` and `args`.

    LangChain's own tools for to-do lists, file search and tool search count as read-only.
    Structured output and the to-do list only repeat the model's words, and are not recorded as
    prompts. A system message that is put before a message of the model's, which the run has seen,
    is `external`.

    Args:
        evidence: The agent's `Recorder`.
        policy_version: Your name for the current version of the graph's approval settings.
        decide: A function from a `ToolRequest` to a `Decision`, or a `DecisionPoint`. It is asked
            about each call before it runs, and may be `async`.
        needs_approval: Tools that get no receipt without a person's answer. A `review_node` asks
            about their calls, either all at once or one by one in order.
        read_answer: A function that turns your own answers to `interrupt` into a form below.
        prefixes: What to leave out of tools' names, such as `["bank_"]` for an MCP server's.

    These answers to `interrupt` are understood. After any other the call has no receipt, unless its
    tool only reads and has no capabilities.

    - `True`, `"approve"`, `"approved"`, `"accept"`, `"yes"` and `"y"` approve.
    - `False`, `"reject"`, `"rejected"`, `"deny"`, `"denied"`, `"no"`, `"n"`, `"respond"`,
      `"response"` and `"ignore"` deny.
    - A dictionary may have one of those under `type`, `action`, `decision` or `approved`.
    - `{"type": "edit", "args": {...}}`, or LangChain's `edited_action`, approves those arguments,
      which must be complete.
    - A list, or `{"decisions": [...]}`, has one answer for each reviewed call.

    Raises:
        ConfigError: An argument has the wrong form.
        MissingDependencyError: This release of LangGraph or LangChain lacks a hook that recording
            needs.
    """

    def __init__(
        self,
        evidence: Recorder,
        *,
        policy_version: str,
        decide: Decide | None = None,
        needs_approval: Sequence[str] = (),
        read_answer: ReadAnswer | None = None,
        prefixes: Sequence[str] = (),
    ) -> None:
        require_members("langchain.agents.middleware:HumanInTheLoopMiddleware", "_should_interrupt")
        require_members("langgraph.prebuilt:ToolNode", *TOOL_NODE_MEMBERS)
        follow_generators()
        setup = Setup(evidence, policy_version, decide)
        self._graph = Graph(setup, needs_approval, prefixes, read_answer)

    def middleware(self, *others: Middleware) -> list[Middleware]:
        """Returns the whole `middleware` for `create_agent`.

        Args:
            others: All of the agent's own middleware, in its order.
        """
        graph = self._graph.for_one_agent()
        recorded = [
            record_reviews(graph, each) if isinstance(each, HumanInTheLoopMiddleware) else each
            for each in others
        ]
        reviewers = [each for each in recorded if isinstance(each, HumanInTheLoopMiddleware)]
        return [EvidenceApprovals(graph), *recorded, EvidenceCalls(graph, reviewers)]

    def tool_node(self, node: ToolNode) -> ToolNode:
        """Returns a copy of `node` that records its calls, and each `interrupt` in them.

        That includes an `interrupt` in the node's own `wrap_tool_call`.

        Raises:
            ConfigError: It is no `ToolNode`.
        """
        if not isinstance(node, ToolNode):
            raise ConfigError(f"expected a ToolNode, not a {type(node).__name__}")
        return record_tool_node(self._graph, node)

    def review_node(self, function: _Node, *, messages_key: str = "messages") -> _Node:
        """Wraps a node that calls `interrupt` about the latest calls to `needs_approval` tools.

        Args:
            function: The node, plain or `async`.
            messages_key: Where the graph's state keeps its messages.

        Returns:
            The node to add to the graph.

        Raises:
            ConfigError: `needs_approval` names no tool.
        """
        graph = self._graph
        if not graph.needs_approval:
            raise ConfigError("name the tools that the node asks about in `needs_approval`")

        def review(messages: list[BaseMessage]) -> AbstractContextManager[None]:
            return reviewing(graph, messages, lambda c: graph.is_named_for_approval(c["name"]))

        def node(state: Any, *args: Any, **kwargs: Any) -> Any:
            messages = history.messages_in(state, messages_key)
            drive(graph.label(messages))
            with review(messages):
                return function(state, *args, **kwargs)

        async def async_node(state: Any, *args: Any, **kwargs: Any) -> Any:
            messages = history.messages_in(state, messages_key)
            await adrive(graph.label(messages))
            with review(messages):
                return await function(state, *args, **kwargs)

        wrapper: Any = async_node if inspect.iscoroutinefunction(function) else node
        return cast(_Node, functools.update_wrapper(wrapper, function))
