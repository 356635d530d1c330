"""Decides what a client sends before a statement, so that the triggers know whose it is.

The settings are local to a transaction, so neither a pool nor a pooler can pass them on. They go
before each statement, since a rollback to a savepoint brings back earlier ones.

A procedure or a script may end a transaction and go on. Its settings are the session's, and are
taken back after it. Behind a pooler the session is shared, so there the call reports a loss.
"""

import re
from enum import Enum, auto
from typing import NamedTuple

from otel_evidence.witness.database.aims import aim_of
from otel_evidence.witness.postgres.statements import Head, heads
from otel_evidence.witness.tokens import UNKNOWN, Sender, current_sender

# A pooler gives its client a process id of its own.
IS_DIRECT = "SELECT WHERE pg_catalog.pg_backend_pid() = {}"

_WRITES = (
    *("select", "values", "table", "with", "explain", "execute", "declare", "refresh"),
    *("insert", "update", "delete", "merge", "copy", "truncate", "call", "do"),
)
_ENDS = ("commit", "end", "rollback", "abort")
_CONTROLS = (*_ENDS, "begin", "start", "savepoint", "release")
_MAY_COMMIT = re.compile(r"\b(commit|rollback|call)\b", re.I)
_is_plain = re.compile(r"[A-Za-z0-9._:~-]*").fullmatch
_RESET = "RESET evidence.context; RESET evidence.aim; RESET evidence.target"


class Plan(NamedTuple):
    """What goes before one statement, in one round trip."""

    commands: str = ""
    needs_transaction: bool = False
    # The client must first run `IS_DIRECT`, and then plan again.
    needs_to_know: bool = False


class _Reach(Enum):
    """How far the settings must hold for all of a text's writes to see them."""

    TRANSACTION = auto()
    SESSION = auto()
    # The text itself undoes them, and writes afterwards.
    IMPOSSIBLE = auto()


class Carrier:
    def __init__(self) -> None:
        self.is_direct: bool | None = None
        self.session_holds_token = False
        self._transaction_holds_token = False

    def plan(self, text: str, *, is_idle: bool, is_autocommit: bool) -> Plan:
        sender = current_sender()
        self._transaction_holds_token = bool(sender.token) or (
            self._transaction_holds_token and not is_idle
        )
        if not self._transaction_holds_token:
            return Plan()
        stands_alone = is_idle and is_autocommit
        if not stands_alone and ";" not in text and text[:6].lower() in _WRITES:
            return Plan(_settings("LOCAL", sender, text))  # Most statements need no closer look.
        statements = heads(text)
        if all(head[0] in _CONTROLS for head in statements):
            return Plan()
        if stands_alone and not any(map(_may_write, statements)):
            return Plan()  # It may be one that cannot run in a transaction.
        reach = _reach(text, statements, is_idle, stands_alone)
        if sender.token and reach is _Reach.SESSION:
            if self.is_direct is None:
                return Plan(needs_to_know=True)
            if self.is_direct:
                self.session_holds_token = True
                return Plan(_settings("SESSION", sender, text))
        if reach is _Reach.TRANSACTION:
            return Plan(_settings("LOCAL", sender, text), needs_transaction=stands_alone)
        if sender.token:
            sender.report_loss("token_not_sent")
        can_set = not stands_alone and statements[0][0] not in _CONTROLS
        return Plan(_settings("LOCAL", sender, text) if can_set else "")

    def cleanup(self, *, is_idle: bool) -> str:
        """The commands that take back the session's settings, until no rollback can undo that."""
        commands = _RESET if self.session_holds_token else ""
        self.session_holds_token &= not is_idle
        return commands


def _settings(scope: str, sender: Sender, text: str) -> str:
    """SET takes no parameter, so only text that cannot leave its quotes is sent.

    The target's flags are C if the call declares a change, and K if a row may be skipped.
    """
    label, target, has_change = aim_of(sender.call)
    token = sender.token if _is_plain(sender.token) else UNKNOWN.token
    label = label if _is_plain(label) else ""
    flags = "C" * has_change + "K" * ("conflict" in text.lower())
    return (
        f"SET {scope} evidence.context = '{token}'; SET {scope} evidence.aim = '{label}'; "
        f"SET {scope} evidence.target = '{flags}:{target.encode().hex()}'"
    )


def _may_write(head: Head) -> bool:
    """CREATE TABLE AS runs a query, which may delete the rows that it copies."""
    return head[0] in _WRITES or (head[0] == "create" and not {"table", "view"}.isdisjoint(head))


def _reach(text: str, statements: list[Head], is_idle: bool, stands_alone: bool) -> _Reach:
    if len(statements) == 1:
        word = statements[0][0]
        may_commit = stands_alone and word in ("call", "do") and _MAY_COMMIT.search(text)
        return _Reach.SESSION if may_commit else _Reach.TRANSACTION
    last_write = max((at for at, head in enumerate(statements) if _may_write(head)), default=0)
    reach, has_savepoint = _Reach.TRANSACTION, False
    for head in statements[:last_write]:
        has_savepoint |= head[0] == "savepoint"
        if head[0] == "rollback" and "to" in head and has_savepoint:
            continue
        if head[:2] == ("reset", "all") or (head[0] in ("rollback", "abort") and not is_idle):
            return _Reach.IMPOSSIBLE
        if head[0] in _ENDS or head[:2] == ("prepare", "transaction"):
            reach = _Reach.SESSION
    has_control = stands_alone and any(head[0] in _CONTROLS for head in statements)
    return _Reach.SESSION if has_control else reach
