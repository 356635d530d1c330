"""The temporary triggers that put a token and a transaction on a connection's records.

SQLite has neither session variables nor transaction ids. The database's own triggers therefore
leave both out, so that any connection can write.
"""

import sqlite3
import time
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

from otel_evidence.contract.errors import EvidenceError
from otel_evidence.witness.database.aims import Aim
from otel_evidence.witness.sqlite.progress import Mark, ProgressFile
from otel_evidence.witness.sqlite.sql import RECORD, STATEMENT
from otel_evidence.witness.sqlite.statements import Write
from otel_evidence.witness.tokens import current_sender

_READ_PROGRESS_EVERY_SECONDS = 0.2
_TRIGGERS = {
    "evidence_token": """AFTER INSERT ON main.evidence_outbox BEGIN
      UPDATE evidence_outbox SET token = evidence_token(), txn = evidence_transaction(NEW.txn)
      WHERE id = NEW.id;
    END""",
    # The condition spares each record a temporary table, which SQLite would make for `IN`.
    "evidence_delivered": """AFTER INSERT ON main.evidence_outbox
    WHEN (SELECT min(id) FROM evidence_outbox) <= evidence_done(0) BEGIN
      DELETE FROM evidence_outbox WHERE id IN (
        SELECT id FROM evidence_outbox WHERE id <= (
          SELECT id FROM evidence_outbox WHERE id = evidence_done(0) AND nonce = evidence_done(1)
        ) ORDER BY id LIMIT 100);
    END""",
    # Through a view, so that changes() and last_insert_rowid() stay the application's.
    "evidence_no_row": f"""INSTEAD OF INSERT ON evidence_no_row BEGIN
      {RECORD} VALUES ({STATEMENT}, NEW.name, NEW.row_key, NEW.operation, NEW.old, NEW.new);
    END""",
    **{
        f"{table}_{event}": f"AFTER {event} ON main.{table} BEGIN SELECT evidence_count(); END"
        for table in ("evidence_outbox", "evidence_conflicts")
        for event in ("insert", "update", "delete")
    },
}
_VIEW = """CREATE TEMP VIEW IF NOT EXISTS evidence_no_row (name, row_key, operation, old, new)
AS SELECT NULL, NULL, NULL, NULL, NULL"""
_LOOKUP = "SELECT query FROM main.evidence_lookups WHERE table_name = ?"
# A witness of format 1 cannot look at a row, so an update of none has no effect under it.
_FORMAT_1_LOOKUP = """SELECT 'SELECT ' || quote(substr(name, length('evidence_insert_') + 1))
|| ', zeroblob(0), ''no_row'', NULL, :label WHERE :verb <> ''update'' OR length(:target) = 0'
FROM main.sqlite_master WHERE name = 'evidence_insert_' || ? COLLATE NOCASE"""
_OURS = "FROM sqlite_temp_master WHERE name GLOB 'evidence_*' AND type = 'trigger'"


class Stamps:
    def __init__(self, connection: sqlite3.Connection) -> None:
        # How many rows the witness's triggers have changed, and how many records they have made.
        self.changes = self.records = 0
        self.is_in_statement = False
        # A forgotten connection must still be closed at once.
        self._connection: Any = weakref.ref(connection)
        self._transaction: int | None = None
        self._file: ProgressFile | None = None
        self._done, self._read_at = Mark(), -_READ_PROGRESS_EVERY_SECONDS
        connection.create_function("evidence_token", 0, lambda: current_sender().token or None)
        connection.create_function("evidence_transaction", 1, self._transaction_of)
        connection.create_function("evidence_done", 1, self._delivered)
        connection.create_function("evidence_count", 0, self._count)

    def attach(self) -> bool:
        """Whether the records are stamped. A pragma or a rollback can drop the triggers.

        This takes no lock on the database, which would turn the application's wait into an error.
        """
        is_stamped = False
        with suppress(sqlite3.DatabaseError):
            if self._rows(f"SELECT count(*) {_OURS}")[0][0] == len(_TRIGGERS):
                return True
            for name, definition in _TRIGGERS.items():
                self._rows(f"CREATE TEMP TRIGGER IF NOT EXISTS {name} {definition}")
                if not is_stamped:  # There is an outbox, and the first trigger is on it.
                    is_stamped = True
                    self._file = ProgressFile(Path(self._rows("PRAGMA database_list")[0][2]))
                    self._rows(_VIEW)
        return is_stamped

    def is_missing(self) -> bool:
        """Whether the database has an outbox, whose records are not being stamped."""
        stamped = self._rows(f"SELECT 1 {_OURS} AND name = 'evidence_token'")
        return not stamped and self._has_outbox()

    def detach_if_removed(self) -> bool:
        """Triggers whose table has gone make ALTER TABLE fail, and DROP no longer finds them."""
        if not self._rows(f"SELECT 1 {_OURS}") or self._has_outbox():
            return False
        for name in _TRIGGERS:
            self._rows(f"DROP TRIGGER IF EXISTS temp.{name}")
        was_writable = self._rows("PRAGMA writable_schema")[0][0]
        self._rows("PRAGMA writable_schema = ON")
        self._rows(f"WITH unused AS (SELECT 1) DELETE {_OURS}")
        self._rows(f"PRAGMA writable_schema = {was_writable}")
        return True

    def record_no_row(self, write: Write, aim: Aim) -> None:
        # If this fails, the call lacks its effect, and so does not pass.
        with suppress(sqlite3.DatabaseError):
            has_lookups = self._rows("PRAGMA main.table_info(evidence_lookups)")
            for (query,) in self._rows(_LOOKUP if has_lookups else _FORMAT_1_LOOKUP, [write.table]):
                # `WITH` keeps sqlite3 from opening a transaction that nobody would commit.
                insert = f"WITH found AS ({query}) INSERT INTO evidence_no_row SELECT * FROM found"
                self._rows(insert, {"verb": write.verb, **aim._asdict()})

    def end_transaction(self) -> None:
        self._transaction = None

    def _transaction_of(self, statement: int) -> int:
        """A transaction goes by its first statement. Where in doubt, a statement stands alone."""
        self.records += 1
        if not (self.is_in_statement and self._connection().in_transaction):
            return statement
        if self._transaction is None:
            self._transaction = statement
        return self._transaction

    def _delivered(self, part: int) -> int:
        if self._file and time.monotonic() > self._read_at + _READ_PROGRESS_EVERY_SECONDS:
            self._read_at = time.monotonic()
            with suppress(EvidenceError):  # The records are then only kept for longer.
                self._done = self._file.progress().done
        return self._done[part]

    def _count(self) -> None:
        self.changes += 1

    def _has_outbox(self) -> bool:
        return bool(self._rows("SELECT 1 FROM main.sqlite_master WHERE name = 'evidence_outbox'"))

    def _rows(self, query: str, parameters: Any = ()) -> list[Any]:
        """Runs a query of ours, whatever the application has made of rows and of text."""
        connection = self._connection()
        theirs, connection.text_factory = connection.text_factory, str
        try:
            return sqlite3.Cursor(connection).execute(query, parameters).fetchall()
        finally:
            connection.text_factory = theirs
