"""`otel-evidence init`"""

import contextlib
import os
import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from otel_evidence.cli import console
from otel_evidence.cli.collecting import STANDARD_ERROR, collect
from otel_evidence.cli.help import Command
from otel_evidence.cli.inputs import Inputs, with_inputs
from otel_evidence.cli.opening import as_read, open_spans
from otel_evidence.config.files import unwritable
from otel_evidence.config.keys import KEY_VARIABLE, load_key_ring, new_key_text
from otel_evidence.contract import samples
from otel_evidence.contract.errors import ConfigError, InputError
from otel_evidence.contract.span import Span
from otel_evidence.drafting import routes, schemas, tables, witnesses
from otel_evidence.drafting.document import written
from otel_evidence.drafting.sample import Sample
from otel_evidence.report.text import counted, plain
from otel_evidence.witness.runner import is_postgresql

_WAIT_SECONDS = 10
_SEEN = "These columns took the values of the arguments."
_BY_NAME = "These columns have the names of the arguments. No write was watched."


class CommandClass(Command):
    """What follows `--` is a command to run, and what precedes it may be files."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.obj = args[end + 1 :]
        return super().parse_args(ctx, args[:end])


@with_inputs
def command(
    context: typer.Context,
    inputs: Inputs,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the draft to a new file, not to the screen."),
    ] = None,
    database: Annotated[
        str | None,
        typer.Option(metavar="SOURCE", help="A SQLite file, or its owner's postgresql:// URL."),
    ] = None,
    folder: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The folder that an MCP server writes in.")
    ] = None,
) -> None:
    """Draft the settings from a sample: stored evidence, or a command that follows `--`.

    With --database, triggers watch every table during the sample, and are then removed. A database
    that has a witness already is refused. So is a sample that is damaged, has no action, or comes
    from a failed command. With a stored sample, arguments are matched to the database's columns by
    their names.

    The draft recognizes a column that holds a difference, a fixed new status, or cents for whole
    units. It lists a column as unchanged if updates left it alone, unless it is a status, a time,
    or has a parameter's name. A table's mapping follows any tool that your code declares.

    A row that was changed though no argument names it stays a violation, and so does a new row
    whose number differs from the argument of its name. If only some tools have effects, the entry
    that would excuse the others is commented out.
    """
    if out and os.path.lexists(out):
        raise _exists(out)
    if context.obj and (inputs.files or inputs.has_backend):
        raise ConfigError("give either stored evidence or a command after `--`, and not both")
    schema = schemas.read_tables(database) if database else {}
    if context.obj:
        sample, writes = _sample_of_command(context.obj, database, schema)
    else:
        sample = _stored_sample(inputs)
        writes = tables.likely_writes(sample, schema)
    home, drafted = out.parent if out else Path(), []
    if database:
        why = _SEEN if context.obj else _BY_NAME
        drafted.append(tables.witness(_source(database, home), schema, writes, why))
    drafted += routes.witnesses(sample)
    drafted += witnesses.of_files(sample, _from(home, folder) if folder else None)
    text = written(sample, drafted)
    if out:
        _write_new(out, text)
    else:
        console.echo([text])
    _summarize(sample, text)


def _sample_of_command(
    arguments: list[str], database: str | None, schema: schemas.Tables
) -> tuple[Sample, tables.Writes]:
    spans: list[Span] = []
    variables = {KEY_VARIABLE: (key := new_key_text()), samples.VARIABLE: "true"}
    with contextlib.ExitStack() as stack:
        rows = stack.enter_context(schemas.watching(database, schema)) if database else []
        ending, damage = collect(
            arguments,
            spans.extend,
            variables,
            settings=None,
            stdout=STANDARD_ERROR,
            wait=_WAIT_SECONDS,
        )
    if ending.status:
        raise InputError(f"the command ended with status {ending.status}, so it is no sample")
    sample = Sample(spans)
    _refuse_if_unfit(sample, damage, "the command")
    return sample, tables.seen_writes(sample, rows, load_key_ring(key).current)


def _stored_sample(inputs: Inputs) -> Sample:
    with open_spans(inputs) as (spans, reading):
        sample = Sample(spans)
    sample.report = as_read(sample.report, reading)
    for warning in reading.warnings:
        _say(f"Warning: {warning}")
    _refuse_if_unfit(
        sample, reading.damage, ", ".join(map(str, inputs.files or ())) or "the backend"
    )
    return sample


def _refuse_if_unfit(sample: Sample, damage: list[str], where: str) -> None:
    if damage:
        raise InputError(
            "in a damaged sample, a stage that was lost looks like one that is not instrumented\n"
            + "\n".join(damage)
        )
    if not sample.report.actions:
        raise InputError(f"{where}: there is no action to draft from")


def _source(database: str, home: Path) -> str:
    if not is_postgresql(database):
        return _from(home, Path(database))
    has_password = re.search(r"://[^/]*:[^/]*@|password\s*=", database)
    return witnesses.as_variable(database) or ("$DATABASE_URL" if has_password else database)


def _from(home: Path, path: Path) -> str:
    return (path if path.is_absolute() else Path(os.path.relpath(path, home))).as_posix()


def _summarize(sample: Sample, text: str) -> None:
    if not sample.tools:
        _say("To draft declarations and witnesses too, run: otel-evidence init -- COMMAND")
    guesses = counted(text.count("\n# REVIEW:"), "place")
    _say(f"Drafted from {counted(len(sample.report.actions), 'action')}, with {guesses} to REVIEW.")


def _say(line: str) -> None:
    print(plain(line), file=sys.stderr)


def _exists(path: Path) -> ConfigError:
    return ConfigError(f"{path}: exists already, and is never overwritten")


def _write_new(path: Path, text: str) -> None:
    try:
        if not path.parent.exists():
            path.parent.mkdir(parents=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise _exists(path) from None
    except OSError as error:
        raise unwritable(path, error) from None
