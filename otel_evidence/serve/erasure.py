"""Removes a person's runs from a store. They go whole, since signed events cannot be edited."""

import sqlite3
from collections.abc import Iterable, Iterator, Set
from typing import NamedTuple

from otel_evidence.contract import names
from otel_evidence.contract.span import Span
from otel_evidence.contract.spellings import is_pseudonym
from otel_evidence.serve import index, layout
from otel_evidence.serve.expiry import remove_runs
from otel_evidence.serve.filing import as_json, places_of
from otel_evidence.serve.layout import EACH, Class
from otel_evidence.serve.selection import rows_of
from otel_evidence.validate import Policy, validate
from otel_evidence.validate.extent import runless_part_of

_ROLES = {
    names.PRINCIPAL: "principal",
    names.DECISION_APPROVER: "approver",
    names.MEMORY_OWNER: "memory owner",
}


class Run(NamedTuple):
    name: str
    kind: Class
    # As what it names the person. A span with no run may only belong with one that does.
    roles: list[str]
    spans: list[Span]


class Found(NamedTuple):
    runs: list[Run]
    # The keys under which the store has pseudonyms, or ids that look like them.
    pseudonym_keys: set[str]


def find_runs(database: sqlite3.Connection, person: Set[str], policy: Policy) -> Found:
    """Takes each spelling of the person's id. Raises `ValueError` at a damaged row.

    It reads every row, so that nothing depends on the index.
    """
    roles: dict[str, set[str]] = {}
    keys = set()
    query = "SELECT name, body FROM spans LEFT JOIN runs ON runs.id = run"
    for name, body in database.execute(query):
        for role, named, key_id in _people_in(layout.decode(body)):
            if named in person:
                if name is None:
                    raise ValueError("a row of spans belongs to no run")
                roles.setdefault(name, set()).add(role)
            elif is_pseudonym(named):
                keys.add(key_id)
    spans: dict[str, list[Span]] = {}
    more = set(roles)
    while more:
        for name in more:
            spans[name] = [span for own in rows_of(database, [name]).values() for span in own]
        words = {word for name in more for s in spans[name] for word in index.links_by_id(s)}
        # What is left of an action must not be taken for a write with no decision.
        linked = index.runs_with(database, words) - spans.keys()
        more = {name for name in linked if name.startswith(layout.LOOSE)}
    query = f"SELECT name, class FROM runs WHERE name IN ({EACH}) ORDER BY received"
    classes = dict(database.execute(query, [as_json(spans)]))
    # `serve` may have stopped before it gave its verdict.
    for action in validate((span for own in spans.values() for span in own), policy).actions:
        if action.verdict == "violation":
            classes.update(dict.fromkeys(classes.keys() & places_of(action), Class.VIOLATION))
    runs = [Run(n, Class(kind), sorted(roles.get(n, ())), spans[n]) for n, kind in classes.items()]
    return Found(runs, keys)


def erase_runs(database: sqlite3.Connection, runs: list[Run], now: int) -> None:
    """With their verdicts, sent or not. The record that it leaves names runs, and no person."""
    erased = [run.name for run in runs]
    spans = [span for run in runs for span in run.spans]
    database.execute(f"DELETE FROM verdicts WHERE run IN ({EACH})", [as_json(erased)])
    places = {(span.trace_id, span.span_id) for span in spans}
    query = "SELECT id, body FROM verdicts WHERE run IS NULL"
    for row, body in database.execute(query).fetchall():
        verdict = layout.decode_verdict(body)
        if (verdict.trace_id, verdict.parent_span_id) in places:
            database.execute("DELETE FROM verdicts WHERE id = ?", [row])
    remove_runs(database, erased)
    record = {name for name in erased if not name.startswith(layout.TALLIES)}
    record.update(
        runless_part_of(str(span.attributes[names.TALLY_ID]))
        for span in spans
        if names.TALLY_ID in span.attributes and names.RUN_ID not in span.attributes
    )
    database.executemany("REPLACE INTO erased_runs VALUES (?, ?)", [(n, now) for n in record])


def _people_in(spans: Iterable[Span]) -> Iterator[tuple[str, str, str]]:
    """Each role, who has it, and the event's key."""
    for span in spans:
        for attributes in (span.attributes, index.carried_by(span.attributes)):
            for field, role in _ROLES.items():
                if (named := attributes.get(field)) is not None:
                    yield role, str(named), str(attributes.get(names.KEY_ID, ""))
