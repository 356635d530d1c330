"""Lists what users can depend on. `python -m tests.release.surface` pins what is new."""

import enum
import importlib
import inspect
import re
import typing
from pathlib import Path

import typer

from otel_evidence import Policy
from otel_evidence.cli.app import build_app
from otel_evidence.contract import names
from otel_evidence.contract.span import Span

FOLDER = Path(__file__).parent
INTEGRATIONS = ("mcp", "fastmcp", "pydantic_ai", "langgraph", "openai_agents")
MODULES = (
    *("otel_evidence", "otel_evidence.acs", "otel_evidence.testing", "otel_evidence.witness"),
    "otel_evidence.integrations",
    *(f"otel_evidence.integrations.{name}" for name in INTEGRATIONS),
)
HANDED_OUT = {
    "Action",
    "Authorization",
    "Call",
    "Event",
    "EvidenceGate",
    "Finding",
    "Prompt",
    "Receipt",
    "Report",
    "Rule",
    "Run",
}
# They serve the package's other modules.
INTERNAL = {
    "statement",
    "with_findings",
    "tool_spans",
    "hypothesis",
    "is_privileged",
    "shares",
    "skew",
    "trusts",
    "algorithm",
}
# Their values are of private types, so users set them in a policy file.
FILE_ONLY = {"bindings", "hypotheses", "operations", "producers"}


def public_api():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path
            if name not in HANDED_OUT and not (
                inspect.isclass(thing) and issubclass(thing, Exception)
            ):
                yield from parameters(path, thing)
            if inspect.isclass(thing):
                yield from members(path, thing)
    yield from (f"otel_evidence.testing.EvidenceGate.spans[].{name}" for name in Span._fields)


def members(path, kind):
    found = set()
    for base in kind.__mro__:
        if base.__module__.startswith("otel_evidence"):
            found.update(vars(base), inspect.get_annotations(base))
            if base.__qualname__ == base.__name__ and "_fields" not in vars(base):
                found.update(re.findall(r"self\.(\w+)(?::[^=\n]+)? = ", inspect.getsource(base)))
    # A framework's hooks are its own to rename.
    foreign = [base for base in kind.__mro__ if base.__module__.startswith("pydantic_ai")]
    for name in found - INTERNAL - {name for base in foreign for name in dir(base)}:
        if name.startswith("_") or (kind is Policy and name in FILE_ONLY):
            continue
        yield f"{path}.{name}"
        member = getattr(kind, name, None)
        if inspect.isfunction(member) or inspect.ismethod(member):
            for form in typing.get_overloads(member) or [member]:
                yield from parameters(f"{path}.{name}", form)


def parameters(path, function):
    """One line each, so that a new optional parameter changes no pinned line."""
    listed = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, each in enumerate(listed):
        if function is Policy and each.name in FILE_ONLY:
            continue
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
