"""Templates such as `account:{to}`, filled from a call's arguments or from what a witness saw."""

import json
import math
import string
from collections.abc import Iterable, Mapping, Set
from itertools import product
from typing import Any, NamedTuple

from otel_evidence.contract.canonical import canonical_json
from otel_evidence.contract.errors import ConfigError

MAX_FILLINGS = 100_000


class Template:
    """`{a.b}` reaches into an object. A list gives one text per item, and an absent value none."""

    def __init__(self, text: str) -> None:
        try:
            parts = list(string.Formatter().parse(text))
        except ValueError as error:
            raise ConfigError(f"the template {text!r} is broken: {error}") from None
        if any(name == "" or spec or conversion for _, name, spec, conversion in parts):
            raise ConfigError(
                f"the template {text!r} may hold only names in braces, such as {{to}}"
            )
        self.text = text
        self.has_kind = bool(parts) and ":" in parts[0][0]
        self.paths = tuple(name for _, name, _, _ in parts if name)
        self._pattern = "".join(
            literal.replace("%", "%%") + ("%s" if name else "") for literal, name, _, _ in parts
        )

    def fill(self, values: Mapping[str, Any]) -> list[str]:
        value = values.get(self.paths[0]) if len(self.paths) == 1 else None
        if type(value) is str and value:
            return [self._pattern % value]
        return [item.target for item in items_of(self, (), values) if item.target]

    def text_for(self, row: Mapping[str, Any]) -> str | None:
        """Takes one value for each path. None if one is absent, or all are empty."""
        if any(row[path] is None for path in self.paths):
            return None
        texts = tuple(_in_a_target(row[path]) for path in self.paths)
        return self._pattern % texts if any(texts) or not texts else None


class Item(NamedTuple):
    """One item of a batch. Its target is None if it lacks a value that the template needs."""

    target: str | None
    values: Mapping[str, Any]


def items_of(template: Template, paths: Iterable[str], values: Mapping[str, Any]) -> list[Item]:
    """One item for each target that the template gives, repeats included.

    An item's values are by path. A path through one of the template's lists has that item's
    value, and any other path has its whole value.
    """
    rests = {path: path for path in (*template.paths, *paths)}
    return [Item(template.text_for(row), row) for row in _rows(values, rests, {*template.paths})]


def _rows(value: Any, rests: Mapping[str, str], leading: Set[str]) -> list[dict[str, Any]]:
    """`rests` has what is left of each path. Only the lists on a leading path are taken apart."""
    if leading.isdisjoint(rests):
        return [{path: value_at(value, rest) if rest else value for path, rest in rests.items()}]
    if isinstance(value, str) and all(rests[path] for path in leading & rests.keys()):
        value = decoded(value)
    if isinstance(value, list | tuple | Set):
        return [row for item in value for row in _rows(item, rests, leading)]
    branches: dict[str, dict[str, str]] = {}
    for path, rest in rests.items():
        is_key = isinstance(value, Mapping) and rest in value
        step, _, further = (rest, "", "") if is_key else rest.partition(".")
        branches.setdefault(step, {})[path] = further
    columns = [
        _rows(_member(value, step), inner, leading) if step else [dict.fromkeys(inner, value)]
        for step, inner in branches.items()
    ]
    if math.prod(map(len, columns)) > MAX_FILLINGS:
        raise OverflowError(f"a template gives more than {MAX_FILLINGS} texts")
    return [{path: v for part in parts for path, v in part.items()} for parts in product(*columns)]


def value_at(values: Any, path: str) -> Any:
    """None if nothing is there. A list on the way gives a list."""
    if type(values) is dict and path in values:
        return values[path]
    if isinstance(values, str):
        values = decoded(values)
    if isinstance(values, Mapping) and path in values:
        return values[path]
    if isinstance(values, list | tuple):
        return [value_at(item, path) for item in values]
    step, _, rest = path.partition(".")
    inner = _member(values, step)
    return value_at(inner, rest) if rest and inner is not None else inner


def values_at(values: Any, path: str) -> list[Any]:
    """Each value that may be meant, so text that is a JSON list gives its items."""
    value = value_at(values, path)
    return [value] if type(value) is str and value[:1] != "[" else _flattened(value)


def as_text(value: object) -> str:
    """A value as its JSON spells it, so that 5, 5.0 and "5" name one target."""
    if type(value) is str:
        return value
    text = canonical_json(value).decode()
    return str(json.loads(text)) if text.startswith('"') else text


def decoded(text: str) -> Any:
    """None unless the text is JSON that has one reading, which a repeated name rules out."""
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except ValueError:
        return None


def _without_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(unique := dict(members)) < len(members):
        raise ValueError("a name is repeated")
    return unique


def _member(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)


def _in_a_target(value: object) -> str:
    return value.hex() if isinstance(value, bytes | bytearray | memoryview) else as_text(value)


def _flattened(value: Any) -> list[Any]:
    if isinstance(value, str) and value.startswith("["):
        value = decoded(value) or value
    if isinstance(value, list | tuple | Set):
        return [leaf for item in value for leaf in _flattened(item)]
    return [] if value is None else [value]
