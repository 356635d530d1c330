"""The HTTP headers in which a request repeats parts of its body, from 2026-07-28 on."""

import base64
from collections.abc import Iterator, Mapping

from otel_evidence.integrations._mcp.wire import Json
from otel_evidence.proxy.messages import PROTOCOL_KEY, Message, object_at

SESSION, PROTOCOL, PARAMETER = "mcp-session-id", "mcp-protocol-version", "mcp-param-"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}


def routing(request: Message) -> dict[str, str]:
    method = str(request.method)
    name = request.params.get(
        "taskId" if method.startswith("tasks/") else _NAMED_BY.get(method, "")
    )
    found = {PROTOCOL: request.meta[PROTOCOL_KEY], "mcp-method": method, "mcp-name": name}
    return {header: _encoded(value) for header, value in found.items() if isinstance(value, str)}


def parameters(request: Message, schemas: Mapping[str, Json]) -> dict[str, str]:
    """For the arguments that the tool's schema marks with `x-mcp-header`."""
    if request.method != "tools/call":
        return {}
    schema = schemas.get(str(request.params.get("name")), {})
    return dict(_marked(schema, request.params.get("arguments")))


def _marked(schema: Json, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(name := schema.get("x-mcp-header"), str) and isinstance(value, str | int | float):
        text = str(value).lower() if isinstance(value, bool) else str(value)
        yield PARAMETER + name.lower(), _encoded(text)
    for member, inner in object_at(value).items():
        if inner_schema := object_at(schema, "properties", member):
            yield from _marked(inner_schema, inner)


def _encoded(text: str) -> str:
    looks_encoded = text.startswith("=?base64?") and text.endswith("?=")
    if text.isascii() and text.isprintable() and text == text.strip() and not looks_encoded:
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="
