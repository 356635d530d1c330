"""Makes a Django database send the token, on each thread's connection."""

import functools
from typing import Any

from django.core.handlers.asgi import ASGIHandler
from django.core.signals import request_finished, request_started
from django.db import connections
from django.db.backends.signals import connection_created

from otel_evidence.contract.errors import ConfigError
from otel_evidence.record.activity import current_request, start_request
from otel_evidence.witness.sqlite.client import Connection, combined
from otel_evidence.witness.threads import as_sender
from otel_evidence.witness.tokens import known_sender
from otel_evidence.witness.web_requests import marking_asgi, request_for

_aliases: set[str] = set()


def attach(database: Any) -> None:
    """The database's settings are shared by all threads."""
    database = connections[database.alias]
    if database.vendor == "sqlite":
        if database.connection and not isinstance(database.connection, Connection):
            if database.in_atomic_block:
                raise ConfigError("call `carry_token` on a Django database outside a transaction")
            database.close()
        options = database.settings_dict["OPTIONS"]
        options["factory"] = combined(Connection, options.get("factory", Connection))
    elif database.Database.__name__ != "psycopg":
        driver = database.Database.__name__
        raise ConfigError(f"the driver {driver} cannot carry the token; use psycopg or sqlite3")
    _aliases.add(database.alias)
    connection_created.connect(_on_connection)
    _follow_requests()
    if database.connection:
        _on_connection(connection=database)


@functools.cache
def _follow_requests() -> None:
    request_started.connect(_on_request_started)
    request_finished.connect(_on_request_finished)
    # Under ASGI a signal's receivers run in another context than the view.
    ASGIHandler.__call__ = marking_asgi(ASGIHandler.__call__)


def _on_connection(connection: Any, **signal: Any) -> None:
    if connection.alias not in _aliases:
        return
    if connection.vendor != "sqlite":
        from otel_evidence.witness.postgres import psycopg_client

        psycopg_client.attach(connection.connection)
    if "on_commit" not in vars(connection):
        connection.on_commit = functools.partial(_on_commit, connection.on_commit)


def _on_commit(register: Any, func: Any, *arguments: Any, **options: Any) -> None:
    """A callback runs when the transaction ends, which may be after the call that gave it."""
    register(as_sender(known_sender(), func) if callable(func) else func, *arguments, **options)


def _on_request_started(**signal: Any) -> None:
    if "scope" not in signal:
        start_request(request_for(signal.get("environ", {})))


def _on_request_finished(**signal: Any) -> None:
    if request := current_request():
        request.close()
