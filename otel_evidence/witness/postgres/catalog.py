"""Reads what the triggers need to know of a table, and how the installed ones stand."""

from collections.abc import Callable
from typing import Any, NamedTuple

from psycopg import sql

from otel_evidence.witness.database.tables import Table

Query = Callable[..., list[Any]]

_TABLE = """SELECT pg_class.oid, nspname, relname, relkind = 'p',
relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = pg_class.oid)
FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE pg_class.oid = to_regclass(%s) AND relkind IN ('r', 'p')"""
_PARTITIONS = """SELECT nspname, relname FROM pg_partition_tree(%s::oid::regclass)
JOIN pg_class ON pg_class.oid = relid JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE level > 0 AND relkind IN ('r', 'p') ORDER BY 1, 2"""
# The type of a domain is the one that it is based on.
_COLUMNS = """SELECT attname, base.typname, format_type(atttypid, atttypmod),
  format_type(base.oid, -1), coalesce(attnum = ANY(indkey), false),
  (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef
   WHERE adrelid = attrelid AND adnum = attnum AND attgenerated = 'v'),
  coalesce((SELECT min(oprnamespace::regnamespace::text) FROM pg_operator
            WHERE oprname = '=' AND oprleft = base.oid AND oprright = base.oid), 'pg_catalog')
FROM pg_attribute JOIN pg_type AS own ON own.oid = atttypid
JOIN pg_type AS base ON base.oid = coalesce(nullif(own.typbasetype, 0), own.oid)
LEFT JOIN pg_index ON indrelid = attrelid AND indisprimary
WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
_UNIQUES = """SELECT
  ARRAY(SELECT pg_get_indexdef(indexrelid, n, false) FROM generate_series(1, indnkeyatts) n),
  ARRAY(SELECT coalesce(attname, '') FROM generate_series(0, indnkeyatts - 1) place
        LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[place] ORDER BY place),
  pg_get_expr(indpred, indrelid)
FROM pg_index WHERE indrelid = %s AND indisunique AND indisvalid ORDER BY 1, 3"""
# A key to a partitioned table has a copy for each partition.
FOREIGN_KEYS = """(SELECT conrelid, confrelid, own.attname AS foreign_key, far.attname AS key
FROM pg_constraint JOIN pg_class ON pg_class.oid = confrelid
JOIN pg_attribute AS own ON own.attrelid = conrelid AND ARRAY[own.attnum] = conkey
JOIN pg_attribute AS far ON far.attrelid = confrelid AND far.attnum = confkey[1]
WHERE contype = 'f' AND (conparentid = 0 OR NOT relispartition)) AS foreign_keys"""
_REFERRED = f"""SELECT confrelid, confrelid::regclass::text, key FROM {FOREIGN_KEYS}
WHERE conrelid = %s AND foreign_key = %s ORDER BY 2, 3 LIMIT 1"""
_TREE = """SELECT relid FROM pg_partition_tree(%(table)s::oid::regclass)
UNION SELECT %(table)s::oid::regclass"""
# A partition has its own copy of each trigger, which can be switched off or replaced by itself.
_TRIGGERS = f"""SELECT tgrelid = %(table)s, tgname, tgtype, tgenabled,
  tgqual IS NULL AND cardinality(tgattr::int2[]) = 0, prosrc
FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid
WHERE tgrelid IN ({_TREE}) AND starts_with(tgname, 'evidence_')"""
# A catalog row's xmin shows a change even after it is undone. A partition that is newer than the
# installation has no TRUNCATE trigger, but truncating it gives it another file.
VERSIONS = """(SELECT coalesce(jsonb_object_agg(part, version), '{{}}') FROM (
  SELECT concat_ws(' ', tgname, nullif(tgrelid, {table})), pg_trigger.xmin || ' ' || pg_proc.xmin
  FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid WHERE starts_with(tgname, 'evidence_')
  AND tgrelid IN (SELECT relid FROM pg_partition_tree({table}) UNION SELECT {table})
  UNION ALL
  SELECT 'file ' || pg_class.oid, relfilenode::text
  FROM pg_partition_tree({table}) JOIN pg_class ON pg_class.oid = relid WHERE relkind = 'r'
  AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relid AND tgname = 'evidence_truncate')
) AS versions (part, version))"""


class Column(NamedTuple):
    base_type: str
    declared_type: str
    type_without_limit: str
    is_key: bool
    # How to get what a trigger does not see: a virtual column, or a column of another row.
    expression: str | None
    schema_of_equals: str


class Unique(NamedTuple):
    terms: list[str]
    # Empty for a term that is an expression.
    columns: list[str]
    condition: str | None


class Shape(NamedTuple):
    table: Table
    oid: int
    qualified_name: tuple[str, str]
    is_partitioned: bool
    partitions: list[tuple[str, str]]
    columns: dict[str, Column]
    uniques: list[Unique]


class Installed(NamedTuple):
    is_on_parent: bool
    name: str
    type_bits: int
    mode: str
    is_unconditional: bool
    body: str


def find(table: Table, query: Query) -> Any:
    found = query(_TABLE, [name(*table.name.split(".", 1))])
    return found[0] if found else None


def read_shape(table: Table, query: Query) -> Shape:
    if not (found := find(table, query)):
        table.check_columns(())
    oid, schema, relation, is_partitioned, has_heirs = found
    columns = _columns(oid, query)
    for column, (foreign_key, far) in table.links(columns).items():
        if linked := _linked(oid, foreign_key, far, query):
            columns[column] = linked
    table.check_columns(columns)
    if has_heirs:  # A statement that wrote only to their rows would seem to have found none.
        cause = "is for a table that others inherit from, whose rows its triggers cannot see"
        table.section.refuse("target", f"{cause}; map those tables instead")
    uniques = list(map(Unique._make, query(_UNIQUES, [oid], qualifies_names=True)))
    partitions = query(_PARTITIONS, [oid]) if is_partitioned else []
    return Shape(table, oid, (schema, relation), is_partitioned, partitions, columns, uniques)


def _columns(oid: int, query: Query) -> dict[str, Column]:
    # The triggers run with no search path, so what they name must come with its schema.
    described = query(_COLUMNS, [oid], qualifies_names=True)
    return {column: Column(*rest) for column, *rest in described}


def _linked(oid: int, foreign_key: str, far: str, query: Query) -> Column | None:
    """The column `far` of the row that a foreign key refers to."""
    for its_oid, table, key in query(_REFERRED, [oid, foreign_key], qualifies_names=True):
        if far in (columns := _columns(its_oid, query)):
            equals = f"OPERATOR({columns[key].schema_of_equals}.=)"
            row = f"{table} AS far WHERE far.{name(key)} {equals} source.{name(foreign_key)}"
            expression = f"(SELECT far.{name(far)} FROM {row})"
            return columns[far]._replace(is_key=False, expression=expression)
    return None


def read_triggers(oid: int, query: Query) -> list[Installed]:
    return list(map(Installed._make, query(_TRIGGERS, {"table": oid})))


def were_changed(before: dict[str, str], now: dict[str, str]) -> bool:
    """Compares two readings of `VERSIONS`. Partitions may have come and gone between them."""
    if any(" " not in part and part not in now for part in before):
        return True
    # A table's first file is named by its oid.
    first_files = {part: part.split()[1] for part in now if part.startswith("file ")}
    return any(
        now.get(part, version) != version for part, version in (first_files | before).items()
    )


def name(*parts: str) -> str:
    return sql.Identifier(*parts).as_string()


def text(value: str) -> str:
    return sql.Literal(value).as_string()
