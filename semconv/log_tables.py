"""Renders the table of agents' log records, for Python and for Go."""

import json
from typing import Any

from semconv.registry import PREFIX, Registry

_TEXTS = ("name", "decided", "ended", "session", "call_id", "tool", "outcome", "source", "success")
_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(_TEXTS, ""),
    **dict.fromkeys(("allow", "deny", "ask", "sessionless_tools"), ()),
    **dict.fromkeys(("traces_refusals", "fails_refusals", "named_by_service"), False),
}
_TYPES = {str: ("str", "string"), tuple: ("tuple[str, ...]", "[]string"), bool: ("bool", "bool")}
_PYTHON_HEAD = '''\
"""Generated from semconv/ by `make generate`. Do not edit."""

# fmt: off
# ruff: noqa: E501
from typing import Final, NamedTuple


class AgentLog(NamedTuple):
    """A row of semconv/decision_logs.yaml."""
'''
_GO_HEAD = """\
// Code generated from semconv/ by `make generate`. DO NOT EDIT.

package contract

// AgentLog is a row of semconv/decision_logs.yaml.
type AgentLog struct {"""


def python(registry: Registry) -> str:
    lines = [_PYTHON_HEAD]
    lines += (f"    {name}: {_TYPES[type(empty)][0]}" for name, empty in _COLUMNS.items())
    lines += ["", "", "AGENT_LOGS: Final = {"]
    lines += (f"    {row[0]!r}: AgentLog{row!r}," for row in _rows(registry))
    excused = tuple(PREFIX + name for name in _table(registry)["excuses"])
    return "\n".join([*lines, "}", f"EXCUSED: Final = {excused!r}", ""])


def go(registry: Registry) -> str:
    members = {name.title().replace("_", "").replace("Id", "ID"): e for name, e in _COLUMNS.items()}
    width = max(map(len, members))
    lines = [_GO_HEAD]
    lines += (f"\t{name:{width}} {_TYPES[type(empty)][1]}" for name, empty in members.items())
    lines += ["}", "", "var agentLogs = []AgentLog{"]
    lines += (f"\t{{{', '.join(map(_go_value, row))}}}," for row in _rows(registry))
    excused = _go_value(tuple(_table(registry)["excuses"]))
    return "\n".join([*lines, "}", "", f"var excusedNames = {excused}", ""])


def _table(registry: Registry) -> dict[str, Any]:
    return registry.attributes["evidence.logged"].annotations


def _rows(registry: Registry) -> list[tuple[Any, ...]]:
    return [
        tuple(type(empty)(log.get(name, empty)) for name, empty in _COLUMNS.items())
        for log in _table(registry)["logs"]
    ]


def _go_value(value: object) -> str:
    text = json.dumps(value)
    return f"[]string{{{text[1:-1]}}}" if isinstance(value, tuple) else text
