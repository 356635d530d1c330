"""The SQL that installs a witness in PostgreSQL.

The trigger functions run as whoever installed them, so a tool's role needs no right in the schema
`otel_evidence`, and gets none.
"""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from psycopg import sql

from otel_evidence.contract.token import MAX_TOKEN_LENGTH
from otel_evidence.witness.database.outbox import FORMAT
from otel_evidence.witness.database.tables import Table, column_of

STORE = (
    "CREATE SCHEMA IF NOT EXISTS otel_evidence",
    """CREATE TABLE IF NOT EXISTS otel_evidence.outbox (
  txn bigint NOT NULL DEFAULT txid_current(),
  table_name text COLLATE "C" NOT NULL,
  row_key bigint NOT NULL,
  id bigint GENERATED ALWAYS AS IDENTITY,
  time timestamptz NOT NULL DEFAULT clock_timestamp(),
  token text,
  operation text NOT NULL,
  old text,
  new text,
  PRIMARY KEY (txn, table_name, row_key, id)
)""",
    "CREATE TABLE IF NOT EXISTS otel_evidence.state (format integer NOT NULL, seals text)",
    f"""INSERT INTO otel_evidence.state (format) SELECT {FORMAT}
WHERE NOT EXISTS (SELECT FROM otel_evidence.state)""",
)
# A function for each, since PostgreSQL sets up a function's expressions anew in every transaction.
_TRIGGERS = {
    "insert": "AFTER INSERT ON {} FOR EACH ROW",
    "update": "AFTER UPDATE ON {} FOR EACH ROW",
    "delete": "AFTER DELETE ON {} FOR EACH ROW",
    "truncate": "BEFORE TRUNCATE ON {} FOR EACH STATEMENT",
    "no_row": "AFTER INSERT OR UPDATE OR DELETE ON {} FOR EACH STATEMENT",
}
_TOKEN = "current_setting('evidence.context', true)"
_AIM = "current_setting('evidence.aim', true)"
# A partition answers for its own rows, and the table for those of a partition that is newer.
_OF_THIS_TRIGGER = """
    WHERE gone.tableoid = TG_RELID OR TG_RELID = {}::regclass
      AND NOT EXISTS (SELECT FROM pg_trigger
                      WHERE tgrelid = gone.tableoid AND tgname = 'evidence_truncate')"""
# Null for infinity.
_ISO_TIME = """replace(to_char({}, 'YYYY-MM-DD"T"HH24:MI:SS.US'), '.000000', '')"""
# Each record spends the aim, so it is still there after a statement only if that found no row.
_BODY = f"""
DECLARE
  spent text;
BEGIN
  IF {{condition}} THEN
    INSERT INTO otel_evidence.outbox (table_name, token, row_key, operation, old, new)
    SELECT {{name}}, left(nullif({_TOKEN}, ''), {MAX_TOKEN_LENGTH + 1}),
      {{values}};
    spent := set_config('evidence.aim', '', true);
  END IF;
  RETURN NULL;
END
"""


class Watch(NamedTuple):
    """A mapped table as the database has it."""

    table: Table
    qualified_name: tuple[str, str]
    partitions: Sequence[tuple[str, str]]
    types: Mapping[str, str]
    primary_key: Sequence[str]
    agent_roles: Sequence[str]

    def statements(self) -> list[str]:
        return [statement for event in _TRIGGERS for statement in self._trigger(event)]

    def is_installed(self, bodies: Mapping[str, str]) -> bool:
        """`bodies` has, by trigger, the source of the functions that the table really runs."""
        needed = (f"IF {self._condition()} THEN", self._json("NEW"))
        return all(f"evidence_{event}" in bodies for event in _TRIGGERS) and all(
            part in bodies["evidence_insert"] for part in needed
        )

    def _trigger(self, event: str) -> list[str]:
        condition = f"{_AIM} <> '' AND {_TOKEN} <> ''" if event == "no_row" else self._condition()
        values = ",\n      ".join(self._values(event))
        body = _BODY.format(condition=condition, name=_text(self.table.name), values=values)
        quote = "$watch$"
        while quote in body:
            quote = quote[:-1] + "_$"
        table_hash = hashlib.sha256(self.table.name.encode()).hexdigest()[:16]
        function = f"otel_evidence.{event}_{table_hash}()"
        # PostgreSQL copies only row triggers to partitions.
        partitions = self.partitions if _TRIGGERS[event].endswith("STATEMENT") else ()
        return [
            f"CREATE FUNCTION {function} RETURNS trigger LANGUAGE plpgsql\n"
            f"SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS {quote}{body}{quote}",
            *(
                f"CREATE TRIGGER evidence_{event} {_TRIGGERS[event].format(name(*table))}\n"
                f"EXECUTE FUNCTION {function}"
                for table in (self.qualified_name, *partitions)
            ),
        ]

    def _values(self, event: str) -> tuple[str, str, str, str]:
        """The record's row key, operation, old values and new values."""
        match event:
            case "insert":
                return self._key("NEW"), "'insert'", "NULL", self._json("NEW")
            case "update":
                operation = "CASE WHEN OLD *= NEW THEN 'same' ELSE 'update' END"
                return self._key("NEW"), operation, self._json("OLD"), self._json("NEW")
            case "delete":
                return self._key("OLD"), "'delete'", self._json("OLD"), "NULL"
            case "truncate":
                table = name(*self.qualified_name)
                of_each_row = f"NULL FROM {table} AS gone{_OF_THIS_TRIGGER.format(_text(table))}"
                return self._key("gone"), "'delete'", self._json("gone"), of_each_row
        return "0", "'no_row'", "NULL", f"left({_AIM}, 100)"

    def _condition(self) -> str:
        """When a write is the agent's."""
        if self.table.rule.agent_only:
            return "true"
        roles = ", ".join(map(_text, self.agent_roles))
        by_role = f" OR session_user IN ({roles}) OR current_setting('role') IN ({roles})"
        return f"{_TOKEN} <> ''{by_role if roles else ''}"

    def _key(self, side: str) -> str:
        targets = [column_of(path) for each in self.table.rule.target for path in each.paths]
        columns = ", ".join(f"{side}.{name(column)}" for column in self.primary_key or targets)
        return f"hashtextextended(ROW({columns})::text, 0)"

    def _json(self, side: str) -> str:
        members = (f"{_text(c)}, {self._spelled(side, c)}" for c in sorted(self.table.columns))
        return f"json_build_object({', '.join(members)})::text"

    def _spelled(self, side: str, column: str) -> str:
        """A value as a tool would spell it, whatever the session's time zone."""
        value = f"{side}.{name(column)}"
        match self.types[column]:
            case "bpchar":  # without its padding
                return f"{value}::text"
            case "float8" if column in self.table.computed_columns:  # 15 digits, as in SQLite
                return f"{value}::numeric"
            case "timestamp":
                return f"coalesce({_ISO_TIME.format(value)}, {value}::text)"
            case "timestamptz":
                in_utc = _ISO_TIME.format(f"{value} AT TIME ZONE 'UTC'")
                return f"coalesce({in_utc} || 'Z', {value}::text)"
        return value


def revocations(roles: Sequence[str]) -> list[str]:
    listed = ", ".join(["PUBLIC", *map(name, roles)])
    parts = ("", "ALL TABLES IN ", "ALL SEQUENCES IN ", "ALL FUNCTIONS IN ")
    return [f"REVOKE ALL ON {part}SCHEMA otel_evidence FROM {listed}" for part in parts]


def name(*parts: str) -> str:
    return sql.Identifier(*parts).as_string()


def _text(text: str) -> str:
    return sql.Literal(text).as_string()
