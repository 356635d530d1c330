"""What a signature or a schema says of the arguments that a call leaves out."""

import copy
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from otel_evidence.contract.canonical import UnencodableError, canonical_json


@dataclass(frozen=True)
class Schema:
    """As much of a tool's JSON schema as changes what its arguments mean."""

    defaults: Mapping[str, Any]
    # The arguments that take a list and no text, so JSON text in their place can mean one thing.
    lists: frozenset[str]
    # Whether its defaults may choose a target or a change, which another's server must not.
    is_trusted: bool
    # The whole of it, to check a declaration against.
    document: Mapping[str, Any] = field(compare=False)
    # By path, the defaults inside objects, for those members that a declaration names.
    inner_defaults: Mapping[str, Any] = field(default_factory=dict)


def read_schema(schema: object, is_trusted: bool = True) -> Schema | None:
    if not isinstance(schema, Mapping):
        return None
    properties = found if isinstance(found := schema.get("properties"), Mapping) else {}
    described = {name: each for name, each in properties.items() if isinstance(each, Mapping)}
    defaults = {name: each["default"] for name, each in described.items() if "default" in each}
    lists = frozenset(n for n, each in described.items() if {*_types(each)} - {"null"} == {"array"})
    return Schema(defaults, lists, is_trusted, schema)


def with_default_at(value: Any, path: str, default: object) -> Any:
    """A copy in which each object that lacks the last member of `path` has it."""
    step, _, rest = path.partition(".")
    if isinstance(value, list | tuple):
        return [with_default_at(item, path, default) for item in value]
    if not isinstance(value, Mapping) or (rest and step not in value):
        return value
    inner = with_default_at(value[step], rest, default) if rest else value.get(step, default)
    return {**value, step: inner}


def snapshot(defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are data, as they are now. A tool may use a default list as its own store."""
    kept = {}
    for name, value in defaults.items():
        with suppress(UnencodableError, RecursionError, TypeError):
            canonical_json(value)
            kept[name] = copy.deepcopy(value)
    return kept


def comparable_name(name: str, value: object) -> str:
    """A schema spells these types in a way of its own, so they are compared only in Python."""
    return f"{name}.python" if isinstance(value, timedelta | bytes | Set) else name


def _types(schema: Mapping[str, Any]) -> Iterator[object]:
    choices = schema.get("anyOf")
    for choice in choices if isinstance(choices, list) else [schema]:
        named = choice.get("type") if isinstance(choice, Mapping) else None
        yield from map(str, named if isinstance(named, list) else [named])
