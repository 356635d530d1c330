"""What each path must hold after a call, from its arguments and the files as they were."""

import os
import stat
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from otel_evidence.witness.files.edits import edited
from otel_evidence.witness.files.entries import Entry, are_same, content_of, digest
from otel_evidence.witness.files.tree import Tree

# A call's arguments, under an operation's own names. Its paths are real ones.
Request = Mapping[str, Any]
Test = Callable[[Entry | None], bool]

_SPECIAL = stat.S_ISUID | stat.S_ISGID | stat.S_ISVTX


@dataclass
class Plan:
    tests: dict[str, Test] = field(default_factory=dict)
    # Whether an honest server may do all this and still report a failure.
    may_fail: bool = False
    # Why a call that passes the tests may still not have done as asked, if there is a reason.
    doubt: Callable[[], str | None] = lambda: None


class UnforeseeableError(Exception):
    """The witness cannot work out what the call must do. The message holds no content."""


def is_absent(entry: Entry | None) -> bool:
    return entry is None


def is_folder(entry: Entry | None) -> bool:
    return entry is not None and entry.is_folder


def same_as(old: Entry | None) -> Test:
    return lambda new: are_same(old, new)


def impossible(*paths: str) -> Plan:
    """For a call that can only fail."""
    return Plan(dict.fromkeys(paths, lambda entry: False))


def write(tree: Tree, request: Request) -> Plan:
    path, content = request["path"], request.get("content")
    return _holding(tree, path, _encoded(content)) if type(content) is str else impossible(path)


def append(tree: Tree, request: Request) -> Plan:
    path, content = request["path"], request.get("content")
    if type(content) is not str:
        return impossible(path)
    return _holding(tree, path, (content_of(path) or b"") + _encoded(content))


def edit(tree: Tree, request: Request) -> Plan:
    path, edits = request["path"], request.get("edits")
    if (content := content_of(path)) is None or edits is None:
        return impossible(path)
    text = _with_unix_lines(content.decode(errors="replace"))
    for old, new in edits:
        if (result := edited(text, _with_unix_lines(old), _with_unix_lines(new))) is None:
            return impossible(path)
        text = result
    return _holding(tree, path, _encoded(text))


def make_folder(tree: Tree, request: Request) -> Plan:
    path = request["path"]
    if is_folder(old := tree.look(path)):
        return Plan({path: same_as(old)})
    return Plan({path: _new_folder(tree, path)} | _missing_parents(tree, path))


def copy(tree: Tree, request: Request) -> Plan:
    source, destination = request["source"], request["destination"]
    if tree.look(source) is None:
        return impossible(destination)
    tests = _missing_parents(tree, destination)
    for path in (source, *tree.below(source)):
        tests[destination + path.removeprefix(source)] = same_as(tree.look(path))
    return Plan(tests)


def move(tree: Tree, request: Request) -> Plan:
    source, destination = request["source"], request["destination"]
    # A move that replaces a file destroys what nobody named.
    if tree.look(destination) is not None:
        return impossible(source, destination)
    return Plan(copy(tree, request).tests | remove(tree, {"path": source}).tests)


def remove(tree: Tree, request: Request) -> Plan:
    return Plan(dict.fromkeys((request["path"], *tree.below(request["path"])), is_absent))


def _holding(tree: Tree, path: str, content: bytes) -> Plan:
    old, wanted = tree.look(path), digest(content)
    barred = 0 if old else _SPECIAL | 0o111 | _barred_from_others(tree, path)

    def test(new: Entry | None) -> bool:
        if not (new and new.is_file and new.content == wanted):
            return False
        return new.mode in (old.mode, old.mode & ~_SPECIAL) if old else not new.mode & barred

    return Plan({path: test} | _missing_parents(tree, path))


def _missing_parents(tree: Tree, path: str) -> dict[str, Test]:
    tests = {}
    while (folder := os.path.dirname(path)) != path and tree.look(folder) is None:
        tests[path := folder] = _new_folder(tree, folder)
    return tests


def _new_folder(tree: Tree, path: str) -> Test:
    barred = _barred_from_others(tree, path)
    return lambda new: new is not None and new.is_folder and not new.mode & barred


def _barred_from_others(tree: Tree, path: str) -> int:
    """The server's umask is unknown, but what is new must not open a folder to everyone."""
    while (folder := os.path.dirname(path)) != path:
        if entry := tree.look(path := folder):
            return stat.S_IWOTH & ~entry.mode
    return 0


def _with_unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n")


def _encoded(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:  # Node writes half of a surrogate pair as U+FFFD.
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
