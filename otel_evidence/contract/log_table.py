"""Generated from semconv/ by `make generate`. Do not edit."""

# fmt: off
# ruff: noqa: E501
from typing import Final, NamedTuple


class AgentLog(NamedTuple):
    """A row of semconv/decision_logs.yaml."""

    name: str
    decided: str
    ended: str
    session: str
    call_id: str
    tool: str
    outcome: str
    source: str
    success: str
    allow: tuple[str, ...]
    deny: tuple[str, ...]
    ask: tuple[str, ...]
    sessionless_tools: tuple[str, ...]
    traces_refusals: bool
    fails_refusals: bool
    named_by_service: bool


AGENT_LOGS: Final = {
    'claude-code': AgentLog('claude-code', 'claude_code.tool_decision', 'claude_code.tool_result', 'session.id', 'tool_use_id', 'tool_name', 'decision', 'source', 'success', ('accept',), ('reject',), (), ('mcp_tool', 'mcp__*'), True, False, False),
    'codex': AgentLog('codex', 'codex.tool_decision', 'codex.tool_result', 'conversation.id', 'call_id', 'tool_name', 'decision', 'source', 'success', ('approved*',), ('denied*', 'abort', 'timed_out'), (), (), False, True, False),
    'gen-ai': AgentLog('gen-ai', 'gen_ai.tool.call.decision', '', 'gen_ai.conversation.id', 'gen_ai.tool.call.id', 'gen_ai.tool.name', 'gen_ai.tool.call.decision.outcome', '', '', ('allow',), ('deny',), ('require_approval',), (), False, False, True),
}
EXCUSED: Final = ('evidence.key.id', 'evidence.arguments.digest', 'evidence.principal', 'evidence.policy.version', 'evidence.writes.max', 'evidence.decision.expires')
