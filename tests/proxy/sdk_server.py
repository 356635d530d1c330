"""A server of the official SDK's that uses much of the protocol. With a port, it serves HTTP."""

import asyncio
import sys
from pathlib import Path
from typing import Annotated

from mcp.server import MCPServer
from mcp.server.elicitation import ElicitationResult
from mcp.server.mcpserver import Context, Elicit, Resolve
from pydantic import BaseModel, Field

server = MCPServer("notes", log_level="CRITICAL")
cancelled = asyncio.Event()


class Colour(BaseModel):
    colour: str


@server.tool()
def write_file(
    path: str, content: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Content"})]
) -> str:
    Path(path).write_text(content)
    return f"wrote {content}"


@server.tool()
async def count(context: Context) -> list[int]:
    for step in (1, 2, 3):
        await context.report_progress(step, 3)
    return [1, 2, 3]


@server.tool()
def choose(
    answer: Annotated[ElicitationResult[Colour], Resolve(lambda: Elicit("Which?", Colour))],
) -> str:
    return answer.data.colour


@server.tool()
def fail() -> str:
    raise ValueError("no")


@server.tool()
def repeat(text: str) -> str:
    return text


@server.tool()
async def hang(context: Context) -> str:
    try:
        await context.report_progress(0, 1)
        await asyncio.Event().wait()
    finally:
        cancelled.set()


@server.tool()
async def await_cancellation() -> str:
    await cancelled.wait()
    cancelled.clear()
    return "cancelled"


@server.resource("note://first")
def first() -> str:
    return "é"


@server.prompt()
def greet(name: str) -> str:
    return f"Greet {name}"


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
