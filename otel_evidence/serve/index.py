"""The words under which the store's index lists a row of spans.

A word is one letter for its kind, and then a value. Two values may share a word, which only makes
a reader look at a run too many. They are part of the store's format.
"""

import re
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from otel_evidence.contract import names
from otel_evidence.contract.events import receipt_attributes
from otel_evidence.contract.span import Span

ID, PRINCIPAL, APPROVER, TARGET, KEY, LISTED_RUN = "ipaokl"
# A tool span and an event can meet through a trace or a call id. Two events cannot.
_EVENT_TRACE, _SPAN_TRACE, _EVENT_CALL, _SPAN_CALL = "tfcg"
_CALL_ID = "gen_ai.tool.call.id"
_TARGET_LENGTH = 12
_WORDS_AT_A_TIME = 64
_is_word = re.compile(r"[A-Za-z0-9._:-]+").fullmatch


def text_of(spans: Sequence[Span]) -> str:
    words: set[str] = set()
    for span in spans:
        attributes = span.attributes
        if (stage := attributes.get(names.STAGE)) == "tally":
            words.update(LISTED_RUN + run_id for run_id in runs_listed_by(attributes))
        elif stage is None:
            words.add(_SPAN_TRACE + span.trace_id)
            words.add(f"{ID}{span.trace_id}:{span.span_id}")
            words.add(f"{ID}{attributes.get(names.ACTION_ID, '')}")
            if call_id := attributes.get(_CALL_ID):
                words.add(hashed(_SPAN_CALL, call_id))
        else:
            words.add(_EVENT_TRACE + span.trace_id)
            # A receipt adds nothing to the decision that it is a copy of.
            if (
                names.RECEIPT in attributes
                and f"{ID}{attributes.get(names.PARENT_ID)}" not in words
            ):
                _add_words(carried_by(attributes), words)
            _add_words(attributes, words)
            if names.EVENT_ID not in attributes:
                words.add(f"{ID}{span.trace_id}:{span.span_id}")
    words.discard(ID)
    return " ".join(words).encode(errors="replace").decode()


def _add_words(attributes: Mapping[str, Any], words: set[str]) -> None:
    get = attributes.get
    for name in (names.EVENT_ID, names.ACTION_ID, names.PARENT_ID):
        if value := get(name):
            words.add(f"{ID}{value}")
    if value := get(names.KEY_ID):
        words.add(f"{KEY}{value}")
    if value := get(names.PRINCIPAL):
        words.add(hashed(PRINCIPAL, value))
    if value := get(names.DECISION_APPROVER):
        words.add(hashed(APPROVER, value))
    if value := get(names.CALL_ID):
        words.add(hashed(_EVENT_CALL, value))
    for name in (names.TARGETS, names.SCOPES):
        if value := get(name):
            for digest in items(value):
                words.add(target_word(digest))


def links_by_id(span: Span) -> Iterator[str]:
    """The words of the other events of its action, and of the copies of those."""
    for attributes in (span.attributes, carried_by(span.attributes)):
        for name in (names.EVENT_ID, names.ACTION_ID, names.PARENT_ID):
            if value := attributes.get(name):
                yield f"{ID}{value}"


def links(span: Span) -> Iterator[str]:
    """The words of whatever could bear on the verdict of the span's action."""
    yield from links_by_id(span)
    yield _SPAN_TRACE + span.trace_id
    if names.STAGE not in span.attributes:
        yield _EVENT_TRACE + span.trace_id
        if call_id := span.attributes.get(_CALL_ID):
            yield from (hashed(kind, call_id) for kind in (_EVENT_CALL, _SPAN_CALL))
    for attributes in (span.attributes, carried_by(span.attributes)):
        if call_id := attributes.get(names.CALL_ID):
            yield hashed(_SPAN_CALL, call_id)
        for name in (names.SOURCES, names.SOURCE_DERIVED_FROM):
            yield from (ID + event_id for event_id in items(attributes.get(name)))


def runs_with(
    database: sqlite3.Connection, words: Iterable[str], as_start: bool = False
) -> set[str]:
    """The names of the runs that have one of these words, or a word that starts with one."""
    query = (
        "SELECT name FROM words CROSS JOIN spans ON spans.id = words.rowid "
        "CROSS JOIN runs ON runs.id = run WHERE words MATCH ?"
    )
    terms = (f'"{word}"{"*" if as_start else ""}' for word in words if _is_word(word))
    found: set[str] = set()
    while some := " OR ".join(islice(terms, _WORDS_AT_A_TIME)):
        found.update(name for (name,) in database.execute(query, [some]))
    return found


def hashed(kind: str, value: object) -> str:
    return f"{kind}{zlib.crc32(str(value).encode(errors='replace')):x}"


def target_word(digest: str) -> str:
    return TARGET + digest[:_TARGET_LENGTH]


def carried_by(attributes: Mapping[str, Any]) -> Mapping[str, Any]:
    receipt = attributes.get(names.RECEIPT)
    return receipt_attributes(receipt) if isinstance(receipt, str) else {}


def runs_listed_by(tally: Mapping[str, Any]) -> set[str]:
    entries = (*items(tally.get(names.TALLY_RUNS)), *items(tally.get(names.TALLY_LOST_RUNS)))
    return {entry.partition("=")[0] for entry in entries} - {""}


def items(value: object) -> list[str]:
    """Of a list, in either of its spellings."""
    if isinstance(value, str):
        return value.split(",")
    return list(map(str, value)) if isinstance(value, list | tuple) else []
