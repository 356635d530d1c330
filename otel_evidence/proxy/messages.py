"""Reads JSON-RPC messages, and edits one member of one without respelling the others.

It uses `json`, which like most servers takes lone surrogates and integers of any length.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from otel_evidence.integrations._mcp.wire import Json

PROTOCOL_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
PARSE_ERROR, INTERNAL_ERROR = -32700, -32603

_DECODER = json.JSONDecoder(strict=False)
_quoted = json.encoder.encode_basestring_ascii
_BETWEEN_ITEMS = re.compile(r"[ \t\r\n,]*")
_MEMBER_NAME = re.compile(r'\s*[{,]\s*("(?:[^"\\]++|\\.)*+")\s*:\s*')
_CALL = re.compile(rb"tools\\?/call")


class Message(NamedTuple):
    text: str
    # Empty if the text is no JSON object.
    body: Json

    @property
    def method(self) -> object:
        return self.body.get("method")

    @property
    def params(self) -> Json:
        return object_at(self.body, "params")

    @property
    def arguments(self) -> Json:
        return object_at(self.body, "params", "arguments")

    @property
    def meta(self) -> Json:
        return object_at(self.body, "params", "_meta")

    @property
    def key(self) -> str:
        return key_of(self.body.get("id"))

    @property
    def is_request(self) -> bool:
        return "method" in self.body and "id" in self.body

    @property
    def is_response(self) -> bool:
        return "result" in self.body or "error" in self.body

    @property
    def has_rounds(self) -> bool:
        """From the protocol of 2026-07-28 on, each request says which protocol it speaks."""
        return PROTOCOL_KEY in self.meta


class Packet(NamedTuple):
    """One line, body or event: a message, or a batch of them."""

    messages: list[Message]
    is_batch: bool = False


def read(raw: bytes) -> Packet | None:
    """None if it is not JSON."""
    text = raw.decode(errors="surrogateescape")
    try:
        value = _DECODER.decode(text)
        if isinstance(value, list):
            return Packet([Message(each, object_at(item)) for each, item in _items(text)], True)
    except (ValueError, RecursionError):
        return None
    return Packet([Message(text, object_at(value))])


def may_hold_a_call(raw: bytes) -> bool:
    """For bytes that cannot be read here, and that a more lenient server might run."""
    return _CALL.search(raw.replace(b"\0", b"")) is not None


def packed(texts: list[str], is_batch: bool = False) -> bytes:
    text = f"[{','.join(texts)}]" if is_batch else texts[0]
    return text.encode(errors="surrogateescape")


def object_at(value: object, *path: str) -> Json:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def key_of(request_id: object) -> str:
    """A server may write the id 7.0 back as 7."""
    is_whole = isinstance(request_id, float) and request_id.is_integer()
    return repr(request_id).removesuffix(".0") if is_whole else repr(request_id)


def with_params(text: str, params: Json, meta: Mapping[str, str]) -> str:
    """The request with these members set. A member of `params` that is None is removed."""
    message = _members(text)
    members = _members(message.get("params", ""))
    for name, value in params.items():
        if value is None:
            members.pop(name, None)
        else:
            members[name] = json.dumps(value)
    added = {name: _quoted(value) for name, value in meta.items()}
    members["_meta"] = _object(_members(members.get("_meta", "")) | added)
    return _object(message | {"params": _object(members)})


def compose(**members: object) -> str:
    return json.dumps({"jsonrpc": "2.0", **members})


def failure(request_id: object, code: int, cause: str) -> str:
    return compose(id=request_id, error={"code": code, "message": f"otel-evidence: {cause}"})


def tool_error(request: Message, cause: str) -> str:
    """A result, so that the model reads why its call was not made."""
    result = {"content": [{"type": "text", "text": cause}], "isError": True}
    complete = {"resultType": "complete"} if request.has_rounds else {}
    return compose(id=request.body.get("id"), result=result | complete)


def _items(text: str) -> Iterator[tuple[str, Any]]:
    """The items of a valid array, each with its text."""
    position = text.index("[") + 1
    while (gap := _BETWEEN_ITEMS.match(text, position)) and text[gap.end()] != "]":
        value, position = _DECODER.raw_decode(text, gap.end())
        yield text[gap.end() : position], value


def _members(text: str) -> dict[str, str]:
    """The text of each member of a valid object. Any other value has none."""
    members, position = {}, 0
    while found := _MEMBER_NAME.match(text, position):
        name = _DECODER.decode(found[1]) if "\\" in found[1] else found[1][1:-1]
        position = _DECODER.raw_decode(text, found.end())[1]
        members[name] = text[found.end() : position]
    return members


def _object(members: Mapping[str, str]) -> str:
    return "{" + ",".join([f"{_quoted(name)}:{text}" for name, text in members.items()]) + "}"
