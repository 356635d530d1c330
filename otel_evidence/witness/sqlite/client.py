"""A sqlite3 connection that tells the outbox which action and transaction a row belongs to.

SQLite has neither session variables nor transaction ids. The database's own triggers therefore
leave both out, so that any connection can write, and a temporary trigger here fills them in.
"""

import os
import sqlite3
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal, Self

from otel_evidence.witness.database.statements import replaces, written_table
from otel_evidence.witness.tokens import aim_to_send, token_to_send

_ATTACH = (
    """CREATE TEMP TRIGGER IF NOT EXISTS evidence_token AFTER INSERT ON main.evidence_outbox BEGIN
      UPDATE evidence_outbox SET token = evidence_token(), txn = evidence_transaction(NEW.txn)
      WHERE id = NEW.id;
      -- The row that REPLACE put in is the one that it deleted, even under a new generated id.
      UPDATE evidence_outbox SET row_key = NEW.row_key
      WHERE NEW.operation = 'insert' AND id = NEW.id - 1 AND id > NEW.txn
        AND operation = 'delete' AND table_name = NEW.table_name;
    END""",
    # Through a view, so that changes() and last_insert_rowid() stay the application's.
    "CREATE TEMP VIEW IF NOT EXISTS evidence_no_row AS SELECT NULL AS name, NULL AS aim",
    """CREATE TEMP TRIGGER IF NOT EXISTS evidence_no_row INSTEAD OF INSERT ON evidence_no_row BEGIN
      INSERT INTO evidence_outbox (txn, table_name, row_key, operation, new)
      VALUES ((SELECT seq FROM main.sqlite_sequence WHERE name = 'evidence_outbox'),
              NEW.name, x'', 'no_row', NEW.aim);
    END""",
)
_WATCHED = """SELECT substr(name, length('evidence_insert_') + 1) FROM main.sqlite_master
WHERE type = 'trigger' AND name = 'evidence_insert_' || ? COLLATE NOCASE"""
# `WITH` keeps sqlite3 from opening a transaction that the application would not commit.
_NO_ROW = f"WITH watched AS ({_WATCHED}) INSERT INTO evidence_no_row SELECT *, ? FROM watched"
_MAY_RECURSE = """SELECT 1 FROM pragma_recursive_triggers
WHERE NOT recursive_triggers AND NOT EXISTS (
  SELECT 1 FROM (SELECT * FROM main.sqlite_master UNION ALL SELECT * FROM sqlite_temp_master)
  WHERE type = 'trigger' AND NOT instr(sql, 'evidence_outbox'))"""


def connect_sqlite(database: str | os.PathLike[str], **options: Any) -> sqlite3.Connection:
    """`sqlite3.connect`, for a connection whose writes carry the current call's token."""
    return sqlite3.connect(database, factory=Connection, **options)


class Cursor(sqlite3.Cursor):
    connection: "Connection"

    def execute(self, sql: str, parameters: Any = (), /) -> Self:
        with self.connection._statement(sql):  # noqa: SLF001
            return super().execute(sql, parameters)

    def executemany(self, sql: str, parameters: Any, /) -> Self:
        with self.connection._statement(sql):  # noqa: SLF001
            return super().executemany(sql, parameters)

    def executescript(self, script: str, /) -> sqlite3.Cursor:
        self.connection._attach_if_needed()  # noqa: SLF001
        self.connection._transaction = None  # noqa: SLF001
        return super().executescript(script)


class Connection(sqlite3.Connection):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._transaction: int | None = None
        self._in_statement = self._is_attached = False
        this = weakref.proxy(self)
        self.create_function("evidence_token", 0, token_to_send)
        self.create_function("evidence_transaction", 1, lambda first: this._transaction_of(first))  # noqa: SLF001
        self._attach()

    def cursor(self, factory: Any = Cursor) -> Any:
        return super().cursor(factory)

    def execute(self, sql: str, parameters: Any = (), /) -> Any:
        return self.cursor().execute(sql, parameters)

    def executemany(self, sql: str, parameters: Any, /) -> Any:
        return self.cursor().executemany(sql, parameters)

    def executescript(self, script: str, /) -> Any:
        return self.cursor().executescript(script)

    def commit(self) -> None:
        super().commit()
        self._transaction = None

    def rollback(self) -> None:
        self._transaction = None
        super().rollback()

    def __exit__(self, *exception: Any) -> Literal[False]:
        self._transaction = None
        return super().__exit__(*exception)

    def _transaction_of(self, statement: int) -> int:
        """A transaction goes by its first statement. Where in doubt, a statement stands alone."""
        if not (self._in_statement and self.in_transaction):
            return statement
        if self._transaction is None:
            self._transaction = statement
        return self._transaction

    @contextmanager
    def _statement(self, sql: str) -> Iterator[None]:
        self._attach_if_needed()
        if not self.in_transaction:
            self._transaction = None
        shows_replaced_rows = replaces(sql) and self._show_replaced_rows(sql)
        changes, self._in_statement = self.total_changes, True
        try:
            yield
        finally:
            self._in_statement = False
            if shows_replaced_rows:
                super().execute("PRAGMA recursive_triggers = OFF")
            if not self.in_transaction:
                self._transaction = None
        aim = aim_to_send() if self.total_changes == changes else None
        if aim and (table := self._watched_table(sql)):
            super().execute(_NO_ROW, (table, aim))

    def _watched_table(self, sql: str) -> str | None:
        table = written_table(sql)
        return table if table and super().execute(_WATCHED, (table,)).fetchall() else None

    def _show_replaced_rows(self, sql: str) -> bool:
        """REPLACE fires delete triggers only under `recursive_triggers`.

        That is switched on only where the application cannot tell. It would fire the application's
        own triggers too, and abort a query that is still being read.
        """
        if not (token_to_send() and self._watched_table(sql)):
            return False
        if not super().execute(_MAY_RECURSE).fetchall():
            return False
        try:
            self.create_function("evidence_token", 0, token_to_send)
        except sqlite3.OperationalError:  # SQLite redefines none while a statement is running
            return False
        super().execute("PRAGMA recursive_triggers = ON")
        return True

    def _attach_if_needed(self) -> None:
        if not self._is_attached and token_to_send():
            self._attach()

    def _attach(self) -> None:
        # Without an outbox the application runs on, and its actions lack their effects.
        with suppress(sqlite3.DatabaseError):
            for statement in _ATTACH:
                super().execute(statement)
            self._is_attached = not self.in_transaction  # or a rollback may yet undo it
