"""The watched folders as the witness judges them: files, with git's own files read by meaning."""

import os
import shutil
from collections.abc import Sequence

from otel_evidence.contract.errors import ConfigError
from otel_evidence.witness.files import plans
from otel_evidence.witness.files.entries import Entry
from otel_evidence.witness.files.noise import Noise
from otel_evidence.witness.files.plans import Plan, Request, UnforeseeableError
from otel_evidence.witness.files.presets import PATH_KEYS, REPOSITORY, Writer
from otel_evidence.witness.files.repository import Repository
from otel_evidence.witness.files.tree import Changes, Tree


class View:
    def __init__(self, folders: Sequence[str], noise: Noise, *, reads_git: bool) -> None:
        if reads_git and not shutil.which("git"):
            raise ConfigError("the git witness needs the program `git`")
        roots = [_repository_around(folder) for folder in folders] if reads_git else folders
        self.noise = noise
        noise.place(folders, ())
        self.tree = tree = Tree(noise.ignores)
        for root in roots:
            tree.add(root)
        paths = (path for root in tree.roots for path in tree.below(root)) if reads_git else ()
        found = [os.path.dirname(path) for path in paths if os.path.basename(path) == ".git"]
        if reads_git and not found:
            tree.notices.close()
            raise ConfigError(f"{folders[0]}: there is no git repository in or around it")
        self._repositories = {root: Repository(root) for root in found}
        inner = {each for r in self._repositories.values() for each in (r.common, r.folder)}
        noise.place(folders, sorted(inner))
        for folder in sorted(inner):
            tree.add(folder)
        for repository in self._repositories.values():
            repository.refresh(tree, reads_index=True)

    def refresh(self, *, scans: bool = False) -> Changes:
        changes = self.tree.refresh(scans=scans)
        meanings: Changes = {}
        interpreted: set[str] = set()
        for repository in self._repositories.values() if changes else ():
            if own := set(filter(repository.interprets, changes)):
                interpreted |= own
                meanings |= repository.refresh(self.tree, reads_index=repository.index_path in own)
        return {path: old for path, old in changes.items() if path not in interpreted} | meanings

    def get(self, path: str) -> Entry | None:
        for repository in self._repositories.values():
            if repository.interprets(path):
                return repository.entries.get(path)
        return self.tree.get(path) if self.sees(path) else self.tree.look(path)

    def sees(self, path: str) -> bool:
        """Whether `refresh` tells of changes to it."""
        return self.tree.covers(path) and not self.noise.ignores(path)

    def real(self, writer: Writer, request: Request) -> dict[str, str]:
        """The request's paths with links followed, but for the link that a removal names."""
        paths = {key: request[key] for key in PATH_KEYS if key in request}
        if writer.does == "remove" and paths:
            folder, name = os.path.split(paths["path"])
            return {"path": os.path.join(self.tree.real_path(folder), name)}
        return {key: self.tree.real_path(path) for key, path in paths.items()}

    def plan(self, writer: Writer, request: Request) -> Plan | None:
        """None if the call names nothing that it could write to."""
        real = self.real(writer, request)
        if any(key in writer.arguments and key not in real for key in PATH_KEYS):
            return None
        if REPOSITORY not in real:
            plan = writer.operation.plan(self.tree, {**request, **real})
        elif repository := self._repositories.get(real[REPOSITORY].removesuffix(os.sep + ".git")):
            plan = writer.operation.plan(repository, request)
        elif any(os.path.lexists(os.path.join(real[REPOSITORY], n)) for n in (".git", "HEAD")):
            raise UnforeseeableError("the repository is not watched")
        else:
            return None
        if request.get("dry_run"):
            return Plan({path: plans.same_as(self.get(path)) for path in plan.tests})
        return plan


def _repository_around(folder: str) -> str:
    """The folder itself, if it is in no repository."""
    path = folder
    while not os.path.lexists(os.path.join(path, ".git")):
        if path == (path := os.path.dirname(path)):
            return folder
    return path
