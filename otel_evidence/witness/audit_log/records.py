"""Reads the records of a JSON or CSV file, from any record's offset on."""

import codecs
import csv
import functools
import io
import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import IO, NamedTuple

from otel_evidence.witness.audit_log.json_records import JSON_START, JsonRecords
from otel_evidence.witness.audit_log.lines import MAX_RECORD_CHARACTERS, Line, Place, Record

# One line may hold a whole array of records.
MAX_LINE_CHARACTERS = 64 << 20
MAX_LINES_PER_RECORD = 100
MAX_TITLE_LINES = 100
_DELIMITERS = ",;\t|"
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


class Layout(NamedTuple):
    """`header` is None for JSON."""

    first: Place
    header: list[str] | None = None
    delimiter: str = ","


@functools.lru_cache(maxsize=4096)
def field_key(name: str) -> str:
    return re.sub(r"[\s_\ufeff-]+", "", name).casefold()


class Reader:
    def __init__(self, file: IO[bytes], encoding: str) -> None:
        self._file = file
        file.seek(0)
        head = file.read(3)
        mark = next((mark for mark in _MARKS if head.startswith(mark)), b"")
        self._encoding, self._top = _MARKS.get(mark, encoding), Place(len(mark))
        # Either way a character that cannot be read keeps its size, so offsets stay true.
        self._errors = "replace" if self._encoding.startswith("utf-16") else "surrogateescape"

    def layout(self, columns: list[str], is_finished: bool) -> Layout | None:
        """Finds the first JSON object, or the header that has these columns, below any title."""
        wanted = [{field_key(c), field_key(c.partition(".")[0])} for c in columns]
        for line in islice(self._lines(self._top), MAX_TITLE_LINES):
            if JSON_START.match(line.text):
                return Layout(self._top)
            for delimiter in _DELIMITERS if line.is_ended or is_finished else ():
                header = [field_key(cell) for cell in _cells(line.text, delimiter)]
                if all(names.intersection(header) for names in wanted):
                    return Layout(line.end, header, delimiter)
        return None

    def is_blank(self, is_finished: bool) -> bool:
        """Whether it has nothing yet but, perhaps, a part of its first line."""
        whole = (line for line in self._lines(self._top) if line.is_ended or is_finished)
        return not any(line.text.strip() for line in whole)

    def records(self, layout: Layout, place: Place, is_finished: bool) -> Iterator[Record]:
        """Unless `is_finished`, a last record that may still be growing is left for later."""
        lines = self._lines(max(place, layout.first))
        if layout.header is None:
            return JsonRecords(lines, self._size, is_finished).read()
        return _csv_records(lines, layout.header, layout.delimiter, is_finished)

    def _size(self, text: str) -> int:
        return len(text.encode(self._encoding, self._errors))

    def _lines(self, place: Place) -> Iterator[Line]:
        self._file.seek(place.offset)
        stream = io.TextIOWrapper(_Borrowed(self._file), self._encoding, self._errors, newline="")
        text, size, is_cut = "", 0, False
        while piece := stream.readline(MAX_LINE_CHARACTERS):
            size += self._size(piece)
            if text:
                is_cut = True
            else:
                text = piece.lstrip("\0\ufeff")  # a writer goes on at its offset after a truncation
            if piece.endswith(("\n", "\r")):
                end = Place(place.offset + size, place.line + 1)
                yield Line(text, place, end, is_cut)
                place, text, size, is_cut = end, "", 0, False
        if text:
            yield Line(text, place, Place(place.offset + size, place.line), is_cut)


class _Borrowed(io.BufferedIOBase):
    """Reads on from where the file stood, whoever else moves it, and never closes it."""

    name = ""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._offset = file, file.tell()

    def readable(self) -> bool:
        return True

    def read1(self, size: int = -1) -> bytes:
        self._file.seek(self._offset)
        data = self._file.read(size)
        self._offset += len(data)
        return data


def _csv_records(
    lines: Iterator[Line], header: list[str], delimiter: str, is_finished: bool
) -> Iterator[Record]:
    put_back: deque[Line] = deque()
    taken: list[Line] = []
    has_run_out = False

    def feed() -> Iterator[str]:
        nonlocal has_run_out
        while len(taken) < MAX_LINES_PER_RECORD:
            line = put_back.popleft() if put_back else next(lines, None)
            if line is None or not (line.is_ended or is_finished):
                has_run_out = True
                return
            taken.append(line)
            yield line.text

    while True:
        taken.clear()
        has_run_out = False
        try:
            cells = next(csv.reader(feed(), delimiter=delimiter, skipinitialspace=True), None)
        except csv.Error:
            cells = None
        if not taken or (has_run_out and not is_finished):
            return
        first, cells = taken[0], None if cells is None else [cell.strip() for cell in cells]
        first = first._replace(is_cut=len(first.text) > MAX_RECORD_CHARACTERS)
        # A stray quote swallows the lines below it, which are records of their own.
        is_swallowing = has_run_out or (len(taken) > 1 and not _is_strict(taken, delimiter))
        if cells is None or is_swallowing or first.is_cut or any(cells[len(header) :]):
            put_back.extendleft(reversed(taken[1:]))
            fault = "its cells do not fit the header, or it is too long"
            yield Record(None, first.text, first.start, first.end, True, fault, first.is_cut)
        elif any(cells) and not _is_header(cells, header):
            fields = {name: cell for name, cell in zip(header, cells, strict=False) if cell}
            is_short = len(cells) < len(header) and "v1~" in first.text
            fault = "it has fewer cells than the header"
            yield Record(
                None if is_short else fields, first.text, first.start, taken[-1].end, True, fault
            )


def _is_strict(lines: list[Line], delimiter: str) -> bool:
    texts = [line.text for line in lines]
    try:
        return bool(
            list(csv.reader(texts, delimiter=delimiter, skipinitialspace=True, strict=True))
        )
    except csv.Error:
        return False


def _is_header(cells: list[str], header: list[str]) -> bool:
    return len(cells) == len(header) and all(map(lambda c, n: field_key(c) == n, cells, header))


def _cells(text: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
