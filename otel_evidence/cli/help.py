"""Spells a command's arguments and options, for `--help` and for the reference.

Typer's own spelling changes between releases, and shows Python's types.
"""

import enum
import inspect
import re
import typing
from pathlib import Path
from typing import Any

from typer.core import TyperCommand, TyperGroup


class Group(TyperGroup):
    """None of its own options takes a value."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        for parameter in self.get_params(ctx):
            _show_beside(parameter, "")
        super().format_help(ctx, formatter)


class Command(TyperCommand):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # Typer would keep the docstring's line breaks, and add the terminal's own.
        self.help = re.sub(r"(?<=.)\n(?=\S)", " ", inspect.cleandoc(self.help or ""))

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        pieces = ["[OPTIONS]"]
        for parameter in self.params:
            if parameter.required:
                pieces.append(self.spelling(parameter))
            elif not is_option(parameter):
                pieces.append(f"[{self.spelling(parameter)}]")
        return pieces

    def format_help(self, ctx: Any, formatter: Any) -> None:
        for parameter in self.get_params(ctx):
            if parameter not in self.params:  # It is `--help`.
                _show_beside(parameter, "")
                continue
            parameter.metavar = value = self._value(parameter)
            choices = "|".join(self.choices(parameter))
            _show_beside(parameter, choices or (value if is_option(parameter) else ""))
        super().format_help(ctx, formatter)

    def spelling(self, parameter: Any) -> str:
        """Such as `FILE...`, `--policy FILE` or `--all`."""
        flags = ", ".join(parameter.opts) if is_option(parameter) else ""
        return f"{flags} {self._value(parameter)}".strip()

    def choices(self, parameter: Any) -> list[str]:
        enums: Any = (kind for kind in self._kinds(parameter) if isinstance(kind, enum.EnumType))
        return [member.value for kind in enums for member in kind]

    def declared(self, parameter: Any) -> inspect.Parameter:
        assert self.callback
        return inspect.signature(self.callback).parameters[parameter.name]

    def _value(self, parameter: Any) -> str:
        if bool in (kinds := self._kinds(parameter)):
            return ""
        unnamed = "PATH" if Path in kinds else "VALUE"
        name: str = parameter.metavar or (
            unnamed if is_option(parameter) else parameter.name.upper()
        )
        is_repeated = any(typing.get_origin(kind) is list for kind in kinds)
        return name.rstrip(".") + "..." * is_repeated

    def _kinds(self, parameter: Any) -> tuple[Any, ...]:
        kind = typing.get_args(self.declared(parameter).annotation)[0]
        return typing.get_args(kind) if type(None) in typing.get_args(kind) else (kind,)


def is_option(parameter: Any) -> bool:
    return bool(parameter.opts[0].startswith("-"))


def _show_beside(parameter: Any, text: str) -> None:
    """Fills the column between its name and its help, where Typer would put its type."""
    parameter.display_type_rich = lambda ctx: text
    # Older releases of Typer fill it from this one.
    parameter.make_metavar = lambda ctx=None: text
