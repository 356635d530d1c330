"""A length of time, as every flag and setting spells it: `90s`, `1h30m` or `7d`."""

import re

SECOND = 10**9

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_DURATION_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)([smhdw])")


def parse_duration(text: str, *, bare_seconds: bool = False) -> int | None:
    """In nanoseconds. Where a date may stand instead, a number alone is not taken for seconds."""
    if bare_seconds and _DURATION_PART.fullmatch(f"{text}s"):
        text += "s"
    if text != "0" and (not text or _DURATION_PART.sub("", text)):
        return None
    seconds = sum(float(n) * _UNIT_SECONDS[unit] for n, unit in _DURATION_PART.findall(text))
    return round(min(seconds, 100 * 365 * 86400) * SECOND)
