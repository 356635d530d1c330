"""Cuts a stream of JSON into records, in bounded memory.

A record is a top-level value, or an element of a top-level array. A value too large to parse at
once is walked, and comes out as small documents of the same shape, each with the fields that stood
before it. After damage, reading resumes at the next line that opens a value in its first column.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from otel_evidence.contract.span import Span
from otel_evidence.otlp import json_text
from otel_evidence.otlp.bad_records import (
    SHAPE_ERRORS,
    BadRecordError,
    TooDeepError,
    TooLargeError,
    cause_of,
)
from otel_evidence.otlp.json_logs import LOG_KEYS, RECORD_KEYS, RESOURCE_LOGS_KEYS, spans_of_logs
from otel_evidence.otlp.limits import (
    MAX_NESTING,
    MAX_RECORD_BYTES,
    MAX_REQUEST_ITEMS,
    MAX_REQUEST_SPANS,
    MIB,
)
from otel_evidence.otlp.otlp_json import RESOURCE_KEYS, SCOPE_KEYS, WRAPPER_KEYS, spans_of_resources
from otel_evidence.otlp.streams import Stream

PARSE_AT_ONCE = 4 * MIB

_ENVELOPE_KEYS = frozenset({*WRAPPER_KEYS, *RESOURCE_KEYS, *SCOPE_KEYS, *LOG_KEYS, "data", "spans"})
_AT_ONCE = dict.fromkeys(("spans", *RECORD_KEYS), MAX_RECORD_BYTES) | {"data": PARSE_AT_ONCE}
_MAX_ENVELOPE_FIELDS = 1000

# Puts a piece back into the envelopes that it stood in.
_Wrap = Callable[[Any], Any]
_Records = Iterator[tuple[int, Any]]


class Skipped(NamedTuple):
    cause: str
    # True if nothing in it looks like a piece of a span, as with a program's own output.
    is_prose: bool = False


class JsonRecords:
    def __init__(self, stream: Stream, encoding: str = "utf-8", first_line: int = 1) -> None:
        self._text = json_text.JsonText(stream, encoding, first_line)

    def __iter__(self) -> _Records:
        """Each record or `Skipped`, with the line on which it starts."""
        text = self._text
        while first := text.peek():
            line = text.line()
            try:
                if first == "{":
                    yield from self._document(line)
                elif first == "[":
                    for _ in self._items("[", "]"):
                        yield from self._pieces(_as_is, PARSE_AT_ONCE, 0)
                else:
                    raise BadRecordError("not JSON")
            except TooLargeError as error:
                yield text.line(), Skipped(f"{error}, so the rest was not read")
                return
            except BadRecordError as error:
                failed_at = text.line()
                is_prose = text.skip_to_next_record() and failed_at == line
                yield failed_at, Skipped(str(error), is_prose)

    def _document(self, line: int) -> _Records:
        try:
            whole = self._text.guess_document(PARSE_AT_ONCE)
        except TooLargeError:
            return self._pieces(_as_is, json_text.CHUNK, 0)
        return self._pieces(_as_is, PARSE_AT_ONCE, 0) if whole is None else iter([(line, whole)])

    def _pieces(self, wrap: _Wrap, at_once: int, depth: int) -> _Records:
        is_object = self._text.peek() == "{"
        line = self._text.line()
        try:
            value = self._text.value(at_once if is_object else MAX_RECORD_BYTES)
        except TooLargeError:
            if not is_object or at_once == MAX_RECORD_BYTES:
                raise
        else:
            yield line, wrap(value)
            return
        yield from self._members(wrap, depth + 1)

    def _members(self, wrap: _Wrap, depth: int) -> _Records:
        if depth > MAX_NESTING:
            raise TooDeepError
        text = self._text
        fields: dict[str, Any] = {}
        room = MAX_RECORD_BYTES
        walked: dict[str, Any] = {}
        for _ in self._items("{", "}"):
            start = text.position
            if type(key := text.value()) is not str:
                raise BadRecordError("not valid JSON")
            if key in walked:
                raise BadRecordError(f"an object has the key {key} twice")
            text.expect(":")
            opener = text.peek()
            if key in _ENVELOPE_KEYS and opener == "[":
                walked[key] = []
                yield from self._elements(_under(wrap, fields, key), key, depth)
            elif key in _ENVELOPE_KEYS and opener == "{":
                walked[key] = {}
                yield from self._pieces(_under(wrap, fields, key), json_text.CHUNK, depth)
            else:
                fields[key] = text.value()
                room -= text.position - start
                if room < 0 or len(fields) > _MAX_ENVELOPE_FIELDS:
                    raise TooLargeError
        # What follows the spans may admit a loss, and a large object may be a span itself.
        yield text.line(), wrap(fields | walked)

    def _elements(self, wrap: _Wrap, key: str, depth: int) -> _Records:
        # A span is parsed whole. So is a Jaeger trace if it can be: its services come last.
        # A resource or a scope that no guess took is seldom small, so little is spent on trying.
        at_once = _AT_ONCE.get(key, json_text.CHUNK // 8)
        text, next_guess = self._text, 0
        for _ in self._items("[", "]"):
            if text.peek() and text.position >= next_guess:
                line = text.line()
                if elements := text.guess_elements():
                    yield line, wrap(elements)
                    continue
                next_guess = text.position + json_text.CHUNK
            yield from self._pieces(lambda element: wrap([element]), at_once, depth)

    def _items(self, opener: str, closer: str) -> Iterator[None]:
        """Steps through an array or an object. The caller reads each item."""
        self._text.expect(opener)
        if not self._text.take(closer):
            yield
            while self._text.take(","):
                yield
            self._text.expect(closer)


def spans_of_json_request(body: bytes, faults: list[str]) -> list[Span]:
    """Decodes an export request. The specification has unknown fields ignored."""
    # An attribute is two objects, and any other item is one.
    if body.count(b"{") > 2 * MAX_REQUEST_ITEMS:
        raise TooLargeError(2 * MAX_REQUEST_ITEMS, "opening braces")
    spans: list[Span] = []
    for _, record in JsonRecords(Stream([body])):
        if type(record) is Skipped:
            raise BadRecordError(record.cause)
        try:
            for key in RESOURCE_KEYS:
                spans += spans_of_resources(record.get(key) or [], faults)
            for key in RESOURCE_LOGS_KEYS:
                spans += spans_of_logs(record.get(key) or [], faults)
        except SHAPE_ERRORS as error:
            raise BadRecordError(cause_of(error)) from None
        if len(spans) + len(faults) > MAX_REQUEST_SPANS:
            raise TooLargeError(MAX_REQUEST_SPANS, "spans")
    return spans


def _as_is(value: Any) -> Any:
    return value


def _under(wrap: _Wrap, fields: dict[str, Any], key: str) -> _Wrap:
    return lambda value: wrap({**fields, key: value})
