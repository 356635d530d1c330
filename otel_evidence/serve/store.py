"""The writer's side of the store. What `add` has returned from survives a crash or a power cut."""

import contextlib
import os
import sqlite3
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import orjson

from otel_evidence.contract.errors import ConfigError, InputError
from otel_evidence.contract.names import RUN_ID, VERDICT_POLICY
from otel_evidence.contract.span import Span
from otel_evidence.live.verdict_span import VerdictSpan
from otel_evidence.serve import filing, index, layout
from otel_evidence.serve.filing import as_json
from otel_evidence.serve.layout import EACH, Class, decode_verdict
from otel_evidence.serve.migration import migrate
from otel_evidence.validate import Policy

_DEFAULT_POLICY = Policy()


class StoreInUseError(ConfigError):
    pass


class Store:
    """Any thread may call it. Only one process at a time can have it open."""

    def __init__(self, path: Path, policy: Policy = _DEFAULT_POLICY) -> None:
        self.path = path
        self._policy = policy
        # The marks that say how far each outlet has sent.
        self.outlet_marks: list[str] = []
        self._lock = threading.RLock()
        self._closing = contextlib.ExitStack()
        try:
            self._database = self._open()
            self._root_pages = self._value("SELECT count(*) FROM sqlite_master WHERE rootpage")
        except BaseException as error:
            self._closing.close()
            if isinstance(error, OSError | sqlite3.Error | ValueError):
                cause = getattr(error, "strerror", error)
                raise ConfigError(f"{path}: cannot be used as a store: {cause}") from None
            raise

    def close(self) -> None:
        # Leaves a single file, which can be copied, or read in a folder that is read-only.
        with self._lock, self._closing, contextlib.suppress(sqlite3.Error):
            self._database.execute("PRAGMA journal_mode = DELETE")

    @property
    def size(self) -> int:
        """In bytes, without the pages that wait to be used again, or that an empty store has."""
        pages = self._value("PRAGMA page_count") - self._value("PRAGMA freelist_count")
        return (pages - self._root_pages) * self._value("PRAGMA page_size")

    def add(self, runs: Mapping[str, list[Span]], now: int) -> None:
        with self.transaction() as database:
            filing.add_runs(database, runs, now, self._policy)

    def save(
        self,
        verdicts: Collection[VerdictSpan] = (),
        adopted: Mapping[str, str] | None = None,
        marks: Mapping[str, int] | None = None,
        spoiled: Iterable[str] = (),
        classes: Mapping[str, Class] | None = None,
    ) -> None:
        """`adopted` gives the run to which each of some loose spans moves."""
        policies = {layout.POLICY + v.text(VERDICT_POLICY): v.time for v in verdicts}
        with self.transaction() as database:
            _add_verdicts(database, verdicts)
            filing.raise_classes(database, classes or {})
            listed = [[layout.SPOILED + name] for name in spoiled]
            database.executemany("REPLACE INTO deleted_runs (name) VALUES (?)", listed)
            for loose, name in (adopted or {}).items():
                _adopt(database, loose, name)
            rows = [*policies.items(), *(marks or {}).items()]
            database.executemany("REPLACE INTO marks VALUES (?, ?)", rows)

    def scrub(self) -> None:
        """Writes the file anew, so that no byte is left of what was deleted."""
        with self._lock:
            self._database.execute("INSERT INTO words (words) VALUES ('rebuild')")
            self._database.execute("VACUUM")
            if self._value("PRAGMA wal_checkpoint(TRUNCATE)"):
                raise sqlite3.OperationalError("another program is reading the store; erase again")

    def mark(self, name: str, default: int = 0) -> int:
        rows = self._rows("SELECT value FROM marks WHERE name = ?", name)
        return rows[0][0] if rows else default

    def runs_with_ids(self, ids: Iterable[str]) -> set[str]:
        with self._lock:
            return index.runs_with(self._database, (index.ID + each for each in ids))

    def last_verdict(self) -> int:
        return self._value("SELECT coalesce(max(seq), 0) FROM sqlite_sequence")

    def last_sent(self) -> int:
        """The verdict up to which every outlet has sent."""
        return min(map(self.mark, self.outlet_marks), default=self.last_verdict())

    def lists_every_deleted_run(self) -> bool:
        return not self.mark(layout.DELETED_NAMES_DROPPED)

    def last_activity(self, before: int) -> int:
        """Of the runs that have been idle since then, or 0."""
        query = "SELECT coalesce(max(received), 0) FROM runs WHERE received < ?"
        return int(self._rows(query, before)[0][0])

    def verdicts_after(self, verdict_id: int, count: int) -> list[tuple[int, VerdictSpan]]:
        query = "SELECT id, body FROM verdicts WHERE id > ? ORDER BY id LIMIT ?"
        return [(row, decode_verdict(body)) for row, body in self._rows(query, verdict_id, count)]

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
            f"WHERE name IN ({EACH}) ORDER BY spans.id"
        )
        return [(time, layout.decode(body)) for time, body in self._rows(query, as_json(names))]

    def last_tallies(self, stream: str, before: int) -> list[Span]:
        """The few with the highest numbers, of those that arrived before then."""
        query = (
            "SELECT name FROM runs WHERE name > ?1 AND name < ?1 || ':' AND +received < ?2 "
            # The successors of one that has outlived its lifetime may be gone.
            "AND kept_from = received ORDER BY name DESC LIMIT 8"
        )
        names = [name for (name,) in self._rows(query, layout.stream_name(stream), before)]
        return [span for _, spans in self.spans_of(names) for span in spans] if names else []

    def verdicts_of(self, names: Collection[str]) -> list[VerdictSpan]:
        query = f"SELECT body FROM verdicts WHERE run IN ({EACH}) ORDER BY id"
        return [decode_verdict(body) for (body,) in self._rows(query, as_json(names))]

    def verdicts_of_no_run(self, since: int) -> list[VerdictSpan]:
        query = (
            "SELECT body FROM verdicts WHERE run IS NULL AND lasting IN (0, 1) AND time >= ? "
            "ORDER BY id"
        )
        return [decode_verdict(body) for (body,) in self._rows(query, since)]

    def deleted_among(self, names: Collection[str]) -> list[str]:
        query = f"SELECT name FROM deleted_runs WHERE name IN ({EACH})"
        return [name for (name,) in self._rows(query, as_json(names))]

    def erased_among(self, names: Collection[str]) -> dict[str, int]:
        """With the time of the erasure."""
        return dict(self._rows(f"SELECT * FROM erased_runs WHERE name IN ({EACH})", as_json(names)))

    def last_erasure_of_no_run(self) -> int:
        return self._value("SELECT coalesce(max(time), 0) FROM erased_runs WHERE name LIKE '% %'")

    def _open(self) -> sqlite3.Connection:
        # It holds principals and approvers.
        os.close(os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600))
        self._lock_out_others()
        database = sqlite3.connect(
            self.path.absolute(), isolation_level=None, check_same_thread=False
        )
        self._closing.callback(database.close)
        if database.execute("PRAGMA page_count").fetchone()[0] == 0:
            database.executescript(layout.FORMAT_1)
        try:
            found = layout.check_format(database, self.path)
        except InputError as error:
            raise ConfigError(str(error)) from None
        database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 16777216;"
            "PRAGMA cache_size = -4096; PRAGMA wal_autocheckpoint = 2000;"
        )
        if found < layout.FORMAT:
            migrate(database, self._policy)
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
            raise StoreInUseError(f"{self.path}: another `serve` is using this store") from None

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._database as database:
            database.execute("BEGIN")
            yield database

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        with self._lock:
            return self._database.execute(query, parameters).fetchall()

    def _value(self, query: str) -> int:
        return int(self._rows(query)[0][0])


def _add_verdicts(database: sqlite3.Connection, verdicts: Collection[VerdictSpan]) -> None:
    # A verdict is deleted with its run, also if nothing of that run has arrived.
    bare = {(v.action_id, v.time) for v in verdicts if v.action_id == v.text(RUN_ID)}
    query = "INSERT OR IGNORE INTO runs (name, received, kept_from) VALUES (?1, ?2, ?2)"
    database.executemany(query, bare)
    homes = [v.text(RUN_ID) or layout.loose_name(v.trace_id, v.parent_span_id) for v in verdicts]
    query = f"SELECT name, tenant FROM runs WHERE name IN ({EACH}) AND tenant NOT NULL"
    tenants = dict(database.execute(query, [as_json(homes)]).fetchall())
    rows = []
    for verdict, home in zip(verdicts, homes, strict=True):
        body = orjson.dumps(verdict._asdict() | {"tenant": tenants.get(home, "")})
        rows.append((verdict.text(RUN_ID) or None, verdict.time, layout.is_lasting(verdict), body))
    filing.insert(database, "INTO verdicts (run, time, lasting, body)", "(?, ?, ?, ?)", rows)


def _adopt(database: sqlite3.Connection, loose: str, name: str) -> None:
    query = "SELECT id, received, kept_from, class, tenant FROM runs WHERE name = ?"
    for loose_id, *columns in database.execute(query, [loose]).fetchall():
        filing.merge_runs(database, [(name, *columns)])
        query = "UPDATE spans SET run = (SELECT id FROM runs WHERE name = ?) WHERE run = ?"
        database.execute(query, (name, loose_id))
        database.execute("DELETE FROM runs WHERE id = ?", [loose_id])
