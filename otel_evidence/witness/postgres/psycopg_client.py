"""Makes a psycopg connection say which action each statement is for.

For a transaction's first statement the settings go with the BEGIN, which costs no round trip.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from typing import Any

import psycopg
from psycopg import generators, sql
from psycopg.abc import PQGen
from psycopg.pq import ExecStatus, TransactionStatus
from psycopg.pq.abc import PGconn
from psycopg.rows import tuple_row

from otel_evidence.witness.postgres.carrier import IS_DIRECT, Carrier, Plan

_CANNOT_SET = (TransactionStatus.INERROR, TransactionStatus.UNKNOWN)


class _Carrier(Carrier):
    def __init__(self) -> None:
        super().__init__()
        self.lock = threading.RLock()
        self.async_lock = asyncio.Lock()

    def plan_for(self, connection: psycopg.BaseConnection[Any], query: Any) -> Plan:
        status, is_autocommit = connection.pgconn.transaction_status, connection.autocommit
        is_idle = status == TransactionStatus.IDLE
        plan = self.plan(_text_of(query, connection), is_idle=is_idle, is_autocommit=is_autocommit)
        if status in _CANNOT_SET:
            return Plan()
        begins = is_idle and not (is_autocommit or connection.pgconn.pipeline_status)
        if plan.commands and begins and not self.session_holds_token:
            return Plan(f"{_begin(connection)}; {plan.commands}")
        return plan

    def is_usual(self, connection: psycopg.BaseConnection[Any], query: Any) -> bool:
        """Whether it is sure to need neither a transaction of ours nor any cleanup."""
        is_single = type(query) is str and ";" not in query
        return is_single and not (self.session_holds_token or connection.autocommit)

    def cleanup_for(self, connection: psycopg.BaseConnection[Any]) -> str:
        status = connection.pgconn.transaction_status
        commands = self.cleanup(is_idle=status == TransactionStatus.IDLE)
        return "" if status in _CANNOT_SET else commands


class _Cursor(psycopg.Cursor[Any]):
    __slots__ = ()
    _carrier: _Carrier

    def execute(self, query: Any, *arguments: Any, **options: Any) -> Any:
        with self._carrier.lock:
            if self._carrier.is_usual(self.connection, query):  # `_carrying` costs microseconds
                self._send(self._carrier.plan_for(self.connection, query).commands)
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
            self._send(carrier.cleanup_for(connection))
            if (plan := carrier.plan_for(connection, query)).needs_to_know:
                carrier.is_direct = self._send(IS_DIRECT.format(connection.pgconn.backend_pid))
                plan = carrier.plan_for(connection, query)
            try:
                with connection.transaction() if plan.needs_transaction else nullcontext():
                    self._send(plan.commands)
                    yield
            finally:
                self._send(carrier.cleanup_for(connection))

    def _send(self, commands: str) -> bool:
        """Whether they gave a row."""
        connection = self.connection
        if not commands:
            return False
        if connection.pgconn.pipeline_status:
            for command in commands.split(";"):
                cursor = psycopg.Cursor(connection, row_factory=tuple_row)
                cursor.execute(command, prepare=False)
            return commands.startswith("SELECT") and bool(cursor.fetchall())
        with connection.lock:
            return connection.wait(_in_one_round_trip(connection.pgconn, commands))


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
            await self._send(carrier.cleanup_for(connection))
            if (plan := carrier.plan_for(connection, query)).needs_to_know:
                question = IS_DIRECT.format(connection.pgconn.backend_pid)
                carrier.is_direct = await self._send(question)
                plan = carrier.plan_for(connection, query)
            try:
                async with connection.transaction() if plan.needs_transaction else nullcontext():
                    await self._send(plan.commands)
                    yield
            finally:
                await self._send(carrier.cleanup_for(connection))

    async def _send(self, commands: str) -> bool:
        connection = self.connection
        if not commands:
            return False
        if connection.pgconn.pipeline_status:
            for command in commands.split(";"):
                cursor = psycopg.AsyncCursor(connection, row_factory=tuple_row)
                await cursor.execute(command, prepare=False)
            return commands.startswith("SELECT") and bool(await cursor.fetchall())
        async with connection.lock:
            return bool(await connection.wait(_in_one_round_trip(connection.pgconn, commands)))


def attach(connection: Any) -> None:
    ours = _AsyncCursor if isinstance(connection, psycopg.AsyncConnection) else _Cursor
    theirs = connection.cursor_factory
    if not issubclass(theirs, ours):
        connection.cursor_factory = type(theirs.__name__, (ours, theirs), {"_carrier": _Carrier()})


def _in_one_round_trip(pgconn: PGconn, commands: str) -> PQGen[bool]:
    pgconn.send_query(commands.encode())
    results = yield from generators.execute(pgconn)
    if results[-1].status not in (ExecStatus.COMMAND_OK, ExecStatus.TUPLES_OK):
        raise psycopg.errors.error_from_result(results[-1])
    return bool(results[-1].ntuples)


def _begin(connection: psycopg.BaseConnection[Any]) -> str:
    words = ["BEGIN"]
    if connection.isolation_level is not None:
        words += ["ISOLATION LEVEL", connection.isolation_level.name.replace("_", " ")]
    if connection.read_only is not None:
        words.append("READ ONLY" if connection.read_only else "READ WRITE")
    if connection.deferrable is not None:
        words.append("DEFERRABLE" if connection.deferrable else "NOT DEFERRABLE")
    return " ".join(words)


def _text_of(query: Any, connection: psycopg.BaseConnection[Any]) -> str:
    if isinstance(query, str):
        return query
    if isinstance(query, sql.Composable):
        return query.as_string(connection)
    if isinstance(query, bytes):
        return query.decode(errors="replace")
    return " ".join(query.strings)  # a template string
