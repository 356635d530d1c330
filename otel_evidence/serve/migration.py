"""Brings a store of format 1 up to format 2."""

import logging
import sqlite3

from otel_evidence.contract import names
from otel_evidence.contract.span import Span
from otel_evidence.serve import filing, layout
from otel_evidence.serve.layout import Class
from otel_evidence.validate import Policy

_ROWS_AT_A_TIME = 1000
_log = logging.getLogger("otel_evidence.serve")


def migrate(database: sqlite3.Connection, policy: Policy) -> None:
    """In one transaction, so that a crash leaves the store as it was."""
    with database:
        database.execute("BEGIN IMMEDIATE")
        if database.execute("SELECT 1 FROM spans").fetchone():
            _log.info("migrating the store to format %s", layout.FORMAT)
        for statement in layout.FORMAT_2:
            database.execute(statement)
        _file_spans(database, policy)
        _file_verdicts(database)


def _file_spans(database: sqlite3.Connection, policy: Policy) -> None:
    query = (
        "SELECT spans.id, name, spans.received, body FROM spans CROSS JOIN runs ON runs.id = run "
        "WHERE spans.id > ? ORDER BY spans.id LIMIT ?"
    )
    last = 0
    while rows := database.execute(query, (last, _ROWS_AT_A_TIME)).fetchall():
        filed, runs = [], []
        for last, name, time, body in rows:
            spans = _decoded(body)
            if spans and (own := layout.run_name(spans[0])).startswith(layout.TALLIES):
                name = _rename(database, last, name, own, time)
            runs.append((name, time, time, filing.class_of(name, spans, policy), None))
            filed.append((last, name, spans))
        filing.merge_runs(database, runs)
        filing.add_to_index(database, filed, policy)


def _decoded(body: bytes) -> list[Span]:
    try:
        return layout.decode(body)
    except ValueError:  # The row stays as it is, and `check` goes on reporting it.
        return []


def _rename(database: sqlite3.Connection, row: int, old: str, new: str, time: int) -> str:
    """A release that knew no tallies filed each as a span with no run."""
    if old != new:
        filing.merge_runs(database, [(new, time, time, Class.TALLY, None)])
        query = "UPDATE spans SET run = (SELECT id FROM runs WHERE name = ?) WHERE id = ?"
        database.execute(query, (new, row))
        database.execute(
            "DELETE FROM runs WHERE name = ? "
            "AND NOT EXISTS (SELECT 1 FROM spans WHERE run = runs.id)",
            [old],
        )
    return new


def _file_verdicts(database: sqlite3.Connection) -> None:
    lasting = []
    for row, body in database.execute("SELECT id, body FROM verdicts WHERE time > 0"):
        verdict = layout.decode_verdict(body)
        if kind := filing.CLASS_OF_VERDICT.get(verdict.result):
            loose = layout.loose_name(verdict.trace_id, verdict.parent_span_id)
            filing.raise_classes(database, {loose: kind, verdict.text(names.RUN_ID): kind})
        if layout.is_lasting(verdict):
            lasting.append([row])
    database.executemany("UPDATE verdicts SET lasting = 1 WHERE id = ?", lasting)
