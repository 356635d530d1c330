"""Keeps an MCP server's client instrumented when the SDK replaces its session.

It does so when it reconnects, and when it retries a call on a session of its own.
"""

from typing import Any

from otel_evidence.integrations._mcp.marks import HOOK
from otel_evidence.integrations._mcp.sessions import attach_to_session


def follow(server: Any) -> None:
    session = getattr(server, "session", None)
    if hasattr(session, HOOK):
        if not hasattr(server, HOOK) and hasattr(server, "_call_tool_with_session"):
            _wrap_calls(server)
        setattr(server, HOOK, getattr(session, HOOK))


def _wrap_calls(server: Any) -> None:
    call_tool = server._call_tool_with_session  # noqa: SLF001

    async def hooked(session: Any, *args: Any, **options: Any) -> Any:
        if not hasattr(session, HOOK):
            attach_to_session(session, getattr(server, HOOK))
        return await call_tool(session, *args, **options)

    server._call_tool_with_session = hooked  # noqa: SLF001
