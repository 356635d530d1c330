"""How far the witness of a SQLite database has come, kept in a file beside it.

A second writer would make the application's transactions fail, so the witness does not write to a
database that is in use. The connections that carry tokens read this file, and delete what has been
delivered as part of their own writes.
"""

import json
from pathlib import Path
from typing import NamedTuple

from otel_evidence.contract.errors import ConfigError
from otel_evidence.witness.source import SourceError, save_whole

_FORMAT = 1


class Mark(NamedTuple):
    """A record. Its nonce tells it from one that has its id in a restored database."""

    id: int = 0
    nonce: int = 0


class Progress(NamedTuple):
    # Every record up to this id has been delivered.
    done: Mark = Mark()
    # A pass that was cut short was reading up to `goal`, and had delivered as far as `reached`.
    goal: Mark = Mark()
    reached: Mark = Mark()


class ProgressFile:
    """Its first line is the progress, and the rest is the witness's saved state."""

    def __init__(self, database: Path) -> None:
        self.path = Path(f"{database.resolve()}-witness")

    def progress(self) -> Progress:
        line = self._read(only_first_line=True)
        try:
            saved = json.loads(line or "null") or {"format": _FORMAT, "marks": []}
            if saved["format"] == _FORMAT:
                return Progress(*(Mark(*map(int, mark)) for mark in saved["marks"]))
        except (ValueError, LookupError, TypeError):
            pass
        raise ConfigError(f"{self.path}: is damaged, or was written by a later release")

    def state(self) -> str | None:
        return self._read(only_first_line=False).partition("\n")[2] or None

    def save(self, progress: Progress, state: str | None) -> None:
        marks = json.dumps({"format": _FORMAT, "marks": progress})
        save_whole(self.path, f"{marks}\n{state or ''}")

    def _read(self, only_first_line: bool) -> str:
        try:
            with self.path.open(encoding="utf-8", errors="replace") as file:
                return file.readline() if only_first_line else file.read()
        except FileNotFoundError:
            return ""
        except OSError as error:
            raise SourceError(f"{self.path}: {error.strerror}") from None
