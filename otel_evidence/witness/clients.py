"""Makes a database or HTTP client send the token. No client library is imported here."""

import sqlite3
import sys
from collections.abc import Iterable
from typing import Any, TypeVar

from otel_evidence.contract.errors import ConfigError
from otel_evidence.witness.http import clients as http_clients
from otel_evidence.witness.sqlite import client as sqlite_client

Client = TypeVar("Client")


def carry_token(client: Client, *, hosts: Iterable[str] = ()) -> Client:
    """Makes `client` send the token of whichever call uses it, and returns `client`.

    It takes a psycopg connection, a SQLAlchemy engine, an httpx client or a requests session.
    An HTTP client sends the token only to `hosts`: `name`, `name:port` or `*.domain`.
    """
    if _is(client, "httpx", "Client") or _is(client, "httpx2", "Client"):
        http_clients.attach_to_httpx(client, hosts)
    elif _is(client, "httpx", "AsyncClient") or _is(client, "httpx2", "AsyncClient"):
        http_clients.attach_to_async_httpx(client, hosts)
    elif _is(client, "requests", "Session"):
        http_clients.attach_to_requests(client, hosts)
    elif _is(client, "psycopg", "BaseConnection"):
        _attach_to_psycopg(client)
    elif _is(client, "sqlalchemy", "Engine") or _is(
        client, "sqlalchemy.ext.asyncio", "AsyncEngine"
    ):
        _attach_to_engine(getattr(client, "sync_engine", client))
    elif isinstance(client, sqlite3.Connection):
        if not isinstance(client, sqlite_client.Connection):
            raise ConfigError("open a SQLite connection with `connect_sqlite`, to carry the token")
    else:
        raise ConfigError(
            f"a {type(client).__name__} cannot carry the token; pass a psycopg connection, "
            "a SQLAlchemy engine, an httpx client or a requests session"
        )
    return client


def _is(client: object, module: str, name: str) -> bool:
    return isinstance(client, getattr(sys.modules.get(module), name, ()))


def _attach_to_psycopg(connection: Any) -> None:
    from otel_evidence.witness.postgres import client as postgres_client

    postgres_client.attach(connection)


def _attach_to_engine(engine: Any) -> None:
    from sqlalchemy import event

    if engine.driver == "psycopg":
        event.listen(engine, "checkout", _on_checkout)
    elif engine.driver != "pysqlite":
        raise ConfigError(
            f"the driver {engine.driver} cannot carry the token; use psycopg or sqlite3"
        )
    elif not event.contains(engine, "do_connect", _on_connect):
        event.listen(engine, "do_connect", _on_connect)
        if engine.url.database not in (None, "", ":memory:"):
            engine.dispose()  # the connections that it has are of the plain class


def _on_checkout(connection: Any, record: Any, proxy: Any) -> None:
    _attach_to_psycopg(record.driver_connection)


def _on_connect(dialect: Any, record: Any, arguments: Any, options: dict[str, Any]) -> None:
    options["factory"] = sqlite_client.Connection
