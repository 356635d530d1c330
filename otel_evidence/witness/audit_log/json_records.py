"""Finds the JSON objects of a log: one a line, indented, in an array, or in an envelope."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

from otel_evidence.witness.audit_log.lines import MAX_RECORD_CHARACTERS, Line, Place, Record
from otel_evidence.witness.effects import parse_json

# Kubernetes puts this before each line of a container's output. P marks a part of a longer line.
_CONTAINER = r"\d{4}-\S+ std(?:out|err) (?P<part>[FP]) "
_CONTAINER_PREFIX = re.compile(_CONTAINER)
_MAX_PARTS = 1000
JSON_START = re.compile(rf'{_CONTAINER}|[\s\[]*\{{\s*("|$)|\s*\[\s*\]?\s*$')
# The start of a file of CloudTrail, or of a batch of Kubernetes' audit events.
_ENVELOPE = re.compile(
    r'\{\s*(?:"[Rr]ecords"|"kind"\s*:\s*"EventList"[^\[]{0,999}"items")\s*:\s*\['
)
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]}]*")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"|["{}\[]')
_ESCAPE = re.compile(r'((?:\\x[0-9A-Fa-f]{2})+)|(\\["\\/bfnrt]|\\u[0-9A-Fa-f]{4})|\\.')


class JsonRecords:
    def __init__(
        self, lines: Iterator[Line], size_of: Callable[[str], int], is_finished: bool
    ) -> None:
        self._lines = _without_prefixes(lines, is_finished)
        self._size_of = size_of
        self._is_finished = is_finished
        self._put_back: deque[Line] = deque()
        # The line at hand, and how much of it has been read, in characters and as an offset.
        self._line = Line("", Place(), Place(), False)
        self._at = self._offset = 0

    def read(self) -> Iterator[Record]:
        while line := self._next_line():
            if (fields := self._whole(line)) is not None:
                yield Record(fields, line.text, line.start, line.end, False)
                continue
            self._enter(line)
            while self._skip_to_record():
                try:
                    record = self._record()
                except EOFError:
                    return  # Its rest may yet be written.
                if record:
                    yield record
            if line.is_cut and (line.is_ended or self._is_finished):
                yield Record(None, "", line.end, line.end, False, "its line is too long", True)

    def _whole(self, line: Line) -> dict[str, Any] | None:
        """The quick way, for the usual line that is one object."""
        if len(line.text) > MAX_RECORD_CHARACTERS:
            return None
        text = line.text.strip().removesuffix(",")
        return None if _ENVELOPE.match(text) else _parsed(text)

    def _record(self) -> Record | None:
        """Reads an object or the start of an envelope. Failing that, the line's rest is a fault."""
        first, at, start = self._line, self._at, self._place()
        further: list[Line] = []
        text = self._object(further) if first.text[at] == "{" else None
        if text is None:
            self._put_back.extendleft(reversed(further))  # They may be records of their own.
            self._line, self._at = first, len(first.text)
            return self._fault(first, first.text[at:], start)
        if text.endswith("["):
            return None
        is_too_long = len(text) > MAX_RECORD_CHARACTERS
        fields = None if is_too_long else _parsed(text)
        fault = "it is over 1 MiB" if is_too_long else "it is not a JSON object"
        return Record(fields, text, start, self._place(), False, fault, fields is None)

    def _fault(self, line: Line, text: str, start: Place) -> Record | None:
        self._wait_for_the_end_of(line)
        if "{" not in text and "v1~" not in unquote(text) and not line.is_cut:
            return None  # It is a title or a comment.
        # One that is cut short is read again, in case its rest comes after all.
        end = line.end if line.is_ended else start
        return Record(None, text, start, end, False, "it is not a JSON object", is_cut=True)

    def _object(self, further: list[Line]) -> str | None:
        """The text up to the closing brace, or up to an envelope's list. None if it is broken."""
        parts, size, depth = list[str](), 0, 0
        indent, may_be_envelope = _indent(self._line.text), True
        while True:
            text = self._line.text
            for found in _STRING_OR_BRACKET.finditer(text, self._at):
                if found[0] == '"':  # A string is not closed on its line.
                    self._wait_for_the_end_of(self._line)
                    return None
                depth += {"{": 1, "}": -1}.get(found[0], 0)
                if not depth or (found[0] == "[" and may_be_envelope):
                    whole, may_be_envelope = "".join(parts) + text[self._at : found.end()], False
                    if not depth or _ENVELOPE.fullmatch(whole):
                        self._move_to(found.end())
                        return whole
            parts.append(text[self._at :])
            size += len(parts[-1])
            if size > MAX_RECORD_CHARACTERS or not (line := self._next_line()):
                if size <= MAX_RECORD_CHARACTERS and not self._is_finished:
                    raise EOFError
                return None
            further.append(line)
            if line.text.lstrip().startswith("{") and _indent(line.text) <= indent:
                return None  # The next record begins, so this one was torn.
            self._enter(line)

    def _wait_for_the_end_of(self, line: Line) -> None:
        if not (line.is_ended or self._is_finished):
            raise EOFError

    def _next_line(self) -> Line | None:
        return self._put_back.popleft() if self._put_back else next(self._lines, None)

    def _enter(self, line: Line) -> None:
        # From the end, since the text may lack a prefix that the file has.
        offset = line.start.offset if line.is_cut else line.end.offset - self._size_of(line.text)
        self._line, self._at, self._offset = line, 0, offset

    def _skip_to_record(self) -> bool:
        if between := _BETWEEN_RECORDS.match(self._line.text, self._at):
            self._move_to(between.end())
        return self._at < len(self._line.text)

    def _move_to(self, at: int) -> None:
        self._offset += self._size_of(self._line.text[self._at : at])
        self._at = at

    def _place(self) -> Place:
        return Place(self._offset, self._line.start.line)


def _without_prefixes(lines: Iterator[Line], is_finished: bool) -> Iterator[Line]:
    parts: list[Line] = []
    for line in lines:
        if prefix := _CONTAINER_PREFIX.match(line.text):
            text, is_part = line.text[prefix.end() :], prefix["part"] == "P"
            parts.append(line._replace(text=text.removesuffix("\n") if is_part else text))
            if is_part and len(parts) < _MAX_PARTS:
                continue
        else:
            parts.append(line)
        yield _joined(parts)
        parts = []
    if parts and is_finished:
        yield _joined(parts)


def _joined(parts: list[Line]) -> Line:
    if len(parts) == 1:
        return parts[0]
    start = Place(parts[0].start.offset, parts[-1].start.line)
    return parts[-1]._replace(text="".join(part.text for part in parts), start=start)


def _indent(text: str) -> int:
    return next((at for at, character in enumerate(text) if not character.isspace()), 0)


def _parsed(text: str) -> dict[str, Any] | None:
    try:
        fields = parse_json(_ESCAPE.sub(_as_json_escape, text) if "\\" in text else text)
    except ValueError:
        return None
    return fields if isinstance(fields, dict) else None


def _as_json_escape(found: re.Match[str]) -> str:
    """nginx and Apache write a quote, or a byte of UTF-8, in hex. No other escape is guessed at."""
    if found[1]:
        text = bytes.fromhex(found[1].replace("\\x", "")).decode(errors="replace")
        return json.dumps(text)[1:-1]
    return found[2] or "\ufffd"
