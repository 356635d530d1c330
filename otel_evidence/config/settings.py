"""The one file that all parts read: a policy's keys, with the other parts' tables beside them."""

import os
import re
from pathlib import Path

from otel_evidence.config.section import Section, read_section
from otel_evidence.contract.errors import ConfigError

POLICY_SETTINGS = (
    "clock_skew_seconds",
    "privileged_capabilities",
    "require_verified",
    "trusted_sources",
    "shared_memory_owners",
    "unbound_agents",
)
POLICY_TABLES = ("levels", "operations", "producers", "bindings", "rules", "retention")
KEYS = (*POLICY_SETTINGS, *POLICY_TABLES, "tools", "trusted_fields", "witnesses")
# What a witness's table holds besides its mapping: where the witness looks, and how it is started.
_PLACE = ("source", "position", "command", "signing_key_file")
_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})")

PathLike = str | os.PathLike[str]


def read_settings(path: PathLike) -> Section:
    document = read_section(path)
    document.allow(*KEYS)
    return document


def trusted_fields_in(document: Section) -> dict[str, list[str]]:
    table = document.section("trusted_fields")
    for source, fields in table.values.items():
        if not (isinstance(fields, list) and all(isinstance(field, str) for field in fields)):
            table.refuse(source, 'must be a list of fields, as in "tool:contacts" = ["email"]')
    return table.values


def witness_sections(path: PathLike) -> dict[str, Section]:
    """Each `[witnesses.NAME]` table. Its component is its name, unless it gives another."""
    sections = read_settings(path).entries("witnesses")
    for name, section in sections.items():
        section.values.setdefault("component", name)
    return sections


def witness_section(path: PathLike, name: str | None, *marks: str) -> Section:
    """A mapping file whole, or the one file's only witness that has one of the keys `marks`."""
    document = read_section(path)
    if "witnesses" not in document.values:
        if name:
            raise ConfigError(f"{path}: has no [witnesses.NAME] tables to choose from")
        return document
    found = {
        known: section
        for known, section in witness_sections(path).items()
        if known == name or (name is None and section.values.keys() & marks)
    }
    if len(found) > 1:
        raise ConfigError(f"{path}: name the witness that is meant: {', '.join(found)}")
    if not found:
        wanted = f"called {name!r}" if name else f"with {' or '.join(marks)}"
        raise ConfigError(f"{path}: has no witness {wanted}")
    return next(iter(found.values()))


def without_place(witness: Section) -> Section:
    return witness.without(*_PLACE)


def expanded(section: Section, key: str, text: str) -> str:
    """`$NAME` is a variable of the environment, so that no password need be in the file."""

    def value(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        return os.environ.get(name) or section.refuse(key, f"needs ${name}, which is not set")

    return _VARIABLE.sub(value, text)


def beside(section: Section, path: str) -> Path:
    """A relative path starts at the file's own folder."""
    return Path(section.file).parent / path
