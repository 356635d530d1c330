"""Linux's notices of which names in a folder may have changed."""

import ctypes
import errno
import os
import struct
import sys

# Modified, attributes, closed after writing, moved from, moved to, created, deleted.
_CHANGES = 0x2 | 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200
_FOLDERS_ONLY, _NO_FOLLOW = 0x1000000, 0x2000000
_UNMOUNTED, _OVERFLOWED, _FORGOTTEN = 0x2000, 0x4000, 0x8000
_HEADER = struct.Struct("iIII")
_READ_BYTES, _LONGEST_NOTICE = 1 << 16, 1 << 13


class Notices:
    """Where there are none, or too many folders for the system's limit, it asks for scans."""

    def __init__(self) -> None:
        self._folders: dict[int, str] = {}
        self._descriptor = -1
        if sys.platform == "linux":
            self._libc = ctypes.CDLL(None, use_errno=True)
            self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    @property
    def are_available(self) -> bool:
        return self._descriptor >= 0

    def follow(self, folder: str) -> None:
        if not self.are_available:
            return
        mask = _CHANGES | _FOLDERS_ONLY | _NO_FOLLOW
        number = self._libc.inotify_add_watch(self._descriptor, os.fsencode(folder), mask)
        if number >= 0:
            self._folders[number] = folder
        elif ctypes.get_errno() not in (errno.ENOENT, errno.ENOTDIR, errno.EACCES):
            self.close()

    def take(self) -> set[str] | None:
        """The paths named since the last time, or None if anything may have changed."""
        if not self.are_available:
            return None
        named, is_whole, has_more = set(), True, True
        while has_more:
            data, offset = self._read(), 0
            # A read takes every notice that fits.
            has_more = len(data) > _READ_BYTES - _LONGEST_NOTICE
            while offset < len(data):
                number, mask, _, length = _HEADER.unpack_from(data, offset)
                offset += _HEADER.size + length
                if mask & (_OVERFLOWED | _UNMOUNTED):
                    is_whole = False
                elif mask & _FORGOTTEN:
                    self._folders.pop(number, None)
                elif length and (folder := self._folders.get(number)):
                    named.add((folder, data[offset - length : offset].rstrip(b"\0")))
        paths = {os.path.join(folder, os.fsdecode(name)) for folder, name in named}
        return paths if is_whole else None

    def close(self) -> None:
        if self.are_available:
            os.close(self._descriptor)
            self._descriptor = -1

    def _read(self) -> bytes:
        try:
            return os.read(self._descriptor, _READ_BYTES)
        except BlockingIOError:
            return b""
