"""Ids, and the clock of the contract."""

import os
import re
import time

ID_PATTERN = r"[A-Za-z0-9._:-]{1,128}"
_ID = re.compile(ID_PATTERN)
_UUID_7 = re.compile(r"([0-9a-f]{12})7([0-9a-f]{3})[89ab][0-9a-f]{15}")
# A time before 2020 or after 2100 shows that an id only looks dated.
_PLAUSIBLE = range(1_577_836_800_000_000, 4_102_444_800_000_000)


def new_id() -> str:
    # Not `random`, which repeats once an application seeds it or forks.
    return os.urandom(16).hex()


def dated_id(time: int) -> str:
    """Its time tells a live validator whether it can have missed what has this id.

    It is a UUIDv7 in hex with the random half first, because people go by the start of an id.
    """
    milliseconds, rest = divmod(time, 1000)
    random = int.from_bytes(os.urandom(8)) >> 2 | 1 << 63
    return f"{random:016x}{milliseconds:012x}7{-(-rest * 4096 // 1000):03x}"


def date_of(name: str) -> int | None:
    """The time in an id from `dated_id`, or in an application's own UUIDv7."""
    for uuid in (name[16:] + name[:16], name.replace("-", "")):
        if parts := _UUID_7.fullmatch(uuid):
            time = int(parts[1], 16) * 1000 + int(parts[2], 16) * 1000 // 4096
            if time in _PLAUSIBLE:
                return time
    return None


def is_id(value: object) -> bool:
    return isinstance(value, str) and _ID.fullmatch(value) is not None


def now() -> int:
    """Microseconds since the Unix epoch."""
    return time.time_ns() // 1000
