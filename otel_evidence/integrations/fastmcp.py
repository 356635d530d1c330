"""Evidence for FastMCP's clients and servers, 3.x and 4.x."""
# ruff: noqa: E402

from otel_evidence.integrations._libraries import require, require_members

_VERSION = require("fastmcp-slim", extra="fastmcp", at_least="3.4", below="5")

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

import fastmcp
from fastmcp.exceptions import ToolError
from fastmcp.server.middleware import Middleware

from otel_evidence.contract import names
from otel_evidence.contract.errors import CallRefusedError, ConfigError
from otel_evidence.integrations._mcp import searching, sessions, spans, wire
from otel_evidence.integrations._mcp.catalog import Catalog, Confirmations
from otel_evidence.integrations._mcp.client import ClientHook
from otel_evidence.integrations._mcp.server import PrincipalOf, ServerHook
from otel_evidence.integrations._options import Decide
from otel_evidence.record.call import CallCore, Status
from otel_evidence.record.core import core
from otel_evidence.sdk.recorder import Recorder
from otel_evidence.witness import FileWitness

__all__ = ["instrument_client", "instrument_server"]

_Client = TypeVar("_Client", bound=fastmcp.Client[Any])
_Server = TypeVar("_Server", bound=fastmcp.FastMCP[Any])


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
    """Records the tool calls of a FastMCP client, and what comes back.

    Args:
        client: A `fastmcp.Client`, before or after it connects.
        evidence: The agent's `Recorder`.
        decide, own_server, prefixes, confirmations, witness: As for `mcp.instrument_client`.

    Returns:
        The same client.

    Raises:
        ConfigError: The client is of another library or is instrumented already, or an option has
            the wrong form.
    """
    _expect(client, fastmcp.Client)
    hook = ClientHook(Catalog(evidence, prefixes, confirmations), decide, own_server, witness)
    sessions.attach_to_client(client, hook, caches_reads=False)
    return client


def instrument_server(
    server: _Server,
    evidence: Recorder,
    *,
    principal: PrincipalOf | None = None,
    prefixes: Sequence[str] = (),
    confirmations: Confirmations | None = None,
) -> _Server:
    """Records the tool calls that a FastMCP server executes, those of mounted servers too.

    When one tool calls another through the server, the second is an action of its own. A FastMCP
    proxy passes the token on, but not the receipt, unless its own client is instrumented with
    `own_server`.

    Args:
        server: A `fastmcp.FastMCP`, after your own middleware has been added.
        evidence: The server's own `Recorder`.
        principal, prefixes, confirmations: As for `mcp.instrument_server`.

    Returns:
        The same server.

    Raises:
        ConfigError: The server is of another library or is instrumented already, or an option has
            the wrong form.
        MissingDependencyError: This release of FastMCP lacks a hook that recording needs.
    """
    _expect(server, fastmcp.FastMCP)
    mounted = "fastmcp.server.providers.fastmcp_provider:FastMCPProviderTool"
    require_members(mounted, "_original_name", "_server")
    hook = ServerHook(server, Catalog(evidence, prefixes, confirmations), principal)
    server.add_middleware(_Recording(hook))
    return server


class _Request(NamedTuple):
    """The request being served, and the names under which mounted servers will yet see it."""

    identity: tuple[object, object]
    inner_names: Sequence[str]
    # The tool that passes the call on to the first of them, if it is a search transform's.
    proxy: str = ""


_request: ContextVar[_Request | None] = ContextVar("otel_evidence_fastmcp", default=None)


class _Recording(Middleware):
    def __init__(self, hook: ServerHook) -> None:
        self._hook = hook

    async def on_call_tool(self, context: Any, call_next: Any) -> Any:
        name, outer = context.message.name, _request.get()
        request = context.fastmcp_context.request_context
        identity = (request.session, request.request_id) if request else (None, None)
        is_nested = outer is not None and outer.identity == identity
        if outer and is_nested and name in outer.inner_names:
            rest = outer.inner_names[outer.inner_names.index(name) + 1 :]
            link = spans.passing_on(outer.proxy, name) if outer.proxy else nullcontext()
            with _serving(_Request(identity, rest)), link:
                return await call_next(context)
        server, catalog = context.fastmcp_context.fastmcp, self._hook.catalog
        inner_names = await _look_up(server, name, catalog)
        sent = {"name": name, "arguments": context.message.arguments}
        served = _Request(identity, inner_names)
        if behind := searching.behind(sent):
            names_behind = [behind["name"], *await _look_up(server, behind["name"], catalog)]
            tool = catalog.tool(behind["name"], names_behind)
            meta = wire.as_json(request.meta) if request and not is_nested else {}
            is_decided = searching.as_decided({**sent, "_meta": meta})["name"] != name
            # A decision about `call_tool` binds the inner call too, which is enough for a read.
            if is_decided or not (tool.writes or tool.capabilities):
                served = _Request(identity, names_behind, name)
        with ExitStack() as stack:
            stack.enter_context(_serving(served))
            try:
                if request and not is_nested:
                    call = self._from_client(stack, context.message, request, inner_names)
                else:
                    call = self._from_application(stack, context.message, inner_names)
            except CallRefusedError as refusal:
                raise ToolError(str(refusal)) from None
            result = await call_next(context)
            self._hook.returned(call, _status_of(result), getattr(result, "task_id", ""))
            return result

    async def on_list_tools(self, context: Any, call_next: Any) -> Any:
        tools = await call_next(context)
        listed = [{"name": tool.name, "inputSchema": tool.parameters} for tool in tools]
        self._hook.catalog.learn_listing({"tools": listed}, is_trusted=True)
        return tools

    async def on_message(self, context: Any, call_next: Any) -> Any:
        result = await call_next(context)
        if str(context.method).startswith("tasks/"):
            params = wire.as_json(context.message)
            self._hook.follow_task(context.method, params, wire.as_json(result))
        return result

    def _from_client(
        self, stack: ExitStack, message: Any, request: Any, inner_names: Sequence[str]
    ) -> CallCore:
        params = {
            "name": message.name,
            "arguments": message.arguments,
            "inputResponses": getattr(message, "input_responses", None),
            "_meta": dict(wire.as_json(request.meta)),
        }
        if _VERSION < (4,):  # whose own span starts only after the middleware
            operation = self._hook.catalog.tool(message.name).name
            stack.enter_context(spans.tool_span(message.name, operation, wire.meta_of(params)))
        spans.name_tool(message.name)
        call = stack.enter_context(self._hook.serve(params, request, inner_names))
        stack.enter_context(_ready_to_forward(request.meta, call))
        return call

    def _from_application(
        self, stack: ExitStack, message: Any, inner_names: Sequence[str]
    ) -> CallCore:
        """One tool calls another, or there is no client: the request's context is not for it."""
        catalog = self._hook.catalog
        tool = catalog.tool(message.name, inner_names)
        stack.enter_context(spans.tool_span(message.name, tool.name))
        call = core(catalog.evidence.call(tool, message.arguments or {}))
        call.other_names = (message.name, *inner_names)
        spans.name_action(call.event)
        return stack.enter_context(call)


async def _look_up(server: Any, name: str, catalog: Catalog) -> list[str]:
    """Learns a tool's schema. Gives the names of a mounted or transformed one, outermost first."""
    found: list[str] = []
    with suppress(Exception):  # the call itself will meet the same error, and report it
        tool = await server.get_tool(name)
        if tool is not None:
            catalog.learn(name, tool.parameters, is_trusted=True)
        while tool is not None:
            if original := getattr(tool, "_original_name", None):
                found.append(original)
                tool = await tool._server.get_tool(original)  # noqa: SLF001
            elif tool := getattr(tool, "parent_tool", None):
                found.append(tool.name)
    return found


@contextmanager
def _serving(request: _Request) -> Iterator[None]:
    before = _request.set(request)
    try:
        yield
    finally:
        _request.reset(before)


@contextmanager
def _ready_to_forward(meta: Any, call: CallCore) -> Iterator[None]:
    """A proxy forwards `_meta`. The server behind it is our next hop, and may be a stranger."""
    entries = getattr(meta, "model_extra", meta)
    if not isinstance(entries, dict):
        entries = {}
    ours = (names.MCP_META_KEY, names.MCP_RECEIPT_META_KEY)
    received = {name: entries.pop(name) for name in ours if name in entries}
    entries[names.MCP_META_KEY] = call.token
    try:
        yield
    finally:  # an outer middleware may try the request again
        entries.pop(names.MCP_META_KEY, None)
        entries.update(received)


def _status_of(result: object) -> Status:
    if hasattr(result, "input_required"):
        return "pending"
    return "error" if getattr(result, "is_error", False) else "ok"


def _expect(thing: object, kind: type) -> None:
    if not isinstance(thing, kind):
        raise ConfigError(
            f"expected a fastmcp.{kind.__name__}, not a {type(thing).__name__}; "
            "for the official SDK, import this from otel_evidence.integrations.mcp"
        )
