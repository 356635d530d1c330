"""Searches many strings of word hashes at once."""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate

from otel_evidence.record.words import BREAK, WORD_BYTES, positions

# Listing where each word stands costs about as much as this many scans.
_SCANS_BEFORE_LISTING = 256
_WORDS_PER_KEY = 3


class Pile:
    """The texts lie end to end, so that a search is one scan however many they are."""

    def __init__(self, texts: Iterable[bytes]) -> None:
        self._texts = list(texts)
        self._scans = 0
        self._listings: dict[int, dict[bytes, list[int]]] = {}

    def places(self, phrase: bytes) -> Iterator[tuple[int, int]]:
        """The index of each text that holds the phrase, in order, and where it first does."""
        start = 0
        while (
            phrase
            and self._texts
            and (at := next(self._positions(phrase, start), None)) is not None
        ):
            place = bisect.bisect_right(starts := self._joined[1], at) - 1
            yield place, at - starts[place]
            start = starts[place + 1]

    def offsets(self, phrase: bytes, place: int) -> Iterator[int]:
        """Each offset at which one text holds the phrase."""
        start, end = self._joined[1][place : place + 2]
        for at in self._positions(phrase, start):
            if at >= end:
                return
            yield at - start

    def has(self, phrase: bytes) -> bool:
        return bool(phrase) and next(self._positions(phrase, 0), None) is not None

    def first(self, phrase: bytes) -> tuple[int, int]:
        """Past the last text if none holds it."""
        return next(self.places(phrase), (len(self._texts), 0))

    def _positions(self, phrase: bytes, start: int) -> Iterator[int]:
        words = self._joined[0]
        self._scans += 1
        if self._scans <= _SCANS_BEFORE_LISTING:
            yield from positions(words, phrase, start)
            return
        width = min(len(phrase), _WORDS_PER_KEY * WORD_BYTES)
        listing, rarest, lead = self._listing(width), None, 0
        for at in range(0, len(phrase) - width + 1, WORD_BYTES):
            if not (listed := listing.get(phrase[at : at + width])):
                return
            if rarest is None or len(listed) < len(rarest):
                rarest, lead = listed, at
        rarest = rarest or []
        for number in range(bisect.bisect_left(rarest, start + lead), len(rarest)):
            if words.startswith(phrase, at := rarest[number] - lead):
                yield at

    @cached_property
    def _joined(self) -> tuple[bytes, list[int]]:
        starts = accumulate((len(text) + WORD_BYTES for text in self._texts), initial=0)
        return BREAK.join([*self._texts, b""]), list(starts)

    def _listing(self, width: int) -> dict[bytes, list[int]]:
        """Where each row of words of this many bytes stands."""
        if width not in self._listings:
            listing, words = defaultdict(list), self._joined[0]
            for at in range(0, len(words), WORD_BYTES):
                listing[words[at : at + width]].append(at)
            self._listings[width] = listing
        return self._listings[width]
