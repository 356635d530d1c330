"""The SQL that installs a witness in SQLite.

REPLACE deletes rows without firing their triggers. So before each write a trigger notes the rows
that stand in its way, and once the write has happened another records them as deleted.

SQLite refuses to drop a column that a trigger names. So a trigger reads its columns in a subquery,
around which stands a row of the same names. A column that has gone is found there instead.
"""

import json
import re
from collections.abc import Iterable

from otel_evidence.witness.sqlite.schema import Shape, Unique
from otel_evidence.witness.sqlite.statements import name, names_in, text

GONE = "(gone)"
JSON_TEXT = "(json)"
TABLES = ("evidence_outbox", "evidence_conflicts", "evidence_lookups", "evidence_state")
STORE = (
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
    "CREATE TABLE IF NOT EXISTS evidence_conflicts (table_name, offered, row_key, old)",
    "CREATE TABLE IF NOT EXISTS evidence_lookups (table_name COLLATE NOCASE, query)",
    "CREATE TABLE IF NOT EXISTS evidence_state (format INTEGER NOT NULL, seals TEXT)",
    "DELETE FROM evidence_conflicts",
    "DELETE FROM evidence_lookups",
)
NOW = "CAST((julianday('now') - 2440587.5) * 864e5 AS INTEGER) * 1000"
# SQLite updates sqlite_sequence when a statement ends, so its value names the statement.
STATEMENT = "(SELECT seq FROM sqlite_sequence WHERE name = 'evidence_outbox')"
RECORD = "INSERT INTO evidence_outbox (txn, table_name, row_key, operation, old, new)"

_LAST_RECORD = "(SELECT max(id) FROM evidence_outbox)"
# A conflict is left behind when the write is skipped.
_FORGET_OLD_CONFLICTS = """DELETE FROM evidence_conflicts
  WHERE rowid < (SELECT max(rowid) FROM evidence_conflicts) - 100"""
_ALL_COLUMNS = re.compile(r"/\* all columns \*/.*/\* end \*/", re.S)


def without_comparison(trigger: str) -> str:
    """A trigger's text, without the part that only tells whether an update changed anything."""
    return _ALL_COLUMNS.sub("", trigger)


class Triggers:
    def __init__(self, shape: Shape) -> None:
        self._shape, self._table = shape, shape.table
        self._name = text(shape.table.name)
        indexed = {
            word
            for unique in shape.uniques
            for part in (*unique.terms, unique.condition)
            for word in names_in(part)
        }
        read = {*shape.table.columns, *(link.foreign_key for link in shape.links.values())}
        self._stand_in = _stand_in(c for c in shape.types if c in read or c.lower() in indexed)

    def by_name(self) -> dict[str, str]:
        deletion = "'retire'" if self._shape.is_key_reused else "'delete'"
        old, new = self._json("OLD."), self._json("NEW.")
        bodies = {
            ("before_insert", "BEFORE INSERT"): [
                _FORGET_OLD_CONFLICTS,
                *self._note_conflicts(""),
                self._record_conflicts("'same', old, old"),
            ],
            ("before_update", "BEFORE UPDATE"): self._note_conflicts(
                f" AND {self._key('')} <> {self._key('OLD.')}"
            ),
            ("insert", "AFTER INSERT"): [
                *self._record_replaced(),
                self._join_replaced(),
                self._record("NEW.", "'insert'", "NULL", new),
            ],
            ("update", "AFTER UPDATE"): [
                self._forget_conflicts(),
                *self._record_replaced(),
                self._record("NEW.", self._update_or_same(), old, new),
            ],
            ("delete", "AFTER DELETE"): [
                self._forget_conflicts(),
                self._record("OLD.", deletion, old, "NULL"),
            ],
        }
        triggers = {}
        for (label, event), steps in bodies.items():
            trigger = f"evidence_{label}_{self._table.name}"
            body = "".join(f"  {step};\n" for step in (*steps, *self._forget_others_writes()))
            on = name(self._table.name)
            triggers[trigger] = f"CREATE TRIGGER {name(trigger)} {event} ON {on} BEGIN\n{body}END"
        return triggers

    def lookup(self) -> str:
        """The query that gives the record, if any, for a statement that found no row."""
        absent = f"SELECT {self._name}, x'', 'no_row', NULL, :label"
        if not (found := self._table.lookup):
            return f"{absent} WHERE :target = '' OR :verb = 'delete'"
        table, column = name(self._table.name), name(found.column)
        value = f"substr(:target, {len(found.prefix) + 1})"
        number = f"iif(CAST({value} AS NUMERIC) || '' = {value}, CAST({value} AS NUMERIC), NULL)"
        rows = (
            f"FROM main.{table} WHERE instr(:target, {text(found.prefix)}) = 1 "
            f"AND {self._value(f'{table}.', found.column)} IN ({value}, {number})"
        )
        absent += f" WHERE :target = '' OR (:verb = 'delete' AND NOT EXISTS (SELECT 1 {rows}))"
        uniques = [unique.terms for unique in self._shape.uniques if not unique.condition]
        if [column] not in (self._shape.key, *uniques):
            return absent
        held = self._json(f"{table}.")
        return (
            f"{absent} UNION ALL SELECT {self._name}, {self._key('')}, 'same', {held}, {held} "
            f"{rows} AND :verb = 'update' AND :has_change"
        )

    def _record(self, side: str, operation: str, old: str, new: str) -> str:
        return (
            f"{RECORD}\n  SELECT {STATEMENT}, {self._name}, (SELECT {self._key(side)}),\n"
            f"    {operation},\n    (SELECT {old}),\n    (SELECT {new})\n"
            f"  FROM {self._stand_in} AS OLD, {self._stand_in} AS NEW"
        )

    def _note_conflicts(self, but: str) -> list[str]:
        steps = []
        for number, unique in enumerate(self._shape.uniques):
            conditions = [
                f"({term}) = {self._of_new(term)} COLLATE {name(collation)}"
                for term, collation in zip(unique.terms, unique.collations, strict=True)
            ]
            if unique.condition:
                conditions += [f"({unique.condition})", self._of_new(unique.condition)]
            row = f"FROM {name(self._table.name)} WHERE {' AND '.join(conditions)}{but}"
            key = found = f"(SELECT {self._key('')} {row})"
            if unique.index_name:
                index = f"SELECT 1 FROM sqlite_master WHERE name = {text(unique.index_name)}"
                found = f"CASE WHEN EXISTS ({index}) THEN {key} END"
            steps.append(
                f"INSERT INTO evidence_conflicts\n"
                f"  SELECT {self._name}, {self._offered(number, unique)},\n"
                f"    {key},\n    (SELECT {self._json('')} {row})\n"
                f"  FROM {self._stand_in} AS NEW WHERE {found} IS NOT NULL"
            )
        return steps

    def _record_conflicts(self, values: str) -> str:
        return (
            f"{RECORD}\n  SELECT DISTINCT {STATEMENT}, table_name, row_key, {values}\n"
            f"  {self._conflicts()}\n  ORDER BY row_key = (SELECT {self._key('NEW.')})"
        )

    def _record_replaced(self) -> list[str]:
        return [
            self._record_conflicts("'retire', old, NULL"),
            f"DELETE FROM evidence_conflicts WHERE table_name = {self._name}\n"
            f"  AND row_key IN (SELECT row_key {self._conflicts()})",
        ]

    def _conflicts(self) -> str:
        """The rows that stood in the way of the new one."""
        offers = " UNION ALL ".join(
            f"SELECT {self._offered(number, unique)} FROM {self._stand_in} AS NEW"
            for number, unique in enumerate(self._shape.uniques)
        )
        return f"FROM evidence_conflicts WHERE table_name = {self._name} AND offered IN ({offers})"

    def _forget_conflicts(self) -> str:
        return (
            f"DELETE FROM evidence_conflicts WHERE table_name = {self._name}\n"
            f"  AND row_key = {self._key('OLD.')}\n"
            f"  AND old = (SELECT (SELECT {self._json('OLD.')}) FROM {self._stand_in} AS OLD)"
        )

    def _join_replaced(self) -> str:
        """The row that REPLACE put in is the one that it deleted, even under a new rowid."""
        return (
            f"UPDATE evidence_outbox SET operation = 'delete', row_key = {self._key('NEW.')}\n"
            f"  WHERE id = {_LAST_RECORD} AND id > {STATEMENT}\n"
            f"  AND table_name = {self._name} AND operation IN ('delete', 'retire')"
        )

    def _forget_others_writes(self) -> list[str]:
        """By now a connection that carries tokens has put its own on the new records."""
        if self._table.rule.agent_only:
            return []
        return [
            f"DELETE FROM evidence_outbox WHERE id >= {_LAST_RECORD} - {len(self._shape.uniques)}\n"
            f"  AND +table_name = {self._name} AND token IS NULL"
        ]

    def _offered(self, number: int, unique: Unique) -> str:
        parts = [f"quote({self._of_new(term)})" for term in unique.terms]
        if unique.condition:
            parts.append(f"({self._of_new(unique.condition)} IS TRUE)")
        return " || ',' || ".join([f"'{number}'", *parts])

    def _of_new(self, expression: str) -> str:
        """The value of an index's expression for the row that is being written."""
        if expression == "_rowid_":
            return "(SELECT NEW._rowid_)"
        named, defaults = names_in(expression), self._shape.defaults
        columns = [
            f"coalesce(NEW.{name(column)}, {defaults[column]}) AS {name(column)}"
            if column in defaults
            else f"NEW.{name(column)} AS {name(column)}"
            for column in self._shape.types
            if column.lower() in named
        ]
        row = f"(SELECT {', '.join(columns) or 'NULL'}) AS {name(self._table.name)}"
        return f"(SELECT {expression} FROM {row})"

    def _update_or_same(self) -> str:
        """Once the table's definition has changed, it may have a column that is not compared."""
        columns = list(map(name, self._shape.types))
        old = ", ".join(f"OLD.{column} COLLATE BINARY" for column in columns)
        new = ", ".join(f"NEW.{column}" for column in columns)
        length = (
            "SELECT length(sql) FROM sqlite_master "
            f"WHERE type = 'table' AND name = {self._name} COLLATE NOCASE"
        )
        stand_in = _stand_in(self._shape.types)
        return (
            f"/* all columns */ (SELECT CASE WHEN (SELECT ({old}) IS ({new}))\n"
            f"      AND ({length}) = {self._shape.definition_length}\n"
            f"      THEN 'same' ELSE 'update' END\n"
            f"      FROM {stand_in} AS OLD, {stand_in} AS NEW) /* end */"
        )

    def _key(self, side: str) -> str:
        parts = " || ',' || ".join(f"quote({side}{part})" for part in self._shape.key)
        return f"CAST({parts} AS BLOB)"

    def _json(self, side: str) -> str:
        # It is joined as text, since a function takes only so many arguments.
        types = self._shape.types | {c: link.declared_type for c, link in self._shape.links.items()}
        members = [
            f"{text(json.dumps(column))} || ':' || "
            + _spelled(self._value(side, column), types[column])
            for column in sorted(self._table.columns)
        ]
        return f"'{{' || {_joined(members)} || '}}'"

    def _value(self, side: str, column: str) -> str:
        if not (link := self._shape.links.get(column)):
            return side + name(column)
        far = name(link.column)
        near = f"SELECT {side}{name(link.foreign_key)} AS evidence_key, {text(GONE)} AS {far}"
        row = f"{name(link.table)} AS far WHERE far.{name(link.key)} = near.evidence_key"
        return f"(SELECT (SELECT {far} FROM {row}) FROM ({near}) AS near)"


def _joined(members: list[str]) -> str:
    """Joins in halves, since SQLite limits an expression's depth."""
    if len(members) < 2:
        return "".join(members) or "''"
    half = len(members) // 2
    return f"({_joined(members[:half])} || ',' || {_joined(members[half:])})"


def _spelled(value: str, declared_type: str) -> str:
    """A value's JSON, with its control characters as they are.

    SQLite's own functions refuse a blob, round a float, and may fail under `trusted_schema = OFF`.
    """
    as_text = rf"""'"' || replace(replace({value}, '\', '\\'), '"', '\"') || '"' """
    if declared_type in ("JSON", "JSONB"):
        as_text = f"""'{{"{JSON_TEXT}":' || {as_text} || '}}'"""
    as_integer = value
    if declared_type in ("BOOL", "BOOLEAN"):
        as_integer = f"CASE {value} WHEN 1 THEN 'true' WHEN 0 THEN 'false' ELSE {value} END"
    return (
        f"CASE typeof({value}) WHEN 'text' THEN {as_text} WHEN 'integer' THEN {as_integer} "
        f"""WHEN 'blob' THEN '"' || lower(hex({value})) || '"' """
        f"WHEN 'real' THEN replace(quote({value}), 'Inf', '9e999') ELSE 'null' END"
    )


def _stand_in(columns: Iterable[str]) -> str:
    return f"(SELECT {', '.join(f'{text(GONE)} AS {name(c)}' for c in columns) or 'NULL'})"
