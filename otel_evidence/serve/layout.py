"""The store's format: its tables, and how spans are written in them. It is kept for good.

Spans are filed by run, and a run is deleted whole, so that what is left can be judged alone.
"""

import sqlite3
from collections.abc import Iterable, Mapping
from enum import IntEnum
from pathlib import Path
from typing import Any

import orjson

from otel_evidence.contract import names
from otel_evidence.contract.content import STRIPPED
from otel_evidence.contract.errors import InputError
from otel_evidence.contract.forms import integer
from otel_evidence.contract.span import Span
from otel_evidence.live.verdict_span import VerdictSpan
from otel_evidence.validate.intake import is_canary
from otel_evidence.validate.tool_spans import parse_tool_span

FORMAT = 2
APPLICATION_ID = int.from_bytes(b"OEvd")
MAGIC = b"SQLite format 3\0"

# Times are microseconds since the epoch, by the server's clock.
FORMAT_1 = f"""
PRAGMA page_size = 8192;
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = 1;
-- A span with no run id is a run of its own, until the validator finds the one that it belongs to.
CREATE TABLE runs (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, received INTEGER NOT NULL);
CREATE INDEX runs_by_age ON runs (received);
-- What one request held of one run, as a JSON array of spans.
CREATE TABLE spans (
    id INTEGER PRIMARY KEY, run INTEGER NOT NULL, received INTEGER NOT NULL, body BLOB NOT NULL
);
CREATE INDEX spans_by_run ON spans (run);
-- Every verdict, in the order in which it goes out, as a JSON object.
CREATE TABLE verdicts (
    id INTEGER PRIMARY KEY AUTOINCREMENT, run TEXT, time INTEGER NOT NULL, body BLOB NOT NULL
);
CREATE TABLE deleted_runs (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
CREATE TABLE marks (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;
COMMIT;
"""
# A new store is made in format 1 and migrated, so that all stores are alike.
FORMAT_2 = (
    "PRAGMA user_version = 2",
    "ALTER TABLE runs ADD class INTEGER NOT NULL DEFAULT 0",
    # When its lifetime began. That is when it was last active, unless it is a tally still in need.
    "ALTER TABLE runs ADD kept_from INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE runs ADD tenant TEXT",
    "UPDATE runs SET kept_from = received",
    "CREATE INDEX runs_by_class ON runs (class, kept_from)",
    "ALTER TABLE verdicts ADD lasting INTEGER NOT NULL DEFAULT 0",
    "DROP INDEX IF EXISTS verdicts_by_run",
    "CREATE INDEX verdicts_by_run ON verdicts (run, lasting, time)",
    "CREATE INDEX lasting_verdicts ON verdicts (id) WHERE lasting",
    "CREATE TABLE erased_runs (name TEXT PRIMARY KEY, time INTEGER NOT NULL) WITHOUT ROWID",
    # The name of the latest tally of each unbroken watch.
    "CREATE TABLE watches (witness TEXT, since INTEGER, until INTEGER, tally TEXT, "
    "PRIMARY KEY (witness, since)) WITHOUT ROWID",
    # The index, with a row for each of `spans`. FTS5 writes in batches, where a B-tree of random
    # keys would write a page for each word.
    "CREATE VIRTUAL TABLE words USING fts5"
    """(text, tokenize = "ascii tokenchars '._:-'", detail = none, columnsize = 0)""",
    "INSERT INTO marks SELECT 'privileged deleted before', value FROM marks "
    "WHERE name = 'deleted before'",
)
# The values of a JSON array that is given as a parameter.
EACH = "SELECT value FROM json_each(?)"

# Marks: the last activity of the latest run that was deleted, of any class and of the higher ones.
DELETED_BEFORE = "deleted before"
PRIVILEGED_DELETED_BEFORE = "privileged deleted before"
VIOLATIONS_GIVEN_UP = "violations given up"
# It is set once `deleted_runs` has become too long to list every deleted run.
DELETED_NAMES_DROPPED = "deleted names dropped"
# When `serve` last refused spans for good.
LAST_REFUSAL = "last refusal"
# With a policy's identity, the mark has the time of the last verdict under that policy.
POLICY = "policy "
MAX_TENANT_LENGTH = 256

# A loose span has no run, and is filed under a name that starts so. No run id has a space in it.
LOOSE = "span "
TALLIES = f"{LOOSE}of "
# A deleted run is listed again under this prefix if it held what counts against its later actions.
SPOILED = "spoiled "
_RUN_NAME_LENGTH = 128
_FIELDS = frozenset(names.FIELDS)


class Class(IntEnum):
    """What a run is kept for. It only rises."""

    ROUTINE = 0
    PRIVILEGED = 1
    VIOLATION = 2
    TALLY = 3


def check_format(database: sqlite3.Connection, path: Path) -> int:
    """Returns the store's format."""
    if database.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise InputError(f"{path}: a SQLite database, but not a store of `otel-evidence serve`")
    if not 1 <= (found := database.execute("PRAGMA user_version").fetchone()[0]) <= FORMAT:
        raise InputError(
            f"{path}: the store has format {found}, and this release reads up to format {FORMAT}; "
            "upgrade otel-evidence"
        )
    return int(found)


def first_arrival_below(database: sqlite3.Connection, kind: Class) -> int | None:
    """When the oldest span of a lower class arrived."""
    query = (
        "SELECT spans.received FROM spans CROSS JOIN runs ON runs.id = run WHERE class < ? "
        "ORDER BY spans.id LIMIT 1"
    )
    return next((int(time) for (time,) in database.execute(query, [kind])), None)


def is_lasting(verdict: VerdictSpan) -> bool:
    """Whether `check` reads it: it is a violation, or may correct one."""
    return verdict.result == "violation" or verdict.revision > 1


def without_content(span: Span) -> Span | None:
    """Only what a verdict can depend on. None for a span that no verdict depends on."""
    attributes: Mapping[str, Any]
    if names.STAGE in span.attributes:
        attributes = span.attributes
        if not _FIELDS.issuperset(attributes):
            attributes = {
                k: v for k, v in attributes.items() if k.startswith(names.PREFIX) or k == STRIPPED
            }
    elif tool := parse_tool_span(span):
        known = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": tool.tool,
            "gen_ai.tool.call.id": tool.call_id,
            "fastmcp.delegate.original_name": tool.delegate,
            names.SPAN_OUTCOME: tool.outcome,
            names.ACTION_ID: tool.action_id,
            names.RUN_ID: tool.run_id,
            names.CANARY: span.span_id if is_canary(span) else "",
        }
        attributes = {key: value for key, value in known.items() if value}
    else:
        return None
    trace_id, span_id, parent_span_id, _, _, service, start_ns, end_ns, _, tenant = span
    return Span(
        trace_id, span_id, parent_span_id, "", attributes, service, start_ns, end_ns, (), tenant
    )


def run_name(span: Span) -> str:
    run_id = span.attributes.get(names.RUN_ID)
    if isinstance(run_id, str) and run_id.isascii() and 0 < len(run_id) <= _RUN_NAME_LENGTH:
        return run_id
    is_tally = span.attributes.get(names.STAGE) == "tally"
    if is_tally and (number := integer(span.attributes.get(names.TALLY_NUMBER))):
        return tally_name(str(span.attributes.get(names.TALLY_STREAM)), number)
    return loose_name(span.trace_id, span.span_id)


def stream_name(stream: str) -> str:
    """What the names of its tallies begin with. Each is filed like a run of its own."""
    return f"{TALLIES}{stream[:_RUN_NAME_LENGTH]!a} "


def tally_name(stream: str, number: int) -> str:
    return f"{stream_name(stream)}{number:019d}"


def loose_name(trace_id: str, span_id: str) -> str:
    return f"{LOOSE}{trace_id}:{span_id}"


def encode(spans: Iterable[Span]) -> bytes:
    rows = [span[:8] for span in spans]
    try:
        return orjson.dumps(rows)
    except orjson.JSONEncodeError:
        return orjson.dumps([[_storable(column) for column in row] for row in rows])


def decode(body: bytes) -> list[Span]:
    """Raises `ValueError` for what `encode` did not write."""
    try:
        spans = [Span(*row) for row in orjson.loads(body)]
    except TypeError:
        raise ValueError("not a list of spans") from None
    if not all(type(span.attributes) is dict and type(span.start_ns) is int for span in spans):
        raise ValueError("not a list of spans")
    return spans


def decode_verdict(body: bytes) -> VerdictSpan:
    return VerdictSpan(**orjson.loads(body))


def _storable(value: object, is_column: bool = True) -> object:
    """No field may hold what JSON lacks, such as bytes. As null it is just as malformed."""
    if is_column and isinstance(value, dict):
        return {key: _storable(each, is_column=False) for key, each in value.items()}
    try:
        orjson.dumps([[value]])
    except orjson.JSONEncodeError:
        return 0 if is_column and isinstance(value, int) else None
    return value
