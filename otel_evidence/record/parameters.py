"""Finds the arguments that a declaration names in the JSON schema of the real tool."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

_CHOICES = ("anyOf", "oneOf", "allOf")


def names_in(schema: Mapping[str, Any]) -> list[str]:
    return [name for each in _choices(schema, schema) for name in _properties(each)]


def may_have(schema: Mapping[str, Any], path: str) -> bool:
    """False only if the schema lists the members along `path`, and one of them is not listed."""
    return _may_have(schema, path, schema)


def defaults_at(schema: Mapping[str, Any], paths: Iterable[str]) -> dict[str, Any]:
    """By path. Where a value may follow several schemas, all must give the same default."""
    defaults = {}
    for path in paths:
        nodes: list[object] = [schema]
        for step in path.split("."):
            choices = [choice for node in nodes for choice in _choices(node, schema)]
            nodes = [_properties(each).get(step) for each in choices if "properties" in each]
        found = [node.get("default") if isinstance(node, Mapping) else None for node in nodes]
        if found and found[0] is not None and all(each == found[0] for each in found):
            defaults[path] = found[0]
    return defaults


def _may_have(node: object, path: str, root: Mapping[str, Any]) -> bool:
    step, _, rest = path.partition(".")
    choices = list(_choices(node, root))
    for choice in choices:
        members = _properties(choice)
        is_open = choice.get("additionalProperties", False) is not False
        if path in members or is_open or "patternProperties" in choice:
            return True
        if step in members and _may_have(members[step], rest, root):
            return True
    return not any("properties" in choice for choice in choices)


def _choices(node: object, root: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Each schema that a value, or an item of it, may follow."""
    waiting, seen = [node], set()
    while waiting:
        if not isinstance(each := waiting.pop(), Mapping) or id(each) in seen:
            continue
        seen.add(id(each))
        yield each
        waiting += (one for key in _CHOICES if type(each.get(key)) is list for one in each[key])
        waiting += (each.get("items"), _referred(each.get("$ref"), root))


def _referred(reference: object, root: object) -> object:
    if not (isinstance(reference, str) and reference.startswith("#")):
        return None
    for step in reference.split("/")[1:]:
        root = root.get(step) if isinstance(root, Mapping) else None
    return root


def _properties(node: Mapping[str, Any]) -> Mapping[str, Any]:
    return found if isinstance(found := node.get("properties"), Mapping) else {}
