"""The HTTP witness's outbox: a SQLite file that holds each effect until it is delivered.

A request is entered before the service sees it, as an effect of kind `unknown`. Its outcome
replaces that. If its worker dies first, the entry's lease runs out and it is delivered as it is.
"""

import json
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from pathlib import Path

from otel_evidence.contract import ids
from otel_evidence.contract.errors import ConfigError
from otel_evidence.contract.tallies import Watch
from otel_evidence.record.targets import normalize_change
from otel_evidence.witness.effects import Effect
from otel_evidence.witness.source import BATCH_SIZE, Batch, Loss, SourceError

FORMAT = 1
LEASE_SECONDS = 10.0
_BUSY_SECONDS = 2.0
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS evidence_requests (
  id TEXT PRIMARY KEY, due REAL NOT NULL, effects TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS evidence_requests_workers (
  id TEXT PRIMARY KEY, due REAL NOT NULL, settled INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS evidence_requests_state (format INTEGER NOT NULL, seals TEXT);
INSERT INTO evidence_requests_state (format) SELECT {FORMAT}
WHERE NOT EXISTS (SELECT 1 FROM evidence_requests_state);
COMMIT;
"""
_PUT = "INSERT OR REPLACE INTO evidence_requests VALUES (?, ?, ?)"
_DELETE = "DELETE FROM evidence_requests WHERE id = ?"
_TRANSIENT_FAULTS = ("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_IOERR")
_CHANGES = ("change", "batch")


class OutboxBusyError(SourceError):
    """The outbox is locked or its disk is full, which is no fault of the set-up."""


class RequestOutbox:
    """One worker's way to the file, which a server's workers may share."""

    def __init__(self, path: Path, kinds: Collection[str], since: int) -> None:
        self.name = str(path)
        self.unmapped = 0
        self._path = path
        self._kinds = tuple(kinds)
        self._worker = ids.new_id()
        self._since = since
        self._failed_at = 0.0
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def store(
        self,
        begun: Mapping[str, str],
        finished: Mapping[str, str],
        under_way: Collection[str],
        settled: int,
    ) -> None:
        """Enters requests, and renews leases. All that began before `settled` is now stored."""
        lease = time.time() + LEASE_SECONDS
        with self._transaction() as connection:
            connection.executemany(
                _PUT, [(id_, lease, text) for id_, text in begun.items() if text]
            )
            connection.executemany(_DELETE, [(id_,) for id_ in finished])
            done = [(f"{id_}.done", 0, text) for id_, text in finished.items() if text]
            connection.executemany(_PUT, done)
            renew = "UPDATE evidence_requests SET due = ? WHERE id = ?"
            connection.executemany(renew, [(lease, id_) for id_ in under_way])
            put = "INSERT OR REPLACE INTO evidence_requests_workers VALUES (?, ?, ?)"
            connection.execute(put, (self._worker, lease, settled))

    def leave(self) -> None:
        """Says that this worker has stored all, so that the watch need not wait for it."""
        with self._transaction() as connection:
            delete = "DELETE FROM evidence_requests_workers WHERE id = ?"
            connection.execute(delete, (self._worker,))

    def has_undelivered(self) -> bool:
        return bool(self._due())

    @contextmanager
    def turn(self) -> Iterator[bool]:
        """Whether this worker may deliver meanwhile. One at a time does, since there is one count.

        SQLite's lock works on any system, and ends with its process.
        """
        with ExitStack() as stack:
            try:
                lock = stack.enter_context(closing(sqlite3.connect(f"{self._path}-turn", 0)))
                lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            except sqlite3.Error:
                yield False
            else:
                yield True

    def check(self) -> None:
        with self._transaction() as connection:
            (found,) = connection.execute("SELECT format FROM evidence_requests_state").fetchone()
        if found != FORMAT:
            raise ConfigError(f"{self.name}: has format {found}, and this release reads {FORMAT}")

    def watch(self) -> Watch | None:
        until, expiry = ids.now(), self._expiry()
        with self._transaction() as connection:
            workers = connection.execute("SELECT due, settled FROM evidence_requests_workers")
            for due, settled in workers.fetchall():
                if due > expiry:
                    until = min(until, settled)
                else:  # It died, perhaps with a request that it had been unable to store.
                    self._since = max(self._since, round(due * 1e6))
            connection.execute("DELETE FROM evidence_requests_workers WHERE due <= ?", (expiry,))
        return Watch(self._kinds, self._since, until) if self._since < until else None

    def batches(self, is_finished: bool) -> Iterator[Batch]:
        while rows := self._due():
            yield [entry for _, text in rows for entry in self._loaded(text)]
            with self._transaction() as connection:
                connection.executemany(_DELETE, [(id_,) for id_, _ in rows])

    def load_state(self) -> str | None:
        with self._transaction() as connection:
            cursor = connection.execute("SELECT seals FROM evidence_requests_state")
            state: str | None = cursor.fetchone()[0]
            return state

    def save_state(self, state: str) -> None:
        with self._transaction() as connection:
            connection.execute("UPDATE evidence_requests_state SET seals = ?", (state,))

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    def _expiry(self) -> float:
        """Leases that end by then are over. None is, if the file has just kept everyone out."""
        return time.time() if time.time() > self._failed_at + LEASE_SECONDS else 0

    def _due(self) -> list[tuple[str, str]]:
        expired = "due > 0 AND due <= ?"
        with self._transaction() as connection:
            found = f"SELECT 1 FROM evidence_requests WHERE {expired}"
            if connection.execute(found, (self._expiry(),)).fetchall():
                # Under a new id, so that a late outcome cannot take back what has been counted.
                rename = f"UPDATE evidence_requests SET id = id || '.lost', due = 0 WHERE {expired}"
                connection.execute(rename, (self._expiry(),))
            select = "SELECT id, effects FROM evidence_requests WHERE due = 0 LIMIT ?"
            return connection.execute(select, (BATCH_SIZE,)).fetchall()

    def _loaded(self, text: str) -> Batch:
        try:
            return loaded(text)
        except (ValueError, TypeError, KeyError):
            self._since = ids.now()
            return [Loss("outbox_damaged")]

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                self._connection = self._connection or self._connect()
                with self._connection:
                    yield self._connection
        except (sqlite3.Error, OSError) as error:
            self._failed_at = time.time()
            is_transient = getattr(error, "sqlite_errorname", "").startswith(_TRANSIENT_FAULTS)
            kind = OutboxBusyError if is_transient else SourceError
            raise kind(f"{self.name}: {error}") from None

    def _connect(self) -> sqlite3.Connection:
        if not self._path.exists():  # It holds mapped values.
            self._path.touch(0o600)
        connection = sqlite3.connect(self._path, _BUSY_SECONDS, check_same_thread=False)
        try:
            connection.executescript(_SCHEMA)
        except sqlite3.Error:
            connection.close()
            raise
        return connection


def dumped(effects: Sequence[Effect]) -> str:
    """An entry's text, which is empty for no effects."""
    stored = [
        e._asdict() | {name: normalize_change(getattr(e, name) or {}) for name in _CHANGES}
        for e in effects
    ]
    return json.dumps(stored, default=str) if stored else ""


def loaded(text: str) -> list[Effect]:
    effects = [Effect(**stored) for stored in json.loads(text)]
    return [
        e._replace(
            time=datetime.fromisoformat(str(e.time)), change=e.change or None, batch=e.batch or None
        )
        for e in effects
    ]
