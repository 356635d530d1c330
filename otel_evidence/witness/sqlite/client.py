"""A sqlite3 connection that tells the outbox which action and transaction a row belongs to."""

import functools
import os
import sqlite3
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

from otel_evidence.record.activity import before_each_call
from otel_evidence.witness.database.aims import aim_of
from otel_evidence.witness.sqlite.stamps import Stamps
from otel_evidence.witness.sqlite.statements import first_word, write_of
from otel_evidence.witness.threads import follow_threads
from otel_evidence.witness.tokens import current_sender
from otel_evidence.witness.web_requests import follow_requests


def connect_sqlite(database: str | os.PathLike[str], **options: Any) -> sqlite3.Connection:
    """Returns a SQLite connection whose writes carry the current call's token.

    Args:
        database, options: As for `sqlite3.connect`, whose errors it raises.
    """
    factory: type[Connection] = combined(Connection, options.pop("factory", Connection))
    return sqlite3.connect(database, factory=factory, **options)


@functools.cache
def combined(ours: type, theirs: type) -> Any:
    """The application's class, with the token added."""
    if issubclass(ours, theirs):
        return ours
    return theirs if issubclass(theirs, ours) else type(theirs.__name__, (ours, theirs), {})


class Cursor(sqlite3.Cursor):
    connection: "Connection"

    def execute(self, sql: str, *arguments: Any, **options: Any) -> Any:
        run = functools.partial(super().execute, sql, *arguments, **options)
        return self.connection.run_statement(sql, run)

    def executemany(self, sql: str, *arguments: Any, **options: Any) -> Any:
        run = functools.partial(super().executemany, sql, *arguments, **options)
        return self.connection.run_statement(sql, run)

    def executescript(self, script: str, /) -> Any:
        return self.connection.run_script(script, functools.partial(super().executescript, script))

    def __next__(self) -> Any:
        return self.connection.run_fetch(super().__next__)

    def fetchone(self) -> Any:
        return self.connection.run_fetch(super().fetchone)

    def fetchmany(self, *arguments: Any, **options: Any) -> Any:
        fetch = functools.partial(super().fetchmany, *arguments, **options)
        return self.connection.run_fetch(fetch)

    def fetchall(self) -> Any:
        return self.connection.run_fetch(super().fetchall)


class Connection(sqlite3.Connection):
    """A `sqlite3.Cursor(connection)` goes around these methods, and so cannot attach the stamps.

    They are attached when a call starts in the thread that opened the connection. Elsewhere, a
    write that went unstamped is reported when the connection is next used.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        # A trigger that calls Python deadlocks with another thread that uses the connection.
        self.evidence_lock = threading.RLock()
        self._stamps: Stamps | None = None
        self._known_changes = 0
        super().__init__(*arguments, **options)
        follow_threads()
        follow_requests()
        self._stamps = Stamps(self)
        if not self._stamps.attach():
            _unstamped.connections.add(self)

    @property
    def total_changes(self) -> int:
        return super().total_changes - (self._stamps.changes if self._stamps else 0)

    def cursor(self, factory: Any = Cursor) -> Any:
        is_class = isinstance(factory, type)
        return super().cursor(combined(Cursor, factory) if is_class else factory)

    def execute(self, sql: str, parameters: Any = (), /) -> Any:
        return self.cursor().execute(sql, parameters)

    def executemany(self, sql: str, parameters: Any, /) -> Any:
        return self.cursor().executemany(sql, parameters)

    def executescript(self, script: str, /) -> Any:
        return self.cursor().executescript(script)

    def commit(self) -> None:
        super().commit()
        self._end_transaction()

    def rollback(self) -> None:
        self._end_transaction()
        super().rollback()

    def __exit__(self, *exception: Any) -> Literal[False]:
        self._end_transaction()
        return super().__exit__(*exception)

    def close(self) -> None:
        self._end_transaction()
        _unstamped.connections.discard(self)
        super().close()

    def attach_stamps(self) -> bool:
        """Whether they are attached for good. Inside a transaction, a rollback would drop them."""
        if not (self._stamps and self.evidence_lock.acquire(blocking=False)):
            return False
        try:
            return not self.in_transaction and self._stamps.attach()
        except sqlite3.ProgrammingError:  # Another thread has closed it.
            return False
        finally:
            self.evidence_lock.release()

    def run_fetch(self, fetch: Callable[[], Any]) -> Any:
        """The changes of a statement with RETURNING are counted when its last row is fetched."""
        with self.evidence_lock:
            before = super().total_changes
            try:
                return fetch()
            finally:
                self._known_changes += super().total_changes - before

    def run_statement(self, sql: str, run: Callable[[], Any]) -> Any:
        if not (stamps := self._stamps):
            return run()
        with self.evidence_lock:
            self._report_other_cursors(stamps)
            sender, records, changes = current_sender(), stamps.records, self.total_changes
            is_stamped = bool(sender.token) and stamps.attach()
            try:
                result = self._as_statement(stamps, run)
            except sqlite3.OperationalError:
                if first_word(sql) != "alter" or not stamps.detach_if_removed():
                    raise
                result = self._as_statement(stamps, run)
            if self.total_changes != changes:
                if sender.token and not is_stamped:
                    self._report_if_unstamped(stamps)
            elif is_stamped and stamps.records == records and (write := write_of(sql)):
                aim = aim_of(sender.call)
                if aim.label:
                    self._as_statement(stamps, lambda: stamps.record_no_row(write, aim))
            return result

    def run_script(self, script: str, run: Callable[[], Any]) -> Any:
        if not (stamps := self._stamps):
            return run()
        with self.evidence_lock:
            self._end_transaction()
            if "alter" in script.lower():
                stamps.detach_if_removed()
            if token := current_sender().token:
                stamps.attach()
            changes = self.total_changes
            try:
                return run()
            finally:
                self._known_changes = super().total_changes
                if token and self.total_changes != changes:
                    self._report_if_unstamped(stamps)

    def _as_statement(self, stamps: Stamps, run: Callable[[], Any]) -> Any:
        """Only a statement that passes through here is known to be in the same transaction."""
        if not self.in_transaction:
            stamps.end_transaction()
        stamps.is_in_statement = True
        try:
            return run()
        finally:
            stamps.is_in_statement = False
            self._known_changes = super().total_changes
            if not self.in_transaction:
                stamps.end_transaction()

    def _report_if_unstamped(self, stamps: Stamps) -> None:
        if stamps.is_missing():
            current_sender().report_loss("token_not_sent")

    def _report_other_cursors(self, stamps: Stamps) -> None:
        known, self._known_changes = self._known_changes, super().total_changes
        if known != self._known_changes and current_sender().token:
            try:
                self._report_if_unstamped(stamps)
            except sqlite3.OperationalError:  # It is locked, so nobody can tell.
                current_sender().report_loss("token_not_sent")

    def _end_transaction(self) -> None:
        if self._stamps:
            # A connection that is closed, or is another thread's, raises its own error.
            with self.evidence_lock, suppress(sqlite3.ProgrammingError):
                self._stamps.end_transaction()
                self._report_other_cursors(self._stamps)


class _Unstamped(threading.local):
    """The connections that a thread opened before their database had an outbox."""

    def __init__(self) -> None:
        self.connections: weakref.WeakSet[Connection] = weakref.WeakSet()


def _attach_stamps() -> None:
    if connections := _unstamped.connections:
        connections.difference_update([each for each in connections if each.attach_stamps()])


_unstamped = _Unstamped()
before_each_call.append(_attach_stamps)
if hasattr(os, "register_at_fork"):  # A child must leave its parent's connections alone.
    os.register_at_fork(after_in_child=lambda: _unstamped.connections.clear())
