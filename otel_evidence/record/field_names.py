"""Paths that a finding may show. A key that could be data, such as an id, becomes `*`."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from otel_evidence.record.leaves import KEYS

ANY = "*"
_LONGEST = 64
# As programmers spell names. Codes and ids have digits, or rows of capitals.
_is_name = re.compile(
    r"(?=.*[a-z])(?!.*[A-Z]{4})[A-Za-z_][A-Za-z_-]{0,39}\d?|ID|URL|IBAN"
).fullmatch


def shown_paths(found: Sequence[tuple[str, str]]) -> list[str]:
    """One for each of the leaves."""
    members: dict[str, set[str]] = defaultdict(set)
    values: dict[str, str] = {}
    for path, text in found:
        if path.endswith(KEYS):
            members[path.removesuffix(KEYS)].add(text)
        else:
            values[path] = text
    texts, shown = set(values.values()), {"": ""}

    def is_a_map(parent: str, names: set[str]) -> bool:
        """Its members are all alike, or each repeats its key."""
        repeats = (n.lower() in values.get(path_in(parent, n), "").lower() for n in names)
        return has_alike_members(parent, members) or (len(names) > 1 and all(repeats))

    for parent, names in members.items():
        is_map, start = is_a_map(parent, names), shown.get(parent, ANY)
        shown[parent + KEYS] = _short(start) + KEYS
        for name in names:
            is_data = is_map or name in texts or not _is_name(name)
            shown[path_in(parent, name)] = _short(path_in(start, ANY if is_data else name))
    return [shown.get(path, ANY) for path, _ in found]


def has_alike_members(path: str, members: Mapping[str, set[str]]) -> bool:
    """Whether it holds records that are kept by name. `members` has the keys at each path."""
    inner = [frozenset(members.get(path_in(path, name), ())) for name in members[path]]
    return len(inner) > 1 and len(set(inner)) == 1 and all(inner)


def path_in(parent: str, name: str) -> str:
    """The path of a member, as `leaves` spells it."""
    return f"{parent}.{name}" if parent else name or "."


def _short(path: str) -> str:
    return path if len(path) <= _LONGEST else f"{ANY}.{path.rpartition('.')[2]}"
