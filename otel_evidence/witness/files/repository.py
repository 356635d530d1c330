"""Reads a git repository by meaning, and never lets git load its hooks or its configuration.

Git runs in a scratch repository that borrows the objects, and is handed copies of the rest.
"""

import os
import stat
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from otel_evidence.witness.files.entries import Entry, content_of, digest, is_within, status_of
from otel_evidence.witness.files.plans import UnforeseeableError
from otel_evidence.witness.files.tree import Changes, Tree

SYMBOLIC = "ref: "
_SECONDS = 60
# These say how a file is staged, and none of them names a command.
_HARMLESS_SETTINGS = (
    r"^(core\.(autocrlf|eol|filemode|symlinks|ignorecase|precomposeunicode|excludesfile"
    r"|attributesfile)|extensions\.objectformat)$"
)

# For each path in an index or a tree, its `MODE OBJECT STAGE`. A conflict has several.
Listing = dict[str, str]


class Repository:
    def __init__(self, root: str) -> None:
        self.root = root
        self.folder = _pointed_to(root, ".git", "gitdir: ") or os.path.join(root, ".git")
        # A linked work tree has its own HEAD and index, and shares the rest.
        self.common = _pointed_to(self.folder, "commondir", "") or self.folder
        self.head_path = os.path.join(self.folder, "HEAD")
        self.index_path = os.path.join(self.folder, "index")
        self._refs_path = os.path.join(self.common, "refs")
        self._packed_path = os.path.join(self.common, "packed-refs")
        self.refs: dict[str, str] = {}
        self.head = ""
        # What HEAD, the index and each ref mean, under the path that each has as a plain file.
        self.entries: dict[str, Entry] = {}

    @property
    def commit(self) -> str | None:
        """None on a branch that has no commit yet."""
        is_on_a_branch = self.head.startswith(SYMBOLIC)
        return self.refs.get(self.head.removeprefix(SYMBOLIC)) if is_on_a_branch else self.head

    def path_of(self, ref: str) -> str:
        return os.path.join(self.common, *ref.split("/"))

    def interprets(self, path: str) -> bool:
        if is_within(path, self._refs_path):
            return not path.endswith(".lock")
        return path in (self.head_path, self.index_path, self._packed_path)

    def refresh(self, tree: Tree, *, reads_index: bool) -> Changes:
        self.head, self.refs = _text_of(self.head_path), dict(self._read_refs(tree))
        old = self.entries
        self.entries = {self.path_of(ref): meaning(value) for ref, value in self.refs.items()}
        self.entries[self.head_path] = meaning(self.head)
        self.entries[self.index_path] = self._read_index() if reads_index else old[self.index_path]
        paths = old.keys() | self.entries.keys()
        return {path: old.get(path) for path in paths if old.get(path) != self.entries.get(path)}

    @contextmanager
    def scratch(self) -> Iterator["Scratch"]:
        with tempfile.TemporaryDirectory(prefix="otel-evidence-git-") as name:
            folder = Path(name)
            for inner in ("refs", "info"):
                (folder / inner).mkdir()
            listed = sorted(item for item in self.refs.items() if SYMBOLIC not in item[1])
            packed = "".join(f"{value} {ref}\n" for ref, value in listed)
            (folder / "packed-refs").write_bytes(os.fsencode(packed))
            (folder / "HEAD").write_bytes(os.fsencode(self.head + "\n"))
            for inner in ("info/exclude", "info/attributes", "shallow"):
                _copy(os.path.join(self.common, inner), folder / inner)
            _copy(self.index_path, folder / "index")
            settings = self.settings(_HARMLESS_SETTINGS)
            if settings.pop("extensions.objectformat", "") == "sha256":
                format_1 = "[core]\nrepositoryformatversion=1\n[extensions]\nobjectformat=sha256\n"
                (folder / "config").write_text(format_1)
            yield Scratch(self, folder, settings)

    def settings(self, pattern: str) -> dict[str, str]:
        command = [f"--git-dir={self.folder}", "--no-pager", "config", "--null", "--get-regexp"]
        found = _run([*command, pattern], self.root, {}, may_fail=True)
        pairs = (item.partition("\n") for item in found.split("\0") if item)
        return {name: value if has_value else "true" for name, has_value, value in pairs}

    def _read_refs(self, tree: Tree) -> Iterator[tuple[str, str]]:
        for line in _text_of(self._packed_path).split("\n"):
            value, _, ref = line.partition(" ")
            if ref.startswith("refs/"):
                yield ref, value
        for path in tree.below(self._refs_path):
            if self.interprets(path) and (entry := tree.get(path)) and not entry.is_folder:
                yield os.path.relpath(path, self.common).replace(os.sep, "/"), _text_of(path)

    def _read_index(self) -> Entry:
        try:
            with self.scratch() as git:
                return index_meaning(git.staged(), git.hidden())
        except UnforeseeableError:  # An index that git cannot read is known by its bytes.
            return Entry(stat.S_IFREG, digest(content_of(self.index_path) or b""))


class Scratch:
    def __init__(self, repository: Repository, folder: Path, settings: Mapping[str, str]) -> None:
        self._root, self._index = repository.root, folder / "index"
        self._options = [part for item in settings.items() for part in ("-c", "=".join(item))]
        self._environment = {
            "GIT_DIR": str(folder),
            "GIT_WORK_TREE": repository.root,
            "GIT_OBJECT_DIRECTORY": os.path.join(repository.common, "objects"),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_NO_REPLACE_OBJECTS": "1",
        }

    def run(self, *command: str, given: Iterable[str] = (), may_fail: bool = False) -> str:
        text = "".join(f"{item}\0" for item in given)
        return _run([*self._options, *command], self._root, self._environment, text, may_fail)

    def items(self, *command: str, given: Iterable[str] = (), may_fail: bool = False) -> list[str]:
        return self.run(*command, given=given, may_fail=may_fail).split("\0")[:-1]

    def commit_named(self, revision: str) -> str | None:
        command = ("rev-parse", "--verify", "--end-of-options", revision + "^{commit}")
        return self.run(*command, may_fail=True).strip() or None

    def staged(self) -> Listing:
        listing: Listing = {}
        for item in self.items("ls-files", "-z", "--stage"):
            held, _, path = item.partition("\t")
            listing[path] = f"{listing[path]},{held}" if path in listing else held
        return listing

    def hidden(self) -> list[str]:
        """The entries that are marked so that git overlooks changes to their files."""
        return [item for item in self.items("ls-files", "-z", "-v") if item[0] not in "HM"]

    def tree(self, commit: str | None) -> Listing:
        items = self.items("ls-tree", "-z", "-r", "--full-tree", commit) if commit else []
        rows = ((held.split(), path) for held, _, path in (i.partition("\t") for i in items))
        return {path: f"{mode} {name} 0" for (mode, _, name), path in rows}

    def stage(self, paths: Iterable[str]) -> Listing:
        """The index with these files in it. `git add` would run a submodule's commands."""
        options = (
            "--add",
            "--remove",
            "--replace",
            "--info-only",
            "--ignore-skip-worktree-entries",
        )
        self.run("update-index", *options, "-z", "--stdin", given=paths)
        return self.staged()

    def refuse_filtered(self, paths: Iterable[str]) -> None:
        filters = self.items("check-attr", "-z", "--stdin", "filter", given=paths)[2::3]
        if set(filters) - {"unspecified", "unset"}:
            raise UnforeseeableError("a file goes through a git filter, which is never run")

    def hold_only(self, listing: Listing) -> None:
        """Replaces the index with one that knows no file's times, so that each is read anew."""
        self._index.unlink(missing_ok=True)
        rows = (f"{held}\t{path}" for path, held in listing.items())
        self.run("update-index", "-z", "--index-info", given=rows)


def meaning(text: str) -> Entry:
    return Entry(stat.S_IFREG, os.fsencode(text))


def index_meaning(listing: Listing, hidden: Iterable[str]) -> Entry:
    marks = [item for item in hidden if item[2:] in listing]
    return Entry(stat.S_IFREG, digest(ascii((sorted(listing.items()), marks)).encode()))


def _run(
    command: list[str],
    folder: str,
    added: Mapping[str, str],
    text: str = "",
    may_fail: bool = False,
) -> str:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name in ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM")
    }
    try:
        done = subprocess.run(
            ["git", *command],
            input=os.fsencode(text),
            cwd=folder,
            env=inherited | dict(added),
            capture_output=True,
            timeout=_SECONDS,
            check=not may_fail,
        )
    except (OSError, ValueError, subprocess.SubprocessError):
        raise UnforeseeableError("git could not read the repository") from None
    return os.fsdecode(done.stdout)


def _text_of(path: str) -> str:
    return os.fsdecode(content_of(path) or b"").strip()


def _pointed_to(folder: str, name: str, prefix: str) -> str | None:
    text = _text_of(os.path.join(folder, name)).removeprefix(prefix)
    return os.path.realpath(os.path.join(folder, text)) if text else None


def _copy(source: str, destination: Path) -> None:
    """Keeps the time too, by which git judges whether an index is current."""
    if (status := status_of(source)) and (content := content_of(source)) is not None:
        destination.write_bytes(content)
        os.utime(destination, ns=(status.st_atime_ns, status.st_mtime_ns))
