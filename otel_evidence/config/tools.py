"""Reads tool declarations from TOML: one `[tools.NAME]` table each, with the options of `Tool`."""

import inspect
import os

from otel_evidence.config.section import Section
from otel_evidence.config.settings import read_settings
from otel_evidence.contract.errors import ConfigError
from otel_evidence.record.tools import Tool

_OPTIONS = [name for name in inspect.signature(Tool).parameters if name != "name"]


def load_tools(path: str | os.PathLike[str]) -> list[Tool]:
    document = read_settings(path)
    if "tools" not in document.values:
        raise ConfigError(f"{path}: declares no tool; each is a [tools.NAME] table")
    return tools_in(document)


def tools_in(document: Section) -> list[Tool]:
    tables = document.entries("tools")
    for table in tables.values():
        table.allow(*_OPTIONS)
    try:
        return [Tool(name, **table.values) for name, table in tables.items()]
    except ConfigError as error:
        raise ConfigError(f"{document.file}: {error}") from None
