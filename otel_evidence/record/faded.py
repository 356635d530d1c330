"""What is left of forgotten words: enough to say that a value was not among them."""

import base64
import zlib
from collections.abc import Iterable

from otel_evidence.record.words import each_word

_BITS = 1 << 20


class Faded:
    """A Bloom filter. The fuller it is, the more values it may have held."""

    def __init__(self, saved: str = "") -> None:
        try:
            self._bits = bytearray(zlib.decompress(base64.b64decode(saved)) if saved else b"")
        except zlib.error:
            raise ValueError("damaged") from None
        self._saved = saved

    def __bool__(self) -> bool:
        return bool(self._bits)

    def add(self, words: Iterable[bytes]) -> None:
        for word in words:
            self._bits, self._saved = self._bits or bytearray(_BITS // 8), ""
            for bit in _bits_of(word):
                self._bits[bit >> 3] |= 1 << (bit & 7)

    def add_everything(self) -> None:
        self._bits, self._saved = bytearray(b"\xff" * (_BITS // 8)), ""

    def may_hold(self, phrase: bytes) -> bool:
        bits = (bit for word in each_word(phrase) for bit in _bits_of(word))
        return bool(self and phrase) and all(self._bits[b >> 3] >> (b & 7) & 1 for b in bits)

    def dump(self) -> str:
        if self and not self._saved:
            self._saved = base64.b64encode(zlib.compress(self._bits, 1)).decode()
        return self._saved


def _bits_of(word: bytes) -> tuple[int, int]:
    number = int.from_bytes(word)
    return number % _BITS, number // _BITS % _BITS
