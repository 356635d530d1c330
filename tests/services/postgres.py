"""Real PostgreSQL servers, started as the example starts its own, and a real PgBouncer."""

import os
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

from examples.postgres.server import temporary_postgres
from tests.services.tools import CACHE, free_port, is_listening, require_tool, wait_for

ROLES = ("agent", "application")


@pytest.fixture(scope="session")
def postgres_server():
    """The URL of a server's superuser, without a database."""
    with _server(require_tool("initdb", *Path("/usr/lib/postgresql").glob("*/bin"))) as url:
        yield url


@pytest.fixture(scope="session")
def postgres_18_server():
    with _server(require_tool(str((CACHE / "postgres-18" / "bin" / "initdb").resolve()))) as url:
        yield url


@pytest.fixture
def postgres(postgres_server):
    """The superuser's URL of an empty database. The roles `agent` and `application` may log in."""
    return new_database(postgres_server)


def new_database(server):
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    return f"{server}/{name}"


@contextmanager
def pgbouncer(url, pool_size=1):
    """The same URL through a pooler, which gives each transaction whichever session is free."""
    program, server, port = require_tool("pgbouncer", "/usr/sbin"), urlsplit(url).port, free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        Path(folder, "users").write_text("".join(f'"{r}" ""\n' for r in ("postgres", *ROLES)))
        Path(folder, "pooler.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = trust\nauth_file = {folder}/users\n"
            f"pool_mode = transaction\ndefault_pool_size = {pool_size}\n"
        )
        user = "nobody" if os.geteuid() == 0 else None
        with subprocess.Popen([program, "-q", f"{folder}/pooler.ini"], user=user) as pooler:
            try:
                wait_for(lambda: is_listening(port), "PgBouncer")
                yield url.replace(f":{server}/", f":{port}/")
            finally:
                pooler.kill()


@contextmanager
def _server(initdb):
    with temporary_postgres(initdb) as url:
        with psycopg.connect(url, autocommit=True) as admin:
            admin.execute("".join(f"CREATE ROLE {role} LOGIN;" for role in ROLES))
            admin.execute("ALTER SYSTEM SET fsync = off")
            admin.execute("SELECT pg_reload_conf()")
        yield url
