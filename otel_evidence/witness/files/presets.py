"""A preset says, as data, what each of a server's tools does to files."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from otel_evidence.config.section import Section, read_section
from otel_evidence.contract.errors import ConfigError
from otel_evidence.record.changes import Arguments, DeclaredEffect
from otel_evidence.record.core import core
from otel_evidence.record.templates import Template, decoded, value_at
from otel_evidence.record.tools import Tool
from otel_evidence.witness.files import git_plans, plans
from otel_evidence.witness.files.entries import is_within

BUILT_IN = ("filesystem", "git")
REPOSITORY = "repository"


class Operation(NamedTuple):
    plan: Callable[[Any, plans.Request], plans.Plan]
    # The keys of a tool's table. Each names an argument, and those in `paths` are the targets.
    paths: tuple[str, ...]
    needs: tuple[str, ...] = ()
    takes: tuple[str, ...] = ()
    removes: bool = False


OPERATIONS = {
    "write": Operation(plans.write, ("path",), ("content",)),
    "append": Operation(plans.append, ("path",), ("content",)),
    "edit": Operation(plans.edit, ("path",), ("old", "new")),
    "make_folder": Operation(plans.make_folder, ("path",)),
    "copy": Operation(plans.copy, ("destination",), ("source",)),
    "move": Operation(plans.move, ("source", "destination"), removes=True),
    "remove": Operation(plans.remove, ("path",), removes=True),
    "git_add": Operation(git_plans.add, (REPOSITORY,), ("files",)),
    "git_reset": Operation(git_plans.reset, (REPOSITORY,)),
    "git_commit": Operation(git_plans.commit, (REPOSITORY,), ("message",)),
    "git_branch": Operation(git_plans.branch, (REPOSITORY,), ("name",), ("base",)),
    "git_checkout": Operation(git_plans.checkout, (REPOSITORY,), ("name",)),
}
PATH_KEYS = ("path", "source", "destination", REPOSITORY)


@dataclass(frozen=True)
class Writer:
    """One tool that writes. Nothing here looks at a file, so a receipt holds for any later time."""

    does: str
    arguments: Mapping[str, str]
    folders: Sequence[str]
    # Where a relative path may start, in the order to try.
    bases: Sequence[str]

    @property
    def operation(self) -> Operation:
        return OPERATIONS[self.does]

    @property
    def kind(self) -> str:
        return "git" if REPOSITORY in self.arguments else "file"

    def absolute(self, path: str) -> str:
        if path == "~" or path.startswith("~/"):
            path = os.path.expanduser(path)
        choices = [os.path.normpath(os.path.join(base, path)) for base in self.bases]
        watched = (c for c in choices if any(is_within(c, folder) for folder in self.folders))
        return next(watched, choices[0])

    def request(self, arguments: Arguments) -> dict[str, Any]:
        """The arguments that matter, under the operation's names."""
        found = {key: value_at(arguments, name) for key, name in self.arguments.items()}
        for key in PATH_KEYS:
            if key in found:
                path = found[key]
                found[key] = self.absolute(path) if path and type(path) is str else None
        if isinstance(files := found.get("files"), str):
            found["files"] = items if type(items := decoded(files)) is list else [files]
        if "old" in found:
            found["edits"] = _edits(found.pop("old"), found.pop("new"))
        return {key: v for key, v in found.items() if v is not None and v is not False}

    def targets(self, request: plans.Request) -> list[str]:
        return [f"{self.kind}:{request[key]}" for key in self.operation.paths if key in request]

    def change(self, request: plans.Request) -> Arguments:
        """What a receipt approves, and what the witness reports once the files bear it out."""
        text = json.dumps(request, sort_keys=True, default=repr)
        return {self.does: "sha256:" + hashlib.sha256(text.encode()).hexdigest()}

    def declaration(self, name: str, own: Tool | None) -> Tool:
        """Keeps the `capabilities` and `controls` of the application's own declaration."""
        capabilities = ["filesystem.delete"] if self.operation.removes else []
        tool = Tool(
            name,
            capabilities=[*capabilities, *(own.capabilities if own else ())],
            controls=core(own).controls if own else (),
        )
        targets = tuple(_PathTemplate(self, self.arguments[key]) for key in self.operation.paths)
        core(tool).target = targets
        core(tool).effects = (DeclaredEffect(targets, lambda a: self.change(self.request(a)), 1),)
        return tool


class _PathTemplate(Template):
    """A template, so that provenance traces the path as it was given, and not its absolute form."""

    def __init__(self, writer: Writer, argument: str) -> None:
        super().__init__(f"{writer.kind}:{{{argument}}}")
        self._writer = writer

    def fill(self, values: Mapping[str, Any]) -> list[str]:
        text = self.text_for({self.paths[0]: value_at(values, self.paths[0])})
        return [text] if text else []

    def text_for(self, row: Mapping[str, Any]) -> str | None:
        path, writer = row[self.paths[0]], self._writer
        return f"{writer.kind}:{writer.absolute(path)}" if path and type(path) is str else None


class Preset(NamedTuple):
    reads: Sequence[str]
    writers: Mapping[str, Writer]
    ignored: Sequence[str]
    added: Sequence[str]
    # Its writers' own `bases`, if the host's roots are to replace them.
    root_bases: list[str] | None

    @property
    def names(self) -> set[str]:
        return {*self.reads, *self.writers}


def load_preset(preset: str | os.PathLike[str], folders: Sequence[str] = ()) -> Preset:
    if preset in BUILT_IN:
        preset = Path(__file__).with_name(f"{preset}.toml")
    elif not os.path.exists(preset := os.path.expanduser(preset)):
        raise ConfigError(f"{preset}: a preset is {', '.join(BUILT_IN)}, or a TOML file of yours")
    document = read_section(preset)
    document.allow("relative_to", "reads", "noise", "tools")
    starts_here = document.choice("relative_to", ("watched_folder", "working_folder", "roots"))
    bases = [os.getcwd(), *folders] if starts_here == "working_folder" else list(folders)
    tables, reads = document.entries("tools"), document.texts("reads")
    if not (tables or reads):
        document.refuse("tools", "is required: write a [tools.NAME] table for each that writes")
    if both := tables.keys() & reads:
        document.refuse("reads", f"has {min(both)}, which also has a table as a tool that writes")
    noise = document.section("noise")
    noise.allow("ignored", "added")
    writers = {name: _writer(table, folders, bases) for name, table in tables.items()}
    root_bases = bases if starts_here == "roots" else None
    return Preset(reads, writers, noise.texts("ignored"), noise.texts("added"), root_bases)


def _writer(table: Section, folders: Sequence[str], bases: Sequence[str]) -> Writer:
    does = table.choice("does", OPERATIONS) or table.require("does", str)
    operation = OPERATIONS[does]
    required, optional = (*operation.paths, *operation.needs), (*operation.takes, "dry_run")
    table.allow("does", *required, *optional)
    keys = [*required, *(key for key in optional if key in table.values)]
    arguments = {key: table.require(key, str) for key in keys}
    for key, name in arguments.items():
        if set(name) & set("{}:!"):
            table.refuse(key, 'is the bare name of an argument, such as "path"')
    return Writer(does, arguments, folders, bases)


def _edits(old: Any, new: Any) -> list[tuple[str, str]] | None:
    olds, news = (each if isinstance(each, list) else [each] for each in (old, new))
    if len(olds) == len(news) and all(type(text) is str for text in (*olds, *news)):
        return list(zip(olds, news, strict=True))
    return None
