"""Reads the tables of a database, and what a sample run writes to them."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from otel_evidence.config.section import Section
from otel_evidence.contract.errors import ConfigError
from otel_evidence.contract.token import Token
from otel_evidence.witness.database.outbox import Outbox
from otel_evidence.witness.database.tables import ARROW
from otel_evidence.witness.effects import Effect
from otel_evidence.witness.runner import open_database

# Each table's columns, those of its primary key first.
Tables = Mapping[str, list[str]]


class Row(NamedTuple):
    """A side is empty if the row did not, or does not, exist."""

    action_id: str
    table: str
    old: Mapping[str, Any]
    new: Mapping[str, Any]


def read_tables(source: str) -> Tables:
    with closing(open_database(_mapping({"any": ["any"]}), source)) as outbox:
        found = outbox.columns()
    tables: dict[str, list[str]] = {}
    # A mapping cannot name a column whose name looks like an expression.
    for table, column, _ in sorted(found, key=lambda row: not row[2]):
        is_plain = all(map(str.isidentifier, column.split(ARROW)))
        if is_plain and table.isprintable() and not set("{}") & set(table):
            tables.setdefault(table, []).append(column)
    if not tables:
        raise ConfigError(f"{outbox.name}: has no table")
    return tables


@contextmanager
def watching(source: str, tables: Tables) -> Iterator[list[Row]]:
    """Watches every table during the block. The list is filled at its end, in memory alone."""
    rows: list[Row] = []
    with closing(open_database(_mapping(tables), source)) as outbox:
        if outbox.check_format():
            raise ConfigError(
                f"{outbox.name}: has a witness, which `init` would replace; take the sample on a "
                "copy, or run `otel-evidence witness remove` first"
            )
        outbox.install()
        try:
            yield rows
            rows += _rows(outbox)
        finally:
            outbox.remove()


def _mapping(tables: Tables) -> Section:
    mapped = {
        table: {
            "target": table,
            "change": {f"{side}.{c}": f"{side}.{c}" for side in ("old", "new") for c in columns},
        }
        for table, columns in tables.items()
    }
    return Section("", {"tables": mapped})


def _rows(outbox: Outbox) -> Iterator[Row]:
    for effect in (entry for batch in outbox.batches(True) for entry in batch):
        if not (isinstance(effect, Effect) and effect.target and effect.change):
            continue
        if token := Token.parse(effect.token):
            old, new = (
                {name[4:]: value for name, value in effect.change.items() if name[:3] == side}
                for side in ("old", "new")
            )
            sides = (
                side if any(v is not None for v in side.values()) else {} for side in (old, new)
            )
            yield Row(token.action_id, effect.target, *sides)
