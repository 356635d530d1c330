"""Makes a psycopg connection say which action each statement is for.

The settings are local to a transaction, so neither a pool nor a pooler can pass them on. They go
before each statement, since a rollback to a savepoint brings back earlier ones. For a transaction's
first statement they go with the BEGIN, which costs no round trip.

A procedure or a script may end a transaction and go on. Its settings are the session's, and are
taken back after it, and again before each statement until no rollback can restore them.
"""

import asyncio
import re
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from typing import Any, NamedTuple

import psycopg
from psycopg import generators, sql
from psycopg.abc import PQGen
from psycopg.pq import ExecStatus, TransactionStatus
from psycopg.pq.abc import PGconn

from otel_evidence.witness.database.statements import ends_transaction, first_word, is_script
from otel_evidence.witness.tokens import aim_to_send, token_to_send

# SET takes no parameter, so only text that cannot leave its quotes is ever sent.
_is_plain = re.compile(r"[A-Za-z0-9._:~-]+").fullmatch
_MAY_WRITE = (
    *("select", "values", "table", "with", "explain", "execute"),
    *("insert", "update", "delete", "merge", "copy", "truncate"),
)
_MAY_COMMIT = ("call", "do")
_RESET = "RESET evidence.context; RESET evidence.aim"


class _Plan(NamedTuple):
    """What goes before one statement, in one round trip."""

    commands: str = ""
    needs_transaction: bool = False


class _Carrier:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.async_lock = asyncio.Lock()
        self._transaction_holds_token = self._session_holds_token = False

    def plan(self, connection: psycopg.BaseConnection[Any], query: Any) -> _Plan:
        status, token = connection.pgconn.transaction_status, _plain(token_to_send())
        is_idle = status == TransactionStatus.IDLE
        self._transaction_holds_token = bool(token) or (
            self._transaction_holds_token and not is_idle
        )
        if not self._transaction_holds_token or status == TransactionStatus.INERROR:
            return _Plan()
        text, aim = _text_of(query, connection), _plain(aim_to_send())
        # The first word matters only for a statement that would be in no transaction.
        word = first_word(text) if is_idle and connection.autocommit else None
        if token and (ends_transaction(text) or word in _MAY_COMMIT or (word and is_script(text))):
            self._session_holds_token = True
            return _Plan(_settings("SESSION", token, aim))
        settings = _settings("LOCAL", token, aim)
        if word is not None:
            return _Plan(settings, needs_transaction=True) if word in _MAY_WRITE else _Plan()
        if is_idle and not connection.pgconn.pipeline_status:
            settings = f"{_begin(connection)}; {settings}"
        return _Plan(settings)

    def is_usual(self, connection: psycopg.BaseConnection[Any], query: Any) -> bool:
        """Whether it is sure to need neither a transaction of ours nor any cleanup."""
        is_single = type(query) is str and ";" not in query
        return is_single and not (self._session_holds_token or connection.autocommit)

    def cleanup(self, connection: psycopg.BaseConnection[Any]) -> str:
        """The commands that take back the session's settings, if it may hold any."""
        if not self._session_holds_token:
            return ""
        status = connection.pgconn.transaction_status
        self._session_holds_token = status != TransactionStatus.IDLE
        return "" if status in (TransactionStatus.INERROR, TransactionStatus.UNKNOWN) else _RESET


class _Cursor(psycopg.Cursor[Any]):
    __slots__ = ()
    _carrier: _Carrier

    def execute(self, query: Any, *arguments: Any, **options: Any) -> Any:
        with self._carrier.lock:
            if self._carrier.is_usual(self.connection, query):  # `_carrying` costs microseconds
                self._send(self._carrier.plan(self.connection, query).commands)
                return super().execute(query, *arguments, **options)
            with self._carrying(query):
                return super().execute(query, *arguments, **options)

    def executemany(self, query: Any, *arguments: Any, **options: Any) -> None:
        with self._carrying(query):
            super().executemany(query, *arguments, **options)

    def stream(self, query: Any, *arguments: Any, **options: Any) -> Iterator[Any]:
        with self._carrying(query):
            yield from super().stream(query, *arguments, **options)

    @contextmanager
    def copy(self, statement: Any, *arguments: Any, **options: Any) -> Iterator[Any]:
        with self._carrying(statement), super().copy(statement, *arguments, **options) as copy:
            yield copy

    @contextmanager
    def _carrying(self, query: Any) -> Iterator[None]:
        carrier, connection = self._carrier, self.connection
        with carrier.lock:
            self._send(carrier.cleanup(connection))
            plan = carrier.plan(connection, query)
            try:
                with connection.transaction() if plan.needs_transaction else nullcontext():
                    self._send(plan.commands)
                    yield
            finally:
                self._send(carrier.cleanup(connection))

    def _send(self, commands: str) -> None:
        connection = self.connection
        if commands and connection.pgconn.pipeline_status:
            for command in commands.split(";"):
                psycopg.Cursor(connection).execute(command, prepare=False)
        elif commands:
            with connection.lock:
                connection.wait(_in_one_round_trip(connection.pgconn, commands))


class _AsyncCursor(psycopg.AsyncCursor[Any]):
    __slots__ = ()
    _carrier: _Carrier

    async def execute(self, query: Any, *arguments: Any, **options: Any) -> Any:
        async with self._carrying(query):
            return await super().execute(query, *arguments, **options)

    async def executemany(self, query: Any, *arguments: Any, **options: Any) -> None:
        async with self._carrying(query):
            await super().executemany(query, *arguments, **options)

    async def stream(self, query: Any, *arguments: Any, **options: Any) -> AsyncIterator[Any]:
        async with self._carrying(query):
            async for row in super().stream(query, *arguments, **options):
                yield row

    @asynccontextmanager
    async def copy(self, statement: Any, *arguments: Any, **options: Any) -> AsyncIterator[Any]:
        async with (
            self._carrying(statement),
            super().copy(statement, *arguments, **options) as copy,
        ):
            yield copy

    @asynccontextmanager
    async def _carrying(self, query: Any) -> AsyncIterator[None]:
        carrier, connection = self._carrier, self.connection
        async with carrier.async_lock:
            await self._send(carrier.cleanup(connection))
            plan = carrier.plan(connection, query)
            try:
                async with connection.transaction() if plan.needs_transaction else nullcontext():
                    await self._send(plan.commands)
                    yield
            finally:
                await self._send(carrier.cleanup(connection))

    async def _send(self, commands: str) -> None:
        connection = self.connection
        if commands and connection.pgconn.pipeline_status:
            for command in commands.split(";"):
                await psycopg.AsyncCursor(connection).execute(command, prepare=False)
        elif commands:
            async with connection.lock:
                await connection.wait(_in_one_round_trip(connection.pgconn, commands))


def attach(connection: Any) -> None:
    ours = _AsyncCursor if isinstance(connection, psycopg.AsyncConnection) else _Cursor
    theirs = connection.cursor_factory
    if not issubclass(theirs, ours):
        connection.cursor_factory = type(theirs.__name__, (ours, theirs), {"_carrier": _Carrier()})


def _in_one_round_trip(pgconn: PGconn, commands: str) -> PQGen[None]:
    pgconn.send_query(commands.encode())
    results = yield from generators.execute(pgconn)
    if results[-1].status != ExecStatus.COMMAND_OK:
        raise psycopg.errors.error_from_result(results[-1])


def _settings(scope: str, token: str, aim: str) -> str:
    return f"SET {scope} evidence.context = '{token}'; SET {scope} evidence.aim = '{aim}'"


def _begin(connection: psycopg.BaseConnection[Any]) -> str:
    words = ["BEGIN"]
    if connection.isolation_level is not None:
        words += ["ISOLATION LEVEL", connection.isolation_level.name.replace("_", " ")]
    if connection.read_only is not None:
        words.append("READ ONLY" if connection.read_only else "READ WRITE")
    if connection.deferrable is not None:
        words.append("DEFERRABLE" if connection.deferrable else "NOT DEFERRABLE")
    return " ".join(words)


def _plain(text: str | None) -> str:
    return text if text and _is_plain(text) else ""


def _text_of(query: Any, connection: psycopg.BaseConnection[Any]) -> str:
    if isinstance(query, str):
        return query
    if isinstance(query, sql.Composable):
        return query.as_string(connection)
    if isinstance(query, bytes):
        return query.decode(errors="replace")
    return " ".join(query.strings)  # a template string
