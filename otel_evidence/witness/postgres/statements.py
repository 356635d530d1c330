"""The little that the clients need to know of PostgreSQL's SQL."""

import functools
import re
from collections.abc import Iterator

_PIECE = re.compile(
    r"""--[^\n\r]*|(?P<comment>/\*)
    |[eE]'(?:[^'\\]|\\.|'')*+'?|'[^']*'?|"[^"]*"?
    |(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?:(?P=tag)|\Z)
    |(?P<word>\w[\w$]*|;)""",
    re.S | re.X,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_HEAD_LENGTH = 6
_CACHED_LENGTH = 200

Head = tuple[str, ...]


def heads(text: str) -> list[Head]:
    """The first words of each statement, in lower case."""
    return _heads(text) if ";" in text else _head_of_single(text[:_CACHED_LENGTH]) or _heads(text)


@functools.lru_cache(256)
def _head_of_single(start: str) -> list[Head]:
    """Empty if the start of the statement may be too little to tell."""
    found = _heads(start)
    is_whole = len(start) < _CACHED_LENGTH or (found and len(found[0]) == _HEAD_LENGTH)
    return found if is_whole else []


def _heads(text: str) -> list[Head]:
    found: list[list[str]] = [[]]
    is_single = ";" not in text
    for word in _words(text):
        if word == ";":
            found.append([])
        elif len(found[-1]) < _HEAD_LENGTH:
            found[-1].append(word.lower())
        elif is_single:
            break
    return [tuple(head) for head in found if head]


def _words(text: str) -> Iterator[str]:
    at = 0
    while piece := _PIECE.search(text, at):
        at = _end_of_comment(text, piece.start()) if piece["comment"] else piece.end()
        if piece["word"]:
            yield piece["word"]


def _end_of_comment(text: str, start: int) -> int:
    depth = 0
    for edge in _COMMENT_EDGE.finditer(text, start):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    return len(text)
