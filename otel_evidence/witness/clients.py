"""Makes a database or HTTP client send the token. No client library is imported here."""

import sqlite3
import sys
from collections.abc import Iterable
from typing import TypeVar

from otel_evidence.contract.errors import ConfigError
from otel_evidence.witness.http import clients as http_clients
from otel_evidence.witness.sqlite import client as sqlite_client
from otel_evidence.witness.threads import follow_threads
from otel_evidence.witness.web_requests import follow_requests

Client = TypeVar("Client")


def carry_token(client: Client, *, hosts: Iterable[str] = ()) -> Client:
    """Makes a client send the context token of whichever call uses it.

    Clients may be sync or async. SQLAlchemy may be on sqlite3, aiosqlite, psycopg or asyncpg, and
    Django on SQLite or psycopg; for another of Django's databases, pass `connections[alias]`. The
    token is looked up for each statement, so a pooled connection keeps none. Under autocommit, a
    PostgreSQL statement that may write gets a transaction of its own.

    A flush belongs to the call that changed the object, and a Django `on_commit` callback to the
    call that gave it. A write has no known call if two calls changed its object before one flush,
    or if its thread outlived its call. For code outside its run, a call is at work until the run
    ends. A web request includes its tasks and its jobs in a thread pool, but not a body that Flask
    streams. Start a task that serves other requests' calls at start-up, and not in a request.

    To follow calls, database clients wrap `Thread.start`, `ThreadPoolExecutor.submit`, SQLAlchemy's
    `Session.flush` and `Session.delete`, and the `__call__` of Django's ASGI handler, Starlette and
    Flask. They import the last two if they are installed.

    Args:
        client: A connection of psycopg, asyncpg or Django, a SQLAlchemy engine, a client of httpx
            or httpx2, or a requests session.
        hosts: An HTTP client sends the token only to these, and judges each redirect anew. Each is
            `name`, `name:port` or `*.domain`. The default is the host and port of its `base_url`.

    Returns:
        The same client.

    Raises:
        ConfigError: The client is of no supported kind, or is an HTTP client with no host to send
            to.
    """
    if is_of(client, "httpx", "Client") or is_of(client, "httpx2", "Client"):
        http_clients.attach_to_httpx(client, hosts)
    elif is_of(client, "httpx", "AsyncClient") or is_of(client, "httpx2", "AsyncClient"):
        http_clients.attach_to_async_httpx(client, hosts)
    elif is_of(client, "requests", "Session"):
        http_clients.attach_to_requests(client, hosts)
    elif is_of(client, "psycopg", "BaseConnection"):
        from otel_evidence.witness.postgres import psycopg_client

        psycopg_client.attach(client)
    elif is_of(client, "asyncpg.pool", "PoolConnectionProxy") or is_of(client, "asyncpg", "Pool"):
        raise ConfigError("to make an asyncpg pool carry the token, call `carry_token` in its init")
    elif is_of(client, "asyncpg", "Connection"):
        from otel_evidence.witness.postgres import asyncpg_client

        asyncpg_client.attach(client)
    elif is_of(client, "django.utils.connection", "ConnectionProxy") or is_of(
        client, "django.db.backends.base.base", "BaseDatabaseWrapper"
    ):
        from otel_evidence.witness.orm import django

        django.attach(client)
    elif is_of(client, "sqlalchemy", "Engine") or is_of(
        client, "sqlalchemy.ext.asyncio", "AsyncEngine"
    ):
        from otel_evidence.witness.orm import engines

        engines.attach(getattr(client, "sync_engine", client))  # type: ignore[arg-type]
    elif isinstance(client, sqlite3.Connection):
        if not isinstance(client, sqlite_client.Connection):
            raise ConfigError("open a SQLite connection with `connect_sqlite`, to carry the token")
    else:
        raise ConfigError(
            f"a {type(client).__name__} cannot carry the token; pass a connection of psycopg, "
            "asyncpg or Django, a SQLAlchemy engine, an httpx client or a requests session"
        )
    follow_threads()
    follow_requests()
    return client


def is_of(client: object, module: str, name: str) -> bool:
    """A library that has not been imported can have made no client."""
    return isinstance(client, getattr(sys.modules.get(module), name, ()))
