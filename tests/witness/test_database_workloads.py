"""Random SQL, with and without a witness: the same results, and effects that are the difference."""

import itertools
import random
import sqlite3
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager

import psycopg
import pytest

from otel_evidence import Tool
from otel_evidence.contract.digests import DigestKey
from otel_evidence.witness import carry_token, connect_sqlite
from tests.recording import KEY
from tests.services.postgres import new_database, pgbouncer
from tests.services.tools import wait_for

NAMES, VALUES = "abcde", range(4)
SHARED = """
CREATE TABLE accounts (name text PRIMARY KEY, value integer, code integer UNIQUE);
CREATE TABLE payments (id {id}, name text, value integer, code integer UNIQUE);
CREATE TABLE notes (name text, value integer, code integer);
CREATE TABLE cards (id {id}, name text REFERENCES accounts ON DELETE CASCADE ON UPDATE CASCADE,
                    value integer, code integer);
CREATE UNIQUE INDEX one_code_a_card ON cards (upper(name), (code % 2) DESC) WHERE value > 0;
"""
SQLITE = f"""{SHARED.format(id="INTEGER PRIMARY KEY")}
CREATE TABLE orders (name text, value integer, code integer UNIQUE ON CONFLICT REPLACE,
                     PRIMARY KEY (name, value)) WITHOUT ROWID;
CREATE TABLE failures (one);
CREATE TRIGGER log AFTER DELETE ON payments BEGIN
  INSERT INTO notes VALUES (OLD.name, OLD.value, NULL);
END;
"""
POSTGRES = f"""{SHARED.format(id="serial PRIMARY KEY")}
CREATE TABLE orders (name text, value integer, code integer, PRIMARY KEY (name, value))
  PARTITION BY LIST (value);
CREATE TABLE low_orders PARTITION OF orders FOR VALUES IN (0, 1);
CREATE TABLE high_orders PARTITION OF orders DEFAULT;
ALTER TABLE notes REPLICA IDENTITY FULL;
CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS
  $$ BEGIN INSERT INTO notes VALUES (OLD.name, OLD.value, NULL); RETURN NULL; END $$;
CREATE TRIGGER log AFTER DELETE ON payments FOR EACH ROW EXECUTE FUNCTION log();
"""
TABLES = ("accounts", "payments", "notes", "cards", "orders")
MAPPING = 'component = "db"\n' + "".join(
    f"""[tables.{table}]
    target = "{table}:{{name}}"
    change = {{ a = "old.name", b = "old.value", c = "new.name", d = "new.value" }}
    """
    for table in TABLES
)
INSERT = "INTO {t} (name, value, code) VALUES ('{n}', {v}, {c})"
STATEMENTS = [
    *[f"INSERT {INSERT} ON CONFLICT DO NOTHING"] * 4,
    f"INSERT {INSERT}",
    f"INSERT {INSERT}, ('{{m}}', {{v}}, NULL) ON CONFLICT DO NOTHING RETURNING name, value",
    "INSERT INTO accounts VALUES ('{n}', {v}, NULL) ON CONFLICT (name) DO UPDATE SET value = {v}",
    "UPDATE {t} SET value = {v} WHERE name = '{n}'",
    "UPDATE {t} SET value = (value + 1) % 4 WHERE name = '{n}' AND value = {v} RETURNING value",
    "UPDATE {t} SET name = '{m}' WHERE name = '{n}'",
    "UPDATE {t} SET code = NULL WHERE value = {v}",
    "DELETE FROM {t} WHERE name = '{n}' AND value <= {v}",
    "SELECT name, value FROM {t}",
]
ONLY_SQLITE = [
    *[f"REPLACE {INSERT}"] * 2,
    f"INSERT OR REPLACE {INSERT}, ('{{m}}', {{v}}, {{v}})",
    f"INSERT OR IGNORE {INSERT}",
    "UPDATE OR REPLACE {t} SET code = {c}, value = {v} WHERE name = '{n}'",
    "UPDATE OR REPLACE {t} SET name = '{m}' WHERE name = '{n}'",
    "UPDATE OR IGNORE {t} SET code = {c} WHERE value = {v}",
    "SELECT last_insert_rowid(), changes()",
]
ONLY_POSTGRES = [
    "WITH gone AS (DELETE FROM {t} WHERE name = '{n}' RETURNING *) "
    "INSERT INTO notes SELECT '{m}', value FROM gone",
    "MERGE INTO orders USING (VALUES ('{n}'), ('{m}x')) AS s (n) ON name = n AND value = {v} "
    "WHEN MATCHED AND code > 2 THEN DELETE WHEN MATCHED THEN UPDATE SET value = (value + 2) % 4",
    "DO $$ BEGIN UPDATE {t} SET value = {v} WHERE name = '{n}'; END $$",
    "INSERT INTO payments (name, value) VALUES ('{n}', {v}); SELECT lastval()",
    "TRUNCATE notes",
]


def transactions(seed, statements, count):
    draw = random.Random(seed)

    def statement():
        return draw.choice(statements).format(
            t=draw.choice(TABLES),
            **{letter: draw.choice(NAMES) for letter in "nm"},
            v=draw.choice(VALUES),
            c=draw.randrange(6),
        )

    for _ in range(count):
        steps = [statement() for _ in range(draw.randint(1, 4))]
        if draw.random() < 0.2:
            steps += ["SAVEPOINT s", statement(), "ROLLBACK TO s", statement()]
        if draw.random() < 0.8:
            steps = ["BEGIN", *steps, "COMMIT" if draw.random() < 0.85 else "ROLLBACK"]
        else:
            steps = steps[:1]
        yield draw.random() < 0.85, f"{draw.choice(TABLES)}:{draw.choice(NAMES)}", steps


def results(connection, steps):
    seen = []
    for step in steps:
        try:
            cursor = connection.execute(step)
            while getattr(cursor, "nextset", bool)():
                pass
            rows = sorted(cursor.fetchall()) if cursor.description else None
            seen.append((step, rows, cursor.rowcount, getattr(cursor, "lastrowid", None)))
        except (sqlite3.Error, psycopg.Error) as error:
            seen.append((step, type(error)))
            if isinstance(error, sqlite3.Error):  # The last rowid is undefined after a failure.
                connection.execute("INSERT INTO failures VALUES (1)")
    return seen


def contents(connection):
    select = " UNION ALL ".join(f"SELECT '{table}', name, value FROM {table}" for table in TABLES)
    return Counter(connection.execute(select).fetchall())


def compare(scene, workload, agent, stranger, unwatched_agent, unwatched_stranger):
    """Returns the difference that each action made, as a database with no witness shows it."""
    differences, tool = {}, Tool("write", target=lambda given: given["target"], change=["value"])
    for is_agents, target, steps in workload:
        before = contents(unwatched_stranger)
        expected = results(unwatched_agent if is_agents else unwatched_stranger, steps)
        if is_agents:
            with scene.action(tool, target=target, value=0) as call:
                assert results(agent, steps) == expected
            differences[call.action_id] = contents(unwatched_stranger)
            differences[call.action_id].subtract(before)
        else:
            assert results(stranger, steps) == expected
    assert contents(stranger) == contents(unwatched_stranger)
    return {action: rows for action, each in differences.items() if (rows := nonzero(each))}


def nonzero(counts):
    return {row: count for row, count in counts.items() if count}


def reported(scene):
    """The same, from the effects. There are so few values that each digest can be looked up."""
    key, sides = DigestKey(KEY), [*itertools.product(NAMES, VALUES), (None, None)]
    targets = {key.digest("target", f"{t}:{n}"): (t, n) for t in TABLES for n in NAMES}
    changes = {
        key.digest("change", dict(zip("abcd", (*old, *new), strict=True))): (old, new)
        for old, new in itertools.product(sides, sides)
    }
    differences = defaultdict(Counter)
    for effect in {effect["event.id"]: effect for effect in scene.events("effect")}.values():
        if effect["effect.kind"] == "write":
            table, name = targets[effect["targets"]]
            for side, sign in zip(changes[effect["changes"]], (-1, 1), strict=True):
                if side[0] == name:
                    differences[effect["action.id"]][table, *side] += sign
    assert not any("tally.lost.causes" in tally for tally in scene.events("tally"))
    return {action: rows for action, each in differences.items() if (rows := nonzero(each))}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("pragma", ["journal_mode = WAL", "recursive_triggers = ON", "optimize"])
def test_sqlite(scene, pragma, seed):
    def connect(how, name):
        connection = scene.keep(how(scene.folder / name, isolation_level=None, timeout=60))
        for each in (pragma, "foreign_keys = ON", "synchronous = OFF"):
            connection.execute(f"PRAGMA {each}")
        return connection

    connections = [
        connect(connect_sqlite, "watched.db"),
        *(connect(sqlite3.connect, name) for name in ("watched.db", "plain.db", "plain.db")),
    ]
    for connection in connections[1::2]:
        connection.executescript(SQLITE)
    workload = transactions(f"{pragma}{seed}", STATEMENTS + ONLY_SQLITE, 300)
    with scene.watch(MAPPING, scene.folder / "watched.db"):
        differences = compare(scene, workload, *connections)
    assert len(differences) > 80
    assert reported(scene) == differences
    assert connections[0].total_changes == connections[2].total_changes


@contextmanager
def subscribed(scene, url, server):
    """A copy of the database, which must have kept up by the end of the block."""
    source, copy = (
        scene.keep(psycopg.connect(each, autocommit=True)) for each in (url, new_database(server))
    )
    copy.execute(POSTGRES)
    source.execute("CREATE PUBLICATION everything FOR TABLES IN SCHEMA public")
    source.execute("SELECT pg_create_logical_replication_slot('copy', 'pgoutput')")
    options = "create_slot = false, copy_data = false"
    copy.execute(
        f"CREATE SUBSCRIPTION copy CONNECTION '{url}' PUBLICATION everything WITH ({options})"
    )
    try:
        yield
        wait_for(lambda: contents(copy) == contents(source), "the subscriber")
    finally:
        copy.execute("DROP SUBSCRIPTION copy")


@pytest.mark.service
@pytest.mark.parametrize("setting", ["alone", "publication", "pooler"])
@pytest.mark.parametrize("fixture", ["postgres_server", "postgres_18_server"])
def test_postgres(scene, request, fixture, setting):
    server = request.getfixturevalue(fixture)
    watched, plain = new_database(server), new_database(server)
    for url in (watched, plain):
        with psycopg.connect(url) as admin:
            admin.execute(POSTGRES)
    with ExitStack() as stack:
        if setting == "publication":
            stack.enter_context(subscribed(scene, watched, server))
        if setting == "pooler":
            watched = stack.enter_context(pgbouncer(watched))
        connections = [
            scene.keep(psycopg.connect(url, autocommit=True, prepare_threshold=None))
            for url in (watched, watched, plain, plain)
        ]
        carry_token(connections[0])
        settings = "SELECT name, setting FROM pg_settings WHERE source = 'session'"
        workload = transactions(f"{fixture}{setting}", STATEMENTS + ONLY_POSTGRES, 300)
        with scene.watch(MAPPING, watched):
            differences = compare(scene, workload, *connections)
        assert connections[1].execute(settings).fetchall() == []
    assert len(differences) > 80
    assert reported(scene) == differences
