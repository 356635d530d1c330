"""Renders docs/commands.md from what the commands declare."""

import enum
import inspect
import re
import typing
from collections.abc import Iterator
from typing import Any

import typer

from otel_evidence.cli.app import build_app
from otel_evidence.cli.help import is_option
from reference.markdown import listed, page, table

Rows = tuple[tuple[str, str, str], ...]

_INTRODUCTION = """\
This is what `otel-evidence COMMAND --help` prints. `otel-evidence --version` prints the version.
Every command exits 2, and names the cause, if it cannot use its input. Write a `DURATION` as `30s`,
`10m`, `1h` or `7d`. An option that is followed by `...` can be repeated.
[The environment](environment.md) lists the variables that commands read."""
# Other commands point to this one for the options that they share with it.
_FULLEST = "check"


def render() -> str:
    commands = dict(_leaves("", typer.main.get_command(build_app())))
    summaries = (
        (f"[`{name}`](#{name.replace(' ', '-')})", _help(command).partition("\n\n")[0])
        for name, command in commands.items()
    )
    parts = [_INTRODUCTION, table(("Command", "Does"), summaries)]
    shared = _panels(commands[_FULLEST])
    for name, command in commands.items():
        usage = " ".join(["otel-evidence", name, *command.collect_usage_pieces(None)])
        parts += [f"## {name}", f"```text\n{usage}\n```", _help(command)]
        for title, rows in _panels(command).items():
            if title and name != _FULLEST and rows == shared.get(title):
                parts.append(f"**{title}:** the same options as [`{_FULLEST}`](#{_FULLEST}).")
            else:
                parts += [title and f"**{title}**", table(("Option", "Default", "Meaning"), rows)]
    return page("The commands", "the commands' own help", parts)


def _leaves(path: str, command: Any) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield path.strip(), command
    for name, inner in getattr(command, "commands", {}).items():
        yield from _leaves(f"{path} {name}", inner)


def _help(command: Any) -> str:
    return _escaped(command.help)


def _panels(command: Any) -> dict[str, Rows]:
    panels: dict[str, Rows] = {"": ()}
    for option in sorted(command.params, key=is_option):
        declared, title = command.declared(option), option.rich_help_panel or ""
        choices = command.choices(option)
        # Some releases of Typer lose an argument's help on the way to `option`.
        text = typing.get_args(declared.annotation)[1].help or ""
        meaning = _escaped(text) + (f" One of {listed(choices)}." if choices else "")
        row = (f"`{command.spelling(option)}`", _default(declared), meaning)
        panels[title] = (*panels.get(title, ()), row)
    return {title: rows for title, rows in panels.items() if rows}


def _default(declared: inspect.Parameter) -> str:
    value = declared.default
    if value is None or value is False or value is declared.empty:
        return ""
    return f"`{value.value if isinstance(value, enum.Enum) else value}`"


def _escaped(text: str) -> str:
    """Help is plain text apart from its backticks, so Markdown must not act on the rest."""
    pieces = re.split(r"(`[^`]*`)", text)
    return "".join(p if p.startswith("`") else re.sub(r"([*<~])", r"\\\1", p) for p in pieces)
