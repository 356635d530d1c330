"""Reads a store for `check` and `explain`, also while `serve` writes to it."""

import contextlib
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path

from otel_evidence.contract.errors import InputError
from otel_evidence.contract.span import Span
from otel_evidence.live.verdict_span import SPAN_NAME
from otel_evidence.serve import layout
from otel_evidence.serve.selection import Selection, select
from otel_evidence.sources.files import Format
from otel_evidence.sources.reading import Reading
from otel_evidence.sources.time_range import stamp
from otel_evidence.validate import Policy, Report
from otel_evidence.validate.batches import changed
from otel_evidence.validate.doubt import as_lost, is_in_doubt
from otel_evidence.validate.results import Action

_CUT_RUNS = "SELECT name FROM runs WHERE name IN (SELECT name FROM deleted_runs)"
_ERASED_RUNS = "SELECT name FROM erased_runs"
_SPOILED_RUNS = "SELECT name FROM deleted_runs WHERE name >= ?1 AND name < ?1 || '~'"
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
            is_format_1 = layout.check_format(database, path) == 1
            _note_losses(database, path, reading, is_format_1)
            chosen = None if is_format_1 else _selection(database, reading)
            for span in chosen.spans if chosen else _spans(database, path, reading):
                count += 1
                yield span
            for span in _verdicts(database, path, reading, is_format_1, chosen):
                reading.derived_spans += 1
                yield span
    except (sqlite3.Error, OSError) as error:
        if not count:
            raise InputError(f"{path}: the store cannot be read: {error}") from None
        reading.add_damage(f"{path}: the store cannot be read past span {count:,}: {error}")
    if not (count or reading.is_partial):
        reading.warn(f"{path}: holds no spans")


def with_lost_state(report: Report, reading: Reading, policy: Policy) -> Report:
    """What names the deleted part of its run is `state_lost`, as it was for `serve`."""
    if not (reading.extent.cut_runs or reading.spoiled_runs or reading.lost_actions):
        return report

    def is_lost(action: Action) -> bool:
        if action.action_id in reading.lost_actions:
            return True
        is_spoiled = action.run_id in reading.spoiled_runs
        if action.run_id not in reading.extent.cut_runs:
            return is_spoiled and action.verdict == "pass"  # The tally that showed a gap is gone.
        return is_spoiled or is_in_doubt(action)

    def as_served(actions: Iterable[Action]) -> Iterator[Action]:
        return (as_lost(each, policy) if is_lost(each) else each for each in actions)

    return report._replace(actions=changed(report.actions, as_served))


def _selection(database: sqlite3.Connection, reading: Reading) -> Selection | None:
    try:
        chosen = select(database, reading.wanted, reading.policy)
    except ValueError:  # Reading all of it names the damaged row.
        return None
    if chosen:
        reading.is_partial = True
        reading.extent.left_out |= chosen.left_out
    return chosen


def _verdicts(
    database: sqlite3.Connection,
    path: Path,
    reading: Reading,
    is_format_1: bool,
    chosen: Selection | None,
) -> Iterator[Span]:
    """The violations that `serve` found, and its corrections, as the spans that it sent."""
    query = f"SELECT id, run, body FROM verdicts WHERE {'time > 0' if is_format_1 else 'lasting'}"
    traces = {span.trace_id for span in chosen.spans} if chosen else set()
    for row, run_id, body in database.execute(query):
        if chosen and run_id and run_id not in chosen.runs:
            continue
        try:
            verdict = layout.decode_verdict(body)
            is_lasting = layout.is_lasting(verdict)
        except (ValueError, TypeError, KeyError, AttributeError):
            reading.add_damage(f"{path}: verdict {row} of the store is damaged")
            continue
        if is_lasting and (not chosen or run_id or verdict.trace_id in traces):
            ids, time = verdict[1:4], (verdict.start or verdict.time) * 1000
            yield Span(*ids, SPAN_NAME, verdict.attributes, "otel-evidence", time, time)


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


def _note_losses(
    database: sqlite3.Connection, path: Path, reading: Reading, is_format_1: bool
) -> None:
    marks = dict(database.execute("SELECT name, value FROM marks"))
    if before := marks.get(layout.DELETED_BEFORE, 0):
        reading.warn(f"{path}: runs that were idle since {stamp(before * 1000)} have been deleted")
    higher = before if is_format_1 else marks.get(layout.PRIVILEGED_DELETED_BEFORE, 0)
    for name, time in (("routine", before), ("privileged", higher)):
        reading.deleted_before[name] = max(time, reading.deleted_before.get(name, 0))
    if count := marks.get(layout.VIOLATIONS_GIVEN_UP):
        reading.warn(
            f"{path}: the store was full, and gave up {count} of its runs with a violation"
        )
    reading.stored_policies.update(
        name.removeprefix(layout.POLICY) for name in marks if name.startswith(layout.POLICY)
    )
    for (name,) in database.execute(_SPOILED_RUNS, [layout.SPOILED]):
        reading.spoiled_runs.add(name.removeprefix(layout.SPOILED))
    for (name,) in database.execute(_CUT_RUNS):
        reading.extent.cut_runs.add(name)
        reading.warn(f"{path}: run {name} went on after its earlier part was deleted")
    if not is_format_1:
        reading.extent.erased.update(str(n) for (n,) in database.execute(_ERASED_RUNS))
    if refused := marks.get(layout.LAST_REFUSAL):
        # It counts until all that it could have been a part of is deleted, or is a violation.
        if is_format_1:
            (oldest,) = database.execute("SELECT min(received) FROM spans").fetchone()
        else:
            oldest = layout.first_arrival_below(database, layout.Class.VIOLATION)
        if refused >= before or (oldest and refused >= oldest):
            time = stamp(refused * 1000)
            reading.add_damage(f"{path}: `serve` refused spans at {time}; its log says why")


STORE = Format(lambda head: head.startswith(layout.MAGIC), read_store)
