"""The outbox of a PostgreSQL database."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from otel_evidence.config.section import Section
from otel_evidence.contract.errors import ConfigError
from otel_evidence.witness.database.outbox import Delivered, Outbox, Position, Record
from otel_evidence.witness.database.tables import Table
from otel_evidence.witness.postgres.sql import STORE, Watch, name, revocations
from otel_evidence.witness.source import SourceError

_ORDER = "txn, table_name, row_key, id"
_POSITION = "(%s::bigint, %s::text, %s::bigint, %s::bigint)"
# A transaction's id and a time in microseconds never come again, so no nonce is stored.
_SELECT = f"""SELECT {_ORDER}, 0, (extract(epoch FROM time) * 1000000)::bigint,
token, operation, old, new FROM otel_evidence.outbox"""
# The limit ends the scan: by `<=` alone it would run on to the end of a large transaction.
# `+ 0` leaves the index to the range.
_DELETE = f"""DELETE FROM otel_evidence.outbox WHERE ctid = ANY(ARRAY(SELECT place FROM (
  SELECT ctid AS place, {_ORDER} FROM otel_evidence.outbox
  WHERE ({_ORDER}) >= {_POSITION} AND txn + 0 = ANY(%s::bigint[]) ORDER BY {_ORDER} LIMIT %s
) AS batch WHERE ({_ORDER}) <= {_POSITION}))"""
_TABLE = """SELECT nspname, relname,
relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = pg_class.oid)
FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE pg_class.oid = to_regclass(%s) AND relkind IN ('r', 'p')"""
_PARTITIONS = """SELECT nspname, relname FROM pg_partition_tree(to_regclass(%s))
JOIN pg_class ON pg_class.oid = relid JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE level > 0 AND relkind = 'r' ORDER BY 1, 2"""
# The type of a domain is the one that it is based on.
_COLUMNS = """SELECT attname, base.typname, coalesce(attnum = ANY(indkey), false)
FROM pg_attribute JOIN pg_type AS own ON own.oid = atttypid
JOIN pg_type AS base ON base.oid = coalesce(nullif(own.typbasetype, 0), own.oid)
LEFT JOIN pg_index ON indrelid = attrelid AND indisprimary
WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
_FUNCTIONS = "SELECT proname FROM pg_proc WHERE pronamespace = to_regnamespace('otel_evidence')"
# Each partition has a copy of a trigger, which can be switched off by itself.
_LIVE_TRIGGERS = """SELECT tgname, prosrc FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid
WHERE tgrelid = to_regclass(%s) AND NOT EXISTS (
  SELECT FROM pg_trigger WHERE tgfoid = pg_proc.oid AND tgenabled NOT IN ('O', 'A'))"""
_FAVOURED = """SELECT rolname FROM pg_default_acl, aclexplode(defaclacl), pg_roles
WHERE pg_roles.oid = grantee AND rolname <> current_user"""
# The owner of a table can switch its triggers off.
_CAN_TAMPER = """SELECT
has_table_privilege(%(role)s, 'otel_evidence.outbox', 'INSERT, UPDATE, DELETE, TRUNCATE')
OR EXISTS (SELECT FROM pg_trigger JOIN pg_class ON pg_class.oid = tgrelid
           WHERE tgname = 'evidence_insert' AND pg_has_role(%(role)s, relowner, 'MEMBER'))"""


class PostgresOutbox(Outbox):
    def __init__(self, mapping: Section, url: str) -> None:
        self._url = re.sub(r"^(postgres(?:ql)?)\+\w+:", r"\1:", url)  # as SQLAlchemy spells it
        database = _database_of(self._url)
        super().__init__(mapping, f"PostgreSQL database {database!r}" if database else "PostgreSQL")
        self._agent_roles = mapping.texts("agent_roles")
        self._connection: psycopg.Connection[Any] | None = None

    def installation(self) -> list[str]:
        for role in self._agent_roles:
            if not self._query("SELECT FROM pg_roles WHERE rolname = %s", [role]):
                self.mapping.refuse("agent_roles", f"names a role that does not exist: {role!r}")
        # Default privileges would hand the new outbox out. An admin's later grants are kept.
        favoured = [] if self.stored_format() else [role for (role,) in self._query(_FAVOURED)]
        return [
            *STORE,
            *(
                f"DROP FUNCTION {name('otel_evidence', function)} CASCADE"
                for (function,) in self._query(_FUNCTIONS)
            ),
            *(sql for table in self.tables.values() for sql in self._watch(table).statements()),
            *revocations(sorted({*self._agent_roles, *favoured})),
        ]

    def removal(self) -> list[str]:
        return ["DROP SCHEMA IF EXISTS otel_evidence CASCADE"]

    def apply(self, statements: Sequence[str]) -> None:
        with self._connected() as connection, connection.transaction():
            # Waiting for a table's lock would hold up everyone who comes after.
            for statement in ("SET LOCAL lock_timeout = '10s'", *statements):
                connection.execute(statement)

    def stored_format(self) -> int | None:
        if not self._query("SELECT to_regclass('otel_evidence.state')")[0][0]:
            return None
        return int(self._query("SELECT coalesce(max(format), 0) FROM otel_evidence.state")[0][0])

    def check(self) -> None:
        super().check()
        for role in self._agent_roles:
            if self._query(_CAN_TAMPER, {"role": role})[0][0]:
                cause = f"names {role!r}, which can edit the outbox or owns a watched table"
                self.mapping.refuse("agent_roles", f"{cause}; give the tool a role of its own")

    def unwatched(self) -> list[str]:
        return [
            watch.table.name
            for watch in map(self._watch, self.tables.values())
            if not watch.is_installed(
                dict(self._query(_LIVE_TRIGGERS, [name(*watch.qualified_name)]))
            )
        ]

    def read(self, after: Position | None, limit: int) -> list[Record]:
        where = f"WHERE ({_ORDER}) > {_POSITION}" if after else ""
        rows = self._query(f"{_SELECT} {where} ORDER BY {_ORDER} LIMIT %s", [*(after or ()), limit])
        return list(map(Record._make, rows))

    def delete(self, delivered: Delivered) -> None:
        first, last, transactions, size = delivered
        self._query(_DELETE, [*first, transactions, size, *last])

    def load_state(self) -> str | None:
        seals: str | None = self._query("SELECT max(seals) FROM otel_evidence.state")[0][0]
        return seals

    def save_state(self, state: str) -> None:
        self._query("UPDATE otel_evidence.state SET seals = %s", [state])

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _watch(self, table: Table) -> Watch:
        quoted = [name(*table.name.split(".", 1))]
        found = self._query(_TABLE, quoted)
        columns = self._query(_COLUMNS, quoted) if found else []
        types = {column: kind for column, kind, _ in columns}
        table.check_columns(types)
        schema, relation, has_heirs = found[0]
        if has_heirs:  # a statement that wrote only to their rows would seem to have found none
            cause = "is for a table that others inherit from, whose rows its triggers cannot see"
            table.section.refuse("target", f"{cause}; map those tables instead")
        primary_key = [column for column, _, is_key in columns if is_key]
        partitions = self._query(_PARTITIONS, quoted)
        return Watch(table, (schema, relation), partitions, types, primary_key, self._agent_roles)

    def _query(self, sql: str, parameters: Any = None) -> list[Any]:
        with self._connected() as connection:
            cursor = connection.execute(sql, parameters)
            return cursor.fetchall() if cursor.description is not None else []

    @contextmanager
    def _connected(self) -> Iterator[psycopg.Connection[Any]]:
        try:
            if self._connection is None or self._connection.closed:
                self._connection = psycopg.connect(
                    self._url, autocommit=True, prepare_threshold=None, client_encoding="utf8"
                )
                # An outbox's statistics are always stale, and a scan for each batch is quadratic.
                self._connection.execute("SET enable_seqscan = off; SET enable_bitmapscan = off")
                self._connection.execute("SET jit = off")
            yield self._connection
        except psycopg.Error as error:
            cause = error.diag.message_primary or str(error).partition("\n")[0]
            raise SourceError(f"{self.name}: {cause}") from None


def _database_of(url: str) -> object:
    """Refuses a URL where libpq would take a part of the password for a name, and print it."""
    try:
        parts = conninfo_to_dict(url)
    except psycopg.Error:  # its message may quote the password
        parts = None
    if (
        parts is None
        or re.match(r"\w+://(?:[^@/]*@|[^@/]*/)[^?]*@", url)
        or not re.fullmatch(r"[\d,]*", str(parts.get("port", "")))
    ):
        advice = "percent-encode any @, / or % in its user and password"
        raise ConfigError(f"the PostgreSQL URL cannot be read; {advice}")
    return parts.get("dbname")
