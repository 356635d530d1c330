"""What one path holds: its type, its mode, and a digest of its content or its link's target."""

import hashlib
import os
import stat
import time
from collections.abc import Iterator
from typing import NamedTuple

# A file system's clock may tick this slowly, so a younger file can change and keep its stamp.
_TICK_NANOSECONDS = 2_000_000_000
_READING = os.O_RDONLY | sum(getattr(os, f, 0) for f in ("O_NONBLOCK", "O_NOFOLLOW", "O_BINARY"))


class Entry(NamedTuple):
    # The type and the permissions, as in `st_mode`.
    mode: int
    # None for a file that was not read, which only its stamp can vouch for.
    content: bytes | None = b""
    # It differs after any change, because nobody can set a file's `ctime` back.
    stamp: int | None = None

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)


def are_same(one: Entry | None, other: Entry | None) -> bool:
    if one is None or other is None:
        return one is other
    if one.content is None or other.content is None:
        return (one.mode, one.stamp) == (other.mode, other.stamp)
    return one[:2] == other[:2]


def digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (OSError, ValueError):
        return None


def entry_of(path: str, status: os.stat_result, known: Entry | None, *, reads: bool) -> Entry:
    """A file is read only if `reads`, and if its stamp does not show `known` to be current."""
    mode = status.st_mode
    stamp = hash((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    try:
        if stat.S_ISLNK(mode):
            return Entry(mode, os.fsencode(os.readlink(path)))
        if not stat.S_ISREG(mode):
            return Entry(mode, b"", status.st_ino)
        if known and known.stamp == stamp:
            return known
        if not reads:
            return Entry(mode, None, stamp)
        is_settled = time.time_ns() - status.st_ctime_ns > _TICK_NANOSECONDS
        content = hashlib.sha256()
        for chunk in _chunks(path):
            content.update(chunk)
        return Entry(mode, content.digest(), stamp if is_settled else None)
    except OSError:
        return Entry(mode, None, stamp)


def content_of(path: str) -> bytes | None:
    """None unless it is a plain file that can be read."""
    try:
        return b"".join(_chunks(path))
    except (OSError, ValueError):
        return None


def _chunks(path: str) -> Iterator[bytes]:
    descriptor = os.open(path, _READING)
    try:
        # A pipe or a device might never end.
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError("not a plain file")
        while chunk := os.read(descriptor, 1 << 16):
            yield chunk
    finally:
        os.close(descriptor)
