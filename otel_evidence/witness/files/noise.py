"""The paths whose changes are a server's own housekeeping."""

import os
import re
from collections.abc import Iterable, Sequence

from otel_evidence.contract.errors import ConfigError
from otel_evidence.witness.files.entries import Entry

GIT = "{git}/"
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class Noise:
    """Any change to an `ignored` path is noise. An `added` one may only come into being."""

    def __init__(self, ignored: Sequence[str], added: Sequence[str]) -> None:
        self._ignored, self._added = ignored, added
        self.listed = ", ".join([*ignored, *(f"new {pattern}" for pattern in added)])
        for pattern in (*ignored, *added):
            if pattern.startswith(("/", "./", "../")) or not pattern.strip("*/"):
                raise ConfigError(
                    f"{pattern!r}: name a part of a watched folder, as in 'build' or '**/*.swp'"
                )
        self.place((), ())

    def place(self, folders: Sequence[str], git_folders: Sequence[str]) -> None:
        self._is_ignored = _compiled(self._ignored, folders, git_folders, "(?:/.*)?").fullmatch
        self._may_be_added = _compiled(self._added, folders, git_folders, "").fullmatch

    def ignores(self, path: str) -> bool:
        return bool(self._ignored and self._is_ignored(path.replace(os.sep, "/")))

    def excuses(self, path: str, old: Entry | None, new: Entry | None) -> bool:
        # Git touches an object that it would have added, and an unread file has only its stamp.
        is_added = new and (old is None or (old.content is None and old.mode == new.mode))
        return self.ignores(path) or bool(
            is_added and self._may_be_added(path.replace(os.sep, "/"))
        )


def _compiled(
    patterns: Iterable[str], folders: Sequence[str], git_folders: Sequence[str], end: str
) -> re.Pattern[str]:
    choices = []
    for pattern in patterns:
        parts = re.split(r"(\*\*/?|[*?])", pattern.removeprefix(GIT).rstrip("/"))
        below = "".join(_WILDCARDS.get(part) or re.escape(part) for part in parts)
        for base in git_folders if pattern.startswith(GIT) else folders:
            choices.append(re.escape(base.replace(os.sep, "/").rstrip("/")) + f"/{below}{end}")
    return re.compile("|".join(choices) or "(?!)", re.DOTALL)
