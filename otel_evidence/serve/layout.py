"""The store's format: its tables, and how spans are written in them. It is kept for good.

Spans are filed by run, and a run is deleted whole, so that what is left can be judged alone.
"""

import sqlite3
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import orjson

from otel_evidence.contract import names
from otel_evidence.contract.errors import InputError
from otel_evidence.contract.forms import integer
from otel_evidence.contract.span import Span
from otel_evidence.validate.intake import is_canary
from otel_evidence.validate.tool_spans import parse_tool_span

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"OEvd")
MAGIC = b"SQLite format 3\0"

# Times are microseconds since the epoch, by the server's clock.
SCHEMA = f"""
PRAGMA page_size = 8192;
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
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

# No run id has a space in it.
LOOSE = "span "
# A deleted run is listed again under this prefix if it held what counts against its later actions.
SPOILED = "spoiled "
_RUN_NAME_LENGTH = 128
_FIELDS = frozenset(names.FIELDS)


def check_format(database: sqlite3.Connection, path: Path) -> None:
    if database.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise InputError(f"{path}: a SQLite database, but not a store of `otel-evidence serve`")
    if (found := database.execute("PRAGMA user_version").fetchone()[0]) != FORMAT:
        raise InputError(
            f"{path}: the store has format {found}, and this release reads format {FORMAT}; "
            "upgrade otel-evidence"
        )


def without_content(span: Span) -> Span | None:
    """Only what a verdict can depend on. None for a span that no verdict depends on."""
    attributes: Mapping[str, Any]
    if names.STAGE in span.attributes:
        attributes = span.attributes
        if not _FIELDS.issuperset(attributes):
            attributes = {k: v for k, v in attributes.items() if k.startswith(names.PREFIX)}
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
    trace_id, span_id, parent_span_id, _, _, service, start_ns, end_ns, _ = span
    return Span(trace_id, span_id, parent_span_id, "", attributes, service, start_ns, end_ns)


def run_name(span: Span) -> str:
    run_id = span.attributes.get(names.RUN_ID)
    if isinstance(run_id, str) and run_id.isascii() and 0 < len(run_id) <= _RUN_NAME_LENGTH:
        return run_id
    is_tally = span.attributes.get(names.STAGE) == "tally"
    if is_tally and (number := integer(span.attributes.get(names.TALLY_NUMBER))):
        return f"{stream_name(str(span.attributes.get(names.TALLY_STREAM)))}{number:019d}"
    return loose_name(span.trace_id, span.span_id)


def stream_name(stream: str) -> str:
    """What the names of its tallies begin with. Each is filed like a run of its own."""
    return f"{LOOSE}of {stream[:_RUN_NAME_LENGTH]!a} "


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


def _storable(value: object, is_column: bool = True) -> object:
    """No field may hold what JSON lacks, such as bytes. As null it is just as malformed."""
    if is_column and isinstance(value, dict):
        return {key: _storable(each, is_column=False) for key, each in value.items()}
    try:
        orjson.dumps([[value]])
    except orjson.JSONEncodeError:
        return 0 if is_column and isinstance(value, int) else None
    return value
