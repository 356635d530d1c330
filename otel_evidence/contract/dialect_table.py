"""Generated from semconv/ by `make generate`. Do not edit."""

# fmt: off
# ruff: noqa: E501
from typing import Final, NamedTuple


class Dialect(NamedTuple):
    """A span is in it if `marker` has one of the `values`. The rest are names of attributes."""

    marker: str
    values: tuple[str, ...]
    tool: tuple[str, ...]
    call_id: tuple[str, ...]
    arguments: tuple[str, ...]
    result: tuple[str, ...]


DIALECTS: Final = (
    Dialect('gen_ai.operation.name', ('execute_tool',), ('gen_ai.tool.name', 'tool.name'), ('gen_ai.tool.call.id', 'tool.id', 'tool_call.id'), ('gen_ai.tool.call.arguments', 'tool_arguments'), ('gen_ai.tool.call.result', 'tool_response')),
    Dialect('mcp.method.name', ('tools/call',), ('gen_ai.tool.name', 'tool.name'), ('gen_ai.tool.call.id', 'tool.id', 'tool_call.id'), ('gen_ai.tool.call.arguments',), ('gen_ai.tool.call.result',)),
    Dialect('openinference.span.kind', ('TOOL', 'tool'), ('gen_ai.tool.name', 'tool.name'), ('gen_ai.tool.call.id', 'tool.id', 'tool_call.id'), ('gen_ai.tool.call.arguments', 'input.value'), ('gen_ai.tool.call.result', 'output.value')),
    Dialect('ai.operationId', ('ai.toolCall',), ('gen_ai.tool.name', 'tool.name', 'ai.toolCall.name'), ('gen_ai.tool.call.id', 'tool.id', 'tool_call.id', 'ai.toolCall.id'), ('gen_ai.tool.call.arguments', 'ai.toolCall.args'), ('gen_ai.tool.call.result', 'ai.toolCall.result')),
    Dialect('traceloop.span.kind', ('tool',), ('gen_ai.tool.name', 'tool.name', 'traceloop.entity.name'), ('gen_ai.tool.call.id', 'tool.id', 'tool_call.id', 'traceloop.association.properties.lc_tool_call_id'), ('gen_ai.tool.call.arguments',), ('gen_ai.tool.call.result', 'traceloop.entity.output')),
    Dialect('langfuse.observation.type', ('tool',), ('gen_ai.tool.name', 'tool.name'), ('gen_ai.tool.call.id', 'tool.id', 'tool_call.id'), ('gen_ai.tool.call.arguments',), ('gen_ai.tool.call.result', 'langfuse.observation.output')),
    Dialect('langsmith.span.kind', ('tool',), ('gen_ai.tool.name', 'tool.name', 'langsmith.trace.name'), ('gen_ai.tool.call.id', 'tool.id', 'tool_call.id'), ('gen_ai.tool.call.arguments',), ('gen_ai.tool.call.result', 'gen_ai.completion')),
    Dialect('mlflow.spanType', ('"TOOL"', 'TOOL'), ('gen_ai.tool.name', 'tool.name'), ('gen_ai.tool.call.id', 'tool.id', 'tool_call.id'), ('gen_ai.tool.call.arguments',), ('gen_ai.tool.call.result', 'mlflow.spanOutputs')),
    Dialect('logfire.msg_template', ('Function: {name}',), ('gen_ai.tool.name', 'tool.name', 'name'), ('gen_ai.tool.call.id', 'tool.id', 'tool_call.id'), ('gen_ai.tool.call.arguments',), ('gen_ai.tool.call.result', 'output')),
    Dialect('span.type', ('agentic.tool.invocation',), ('gen_ai.tool.name', 'tool.name', 'entity.1.name'), ('gen_ai.tool.call.id', 'tool.id', 'tool_call.id'), ('gen_ai.tool.call.arguments',), ('gen_ai.tool.call.result',)),
    Dialect('span.type', ('tool', 'claude_code.tool'), ('gen_ai.tool.name', 'tool.name', 'tool_name'), ('gen_ai.tool.call.id', 'tool.id', 'tool_call.id', 'tool_use_id'), ('gen_ai.tool.call.arguments',), ('gen_ai.tool.call.result',)),
)
NOT_TOOLS: Final = ('(merged tools)',)
PAUSES: Final = ('GraphInterrupt', 'ApprovalRequired', 'CallDeferred')
ERROR_TYPES: Final = ('error.type', 'pydantic_ai.tool.deferral.name', 'pydantic_ai.tool.failure_stage')
