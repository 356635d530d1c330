"""The rules for requests and for log records. The first whose `when` holds applies."""

import re
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from otel_evidence.config.section import Section
from otel_evidence.contract.patterns import matches_any
from otel_evidence.record.templates import values_at
from otel_evidence.witness.effects import Effect, Kind, UnmappableError, Values
from otel_evidence.witness.mapping import key_that_reads, read_rule
from otel_evidence.witness.rules import Rule

_KINDS: tuple[Kind | Literal["ignore"], ...] = ("write", "read", "none", "unknown", "ignore")


class Case(NamedTuple):
    when: Mapping[str, list[str]]
    kind: Kind
    rule: Rule | None  # None ignores what it matches
    section: Section

    @property
    def paths(self) -> list[str]:
        return [*self.when, *(self.rule.paths if self.rule else ())]

    @property
    def is_agent_only(self) -> bool:
        return bool(self.rule and self.rule.agent_only)

    @property
    def may_write(self) -> bool:
        return self.kind in ("write", "unknown")

    @property
    def watched_kinds(self) -> set[str]:
        return self.rule.kinds if self.rule and self.may_write else set()

    def holds(self, values: Values, unknown: Collection[str] = ()) -> bool:
        """Conditions on the fields in `unknown` are left out.

        Of a field with several values, one is enough to make a write, and all must agree on less.
        """
        enough = any if self.may_write else all
        return all(
            enough(
                _is_among(patterns, _spelled(value)) for value in values_at(values, path) or [""]
            )
            for path, patterns in self.when.items()
            if path not in unknown
        )

    def key_that_reads(self, path: str) -> str:
        return "when" if path in self.when else key_that_reads(self.section, path)

    def reports(self, token: str | None) -> bool:
        return bool(self.rule) and (token is not None or (self.is_agent_only and self.may_write))

    def effects(self, seen: Effect, values: Values) -> list[Effect]:
        if not (self.rule and self.reports(seen.token)):
            return []
        change = self.rule.changed(values) if self.kind == "write" else {}
        if change and all(value is None for value in change.values()):
            needed = ", ".join(term.path for term in self.rule.change.values())
            raise UnmappableError(f"it has no value for the change ({needed})")
        return self.rule.effects(seen._replace(kind=self.kind), values, change or None)


def read_case(section: Section, usual_kind: Kind, *other_keys: str) -> Case:
    kind, conditions = section.choice("kind", _KINDS) or usual_kind, section.section("when")
    when = dict(_conditions(conditions, ""))
    if kind == "ignore":
        section.allow("when", "kind", *other_keys)
        return Case(when, "none", None, section)
    return Case(when, kind, read_rule(section, "when", "kind", *other_keys), section)


def patterns(*texts: object) -> list[str]:
    """`*` stands for any characters, and letter case does not count."""
    return [_spelled(text) for text in texts]


def _conditions(section: Section, prefix: str) -> list[tuple[str, list[str]]]:
    found = []
    for key, value in section.values.items():
        choices = value if isinstance(value, list) else [value]
        if isinstance(value, dict):  # TOML reads an unquoted a.b as a table
            found += _conditions(section.section(key), f"{prefix}{key}.")
        elif choices and all(isinstance(choice, str | int) for choice in choices):
            found.append((prefix + key, patterns(*choices)))
        else:
            section.refuse(key, "must be a string, a whole number, a boolean or a list of them")
    return found


def _spelled(value: object) -> str:
    return re.sub(r"^(\d+)[.,]0+$", r"\1", str(value).strip().casefold())


def _is_among(patterns: list[str], text: str) -> bool:
    # No `*` stands for a value that is absent.
    return matches_any(patterns, text) if text else "" in patterns
