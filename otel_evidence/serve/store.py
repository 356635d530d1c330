"""The writer's side of the store. What `add` has returned from survives a crash or a power cut."""

import contextlib
import itertools
import os
import sqlite3
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import orjson

from otel_evidence.contract.errors import ConfigError, InputError
from otel_evidence.contract.names import RUN_ID
from otel_evidence.contract.span import Span
from otel_evidence.sdk.verdict_spans import VerdictSpan
from otel_evidence.serve import layout

_DELETED_RUN_BYTES = 120
_RUNS_AT_A_TIME = 1000
_ROWS_AT_A_TIME = 32
_NAMES = "SELECT value FROM json_each(?)"

_Row = tuple[str | None, int, bytes]


class Store:
    """Any thread may call it. Only one process at a time can have it open."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # The marks that say how far each outlet has sent.
        self.outlet_marks: list[str] = []
        self._lock = threading.RLock()
        self._closing = contextlib.ExitStack()
        try:
            self._database = self._open()
        except BaseException as error:
            self._closing.close()
            if isinstance(error, OSError | sqlite3.Error):
                cause = getattr(error, "strerror", error)
                raise ConfigError(f"{path}: cannot be used as a store: {cause}") from None
            raise

    def close(self) -> None:
        # Leaves a single file, which can be copied, or read in a folder that is read-only.
        with self._lock, self._closing, contextlib.suppress(sqlite3.Error):
            self._database.execute("PRAGMA journal_mode = DELETE")

    @property
    def size(self) -> int:
        """In bytes, without the pages that wait to be used again."""
        pages = self._value("PRAGMA page_count") - self._value("PRAGMA freelist_count")
        return pages * self._value("PRAGMA page_size")

    def add(self, runs: Mapping[str, list[Span]], now: int) -> None:
        rows = [(name, now, layout.encode(spans)) for name, spans in runs.items()]
        with self._transaction() as database:
            _touch(database, runs, now)
            values = "((SELECT id FROM runs WHERE name = ?), ?, ?)"
            _insert(database, "spans (run, received, body)", values, rows)

    def save(
        self,
        verdicts: Collection[VerdictSpan] = (),
        adopted: Mapping[str, str] | None = None,
        marks: Mapping[str, int] | None = None,
        spoiled: Iterable[str] = (),
    ) -> None:
        """`adopted` gives the run to which each of some loose spans moves."""
        rows = [(v.text(RUN_ID) or None, v.time, orjson.dumps(v._asdict())) for v in verdicts]
        with self._transaction() as database:
            # A verdict is deleted with its run, also if nothing of that run has arrived.
            bare = {(v.action_id, v.time) for v in verdicts if v.action_id == v.text(RUN_ID)}
            database.executemany("INSERT OR IGNORE INTO runs (name, received) VALUES (?, ?)", bare)
            _insert(database, "verdicts (run, time, body)", "(?, ?, ?)", rows)
            _list_as_deleted(database, [layout.SPOILED + name for name in spoiled])
            for loose, name in (adopted or {}).items():
                found = database.execute("SELECT id, received FROM runs WHERE name = ?", [loose])
                for loose_id, received in found.fetchall():
                    _touch(database, [name], received)
                    database.execute(
                        "UPDATE spans SET run = (SELECT id FROM runs WHERE name = ?) WHERE run = ?",
                        (name, loose_id),
                    )
                    database.execute("DELETE FROM runs WHERE id = ?", [loose_id])
            database.executemany("REPLACE INTO marks VALUES (?, ?)", (marks or {}).items())

    def mark(self, name: str, default: int = 0) -> int:
        rows = self._rows("SELECT value FROM marks WHERE name = ?", name)
        return rows[0][0] if rows else default

    def last_verdict(self) -> int:
        return self._value("SELECT coalesce(max(seq), 0) FROM sqlite_sequence")

    def lists_every_deleted_run(self) -> bool:
        return not self.mark("deleted names dropped")

    def last_activity(self, before: int) -> int:
        """Of the runs that have been idle since then, or 0."""
        query = "SELECT coalesce(max(received), 0) FROM runs WHERE received < ?"
        return int(self._rows(query, before)[0][0])

    def verdicts_after(self, verdict_id: int, count: int) -> list[tuple[int, VerdictSpan]]:
        query = "SELECT id, body FROM verdicts WHERE id > ? ORDER BY id LIMIT ?"
        return [(row, _verdict(body)) for row, body in self._rows(query, verdict_id, count)]

    def runs_since(self, time: int) -> list[str]:
        """The least recently active first."""
        query = "SELECT name FROM runs WHERE received >= ? ORDER BY received"
        return [name for (name,) in self._rows(query, time)]

    def first_arrival(self, since: int) -> int:
        """Of the runs that were active since then."""
        query = (
            "SELECT min(spans.received) FROM runs JOIN spans ON runs.id = run "
            "WHERE runs.received >= ?"
        )
        return int(self._rows(query, since)[0][0] or since)

    def spans_of(self, names: Collection[str]) -> list[tuple[int, list[Span]]]:
        """In order of arrival, with its time."""
        query = (
            "SELECT spans.received, body FROM runs CROSS JOIN spans ON runs.id = run "
            f"WHERE name IN ({_NAMES}) ORDER BY spans.id"
        )
        return [(time, layout.decode(body)) for time, body in self._rows(query, _as_json(names))]

    def last_tallies(self, stream: str, before: int) -> list[Span]:
        """The few with the highest numbers, of those that arrived before then."""
        query = (
            "SELECT name FROM runs WHERE name > ?1 AND name < ?1 || ':' AND +received < ?2 "
            "ORDER BY name DESC LIMIT 8"
        )
        names = [name for (name,) in self._rows(query, layout.stream_name(stream), before)]
        return [span for _, spans in self.spans_of(names) for span in spans] if names else []

    def verdicts_of(self, names: Collection[str]) -> list[VerdictSpan]:
        query = f"SELECT body FROM verdicts WHERE run IN ({_NAMES}) ORDER BY id"
        return [_verdict(body) for (body,) in self._rows(query, _as_json(names))]

    def verdicts_of_no_run(self, since: int) -> list[VerdictSpan]:
        query = "SELECT body FROM verdicts WHERE run IS NULL AND time >= ? ORDER BY id"
        return [_verdict(body) for (body,) in self._rows(query, since)]

    def deleted_among(self, names: Collection[str]) -> list[str]:
        query = f"SELECT name FROM deleted_runs WHERE name IN ({_NAMES})"
        return [name for (name,) in self._rows(query, _as_json(names))]

    def delete_some(
        self, idle_since: int, max_bytes: int, give_up: Callable[[list[str]], None]
    ) -> bool:
        """Deletes the oldest few of the runs that are idle since then. False if nothing went.

        `give_up` is told their names first. A verdict stays until every outlet has sent it.
        """
        count = max(1, min(_RUNS_AT_A_TIME, max_bytes >> 18))
        query = "SELECT id, name, received FROM runs WHERE received < ? ORDER BY received LIMIT ?"
        runs = self._rows(query, idle_since, count)
        names = [name for _, name, _ in runs if not name.startswith(layout.LOOSE)]
        give_up(names)
        with self._transaction() as database:
            before = runs[-1][2] if runs else idle_since
            database.executemany("DELETE FROM spans WHERE run = ?", [run[:1] for run in runs])
            database.executemany("DELETE FROM runs WHERE id = ?", [run[:1] for run in runs])
            _list_as_deleted(database, names)
            dropped = database.execute(
                "DELETE FROM deleted_runs WHERE id <= (SELECT max(id) FROM deleted_runs) - ?",
                [max_bytes // 16 // _DELETED_RUN_BYTES],
            )
            if dropped.rowcount:
                database.execute("REPLACE INTO marks VALUES ('deleted names dropped', 1)")
            sent = min(map(self.mark, self.outlet_marks), default=self.last_verdict())
            query = f"UPDATE verdicts SET run = NULL, time = 0 WHERE run IN ({_NAMES})"
            database.execute(query, [_as_json(names)])
            query = "DELETE FROM verdicts WHERE run IS NULL AND time < ? AND +id <= ?"
            gone = database.execute(query, [before, sent])
            if runs:
                before = max(before, self.mark("deleted before"))
                database.execute("REPLACE INTO marks VALUES ('deleted before', ?)", [before])
        return bool(runs or gone.rowcount)

    def _open(self) -> sqlite3.Connection:
        # It holds principals and approvers.
        os.close(os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600))
        self._lock_out_others()
        database = sqlite3.connect(
            self.path.absolute(), isolation_level=None, check_same_thread=False
        )
        self._closing.callback(database.close)
        if database.execute("PRAGMA page_count").fetchone()[0] == 0:
            database.executescript(layout.SCHEMA)
        try:
            layout.check_format(database, self.path)
        except InputError as error:
            raise ConfigError(str(error)) from None
        database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 16777216;"
            "PRAGMA cache_size = -4096; PRAGMA wal_autocheckpoint = 2000;"
            "CREATE INDEX IF NOT EXISTS verdicts_by_run ON verdicts (run, time);"
        )
        return database

    def _lock_out_others(self) -> None:
        """SQLite's own lock, on an empty file beside the store, ends with the process."""
        path = self.path.resolve()
        lock = sqlite3.connect(
            path.with_name(f".{path.name}.lock"),
            timeout=0,
            isolation_level=None,
            check_same_thread=False,
        )
        self._closing.callback(lock.close)
        try:
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE;")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise ConfigError(f"{self.path}: another `serve` is using this store") from None

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._database as database:
            database.execute("BEGIN")
            yield database

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        with self._lock:
            return self._database.execute(query, parameters).fetchall()

    def _value(self, query: str) -> int:
        return int(self._rows(query)[0][0])


def _insert(database: sqlite3.Connection, table: str, values: str, rows: Sequence[_Row]) -> None:
    """Not `executemany`, which gives up the interpreter's lock for each row and has to wait."""
    for start in range(0, len(rows), _ROWS_AT_A_TIME):
        some = rows[start : start + _ROWS_AT_A_TIME]
        query = f"INSERT INTO {table} VALUES {', '.join([values] * len(some))}"
        database.execute(query, list(itertools.chain.from_iterable(some)))


def _touch(database: sqlite3.Connection, names: Collection[str], time: int) -> None:
    database.execute(
        "INSERT INTO runs (name, received) SELECT value, ? FROM json_each(?) WHERE true "
        "ON CONFLICT (name) DO UPDATE SET received = max(received, excluded.received)",
        (time, _as_json(names)),
    )


def _list_as_deleted(database: sqlite3.Connection, names: Iterable[str]) -> None:
    database.executemany("REPLACE INTO deleted_runs (name) VALUES (?)", [[name] for name in names])


def _verdict(body: bytes) -> VerdictSpan:
    return VerdictSpan(**orjson.loads(body))


def _as_json(names: Collection[str]) -> str:
    return orjson.dumps(list(names)).decode()
