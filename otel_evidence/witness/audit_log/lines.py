"""A log's lines and records, and their places in its file."""

from typing import Any, NamedTuple

MAX_RECORD_CHARACTERS = 1 << 20


class Place(NamedTuple):
    offset: int = 0
    line: int = 1


class Line(NamedTuple):
    text: str
    start: Place
    end: Place
    is_cut: bool

    @property
    def is_ended(self) -> bool:
        return self.end.line > self.start.line


class Record(NamedTuple):
    """`fields` is None for one that cannot be read, and `fault` says why."""

    fields: dict[str, Any] | None
    text: str
    place: Place
    end: Place
    is_csv: bool
    fault: str = ""
    is_cut: bool = False  # so that its token may be in the part that is lost

    @property
    def start(self) -> int:
        return self.place.offset
