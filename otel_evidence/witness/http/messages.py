"""Reads the parts of a request and of its response that a mapping can name."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl

from otel_evidence.otlp.bad_records import BadRecordError
from otel_evidence.otlp.streams import CODEC_NAMES, decompress, join_up_to
from otel_evidence.witness.effects import UnmappableError, parse_json

MAX_BODY_BYTES = 1 << 20

Fields = dict[str, str | list[str]]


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
            is_form = "x-www-form-urlencoded" in str(headers.get("content-type", "")).lower()
            if is_form and not data.lstrip().startswith((b"{", b"[")):
                return form_fields(data)
            return parse_json(data) if data else None
        except (ValueError, BadRecordError):
            return UnmappableError(f"the {self._name} is neither JSON nor a form")


def header_fields(headers: Iterable[tuple[bytes, bytes]]) -> Fields:
    return _fields((name.decode("latin-1").lower(), v.decode("latin-1")) for name, v in headers)


def form_fields(data: bytes) -> Fields:
    return _fields(parse_qsl(data.decode(errors="replace")))


def _fields(pairs: Iterable[tuple[str, str]]) -> Fields:
    """A repeated name keeps every value, since the service may have used any of them."""
    lists: dict[str, list[str]] = {}
    for name, value in pairs:
        lists.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in lists.items()}
