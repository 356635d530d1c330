"""Finds an account or a phone number again, however its characters are grouped."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import accumulate

# A number is known by its end, since a phone number is written with and without its prefixes.
_END = 9
_SHORTEST = 6
_LONGEST = 34  # an IBAN
MAX_SAID = 4096
_MAX_TINY_GROUPS = 256
# A group has a digit, or is as short as a bank's code.
_GROUP = r"(?:[A-Za-z]*+\d[A-Za-z\d]*+|[A-Za-z]{1,4}+(?![A-Za-z]))"
_DASHES = "\u2010-\u2015\u2212-"
_GROUPS = re.compile(
    rf"(?<![A-Za-z\d]){_GROUP}(?:[\s./_()*\u00b7\u00ad\u200b-\u200f\u2060{_DASHES}]{{1,3}}+{_GROUP})*+"
)
# Dots and slashes can change what a number means, as in 1.2.3.45, so they are not set aside here.
_PLAIN_GROUPS = re.compile(rf"(?<![\w.@/]){_GROUP}(?:[ \u00a0\u202f(){_DASHES}]{{1,2}}+{_GROUP})*+")
_each_group = re.compile(r"[A-Za-z\d]+").findall
_has_digits = re.compile(r"(?:\D*+\d){4}").match


def ends_in(text: str) -> tuple[list[str], list[str]]:
    """The end of each number that some groups in a row could make, and the runs left whole.

    A long run of tiny groups would make several ends for each character.
    """
    ends, whole = set(), []
    for groups in _runs(_GROUPS, unicodedata.normalize("NFKC", text)):
        joined = "".join(groups)
        if len(groups) > _MAX_TINY_GROUPS and len(joined) < 3 * len(groups):
            whole.append(joined)
            continue
        edges = set(accumulate(map(len, groups), initial=0))
        ends.update([joined[edge - _END : edge] for edge in edges if edge >= _END])
        for size in range(_SHORTEST, _END):
            ends.update([joined[edge - size : edge] for edge in edges if edge - size in edges])
    return [f"\0{end}" for end in sorted(ends) if end.isdigit() or _has_digits(end)], whole


def end_of(value: str) -> str:
    """What `ends_in` has for the number that the value is, or ends in. Empty if there is none."""
    value = unicodedata.normalize("NFKC", value)
    for groups in _runs(_GROUPS, value):
        joined = "".join(groups)
        is_whole = len(joined) >= _SHORTEST and _GROUPS.fullmatch(value.lstrip("+("))
        if is_whole or (len(joined) >= _END and joined[-_END:].isdigit()):
            return f"\0{joined[-_END:]}"
    return ""


def compact(value: str) -> str:
    """A value that is all one long number, in one piece. Any other value stays as it is."""
    joined = "".join(_each_group(value))
    is_number = len(joined) >= _END and _PLAIN_GROUPS.fullmatch(value.lstrip("+("))
    return joined if is_number and _has_digits(joined) else value


def compact_in(text: str) -> list[str]:
    """Each long number that some groups in a row could make, in one piece."""
    found: list[str] = []
    for groups in _runs(_PLAIN_GROUPS, text):
        for first in range(len(groups)):
            joined = ""
            for group in groups[first : first + _LONGEST]:
                joined += group
                if _END <= len(joined) <= _LONGEST and _has_digits(joined):
                    found.append(joined)
            if len(found) > MAX_SAID:
                return found
    return found


def _runs(pattern: re.Pattern[str], text: str) -> Iterator[list[str]]:
    if _has_digits(text):
        yield from (_each_group(run.lower()) for run in pattern.findall(text) if _has_digits(run))
