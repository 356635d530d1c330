"""The little that the database clients need to know of a statement's text."""

import re
from itertools import pairwise

_PIECE = re.compile(
    r"""--[^\n]*|/\*.*?(?:\*/|\Z)|('[^']*'?|(?:"[^"]*"?)+|`[^`]*`?|\[[^\]]*\]?|[\w$]+|[.;])""", re.S
)
_WRITES = ("insert", "replace", "update", "delete")
_TRANSACTION_ENDS = ("commit", "end", "rollback", "abort")


def first_word(statement: str) -> str:
    return next((piece[1].lower() for piece in _PIECE.finditer(statement) if piece[1]), "")


def is_script(text: str) -> bool:
    """Whether it has several statements."""
    return ";" in text and any(a == ";" != b for a, b in pairwise(_words(text)))


def ends_transaction(text: str) -> bool:
    """Whether it has several statements, of which one may end a transaction."""
    return is_script(text) and any(
        a == ";" and b in _TRANSACTION_ENDS for a, b in pairwise([";", *_words(text)])
    )


def replaces(statement: str) -> bool:
    """Whether SQLite is told to delete the rows that stand in the statement's way."""
    return "replace" in statement.lower() and any(
        pair in (("or", "replace"), ("replace", "into")) for pair in pairwise(_words(statement))
    )


def written_table(statement: str) -> str | None:
    """The table of SQLite's main database that a statement writes to."""
    if first_word(statement) not in (*_WRITES, "with"):
        return None
    pieces = [piece for piece in _PIECE.findall(statement) if piece]
    words = [piece.lower() for piece in pieces] + [""] * 6
    for at, word in enumerate(words):
        if word in _WRITES and (word != "replace" or words[at + 1] == "into"):
            at += 3 if words[at + 1] == "or" else 1
            at += words[at] in ("into", "from")
            if words[at + 1] == ".":
                if _unquoted(words[at]) != "main":
                    return None
                at += 2
            return _unquoted(pieces[at]) if at < len(pieces) else None
    return None


def _words(text: str) -> list[str]:
    return [piece.lower() for piece in _PIECE.findall(text) if piece]


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name[0] in "\"'`[" else name
