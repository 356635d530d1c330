"""The SQL that installs a witness in PostgreSQL.

The trigger functions run as whoever installed them, so a tool's role needs no right in the schema
`otel_evidence`, and gets none. They read a row inside a block that catches errors, so a migration
that takes a column away makes its writes unreadable, and does not make them fail.
"""

import hashlib
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from otel_evidence.contract.token import MAX_TOKEN_LENGTH
from otel_evidence.witness.postgres.catalog import Installed, Shape, Unique, name, text

# The id is no sequence's, since that would change what the application's lastval() returns.
STORE = (
    "CREATE SCHEMA IF NOT EXISTS otel_evidence",
    """CREATE TABLE IF NOT EXISTS otel_evidence.outbox (
  txn bigint NOT NULL DEFAULT txid_current(),
  table_name text COLLATE "C" NOT NULL,
  row_key bigint NOT NULL,
  id bigint NOT NULL,
  time timestamptz NOT NULL DEFAULT clock_timestamp(),
  token text,
  operation text NOT NULL,
  old text,
  new text,
  PRIMARY KEY (txn, table_name, row_key, id)
)""",
    """ALTER TABLE otel_evidence.outbox ALTER id DROP IDENTITY IF EXISTS,
ALTER id SET DEFAULT set_config('evidence.record', greatest(
  nullif(current_setting('evidence.record', true), '')::bigint + 1,
  (date_part('epoch', clock_timestamp()) * 1e6::float8)::bigint)::text, true)::bigint""",
    "CREATE TABLE IF NOT EXISTS otel_evidence.state (format integer NOT NULL, seals text)",
    """ALTER TABLE otel_evidence.state REPLICA IDENTITY FULL,
ADD IF NOT EXISTS since timestamptz, ADD IF NOT EXISTS triggers jsonb""",
    """INSERT INTO otel_evidence.state (format) SELECT 0
WHERE NOT EXISTS (SELECT FROM otel_evidence.state)""",
)
GAP = "INSERT INTO otel_evidence.outbox (table_name, row_key, operation) VALUES ('', 0, 'gap')"
_TOKEN = "current_setting('evidence.context', true)"
_AIM = "current_setting('evidence.aim', true)"
_TARGET = "current_setting('evidence.target', true)"
_ISOLATION = "current_setting('transaction_isolation')"


class _Event(NamedTuple):
    when: str
    # As pg_trigger.tgtype has it, if writes would go unseen without this trigger.
    type_bits: int | None = None


# A function for each, since PostgreSQL sets up a function's expressions anew in every transaction.
_EVENTS = {
    "insert": _Event("AFTER INSERT ON {} FOR EACH ROW", 5),
    "update": _Event("AFTER UPDATE ON {} FOR EACH ROW", 17),
    "delete": _Event("AFTER DELETE ON {} FOR EACH ROW", 9),
    "truncate": _Event("BEFORE TRUNCATE ON {} FOR EACH STATEMENT", 34),
    "no_row": _Event("AFTER INSERT OR UPDATE OR DELETE ON {} FOR EACH STATEMENT"),
    # A client that sends no target's flags has not said whether a row may be skipped.
    "conflict": _Event(
        f"BEFORE INSERT ON {{}} FOR EACH ROW\n"
        f"WHEN ({_TOKEN} <> '' AND strpos(coalesce(nullif({_TARGET}, ''), 'K'), 'K') > 0)"
    ),
    "move": _Event("BEFORE UPDATE OR DELETE ON {} FOR EACH STATEMENT"),
}
_BODY = """
#variable_conflict use_column
DECLARE
  _key bigint := 0; _operation text; _old text; _new text; _text text;
BEGIN
  IF {condition} THEN
    {steps}
  END IF;{afterwards}
  RETURN {result};
END
"""
_UNREADABLE = "_operation := 'unreadable'; _old := NULL; _new := NULL;"
# A partition answers for its own rows, and the table for those of a partition that is newer.
_OF_THIS_TRIGGER = """gone.tableoid = TG_RELID OR TG_RELID = {}::regclass AND NOT EXISTS (
        SELECT FROM pg_trigger WHERE tgrelid = gone.tableoid AND tgname = 'evidence_truncate')"""
# Null for infinity.
_ISO_TIME = """replace(to_char({}, 'YYYY-MM-DD"T"HH24:MI:SS.US'), '.000000', '')"""


class Triggers:
    def __init__(self, shape: Shape, agent_roles: Sequence[str]) -> None:
        self.shape, self._table, self._agent_roles = shape, shape.table, agent_roles
        self._name = name(*shape.qualified_name)
        self._hash = hashlib.sha256(shape.table.name.encode()).hexdigest()[:16]
        self._primary_key = [name for name, column in shape.columns.items() if column.is_key]
        self._unique_columns = [set(u.columns) for u in shape.uniques if not u.condition]
        # It holds `update` or `other` for the running statement, or the key of a row on the move.
        self._move = f"'evidence.move_{self._hash}'"
        self._moving = f"coalesce(current_setting({self._move}, true), '')"
        self.bodies = self._bodies()

    def statements(self) -> list[str]:
        statements = []
        for event, body in self.bodies.items():
            quote, when = "$watch$", _EVENTS[event].when
            while quote in body:
                quote = quote[:-1] + "_$"
            function = f"otel_evidence.{event}_{self._hash}()"
            # Row security would hide rows from a query. With it off, such a query fails instead.
            setting = " SET row_security = off" if event == "truncate" else ""
            statements.append(
                f"CREATE FUNCTION {function} RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER\n"
                f"SET search_path = pg_catalog, pg_temp{setting} AS {quote}{body}{quote}"
            )
            # PostgreSQL copies only row triggers to partitions.
            partitions = self.shape.partitions if when.endswith("STATEMENT") else ()
            for table in (self._name, *(name(*partition) for partition in partitions)):
                trigger = f"evidence_{event}"
                statements += [
                    f"CREATE TRIGGER {trigger} {when.format(table)}\nEXECUTE FUNCTION {function}",
                    f"ALTER TABLE {table} ENABLE ALWAYS TRIGGER {trigger}",
                ]
        return statements

    def see_all_writes(self, installed: Sequence[Installed]) -> bool:
        for event, (_, type_bits) in _EVENTS.items():
            copies = [each for each in installed if each.name == f"evidence_{event}"]
            if type_bits and not (
                any(copy.is_on_parent for copy in copies)
                and all(
                    (copy.type_bits, copy.body) == (type_bits, self.bodies[event])
                    and copy.mode in "AO"
                    and copy.is_unconditional
                    for copy in copies
                )
            ):
                return False
        return True

    def are(self, installed: Sequence[Installed]) -> bool:
        wanted = [(f"evidence_{event}", body, "A") for event, body in self.bodies.items()]
        found = [(each.name, each.body, each.mode) for each in installed]
        return sorted(found) == sorted(wanted * (1 + len(self.shape.partitions)))

    def _bodies(self) -> dict[str, str]:
        is_agents, old, new = self._is_agents(), self._json("OLD"), self._json("NEW")
        # Without a key, a row is known by its target, which another row may take.
        targets = set(self._table.target_columns)
        has_key = self._primary_key or any(map(targets.issuperset, self._unique_columns))
        deletion = "'delete'" if has_key else "'retire'"
        insert = f"_key := {self._key('NEW')}; _operation := 'insert'; _new := {new};"
        delete = f"_key := {self._key('OLD')}; _operation := {deletion}; _old := {old};"
        update = (
            f"_key := {self._key('NEW')}; _old := {old}; _new := {new};\n"
            "      _operation := CASE WHEN OLD *= NEW THEN 'same' ELSE 'update' END;"
        )
        bodies, after_statement = {}, ""
        if self.shape.is_partitioned:
            # An update that moves a row to another partition fires a deletion and an insertion.
            delete += (
                f"\n      IF {self._moving} NOT IN ('', 'other') THEN _operation := 'delete';"
                f" _text := set_config({self._move}, _key::text, true); END IF;"
            )
            insert += (
                f"\n      IF {self._moving} ~ '[0-9]' THEN _key := {self._moving}::bigint;"
                f" _text := set_config({self._move}, 'update', true); END IF;"
            )
            is_update = f"TG_OP = 'UPDATE' AND {self._moving} = ''"
            kind = f"CASE WHEN {is_update} THEN 'update' ELSE 'other' END"
            bodies["move"] = _body(is_agents, f"_text := set_config({self._move}, {kind}, true);")
            after_statement = f"\n  _text := set_config({self._move}, '', true);"
        if self.shape.uniques:
            # Under SERIALIZABLE, one more read could make the application's transaction fail.
            may_read = f"{_ISOLATION} <> 'serializable'"
            steps = "\n    ".join(map(self._conflict, self.shape.uniques))
            bodies["conflict"] = _body(may_read, steps, result="NEW")
        for event, reading in (("insert", insert), ("update", update), ("delete", delete)):
            steps = f"{_guarded(reading, _UNREADABLE)}\n    {self._record()}"
            bodies[event] = _body(is_agents, steps)
        bodies["truncate"] = _body(is_agents, self._truncation(deletion))
        bodies["no_row"] = _body(
            f"{_AIM} <> '' AND {_TOKEN} <> ''", self._no_row(), after_statement
        )
        return bodies

    def _record(self, values: str = "_key, _operation, _old, _new") -> str:
        """Each record spends the aim, so it outlasts a statement only if that found no row."""
        token = f"left(nullif({_TOKEN}, ''), {MAX_TOKEN_LENGTH + 1})"
        return (
            "INSERT INTO otel_evidence.outbox (table_name, token, row_key, operation, old, new)\n"
            f"    SELECT {text(self._table.name)}, {token},\n      {values};\n"
            "    _text := set_config('evidence.aim', '', true);"
        )

    def _truncation(self, deletion: str) -> str:
        each_row = (
            f"{self._key('gone')}, {deletion}, {self._json('gone')}, NULL\n"
            f"      FROM {self._name} AS gone WHERE {_OF_THIS_TRIGGER.format(text(self._name))}"
        )
        # TRUNCATE also deletes the rows that an older snapshot does not show.
        return (
            f"{_guarded(self._record(each_row), _UNREADABLE)}\n"
            f"    IF _operation IS NOT NULL OR {_ISOLATION} NOT LIKE 'read %' THEN\n"
            f"    {_UNREADABLE}\n    {self._record()}\n    END IF;"
        )

    def _conflict(self, unique: Unique) -> str:
        """Records the row that may make ON CONFLICT skip the new one."""
        conditions = [
            f"({term}) {self._equals(column)} (SELECT {term} FROM (SELECT NEW.*) AS offered)"
            for term, column in zip(unique.terms, unique.columns, strict=True)
        ] + ([unique.condition] if unique.condition else [])
        reading = _guarded(self._read_held(" AND ".join(conditions)), "_old := NULL;")
        return f"{reading}\n    IF _old IS NOT NULL THEN\n    {self._record_held()}\n    END IF;"

    def _no_row(self) -> str:
        absent = self._record(f"0, 'no_row', NULL, left({_AIM}, 100)")
        # A client of an earlier release sends an aim and no target.
        has_no_target = f"coalesce(split_part({_TARGET}, ':', 2), '') = ''"
        steps = f"IF {has_no_target} AND starts_with({_AIM}, ':') THEN\n    {absent}\n"
        if not (found := self._table.lookup):
            return f"{steps}    ELSIF TG_OP = 'DELETE' THEN\n    {absent}\n    END IF;"
        column, prefix = self.shape.columns[found.column], text(found.prefix)
        value = f"CAST(substr(_text, length({prefix}) + 1) AS {column.type_without_limit})"
        is_wanted = f"{self._value('held', found.column)} {self._equals(found.column)} {value}"
        reading = (
            f"_text := convert_from(decode(split_part({_TARGET}, ':', 2), 'hex'), 'UTF8');\n"
            f"      IF starts_with(_text, {prefix}) THEN {self._read_held(is_wanted)} END IF;"
        )
        steps += (
            f"    ELSIF TG_OP = 'DELETE' THEN\n    {_guarded(reading, 'RETURN NULL;')}\n"
            f"    IF _old IS NULL THEN\n    {absent}\n    END IF;\n"
        )
        if {found.column} in self._unique_columns:
            steps += (
                f"    ELSIF TG_OP = 'UPDATE' AND strpos({_TARGET}, 'C') > 0 THEN\n"
                f"    {_guarded(reading, '_old := NULL;')}\n"
                f"    IF _old IS NOT NULL THEN\n    {self._record_held()}\n    END IF;\n"
            )
        return f"{steps}    END IF;"

    def _read_held(self, condition: str) -> str:
        return (
            f"SELECT {self._key('held')}, {self._json('held')} INTO _key, _old\n"
            f"      FROM {self._name} AS held WHERE {condition} LIMIT 1;"
        )

    def _record_held(self) -> str:
        return self._record("_key, 'same', _old, _old")

    def _equals(self, column: str) -> str:
        return f"OPERATOR({self.shape.columns[column].schema_of_equals}.=)" if column else "="

    def _is_agents(self) -> str:
        if self._table.rule.agent_only:  # Replication repeats writes that were made elsewhere.
            return f"{_TOKEN} <> '' OR current_setting('session_replication_role') <> 'replica'"
        roles = ", ".join(map(text, self._agent_roles))
        by_role = f" OR session_user IN ({roles}) OR current_setting('role') IN ({roles})"
        return f"{_TOKEN} <> ''{by_role if roles else ''}"

    def _key(self, side: str) -> str:
        columns = self._primary_key or self._table.target_columns
        return f"hashtextextended(ROW({', '.join(self._value(side, c) for c in columns)})::text, 0)"

    def _json(self, side: str) -> str:
        members = [f"{text(c)}, {self._spelled(side, c)}" for c in sorted(self._table.columns)]
        if not self._primary_key:  # Its place tells a row from another with the same values.
            members.append(f"'ctid', {side}.ctid")
        # A function takes at most 100 arguments.
        remaining, objects = iter(members), []
        while some := list(islice(remaining, 50)):
            objects.append(f"json_build_object({', '.join(some)})::text")
        joined = objects[0] if objects else "'{}'"
        for more in objects[1:]:
            joined = f"left({joined}, -1) || ', ' || substr({more}, 2)"
        return joined

    def _value(self, side: str, column: str) -> str:
        described = self.shape.columns[column]
        if not described.expression:
            return f"{side}.{name(column)}"
        computed = f"CAST({described.expression} AS {described.declared_type})"
        return f"(SELECT {computed} FROM (SELECT {side}.*) AS source)"

    def _spelled(self, side: str, column: str) -> str:
        """A value as a tool would spell it, whatever the session's settings."""
        value = self._value(side, column)
        match self.shape.columns[column].base_type:
            case "bpchar":  # without its padding
                return f"{value}::text"
            case "bytea":
                return f"encode({value}, 'hex')"
            case "float8" if column in self._table.computed_columns:  # 15 digits, as in SQLite
                return f"{value}::numeric"
            case "timestamp":
                return f"coalesce({_ISO_TIME.format(value)}, {value}::text)"
            case "timestamptz":
                in_utc = _ISO_TIME.format(f"{value} AT TIME ZONE 'UTC'")
                return f"coalesce({in_utc} || 'Z', {value}::text)"
        return value


def revocations(roles: Sequence[str]) -> list[str]:
    listed = ", ".join(["PUBLIC", *map(name, roles)])
    parts = ("", "ALL TABLES IN ", "ALL FUNCTIONS IN ")
    return [f"REVOKE ALL ON {part}SCHEMA otel_evidence FROM {listed}" for part in parts]


def _body(condition: str, steps: str, afterwards: str = "", result: str = "NULL") -> str:
    return _BODY.format(condition=condition, steps=steps, afterwards=afterwards, result=result)


def _guarded(steps: str, on_error: str) -> str:
    return f"BEGIN\n      {steps}\n    EXCEPTION WHEN OTHERS THEN {on_error}\n    END;"
