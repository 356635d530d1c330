"""Brings the items that share keys together, in buckets that each hold many whole groups.

Items are stored in chunks, as they come. Most groups lie within one chunk, and stay there. The
keys of all chunks are compared on disk, and only the groups that span several are moved.
"""

from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import compress
from typing import NamedTuple, TypeVar

from otel_evidence.spill.piles import BY_HASH, MOST_PILES, Effort, Pile, Piles, Written
from otel_evidence.spill.scratch import Scratch, Stretch
from otel_evidence.spill.workers import in_parallel
from otel_evidence.validate.intake import Item

Result = TypeVar("Result")
Bucket = Callable[[], list[Item]]

# Between processes, an item is named by its chunk's number and then its place in that.
_PLACE_BITS = 32
_ZEROS = 4096


class Links:
    """Which items of one chunk share keys. The first item of each group stands for it."""

    def __init__(self, items: Sequence[Item], keys_of: Callable[[Item], Iterable[Hashable]]):
        self.holders: dict[Hashable, int] = {}
        # Keys that join an item only to one that holds them, and not to others that seek them.
        self.sought: set[tuple[Hashable, int]] = set()
        self.firsts = firsts = list(range(len(items)))
        holder_of = self.holders.setdefault
        for place, item in enumerate(items):
            own = place
            for key in keys_of(item):
                if (other := holder_of(key, own)) != own:
                    while (above := firsts[other]) != other:
                        firsts[other] = other = firsts[above]
                    if other < own:
                        firsts[own] = own = other
                    else:
                        firsts[other] = own
        for place, above in enumerate(firsts):
            firsts[place] = firsts[above]


class Chunk(NamedTuple):
    number: int
    size: int
    stretch: Stretch
    keys: Written | None


class Grouping:
    """Workers `write` chunks, the parent must `add` each, and then it can `gather` the groups."""

    def __init__(self, effort: Effort) -> None:
        self._effort = effort
        self._file = Scratch()
        self._keys = Piles[int](BY_HASH)
        self._chunks: list[Chunk] = []
        # By a chunk's number, how many items came before it.
        self._before: dict[int, int] = {}
        self.size = 0
        self.buckets: list[Bucket] = []

    def write(self, number: int, items: list[Item], links: Links) -> Chunk:
        """Two keys with one hash only make a group larger, which changes no verdict."""
        firsts, base = links.firsts, number << _PLACE_BITS
        keys = [(hash(key), base + firsts[place]) for key, place in links.holders.items()]
        keys += {(hash(key), ~(base + firsts[place])) for key, place in links.sought}
        return Chunk(number, len(items), self._file.dump((items, firsts)), self._keys.write(keys))

    def add(self, chunk: Chunk) -> None:
        if chunk.size:
            self._keys.add(chunk.keys)
            self._chunks.append(chunk._replace(keys=None))
            self._before[chunk.number] = self.size
            self.size += chunk.size

    def gather(self, look_at: Callable[[list[Item]], Result]) -> Iterator[Result]:
        """Fills `buckets`, and has a worker look at each while it has that at hand."""
        effort, forest = self._effort, self._join()
        step = max(effort.bucket_items, self.size // MOST_PILES + 1)
        moved = Piles[Item](range(step, self.size, step))

        def sift(chunks: list[Chunk]) -> tuple[Written | None, Stretch | None, Result]:
            items: list[Item] = []
            roots: list[int | None] = []
            for chunk in chunks:
                more, firsts = self._file.load(*chunk.stretch)
                items += more
                roots += forest.roots(self._before[chunk.number], firsts)
            forest.unmap()
            stays = bytes([root is None for root in roots])
            leaving = [pair for pair in zip(roots, items, strict=True) if pair[0] is not None]
            mask = self._file.append(stays) if any(stays) else None
            return moved.write(leaving), mask, look_at(list(compress(items, stays)))

        batches = list(self._batches())
        sifted = in_parallel(sift, batches, effort.cores)
        for chunks, (written, mask, result) in zip(batches, sifted, strict=True):
            moved.add(written)
            if mask:
                self.buckets.append(partial(_staying, self._file, chunks, mask))
            yield result
        others: list[Bucket] = [pile.values for pile in moved.finish(effort)]
        self.buckets += others
        yield from in_parallel(lambda bucket: look_at(bucket()), others, effort.cores)

    def _join(self) -> "_Forest":
        def position(name: int) -> int:
            return self._before[name >> _PLACE_BITS] + name % (1 << _PLACE_BITS)

        def pairs_in(pile: Pile[int]) -> "array[int]":
            return array("Q", map(position, _sharing(list(pile))))

        forest, piles = _Forest(self.size), self._keys.finish(self._effort)
        for pairs in in_parallel(pairs_in, piles, self._effort.cores):
            for first, second in zip(pairs[::2], pairs[1::2], strict=True):
                forest.join(first, second)
        del self._keys
        forest.unmap()
        return forest

    def _batches(self) -> Iterator[list[Chunk]]:
        batch, size = [], 0
        for chunk in self._chunks:
            batch.append(chunk)
            size += chunk.size
            if size >= self._effort.bucket_items or chunk is self._chunks[-1]:
                yield batch
                batch, size = [], 0


class _Forest:
    """Groups that span chunks, as trees in a file. Each item has its parent plus one, or zero."""

    def __init__(self, size: int) -> None:
        self._file = Scratch()
        # It is written first, so that a full disk shows as an error.
        for _ in range(0, size + 1, _ZEROS):
            self._file.append(bytes(4 * _ZEROS))

    @cached_property
    def _parents(self) -> memoryview:
        return memoryview(self._file.mapped()).cast("I")

    def unmap(self) -> None:
        """Gives its memory back until it is next used."""
        self.__dict__.pop("_parents", None)

    def join(self, first: int, second: int) -> None:
        first, second = self._root(first), self._root(second)
        self._parents[first] = self._parents[second] = min(first, second) + 1

    def roots(self, before: int, places: Iterable[int]) -> list[int | None]:
        parents = self._parents
        return [self._root(before + p) if parents[before + p] else None for p in places]

    def _root(self, item: int) -> int:
        """Workers may shorten one path at once, since each writes only what is true."""
        parents = self._parents
        while (above := parents[item] - 1) not in (-1, item):
            parents[item], item = parents[above], above
        return item


def _sharing(keys: list[tuple[int, int]]) -> Iterator[int]:
    """Two by two, the items that have to be joined."""
    holders = {key: name for key, name in keys if name >= 0}
    if len(holders) < len(keys):
        for key, name in keys:
            if (holder := holders.get(key, name)) != name:
                yield holder
                yield name if name >= 0 else ~name


def _staying(file: Scratch, chunks: Iterable[Chunk], mask: Stretch) -> list[Item]:
    items = (item for chunk in chunks for item in file.load(*chunk.stretch)[0])
    return list(compress(items, file.read(*mask)))
