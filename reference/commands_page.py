"""Renders docs/commands.md from what the commands declare, since Typer's own layout varies."""

import enum
import inspect
import re
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from otel_evidence.cli.app import build_app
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
        parts += [f"## {name}", f"```text\n{_usage(name, command)}\n```", _help(command)]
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
    return _escaped(inspect.cleandoc(command.help))


def _usage(name: str, command: Any) -> str:
    words = [f"otel-evidence {name} [OPTIONS]"]
    for option in command.params:
        if option.required or not _is_flag(option):
            word = _spelling(option, _declared(command, option))
            words.append(word if option.required else f"[{word}]")
    return " ".join(words)


def _panels(command: Any) -> dict[str, Rows]:
    panels: dict[str, Rows] = {"": ()}
    for option in sorted(command.params, key=_is_flag):
        declared, title = _declared(command, option), option.rich_help_panel or ""
        choices = [each.value for kind in _kinds(declared) if _is_enum(kind) for each in kind]
        # Some releases of Typer lose an argument's help on the way to `option`.
        text = typing.get_args(declared.annotation)[1].help or ""
        meaning = _escaped(text) + (f" One of {listed(choices)}." if choices else "")
        row = (f"`{_spelling(option, declared)}`", _default(declared), meaning)
        panels[title] = (*panels.get(title, ()), row)
    return {title: rows for title, rows in panels.items() if rows}


def _declared(command: Any, option: Any) -> inspect.Parameter:
    return inspect.signature(command.callback).parameters[option.name]


def _is_flag(option: Any) -> bool:
    return bool(option.opts[0].startswith("-"))


def _spelling(option: Any, declared: inspect.Parameter) -> str:
    kinds = _kinds(declared)
    is_repeated = any(typing.get_origin(kind) is list for kind in kinds)
    unnamed = ("PATH" if Path in kinds else "VALUE") if _is_flag(option) else option.name.upper()
    value = (option.metavar or unnamed).strip(".") + "..." * is_repeated
    if not _is_flag(option):
        return re.sub(r"^\[(\w+)\]", r"\1", value)
    return ", ".join(option.opts + option.secondary_opts) + ("" if bool in kinds else f" {value}")


def _kinds(declared: inspect.Parameter) -> tuple[Any, ...]:
    kind = typing.get_args(declared.annotation)[0]
    return typing.get_args(kind) if type(None) in typing.get_args(kind) else (kind,)


def _is_enum(kind: object) -> bool:
    return isinstance(kind, enum.EnumType)


def _default(declared: inspect.Parameter) -> str:
    value = declared.default
    if value is None or value is False or value is declared.empty:
        return ""
    return f"`{value.value if isinstance(value, enum.Enum) else value}`"


def _escaped(text: str) -> str:
    """Help is plain text apart from its backticks, so Markdown must not act on the rest."""
    pieces = re.split(r"(`[^`]*`)", text)
    return "".join(p if p.startswith("`") else re.sub(r"([*<~])", r"\\\1", p) for p in pieces)
