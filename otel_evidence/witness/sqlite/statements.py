"""The little that the witness and its client need to know of SQLite's SQL."""

import re
from typing import NamedTuple

_PIECE = re.compile(
    r"""--[^\n]*|/\*.*?(?:\*/|\Z)|('[^']*'?|(?:"[^"]*"?)+|`[^`]*`?|\[[^\]]*\]?|[\w$]+|\S)""", re.S
)
_WRITES = ("insert", "replace", "update", "delete")


class Write(NamedTuple):
    verb: str
    table: str


def first_word(statement: str) -> str:
    return next((piece[1].lower() for piece in _PIECE.finditer(statement) if piece[1]), "")


def write_of(statement: str) -> Write | None:
    """What a statement does to a table of the main database."""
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
            return Write(word, _unquoted(pieces[at])) if at < len(pieces) else None
    return None


def names_in(expression: str) -> set[str]:
    """Each word that could name a column, in lower case."""
    return {_unquoted(piece).lower() for piece in _PIECE.findall(expression) if piece}


def parts_of_index(definition: str) -> tuple[list[str], str]:
    """The expressions and the condition of a CREATE INDEX, which no pragma gives."""
    text = _PIECE.sub(lambda piece: piece[1] or " ", definition)
    terms, depth, start = [], 0, 0
    for piece in _PIECE.finditer(text):
        depth += (piece[1] == "(") - (piece[1] == ")")
        if (piece[1], depth) in ((",", 1), (")", 0)):
            terms.append(re.sub(r"(?i)\s+(asc|desc)$", "", text[start : piece.start()].strip()))
        if (piece[1], depth) in ((",", 1), ("(", 1), (")", 0)):
            start = piece.end()
        if (piece[1], depth) == (")", 0):
            break
    return terms, text[start:].strip()[len("where") :].strip()


def name(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def _unquoted(word: str) -> str:
    return word[1:-1].replace('""', '"') if word[0] in "\"'`[" else word
