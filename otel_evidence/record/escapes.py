"""Undoes the escapes and encodings that a model reads through."""

import base64
import binascii
import html
import quopri
import re
from collections.abc import Iterator
from urllib.parse import unquote

_MAX_LAYERS = 6
# Unicode's tag characters are invisible twins of ASCII.
_TAGS = {0xE0000 + code: code for code in range(0x20, 0x7F)}
_ESCAPE = re.compile("[\\\\%&\U000e0020-\U000e007e]")
_BACKSLASHED = re.compile(
    r"(?P<bytes>(?:\\x[0-9A-Fa-f]{2}|\\[0-3][0-7]{2})+)|(?P<units>(?:\\u[0-9A-Fa-f]{4})+)"
    r"|\\(?:U000|u\{)(?P<point>[0-9A-Fa-f]{1,5})\}?|\\(?P<space>[nrt])|\\(?P<mark>[\W_])"
)
_QUOTED_PRINTABLE = re.compile(r"=\r?\n|=[C-F][0-9A-F]=|=(?:2E|3D|40)")
_MARKUP = r"</?[A-Za-z!][^<>]{0,200}+>"
_SPLIT_BY_MARKUP = re.compile(rf"(?<![^\s<>])[^\s<>]++(?:(?:{_MARKUP}){{1,8}}+[^\s<>]++)+")
# A terminal's colours, and the folds of a long line in a calendar, a contact card or YAML.
_GAP = r"\x1b\[[0-9;]{0,20}+[mK]|\\\r?\n[ \t]*+|\r?\n[ \t](?=\S)"
_HAS_GAP = re.compile(r"\x1b|\\\r?\n|\n[ \t]\S")
_BASE64 = re.compile(
    r"(?<![\w+/-])(?=[\w+/-]{11})(?:[\w+/]{60,76}+\r?\n)*+[\w+/-]*+", flags=re.ASCII
)


def decodings_of(text: str) -> list[str]:
    """What else the text says. Most text says nothing else."""
    plain = unescaped(text)
    found = [plain]
    if _QUOTED_PRINTABLE.search(text):
        found.append(unescaped(_as_text(quopri.decodestring(text.encode(errors="replace")))))
    if "<" in plain:
        found += [re.sub(_MARKUP, "", word) for word in _SPLIT_BY_MARKUP.findall(plain)]
    if _HAS_GAP.search(text):
        found += map(unescaped, _words_across_gaps(text))
    found += map(unescaped, _encoded_texts(plain))
    return [each for each in dict.fromkeys(found) if each != text]


def unescaped(text: str) -> str:
    """Without the escapes of JSON, Python, Markdown, URLs and HTML, in whatever order they nest."""
    for _ in range(_MAX_LAYERS if _ESCAPE.search(text) else 0):
        before = text
        text = _BACKSLASHED.sub(_unescape, text if text.isascii() else text.translate(_TAGS))
        text = html.unescape(unquote(text))
        if text == before:
            break
    return text


def _unescape(found: re.Match[str]) -> str:
    if found["bytes"]:
        return _as_text(found[0].encode().decode("unicode_escape").encode("latin-1"))
    if found["units"]:
        return bytes.fromhex(found[0].replace("\\u", "")).decode("utf-16-be", errors="replace")
    if found["point"]:
        return chr(int(found["point"], 16))
    return found["mark"] or " "


def _as_text(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("latin-1")


def _words_across_gaps(text: str) -> list[str]:
    marked = re.sub(_GAP, "\0", text)
    return [word.replace("\0", "") for word in marked.split() if "\0" in word]


def _encoded_texts(text: str) -> Iterator[str]:
    """The words that are printable text in hex or base64."""
    for word in dict.fromkeys(_BASE64.findall(text)):
        for decode in (bytes.fromhex, _from_base64):
            try:
                decoded = decode(word).decode()
            except (ValueError, binascii.Error):
                continue
            if "".join(decoded.split()).isprintable():
                yield decoded


def _from_base64(word: str) -> bytes:
    return base64.urlsafe_b64decode(word + "==")
