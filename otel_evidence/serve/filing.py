"""Files spans under their runs: with the class that they give the run, and in the index."""

import itertools
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import orjson

from otel_evidence.contract import names
from otel_evidence.contract.events import PRIVILEGED, Event
from otel_evidence.contract.forms import integer
from otel_evidence.contract.span import Span
from otel_evidence.serve import index, layout
from otel_evidence.serve.layout import Class
from otel_evidence.validate import Action, Policy
from otel_evidence.validate.intake import admit

CLASS_OF_VERDICT = {"quarantine": Class.PRIVILEGED, "violation": Class.VIOLATION}
_ROWS_AT_A_TIME = 128


def add_runs(
    database: sqlite3.Connection, runs: Mapping[str, list[Span]], now: int, policy: Policy
) -> None:
    rows = [
        (name, now, now, class_of(name, spans, policy), _tenant(spans))
        for name, spans in runs.items()
    ]
    merge_runs(database, rows)
    (last,) = database.execute("SELECT coalesce(max(id), 0) FROM spans").fetchone()
    numbered = list(enumerate(runs.items(), last + 1))
    bodies = [(row, name, now, layout.encode(spans)) for row, (name, spans) in numbered]
    values = "(?, (SELECT id FROM runs WHERE name = ?), ?, ?)"
    insert(database, "INTO spans (id, run, received, body)", values, bodies)
    add_to_index(database, [(row, name, spans) for row, (name, spans) in numbered], policy)


def merge_runs(database: sqlite3.Connection, rows: Sequence[Sequence[Any]]) -> None:
    """Each row has a name, two times, a class and a tenant. None of them ever goes back."""
    merge = (
        "ON CONFLICT (name) DO UPDATE SET received = max(received, excluded.received), "
        "kept_from = max(kept_from, excluded.kept_from), class = max(class, excluded.class), "
        "tenant = coalesce(tenant, excluded.tenant)"
    )
    table = "INTO runs (name, received, kept_from, class, tenant)"
    insert(database, table, "(?, ?, ?, ?, ?)", rows, merge)


def add_to_index(
    database: sqlite3.Connection, rows: Sequence[tuple[int, str, list[Span]]], policy: Policy
) -> None:
    """Takes rows of `spans`, each with the name of its run."""
    texts = [(row, index.text_of(spans)) for row, _, spans in rows]
    insert(database, "OR REPLACE INTO words (rowid, text)", "(?, ?)", texts)
    for _, name, spans in rows:
        for span in spans if name.startswith(layout.TALLIES) else ():
            tally = admit(span, policy) if names.TALLY_WATCH_UNTIL in span.attributes else None
            if isinstance(tally, Event) and tally.tally_watch_until and tally.tally_watch_since:
                watch = as_json([tally.component, tally.tally_watch_kinds])
                database.execute(
                    "INSERT INTO watches VALUES (?, ?, ?, ?) ON CONFLICT (witness, since) "
                    "DO UPDATE SET until = excluded.until, tally = excluded.tally "
                    "WHERE excluded.until > until",
                    (watch, tally.tally_watch_since, tally.tally_watch_until, name),
                )


def raise_classes(database: sqlite3.Connection, classes: Mapping[str, Class]) -> None:
    rows = [(kind, name) for name, kind in classes.items()]
    database.executemany("UPDATE runs SET class = ?1 WHERE name = ?2 AND class < ?1", rows)


def class_of(name: str, spans: Iterable[Span], policy: Policy) -> Class:
    """As far as the spans show it with no verdict. It covers what a tally calls privileged."""
    if name.startswith(layout.TALLIES):
        return Class.TALLY
    for span in spans:
        get = span.attributes.get
        if integer(get(names.WRITES_MAX)) or get(names.EFFECT_KIND) == "write":
            return Class.PRIVILEGED
        held = index.items(get(names.CAPABILITIES))
        if held and (policy.is_privileged(held) or not PRIVILEGED.isdisjoint(held)):
            return Class.PRIVILEGED
    return Class.ROUTINE


def places_of(action: Action) -> Iterator[str]:
    """The names under which its evidence may be filed."""
    if action.run_id:
        yield action.run_id
    for event in (*action.events, *action.rejected, *action.prompts):
        yield event.run_id or layout.loose_name(event.trace_id, event.span_id)
    for span in action.tool_spans:
        yield span.run_id or layout.loose_name(span.trace_id, span.span_id)


def insert(
    database: sqlite3.Connection,
    table: str,
    values: str,
    rows: Sequence[Sequence[Any]],
    ending: str = "",
) -> None:
    """Not `executemany`, which gives up the interpreter's lock for each row and has to wait."""
    for start in range(0, len(rows), _ROWS_AT_A_TIME):
        some = rows[start : start + _ROWS_AT_A_TIME]
        query = f"INSERT {table} VALUES {', '.join([values] * len(some))} {ending}"
        database.execute(query, list(itertools.chain.from_iterable(some)))


def as_json(values: Collection[object]) -> str:
    """For `layout.EACH`."""
    return orjson.dumps(list(values)).decode()


def _tenant(spans: Iterable[Span]) -> str | None:
    for span in spans:
        if span.tenant:
            return span.tenant[: layout.MAX_TENANT_LENGTH]
    return None
