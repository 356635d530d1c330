"""A dictionary for one process, whose older entries move to disk once there are many."""

import contextlib
import pickle
import sqlite3
import weakref
from collections.abc import Iterator, MutableMapping
from typing import Any, TypeVar

from otel_evidence.spill.scratch import no_room, pickled

Key = TypeVar("Key")
Value = TypeVar("Value")

_TABLE = "CREATE TABLE entries (key TEXT PRIMARY KEY, place INTEGER, value BLOB) WITHOUT ROWID"
_SAVE = (
    "INSERT INTO entries VALUES (?, ?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value"
)


class Overflowing(MutableMapping[Key, Value]):
    """Keys are texts, integers, None or tuples of those. It keeps the order of their first use."""

    def __init__(self, in_memory: int = 20_000) -> None:
        self._in_memory = in_memory
        self._recent: dict[Key, Value] = {}
        self._database: sqlite3.Connection | None = None
        self._saved = 0

    def __contains__(self, key: object) -> bool:
        return key in self._recent or bool(self._database and self._find(key))

    def __getitem__(self, key: Key) -> Value:
        if key in self._recent or not (self._database and (rows := self._find(key))):
            return self._recent[key]
        value: Value = pickle.loads(rows[0][0])[1]
        return value

    def __setitem__(self, key: Key, value: Value) -> None:
        self._recent[key] = value
        if len(self._recent) > self._in_memory:
            self._save()

    def __delitem__(self, key: Key) -> None:
        if key not in self:
            raise KeyError(key)
        self._recent.pop(key, None)
        if self._database:
            with self._opened() as database:
                database.execute("DELETE FROM entries WHERE key = ?", [ascii(key)])

    def __iter__(self) -> Iterator[Key]:
        if not self._database:
            yield from self._recent
            return
        self._save()
        with self._opened() as database:
            for (entry,) in database.execute("SELECT value FROM entries ORDER BY place"):
                yield pickle.loads(entry)[0]

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _find(self, key: object) -> list[Any]:
        with self._opened() as database:
            return database.execute(
                "SELECT value FROM entries WHERE key = ?", [ascii(key)]
            ).fetchall()

    def _save(self) -> None:
        entries = enumerate(self._recent.items(), self._saved)
        with self._opened() as database, database:
            database.executemany(_SAVE, sorted((ascii(e[0]), n, pickled(e)) for n, e in entries))
        self._saved += len(self._recent)
        self._recent = {}

    @contextlib.contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            if self._database is None:
                # With no name, SQLite makes a private file in TMPDIR, and unlinks it at once.
                self._database = sqlite3.connect("", check_same_thread=False)
                weakref.finalize(self, self._database.close)
                self._database.execute("PRAGMA journal_mode = OFF")
                self._database.execute(_TABLE)
            yield self._database
        except sqlite3.Error as error:
            raise no_room(str(error)) from None
