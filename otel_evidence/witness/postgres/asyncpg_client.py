"""Makes an asyncpg connection say which action each statement is for."""

import asyncio
import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from contextlib import suppress
from typing import Any

import asyncpg
from asyncpg.prepared_stmt import PreparedStatement

from otel_evidence.witness.postgres.carrier import IS_DIRECT, Carrier

_QUERIES = ("execute", "executemany", "fetch", "fetchval", "fetchrow", "fetchmany")
_COPIES = ("copy_to_table", "copy_records_to_table")
Work = Callable[[], Awaitable[Any]]


def attach(connection: Any) -> None:
    """A connection has no room for attributes, so it gets a class of its own."""
    theirs = type(connection)
    if hasattr(theirs, "evidence_carrier"):
        return
    carrier = Carrier()
    methods: dict[str, Any] = {"__slots__": (), "evidence_carrier": carrier}
    for name in (*_QUERIES, "copy_from_query", *_COPIES):
        if hasattr(theirs, name):
            methods[name] = _carrying(getattr(theirs, name), "COPY" if name in _COPIES else None)

    async def prepare(self: Any, query: str, **options: Any) -> Any:
        return _Prepared(await theirs.prepare(self, query, **options), self)

    def cursor(self: Any, query: str, *arguments: Any, **options: Any) -> Any:
        return _CursorFactory(theirs.cursor(self, query, *arguments, **options), self, query)

    methods |= {"prepare": prepare, "cursor": cursor, "evidence_execute": theirs.execute}
    connection.__class__ = type(theirs.__name__, (theirs,), methods)


def _carrying(method: Any, text: str | None) -> Any:
    @functools.wraps(method)
    async def carrying(connection: Any, *arguments: Any, **options: Any) -> Any:
        query = arguments[0] if arguments else options.get("query") or options.get("command")
        work = functools.partial(method, connection, *arguments, **options)
        return await _run(connection, text or str(query), work)

    return carrying


class _Prepared:
    def __init__(self, statement: PreparedStatement, connection: Any) -> None:
        self._statement, self._connection = statement, connection

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._statement, name)
        if name not in (*_QUERIES, "explain"):
            return member

        async def carrying(*arguments: Any, **options: Any) -> Any:
            work = functools.partial(member, *arguments, **options)
            return await _run(self._connection, self._statement.get_query(), work)

        return carrying

    def cursor(self, *arguments: Any, **options: Any) -> Any:
        factory = self._statement.cursor(*arguments, **options)
        return _CursorFactory(factory, self._connection, self._statement.get_query())


class _CursorFactory:
    """A cursor is opened by awaiting or by iterating, and only inside a transaction."""

    def __init__(self, factory: Any, connection: Any, text: str) -> None:
        self._factory, self._connection, self._text = factory, connection, text

    def __await__(self) -> Generator[Any, None, Any]:
        return self._open().__await__()

    async def __aiter__(self) -> AsyncIterator[Any]:
        await self._set()
        async for row in self._factory:
            yield row

    async def _open(self) -> Any:
        await self._set()
        return await self._factory

    async def _set(self) -> None:
        if self._connection.is_in_transaction():
            await _run(self._connection, self._text, functools.partial(asyncio.sleep, 0))


async def _run(connection: Any, text: str, work: Work) -> Any:
    if connection.is_closed():
        return await work()
    carrier: Carrier = connection.evidence_carrier
    await _clean_up(connection)
    is_idle = not connection.is_in_transaction()
    if (plan := carrier.plan(text, is_idle=is_idle, is_autocommit=True)).needs_to_know:
        status = await connection.evidence_execute(IS_DIRECT.format(connection.get_server_pid()))
        carrier.is_direct = status == "SELECT 1"
        plan = carrier.plan(text, is_idle=is_idle, is_autocommit=True)
    if plan.needs_transaction:
        try:
            return await _in_transaction(connection, plan.commands, work)
        except asyncpg.InvalidCachedStatementError:
            # After a migration asyncpg tries once more, but not inside a transaction.
            return await _in_transaction(connection, plan.commands, work)
    try:
        if plan.commands:
            await connection.evidence_execute(plan.commands)
        return await work()
    finally:
        await _clean_up(connection)


async def _in_transaction(connection: Any, commands: str, work: Work) -> Any:
    has_begun = False
    try:
        await connection.evidence_execute(f"BEGIN; {commands}")
        has_begun = True
        result = await work()
    except BaseException as error:
        if has_begun or isinstance(error, asyncio.CancelledError):
            # The application is to get the first error, and not one from a broken connection.
            with suppress(asyncpg.PostgresError, asyncpg.InterfaceError, OSError):
                await connection.evidence_execute("ROLLBACK")
        raise
    await connection.evidence_execute("COMMIT")
    return result


async def _clean_up(connection: Any) -> None:
    carrier: Carrier = connection.evidence_carrier
    if carrier.session_holds_token and not connection.is_closed():
        with suppress(asyncpg.InFailedSQLTransactionError):  # It is tried again later.
            commands = carrier.cleanup(is_idle=not connection.is_in_transaction())
            await connection.evidence_execute(commands)
