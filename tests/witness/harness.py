"""An agent, a witness and a database, whose evidence stays in memory."""

import sqlite3
from contextlib import contextmanager

import psycopg
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_evidence import Policy, Tool, check
from otel_evidence.witness import Witness, carry_token, connect_sqlite
from otel_evidence.witness.sqlite.progress import ProgressFile
from tests.recording import Evidence, decide

TOKEN = "v1~run~action~parent~key"
PAY = Tool("pay", target="account:{to}", change=["cents"])
TOUCH = Tool("touch", target="account:{to}")
LOOK = Tool("look", target="account:{to}", writes=0)
PASS = ("pass", None, None)

SCHEMA = """
CREATE TABLE accounts (name text PRIMARY KEY, balance bigint, note text);
CREATE TABLE payments (id {id}, account text, cents bigint, request text UNIQUE, memo text);
CREATE TABLE cards (id {id}, account text REFERENCES accounts ON DELETE CASCADE);
INSERT INTO accounts VALUES ('acme', 100, 'secret'), ('globex', 100, 'secret');
INSERT INTO cards (account) VALUES ('acme'), ('acme'), ('globex');
"""
MAPPING = """
component = "database"
{top}
[tables.accounts]
target = "account:{{name}}"
scope = "table:accounts"
change = {{ cents = "new.balance - old.balance" }}

[tables.payments]
target = "account:{{account}}"
change = ["cents"]
agent_only = true

[tables.cards]
target = "card:{{id}}"
scope = "account:{{account}}"
"""
CREDIT = "UPDATE accounts SET balance = balance + {} WHERE name = '{}'".format
INSERT = "INSERT INTO payments (account, cents) VALUES ('{}', {})".format


class Scene(Evidence):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.agent = self.recorder()
        self.opened = []

    def file(self, text, name="witness.toml"):
        (self.folder / name).write_text(text, encoding="utf-8")
        return self.folder / name

    def keep(self, closable):
        self.opened.append(closable)
        return closable

    def watch(self, mapping, source, recorder=None, **options):
        recorder = recorder or self.recorder("witness")
        self.witness = self.keep(Witness(self.file(mapping), source, recorder=recorder, **options))
        return self.witness

    @contextmanager
    def action(self, tool=PAY, **arguments):
        arguments = arguments or {"to": "acme", "cents": 12}
        with self.agent.run(principal="user:17") as run:
            run.prompt("do it", origin="user_input")
            with decide(run, tool, arguments), self.agent.call(tool, arguments) as call:
                yield call

    def actions(self):
        self.witness.drain()
        actions = check(self.spans(), Policy()).actions
        # By decision: SQLite's clock has only milliseconds, so an effect can seem the earlier.
        return sorted(actions, key=lambda action: action.events[0].time if action.events else 0)

    def verdicts(self):
        return [(action.verdict, action.rule, action.stage) for action in self.actions()]

    def effects(self):
        self.witness.drain()
        return self.events("effect")

    def close(self):
        for closable in self.opened:
            closable.close()
        super().close()


class Sqlite(Scene):
    outbox = "evidence_outbox"

    def __init__(self, folder):
        super().__init__(folder)
        self.source = folder / "bank.db"
        self.admin = self.keep(sqlite3.connect(self.source, timeout=60, isolation_level=None))
        self.admin.execute("PRAGMA synchronous = OFF")
        self.admin.executescript(SCHEMA.format(id="INTEGER PRIMARY KEY"))
        self.mapping = MAPPING.format(top="")
        self.watch(self.mapping, self.source).install()
        self.db = self.connect()

    def connect(self, autocommit=False):
        level = None if autocommit else "DEFERRED"
        options = {"timeout": 60, "isolation_level": level, "check_same_thread": False}
        connection = self.keep(connect_sqlite(self.source, **options))
        connection.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = OFF")
        return connection

    def stranger(self):
        return self.keep(sqlite3.connect(self.source, timeout=60, check_same_thread=False))

    @property
    def url(self):
        return f"sqlite:///{self.source}"


class Postgres(Scene):
    outbox = "otel_evidence.outbox"

    def __init__(self, folder, url):
        super().__init__(folder)
        self.source = url
        self.agent_url = url.replace("postgres@", "agent@")
        self.admin = self.keep(psycopg.connect(url, autocommit=True))
        for kind in ("TABLES", "SEQUENCES", "SCHEMAS"):
            self.admin.execute(
                f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO agent, application"
            )
        self.admin.execute(SCHEMA.format(id="serial PRIMARY KEY"))
        self.mapping = MAPPING.format(top='agent_roles = ["agent"]')
        self.watch(self.mapping, url).install()
        self.db = self.connect()

    def connect(self, **options):
        return self.keep(carry_token(psycopg.connect(self.agent_url, **options)))

    def stranger(self):
        return self.keep(psycopg.connect(self.source.replace("postgres@", "application@")))

    @property
    def url(self):
        return self.agent_url.replace("postgresql:", "postgresql+psycopg:")


def commit(connection, *statements):
    for statement in statements:
        connection.execute(statement)
    connection.commit()


def watch_things(bank, definition, change='["value"]'):
    bank.admin.execute(f"CREATE TABLE things {definition}")
    mapping = f'component = "db"\n[tables.things]\ntarget = "thing:{{name}}"\nchange = {change}'
    bank.watch(mapping, bank.source).install()


def rules(bank):
    return [rule for _, rule, _ in bank.verdicts()]


def waiting(bank):
    """The records that have not been delivered."""
    done = ProgressFile(bank.source).progress().done.id if isinstance(bank, Sqlite) else 0
    return bank.admin.execute(f"SELECT count(*) FROM {bank.outbox} WHERE id > {done}").fetchall()[
        0
    ][0]


class Flaky(SpanExporter):
    """Passes spans on while it is up."""

    def __init__(self, exporter):
        self.exporter, self.is_up = exporter, False

    def export(self, spans):
        return self.exporter.export(spans) if self.is_up else SpanExportResult.FAILURE
