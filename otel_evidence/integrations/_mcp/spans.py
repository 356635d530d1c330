"""Ties the spans that MCP libraries make for a tool call to the call's action.

They start where no hook of ours runs. But a validator counts a span and its parent of the same
tool as one attempt, so one span that names the action covers the chain that it is in.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from otel_evidence.contract import names
from otel_evidence.integrations._mcp.wire import Json
from otel_evidence.record.values import Attributes

_tracer = trace.get_tracer("otel_evidence")
# Not the application's propagator: its baggage is not ours to send to a third party.
_propagator = TraceContextTextMapPropagator()
# The event of the call that the open span is for. It has its status by the time the span ends.
_named: ContextVar[Attributes | None] = ContextVar("otel_evidence_mcp_call", default=None)


@contextmanager
def tool_span(listed: str, operation: str, meta: Json | None = None) -> Iterator[None]:
    """An ordinary span of the application's, under the `traceparent` in `meta` if there is one."""
    header = (meta or {}).get("traceparent")
    parent = _propagator.extract({"traceparent": header}) if isinstance(header, str) else None
    before = _named.set(None)
    try:
        if listed == operation:
            with _span(listed, parent):
                yield
        else:
            # The libraries' spans, above and below, have the listed name. These link it to ours.
            with _span(listed, parent, operation), _span(operation, None, listed):
                yield
    finally:
        _named.reset(before)


def passing_on(listed: str, inner: str) -> AbstractContextManager[None]:
    """Makes the span of a tool that another only passes its call on to a part of that call."""
    return _span(listed, None, inner)


@contextmanager
def _span(tool: str, parent: Context | None, childs_tool: str | None = None) -> Iterator[None]:
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool}
    if childs_tool:
        attributes["fastmcp.delegate.original_name"] = childs_tool
    with _tracer.start_as_current_span(
        f"execute_tool {tool}",
        context=parent,
        attributes=attributes,
        record_exception=False,  # a message may quote content
        set_status_on_exception=False,
    ) as span:
        try:
            yield
        except Exception as error:
            _fail(span, type(error).__qualname__)
            raise
        if (_named.get() or {}).get(names.TOOL_STATUS) == "error":
            # MCP's conventions give this type to a result with `isError`.
            _fail(span, "tool_error")


def _fail(span: trace.Span, error_type: str) -> None:
    span.set_attribute("error.type", error_type)
    span.set_status(trace.StatusCode.ERROR)


def name_action(event: Attributes) -> None:
    _named.set(event)
    trace.get_current_span().set_attributes(
        {name: event[name] for name in (names.ACTION_ID, names.RUN_ID)}
    )


def name_tool(listed: str) -> None:
    """FastMCP leaves the tool's name off its span when the call becomes a task."""
    span = trace.get_current_span()
    if getattr(span, "name", None) == "tools/call":
        span.set_attribute("gen_ai.tool.name", listed)


def trace_context() -> dict[str, str]:
    entries: dict[str, str] = {}
    _propagator.inject(entries)
    return entries
