"""The file witness, which is told when each of a server's calls begins and ends."""

import asyncio
import os
import threading
import weakref
from collections import deque
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager

from otel_evidence.config.settings import PathLike
from otel_evidence.contract import ids
from otel_evidence.contract.errors import ConfigError
from otel_evidence.contract.tallies import Watch
from otel_evidence.contract.token import Token
from otel_evidence.record import values
from otel_evidence.record.changes import Arguments
from otel_evidence.record.core import core
from otel_evidence.record.receipt import Receipt
from otel_evidence.record.recorder import BaseRecorder
from otel_evidence.record.tools import Tool
from otel_evidence.witness.files.attribution import Attribution, Seen, WatchedCall
from otel_evidence.witness.files.entries import is_within
from otel_evidence.witness.files.noise import Noise
from otel_evidence.witness.files.presets import load_preset
from otel_evidence.witness.files.view import View

LOOK_SECONDS = 1.0
WATCH_SECONDS = 10.0


class FileWitness:
    """Reports what each call of an MCP server changed in some folders.

    Pass it to `instrument_client`. It uses that recorder's keys and exporter, and watches until the
    recorder shuts down.

    A file must keep its mode. A new one may not be executable, nor writable by everyone unless its
    folder is. Git's hooks and configuration count as files, and are never run. A tool that moves or
    removes has the capability `filesystem.delete`. Calls that write to one path, or to one
    repository, are sent one after the other, so that each can be checked. A folder that cannot be
    read gives `evidence_gap`. Off Linux, or with more folders than `fs.inotify.max_user_watches`,
    each call costs two scans.

    A preset of your own has more keys than the page on the proxy shows:

    - `dry_run` names an argument that makes the call change nothing.
    - For a list of edits, write `old = "edits.oldText"`. Each edit replaces the first match, or
      else lines that differ only in indentation.
    - `does` may be `git_add` with `files`, `git_commit` with `message`, `git_branch` with `name`
      and perhaps `base`, `git_checkout` with `name`, or `git_reset`. Each takes `repository` too.

    A pattern of noise starts from a watched folder, or with `{git}/` from a repository's `.git`.
    With `relative_to = "working_folder"`, a relative path in a call starts from the witness's
    working folder, if it then lies in a watched one. With `"roots"` it starts from the host's first
    root, once the proxy has seen one.

    Args:
        preset: `"filesystem"`, `"git"`, the path of your own, or a list of them. For two servers in
            one folder, list both presets and give their clients the same witness.
        folders: One folder, or a list in the server's order. A relative path in a call starts from
            the first.
        shared: Set it if people also work there. A change that no call asked for then belongs to no
            call, and is `unattributed_effect`.
        ignore: Patterns to leave unwatched, from a watched folder, such as `"build"` or
            `"**/*.swp"`. Reports list them.
        component: Its name in the evidence, which must differ from the recorder's.

    Raises:
        ConfigError: A preset or a folder cannot be used.
    """

    def __init__(
        self,
        preset: PathLike | Sequence[PathLike],
        folders: PathLike | Sequence[PathLike],
        *,
        shared: bool = False,
        ignore: Sequence[str] = (),
        component: str = "file-witness",
    ) -> None:
        self._core = FileWitnessCore(preset, folders, shared, ignore, component)


class FileWitnessCore:
    def __init__(
        self,
        preset: PathLike | Sequence[PathLike],
        folders: PathLike | Sequence[PathLike],
        shared: bool,
        ignore: Sequence[str],
        component: str,
    ) -> None:
        self._folders = [os.path.realpath(os.path.expanduser(each)) for each in _listed(folders)]
        if not self._folders:
            raise ConfigError("a file witness needs a folder to watch")
        for folder in self._folders:
            if not os.path.isdir(folder):
                raise ConfigError(f"{folder}: there is no such folder to watch")
        presets = [load_preset(each, self._folders) for each in _listed(preset)]
        self._reads = [name for each in presets for name in each.reads]
        self._writers = {name: w for each in presets for name, w in each.writers.items()}
        self._root_bases = [each.root_bases for each in presets if each.root_bases]
        self._kinds = tuple({"file", *(writer.kind for writer in self._writers.values())})
        ignored = [*(pattern for each in presets for pattern in each.ignored), *_listed(ignore)]
        self._noise = Noise(ignored, [pattern for each in presets for pattern in each.added])
        self._component, self._is_shared = component, shared
        # Weak, so that a recorder which is dropped closes its witness.
        self._host: weakref.ref[object] | None = None
        self._lock = threading.RLock()
        self._closed = threading.Event()
        # The calls that write, in the order in which they came, whether in flight or waiting.
        self._queue: list[WatchedCall] = []
        self._watched_since = self._watched_until = self._watch_needed_until = 0
        self._unreadable = 0
        self._unreported: deque[Seen] = deque()
        # Whether a call's effects are recorded once its reply has been passed on, and not before.
        self.reports_later = False

    def attach(self, evidence: BaseRecorder) -> None:
        """Declares the preset's tools, and watches until the recorder shuts down."""
        host = core(evidence)
        if self._host and self._host() is host:
            return
        if self._host:
            raise ConfigError("a file witness serves one recorder")
        if self._component == host.producer.component:
            raise ConfigError(f"a witness needs a `component` other than {self._component!r}")
        view = View(self._folders, self._noise, reads_git="git" in self._kinds)
        self._host, self._process = weakref.ref(host), os.getpid()
        for name in self._reads:
            host.tools.setdefault(name, Tool(name, writes=0))
        for name, writer in self._writers.items():
            if not (own := host.tools.get(name)) or own.writes:
                host.tools[name] = writer.declaration(name, own)
        self._producer = host.producer.add_companion(self._component, self._catch_up)
        self._recorder = BaseRecorder(self._producer)
        self._attribution = Attribution(view, self._note, is_shared=self._is_shared)
        self._watched_since = self._watched_until = self._attribution.reported_until
        threading.Thread(target=self._follow, name="otel-evidence-files", daemon=True).start()

    @asynccontextmanager
    async def during(
        self, tool: str, arguments: Arguments, token: str, receipt: Receipt | None
    ) -> AsyncIterator[WatchedCall]:
        """Goes around a call and the end of its tool event. Set `status` on what it gives.

        Calls that write to one path take turns, since only the last would leave any trace.
        """
        call = WatchedCall(token, None, {}, receipt)
        try:
            with self._working(call):
                self._enqueue(call, tool, arguments)
            if call in self._queue and not call.turn.done():
                await asyncio.shield(asyncio.wrap_future(call.turn))
            with self._working(call):
                self._attribution.begin(call)
            yield call
        finally:
            with self._working(call):
                self._end(call)

    def follow_roots(self, roots: Sequence[str]) -> None:
        """Takes the folders that the host has named to the server as its roots."""
        for first in [root for root in roots if os.path.isdir(root)][:1]:
            for bases in self._root_bases:
                bases[:] = [os.path.realpath(first)]

    def report(self) -> None:
        """Records what has been seen. With `reports_later`, call it soon after each `during`."""
        with self._lock:
            while self._unreported:
                token, kind, target, change, words = self._unreported.popleft()
                self._recorder.effect(token, target, kind=kind, change=change or (), ref=words)

    def _enqueue(self, call: WatchedCall, tool: str, arguments: Arguments) -> None:
        if writer := self._writers.get(tool):
            call.writer, call.request = writer, writer.request(arguments)
            paths = self._attribution.view.real(writer, call.request).values()
            call.claims = [_first_missing(path) for path in paths]
            self._queue.append(call)
            self._give_turn(call)

    def _give_turn(self, call: WatchedCall) -> None:
        earlier = (path for each in self._queue[: self._queue.index(call)] for path in each.claims)
        if not any(is_within(a, b) or is_within(b, a) for a in earlier for b in call.claims):
            call.turn.set_result(None)

    def _end(self, call: WatchedCall) -> None:
        if call in self._queue:
            self._queue.remove(call)
            for waiting in self._queue:
                if not waiting.turn.done():
                    self._give_turn(waiting)
        if call.status != "ok":
            self._watch_needed_until = ids.now()
        if call in self._attribution.in_flight:
            self._attribution.end(call)
        if self._attribution.view.tree.unreadable or self._closed.is_set():
            self._producer.report_loss("folder_unwatched", _run_of(call))
            self._producer.send_tally()
        if self._watched_until < self._watch_needed_until:
            self._send_watch()

    @contextmanager
    def _working(self, call: WatchedCall | None = None) -> Iterator[None]:
        """A failure here never reaches the call. It is reported as a loss."""
        with self._lock:
            try:
                yield
            except Exception as error:
                self._producer.report_failure("a change to files", error, call and _run_of(call))
                self._watched_since = ids.now()

    def _note(self, seen: Seen) -> None:
        self._unreported.append(seen)
        if not self.reports_later:
            self.report()

    def _send_watch(self) -> None:
        self.report()
        until, unreadable = self._attribution.reported_until, self._attribution.view.tree.unreadable
        if unreadable:
            self._producer.report_loss("folder_unreadable")
            self._watched_since = ids.now()
        if len(unreadable) > self._unreadable:
            values.logger.warning(
                "%d watched folders cannot be read; see `ignore`", len(unreadable)
            )
        self._unreadable, self._watched_until = len(unreadable), until
        watch = Watch(self._kinds, self._watched_since, until, values.text(self._noise.listed))
        self._producer.send_tally(watch if watch.since <= until else None)

    def _follow(self) -> None:
        while not self._closed.wait(LOOK_SECONDS):
            with self._working():
                is_due = ids.now() - self._watched_until >= WATCH_SECONDS * 1e6
                has_notices = self._attribution.view.tree.notices.are_available
                if (is_due or has_notices) and not self._closed.is_set():
                    self._attribution.look()
                    self.report()
                    if is_due:
                        self._send_watch()

    def _catch_up(self, is_last: bool) -> None:
        if self._closed.is_set() or os.getpid() != self._process:
            return
        with self._working():
            if is_last:
                self._closed.set()
                for call in list(self._attribution.in_flight):
                    self._attribution.end(call)
            # The last look is a scan, for the rare write that causes no notice.
            self._attribution.look(scans=is_last)
            self._send_watch()
            if is_last:
                self._attribution.view.tree.notices.close()


def _listed(value: PathLike | Sequence[PathLike]) -> list[str]:
    return [
        os.fspath(each) for each in ([value] if isinstance(value, str | os.PathLike) else value)
    ]


def _run_of(call: WatchedCall) -> str | None:
    return token.run_id if (token := Token.parse(call.token)) else None


def _first_missing(path: str) -> str:
    """The path, or the highest of its folders that a call would have to make."""
    while (folder := os.path.dirname(path)) != path and not os.path.lexists(folder):
        path = folder
    return path
