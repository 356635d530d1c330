"""How far each file of a log has been delivered.

A file is known by what it holds, not by its name or inode. So it is found again after a rename, a
copy or compression, and a file that was truncated and has grown again is not taken for the old one.
"""

import functools
import hashlib
import json
from pathlib import Path
from typing import IO, NamedTuple

from otel_evidence.contract.errors import ConfigError
from otel_evidence.witness.audit_log.lines import Place
from otel_evidence.witness.source import save_whole

FORMAT = 1
MAX_FILES = 1000
_SAMPLE_BYTES = 2048


class Mark(NamedTuple):
    """A place, with hashes of the file's first bytes and of those before the place."""

    offset: int
    line: int
    head: str
    tail: str

    @classmethod
    def at(cls, file: IO[bytes], place: Place) -> "Mark":
        return cls(*place, _head(file, place.offset), _tail(file, place.offset))

    def fits(self, file: IO[bytes]) -> bool:
        return self.head == _head(file, self.offset) and self.tail == _tail(file, self.offset)


class Position:
    def __init__(self, path: Path | None, since: float) -> None:
        self._path = path
        self._marks: list[Mark] = []
        self.since = since
        self.state: str | None = None
        # How far the log itself was read, and the file that its name then led to, or its name in
        # the folder to which it is rotated.
        self.current: Mark | None = None
        self.target: str | None = None
        # From when on no record has been missed, in microseconds.
        self.watched_since: int | None = None
        if path and path.exists():
            self._load(path)

    @property
    def is_new(self) -> bool:
        return not self._marks

    def find(self, file: IO[bytes]) -> Mark | None:
        head = functools.cache(lambda size: _head(file, size))
        alike = (m for m in self._marks if m.head == head(min(m.offset, _SAMPLE_BYTES)))
        return max((mark for mark in alike if mark.fits(file)), default=None)

    def move(self, old: Mark | None, new: Mark, *, is_current: bool) -> None:
        if is_current or (old and old == self.current):
            self.current = new if is_current else None
        self._marks = [*(mark for mark in self._marks if mark != old), new][-MAX_FILES:]
        self.save()

    def save(self) -> None:
        if self._path is None:
            return
        files = [mark._asdict() for mark in self._marks]
        state = {"format": FORMAT, "since": self.since, "files": files, "seals": self.state}
        state |= {"current": self.current, "target": self.target, "watched": self.watched_since}
        save_whole(self._path, json.dumps(state))

    def _load(self, path: Path) -> None:
        try:
            state = json.loads(path.read_bytes())
            if (found := state["format"]) != FORMAT:
                raise ConfigError(f"{path}: has format {found!r}, and this release reads {FORMAT}")
            self.since, self.state = float(state["since"]), state["seals"]
            self._marks = [
                Mark(int(each["offset"]), int(each["line"]), each["head"], each["tail"])
                for each in state["files"]
            ]
            current = state.get("current", self._marks[-1] if self._marks else None)
            self.current = next((m for m in self._marks if list(m) == list(current or ())), None)
            self.target, self.watched_since = state.get("target"), state.get("watched")
        except OSError as error:
            raise ConfigError(f"{path}: {error.strerror}") from None
        except (ValueError, LookupError, TypeError):
            raise ConfigError(f"{path}: is not a saved position; name another file") from None


def _head(file: IO[bytes], offset: int) -> str:
    return _hash(file, 0, min(offset, _SAMPLE_BYTES))


def _tail(file: IO[bytes], offset: int) -> str:
    return _hash(file, max(offset - _SAMPLE_BYTES, 0), offset)


def _hash(file: IO[bytes], start: int, end: int) -> str:
    file.seek(start)
    return hashlib.sha256(file.read(end - start)).hexdigest()[:32]
