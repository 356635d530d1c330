"""A table that is cheap to save and load again and again while it grows.

Saving packs its older rows into compressed boxes. A box passes through later saves as it is, and is
opened only if a lookup reaches it.
"""

import base64
import json
import zlib
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, TypeVar

import zstandard

Row = TypeVar("Row")


# Larger boxes compress better, so this many of one size are merged, up to twice.
_MERGED = 4


@dataclass(slots=True)
class _Box(Generic[Row]):
    # How many of its rows are left, from the end.
    count: int
    checksum: int
    text: str
    rows: dict[str, Row] | None = None


def _as_json(rows: object) -> bytes:
    return json.dumps(rows, separators=(",", ":")).encode()


class Shelf(Generic[Row]):
    """Rows by name, the oldest first. A later row hides an earlier one of its name."""

    def __init__(
        self,
        rows_per_box: int,
        encode: Callable[[dict[str, Row]], bytes] = _as_json,
        decode: Callable[[bytes], dict[str, Row]] = json.loads,
    ) -> None:
        # The rows that are in no box yet.
        self.recent: dict[str, Row] = {}
        self._rows_per_box = rows_per_box
        self._encode, self._decode = encode, decode
        self._boxes: deque[_Box[Row]] = deque()
        self._boxed = 0
        # The rows of all boxes, once a lookup has needed them.
        self._unpacked: dict[str, Row] | None = None

    def __len__(self) -> int:
        return self._boxed + len(self.recent)

    def get(self, name: str) -> Row | None:
        if name in self.recent or not self._boxes:
            return self.recent.get(name)
        if self._unpacked is None and name in (newest := self._open(self._boxes[-1])):
            return newest[name]
        return self._unpack().get(name)

    def put(self, name: str, row: Row) -> None:
        self.recent.pop(name, None)
        self.recent[name] = row

    def rows(self) -> dict[str, Row]:
        return self._unpack() | self.recent

    def pop_oldest(self) -> tuple[str, Row]:
        rows = self.recent
        if self._boxes:
            rows = self._open(box := self._boxes[0])
            box.count, self._boxed = box.count - 1, self._boxed - 1
            if not box.count:
                self._boxes.popleft()
        name = next(iter(rows))
        row = rows.pop(name)
        if self._unpacked and not any(name in self._open(box) for box in self._boxes):
            self._unpacked.pop(name, None)
        return name, row

    def pack(self) -> list[list[Any]]:
        """The boxes, to save beside what is left in `recent`."""
        while len(self.recent) >= self._rows_per_box:
            oldest = list(islice(self.recent, self._rows_per_box))
            rows = {name: self.recent.pop(name) for name in oldest}
            for size in (self._rows_per_box, self._rows_per_box * _MERGED):
                last = list(islice(reversed(self._boxes), _MERGED - 1))
                if sum(size / _MERGED < box.count <= size for box in last) < _MERGED - 1:
                    break
                for box in last:
                    rows = self._open(box) | rows
                    self._boxed -= self._boxes.pop().count
            text = base64.b64encode(zstandard.compress(self._encode(rows)))
            self._add(_Box(len(rows), zlib.crc32(text), text.decode(), rows))
        return [[box.count, box.checksum, box.text] for box in self._boxes]

    def restore(self, packed: list[list[Any]]) -> None:
        for count, checksum, text in packed:
            if zlib.crc32(str(text).encode()) != checksum:
                raise ValueError("a box has changed")
            self._add(_Box(count, checksum, text))

    def _add(self, box: _Box[Row]) -> None:
        self._boxes.append(box)
        self._boxed += box.count
        if self._unpacked is not None:
            self._unpacked |= self._open(box)

    def _unpack(self) -> dict[str, Row]:
        if self._unpacked is None:
            self._unpacked = {name: r for box in self._boxes for name, r in self._open(box).items()}
        return self._unpacked

    def _open(self, box: _Box[Row]) -> dict[str, Row]:
        if box.rows is None:
            rows = self._decode(zstandard.decompress(base64.b64decode(box.text)))
            box.rows = dict(islice(rows.items(), len(rows) - box.count, None))
        return box.rows
