"""The outbox of a PostgreSQL database.

No high-water mark is kept, so a transaction that commits late is found by the next pass.
"""

import json
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from otel_evidence.config.section import Section
from otel_evidence.contract.errors import ConfigError
from otel_evidence.record.values import logger
from otel_evidence.witness.database.outbox import FORMAT, Delivered, Outbox
from otel_evidence.witness.database.rows import Position, Record
from otel_evidence.witness.database.tables import ARROW, Table
from otel_evidence.witness.postgres import catalog
from otel_evidence.witness.postgres.catalog import name, text
from otel_evidence.witness.postgres.sql import GAP, STORE, Triggers, revocations
from otel_evidence.witness.source import SourceError

_INSTALL_SECONDS = 30
# Everyone who wants a table waits behind a waiting installation, so it gives way and tries again.
_GIVE_WAY = "SET LOCAL lock_timeout = '100ms'"
# An outbox's statistics are always stale, and a scan for each batch is quadratic. The settings are
# local, since a pooler gives the session to others.
_USE_INDEX = (
    "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off"
)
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
_FAVOURED = """SELECT rolname FROM pg_default_acl, aclexplode(defaclacl), pg_roles
WHERE pg_roles.oid = grantee AND rolname <> current_user"""
# The owner of a table can switch its triggers off.
_CAN_TAMPER = """SELECT
has_table_privilege(%(role)s, 'otel_evidence.outbox', 'INSERT, UPDATE, DELETE, TRUNCATE')
OR EXISTS (SELECT FROM pg_trigger JOIN pg_class ON pg_class.oid = tgrelid
           WHERE tgname = 'evidence_insert' AND pg_has_role(%(role)s, relowner, 'MEMBER'))"""
_FUNCTIONS = "SELECT proname FROM pg_proc WHERE pronamespace = to_regnamespace('otel_evidence')"
_PUBLICATIONS = """SELECT pubname FROM pg_publication WHERE puballtables
UNION SELECT pubname FROM pg_publication_tables WHERE schemaname = 'otel_evidence' ORDER BY 1"""
_ALL_COLUMNS = f"""SELECT
  CASE WHEN pg_table_is_visible(pg_class.oid) THEN relname ELSE nspname || '.' || relname END,
  column_name, is_key
FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace JOIN (
  SELECT attrelid, attname::text, coalesce(attnum = ANY(indkey), false), attnum
  FROM pg_attribute LEFT JOIN pg_index ON indrelid = attrelid AND indisprimary
  WHERE attnum > 0 AND NOT attisdropped
  UNION
  SELECT conrelid, foreign_key || '{ARROW}' || attname, false, NULL FROM {catalog.FOREIGN_KEYS}
  JOIN pg_index ON indrelid = confrelid AND indisunique AND indnkeyatts = 1
  JOIN pg_attribute ON attrelid = confrelid AND attnum = indkey[0] AND attname <> key
  WHERE has_column_privilege(attrelid, attnum, 'SELECT')
) AS columns (table_oid, column_name, is_key, place) ON table_oid = pg_class.oid
WHERE (relkind = 'p' OR relkind = 'r' AND NOT relhassubclass) AND NOT relispartition
AND nspname NOT IN ('information_schema', 'otel_evidence') AND NOT starts_with(nspname, 'pg_')
ORDER BY 1, place, 2"""


class PostgresOutbox(Outbox):
    def __init__(self, mapping: Section, url: str) -> None:
        self._url = re.sub(r"^(postgres(?:ql)?)\+\w+:", r"\1:", url)  # as SQLAlchemy spells it
        database = _database_of(self._url)
        super().__init__(mapping, f"PostgreSQL database {database!r}" if database else "PostgreSQL")
        self._agent_roles = mapping.texts("agent_roles")
        self._connection: psycopg.Connection[Any] | None = None
        self._lock = threading.RLock()
        self._has_warned = False

    def installation(self) -> list[str]:
        for role in self._agent_roles:
            if not self._query("SELECT FROM pg_roles WHERE rolname = %s", [role]):
                self.mapping.refuse("agent_roles", f"names a role that does not exist: {role!r}")
        if harm := self._harm_to_replication():
            raise ConfigError(harm)
        found = self.stored_format()
        # Default privileges would hand the new outbox out. An admin's later grants are kept.
        favoured = [] if found else [role for (role,) in self._query(_FAVOURED)]
        triggers = [
            sql for each in self.tables.values() for sql in self._triggers(each).statements()
        ]
        state = f"format = {FORMAT}, since = clock_timestamp(), triggers = {self._versions()}"
        return [
            *STORE,
            *([GAP] if found == FORMAT and self._state()[0] is None else []),
            *(
                f"DROP FUNCTION {name('otel_evidence', function)} CASCADE"
                for (function,) in self._query(_FUNCTIONS)
            ),
            *triggers,
            *revocations(sorted({*self._agent_roles, *favoured})),
            f"UPDATE otel_evidence.state SET {state}",
        ]

    def is_up_to_date(self) -> bool:
        wanted = list(map(self._triggers, self.tables.values()))
        return (
            len(self._query(_FUNCTIONS)) == sum(len(each.bodies) for each in wanted)
            and all(each.are(catalog.read_triggers(each.shape.oid, self._query)) for each in wanted)
            and self._state()[0] is not None
        )

    def removal(self) -> list[str]:
        return ["DROP SCHEMA IF EXISTS otel_evidence CASCADE"]

    def apply(self, statements: Sequence[str]) -> None:
        deadline = time.monotonic() + _INSTALL_SECONDS
        while True:
            with self._transaction() as connection:
                try:
                    connection.execute(";\n".join([_GIVE_WAY, *statements]))
                    return
                except (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
                    if time.monotonic() > deadline:
                        raise
                    connection.rollback()
            time.sleep(0.5)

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
        if not self._has_warned and (harm := self._harm_to_replication()):
            self._has_warned = True
            logger.error("%s", harm)

    def has_triggers(self, table: Table) -> bool:
        found = catalog.find(table, self._query)
        installed = catalog.read_triggers(found[0], self._query) if found else []
        running = {each.name for each in installed if each.is_on_parent and each.mode in "AO"}
        return all(f"evidence_{event}" in running for event in ("insert", "update", "delete"))

    def is_watched(self, table: Table) -> bool:
        triggers = self._triggers(table)
        return triggers.see_all_writes(catalog.read_triggers(triggers.shape.oid, self._query))

    def intact_since(self) -> int | None:
        since, stored, now = self._state()
        if since is not None and stored != now:  # Partitions have come or gone.
            update = "UPDATE otel_evidence.state SET triggers = %s WHERE triggers = %s"
            self._query(update, [json.dumps(now), json.dumps(stored)])
        return since

    def accept_triggers(self) -> None:
        state = f"since = clock_timestamp(), triggers = {self._versions()}"
        self._query(f"UPDATE otel_evidence.state SET {state}")

    def columns(self) -> list[tuple[str, str, bool]]:
        return self._query(_ALL_COLUMNS)

    def has_undelivered(self) -> bool:
        return bool(self.read(None, 1))

    def read(self, after: Position | None, limit: int) -> list[Record]:
        where = f"WHERE ({_ORDER}) > {_POSITION}" if after else ""
        select = f"{_SELECT} {where} ORDER BY {_ORDER} LIMIT %s"
        return list(map(Record._make, self._by_index(select, [*(after or ()), limit])))

    def delete(self, delivered: Delivered) -> None:
        first, last, transactions, size = delivered
        self._by_index(_DELETE, [*first.position, transactions, size, *last.position])

    def load_state(self) -> str | None:
        state: str | None = self._query("SELECT max(seals) FROM otel_evidence.state")[0][0]
        return state

    def save_state(self, state: str) -> None:
        self._query("UPDATE otel_evidence.state SET seals = %s", [state])

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _triggers(self, table: Table) -> Triggers:
        return Triggers(catalog.read_shape(table, self._query), self._agent_roles)

    def _versions(self) -> str:
        """The expression for the versions of each table's triggers."""
        rows = []
        for table in self.tables:
            found = f"to_regclass({text(name(*table.split('.', 1)))})"
            rows.append(f"({text(table)}, {catalog.VERSIONS.format(table=found)})")
        return (
            f"(SELECT jsonb_object_agg(column1, column2) FROM (VALUES {', '.join(rows)}) AS each)"
        )

    def _state(self) -> tuple[int | None, Any, Any]:
        """Since when the triggers have stood, and their versions then and now."""
        since, stored, now = self._query(
            "SELECT (extract(epoch FROM since) * 1000000)::bigint, triggers, "
            f"{self._versions()} FROM otel_evidence.state"
        )[0]
        is_changed = any(catalog.were_changed(stored.get(table, {}), now[table]) for table in now)
        return None if is_changed else since, stored, now

    def _harm_to_replication(self) -> str | None:
        if not (found := [repr(publication) for (publication,) in self._query(_PUBLICATIONS)]):
            return None
        return (
            f"{self.name}: the publication {', '.join(found)} takes in the witness's outbox, and a "
            "subscriber stops at a table that it lacks; publish the application's tables by name, "
            "or with FOR TABLES IN SCHEMA"
        )

    def _by_index(self, sql: str, parameters: Any) -> list[Any]:
        return self._fetch(sql, parameters, _USE_INDEX)

    def _query(self, sql: str, parameters: Any = None, qualifies_names: bool = False) -> list[Any]:
        return self._fetch(sql, parameters, "SET LOCAL search_path = ''" * qualifies_names)

    def _fetch(self, sql: str, parameters: Any, settings: str) -> list[Any]:
        with self._transaction() as connection:
            if settings:
                connection.execute(settings)
            cursor = connection.execute(sql, parameters)
            return cursor.fetchall() if cursor.description is not None else []

    @contextmanager
    def _transaction(self) -> Iterator[psycopg.Connection[Any]]:
        with self._lock:
            try:
                if self._connection is None or self._connection.closed:
                    self._connection = psycopg.connect(
                        self._url, prepare_threshold=None, client_encoding="utf8"
                    )
                    # A serializable reader could make the application's transactions fail.
                    self._connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
                try:
                    yield self._connection
                    self._connection.commit()
                finally:
                    if not self._connection.closed:
                        self._connection.rollback()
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
