"""Makes a SQLAlchemy engine's connections send the token."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

from sqlalchemy import Engine, event
from sqlalchemy.exc import DisconnectionError

from otel_evidence.contract.errors import ConfigError
from otel_evidence.witness.orm.sessions import follow_sessions
from otel_evidence.witness.sqlite.client import Connection, combined
from otel_evidence.witness.tokens import Sender, current_sender, sending_as

_CARRIES = "otel_evidence.carries_token"
_HAND_OVER = "SELECT evidence_take_over(?)"
_handed_over: dict[int, Sender] = {}
_numbers = itertools.count()


class _ThreadsConnection(Connection):
    """aiosqlite runs statements on a thread of its own, so each one's sender is handed over."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        senders: list[Sender] = []
        self._next_sender = senders
        self.create_function("evidence_take_over", 1, lambda n: senders.append(_handed_over[n]))

    def run_statement(self, sql: str, run: Callable[[], Any]) -> Any:
        if sql == _HAND_OVER:
            self._next_sender.clear()
            return run()
        with sending_as(self._next_sender.pop() if self._next_sender else current_sender()):
            return super().run_statement(sql, run)


def attach(engine: Engine) -> None:
    if engine.driver not in _LISTENERS:
        drivers = "psycopg, asyncpg, sqlite3 or aiosqlite"
        raise ConfigError(f"the driver {engine.driver} cannot carry the token; use {drivers}")
    follow_sessions()
    for name, listener in _LISTENERS[engine.driver].items():
        if not event.contains(engine, name, listener):
            event.listen(engine, name, listener)
    is_file = engine.url.database not in (None, "", ":memory:")
    if engine.dialect.name == "sqlite" and is_file:
        event.listen(engine, "checkout", _replace_if_plain)


def _attach_psycopg(connection: Any, record: Any, proxy: Any) -> None:
    from otel_evidence.witness.postgres import psycopg_client

    psycopg_client.attach(record.driver_connection)


def _attach_asyncpg(connection: Any, record: Any, proxy: Any) -> None:
    from otel_evidence.witness.postgres import asyncpg_client

    asyncpg_client.attach(record.driver_connection)


def _use_class(ours: type, dialect: Any, record: Any, arguments: Any, options: Any) -> None:
    options["factory"] = combined(ours, options.get("factory", ours))
    record.info[_CARRIES] = True


def _replace_if_plain(connection: Any, record: Any, proxy: Any) -> None:
    """The pool drops a connection that it opened earlier, and opens another."""
    if not (record.info.get(_CARRIES) or isinstance(connection, Connection)):
        if record.record_info.get(_CARRIES):
            advice = "let the engine's creator call `connect_sqlite`"
            raise ConfigError(f"the engine's connections cannot carry the token; {advice}")
        record.record_info[_CARRIES] = True
        raise DisconnectionError("the connection cannot carry the token")


def _hand_over(connection: Any, cursor: Any, *statement: Any) -> None:
    if connection.info.get(_CARRIES):
        _handed_over[number := next(_numbers)] = current_sender()
        own_cursor = connection.connection.cursor()
        try:
            own_cursor.execute(_HAND_OVER, (number,))
        finally:
            del _handed_over[number]
            own_cursor.close()


_LISTENERS: dict[str, dict[str, Any]] = {
    "psycopg": {"checkout": _attach_psycopg},
    "asyncpg": {"checkout": _attach_asyncpg},
    "pysqlite": {"do_connect": functools.partial(_use_class, Connection)},
    "aiosqlite": {
        "do_connect": functools.partial(_use_class, _ThreadsConnection),
        "before_cursor_execute": _hand_over,
    },
}
