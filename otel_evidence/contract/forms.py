"""The forms of values. A reader gives the normalized value, or None for one of the wrong form."""

import re
from collections.abc import Callable, Mapping
from typing import cast

from otel_evidence.contract.ids import ID_PATTERN

Value = str | int | tuple[str, ...]
Reader = Callable[[object], Value | None]

MAX_INTEGER = 2**63 - 1
_DECIMAL = re.compile(r"[0-9]{1,19}")
_MASK_WORD = "(?i:redacted|masked|filtered|scrubbed)"
_MASK_WORD_LENGTH = 8
_ID = re.compile(rf"(?a)(?!{_MASK_WORD}\Z){ID_PATTERN}")
_MASK = re.compile(
    rf"\**|{_MASK_WORD}|\[(?:{_MASK_WORD}|[A-Z_]+)\]|<(?:{_MASK_WORD}|[A-Z_]+)>", re.ASCII
)
# Larger tables share few more strings, and fall out of the processor's cache.
_MAX_KNOWN = 2048
_MAX_KNOWN_LENGTH = 200


class Known(dict[object, Value | None]):
    """What strings read as. Neighbouring events repeat most, so this saves checks and memory."""

    __slots__ = ("read",)

    def __init__(self, read: Reader) -> None:
        self.read = read

    def __missing__(self, raw: object) -> Value | None:
        value = self.read(raw)
        if type(raw) is str and len(raw) <= _MAX_KNOWN_LENGTH:
            if len(self) >= _MAX_KNOWN:
                self.clear()
            self[raw] = value
        return value


def spell(value: Value) -> str | int:
    """A value as it stands on a span."""
    return ",".join(value) if isinstance(value, tuple) else value


def integer(raw: object) -> int | None:
    if type(raw) is int:
        return raw if 0 <= raw <= MAX_INTEGER else None
    if isinstance(raw, str):
        return integer(int(raw)) if _DECIMAL.fullmatch(raw) else None
    return integer(int(raw)) if isinstance(raw, float) and raw.is_integer() else None


def string(raw: object) -> str | None:
    return raw if isinstance(raw, str) else None


def text(raw: object) -> str | None:
    if not isinstance(raw, str):
        return None
    could_be_a_mask = len(raw) <= _MASK_WORD_LENGTH or raw[0] in "*[<"
    return None if could_be_a_mask and _MASK.fullmatch(raw) else raw


def _id(raw: object) -> str | None:
    if not isinstance(raw, str):
        return None
    is_usual = len(raw) == 32 and raw.isascii() and raw.encode().isalnum()
    return raw if is_usual or _ID.fullmatch(raw) else None


def text_or_integer(raw: object) -> str | int | None:
    if isinstance(raw, float) and raw.is_integer() and abs(raw) <= 2**53:
        raw = int(raw)
    if type(raw) is int:
        return raw if abs(raw) <= MAX_INTEGER else None
    return text(raw)


def matching(pattern: str) -> Reader:
    matches = re.compile(pattern).fullmatch
    return lambda raw: raw if isinstance(raw, str) and matches(raw) else None


def _list_of(form: str) -> Reader:
    def read(raw: object) -> Value | None:
        if not isinstance(raw, str):
            return None
        if raw and "," not in raw:  # as most are
            item = FORMS[form][raw]
            return (item,) if isinstance(item, str) else None
        spelled = sorted(set(raw.split(","))) if raw else []
        items = tuple(map(FORMS[form].__getitem__, spelled))
        return None if None in items else cast("tuple[str, ...]", items)

    return read


FORMS: Mapping[str, Known] = {
    "integer": Known(integer),
    "time": Known(integer),
    "string": Known(string),
    "text": Known(text),
    "id": Known(_id),
    "digest": Known(matching(r"[0-9a-f]{32}")),
    "texts": Known(_list_of("text")),
    "ids": Known(_list_of("id")),
    "digests": Known(_list_of("digest")),
}
