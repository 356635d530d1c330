"""Text as a string of keyed word hashes, in which a value can be found but not read.

There are two readings. The exact one keeps a word's inner punctuation, so that `doe@x.example` is
not found in `john.doe@x.example`: only it may acquit a value. The loose one sees through case,
punctuation and invisible characters.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property

from otel_evidence.contract.digests import DigestKey
from otel_evidence.record.groupings import compact, end_of, ends_in

WORD_BYTES = 6
BREAK = b"\0" * WORD_BYTES

# In scripts that have no spaces, each character counts as a word.
_UNSPACED = "\u0e00-\u0eff\u3000-\u30ff\u3400-\u9fff\uac00-\ud7af\uff0c\uff1a"
_EXACT_WORD = re.compile(f'[{_UNSPACED}]|[^\\s,;"`()<>\\[\\]{{}}\u201c\u201d{_UNSPACED}]+')
_LOOSE_WORD = re.compile(f"[{_UNSPACED}]|[^\\W\\d_{_UNSPACED}]+|\\d+")
_WEB_PREFIX = re.compile(r"(?<![\w./=])(?:https?://(?:www\.)?|www\.)", re.IGNORECASE)
_LINK = re.compile(r"(?:https?://|www\.)[^\s'\"`<>()\[\]]+", re.IGNORECASE)
_HOST = re.compile(r"(?:[^/@]*@)?([\w-]+(?:\.[\w-]+)+)(?:[/:?#]|$)")
# What a sentence puts round a word. The dots of `a/..` and the star of `a/*` are part of it.
_DRESSING = re.compile(
    r"^(?:['\u2018#]|\*\*)+|(?:['\u2019]s)?(?:(?<=\w)/)?(?:(?<!/)\*\*|['\u2019])?"
    r"(?:[:!?]{1,3}|(?<![/.])\.{1,3}|(?<=\w/)\.)?['\u2019]?$"
)
_POSSESSIVE = ("'s", "\u2019s")
_LABELLED = re.compile(r"(?<!\S)[A-Za-z]{1,20}[:=](?!//)(\S+)")
_ACCOUNT = re.compile(r"(?=\S*\d)(?=\S*[A-Za-z])\S{8,}")
_INVISIBLE = re.compile(
    "[\u00ad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]"
)
_ESCAPED_SPACE = re.compile(r"\\[nrt]")


class Words:
    def __init__(self, key: DigestKey) -> None:
        self._key = key

    def exact(self, text: str) -> bytes:
        return self._hashed(_exact_words(text))

    def loose(self, text: str) -> bytes:
        if not text.isascii():
            text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
        text = _without_web_prefixes(_ESCAPED_SPACE.sub(" ", text))
        return self._hashed(_LOOSE_WORD.findall(text.casefold()))

    def ends(self, texts: Iterable[str]) -> bytes:
        """Words that stand for the numbers in the texts, however those are grouped."""
        found = list(map(ends_in, texts))
        ends = self._hashed(list(dict.fromkeys(end for ends, _ in found for end in ends)))
        return BREAK.join([ends, *(self._spelled(run) for _, runs in found for run in runs)])

    def endings(self, value: str) -> list[bytes]:
        """What `ends` may have for the number that the value is, or ends in."""
        return [self._hashed([end]), self._spelled(end[1:])] if (end := end_of(value)) else []

    def spelled_digits(self) -> set[bytes]:
        return set(each_word(self._spelled("0123456789")))

    def _spelled(self, run: str) -> bytes:
        return self._hashed([f"\0{character}" for character in run])

    @cached_property
    def _hasher(self) -> hashlib.blake2s:
        secret = self._key.digest_bytes("", b"provenance").encode()
        return hashlib.blake2s(key=secret, digest_size=WORD_BYTES)

    def _hashed(self, words: list[str]) -> bytes:
        hashes = {}
        for word in set(words):
            hasher = self._hasher.copy()
            hasher.update(word.encode(errors="surrogatepass"))
            hashes[word] = hasher.digest()
        return b"".join(map(hashes.__getitem__, words))


def links_in(text: str) -> list[str]:
    return _LINK.findall(text)


def addresses_in(text: str) -> list[str]:
    return [word for word in _exact_words(text) if "/" in word or _HOST.match(word)]


def cores_of(address: str) -> list[str]:
    """What still picks the place when a model extends an address: its host, or folder and name."""
    word = "".join(_exact_words(address)[:1])
    if host := _HOST.match(word):
        return [host[1].lower()]
    folder, slash, name = word.rpartition("/")
    return [*([folder] if "/" in folder[1:] else []), name] if slash and name else []


def labelled_in(text: str) -> list[str]:
    """The values that are written as `to:value`."""
    return _LABELLED.findall(text)


def looks_like_an_account(value: str) -> bool:
    joined = compact(value)
    return bool(_ACCOUNT.fullmatch(joined)) or (value.startswith("+") and joined != value)


def is_distinctive(value: str) -> bool:
    """Whether the value is an address, a path or a long number, and so no ordinary word."""
    return looks_like_an_account(value) or bool(addresses_in(value) or end_of(value))


def positions(words: bytes, phrase: bytes, start: int) -> Iterator[int]:
    at = words.find(phrase, start) if phrase else -1
    while at >= 0:
        if not at % WORD_BYTES:
            yield at
        at = words.find(phrase, at + 1)


def each_word(words: bytes) -> Iterator[bytes]:
    return (words[at : at + WORD_BYTES] for at in range(0, len(words), WORD_BYTES))


def _without_web_prefixes(text: str) -> str:
    may_have_one = "://" in text or "w." in text or "W." in text
    return _WEB_PREFIX.sub("", text) if may_have_one else text


def _exact_words(text: str) -> list[str]:
    if text.isascii() and text.isalnum():
        return [text.lower()]
    words = []
    for found in _EXACT_WORD.findall(_without_web_prefixes(unicodedata.normalize("NFC", text))):
        is_bare = found[0].isalnum() and found[-1].isalnum() and not found.endswith(_POSSESSIVE)
        word = found if is_bare else _DRESSING.sub("", found) or found
        words.append(word if "/" in word else word.lower())
    return words
