"""Reads a store for `check` and `explain`, also while `serve` writes to it."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from otel_evidence.contract.errors import InputError
from otel_evidence.contract.span import Span
from otel_evidence.serve import layout
from otel_evidence.sources.files import Format
from otel_evidence.sources.reading import Reading
from otel_evidence.sources.time_range import stamp
from otel_evidence.validate import Policy, Report
from otel_evidence.validate.doubt import as_lost, is_in_doubt
from otel_evidence.validate.results import Action

_CUT_RUNS = "SELECT name FROM runs WHERE name IN (SELECT name FROM deleted_runs)"
_SPOILED_RUNS = "SELECT name FROM deleted_runs WHERE name >= ?1 AND name < ?1 || '~'"
_CLOCK_SKEW = Policy().skew
# The byte of SQLite's header that is 2 from a start of `serve` until it stops in good order.
_WAL_MODE_AT = 18


def read_store(path: Path, reading: Reading) -> Iterator[Span]:
    """One snapshot of it. `serve` may go on writing."""
    count = 0
    try:
        _note_absent_log(path, reading)
        address = f"{path.absolute().as_uri()}?mode=ro"
        with contextlib.closing(sqlite3.connect(address, timeout=30, uri=True)) as database:
            database.execute("BEGIN")
            layout.check_format(database, path)
            _note_losses(database, path, reading)
            for span in _spans(database, path, reading):
                count += 1
                yield span
    except (sqlite3.Error, OSError) as error:
        if not count:
            raise InputError(f"{path}: the store cannot be read: {error}") from None
        reading.add_damage(f"{path}: the store cannot be read past span {count:,}: {error}")
    if not count:
        reading.warn(f"{path}: holds no spans")


def with_lost_state(report: Report, reading: Reading, policy: Policy) -> Report:
    """What names the deleted part of its run is `state_lost`, as it was for `serve`."""
    if not reading.cut_runs:
        return report

    def is_lost(action: Action) -> bool:
        is_spoiled = f"{layout.SPOILED}{action.run_id}" in reading.cut_runs
        if action.run_id not in reading.cut_runs:
            return is_spoiled and action.verdict == "pass"  # The tally that showed a gap is gone.
        return is_spoiled or is_in_doubt(action)

    actions = (as_lost(each, policy) if is_lost(each) else each for each in report.actions)
    return report._replace(actions=tuple(actions))


def _spans(database: sqlite3.Connection, path: Path, reading: Reading) -> Iterator[Span]:
    first, last = database.execute(
        "SELECT (SELECT min(id) FROM spans), (SELECT max(id) FROM spans)"
    ).fetchone()
    for row, body in database.execute("SELECT id, body FROM spans ORDER BY id"):
        if row % 1024 == 0:
            reading.on_progress(str(path), row - first, last - first + 1)
        try:
            yield from layout.decode(body)
        except ValueError:
            reading.add_damage(f"{path}: row {row} of the store is damaged")


def _note_absent_log(path: Path, reading: Reading) -> None:
    with path.open("rb") as file:
        was_running = file.read(_WAL_MODE_AT + 1)[_WAL_MODE_AT:] == b"\2"
    log = Path(f"{path.resolve()}-wal")
    # Reading such a copy leaves an empty log beside it.
    if was_running and not (log.exists() and log.stat().st_size):
        reading.add_damage(
            f"{path}: a copy of a running store, whose latest spans were in {log.name}; "
            "copy it with SQLite's VACUUM INTO"
        )


def _note_losses(database: sqlite3.Connection, path: Path, reading: Reading) -> None:
    marks = dict(database.execute("SELECT name, value FROM marks"))
    if before := marks.get("deleted before", 0):
        reading.warn(f"{path}: runs that were idle since {stamp(before * 1000)} have been deleted")
        # A tally from about that time may count events of runs that are gone.
        reading.extent.since = max(reading.extent.since, before + _CLOCK_SKEW)
    reading.cut_runs.update(name for (name,) in database.execute(_SPOILED_RUNS, [layout.SPOILED]))
    for (name,) in database.execute(_CUT_RUNS):
        reading.cut_runs.add(name)
        reading.warn(f"{path}: run {name} went on after its earlier part was deleted")
    if refused := marks.get("last refusal"):
        # It counts until all that it could have been a part of is deleted.
        oldest = database.execute("SELECT received FROM spans ORDER BY id LIMIT 1").fetchone()
        if refused >= before or (oldest and refused >= oldest[0]):
            time = stamp(refused * 1000)
            reading.add_damage(f"{path}: `serve` refused spans at {time}; its log says why")


STORE = Format(lambda head: head.startswith(layout.MAGIC), read_store)
