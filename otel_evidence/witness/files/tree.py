"""What the watched folders hold now, kept current from notices, or else by scanning."""

import os
import unicodedata
from collections.abc import Callable, Iterator

from otel_evidence.witness.files.entries import Entry, are_same, entry_of, is_within, status_of
from otel_evidence.witness.files.inotify import Notices

# The first scan reads this much. Any other file is known by its stamp until it is needed.
FIRST_SCAN_BYTES = 256 << 20
FIRST_SCAN_FILE_BYTES = 4 << 20

# What each changed path held before.
Changes = dict[str, Entry | None]


class Tree:
    def __init__(self, is_skipped: Callable[[str], bool]) -> None:
        self.roots: list[str] = []
        # The folders that cannot be listed, or whose files cannot be looked at.
        self.unreadable: set[str] = set()
        self.notices = Notices()
        self._is_skipped = is_skipped
        self._entries: dict[str, Entry] = {}
        self._children: dict[str, set[str]] = {}
        self._budget = FIRST_SCAN_BYTES

    def add(self, root: str) -> None:
        if not self.covers(root):
            self.roots = [*(each for each in self.roots if not is_within(each, root)), root]
            self._update(root, None)

    def covers(self, path: str) -> bool:
        return any(is_within(path, root) for root in self.roots)

    def get(self, path: str) -> Entry | None:
        return self._entries.get(path)

    def below(self, path: str) -> Iterator[str]:
        waiting = [path]
        while waiting:
            children = self._children.get(waiting.pop(), ())
            yield from children
            waiting += children

    def look(self, path: str) -> Entry | None:
        """What any path holds, watched or not, with its content read."""
        known = self._entries.get(path)
        if known and known.content is not None:
            return known
        if (status := status_of(path)) is None:
            return None
        entry = entry_of(path, status, None, reads=True)
        if known and are_same(known, entry_of(path, status, None, reads=False)):
            self._entries[path] = entry
        return entry

    def real_path(self, path: str) -> str:
        """Follows links, and finds a name that is stored in another Unicode form."""
        if "\0" in path:
            return path
        if path in self._children:
            return path
        folder, name = os.path.split(path)
        if folder == path:
            return path
        folder = self.real_path(folder)
        path = os.path.join(folder, name)
        if not (name.isascii() or path in self._entries):
            wanted = unicodedata.normalize("NFC", path)
            siblings = self._children.get(folder, ())
            path = next((p for p in siblings if unicodedata.normalize("NFC", p) == wanted), path)
        return os.path.realpath(path) if os.path.islink(path) else path

    def refresh(self, *, scans: bool = False) -> Changes:
        changes: Changes = {}
        named = self.notices.take()
        for root in self.roots:
            # No folder that we follow would tell of a change to a root itself.
            status, known = status_of(root), self._entries.get(root)
            now = status and (status.st_mode, status.st_ino)
            if scans or named is None or now != (known and (known.mode, known.stamp)):
                self._update(root, changes)
        # In order, so that a folder is known before what is in it.
        for path in sorted({*(named or ()), *self.unreadable}):
            if os.path.dirname(path) in self._children or path in self.roots:
                self._update(path, changes)
        return changes

    def _update(self, top: str, changes: Changes | None) -> None:
        """Reads a path and all below it. In the first scan there are no `changes`."""
        waiting = [top]
        while waiting:
            path = waiting.pop()
            if self._is_skipped(path):
                continue
            old, new = self._entries.get(path), None
            siblings = self._children.get(os.path.dirname(path), set())
            if status := status_of(path):
                reads = changes is not None or self._can_afford(status.st_size)
                new = self._entries[path] = entry_of(path, status, old, reads=reads)
                siblings.add(path)
            elif old:
                del self._entries[path]
                siblings.discard(path)
            if changes is not None and not are_same(old, new):
                changes.setdefault(path, old)
            self.unreadable.discard(path)
            if new and new.is_folder:
                waiting += self._list(path) | self._children.setdefault(path, set())
            elif path in self._children:
                self._forget_below(path, {} if changes is None else changes)

    def _list(self, folder: str) -> set[str]:
        self.notices.follow(folder)  # First, so that nothing falls between the two.
        try:
            # The dot needs the right to enter the folder, as looking at its files does.
            return {os.path.join(folder, name) for name in os.listdir(os.path.join(folder, "."))}
        except (FileNotFoundError, NotADirectoryError):
            return set()
        except OSError:
            self.unreadable.add(folder)
            return set()

    def _forget_below(self, folder: str, changes: Changes) -> None:
        for path in list(self.below(folder)):
            changes.setdefault(path, self._entries.pop(path))
            self._children.pop(path, None)
            self.unreadable.discard(path)
        del self._children[folder]

    def _can_afford(self, size: int) -> bool:
        if size > min(FIRST_SCAN_FILE_BYTES, self._budget):
            return False
        self._budget -= size
        return True
