"""Evidence for clients and servers of the official MCP SDK, 1.x and 2.x."""
# ruff: noqa: E402

from otel_evidence.integrations._libraries import require

_VERSION = require("mcp", extra="mcp", at_least="1.30", below="3")

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import mcp
from mcp.server import lowlevel

from otel_evidence.contract.errors import CallRefusedError, ConfigError
from otel_evidence.integrations._mcp import sessions, spans, wire
from otel_evidence.integrations._mcp.catalog import Catalog, Confirmations
from otel_evidence.integrations._mcp.client import ClientHook
from otel_evidence.integrations._mcp.server import PrincipalOf, ServerHook
from otel_evidence.integrations._options import Decide
from otel_evidence.sdk.recorder import Recorder
from otel_evidence.witness import FileWitness

__all__ = ["instrument_client", "instrument_server"]

_Client = TypeVar("_Client")
_Server = TypeVar("_Server")
_Learn = Callable[[str], Awaitable[None]]


def instrument_client(
    client: _Client,
    evidence: Recorder,
    *,
    decide: Decide | None = None,
    own_server: bool = False,
    prefixes: Sequence[str] = (),
    confirmations: Confirmations | None = None,
    witness: FileWitness | None = None,
) -> _Client:
    """Records the tool calls of an MCP client, and what comes back.

    It works over stdio, streamable HTTP and in memory. Arguments are digested as they are on the
    wire, after the client's own middleware. Once the client has listed the tools, the defaults in
    their schemas are bound too. JSON text counts as a list where the schema asks for one. If there
    is a `decide`, an enclosing receipt counts only for its own tool. Each call gets an
    `execute_tool` span, which ties the libraries' own spans to the action.

    The rounds of an `input_required` call are one action, and all but the last are `pending`. For a
    tool in `confirmations` with no receipt and no `decide`, the client records the `ask` itself,
    with the reason `elicitation_required` and the policy version `mcp-elicitation`. The answer's
    reason is `elicitation_approved` or `elicitation_rejected`.

    A tool's result has the origin `tool_output`, a resource `retrieved`, and a prompt template or a
    request for sampling `external`. Binary content, and results in notifications, count as unread.

    Args:
        client: A `Client` or a `ClientSession`, before or after it connects.
        evidence: The agent's `Recorder`.
        decide: A function from a `ToolRequest` to a `Decision`, or a `DecisionPoint`. It is asked
            about each call that has no receipt yet. A call that it withholds is not sent, and
            raises `CallRefusedError`. Outside a run, a call raises `ConfigError`.
        own_server: Send the receipt too, and trust the defaults in the server's schemas. A receipt
            names the principal, so other servers get ids alone.
        prefixes: What to leave out of tools' names, such as `["bank_"]` for a mounted server. Tools
            that differ only in such a prefix count as one operation.
        confirmations: The tools whose elicitation asks the user for approval. Each maps to the
            boolean field of its form that says yes, or to `None` if accepting does.
        witness: A `FileWitness`, which declares the server's tools by its preset, and reports what
            each call does to files.

    Returns:
        The same client.

    Raises:
        ConfigError: The client is of another library or is instrumented already, or an option has
            the wrong form.
    """
    hook = ClientHook(Catalog(evidence, prefixes, confirmations), decide, own_server, witness)
    if isinstance(client, mcp.ClientSession):
        sessions.attach_to_session(client, hook)
    elif isinstance(client, getattr(mcp, "Client", ())):
        sessions.attach_to_client(client, hook, caches_reads=True)
    else:
        raise _not_of_the_sdk(client, "Client or ClientSession")
    return client


def instrument_server(
    server: _Server,
    evidence: Recorder,
    *,
    principal: PrincipalOf | None = None,
    prefixes: Sequence[str] = (),
    confirmations: Confirmations | None = None,
) -> _Server:
    """Records the tool calls that an MCP server executes, and gives witnesses their token.

    Call it after adding your middleware, so that it records what reaches the tool.

    A function with `Recorder.tool` then only declares. An enforcing server refuses with a tool
    error that names the rule, and the validator still reports the host's call. It lets a tool in
    `confirmations` in under `ask`, so that the tool can ask.

    Args:
        server: An `MCPServer`, SDK 1's `FastMCP`, or a low-level `Server`.
        evidence: The server's own `Recorder`.
        principal: A function from the caller's `AccessToken` to a principal or `None`. The default
            is the token's subject, unless that is absent or is its client's id.
        prefixes, confirmations: The same as its clients were given.

    Returns:
        The same server.

    Raises:
        ConfigError: The server is of another library or is instrumented already, or an option has
            the wrong form. Under SDK 1, also if it has no `call_tool` handler yet.
    """
    core = getattr(server, "_lowlevel_server", None) or getattr(server, "_mcp_server", server)
    if not isinstance(core, lowlevel.Server) or _is_of_fastmcp(server):
        raise _not_of_the_sdk(server, "server")
    attach = _add_middleware if _VERSION >= (2,) else _wrap_handler
    catalog = Catalog(evidence, prefixes, confirmations)

    async def learn_schema(name: str) -> None:
        # A low-level server applies no defaults itself.
        for tool in await server.list_tools() if core is not server else ():  # type: ignore[attr-defined]
            if tool.name == name:
                catalog.learn(name, wire.as_json(tool).get("inputSchema"), is_trusted=True)

    attach(core, catalog, principal, learn_schema)
    return server


def _add_middleware(
    server: Any, catalog: Catalog, principal: PrincipalOf | None, learn_schema: _Learn
) -> None:
    hook = ServerHook(server, catalog, principal)

    async def middleware(context: Any, call_next: Any) -> Any:
        params = wire.as_json(context.params)
        if context.method.startswith("tasks/"):
            result = await call_next(context)
            hook.follow_task(context.method, params, wire.as_json(result))
            return result
        if context.method == "tools/list":
            catalog.learn_listing(wire.as_json(result := await call_next(context)), is_trusted=True)
            return result
        if context.method != "tools/call" or not isinstance(params.get("name"), str):
            return await call_next(context)
        await learn_schema(params["name"])
        try:
            with hook.serve(params, context) as call:
                result = await call_next(context)
                sent = wire.as_json(result)
                hook.returned(call, wire.status_of(sent), wire.task_id_of(sent))
                return result
        except CallRefusedError as refusal:
            return _refused(refusal)

    server.middleware.append(middleware)


def _wrap_handler(
    server: Any, catalog: Catalog, principal: PrincipalOf | None, learn_schema: _Learn
) -> None:
    """SDK 1 has no middleware."""
    types: Any = mcp.types
    if (handler := server.request_handlers.get(types.CallToolRequest)) is None:
        raise ConfigError(
            "instrument the server after its `@server.call_tool()` handler is defined"
        )
    hook = ServerHook(server, catalog, principal)

    async def hooked(request: Any) -> Any:
        params = wire.as_json(request.params)
        listed = params["name"]
        await learn_schema(listed)
        try:
            with (
                spans.tool_span(listed, catalog.tool(listed).name, wire.meta_of(params)),
                hook.serve(params, server.request_context) as call,
            ):
                result = await handler(request)
                failed = getattr(getattr(result, "root", result), "isError", False)
                call.status = call.status or ("error" if failed else "ok")
                return result
        except CallRefusedError as refusal:
            return types.ServerResult(_refused(refusal))

    server.request_handlers[types.CallToolRequest] = hooked


def _refused(refusal: CallRefusedError) -> Any:
    content = [{"type": "text", "text": str(refusal)}]
    return mcp.types.CallToolResult.model_validate({"content": content, "isError": True})


def _is_of_fastmcp(thing: object) -> bool:
    return any(base.__module__.startswith("fastmcp.") for base in type(thing).__mro__)


def _not_of_the_sdk(thing: object, expected: str) -> ConfigError:
    if _is_of_fastmcp(thing):
        return ConfigError("for FastMCP, import this from otel_evidence.integrations.fastmcp")
    return ConfigError(f"expected a {expected} of the MCP SDK, not a {type(thing).__name__}")
