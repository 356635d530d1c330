"""How a database stores the values that it has no type for.

Only the decision can say that two spellings are one value. To a witness, a UUID's 32 digits could
be a hash, and an enum's name any word.
"""

import re
from collections.abc import Mapping
from datetime import datetime, time, timedelta
from enum import Enum
from uuid import UUID

_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_CLOCK = re.compile(r"\d\d:\d\d:\d\d", re.ASCII)
_IN_UTC = re.compile(r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,6})?)(?:Z|\+00:00)", re.ASCII)


def stored_forms(change: Mapping[str, object]) -> list[dict[str, object]]:
    """The change's other forms. A database may respell some kinds of value, and not others."""
    by_kind: dict[str, dict[str, object]] = {}
    for term, value in change.items():
        if type(value) is not int and (stored := _stored(value)):
            by_kind.setdefault(stored[0], {})[term] = stored[1]
    forms = [dict(change)]
    for terms in by_kind.values():
        forms += [form | terms for form in forms]
    return forms[1:]


def _stored(value: object) -> tuple[str, object] | None:
    """The value's kind, and its other spelling."""
    if isinstance(value, bool):
        return "boolean", int(value)
    if isinstance(value, Enum):
        return ("enum", value.name) if _has_clear_name(value) else None
    if isinstance(value, datetime) and value.utcoffset() == timedelta(0):
        return "moment", value.replace(tzinfo=None)
    return _stored_text(str(value)) if isinstance(value, str | UUID | time) else None


def _stored_text(text: str) -> tuple[str, object] | None:
    if _UUID.fullmatch(text):
        return "uuid", text.replace("-", "").lower()
    if _CLOCK.fullmatch(text):
        return "clock", f"{text}.000000"
    # In another zone, SQLAlchemy stores the local time and Django UTC, so neither proves the time.
    return ("moment", found[1]) if (found := _IN_UTC.fullmatch(text)) else None


def _has_clear_name(member: Enum) -> bool:
    """A name that is another member's value could mean that member."""
    members = type(member).__members__
    return member.name in members and not any(
        isinstance(other.value, str) and other.value.casefold() == member.name.casefold()
        for other in members.values()
        if other is not member
    )
