"""Decides whose each change is. Time counts only between a call's beginning and its end.

A change belongs to the one call in flight; in a shared folder, only if that call asked for it. With
several in flight it belongs to the one that asked for it, and otherwise to no call, and its effect
names the candidates. Each effect's `ref` says which of these applied.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from otel_evidence.contract import ids, names
from otel_evidence.contract.token import Token
from otel_evidence.record.changes import Arguments
from otel_evidence.record.core import core
from otel_evidence.record.receipt import Receipt
from otel_evidence.witness.effects import Kind
from otel_evidence.witness.files.entries import Entry, are_same
from otel_evidence.witness.files.plans import Plan, Request, UnforeseeableError
from otel_evidence.witness.files.presets import Writer
from otel_evidence.witness.files.view import View

MAX_NAMED_CANDIDATES = 16
ALONE = "the only call in flight"
BY_RECEIPT = "the call in flight that asked for it"


@dataclass(eq=False)
class WatchedCall:
    """Set `status` from the reply. Without one, the server may still be at work."""

    token: str
    writer: Writer | None
    request: Request
    receipt: Receipt | None
    status: Literal["ok", "error", "pending", "skipped"] | None = None
    claims: Sequence[str] = ()
    turn: Future[None] = field(default_factory=Future)
    plan: Plan | None = None
    # Why its outcome cannot be known.
    doubt: str | None = None
    # What the paths of its plan held, where no notice would tell of a change.
    unwatched: dict[str, Entry | None] = field(default_factory=dict)
    has_company: bool = False

    @property
    def is_bound(self) -> bool:
        """Whether its receipt names a change, so that another one shows as a mismatch."""
        return self.receipt is not None and names.CHANGES in core(self.receipt).event


class Seen(NamedTuple):
    token: str | None
    kind: Kind
    target: str
    change: Arguments | None
    # For people: what happened, and how it was attributed.
    words: str


class _Unsettled(NamedTuple):
    old: Entry | None
    since: int
    # The calls that were in flight when it changed.
    candidates: set[WatchedCall]


class Attribution:
    def __init__(self, view: View, report: Callable[[Seen], None], *, is_shared: bool) -> None:
        self.view = view
        self.in_flight: set[WatchedCall] = set()
        self._report = report
        self._is_shared = is_shared
        self._unsettled: dict[str, _Unsettled] = {}
        self._looked_at = ids.now()

    @property
    def reported_until(self) -> int:
        return min([self._looked_at, *(each.since for each in self._unsettled.values())])

    def look(self, *, scans: bool = False) -> None:
        self._note_changes(scans)
        self._settle_finished()

    def begin(self, call: WatchedCall) -> None:
        self.look()
        try:
            call.plan = self.view.plan(call.writer, call.request) if call.writer else None
        except UnforeseeableError as error:
            call.doubt = str(error)
        for path in call.plan.tests if call.plan else ():
            if path in self._unsettled:
                self._settle(path)
            if not self.view.sees(path):
                call.unwatched[path] = self.view.get(path)
        self.in_flight.add(call)
        for each in self.in_flight if len(self.in_flight) > 1 else ():
            each.has_company = True

    def end(self, call: WatchedCall) -> None:
        try:
            self._note_changes(scans=False)
        finally:
            self.in_flight.discard(call)
        try:
            if call.plan:
                self._judge(call, call.plan)
        except UnforeseeableError as error:
            call.doubt = str(error)
        if call.writer and call.doubt:
            for target in call.writer.targets(call.request):
                self._report(Seen(call.token, "unknown", target, None, call.doubt))
        self._settle_finished()

    def _note_changes(self, scans: bool) -> None:
        since, self._looked_at = self._looked_at, ids.now()
        for path, old in self.view.refresh(scans=scans).items():
            unsettled = self._unsettled.setdefault(path, _Unsettled(old, since, set()))
            unsettled.candidates.update(self.in_flight)

    def _judge(self, call: WatchedCall, plan: Plan) -> None:
        assert call.writer
        now = {path: self.view.get(path) for path in plan.tests}
        could_be_done = call.status in ("ok", None) or plan.may_fail
        is_done = could_be_done and all(test(now[path]) for path, test in plan.tests.items())
        own = {path: self._unsettled[path] for path in now if path in self._unsettled}
        own |= {path: _Unsettled(old, 0, {call}) for path, old in call.unwatched.items()}
        changed = [path for path, each in own.items() if not are_same(each.old, now[path])]
        targets = call.writer.targets(call.request)
        change: Arguments
        if is_done and (changed or call.status == "ok"):
            change = call.writer.change(call.request)
            words = f"as asked; {BY_RECEIPT if call.has_company else ALONE}"
            call.doubt = plan.doubt()
        elif changed and not self._is_shared and all(own[p].candidates == {call} for p in changed):
            change = _state_of(now[changed[0]])
            words = f"{'not as asked' if could_be_done else 'despite a failure'}; {ALONE}"
            call.doubt = None if call.is_bound else "the files are not as the call asked"
        else:
            if changed:
                call.doubt = "its files changed, and not as it asked"
                self._unsettled |= {path: own[path] for path in changed}
            elif call.status is None:
                call.doubt = "there was no reply"
            return
        for path in own:
            self._unsettled.pop(path, None)
        for target in targets:
            self._report(Seen(call.token, "write" if changed else "none", target, change, words))

    def _settle_finished(self) -> None:
        """A temporary file is no change, so a path waits for the calls that may have made it."""
        for path, unsettled in list(self._unsettled.items()):
            if unsettled.candidates.isdisjoint(self.in_flight):
                self._settle(path)

    def _settle(self, path: str) -> None:
        old, _, candidates = self._unsettled.pop(path)
        new = self.view.get(path)
        if are_same(old, new) or self.view.noise.excuses(path, old, new):
            return
        token, how = None, _naming(candidates)
        if len(candidates) == 1 and not self._is_shared:
            (call,) = candidates
            # What a call that could not be foreseen has done is no proof against it.
            if call.plan or not call.doubt:
                token, how = call.token, ALONE
        target = "file:" + os.fsencode(path).decode(errors="backslashreplace")
        self._report(Seen(token, "write", target, _state_of(new), f"{_verb(old, new)}; {how}"))


def _state_of(entry: Entry | None) -> Arguments:
    return {"mode": entry.mode, "content": entry.content} if entry else {"mode": 0}


def _verb(old: Entry | None, new: Entry | None) -> str:
    if not (old and new):
        return "removed" if old else "created"
    return "mode changed" if old.content == new.content and old.mode != new.mode else "changed"


def _naming(candidates: Iterable[WatchedCall]) -> str:
    tokens = filter(None, (Token.parse(call.token) for call in candidates))
    actions = sorted(token.action_id for token in tokens)
    more = " and more" if len(actions) > MAX_NAMED_CANDIDATES else ""
    named = " ".join(actions[:MAX_NAMED_CANDIDATES])
    return f"candidates {named}{more}" if actions else "no call in flight"
