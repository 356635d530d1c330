"""The mapping of a database: which tables are watched, and what a changed row means."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from otel_evidence.config.section import Section
from otel_evidence.witness.effects import Effect, Values, derived_id
from otel_evidence.witness.mapping import key_that_reads, read_rule
from otel_evidence.witness.rules import Rule, fill

# `vehicle_id->plate` is the column `plate` of the row that the foreign key `vehicle_id` refers to.
ARROW = "->"


class Lookup(NamedTuple):
    """A target that is a prefix and one column, so that its rows can be found from its text."""

    prefix: str
    column: str


@dataclass(frozen=True)
class Table:
    name: str
    rule: Rule
    changed_only: bool
    section: Section
    # Columns that no update is meant to change.
    unchanged: Sequence[str] = ()

    @cached_property
    def columns(self) -> list[str]:
        """The mapped columns, which are all that the outbox holds."""
        return list(dict.fromkeys([*map(column_of, self.rule.paths), *self.unchanged]))

    @cached_property
    def computed_columns(self) -> set[str]:
        """Those that a change subtracts or scales."""
        terms = [term for term in self.rule.change.values() if term.minus or term.scale]
        return {column_of(path) for term in terms for path in (term.path, term.minus) if path}

    @cached_property
    def target_columns(self) -> list[str]:
        return [column_of(path) for template in self.rule.target for path in template.paths]

    @cached_property
    def lookup(self) -> Lookup | None:
        columns, template = self.target_columns, self.rule.target[0].text
        prefix = template.removesuffix(f"{{{columns[0]}}}") if len(columns) == 1 else "{"
        return None if "{" in prefix or "}" in prefix else Lookup(prefix, columns[0])

    def links(self, own_columns: Collection[str]) -> dict[str, list[str]]:
        """The mapped columns of other rows, each as its foreign key and its name there."""
        others = (column for column in self.columns if column not in own_columns)
        return {column: column.split(ARROW, 1) for column in others if ARROW in column}

    def check_columns(self, existing: Collection[str]) -> None:
        if not existing:
            self.section.refuse("target", f"is for a table that the database lacks: {self.name!r}")
        for path in self.rule.paths:
            if (column := column_of(path)) not in existing:
                self.section.refuse(key_that_reads(self.section, path), _lacking(column))
        for column in self.unchanged:
            if column not in existing:
                self.section.refuse("unchanged", _lacking(column))

    def holds(self, kind: str) -> bool:
        """Whether its rows can be, or lie in, a target of this kind."""
        templates = (*self.rule.target, *self.rule.scope)
        return any(template.text.startswith((f"{kind}:", "{")) for template in templates)

    def effects(self, seen: Effect, old: Values | None, new: Values | None) -> list[Effect]:
        """A row whose target changed is a write to both targets.

        Where it did not, the scopes are those from before, so that no write brings itself into one.
        """
        sides = {"old": old or {}, "new": new or {}}
        change = self.rule.changed({**(new or {}), **sides})
        if self.changed_only and old is not None and seen.kind == "write":
            before = self.rule.changed({**old, "old": old, "new": old})
            change = {name: value for name, value in change.items() if value != before[name]}
        after = {**(new or old or {}), **sides}
        if old is None or new is None:
            return self.rule.effects(seen, after, change)
        # The extra term makes it a change that nobody approved.
        change = {**change, **{name: True for name in self.unchanged if old[name] != new[name]}}
        earlier = {**old, **sides}
        if not fill(self.rule.target, after):
            return self.rule.effects(seen, earlier, change)
        found = self.rule.effects(seen, after, change)
        if left := set(fill(self.rule.target, earlier)) - {effect.target for effect in found}:
            other = seen._replace(event_id=derived_id(seen.event_id, "old"))
            return found + [
                e for e in self.rule.effects(other, earlier, change) if e.target in left
            ]
        return [effect._replace(scopes=fill(self.rule.scope, earlier)) for effect in found]


def read_tables(mapping: Section) -> dict[str, Table]:
    mapping.allow("component", "agent_roles", "tables")
    mapping.require("tables", dict)
    tables = mapping.section("tables")
    return {name: _table(name, tables) for name in tables.values}


def column_of(path: str) -> str:
    """`new.details.amount` reaches into the JSON of the column `details`."""
    side, _, rest = path.partition(".")
    return (rest if rest and side in ("old", "new") else path).partition(".")[0]


def _lacking(column: str) -> str:
    if ARROW not in column:
        return f"names a column that the table lacks: {column!r}"
    key, far = column.split(ARROW, 1)
    return f"needs {key!r} to be a foreign key by itself, to a table that has the column {far!r}"


def _table(name: str, tables: Section) -> Table:
    if not name or not name.isprintable():
        tables.refuse(repr(name), "is not the name of a table")
    section = tables.section(name)
    rule = read_rule(section, "changed_only", "unchanged")
    unchanged = section.texts("unchanged")
    if unchanged and (not rule.change or set(unchanged) & set(rule.change)):
        section.refuse("unchanged", "needs a `change`, and must not name one of its terms")
    return Table(name, rule, bool(section.get("changed_only", bool)), section, unchanged)
