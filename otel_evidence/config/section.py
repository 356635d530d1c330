"""Checks the tables of a TOML file. Every error names the file and the key."""

import difflib
import os
from collections.abc import Collection
from typing import Any, NoReturn, TypeVar

from otel_evidence.config.files import read_toml
from otel_evidence.contract.errors import ConfigError

_TYPE_NAMES = {str: "a string", bool: "true or false", dict: "a table", list: "a list"}

Value = TypeVar("Value")
Choice = TypeVar("Choice", bound=str)


class Section:
    """One table. `file` is empty where the caller adds it to errors."""

    def __init__(self, file: str, values: dict[str, Any], prefix: str = "") -> None:
        self.file = file
        self.values = values
        self._prefix = prefix

    def refuse(self, key: str, cause: str) -> NoReturn:
        raise ConfigError(f"{self.file}: {self._prefix}{key} {cause}".removeprefix(": ")) from None

    def allow(self, *keys: str) -> None:
        for key in self.values:
            if key not in keys:
                near = difflib.get_close_matches(key[:100], keys, n=1)
                advice = f"did you mean {near[0]}?" if near else f"known here: {', '.join(keys)}"
                self.refuse(key, f"is an unknown key; {advice}")

    def get(self, key: str, kind: type[Value]) -> Value | None:
        value = self.values.get(key)
        if value is not None and not isinstance(value, kind):
            self.refuse(key, f"must be {_TYPE_NAMES[kind]}")
        return value

    def require(self, key: str, kind: type[Value]) -> Value:
        return self.get(key, kind) or self.refuse(key, "is required, and cannot be empty")

    def choice(self, key: str, choices: Collection[Choice]) -> Choice | None:
        value = self.get(key, str)
        if value is not None and value not in choices:
            self.refuse(key, f"must be one of {', '.join(map(repr, choices))}")
        return next((choice for choice in choices if choice == value), None)

    def texts(self, key: str) -> list[str]:
        value = self.values.get(key, [])
        texts = value if isinstance(value, list) else [value]
        if not all(isinstance(text, str) and text for text in texts):
            self.refuse(key, "must be a string or a list of strings, none of them empty")
        return texts

    def without(self, *keys: str) -> "Section":
        kept = {key: value for key, value in self.values.items() if key not in keys}
        return Section(self.file, kept, self._prefix)

    def section(self, key: str) -> "Section":
        return Section(self.file, self.get(key, dict) or {}, f"{self._prefix}{key}.")

    def entries(self, key: str) -> dict[str, "Section"]:
        """Each `[key.NAME]` table, by its name."""
        tables = self.section(key)
        return {name: tables.section(name) for name in tables.values}

    def sections(self, key: str) -> list["Section"]:
        tables = self.values.get(key)
        if not (tables and isinstance(tables, list) and all(isinstance(t, dict) for t in tables)):
            self.refuse(key, f"is required: write one [[{self._prefix}{key}]] table or more")
        return [
            Section(self.file, table, f"{self._prefix}{key}[{number}].")
            for number, table in enumerate(tables, 1)
        ]


def read_section(path: str | os.PathLike[str]) -> Section:
    return Section(os.fspath(path), read_toml(path))
