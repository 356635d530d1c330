"""The HTTP witness's outbox: a SQLite file that holds each effect until it is delivered.

A request is entered before the service sees it, as an effect with no target. Its outcome replaces
that. If the process dies first, the entry's lease runs out and it is delivered as it is, which
quarantines the action: nobody knows whether that request wrote.
"""

import json
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from otel_evidence.contract.errors import ConfigError
from otel_evidence.record.targets import normalize_change
from otel_evidence.witness.effects import Effect
from otel_evidence.witness.source import BATCH_SIZE, Batch, SourceError, Watch

FORMAT = 1
LEASE_SECONDS = 10.0
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS evidence_requests (
  id TEXT PRIMARY KEY, due REAL NOT NULL, effects TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS evidence_requests_state (format INTEGER NOT NULL, seals TEXT);
INSERT INTO evidence_requests_state (format) SELECT {FORMAT}
WHERE NOT EXISTS (SELECT 1 FROM evidence_requests_state);
COMMIT;
"""
_PUT = "INSERT OR REPLACE INTO evidence_requests VALUES (?, ?, ?)"


class RequestOutbox:
    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self.unmapped = 0
        self._path = path
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._under_way: set[str] = set()

    def begin(self, request: Effect) -> None:
        with self._transaction() as connection:
            self._under_way.add(request.event_id)
            connection.execute(_PUT, (request.event_id, _lease(), _dumped([request])))

    def finish(self, request: Effect, effects: Sequence[Effect]) -> None:
        with self._transaction() as connection:
            self._under_way.discard(request.event_id)
            connection.execute("DELETE FROM evidence_requests WHERE id = ?", (request.event_id,))
            if effects:
                connection.execute(_PUT, (f"{request.event_id}.done", 0, _dumped(effects)))

    def check(self) -> None:
        with self._transaction() as connection:
            (found,) = connection.execute("SELECT format FROM evidence_requests_state").fetchone()
        if found != FORMAT:
            raise ConfigError(f"{self.name}: has format {found}, and this release reads {FORMAT}")

    def watch(self) -> Watch | None:
        return None

    def batches(self, is_finished: bool) -> Iterator[Batch]:
        while rows := self._due():
            yield [effect for _, text in rows for effect in self._loaded(text)]
            with self._transaction() as connection:
                delivered = [(request,) for request, _ in rows]
                connection.executemany("DELETE FROM evidence_requests WHERE id = ?", delivered)

    def load_state(self) -> str | None:
        with self._transaction() as connection:
            cursor = connection.execute("SELECT seals FROM evidence_requests_state")
            seals: str | None = cursor.fetchone()[0]
            return seals

    def save_state(self, state: str) -> None:
        with self._transaction() as connection:
            connection.execute("UPDATE evidence_requests_state SET seals = ?", (state,))

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    def _due(self) -> list[tuple[str, str]]:
        with self._transaction() as connection:
            now, renewed = time.time(), [(_lease(), request) for request in self._under_way]
            if renewed:
                connection.executemany("UPDATE evidence_requests SET due = ? WHERE id = ?", renewed)
            select = "SELECT id, effects FROM evidence_requests WHERE due <= ? LIMIT ?"
            return connection.execute(select, (now, BATCH_SIZE)).fetchall()

    def _loaded(self, text: str) -> list[Effect]:
        try:
            stored = json.loads(text)
            return [
                Effect(
                    **e | {"time": datetime.fromisoformat(e["time"]), "change": e["change"] or None}
                )
                for e in stored
            ]
        except (ValueError, TypeError, KeyError):
            raise SourceError(f"{self.name}: an entry is damaged") from None

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                self._connection = self._connection or self._connect()
                with self._connection:
                    yield self._connection
        except (sqlite3.Error, OSError) as error:
            raise SourceError(f"{self.name}: {error}") from None

    def _connect(self) -> sqlite3.Connection:
        if not self._path.exists():  # it holds mapped values
            self._path.touch(0o600)
        connection = sqlite3.connect(self._path, check_same_thread=False)
        try:
            connection.executescript(_SCHEMA)
        except sqlite3.Error:
            connection.close()
            raise
        return connection


def _lease() -> float:
    return time.time() + LEASE_SECONDS


def _dumped(effects: Sequence[Effect]) -> str:
    stored = [e._asdict() | {"change": normalize_change(e.change or {})} for e in effects]
    return json.dumps(stored, default=str)
