"""The outbox and the triggers of a SQLite database."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

from otel_evidence.config.section import Section
from otel_evidence.contract.errors import ConfigError
from otel_evidence.witness.database.outbox import FORMAT, Delivered, Outbox, Position, Record
from otel_evidence.witness.database.tables import Table
from otel_evidence.witness.source import SourceError

_BUSY_SECONDS = 30
_ORDER = "txn, table_name, row_key, id"
_OPERATIONS = ("insert", "update", "delete")
_STORE = (
    """CREATE TABLE IF NOT EXISTS evidence_outbox (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  txn INTEGER,
  table_name TEXT,
  row_key BLOB,
  nonce INTEGER DEFAULT (random()),
  time INTEGER DEFAULT (CAST(round((julianday('now') - 2440587.5) * 864e5) AS INTEGER) * 1000),
  token TEXT,
  operation TEXT,
  old TEXT,
  new TEXT
)""",
    """CREATE INDEX IF NOT EXISTS evidence_outbox_order
ON evidence_outbox (txn, table_name, row_key)""",
    """INSERT INTO sqlite_sequence SELECT 'evidence_outbox', 0
WHERE NOT EXISTS (SELECT 1 FROM sqlite_sequence WHERE name = 'evidence_outbox')""",
    "CREATE TABLE IF NOT EXISTS evidence_state (format INTEGER NOT NULL, seals TEXT)",
    f"""INSERT INTO evidence_state (format) SELECT {FORMAT}
WHERE NOT EXISTS (SELECT 1 FROM evidence_state)""",
)
# SQLite updates sqlite_sequence when a statement ends, so its value names the statement.
_TRIGGER = """CREATE TRIGGER {trigger} AFTER {event} ON {table} BEGIN
  INSERT INTO evidence_outbox (txn, table_name, row_key, operation, old, new) VALUES (
    (SELECT seq FROM sqlite_sequence WHERE name = 'evidence_outbox'),
    {name},
    CAST({row_key} AS BLOB),
    {operation},
    {old},
    {new});
END"""
_OUR_TRIGGERS = """SELECT name, tbl_name, sql FROM sqlite_master
WHERE type = 'trigger' AND name GLOB 'evidence_*' AND instr(sql, 'evidence_outbox')"""


class SqliteOutbox(Outbox):
    def __init__(self, mapping: Section, path: Path) -> None:
        super().__init__(mapping, str(path))
        if mapping.texts("agent_roles"):
            mapping.refuse("agent_roles", "is for PostgreSQL; SQLite has no roles")
        self._path = path
        self._connection: sqlite3.Connection | None = None

    def installation(self) -> list[str]:
        triggers = [sql for table in self.tables.values() for sql in self._triggers(table)]
        return [*_STORE, *self._drop_triggers(), *triggers]

    def removal(self) -> list[str]:
        tables = ("evidence_outbox", "evidence_state")
        return [*self._drop_triggers(), *(f"DROP TABLE IF EXISTS {name}" for name in tables)]

    def apply(self, statements: Sequence[str]) -> None:
        with self._connected() as connection, connection:
            for statement in ("BEGIN IMMEDIATE", *statements):
                connection.execute(statement)

    def stored_format(self) -> int | None:
        if not self._query("SELECT 1 FROM sqlite_master WHERE name = 'evidence_state'"):
            return None
        return int(self._query("SELECT coalesce(max(format), 0) FROM evidence_state")[0][0])

    def unwatched(self) -> list[str]:
        return [name for name, table in self.tables.items() if not self._is_watched(table)]

    def read(self, after: Position | None, limit: int) -> list[Record]:
        select = f"SELECT {', '.join(Record._fields)} FROM evidence_outbox"
        order = f"ORDER BY {_ORDER} LIMIT ?"
        if after is None:
            return list(map(Record._make, self._query(f"{select} {order}", limit)))
        rows = self._query(f"{select} WHERE ({_ORDER}) > (?, ?, ?, ?) {order}", *after, limit)
        return list(map(Record._make, rows))

    def delete(self, delivered: Delivered) -> None:
        # SQLite has one writer at a time, so no transaction can commit into the range.
        between = f"({_ORDER}) >= (?, ?, ?, ?) AND ({_ORDER}) <= (?, ?, ?, ?)"
        self._query(
            f"DELETE FROM evidence_outbox WHERE {between}", *delivered.first, *delivered.last
        )

    def load_state(self) -> str | None:
        seals: str | None = self._query("SELECT max(seals) FROM evidence_state")[0][0]
        return seals

    def save_state(self, state: str) -> None:
        self._query("UPDATE evidence_state SET seals = ?", state)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _values(self, table: Table, text: str | None) -> dict[str, Any] | None:
        """Newer SQLites write 17 digits of a float, whose last two would spoil a difference."""
        values = super()._values(table, text)
        for column in table.computed_columns:
            if values and isinstance(values[column], float | Decimal):
                values[column] = float(f"{values[column]:.15g}")
        return values

    def _reports_without_token(self, table: Table | None) -> bool:
        return table is not None and table.rule.agent_only

    def _drop_triggers(self) -> list[str]:
        return [f"DROP TRIGGER IF EXISTS {_name(name)}" for name, *_ in self._query(_OUR_TRIGGERS)]

    def _is_watched(self, table: Table) -> bool:
        # A table that is renamed takes its triggers along.
        triggers = {
            name: sql
            for name, on_table, sql in self._query(_OUR_TRIGGERS)
            if on_table.lower() == table.name.lower()
        }
        return all(
            self._json(side, table) in triggers.get(f"evidence_{operation}_{table.name}", "")
            for operation, side in zip(_OPERATIONS, ("NEW", "NEW", "OLD"), strict=True)
        )

    def _json(self, side: str, table: Table) -> str:
        types = dict(self._query("SELECT name, type FROM pragma_table_xinfo(?)", table.name))
        members = (
            f"{_text(column)}, {_spelled(f'{side}.{_name(column)}', types.get(column, ''))}"
            for column in sorted(table.columns)
        )
        return f"json_object({', '.join(members)})"

    def _triggers(self, table: Table) -> list[str]:
        described = self._query("SELECT name, pk FROM pragma_table_xinfo(?)", table.name)
        table.check_columns([column for column, _ in described])
        key = [_name(column) for column, is_key in described if is_key] or ["_rowid_"]
        return [
            _TRIGGER.format(
                trigger=_name(f"evidence_{operation}_{table.name}"),
                event=operation.upper(),
                table=_name(table.name),
                name=_text(table.name),
                row_key=" || ',' || ".join(
                    f"quote({'OLD' if operation == 'delete' else 'NEW'}.{part})" for part in key
                ),
                operation=self._update_or_same(table, [column for column, _ in described])
                if operation == "update"
                else _text(operation),
                old="NULL" if operation == "insert" else self._json("OLD", table),
                new="NULL" if operation == "delete" else self._json("NEW", table),
            )
            for operation in _OPERATIONS
        ]

    def _update_or_same(self, table: Table, columns: Sequence[str]) -> str:
        """Once the table's definition has changed, it may have a column that is not compared."""
        definition = (
            "SELECT length(sql) FROM sqlite_master "
            f"WHERE type = 'table' AND name = {_text(table.name)} COLLATE NOCASE"
        )
        if not (length := self._query(definition)):
            table.section.refuse("target", f"is for {table.name!r}, which is not a table")
        old = ", ".join(f"OLD.{_name(column)} COLLATE BINARY" for column in columns)
        new = ", ".join(f"NEW.{_name(column)}" for column in columns)
        return (
            f"CASE WHEN ({old}) IS ({new})\n      AND ({definition}) = {length[0][0]}\n"
            "      THEN 'same' ELSE 'update' END"
        )

    def _query(self, sql: str, *parameters: object) -> list[Any]:
        with self._connected() as connection:
            return connection.execute(sql, parameters).fetchall()

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        if self._connection is None and not self._path.is_file():
            raise ConfigError(f"{self.name}: no such database file")
        try:
            if self._connection is None:
                self._connection = sqlite3.connect(
                    self._path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
                )
                self._connection.text_factory = lambda data: data.decode(errors="backslashreplace")
            yield self._connection
        except sqlite3.Error as error:
            raise SourceError(f"{self.name}: {error}") from None


def _spelled(value: str, declared_type: str) -> str:
    # JSON refuses a blob, which would fail the write.
    plain = f"iif(typeof({value}) = 'blob', lower(hex({value})), {value})"
    if declared_type.upper() in ("BOOL", "BOOLEAN"):
        return f"CASE {value} WHEN 1 THEN json('true') WHEN 0 THEN json('false') ELSE {plain} END"
    return plain


def _name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
