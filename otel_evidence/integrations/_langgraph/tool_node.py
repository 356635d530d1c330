"""Puts the hooks around a `ToolNode`'s own wrappers."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolNode

from otel_evidence.integrations._agents.steps import Steps, adrive, drive
from otel_evidence.integrations._langgraph import history
from otel_evidence.integrations._langgraph.calls import GraphCall
from otel_evidence.integrations._langgraph.graph import Graph
from otel_evidence.integrations._langgraph.middleware import EvidenceApprovals, EvidenceCalls, batch

Calls = dict[str | None, GraphCall]

TOOL_NODE_MEMBERS = (
    *("_messages_key", "_extract_state", "_parse_input"),
    *("_func", "_afunc", "_wrap_tool_call", "_awrap_tool_call"),
)


def record_tool_node(graph: Graph, original: ToolNode) -> ToolNode:
    node = copy.copy(original)
    graph.learn(node.tools_by_name.values())
    key = node._messages_key  # noqa: SLF001
    _add_wrappers(graph, node, key)

    def prepare(state: Any, config: Any) -> Steps[Calls]:
        """A policy's questions come first, since an interrupt runs the whole node again."""
        messages = history.messages_in(node._extract_state(state, config), key)  # noqa: SLF001
        yield from graph.label(messages)
        calls = {}
        for call in node._parse_input(state)[0]:  # noqa: SLF001
            calls[call["id"]] = GraphCall(graph, call, messages, key)
            if call["name"] in node.tools_by_name:
                yield from calls[call["id"]].ask_if_policy_does()
        return calls

    def func(state: Any, config: Any, runtime: Any) -> Any:
        with _as_one_task(drive(prepare(state, config))):
            return node._func(state, config, runtime)  # noqa: SLF001

    async def afunc(state: Any, config: Any, runtime: Any) -> Any:
        with _as_one_task(await adrive(prepare(state, config))):
            return await node._afunc(state, config, runtime)  # noqa: SLF001

    # Another copy, since LangGraph never finishes compiling a node whose function refers to it.
    recorded = copy.copy(node)
    recorded.func, recorded.afunc = func, afunc
    return recorded


def _add_wrappers(graph: Graph, node: ToolNode, messages_key: str) -> None:
    outer = EvidenceApprovals(graph, messages_key, batched=True)
    inner = EvidenceCalls(graph)
    own: Any = node._wrap_tool_call or _call_through  # noqa: SLF001
    own_async: Any = node._awrap_tool_call or _call_through  # noqa: SLF001

    def wrap(request: Any, execute: Any) -> Any:
        def recorded(request: Any) -> Any:
            return inner.wrap_tool_call(request, execute)

        return outer.wrap_tool_call(request, lambda request: own(request, recorded))

    async def awrap(request: Any, execute: Any) -> Any:
        def recorded(request: Any) -> Any:
            return inner.awrap_tool_call(request, execute)

        return await outer.awrap_tool_call(request, lambda request: own_async(request, recorded))

    # A node that has only a synchronous wrapper uses it for asynchronous runs too.
    if own_async is not _call_through or own is _call_through:
        node._awrap_tool_call = awrap  # noqa: SLF001
    node._wrap_tool_call = wrap  # noqa: SLF001


def _call_through(request: Any, execute: Any) -> Any:
    return execute(request)


@contextmanager
def _as_one_task(calls: Calls) -> Iterator[None]:
    """Of the calls that interrupt together only one is shown, and any may take the answer."""
    token = batch.set(calls)
    try:
        yield
    except GraphInterrupt as shown:
        for call in calls.values():
            if call.interruption is shown:
                call.expect_answer()
        raise
    finally:
        batch.reset(token)
