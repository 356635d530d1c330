"""Lists what the references in docs/ show. `python -m tests.release.surface` pins what is new."""

import dataclasses
import enum
import inspect
import typing
from pathlib import Path

import typer

from otel_evidence.cli.app import build_app
from otel_evidence.contract import names
from otel_evidence.contract.span import Span
from reference.public import entries

FOLDER = Path(__file__).parent


def public_api():
    for entry in entries():
        path = f"{entry.module}.{entry.name}"
        yield path
        yield from (f"{path}.{name}" for name in entry.attributes())
        overloads = typing.get_overloads(entry.thing) if inspect.isfunction(entry.thing) else ()
        for form in overloads or [entry.thing]:
            yield from parameters(path, dataclasses.replace(entry, thing=form).parameters())
    yield from (f"otel_evidence.testing.EvidenceGate.spans[].{name}" for name in Span._fields)


def parameters(path, listed):
    """One line each, so that a new optional parameter changes no pinned line."""
    for position, each in enumerate(listed):
        place = f"{position}: " if each.kind <= each.POSITIONAL_OR_KEYWORD else ""
        stars = {each.VAR_KEYWORD: "**", each.VAR_POSITIONAL: "*"}.get(each.kind, "")
        yield f"{path}({place}{stars}{each.name}{'' if each.default is each.empty else '=...'})"


def commands(path="otel-evidence", command=None):
    command = command or typer.main.get_command(build_app())
    yield path
    for option in command.params:
        for flag in option.opts + option.secondary_opts:
            yield f"{path} {flag if flag.startswith('-') else 'ARGUMENT'}"
            yield from (f"{path} {flag} {choice.value}" for choice in choices(command, option))
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(f"{path} {name}", inner)


def choices(command, option):
    parameter = inspect.signature(command.callback).parameters.get(option.name)
    kinds = typing.get_args(parameter.annotation) if parameter else ()
    return kinds[0] if kinds and isinstance(kinds[0], enum.EnumType) else ()


def attributes():
    for name, field in names.FIELDS.items():
        yield from (f"{name} {field.form} {stage} {level}" for stage, level in field.levels.items())
        yield from (f"{name} = {value}" for value in field.values)
    yield from (f"rule {rule} {level}" for rule, level in names.RULE_LEVELS.items())
    yield from (f"name {v}" for k, v in vars(names).items() if k.isupper() and isinstance(v, str))


SURFACES = {"public_api.txt": public_api, "commands.txt": commands, "attributes.txt": attributes}


def pinned(file_name):
    path = FOLDER / file_name
    return set(path.read_text().splitlines()) if path.exists() else set()


if __name__ == "__main__":
    for file_name, surface in SURFACES.items():
        lines = sorted(pinned(file_name) | set(surface()))
        (FOLDER / file_name).write_text("".join(f"{line}\n" for line in lines))
