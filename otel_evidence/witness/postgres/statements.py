"""The little that the clients need to know of PostgreSQL's SQL."""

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

Head = tuple[str, ...]


def heads(text: str) -> list[Head]:
    """The first words of each statement, in lower case."""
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
