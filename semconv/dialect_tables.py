"""Renders the dialects of tool spans: for Python, for Go, and in the Collector's filters."""

import json
import re
from typing import Any

from semconv.registry import Registry

_COLUMNS = ("tool", "call_id", "arguments", "result")
_LISTS = ("not_tools", "pauses", "error_types")
_PYTHON_HEAD = '''\
"""Generated from semconv/ by `make generate`. Do not edit."""

# fmt: off
# ruff: noqa: E501
from typing import Final, NamedTuple


class Dialect(NamedTuple):
    """A span is in it if `marker` has one of the `values`. The rest are names of attributes."""

    marker: str
    values: tuple[str, ...]
    tool: tuple[str, ...]
    call_id: tuple[str, ...]
    arguments: tuple[str, ...]
    result: tuple[str, ...]

'''
_GO_HEAD = """\
// Code generated from semconv/ by `make generate`. DO NOT EDIT.

package contract
"""
# The lines of a filter that compare markers, from the first dialect's on.
_CONDITIONS = re.compile(
    r'^(?P<lead>.*)span\.attributes\["gen_ai\.operation\.name"\] (?P<operator>[!=]=) .*\n'
    r'(?:(?P=lead)span\.attributes\["(?!evidence\.).*\n)*',
    re.MULTILINE,
)


def python(registry: Registry) -> str:
    table = _table(registry)
    lines = [_PYTHON_HEAD, "DIALECTS: Final = ("]
    for each in table["dialects"]:
        columns = (each["values"], *(_keys(table, each, column) for column in _COLUMNS))
        lines.append(f"    Dialect{(each['marker'], *map(tuple, columns))!r},")
    lines += [")", *(f"{name.upper()}: Final = {tuple(table[name])!r}" for name in _LISTS)]
    return "\n".join([*lines, ""])


def go(registry: Registry) -> str:
    table = _table(registry)
    lines = [_GO_HEAD, "var dialects = []dialect{"]
    for each in table["dialects"]:
        columns = (each["values"], *(_keys(table, each, c) for c in ("tool", "call_id", "result")))
        lines.append(f"\t{{{json.dumps(each['marker'])}, {', '.join(map(_go_strings, columns))}}},")
    lines += ["}", ""]
    for name, go_name in zip(_LISTS, ("notTools", "pauses", "errorTypeKeys"), strict=True):
        lines.append(f"var {go_name} = {_go_strings(table[name])}")
    markers = dict.fromkeys(json.dumps(each["marker"]) for each in table["dialects"])
    lines += ["", "// IsMarker reports whether some library marks a tool's span by this key."]
    lines += ["func IsMarker(key string) bool {", "\tswitch key {"]
    lines += [f"\tcase {', '.join(markers)}:", "\t\treturn true", "\t}", "\treturn false", "}"]
    return "\n".join([*lines, ""])


def with_filters(registry: Registry, configuration: str) -> str:
    def conditions(found: re.Match[str]) -> str:
        lines = []
        for each in _table(registry)["dialects"]:
            for value in map(json.dumps, each["values"]):
                condition = f'span.attributes["{each["marker"]}"] {found["operator"]} {value}'
                # As an item of a list, YAML would take it for a mapping.
                is_quoted = ": " in value and found["lead"].endswith("- ")
                lines.append(found["lead"] + (f"'{condition}'" if is_quoted else condition) + "\n")
        return "".join(lines)

    return _CONDITIONS.sub(conditions, re.sub(r"- '(span\.attributes.*)'", r"- \1", configuration))


def _table(registry: Registry) -> dict[str, Any]:
    return registry.attributes["evidence.span.outcome"].annotations


def _keys(table: dict[str, Any], dialect: dict[str, Any], column: str) -> list[str]:
    return [*table["every_dialect"][column], *dialect.get(column, ())]


def _go_strings(values: list[str]) -> str:
    return f"[]string{{{', '.join(map(json.dumps, values))}}}"
