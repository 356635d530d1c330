"""Ids, and the clock of the contract."""

import os
import re
import time

ID_PATTERN = r"[A-Za-z0-9._:-]{1,128}"
_ID = re.compile(ID_PATTERN)
_UUID_7 = re.compile(r"([0-9a-f]{12})7([0-9a-f]{3})[89ab][0-9a-f]{15}")
_YEAR_2020 = 1_577_836_800_000_000


def new_id() -> str:
    # Not `random`, which repeats once an application seeds it or forks.
    return os.urandom(16).hex()


def dated_id(time: int) -> str:
    """A UUIDv7 in hex. It tells a live validator whether it can have missed what has this id."""
    milliseconds, rest = divmod(time, 1000)
    random = int.from_bytes(os.urandom(8)) >> 2 | 1 << 63
    return f"{milliseconds:012x}7{-(-rest * 4096 // 1000):03x}{random:016x}"


def date_of(name: str) -> int | None:
    parts = _UUID_7.fullmatch(name)
    time = int(parts[1], 16) * 1000 + int(parts[2], 16) * 1000 // 4096 if parts else 0
    return time if time >= _YEAR_2020 else None


def is_id(value: object) -> bool:
    return isinstance(value, str) and _ID.fullmatch(value) is not None


def now() -> int:
    """Microseconds since the Unix epoch."""
    return time.time_ns() // 1000
