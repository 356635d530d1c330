"""Fits the writes that a sample showed at one table or route to the arguments of their calls."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import product
from typing import NamedTuple

from otel_evidence.contract.samples import CallNote
from otel_evidence.drafting import naming
from otel_evidence.drafting.sample import SampledTool
from otel_evidence.drafting.tools import SeenEffect, Term
from otel_evidence.record.leaves import KEYS
from otel_evidence.record.templates import Template
from otel_evidence.witness.database.tables import ARROW


class Reading(NamedTuple):
    """One way to read a field that was written, as a term of a witness's `change`."""

    field: str
    expression: str
    digests: Set[str]
    # Whether it is the negative of the value that the expression gives.
    is_negated: bool = False
    # The value itself, where it may be the same in every call.
    constant: str | bool | None = None


class Write(NamedTuple):
    tool: SampledTool
    call: CallNote
    # The digests in each field, the likeliest to be a key first.
    fields: Mapping[str, Set[str]]
    # For one field, the plainest first.
    readings: Sequence[Reading]
    is_update: bool = False
    # For an update, the fields that it left as they were.
    kept: Set[str] | None = None

    def arguments_with(self, digests: Set[str]) -> set[str]:
        given = defaultdict(set)
        for value in self.call["arguments"]:
            if "*" not in value["path"] and KEYS not in value["path"]:
                given[value["path"]].add(value["digest"])
        return {path for path, its in given.items() if digests and digests <= its}


class Fit(NamedTuple):
    target: str
    change: Mapping[str, str]
    changed_only: bool
    effects: Mapping[str, Sequence[SeenEffect]]
    # The tools that wrote here to a target that none of their arguments names.
    unexplained: Set[str]


def fit(where: str, writes: Sequence[Write], kind: str | None) -> Fit | None:
    """None if no field holds an argument that picks a thing. Without `kind`, its name tells."""
    fields = dict.fromkeys(field for write in writes for field in write.fields)
    keys = {field: [_key_in(write, field) for write in writes] for field in fields}
    key = max(keys, key=lambda field: sum(map(bool, keys[field])), default=None)
    if key is None or not any(keys[key]):
        return None
    groups: dict[tuple[str, str], list[Write]] = defaultdict(list)
    for write, argument in zip(writes, keys[key], strict=True):
        if argument:
            groups[write.tool.name, argument].append(write)
    pattern = _pattern(groups, kind or "")
    terms = {group: _terms(its, key, group[1]) for group, its in groups.items()}
    change = {name: expression for own in terms.values() for name, (expression, _) in own.items()}
    effects, changed_only = defaultdict(list), False
    for (tool, argument), own in terms.items():
        agrees = all(change[name] == expression for name, (expression, _) in own.items())
        is_part = bool(own) and len(own) < len(change)
        if is_bound := agrees and (not is_part or all(w.is_update for w in groups[tool, argument])):
            changed_only |= is_part
        sources = {name: source for name, (_, source) in own.items() if is_bound}
        effects[tool].append(SeenEffect(where, pattern.format(f"{{{argument}}}"), sources))
    unexplained = {w.tool.name for w, found in zip(writes, keys[key], strict=True) if not found}
    return Fit(pattern.format(f"{{{key}}}"), change, changed_only, effects, unexplained)


def _key_in(write: Write, field: str) -> str | None:
    tool = write.tool
    found = write.arguments_with(write.fields.get(field, frozenset()))
    if tool.declared:
        return _nearest(field, (path for path in found if _declared(tool, path)))
    picking = (
        path for path in found if naming.picks_something(path, tool.shapes[path]) or _is_name(path)
    )
    return _nearest(field, picking)


def _is_name(path: str) -> bool:
    """A word that names nothing by itself still does where a row or a request is found by it."""
    return naming.nouns(path)[-1:] in (["name"], ["source"], ["from"], ["destination"])


def _pattern(groups: Mapping[tuple[str, str], Sequence[Write]], kind: str) -> str:
    """The target with `{}` for its key. A tool that the application declares has the last word."""
    for (_, argument), writes in groups.items():
        if declared := _declared(writes[0].tool, argument):
            return declared[0].replace(f"{{{argument}}}", "{}")
    (name, argument), writes = next(iter(groups.items()))
    otherwise = (naming.nouns(name) or ["item"])[-1]
    return f"{kind or naming.kind_of(argument, writes[0].tool.shapes[argument], otherwise)}:{{}}"


def _declared(tool: SampledTool, argument: str) -> tuple[str, dict[str, str | None]] | None:
    found = (each for each in tool.declared or () if Template(each[0]).paths == (argument,))
    return next(found, None)


def _terms(writes: Sequence[Write], key: str, key_argument: str) -> dict[str, tuple[str, Term]]:
    """Each term's expression for the witness, and its source for the tool."""
    terms: dict[str, tuple[str, Term]] = {}
    explained, declared = {key}, _declared(writes[0].tool, key_argument)
    readings = {_identity(r): r for write in writes for r in write.readings}
    ordered = sorted(readings.values(), key=lambda each: "old." in each.expression)
    for find, reading in product((_source, _number_of_its_name), ordered):
        if reading.field in explained or not (source := find(reading, writes)):
            continue
        explained.add(reading.field)
        dotted = reading.field.replace(ARROW, ".")
        name = dotted.rpartition(".")[2]
        name = f"{name}_change" if "old." in reading.expression else name
        name = name if name not in terms else dotted.replace(".", "_")
        if declared:
            path = source.removeprefix("-") if isinstance(source, str) else None
            name = next((term for term, its in declared[1].items() if its == path), "")
        if name:
            terms[name] = (reading.expression, source)
    return terms


def _source(reading: Reading, writes: Sequence[Write]) -> Term | None:
    """The argument that had this value in every call that gave it, or else a constant."""
    seen = [(w, r) for w in writes for r in w.readings if _identity(r) == _identity(reading)]
    candidates = {path for write, its in seen for path in write.arguments_with(its.digests)}
    for write, its in seen:
        given = {value["path"] for value in write.call["arguments"]}
        candidates -= given - write.arguments_with(its.digests)
    if "*" in reading.expression:
        candidates = {path for path in candidates if _differ_in_unit(path, reading.field)}
    if naming.nouns(reading.field)[-1:] == ["id"]:
        candidates = {path for path in candidates if _may_be_id(path, reading.field, writes[0])}
    if argument := _nearest(reading.field, candidates):
        return f"-{argument}" if reading.is_negated else argument
    is_telling = len(writes) > 1 or naming.nouns(reading.field)[-1:] in (["status"], ["state"])
    is_fixed = len(seen) == len(writes) and {its.constant for _, its in seen} == {reading.constant}
    is_constant = reading.constant is not None and is_fixed and is_telling
    return {"value": reading.constant} if is_constant else None


def _number_of_its_name(reading: Reading, writes: Sequence[Write]) -> Term | None:
    """A new row's `amount` that is not the call's is a fault, which a draft must not hide."""
    if any(write.is_update for write in writes) or _identity(reading) != (reading.field, False):
        return None
    shapes, name = writes[0].tool.shapes, reading.field.rpartition(".")[2]
    return name if shapes.get(name) == {"number"} else None


def _may_be_id(argument: str, field: str, write: Write) -> bool:
    """A test database's ids are small, so one often equals the quantity in another field."""
    return (
        not set(naming.nouns(argument)).isdisjoint(naming.nouns(field))
        or naming.picks_something(argument, write.tool.shapes[argument])
        or all(
            other.field == field or argument not in write.arguments_with(other.digests)
            for other in write.readings
        )
    )


def _differ_in_unit(argument: str, field: str) -> bool:
    """A factor that no name accounts for is a fault, and is not drafted."""
    return ("cent" in naming.nouns(argument)) != ("cent" in naming.nouns(field))


def _identity(reading: Reading) -> tuple[str, bool]:
    return reading.expression, reading.is_negated


def _nearest(field: str, arguments: Iterable[str]) -> str | None:
    wanted = set(naming.nouns(field))
    return min(
        arguments, key=lambda path: (-len(wanted & {*naming.nouns(path)}), path), default=None
    )
