"""Uses the store's index to choose the whole runs that can match, and what they are judged with."""

import sqlite3
from collections.abc import Collection, Iterator
from typing import NamedTuple

from otel_evidence.contract import names
from otel_evidence.contract.events import Event
from otel_evidence.contract.forms import integer
from otel_evidence.contract.patterns import matches_any
from otel_evidence.contract.span import Span
from otel_evidence.contract.tallies import tally_id
from otel_evidence.serve import index, layout
from otel_evidence.serve.filing import as_json
from otel_evidence.serve.layout import EACH
from otel_evidence.sources.reading import Wanted
from otel_evidence.validate import Policy
from otel_evidence.validate.intake import admit

# Past a tenth of a large store, reading all of it is as quick and needs less memory.
_ALWAYS_FEW = 2000
_MAX_KEYS = 32
_LAST_CHARACTER = "\U0010ffff"


class Selection(NamedTuple):
    runs: set[str]
    # In their order of arrival.
    spans: list[Span]
    # For `Extent.left_out`.
    left_out: set[str]


def select(database: sqlite3.Connection, wanted: Wanted, policy: Policy) -> Selection | None:
    """None if the whole store has to be read. Raises `ValueError` at a damaged row."""
    if (more := _matching(database, wanted)) is None:
        return None
    (last_row,) = database.execute("SELECT coalesce(max(id), 0) FROM spans").fetchone()
    (first_row,) = database.execute("SELECT coalesce(min(id), 0) FROM spans").fetchone()
    runs: set[str] = set()
    rows: dict[int, list[Span]] = {}
    asked: set[str] = set()
    while more:
        runs |= more
        if len(runs) > max(_ALWAYS_FEW, (last_row - first_row) // 10):
            return None
        rows |= (new := rows_of(database, more))
        words = {word for spans in new.values() for span in spans for word in index.links(span)}
        more = index.runs_with(database, words - asked) - runs
        asked |= words
    own = [span for spans in rows.values() for span in spans]
    # Such an excuse ends with an effect in any run at all.
    excused = [entry.match for entry in policy.operations if entry.until_witnessed]
    if excused and any(matches_any(excused, str(s.attributes.get(names.OPERATION))) for s in own):
        return None
    tallies = _Tallies(database, policy)
    tallies.choose(runs, own)
    rows |= tallies.rows
    spans = [span for row in sorted(rows) for span in rows[row]]
    return Selection(runs, spans, {"", *tallies.left_out()} - runs)


def rows_of(database: sqlite3.Connection, runs: Collection[str]) -> dict[int, list[Span]]:
    query = (
        f"SELECT spans.id, body FROM runs CROSS JOIN spans ON runs.id = run WHERE name IN ({EACH})"
    )
    return {row: layout.decode(body) for row, body in database.execute(query, [as_json(runs)])}


def _matching(database: sqlite3.Connection, wanted: Wanted) -> set[str] | None:
    """By one member alone, since an action's events may lie in several runs."""
    if wanted.runs:
        return set(wanted.runs)
    if wanted.id_prefix:
        return _starting_with(database, wanted.id_prefix)
    members = (
        [index.hashed(index.PRINCIPAL, person) for person in wanted.principals],
        [index.hashed(index.APPROVER, person) for person in wanted.approvers],
        list(map(index.target_word, wanted.targets)),
    )
    found = [index.runs_with(database, words) for words in members if words]
    if not found:
        return None
    # With a run under each key, `find` can say that its ring lacks one.
    runs = min(found, key=len)
    samples = _one_run_for_each_key(database) if wanted.targets or not runs else set()
    return None if samples is None else runs | samples


def _starting_with(database: sqlite3.Connection, start: str) -> set[str] | None:
    # An absent tally is an action with the tally's id, and only all the others show it.
    stream = layout.stream_name(start.partition(":")[0]).removesuffix("' ")
    if any(_names_from(database, stream)):
        return None
    runs = set(_names_from(database, start))
    runs |= index.runs_with(database, [index.ID + start], as_start=True)
    listing = index.runs_with(database, [index.LISTED_RUN + start], as_start=True)
    for spans in rows_of(database, listing).values():
        listed = (run_id for span in spans for run_id in index.runs_listed_by(span.attributes))
        runs.update(run_id for run_id in listed if run_id.startswith(start))
    # A few ids are in no index, such as that of a forged tally.
    return runs or None


def _names_from(database: sqlite3.Connection, start: str) -> Iterator[str]:
    query = "SELECT name FROM runs WHERE name >= ? AND name < ?"
    return (name for (name,) in database.execute(query, (start, start + _LAST_CHARACTER)))


def _one_run_for_each_key(database: sqlite3.Connection) -> set[str] | None:
    database.execute("CREATE VIRTUAL TABLE temp.known USING fts5vocab(main, words, instance)")
    query = "SELECT term, doc FROM known WHERE term >= ? LIMIT 1"
    rows, word = [], index.KEY
    while found := database.execute(query, [word + " "]).fetchone():
        if not (word := found[0]).startswith(index.KEY):
            break
        rows.append(found[1])
        if len(rows) > _MAX_KEYS:
            return None
    query = f"SELECT name FROM spans CROSS JOIN runs ON runs.id = run WHERE spans.id IN ({EACH})"
    return {name for (name,) in database.execute(query, [as_json(rows)])}


def _may_need_a_watch(span: Span) -> bool:
    """A call that failed does, and so does an empty batch, which names only kinds of target."""
    attributes = span.attributes
    return attributes.get(names.TOOL_STATUS) == "error" or names.TARGET_KINDS in attributes


class _Tallies:
    """Those that bear on some runs, with their neighbours, which show a hole."""

    def __init__(self, database: sqlite3.Connection, policy: Policy) -> None:
        self._database, self._policy = database, policy
        self.rows: dict[int, list[Span]] = {}
        self._chosen: dict[str, list[Span]] = {}
        self._producers: dict[str, set[str | None]] = {}

    def choose(self, runs: set[str], spans: list[Span]) -> None:
        listing = index.runs_with(self._database, (index.LISTED_RUN + name for name in runs))
        needed = {(name, producer) for name in listing for producer in self._take(name)}
        for span in spans:
            for attributes in (span.attributes, index.carried_by(span.attributes)):
                stream, _, digits = str(attributes.get(names.TALLY_ID)).rpartition(":")
                if (number := integer(digits)) is not None:
                    producer = str(attributes.get(names.COMPONENT))
                    needed.add((layout.tally_name(stream, number), producer))
        for name, component in needed:
            self._take(name)
            for is_after in (False, True):
                neighbour = self._next(name, is_after)
                # A forged tally must not stand in for the one that shows a hole.
                while neighbour and component not in self._take(neighbour):
                    neighbour = self._next(neighbour, is_after)
        if any(map(_may_need_a_watch, spans)):
            for (name,) in self._database.execute("SELECT tally FROM watches").fetchall():
                self._take(name)

    def left_out(self) -> Iterator[str]:
        """The runs that they list, and where each stretch of skipped tallies begins."""
        for name, spans in self._chosen.items():
            is_last = self._next(name, is_after=True) not in self._chosen
            for span in spans:
                yield from index.runs_listed_by(span.attributes)
                if is_last:
                    number = integer(span.attributes.get(names.TALLY_NUMBER)) or 0
                    yield tally_id(span.attributes.get(names.TALLY_STREAM), number + 1)

    def _take(self, name: str) -> set[str | None]:
        """Returns the producers that have a tally of this name."""
        if name not in self._chosen:
            self.rows |= (rows := rows_of(self._database, [name]))
            self._chosen[name] = [span for spans in rows.values() for span in spans]
            items = (admit(span, self._policy) for span in self._chosen[name])
            self._producers[name] = {item.component for item in items if isinstance(item, Event)}
        return self._producers[name]

    def _next(self, name: str, is_after: bool) -> str | None:
        stream = name.rstrip("0123456789")
        query = f"SELECT {'min' if is_after else 'max'}(name) FROM runs WHERE name > ? AND name < ?"
        bounds = (name, stream + _LAST_CHARACTER) if is_after else (stream, name)
        found: str | None = self._database.execute(query, bounds).fetchone()[0]
        return found
