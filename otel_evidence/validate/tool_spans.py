"""Foreign tool spans: what frameworks emit for a tool call, whether or not it has evidence."""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from otel_evidence.contract import names
from otel_evidence.contract.dialects import Outcome, is_tool_call, read_call
from otel_evidence.contract.span import Span


class ToolSpan(NamedTuple):
    trace_id: str
    span_id: str
    parent_span_id: str
    tool: str
    # These three are empty where the span has none.
    call_id: str
    action_id: str
    run_id: str
    service: str
    time: int
    # The name under which a mounted FastMCP server runs the tool.
    delegate: str = ""
    end: int = 0
    outcome: Outcome = ""


def matters(attributes: Mapping[str, Any]) -> bool:
    """Whether a span with these attributes can change a verdict. Others need only be counted."""
    return names.STAGE in attributes or is_tool_call(attributes)


def parse_tool_span(span: Span) -> ToolSpan | None:
    call = read_call(span.attributes, span.name)
    if call is None:
        return None

    def text(name: str) -> str:
        value = span.attributes.get(name)
        return value if isinstance(value, str) else ""

    return ToolSpan(
        span.trace_id,
        span.span_id or _stand_in_id(f"{call.tool}\n{call.call_id}\n{span.start_ns}"),
        span.parent_span_id,
        call.tool,
        call.call_id,
        action_id=text(names.ACTION_ID),
        run_id=text(names.RUN_ID),
        service=span.service,
        time=span.start_ns // 1000,
        delegate=text("fastmcp.delegate.original_name"),
        end=span.end_ns // 1000,
        outcome=call.outcome,
    )


def _stand_in_id(description: str) -> str:
    """Without one, all calls that have no span id would be one action."""
    return hashlib.sha256(description.encode(errors="replace")).hexdigest()[:16]
