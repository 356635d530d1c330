"""A write carries the token of the call that made it, and never another."""

import asyncio
import gc
import sqlite3
import weakref
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg import sql
from psycopg.rows import dict_row
from sqlalchemy import create_engine, text
from sqlalchemy.ext.asyncio import create_async_engine

from otel_evidence import ConfigError
from otel_evidence.record.core import core
from otel_evidence.witness import carry_token, connect_sqlite, using_token
from otel_evidence.witness.sqlite.statements import write_of
from tests.witness.harness import CREDIT, INSERT, PASS, TOKEN, commit, waiting

ACME = CREDIT(12, "acme")


def owners(bank):
    """The action of each effect, in the order of the writes."""
    return [effect.get("action.id") for effect in sorted(bank.effects(), key=lambda e: e["time"])]


def test_a_connection_keeps_no_token(bank):
    with bank.action() as call:
        commit(bank.db, INSERT("acme", 12))
    commit(bank.db, INSERT("acme", 12))
    assert owners(bank) == [call.action_id, None]


def test_nor_does_a_transaction_that_outlives_its_action(bank):
    with bank.action() as first:
        bank.db.execute(INSERT("acme", 12))
        bank.db.execute("SAVEPOINT s")
    with bank.action() as second:
        bank.db.execute(INSERT("acme", 1))
        bank.db.execute("ROLLBACK TO s")
        bank.db.execute(INSERT("acme", 12))
    commit(bank.db, INSERT("acme", 12))
    assert owners(bank) == [first.action_id, second.action_id, None]


@pytest.mark.parametrize("isolation", [None, "AUTOCOMMIT"])
def test_nor_does_a_pool_of_sqlalchemy(bank, isolation):
    engine = create_engine(bank.url, pool_size=1, max_overflow=0, isolation_level=isolation)
    engine.connect().close()
    carry_token(carry_token(engine))

    def insert():
        with engine.begin() as connection:
            connection.execute(text(INSERT("acme", 12)))

    def pay(_):
        with bank.action() as call:
            insert()
        return call.action_id

    with ThreadPoolExecutor(4) as threads:
        actions = list(threads.map(pay, range(8)))
    insert()
    engine.dispose()
    *paid, last = owners(bank)
    assert (sorted(paid), last) == (sorted(actions), None)


def test_a_token_from_elsewhere_is_sent_only_if_it_is_one(bank):
    for token in (TOKEN, "'; DROP TABLE payments; --", f"{TOKEN}'"):
        with using_token(token):
            commit(bank.db, INSERT("acme", 12))
    with using_token(TOKEN), bank.action() as call:
        commit(bank.db, INSERT("acme", 12))
    assert owners(bank) == ["action", None, None, call.action_id]


@pytest.mark.parametrize("client", [object(), sqlite3.connect(":memory:")])
def test_a_client_that_cannot_carry_it_is_refused(client):
    with pytest.raises(ConfigError, match="carry the token"):
        carry_token(client)


class TestSqlite:
    def test_a_connection_outlasts_removal_and_installation(self, lite):
        lite.witness.remove()
        late = lite.connect()
        with using_token(TOKEN):
            commit(lite.db, ACME)
            commit(late, ACME)
        lite.witness.install()
        for connection in (lite.db, late):
            with lite.action():
                connection.execute(ACME)
                connection.rollback()
                commit(connection, ACME)
        assert lite.verdicts() == [PASS, PASS]

    @pytest.mark.parametrize("is_older", [True, False])
    @pytest.mark.parametrize("autocommit", [True, False])
    def test_the_applications_own_trigger_is_no_second_write(self, lite, is_older, autocommit):
        for table, event in (("accounts", "UPDATE OF balance"), ("payments", "INSERT")):
            column = "note" if table == "accounts" else "memo"
            lite.admin.execute(
                f"CREATE TRIGGER stamp_{table} AFTER {event} ON {table} BEGIN "
                f"UPDATE {table} SET {column} = random() WHERE rowid = NEW.rowid; END"
            )
        if is_older:
            lite.witness.install()
        connection = lite.connect(autocommit)
        for statement in (ACME, INSERT("acme", 12)):
            with lite.action():
                commit(connection, statement)
        assert lite.verdicts() == [PASS, PASS]

    def test_no_way_of_committing_joins_two_transactions(self, lite):
        def by_block():
            with lite.db:
                lite.db.execute(ACME)

        def by_another_cursor():
            sqlite3.Cursor(lite.db).execute(ACME)
            commit(lite.db, "SELECT 1")

        ways = [
            by_block,
            by_another_cursor,
            lambda: lite.db.executescript(f"BEGIN; {ACME}; COMMIT"),
            lambda: [lite.db.execute(statement) for statement in (ACME, "COMMIT")],
        ]
        for way in ways:
            with lite.action():
                way()
                way()
        assert [rule for _, rule, _ in lite.verdicts()] == ["duplicate_effect"] * len(ways)

    def test_the_applications_counts_and_ids_stay_its_own(self, lite):
        with lite.action():
            assert lite.db.execute(INSERT("acme", 12)).lastrowid == 1
            assert lite.db.execute(CREDIT(1, "nobody")).rowcount == 0
            assert lite.db.execute("SELECT changes(), last_insert_rowid()").fetchone() == (0, 1)
            lite.db.commit()
            lite.db.execute(f"WITH unused AS (SELECT 1) {CREDIT(1, 'nobody')}")
        assert not lite.db.in_transaction
        assert waiting(lite) == 3

    def test_a_column_that_was_added_later_is_written_to(self, lite):
        lite.admin.execute("ALTER TABLE accounts ADD COLUMN frozen")
        with using_token(TOKEN):
            commit(lite.db, "UPDATE accounts SET frozen = 1 WHERE name = 'acme'")
        assert [effect["effect.kind"] for effect in lite.effects()] == ["write"]

    def test_no_value_fails_the_applications_write(self, lite):
        with using_token(TOKEN):
            for value in ("x'00ff'", "CAST(x'ff' AS TEXT)", "9e999", "'a' || char(0)"):
                commit(lite.db, f"INSERT INTO accounts VALUES ({value}, {value}, '')")
        assert len(lite.effects()) == 4
        assert waiting(lite) == 0

    def test_a_forgotten_connection_is_collected(self, lite):
        forgotten = weakref.ref(connect_sqlite(lite.source))
        gc.collect()
        assert forgotten() is None

    def test_with_recursive_triggers_a_replaced_row_is_seen(self, lite):
        lite.db.execute("PRAGMA recursive_triggers = ON")
        commit(lite.stranger(), "DELETE FROM cards")
        with lite.action():
            commit(lite.db, "REPLACE INTO accounts VALUES ('acme', 112, '')")
        assert lite.verdicts() == [PASS]

    @pytest.mark.parametrize(
        ("statement", "table"),
        [
            ("/* delete from x */ update OR IGNORE Main.[a b] set c = 1", "a b"),
            ('INSERT INTO "a""b"(c) VALUES (1)', 'a"b'),
            ("WITH c AS (SELECT replace(a, 'update b', '')) DELETE FROM t", "t"),
            ("WITH c AS (SELECT 'update t') SELECT * FROM c", None),
            ("UPDATE other.t SET c = 1", None),
            ("EXPLAIN DELETE FROM t", None),
        ],
    )
    def test_the_table_of_a_statement(self, statement, table):
        assert getattr(write_of(statement), "table", None) == table


@pytest.mark.service
class TestPostgres:
    @pytest.mark.parametrize("autocommit", [True, False])
    def test_every_way_of_writing_carries_it(self, pg, autocommit):
        pg.admin.execute(f"CREATE PROCEDURE pay() LANGUAGE sql AS $$ {INSERT('acme', 12)} $$")
        db = pg.connect(autocommit=autocommit, cursor_factory=psycopg.ClientCursor)

        def by_copy():
            with db.cursor().copy("COPY payments (account, cents) FROM STDIN") as copy:
                copy.write_row(("acme", 12))

        def inside(block):
            with block:
                db.execute(INSERT("acme", 12))

        ways = [
            by_copy,
            lambda: inside(db.pipeline()),
            lambda: inside(db.transaction()),
            lambda: db.execute("CALL pay()"),
            lambda: db.execute(sql.SQL(ACME)),
            lambda: db.execute(f"-- a comment\n{ACME}".encode()),
            lambda: db.cursor().executemany(CREDIT("%s", "acme"), [(5,), (7,)]),
            lambda: list(db.cursor().stream(f"{ACME} RETURNING 1")),
        ]
        for way in ways:
            with pg.action():
                way()
                db.commit()
            setting = "SELECT current_setting('evidence.context', true)"
            assert not psycopg.Cursor(db).execute(setting).fetchone()[0]
            db.commit()
        assert pg.verdicts() == [PASS] * len(ways)

    def test_a_connection_behaves_as_before(self, pg):
        db = pg.connect(row_factory=dict_row)
        db.isolation_level, db.read_only = psycopg.IsolationLevel.SERIALIZABLE, True
        with pg.action():
            for name, value in (("isolation", "serializable"), ("read_only", "on")):
                setting = f"transaction_{name}"
                assert db.execute(f"SHOW {setting}").fetchone() == {setting: value}
            with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
                db.execute(ACME)
            db.execute("ROLLBACK")
            commit(pg.db, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", ACME)
            pg.connect(autocommit=True).execute("VACUUM accounts")
        assert pg.verdicts() == [PASS]

    @pytest.mark.parametrize("autocommit", [True, False])
    def test_tasks_that_share_a_connection_each_send_their_own(self, pg, autocommit):
        async def pay(connection, cents):
            with pg.action(to="acme", cents=cents):
                await connection.execute(INSERT("acme", cents))

        async def main():
            opened = await psycopg.AsyncConnection.connect(pg.agent_url, autocommit=autocommit)
            async with carry_token(opened) as connection:
                await asyncio.gather(*(pay(connection, cents) for cents in range(8)))
                await connection.execute(INSERT("acme", 12))

        asyncio.run(main())
        assert [rule for _, rule, _ in pg.verdicts()] == [None] * 8 + ["unattributed_effect"]

    def test_an_async_engine_sends_it(self, pg):
        async def pay(engine, cents):
            with pg.action(to="acme", cents=cents):
                async with engine.begin() as connection:
                    await connection.execute(text(INSERT("acme", cents)))

        async def main():
            engine = carry_token(create_async_engine(pg.url, pool_size=2, max_overflow=0))
            await asyncio.gather(*(pay(engine, cents) for cents in range(6)))
            await engine.dispose()

        asyncio.run(main())
        assert pg.verdicts() == [PASS] * 6

    def test_an_id_never_becomes_sql(self, pg):
        with pg.action() as call:
            core(call).event["evidence.key.id"] = "'; DROP TABLE cards; --"
            commit(pg.db, ACME)
        assert pg.admin.execute("SELECT count(*) FROM cards").fetchone() == (3,)
        assert owners(pg) == [None]

    def test_any_client_can_set_it_and_it_is_only_ever_text(self, pg):
        other = pg.stranger()
        for token in (TOKEN, "'); DROP TABLE accounts; --"):
            other.execute("SELECT set_config('evidence.context', %s, true)", [token])
            commit(other, ACME)
        assert owners(pg) == ["action", None]
