"""Drafts the witness of a database, from the rows that a sample wrote or else from names alone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal, InvalidOperation
from functools import partial

from otel_evidence.contract.digests import DigestKey
from otel_evidence.contract.samples import shape_of
from otel_evidence.drafting import naming
from otel_evidence.drafting.fitting import Fit, Reading, Write, fit
from otel_evidence.drafting.sample import Sample
from otel_evidence.drafting.schemas import Row, Tables
from otel_evidence.drafting.toml_text import comment, header, review, setting
from otel_evidence.drafting.tools import SeenEffect, change_of
from otel_evidence.drafting.witnesses import DraftedWitness
from otel_evidence.record.sampling import digest_of
from otel_evidence.record.templates import Template, as_text
from otel_evidence.witness.database.tables import ARROW

Writes = dict[str, list[Write]]

_UNCHANGED = "No call changed these, so one that does is a violation. Remove any that a call may."


def witness(source: str, tables: Tables, writes: Writes, why: str) -> DraftedWitness:
    """`why` says how a column was matched to an argument."""
    lines: list[str] = []
    effects: dict[str, list[SeenEffect]] = defaultdict(list)
    unmapped = []
    for table, columns in sorted(tables.items()):
        seen, kind = writes.get(table, []), "_".join(naming.nouns(table))[:32] or "row"
        heading = header("witnesses", "database", "tables", table)
        options: dict[str, object] = {"target": f"{kind}:{{{columns[0]}}}"}
        found = fit(table, seen, kind)
        if not (found or any(write.is_update for write in seen)):
            state = "No argument names the rows that were added." if seen else "No write was seen."
            unmapped += ["", *comment(f"Not watched. {state}"), f"# {heading}"]
            unmapped.append(f"# {setting('target', options['target'])}")
            continue
        if found:
            options = {"target": found.target} | change_of(found.change)
            options |= {"changed_only": True} if found.changed_only else {}
            if columns[0] == "id" and all(_has_generated_id(write) for write in seen):
                options["ref"] = "{id}"
            for tool, its in found.effects.items():
                effects[tool] += its
        unexplained = sorted(found.unexplained if found else {write.tool.name for write in seen})
        doubt = (
            f"{', '.join(unexplained)} wrote a row that no argument names, which is a violation."
        )
        lines += ["", *review(doubt if unexplained else why), heading]
        lines += (setting(*option) for option in options.items())
        if found and (unchanged := _unchanged(columns, seen, found)):
            lines += [*review(_UNCHANGED), setting("unchanged", unchanged)]
    start = [header("witnesses", "database"), setting("source", source)]
    if not lines:
        return DraftedWitness(["", *(f"# {line}" for line in start), *unmapped], {})
    return DraftedWitness(["", *start, *lines, *unmapped], effects)


def _unchanged(columns: Sequence[str], seen: Sequence[Write], found: Fit) -> list[str]:
    """Leaves out what a call could well change on a path that the sample did not take."""
    kept = [write.kept for write in seen if write.kept is not None]
    if not (kept and found.change):
        return []
    parameters = [naming.nouns(name) for write in seen for name in write.call["parameters"]]
    return [
        column
        for column in columns
        if all(column in each for each in kept)
        and ARROW not in column
        and column not in (*found.change, *Template(found.target).paths)
        and naming.nouns(column) not in parameters
        and not naming.tracks_progress(column)
    ]


def _has_generated_id(write: Write) -> bool:
    """A `ref` goes on a span as it is, so it must be no argument."""
    digests = write.fields.get("id")
    return bool(digests and not (write.is_update or write.arguments_with(digests)))


def seen_writes(sample: Sample, rows: Sequence[Row], key: DigestKey) -> Writes:
    tools = {action_id: tool for tool in sample.tools.values() for action_id in tool.calls}
    writes: Writes = defaultdict(list)
    for row in rows:
        if tool := tools.get(row.action_id):
            fields = {name: _digests(key, value) for name, value in (row.new or row.old).items()}
            readings = [each for name in row.new for each in _readings(key, row, name)]
            call = tool.calls[row.action_id]
            same = {name for name in row.new if row.new[name] == row.old.get(name)}
            kept = same if row.old and row.new else None
            writes[row.table].append(Write(tool, call, fields, readings, bool(row.old), kept))
    return writes


def likely_writes(sample: Sample, tables: Tables) -> Writes:
    """A tool that has a table's name in its own writes each argument to the column of its name."""
    writes: Writes = defaultdict(list)
    for tool in sample.tools.values():
        for table, columns in tables.items():
            kind = naming.nouns(table)
            if naming.only_reads(tool.name) or not {*kind} <= {*naming.nouns(tool.name)}:
                continue
            for call in tool.calls.values():
                fields = {
                    column: {value["digest"]}
                    for column in columns
                    for value in call["arguments"]
                    if naming.nouns(value["path"]) in ((own := naming.nouns(column)), kind + own)
                }
                readings = [Reading(name, name, digests) for name, digests in fields.items()]
                writes[table].append(Write(tool, call, fields, readings))
    return writes


def _readings(key: DigestKey, row: Row, name: str) -> Iterator[Reading]:
    old, new, digests = row.old.get(name), row.new[name], partial(_digests, key)
    if new is None or new == old:
        return
    is_state = isinstance(new, bool) or (isinstance(new, str) and shape_of(new) == "word")
    is_fixed = bool(row.old) and is_state and not (naming.is_prose(name) or naming.is_key(name))
    yield Reading(name, name, digests(new), constant=new if is_fixed else None)
    if (number := _number(new)) is None:
        return
    amounts = {name: number}
    if (before := _number(old)) is not None:
        amounts[f"(new.{name} - old.{name})"] = number - before
    for expression, amount in amounts.items():
        for factor in ("", "100", "0.01"):
            scaled = amount * Decimal(factor or 1)
            spelled = f"{expression} * {factor}" if factor else expression.strip("()")
            if spelled != name:
                yield Reading(name, spelled, digests(scaled))
            yield Reading(name, spelled, digests(-scaled), is_negated=True)


def _number(value: object) -> Decimal | None:
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        return None
    return number if number.is_finite() and abs(number.adjusted()) < 50 else None


def _digests(key: DigestKey, value: object) -> set[str]:
    if value is None or isinstance(value, list | dict):
        return set()
    return {digest_of(key, value if isinstance(value, Decimal) else as_text(value))}
