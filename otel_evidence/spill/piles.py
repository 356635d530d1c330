"""Sorts records on disk into ranges of their keys, each of which fits in memory."""

import struct
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice
from operator import itemgetter
from sys import hash_info
from typing import Any, Generic, NamedTuple, TypeVar

from otel_evidence.spill.scratch import Scratch, pickled
from otel_evidence.spill.workers import in_parallel

Value = TypeVar("Value")

MOST_PILES = 2048
_HASH_PILES = 64
# Edges that share out what `hash` gives. A process and its copies have the same hashes.
BY_HASH = range(-(1 << hash_info.width - 1), 1 << hash_info.width - 1)[
    :: (1 << hash_info.width) // _HASH_PILES
][1:]
# A record weighs its bytes and this, since even a small one is several objects in memory.
_RECORD_WEIGHT = 48
_SAMPLES_PER_PILE = 16
_BOUNDS = struct.Struct("2Q")


class Effort(NamedTuple):
    """How the work is cut up. No verdict depends on it."""

    cores: int
    # An input of more spans than this goes to disk.
    spans_in_memory: int = 10_000
    # How many spans a worker is sent at a time, or how many bytes of text.
    batch_spans: int = 1000
    block_bytes: int = 2 << 20
    # How many items are judged at a time, unless they are all one group.
    bucket_items: int = 4000
    # A pile that is heavier is cut up before it is read.
    pile_weight: int = 4 << 20
    # How many ancestors of prompts a worker keeps in memory.
    ancestors: int = 20_000


class Written(NamedTuple):
    """One layer of the piles. It starts with a table of where each pile's records are."""

    start: int
    first_pile: int
    # The records and the weight that each pile has gained.
    counts: Sequence[int]
    weights: Sequence[int]


class Pile(Generic[Value]):
    """Its records come in the order in which they were added."""

    def __init__(self, file: Scratch, layers: Sequence[int], number: int) -> None:
        self._file, self._layers, self._number = file, layers, number

    def __iter__(self) -> Iterator[tuple[Any, Value]]:
        layers, number = iter(self._layers), self._number
        for start, first, count in zip(layers, layers, layers, strict=True):
            if first <= number < first + count:
                entry = start + 8 * (number - first)
                begin, end = _BOUNDS.unpack(self._file.read(entry, entry + _BOUNDS.size))
                if begin < end:
                    yield from self._file.load(start + begin, start + end)

    def values(self) -> list[Value]:
        return list(map(itemgetter(1), self))

    def in_order(self) -> list[tuple[Any, Value]]:
        return sorted(self, key=itemgetter(0))


class Piles(Generic[Value]):
    """Workers `write`, and the parent must `add` what they have written."""

    def __init__(self, edges: Sequence[Any], file: Scratch | None = None) -> None:
        self._edges = list(edges)
        self._file = file or Scratch()
        # Of each layer: its start, its first pile, and how many piles it has.
        self._layers = array("Q")
        self._counts = [0] * (len(edges) + 1)
        self._weights = [0] * (len(edges) + 1)

    def __len__(self) -> int:
        return sum(self._counts)

    def write(self, records: Iterable[tuple[Any, Value]]) -> Written | None:
        edges = self._edges
        piles: dict[int, list[tuple[Any, Value]]] = defaultdict(list)
        for record in records:
            piles[bisect_right(edges, record[0])].append(record)
        if not piles:
            return None
        numbers = range(min(piles), max(piles) + 1)
        blocks = [pickled(piles[number]) if number in piles else b"" for number in numbers]
        table = array("Q", accumulate(map(len, blocks), initial=8 * (len(blocks) + 1)))
        start, _ = self._file.append(b"".join([table.tobytes(), *blocks]))
        counts = [len(piles.get(number, ())) for number in numbers]
        weights = [len(block) + _RECORD_WEIGHT * n for block, n in zip(blocks, counts, strict=True)]
        return Written(start, numbers.start, counts, weights)

    def add(self, written: Written | None) -> None:
        if written:
            start, first, counts, weights = written
            self._layers.extend((start, first, len(counts)))
            for number, (count, weight) in enumerate(zip(counts, weights, strict=True), first):
                self._counts[number] += count
                self._weights[number] += weight

    def extend(self, records: Iterable[tuple[Any, Value]], effort: Effort) -> None:
        for written in _write_all(self, records, effort.bucket_items):
            self.add(written)

    def finish(self, effort: Effort) -> list[Pile[Value]]:
        """In the order of their keys. Equal keys share a pile, however many they are."""
        heavy = [n for n, weight in enumerate(self._weights) if weight > effort.pile_weight]
        cut: dict[int, Piles[Value]] = {}
        results = in_parallel(lambda number: self._cut(number, effort), heavy, effort.cores)
        for number, (edges, layers) in zip(heavy, results, strict=True):
            cut[number] = Piles(edges, self._file)
            for written in layers:
                cut[number].add(written)
        piles: list[Pile[Value]] = []
        for number, count in enumerate(self._counts):
            if smaller := cut.get(number):
                piles += smaller.finish(effort) if smaller.is_spread() else smaller.piles()
            elif count:
                piles.append(Pile(self._file, self._layers, number))
        return piles

    def piles(self) -> list[Pile[Value]]:
        """As they are, however heavy."""
        return [Pile(self._file, self._layers, n) for n, count in enumerate(self._counts) if count]

    def is_spread(self) -> bool:
        """If not, nearly all the records have one key, and another cut would gain nothing."""
        return max(self._counts) < 0.9 * len(self)

    def _cut(self, number: int, effort: Effort) -> tuple[list[Any], list[Written]]:
        pile = Pile[Value](self._file, self._layers, number)
        count, weight = self._counts[number], self._weights[number]
        wanted = min(3 * weight // effort.pile_weight, _HASH_PILES)
        step = max(count // (wanted * _SAMPLES_PER_PILE), 1)
        edges = edges_among([key for key, _ in islice(pile, 0, None, step)], wanted)
        at_once = max(count * effort.pile_weight // weight // 2, 1)
        return edges, list(_write_all(Piles[Value](edges, self._file), pile, at_once))


def _write_all(
    piles: Piles[Value], records: Iterable[tuple[Any, Value]], at_once: int
) -> Iterator[Written]:
    rest = iter(records)
    while written := piles.write(islice(rest, at_once)):
        yield written


def edges_among(sample: Iterable[Any], piles: int) -> list[Any]:
    """Edges that would share out these keys evenly."""
    keys = sorted(sample)
    piles = min(piles, len(keys), MOST_PILES)
    return sorted({keys[len(keys) * number // piles] for number in range(1, piles)})
