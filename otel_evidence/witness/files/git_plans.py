"""What a repository must hold after each of git's operations."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterable

from otel_evidence.witness.files.entries import Entry, content_of
from otel_evidence.witness.files.identities import Identities
from otel_evidence.witness.files.plans import (
    Plan,
    Request,
    Test,
    UnforeseeableError,
    impossible,
    is_absent,
    same_as,
)
from otel_evidence.witness.files.repository import (
    SYMBOLIC,
    Listing,
    Repository,
    index_meaning,
    meaning,
)

_MERGE_FILES = ("MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "AUTO_MERGE")
_SUBMODULE = "160000"


def add(repository: Repository, request: Request) -> Plan:
    files = request.get("files")
    if not (isinstance(files, list) and files and all(type(each) is str for each in files)):
        return impossible(repository.index_path)
    with repository.scratch() as git:
        before, hidden = git.staged(), git.hidden()
        listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *files)
        paths = {path.rstrip("/") for path in git.items(*listing, may_fail=True)}
        if not paths and not all(os.path.isdir(os.path.join(repository.root, f)) for f in files):
            return impossible(repository.index_path)
        # Removals go first, since a file may have taken a folder's place.
        there = {path: os.path.lexists(os.path.join(repository.root, path)) for path in paths}
        after = git.stage(sorted(paths, key=there.__getitem__))
        git.refuse_filtered(path for path in after if after[path] != before.get(path))
        # Git stages the other files, and then fails, if one that is named is ignored.
        ignored = git.items("check-ignore", "-z", "--stdin", given=files, may_fail=True)
    return Plan({repository.index_path: same_as(index_meaning(after, hidden))}, bool(ignored))


def reset(repository: Repository, request: Request) -> Plan:
    with repository.scratch() as git:
        listing, hidden = git.tree(repository.commit), git.hidden()
    allowed = (index_meaning(listing, hidden), index_meaning(listing, ()))
    return Plan({repository.index_path: lambda entry: entry in allowed})


def commit(repository: Repository, request: Request) -> Plan:
    head, message = repository.head, request.get("message")
    is_on_a_branch = head.startswith(SYMBOLIC)
    ref = repository.path_of(head[len(SYMBOLIC) :]) if is_on_a_branch else repository.head_path
    if type(message) is not str:
        return impossible(ref)
    merged = content_of(os.path.join(repository.folder, "MERGE_HEAD")) or b""
    if merged and os.path.lexists(os.path.join(repository.folder, "MERGE_AUTOSTASH")):
        raise UnforeseeableError("the commit ends a merge that has a stash to apply")
    parents = [*filter(None, [repository.commit]), *os.fsdecode(merged).split()]
    with repository.scratch() as git:
        staged = git.staged()
    wanted = os.fsdecode(message.encode(errors="replace")).strip()
    identities = Identities(repository)
    headers: dict[str, list[str]] = defaultdict(list)

    def is_the_commit(entry: Entry | None) -> bool:
        name = os.fsdecode(entry.content or b"") if entry else ""
        if not name.isalnum():
            return False
        with repository.scratch() as git:
            header, _, text = git.run("cat-file", "commit", name, may_fail=True).partition("\n\n")
            headers.clear()
            for key, _, value in (line.partition(" ") for line in header.split("\n")):
                headers[key].append(value)
            found = headers["parent"], text.strip()
            return bool(header) and found == (parents, wanted) and git.tree(name) == staged

    def doubt() -> str | None:
        """No more than a doubt, since a server may have settings that the witness cannot see."""
        for role in ("author", "committer"):
            if not all(identities.allow(role, line) for line in headers[role]):
                return f"the commit's {role} is not the one in git's settings"
        return None

    ended = [os.path.join(repository.folder, name) for name in _MERGE_FILES] if merged else []
    return Plan({ref: is_the_commit} | dict.fromkeys(ended, is_absent), doubt=doubt)


def branch(repository: Repository, request: Request) -> Plan:
    ref, base = f"refs/heads/{request.get('name')}", request.get("base")
    with repository.scratch() as git:
        start = git.commit_named(_as_branch(repository, str(base))) if base else repository.commit
    if start is None or repository.refs.get(ref, start) != start:
        return impossible(repository.path_of(ref))
    return Plan({repository.path_of(ref): same_as(meaning(start))})


def checkout(repository: Repository, request: Request) -> Plan:
    name = _as_branch(repository, str(request.get("name")))
    with repository.scratch() as git:
        if (destination := git.commit_named(name)) is None:
            return impossible(repository.head_path)
        old, new = git.tree(repository.commit), git.tree(destination)
        staged, hidden = git.staged(), git.hidden()
        # What is the same in both commits, or already staged, is carried over untouched.
        paths = {
            p for p in old.keys() | new.keys() if new.get(p) not in (old.get(p), staged.get(p))
        }
        git.refuse_filtered(paths)
    written = {path: new[path] for path in paths if path in new}
    index = {path: held for path, held in staged.items() if path not in paths} | written
    head = SYMBOLIC + name if name != request.get("name") else destination
    tests = _work_tree(repository, paths, written)
    tests[repository.head_path] = same_as(meaning(repository.head if name == "HEAD" else head))
    tests[repository.index_path] = same_as(index_meaning(index, hidden))
    return Plan(tests)


def _work_tree(repository: Repository, paths: Iterable[str], written: Listing) -> dict[str, Test]:
    files = {path: held for path, held in written.items() if not held.startswith(_SUBMODULE)}

    @functools.cache
    def found() -> Listing:
        with repository.scratch() as git:
            git.hold_only(files)
            return git.stage(files)

    def holds_its_blob(path: str) -> Test:
        return lambda entry: found().get(path) == files[path]

    tests: dict[str, Test] = {}
    for path in paths:
        # Git makes and removes folders as its files need them.
        while path and path not in tests:
            tests[path] = holds_its_blob(path) if path in files else _is_no_file
            path = path.rpartition("/")[0]
    return {os.path.join(repository.root, *path.split("/")): test for path, test in tests.items()}


def _is_no_file(entry: Entry | None) -> bool:
    return entry is None or entry.is_folder


def _as_branch(repository: Repository, name: str) -> str:
    """A branch goes before a tag of the same name."""
    return ref if (ref := f"refs/heads/{name}") in repository.refs else name
