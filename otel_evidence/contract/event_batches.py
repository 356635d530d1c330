"""Reads many spans as events at once, with the results of `parse_event` in less time.

Spans with the same attributes make a table, and a whole column is checked with a few calls. Only
well-formed events are made that way. `parse_event` reads all that is rare or wrong.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

from otel_evidence.contract import names
from otel_evidence.contract.events import (
    DEFAULTS,
    Event,
    Plan,
    parse_event,
    plan_of,
    unmet_conditions,
)
from otel_evidence.contract.forms import MAX_INTEGER, Known, integer, string
from otel_evidence.contract.span import Span

# A smaller table takes longer than its rows do one by one.
_MIN_ROWS = 8
_HEX_DIGITS = b"0123456789abcdef"
_USUAL_LENGTH = 32

Column = Sequence[Any]


def parse_events(spans: Sequence[Span]) -> list[Event | None]:
    """One result for each span, in their order."""
    tables: dict[tuple[str, tuple[str, ...]], list[int]] = defaultdict(list)
    for position, span in enumerate(spans):
        if isinstance(stage := span.attributes.get(names.STAGE), str):
            tables[stage, tuple(span.attributes)].append(position)
    events: list[Event | None] = [None] * len(spans)
    # Events of one action repeat their ids and digests, and need only one copy of each.
    strings: dict[str, str] = {}
    for (stage, keys), positions in tables.items():
        rows = [spans[position] for position in positions]
        plan = plan_of(stage, keys) if len(rows) >= _MIN_ROWS else None
        table = _read_table(plan, rows, strings) if plan else None
        for position, span, event in zip(positions, rows, table or repeat(None), strict=False):
            is_read = event is not None and not unmet_conditions(event, stage)
            events[position] = event if is_read else parse_event(span.attributes, *span[:3])
    return events


def _read_table(plan: Plan, rows: list[Span], strings: dict[str, str]) -> list[Event] | None:
    """None unless every field is there that must be, and has the right form."""
    if plan.missing or plan.custom:
        return None
    trace_ids, span_ids, parent_ids, _, attributes, *_ = zip(*rows, strict=True)
    columns: list[Iterable[Any]] = []
    raw = zip(*[each.values() for each in attributes], strict=True)
    for form, column in zip(plan.forms, raw, strict=True):
        if (values := column if form is None else _read_column(form, column, strings)) is None:
            return None
        columns.append(values)
    columns += _shared(trace_ids, strings), span_ids, _shared(parent_ids, strings)
    columns += map(repeat, DEFAULTS)
    return list(map(tuple.__new__, repeat(plan.type), zip(*plan.pick(columns), strict=False)))


def _read_column(form: Known, column: Column, strings: dict[str, str]) -> Iterable[Any] | None:
    kinds = set(map(type, column))
    if form.read is integer and kinds == {int}:
        return column if min(column) >= 0 and max(column) <= MAX_INTEGER else None
    if kinds != {str}:
        return None
    if form.read is string:
        return _shared(column, strings)
    if _are_usual_ids(column):
        # No form tells one such value from another, so the first speaks for all.
        if (first := form.read(column[0])) is None:
            return None
        shared = _shared(column, strings)
        return zip(shared, strict=True) if isinstance(first, tuple) else shared
    values = list(map(form.__getitem__, column))
    return None if None in values else values


def _are_usual_ids(column: Column) -> bool:
    if len(column[0]) != _USUAL_LENGTH or set(map(len, column)) != {_USUAL_LENGTH}:
        return False
    return not "".join(column).encode(errors="replace").translate(None, _HEX_DIGITS)


def _shared(column: Column, strings: dict[str, str]) -> Iterable[str]:
    return map(strings.setdefault, column, column)
