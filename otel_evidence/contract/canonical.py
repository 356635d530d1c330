"""Canonical JSON: RFC 8785, extended to the values that it lacks (see docs/contract.md).

A value that has a usual JSON form gets that form, so it encodes alike on both sides of a transport.
One that has none gets a token that is not JSON, so it can collide with nothing.
"""

import base64
import dataclasses
import datetime
import decimal
import enum
import ipaddress
import json
import math
import os
import re
import uuid
from collections.abc import Mapping, Set
from typing import Any

import orjson
import rfc8785

_ALWAYS_PLAIN = frozenset({str, int, bool, type(None)})
_SURROGATE = re.compile("[\ud800-\udfff]")
_WRITTEN_AS_TEXT = (
    *(uuid.UUID, decimal.Decimal, ipaddress.IPv4Address, ipaddress.IPv6Address),
    *(ipaddress.IPv4Network, ipaddress.IPv6Network),
)


class UnencodableError(TypeError):
    """A value has no canonical form. The message names its type, never the value."""


def canonical_json(value: object) -> bytes:
    try:
        if type(value) in _ALWAYS_PLAIN or _is_plain(value):
            try:
                return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
            except orjson.JSONEncodeError:
                pass  # an integer past 64 bits, a lone surrogate, or deep nesting
        return _encode(value)
    except RecursionError:
        raise UnencodableError("a value contains itself, or is nested too deeply") from None


def _is_plain(value: Any) -> bool:
    """Whether orjson, which is some 30 times faster, writes this value just as RFC 8785 does."""
    kind = type(value)
    if kind is dict:
        try:
            if not "".join(value).isascii():
                return False
        except TypeError:
            return False
        value = value.values()
    elif kind is float:
        return 1e-5 <= abs(value) < 1e15 and not value.is_integer()
    elif kind is not list and kind is not tuple:
        return kind in _ALWAYS_PLAIN
    return _ALWAYS_PLAIN.issuperset(map(type, value)) or all(map(_is_plain, value))


def _encode(value: object) -> bytes:
    match value:
        case None | bool():
            return orjson.dumps(value)
        case enum.Enum():
            return _encode(value.value)
        case str():
            return _encode_text(value)
        case int():
            return format(decimal.Decimal(value), "f").encode()  # str() caps its digits
        case float():
            return rfc8785.dumps(value) if math.isfinite(value) else json.dumps(value).encode()
        case Mapping():
            return _encode_object(value)
        case list() | tuple():
            return b"[%b]" % b",".join(map(_encode, value))
        case Set():
            return b"[%b]" % b",".join(sorted(map(_encode, value)))
        case bytes() | bytearray() | memoryview():
            return b'b"%b"' % base64.b64encode(value)
    return _encode(json_form(value))


def _encode_text(text: str) -> bytes:
    try:
        return orjson.dumps(text)
    except orjson.JSONEncodeError:
        # A JSON transport joins surrogates that form a pair, and escapes the others.
        joined = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        quoted = json.dumps(joined, ensure_ascii=False)
        return _SURROGATE.sub(lambda found: f"\\u{ord(found[0]):04x}", quoted).encode()


def _encode_object(mapping: Mapping[Any, Any]) -> bytes:
    members = []
    for key, value in mapping.items():
        name = key if type(key) is str else member_name(key)
        order = name.encode("utf-16-be", "surrogatepass")
        members.append((order, b"%b:%b" % (_encode_text(name), _encode(value))))
    return b"{%b}" % b",".join(member for _, member in sorted(members))


def member_name(key: object) -> str:
    encoded = _encode(key).decode()
    return str(json.loads(encoded)) if encoded.startswith('"') else encoded


def json_form(value: Any) -> object:
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, _WRITTEN_AS_TEXT) or hasattr(value, "unicode_string"):  # a pydantic URL
        return str(value)
    if not isinstance(value, type):
        if hasattr(value, "get_secret_value"):  # its usual form is a mask, the same for all
            return value.get_secret_value()
        if hasattr(type(value), "model_computed_fields"):
            return _model_fields(value)
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise UnencodableError(f"a value of type {type(value).__name__} has no canonical form")


def _model_fields(model: Any) -> object:
    """Not `model_dump`, which leaves out excluded fields and those of a subclass."""
    kind = type(model)
    if getattr(kind, "__pydantic_root_model__", False):
        return model.root
    fields = {
        getattr(field, "serialization_alias", None) or field.alias or name: getattr(model, name)
        for name, field in (kind.model_fields | kind.model_computed_fields).items()
    }
    return (model.model_extra or {}) | fields
