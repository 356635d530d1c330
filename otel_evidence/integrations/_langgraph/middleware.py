"""The hooks, as middleware. A `ToolNode` takes the same ones as its wrappers."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
from langchain_core.messages import ToolCall, ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest

from otel_evidence.integrations._agents.steps import Steps, adrive, drive
from otel_evidence.integrations._langgraph import history
from otel_evidence.integrations._langgraph.calls import GraphCall, current_call, note_failure
from otel_evidence.integrations._langgraph.graph import Graph
from otel_evidence.integrations._langgraph.reviews import reviewing

Middleware = AgentMiddleware[Any, Any, Any]

# By call id, the calls of a `ToolNode` that runs several of them as one task.
batch: ContextVar[dict[str | None, GraphCall] | None] = ContextVar("batch", default=None)


class EvidenceApprovals(Middleware):
    """Outermost, where it sees every interrupt of a call."""

    def __init__(self, graph: Graph, messages_key: str = "messages", batched: bool = False) -> None:
        self._graph = graph
        self._messages_key = messages_key
        self._batched = batched

    def wrap_tool_call(self, request: ToolCallRequest, handler: Any) -> Any:
        call = drive(self._begin(request))
        if isinstance(asked := call.after_policy(request), ToolMessage):
            return asked
        try:
            with call.watched(asked):
                return handler(asked)
        finally:
            self._end(call)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Any) -> Any:
        call = await adrive(self._begin(request))
        if isinstance(asked := call.after_policy(request), ToolMessage):
            return asked
        try:
            with call.watched(asked):
                return await handler(asked)
        finally:
            self._end(call)

    def _begin(self, request: ToolCallRequest) -> Steps[GraphCall]:
        if self._batched and (call := (batch.get() or {}).get(request.tool_call["id"])):
            return call
        messages = history.messages_in(request.state, self._messages_key)
        self._graph.learn([request.tool])
        yield from self._graph.label(messages)
        call = GraphCall(self._graph, request.tool_call, messages, self._messages_key)
        # Middleware may list a tool for the model, and supply it only further in.
        if self._graph.has_listed(request.tool_call["name"]) or call.proposal.noted("policy"):
            yield from call.ask_if_policy_does()
        return call

    def _end(self, call: GraphCall) -> None:
        if call.interruption and not self._batched:
            call.expect_answer()


class EvidenceCalls(Middleware):
    """Innermost, where it sees what the model is really shown and what a tool is really given."""

    def __init__(self, graph: Graph, reviewers: Sequence[HumanInTheLoopMiddleware] = ()) -> None:
        self._graph = graph
        self._reviewers = reviewers

    def wrap_model_call(self, request: Any, handler: Any) -> Any:
        drive(self._label_request(request))
        response = handler(request)
        drive(self._graph.label(response.result))
        return response

    async def awrap_model_call(self, request: Any, handler: Any) -> Any:
        await adrive(self._label_request(request))
        response = await handler(request)
        await adrive(self._graph.label(response.result))
        return response

    def wrap_tool_call(self, request: ToolCallRequest, handler: Any) -> Any:
        if request.tool is None:
            return handler(request)
        call = current_call.get()
        admitted = drive(call.admit(request, self._needs_approval(request)))
        if isinstance(admitted, ToolMessage):
            return admitted
        request, admission = admitted
        execution = result = None
        try:
            with call.executing(admission) as execution:
                result = handler(request)
                note_failure(result, execution)
        finally:
            drive(call.report(result, execution))
        return result

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Any) -> Any:
        if request.tool is None:
            return await handler(request)
        call = current_call.get()
        admitted = await adrive(call.admit(request, self._needs_approval(request)))
        if isinstance(admitted, ToolMessage):
            return admitted
        request, admission = admitted
        execution = result = None
        try:
            with call.executing(admission) as execution:
                result = await handler(request)
                note_failure(result, execution)
        finally:
            await adrive(call.report(result, execution))
        return result

    def _label_request(self, request: Any) -> Steps[None]:
        self._graph.learn(request.tools)
        self._graph.learn_output(request.response_format)
        if request.system_message:
            yield from self._graph.label([request.system_message])
        yield from self._graph.label(request.messages)

    def _needs_approval(self, request: ToolCallRequest) -> bool:
        name = request.tool_call["name"]
        settings = [r.interrupt_on[name] for r in self._reviewers if name in r.interrupt_on]
        return self._graph.is_named_for_approval(name) or any(
            (when := setting.get("when")) is None or when(request) for setting in settings
        )


def record_reviews(graph: Graph, reviewer: HumanInTheLoopMiddleware) -> HumanInTheLoopMiddleware:
    """A copy of the middleware that records its batched reviews, under the same node name."""
    base: Any = type(reviewer)

    def review(state: Any, runtime: Any) -> AbstractContextManager[None]:
        def is_reviewed(call: ToolCall) -> bool:
            setting = reviewer.interrupt_on.get(call["name"])
            return setting is not None and reviewer._should_interrupt(call, setting, state, runtime)  # noqa: SLF001

        return reviewing(graph, history.messages_in(state), is_reviewed, is_standard=True)

    # LangChain finds a middleware's hooks on its class. Its `aafter_model` calls `after_model`.
    def after_model(self: Any, state: Any, runtime: Any) -> Any:
        with review(state, runtime):
            return base.after_model(self, state, runtime)

    recorded: HumanInTheLoopMiddleware = object.__new__(
        type(base.__name__, (base,), {"after_model": after_model})
    )
    vars(recorded).update(vars(reviewer))
    return recorded
