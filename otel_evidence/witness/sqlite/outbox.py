"""The outbox of a SQLite database."""

import hashlib
import json
import re
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

from otel_evidence.config.section import Section
from otel_evidence.contract.errors import ConfigError
from otel_evidence.record.templates import decoded
from otel_evidence.witness.database.outbox import FORMAT, Delivered, Outbox
from otel_evidence.witness.database.rows import Position, Record
from otel_evidence.witness.database.tables import ARROW, Table
from otel_evidence.witness.effects import UnmappableError, parse_json
from otel_evidence.witness.source import Batch, SourceError
from otel_evidence.witness.sqlite import sql
from otel_evidence.witness.sqlite.progress import Mark, Progress, ProgressFile
from otel_evidence.witness.sqlite.schema import read_shape
from otel_evidence.witness.sqlite.statements import name, text

_BUSY_SECONDS = 30
_QUIET_SECONDS = 0.05
_ESCAPES = {code: f"\\u{code:04x}" for code in range(32)}
_ORDER = "txn, table_name, row_key, id"
_OUR_TRIGGERS = """SELECT name, sql, tbl_name FROM sqlite_master
WHERE type = 'trigger' AND name GLOB 'evidence_*'
AND (instr(sql, 'evidence_outbox') OR instr(sql, 'evidence_conflicts'))"""
_NEWER_TRIGGERS = """SELECT sql FROM sqlite_master
WHERE type = 'trigger' AND tbl_name = ?1 COLLATE NOCASE
AND rowid > (SELECT rowid FROM sqlite_master WHERE name = 'evidence_insert_' || ?1)"""
# SQLite runs the newest trigger first. One like this keeps the write, and skips the older triggers.
_SKIPS_OLDER = re.compile(
    r"\bAFTER\s+(?:INSERT|UPDATE|DELETE)\b.*\bRAISE\s*\(\s*(?:IGNORE|FAIL)\b", re.I | re.S
)
_DELETE = """DELETE FROM evidence_outbox WHERE id IN (SELECT id FROM evidence_outbox
WHERE id <= (SELECT id FROM evidence_outbox WHERE id = ? AND nonce = ?) ORDER BY id LIMIT 50000)"""
_ALL_COLUMNS = """SELECT tables.name, columns.name, pk > 0
FROM pragma_table_list AS tables, pragma_table_info(tables.name) AS columns
WHERE tables.type = 'table' AND tables.schema = 'main' AND tables.name NOT GLOB 'sqlite_*'
AND tables.name NOT GLOB '*evidence_*' ORDER BY 1, cid"""
_ALL_LINKS = f"""SELECT DISTINCT tables.name, "from" || '{ARROW}' || far.name, false
FROM pragma_table_list AS tables, pragma_foreign_key_list(tables.name) AS own,
  pragma_index_list("table") AS indexes, pragma_index_info(indexes.name) AS far
WHERE tables.type = 'table' AND tables.schema = 'main' AND "unique" AND origin <> 'pk'
AND far.name NOT NULL AND far.name IS NOT "to"
AND (SELECT count(*) FROM pragma_index_info(indexes.name)) = 1
AND own.id NOT IN (SELECT id FROM pragma_foreign_key_list(tables.name) WHERE seq > 0)
ORDER BY 1, 2"""


class SqliteOutbox(Outbox):
    def __init__(self, mapping: Section, path: Path) -> None:
        super().__init__(mapping, str(path))
        if mapping.texts("agent_roles"):
            mapping.refuse("agent_roles", "is for PostgreSQL; SQLite has no roles")
        self._path = path
        self._file = ProgressFile(path)
        self._progress = Progress()
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()

    def installation(self) -> list[str]:
        statements = [*sql.STORE, *self._drop_triggers()]
        if self.stored_format() != FORMAT:
            statements += [
                "ALTER TABLE evidence_state ADD COLUMN since INTEGER",
                "ALTER TABLE evidence_state ADD COLUMN triggers TEXT",
                "INSERT INTO evidence_state (format) SELECT 0 "
                "WHERE NOT EXISTS (SELECT 1 FROM evidence_state)",
            ]
        elif self._were_triggers_disturbed():
            statements.append(f"{sql.RECORD} VALUES ({sql.STATEMENT}, '', x'', 'gap', NULL, NULL)")
        hashes = {}
        for table, triggers in self._triggers().items():
            created = triggers.by_name()
            hashes[table] = {trigger: _hash(each) for trigger, each in created.items()}
            lookup = f"{text(table)}, {text(triggers.lookup())}"
            statements += [*created.values(), f"INSERT INTO evidence_lookups VALUES ({lookup})"]
        state = f"format = {FORMAT}, since = {sql.NOW}, triggers = {text(json.dumps(hashes))}"
        return [*statements, f"UPDATE evidence_state SET {state}"]

    def is_up_to_date(self) -> bool:
        wanted = {t: s for each in self._triggers().values() for t, s in each.by_name().items()}
        return wanted == self._installed()

    def removal(self) -> list[str]:
        return [*self._drop_triggers(), *(f"DROP TABLE IF EXISTS {table}" for table in sql.TABLES)]

    def remove(self) -> None:
        super().remove()
        self._file.path.unlink(missing_ok=True)

    def apply(self, statements: Sequence[str]) -> None:
        with self._connected() as connection, connection:
            for statement in ("BEGIN IMMEDIATE", *statements):
                connection.execute(statement)

    def stored_format(self) -> int | None:
        if not self._query("SELECT 1 FROM sqlite_master WHERE name = 'evidence_state'"):
            return None
        return int(self._query("SELECT coalesce(max(format), 0) FROM evidence_state")[0][0])

    def has_triggers(self, table: Table) -> bool:
        # A table that is renamed takes its triggers along.
        found = {t for t, _, on in self._query(_OUR_TRIGGERS) if on.lower() == table.name.lower()}
        return all(f"evidence_{e}_{table.name}" in found for e in ("insert", "update", "delete"))

    def is_watched(self, table: Table) -> bool:
        wanted, installed = sql.Triggers(read_shape(table, self._query)), self._installed()
        return not self._can_be_skipped(table.name) and all(
            sql.without_comparison(installed.get(trigger, "")) == sql.without_comparison(created)
            for trigger, created in wanted.by_name().items()
        )

    def intact_since(self) -> int | None:
        return int(self._query("SELECT max(since) FROM evidence_state")[0][0])

    def columns(self) -> list[tuple[str, str, bool]]:
        return self._query(_ALL_COLUMNS) + self._query(_ALL_LINKS)

    def has_undelivered(self) -> bool:
        return self._newest().id > self._saved_progress().done.id

    def batches(self, is_finished: bool) -> Iterator[Batch]:
        self._progress = self._saved_progress()
        was_cut_short = self._progress.goal.id > 0
        for _ in range(1 + was_cut_short):
            if not self._progress.goal.id:
                self._progress = Progress(self._progress.done, self._newest())
            yield from super().batches(is_finished)
            if self._progress.goal.id > self._progress.done.id:
                self._file.save(Progress(self._progress.goal), self._file.state())
            self._progress = Progress(max(self._progress.done, self._progress.goal))
        while is_finished and self._holds(self._progress.done) and self._delete_if_alone():
            pass

    def read(self, after: Position | None, limit: int) -> list[Record]:
        done, goal, reached = self._progress
        if goal.id <= done.id:
            return []
        if after is None and reached.id:
            after = self._query(f"SELECT {_ORDER} FROM evidence_outbox WHERE id = ?", reached.id)[0]
        elif after is None:
            first = self._query("SELECT min(+txn) FROM evidence_outbox WHERE id > ?", done.id)
            after = (first[0][0], "", b"", 0)
        rows = self._query(
            f"SELECT {', '.join(Record._fields)} FROM evidence_outbox WHERE ({_ORDER}) > "
            f"(?, ?, ?, ?) AND +id > ? AND +id <= ? ORDER BY {_ORDER} LIMIT ?",
            *(*after, done.id, goal.id, limit),
        )
        return list(map(Record._make, rows))

    def delete(self, delivered: Delivered) -> None:
        reached = Mark(delivered.last.id, delivered.last.nonce)
        self._file.save(self._progress._replace(reached=reached), self._file.state())

    def load_state(self) -> str | None:
        """Format 1 kept it in the database."""
        return self._file.state() or self._query("SELECT max(seals) FROM evidence_state")[0][0]

    def save_state(self, state: str) -> None:
        self._file.save(self._file.progress(), state)

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    def values(self, table: Table, recorded: str | None) -> dict[str, Any] | None:
        if not (values := super().values(table, recorded and recorded.translate(_ESCAPES))):
            return values
        for column, value in values.items():
            if value == sql.GONE:
                raise UnmappableError(f"the column {column} has gone")
            if isinstance(value, dict) and sql.JSON_TEXT in value:
                values[column] = value[sql.JSON_TEXT]
                if decoded(values[column]) is not None:
                    values[column] = parse_json(values[column])
            elif isinstance(value, float | Decimal):
                # The last two of a float's 17 digits would spoil a difference.
                is_computed = column in table.computed_columns
                values[column] = float(f"{value:.15g}" if is_computed else value)
        return values

    def reports_without_token(self, table: Table | None) -> bool:
        return table is not None and table.rule.agent_only

    def _triggers(self) -> dict[str, sql.Triggers]:
        return {t.name: sql.Triggers(read_shape(t, self._query)) for t in self.tables.values()}

    def _installed(self) -> dict[str, str]:
        return {trigger: created for trigger, created, _ in self._query(_OUR_TRIGGERS)}

    def _drop_triggers(self) -> list[str]:
        made = self._installed().keys() | {t for each in self._hashes().values() for t in each}
        return [f"DROP TRIGGER IF EXISTS {name(trigger)}" for trigger in sorted(made)]

    def _hashes(self) -> dict[str, dict[str, str]]:
        """Those of the triggers that the last installation made, by table."""
        if self.stored_format() != FORMAT:
            return {}
        return dict(json.loads(self._query("SELECT max(triggers) FROM evidence_state")[0][0]))

    def _can_be_skipped(self, table: str) -> bool:
        return any(_SKIPS_OLDER.search(each) for (each,) in self._query(_NEWER_TRIGGERS, table))

    def _were_triggers_disturbed(self) -> bool:
        installed, hashes = self._installed(), self._hashes()
        return any(map(self._can_be_skipped, self.tables)) or any(
            _hash(installed.get(trigger, "")) != expected
            for table in self.tables
            for trigger, expected in hashes.get(table, {}).items()
        )

    def _newest(self) -> Mark:
        rows = self._query("SELECT id, nonce FROM evidence_outbox ORDER BY id DESC LIMIT 1")
        return Mark(*rows[0]) if rows else Mark()

    def _holds(self, mark: Mark) -> bool:
        return bool(self._query("SELECT 1 FROM evidence_outbox WHERE id = ? AND nonce = ?", *mark))

    def _saved_progress(self) -> Progress:
        """Records are deleted in order. So if `done` has gone, all that are left are new."""
        done, goal, reached = self._file.progress()
        done = done if self._holds(done) else Mark()
        can_go_on = self._holds(goal) and self._holds(reached)
        return Progress(done, goal, reached) if can_go_on else Progress(done)

    def _delete_if_alone(self) -> bool:
        """Deletes delivered records, unless the database is being written or read."""
        version = self._query("PRAGMA data_version")
        time.sleep(_QUIET_SECONDS)
        if self._query("PRAGMA data_version") != version:
            return False
        self.close()
        with suppress(sqlite3.OperationalError), closing(self._open(timeout=0)) as alone, alone:
            alone.execute("PRAGMA locking_mode = EXCLUSIVE")
            alone.execute("BEGIN EXCLUSIVE")
            return alone.execute(_DELETE, self._progress.done).rowcount > 0
        return False

    def _query(self, query: str, *parameters: object) -> list[Any]:
        with self._connected() as connection:
            return connection.execute(query, parameters).fetchall()

    def _open(self, timeout: float) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path, timeout=timeout, isolation_level=None, check_same_thread=False
        )
        connection.text_factory = lambda data: data.decode(errors="backslashreplace")
        return connection

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self._connection is None and not self._path.is_file():
                raise ConfigError(f"{self.name}: no such database file")
            try:
                self._connection = self._connection or self._open(_BUSY_SECONDS)
                yield self._connection
            except sqlite3.Error as error:
                raise SourceError(f"{self.name}: {error}") from None


def _hash(trigger: str) -> str:
    return hashlib.sha256(sql.without_comparison(trigger).encode()).hexdigest()[:16]
