"""A dictionary on disk, which is written once and which workers can read."""

import pickle
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import accumulate, groupby, islice
from typing import Any, TypeVar

from otel_evidence.spill.piles import Effort, Pile, Piles
from otel_evidence.spill.scratch import Scratch, pickled
from otel_evidence.spill.workers import in_parallel

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

# Memory holds three numbers for each block, and a look-up reads one block.
_BLOCK_KEYS = 32
_CACHED_BLOCKS = 128
# The blocks of a part of an index: the least hash in each, their starts, and their ends.
Blocks = tuple["array[int]", "array[int]", "array[int]"]


def by_hash(pairs: Iterable[tuple[Key, Value]]) -> Iterator[tuple[int, tuple[Key, Value]]]:
    """Records for piles whose edges are `BY_HASH`."""
    return ((hash(pair[0]), pair) for pair in pairs)


def gathered(pile: Pile[tuple[Key, Value]]) -> dict[Key, list[Value]]:
    values = defaultdict(list)
    for _, (key, value) in pile:
        values[key].append(value)
    return values


class Index(Mapping[Key, Value]):
    """Workers `write` ranges of hashes, and the parent must `add` those in their order."""

    def __init__(self) -> None:
        self._file = file = Scratch()
        self._blocks: Blocks = array("q"), array("q"), array("q")
        self._load: Callable[[int, int], dict[Key, bytes]] = lru_cache(_CACHED_BLOCKS)(file.load)

    def write(self, entries: Mapping[Key, Value]) -> Blocks:
        hashes, blocks = array("q"), []
        alike = (list(keys) for _, keys in groupby(sorted(entries, key=hash), key=hash))
        while keys := [key for each in islice(alike, _BLOCK_KEYS) for key in each]:
            hashes.append(hash(keys[0]))
            blocks.append(pickled({key: pickled(entries[key]) for key in keys}))
        start, _ = self._file.append(b"".join(blocks))
        bounds = array("q", accumulate(map(len, blocks), initial=start))
        return hashes, bounds[:-1], bounds[1:]

    def add(self, blocks: Blocks) -> None:
        for own, more in zip(self._blocks, blocks, strict=True):
            own.extend(more)

    def __contains__(self, key: object) -> bool:
        return key in self._block_of(key)

    def __getitem__(self, key: Key) -> Value:
        value: Value = pickle.loads(self._block_of(key)[key])
        return value

    def __iter__(self) -> Iterator[Key]:
        for stretch in zip(*self._blocks[1:], strict=True):
            yield from self._load(*stretch)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return bool(self._blocks[0])

    def _block_of(self, key: object) -> dict[Key, bytes]:
        hashes, starts, ends = self._blocks
        place = bisect_right(hashes, hash(key)) - 1
        return self._load(starts[place], ends[place]) if place >= 0 else {}


def index_of(
    piles: Piles[tuple[Key, Any]], effort: Effort, combine: Callable[[list[Any]], Value | None]
) -> Index[Key, Value]:
    """Each key has what `combine` makes of its values, unless that is None."""
    index = Index[Key, Value]()

    def write(pile: Pile[tuple[Key, Any]]) -> Blocks:
        combined = ((key, combine(values)) for key, values in gathered(pile).items())
        return index.write({key: value for key, value in combined if value is not None})

    for blocks in in_parallel(write, piles.finish(effort), effort.cores):
        index.add(blocks)
    return index
