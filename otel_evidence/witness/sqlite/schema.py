"""Reads what the triggers need to know of a table."""

from collections.abc import Callable
from typing import Any, NamedTuple

from otel_evidence.witness.database.tables import Table
from otel_evidence.witness.sqlite.statements import name, parts_of_index

Query = Callable[..., list[Any]]

_COLUMNS = """SELECT name, upper(type), pk, iif("notnull", dflt_value, NULL)
FROM pragma_table_xinfo(?)"""
_DEFINITION = """SELECT length(sql) FROM sqlite_master
WHERE type = 'table' AND name = ? COLLATE NOCASE AND rootpage > 0"""
_UNIQUE_INDEXES = """SELECT list.name, origin, sql FROM pragma_index_list(?) AS list
LEFT JOIN sqlite_master ON sqlite_master.name = list.name AND type = 'index'
WHERE "unique" ORDER BY origin, list.name"""

# A foreign key that names no column refers to the primary key.
_LINK = """SELECT "table", coalesce("to", (SELECT name FROM pragma_table_info("table") WHERE pk)),
  far.name, upper(far.type)
FROM pragma_foreign_key_list(?1) AS own, pragma_table_xinfo("table") AS far
WHERE "from" = ?2 AND far.name = ?3
AND own.id NOT IN (SELECT id FROM pragma_foreign_key_list(?1) WHERE seq > 0) ORDER BY 1, 2"""


class Link(NamedTuple):
    """A column of the row that a foreign key refers to."""

    foreign_key: str
    table: str
    key: str
    column: str
    declared_type: str


class Unique(NamedTuple):
    """Values that only one row may have, so that REPLACE deletes the row that has them."""

    terms: list[str]
    collations: list[str]
    condition: str = ""
    # The index's name, if it is one that can be dropped.
    index_name: str | None = None


class Shape(NamedTuple):
    table: Table
    types: dict[str, str]
    # What REPLACE puts in place of a null.
    defaults: dict[str, str]
    key: list[str]
    # Whether a deleted row's key may go to an unrelated row, as a rowid does.
    is_key_reused: bool
    uniques: list[Unique]
    definition_length: int
    links: dict[str, Link]


def read_shape(table: Table, query: Query) -> Shape:
    columns = query(_COLUMNS, table.name)
    types = {column: kind for column, kind, _, _ in columns}
    links = {
        column: Link(foreign_key, *found[0])
        for column, (foreign_key, far) in table.links(types).items()
        if (found := query(_LINK, table.name, foreign_key, far))
    }
    table.check_columns([*types, *links])
    if not (definition := query(_DEFINITION, table.name)):
        table.section.refuse("target", f"is for {table.name!r}, which is not an ordinary table")
    key = [name(column) for column, _, is_key, _ in columns if is_key] or ["_rowid_"]
    uniques, has_rowid, is_key_the_rowid = [], True, True
    for index, origin, sql in query(_UNIQUE_INDEXES, table.name):
        parts = query("SELECT name, coll, key, cid FROM pragma_index_xinfo(?)", index)
        if origin == "pk":
            has_rowid, is_key_the_rowid = any(cid == -1 for *_, cid in parts), False
        written, condition = parts_of_index(sql) if sql else ([], "")
        keys = [part for part in parts if part[2]]
        terms = [name(part[0]) if part[0] else written[at] for at, part in enumerate(keys)]
        uniques.append(Unique(terms, [part[1] for part in keys], condition, index if sql else None))
    targets = set(map(name, table.target_columns))
    is_one_row_a_target = any(
        targets.issuperset(terms) for terms in (key, *(unique.terms for unique in uniques))
    )
    if has_rowid:
        uniques.append(Unique(["_rowid_"], ["BINARY"]))
    defaults = {column: default for column, _, _, default in columns if default}
    is_key_reused = is_key_the_rowid and not is_one_row_a_target
    return Shape(table, types, defaults, key, is_key_reused, uniques, definition[0][0], links)
