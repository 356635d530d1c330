"""Reads the parts of a request and of its response that a mapping can name."""

from collections.abc import Iterable, Iterator
from email.parser import HeaderParser
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from otel_evidence.otlp.bad_records import BadRecordError
from otel_evidence.otlp.streams import CODEC_NAMES, decompress, join_up_to
from otel_evidence.witness.effects import UnmappableError, parse_json

MAX_BODY_BYTES = 1 << 20
_MAX_PARTS = 1000
_PLAIN_ENCODINGS = ("7bit", "8bit", "binary")
_MAX_PART_HEADER_BYTES = 2048

Fields = dict[str, str | list[str]]
_Value = TypeVar("_Value")


class Body:
    """A copy of a body as it passes, if a route reads it."""

    def __init__(self, name: str, is_wanted: bool) -> None:
        self._name = name
        self._is_wanted = is_wanted
        self._data = bytearray()
        self._is_whole = False

    def add(self, chunk: bytes, has_more: bool) -> None:
        if self._is_wanted and len(self._data) <= MAX_BODY_BYTES:
            self._data += chunk[: MAX_BODY_BYTES + 1]
        self._is_whole = not has_more

    def value(self, headers: Fields) -> Any:
        """Its fields, or the error to raise for the route that needs them."""
        if not self._is_wanted:
            return None
        if len(self._data) > MAX_BODY_BYTES or not self._is_whole:
            return UnmappableError(f"the {self._name} is over 1 MiB, or did not pass in full")
        try:
            data, codec = bytes(self._data), str(headers.get("content-encoding", "")).lower()
            if codec in CODEC_NAMES:
                data = join_up_to(decompress([data], codec), MAX_BODY_BYTES)
            content_type = str(headers.get("content-type", ""))
            if content_type.lower().startswith("multipart/form-data"):
                return _fields(_parts(data, content_type))
            is_form = "x-www-form-urlencoded" in content_type.lower()
            if is_form and not data.lstrip().startswith((b"{", b"[")):
                return form_fields(data)
            return parse_json(data) if data else None
        except (ValueError, BadRecordError):
            return UnmappableError(f"the {self._name} is neither JSON nor a form")


def header_fields(headers: Iterable[tuple[bytes, bytes]]) -> Fields:
    return _fields((name.decode("latin-1").lower(), v.decode("latin-1")) for name, v in headers)


def form_fields(data: bytes) -> Fields:
    return _fields(parse_qsl(data.decode(errors="replace")))


def _parts(data: bytes, content_type: str) -> Iterator[tuple[str, str | bytes]]:
    """A file gives its bytes. Raises `ValueError` where servers differ in what they would read."""
    boundary = HeaderParser().parsestr(f"Content-Type: {content_type}").get_boundary()
    if not boundary or content_type.lower().count("boundary=") > 1:
        raise ValueError("no single boundary")
    delimiter = b"--" + boundary.encode("latin-1")
    before, *parts, after = (b"\r\n" + data).split(b"\r\n" + delimiter)
    is_whole = not before and after.rstrip() == b"--" and data.count(delimiter) == len(parts) + 1
    if not is_whole or len(parts) > _MAX_PARTS:
        raise ValueError("cut short, too long, or with text outside its parts")
    return map(_part, parts)


def _part(part: bytes) -> tuple[str, str | bytes]:
    head, content = part.split(b"\r\n\r\n", 1)
    if not head.startswith(b"\r\n") or len(head) > _MAX_PART_HEADER_BYTES:
        raise ValueError("no usual headers")
    headers = HeaderParser().parsestr(head[2:].decode())
    parameters = headers.get_params([], "content-disposition")
    names = [value for key, value in parameters if key == "name"]
    is_plain = headers.get("content-transfer-encoding", "8bit").lower() in _PLAIN_ENCODINGS
    is_repeated = len({key.lower() for key in headers}) < len(headers)
    if len(names) != 1 or not isinstance(names[0], str) or is_repeated or not is_plain:
        raise ValueError("no single name, or encoded")
    if headers.get_filename() is not None:
        return names[0], content
    if headers.get_content_charset("utf-8") not in ("utf-8", "us-ascii"):
        raise ValueError("not UTF-8")
    return names[0], content.decode()


def _fields(pairs: Iterable[tuple[str, _Value]]) -> dict[str, _Value | list[_Value]]:
    """A repeated name keeps every value, since the service may have used any of them."""
    lists: dict[str, list[_Value]] = {}
    for name, value in pairs:
        lists.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in lists.items()}
