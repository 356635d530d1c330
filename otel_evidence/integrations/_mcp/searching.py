"""Sees the tool behind `call_tool`, through which FastMCP's search transforms run all others."""

from collections.abc import Mapping

from otel_evidence.integrations._mcp import wire
from otel_evidence.integrations._mcp.wire import Json, Send

_PROXY = "call_tool"
_DECIDED_BEHIND = "otel-evidence/decided-behind"


def behind(params: Json) -> Json | None:
    """The request as it would be if it named the inner tool. None for any other request."""
    given = wire.as_json(params.get("arguments"))
    name, arguments = given.get("name"), given.get("arguments")
    if params.get("name") != _PROXY or given.keys() - {"name", "arguments"}:
        return None
    if not (isinstance(name, str) and isinstance(arguments, Mapping | None)):
        return None
    return {**params, "name": name, "arguments": arguments or {}}


async def send_through(send: Send, inner: Json) -> Json:
    arguments = {"name": inner["name"], "arguments": inner["arguments"]}
    outer = {**inner, "name": _PROXY, "arguments": arguments}
    return await send(wire.with_meta(outer, {_DECIDED_BEHIND: "true"}))


def as_decided(params: Json) -> Json:
    """The request that a server records: the one that its client decided on."""
    return (_DECIDED_BEHIND in wire.meta_of(params) and behind(params)) or params
