"""Temporary files. They have no name, so nobody else opens one, and none outlasts the command."""

import contextlib
import mmap
import os
import pickle
import sys
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, Generic, TypeVar

from otel_evidence.contract.errors import EvidenceError

Value = TypeVar("Value")
# Where some bytes begin and end.
Stretch = tuple[int, int]

_KEPT_IN_MEMORY = 1 << 20

if sys.platform == "win32":  # There, one process does all the work.

    def _alone(descriptor: int) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def _read_at(descriptor: int, size: int, start: int) -> bytes:
        os.lseek(descriptor, start, os.SEEK_SET)
        return os.read(descriptor, size)

else:
    import fcntl

    _read_at = os.pread

    @contextlib.contextmanager
    def _alone(descriptor: int) -> Iterator[None]:
        fcntl.lockf(descriptor, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.lockf(descriptor, fcntl.LOCK_UN)


def pickled(value: object) -> bytes:
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def no_room(cause: str | None) -> EvidenceError:
    folder = os.environ.get("TMPDIR") or tempfile.tempdir or "the temporary folder"
    return EvidenceError(
        f"a large input needs temporary files, and {folder} cannot hold them: {cause}; "
        "free some room there, or set TMPDIR"
    )


class Scratch:
    """Any worker that starts after it was made can add to it, and read it."""

    def __init__(self) -> None:
        # `tempfile` would pass over a folder that it cannot use, and fill another disk.
        folder = os.environ.get("TMPDIR") or None
        try:
            self._file = tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115
        except OSError as error:
            raise no_room(error.strerror) from None
        weakref.finalize(self, self._file.close)

    def append(self, data: bytes) -> Stretch:
        try:
            with _alone(self._file.fileno()):
                start, rest = self._file.seek(0, os.SEEK_END), memoryview(data)
                while rest:
                    rest = rest[self._file.write(rest) :]
        except OSError as error:
            raise no_room(error.strerror) from None
        return start, start + len(data)

    def read(self, start: int, end: int) -> bytes:
        try:
            return _read_at(self._file.fileno(), end - start, start)
        except OSError as error:
            raise no_room(error.strerror) from None

    def dump(self, value: object) -> Stretch:
        return self.append(pickled(value))

    def load(self, start: int, end: int) -> Any:
        return pickle.loads(self.read(start, end))

    def mapped(self) -> mmap.mmap:
        return mmap.mmap(self._file.fileno(), 0)


class Shelf(Generic[Value]):
    """A list for one process to add to and go through. It moves to disk once it is large."""

    def __init__(self) -> None:
        self._file: Scratch | None = None
        self._on_disk: list[Stretch] = []
        self._in_memory: list[bytes] = []
        self._size = 0

    def extend(self, values: Sequence[Value]) -> None:
        if not values:
            return
        self._in_memory.append(data := pickled(values))
        self._size += len(data)
        if self._size > _KEPT_IN_MEMORY:
            self._file = self._file or Scratch()
            self._on_disk.append(self._file.dump(self._in_memory))
            self._in_memory, self._size = [], 0

    def __iter__(self) -> Iterator[Value]:
        on_disk = (self._file.load(*stretch) for stretch in self._on_disk if self._file)
        for data in chain(chain.from_iterable(on_disk), self._in_memory):
            yield from pickle.loads(data)
