"""`otel-evidence erase`"""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from otel_evidence.audit.query import as_recorded_people
from otel_evidence.cli import console, reporting
from otel_evidence.config.keys import has_key, load_key_ring
from otel_evidence.contract import ids
from otel_evidence.contract.errors import ConfigError, InputError
from otel_evidence.report.terminal import Line
from otel_evidence.report.text import counted, listed
from otel_evidence.serve.erasure import Run, erase_runs, find_runs
from otel_evidence.serve.layout import LOOSE, Class
from otel_evidence.serve.store import Store, StoreInUseError

_INCOMPLETE = 3


def command(
    path: Annotated[Path, typer.Argument(metavar="STORE", help="The store of `serve`.")],
    principals: Annotated[
        list[str],
        typer.Option("--principal", metavar="ID", help="The person. Repeat it for each id."),
    ],
    violations: Annotated[
        bool, typer.Option("--include-violations", help="Also remove runs that have a violation.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would go.")] = False,
    key_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="To find pseudonyms. Instead of OTEL_EVIDENCE_KEY."),
    ] = None,
    policy: reporting.PolicyOption = None,
) -> None:
    """Remove every run in which a person is the principal, an approver or the owner of memory.

    Stop `serve` first. The store is then written anew, so that no copy is left in it, which needs
    free space of twice its size. It keeps the id of each erased run, and the time. Evidence that
    arrives later is not erased. The policy is for the runs that `serve` had yet to judge.

    Exits 0 when it is done, 2 if it removed nothing because it could not, and 3 if the store has
    pseudonyms under a key that was not given.
    """
    if not all(map(str.strip, principals)):
        raise ConfigError("--principal cannot be empty")
    if not path.is_file() or not path.stat().st_size:
        raise InputError(f"{path}: there is no store here")
    in_force = reporting.read_policy(policy)
    keys = load_key_ring(key_file) if key_file or has_key(os.environ) else None
    try:
        with contextlib.closing(Store(path, in_force)) as store:
            with store.transaction() as database:
                person = as_recorded_people(principals, keys)
                runs, pseudonym_keys = find_runs(database, person, in_force)
                if not dry_run:
                    if not violations:
                        _refuse_violations(runs)
                    erase_runs(database, runs, ids.now())
            console.print_lines(_lines(runs, "Would erase" if dry_run else "Erased"))
            if not dry_run:
                store.scrub()
    except StoreInUseError:
        raise ConfigError(
            f"{path}: `serve` is using this store, and may hold the person's runs in memory; "
            "stop it, erase, and start it again"
        ) from None
    except (sqlite3.Error, ValueError) as error:
        raise InputError(f"{path}: the erasure is not complete: {error}") from None
    if unknown := sorted(
        pseudonym_keys - {key.id for key in keys or ()} - ({""} if keys else set())
    ):
        names = listed([key_id or "that is not named" for key_id in unknown])
        warning = f"Warning: the store seems to have pseudonyms under the key {names}"
        console.print_lines([Line(f"{warning}. Give it with --key-file, and erase again.")])
        raise typer.Exit(_INCOMPLETE)


def _refuse_violations(runs: list[Run]) -> None:
    if held := [run.name for run in runs if run.kind == Class.VIOLATION]:
        raise ConfigError(
            f"nothing was erased, because there is a violation in {counted(len(held), 'run')} "
            f"of this person: {listed(held)}; give --include-violations to remove those too"
        )


def _lines(runs: list[Run], verb: str) -> Iterator[Line]:
    for run in runs:
        name = run.name if run.name.startswith(LOOSE) else f"run {run.name}"
        role = f", as {' and '.join(run.roles)}" if run.roles else ""
        yield Line(f"{name}: {run.kind.name.lower()}, {counted(len(run.spans), 'span')}{role}")
    spans = counted(sum(len(run.spans) for run in runs), "span")
    yield Line(f"{verb} {counted(len(runs), 'run')}, with {spans}.")
    if not runs:
        yield Line("No run names this person. An id must match exactly, in its case too.")
