"""Schemas, column types and clients as applications really have them."""

import asyncio
import uuid
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal

import psycopg
import pytest
from psycopg_pool import AsyncConnectionPool, ConnectionPool
from sqlalchemy import create_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from otel_evidence import ConfigError, Tool
from otel_evidence.witness import carry_token
from tests.witness.harness import CREDIT, INSERT, PASS, TOUCH, commit, rules, watch_things

ACME = CREDIT(12, "acme")
SET = Tool("set", target="thing:{name}", change=["value"])
NOON = datetime(2026, 3, 4, 12, 0, 0, 250_000, UTC)


class Base(DeclarativeBase):
    pass


class Payment(Base):
    __tablename__ = "payments"
    id: Mapped[int] = mapped_column(primary_key=True)
    account: Mapped[str]
    cents: Mapped[int]


def test_an_orms_session_is_judged_by_what_it_commits(bank):
    engine = carry_token(create_engine(bank.url))
    for rows, end in ((1, Session.commit), (2, Session.commit), (1, Session.rollback)):
        with bank.action(), Session(engine) as session:
            payments = [Payment(account="acme", cents=0) for _ in range(rows)]
            session.add_all(payments)
            session.flush()
            for payment in payments:
                payment.cents = 12
            session.flush()
            end(session)
    engine.dispose()
    assert rules(bank) == [None, "duplicate_effect", "missing_effect"]


def test_a_row_that_loses_its_target_is_a_write_to_the_old_one(bank):
    for account in ("acme", "globex"):
        with bank.action(TOUCH, to=account):
            commit(bank.db, INSERT(account, 12))
        with bank.action(TOUCH):
            commit(bank.db, f"UPDATE payments SET account = NULL WHERE account = '{account}'")
    assert rules(bank) == [None, None, None, "target_mismatch"]


def test_a_record_from_before_the_mapping_changed_convicts_nobody(bank):
    bank.watch(bank.mapping.replace('change = ["cents"]', ""), bank.source).install()
    with bank.action():
        commit(bank.db, INSERT("acme", 12))
    bank.watch(bank.mapping, bank.source).install()
    assert rules(bank) == ["malformed_evidence"]


def test_triggers_that_left_with_a_renamed_table_are_missed(bank):
    bank.admin.execute("ALTER TABLE cards RENAME TO old_cards")
    bank.admin.execute("CREATE TABLE cards (id integer, account text)")
    with pytest.raises(ConfigError, match="triggers of 'cards'"):
        bank.witness.drain()


def test_a_boolean_column_holds_a_boolean(bank):
    watch_things(bank, "(name text, value boolean)")
    for approved, written in ((True, "true"), (False, "false"), (None, "NULL"), (True, "false")):
        with bank.action(SET, name="a", value=approved):
            commit(bank.db, f"INSERT INTO things VALUES ('a', {written})")
    assert rules(bank) == [None, None, None, "change_mismatch"]


def test_a_time_is_compared_by_value(bank):
    watch_things(bank, "(name text, value timestamptz)")
    for written in ("2026-03-04 12:00:00.000000+00:00", "2026-03-04 14:00:00+00:00"):
        with bank.action(SET, name="a", value="2026-03-04T14:00:00+02:00"):
            commit(bank.db, f"INSERT INTO things VALUES ('a', '{written}')")
    assert rules(bank) == [None, "change_mismatch"]


def test_a_floats_rounding_is_no_other_amount(bank):
    change = '{ value = "(new.dollars - old.dollars) * 100" }'
    watch_things(bank, "(name text PRIMARY KEY, dollars double precision)", change)
    commit(bank.stranger(), "INSERT INTO things VALUES ('a', 0.1)")
    for dollars in (0.2, 0.21):
        with bank.action(SET, name="a", value=20):
            commit(bank.db, f"UPDATE things SET dollars = dollars + {dollars}")
    assert rules(bank) == [None, "change_mismatch"]


class TestSqlite:
    def test_seventeen_digits_from_a_newer_release_are_no_other_amount(self, lite):
        change = '{ value = "(new.dollars - old.dollars) * 100" }'
        watch_things(lite, "(name text PRIMARY KEY, dollars real)", change)
        commit(lite.stranger(), "INSERT INTO things VALUES ('a', 0.1)")
        with lite.action(SET, name="a", value=20):
            commit(lite.db, "UPDATE things SET dollars = 0.3")
        lite.admin.execute(
            "UPDATE evidence_outbox SET new = replace(new, ?, ?)", [0.3, str(0.1 + 0.2)]
        )
        assert rules(lite) == [None]

    @pytest.mark.parametrize(
        "definition",
        [
            "(name PRIMARY KEY, amount)",
            "(name PRIMARY KEY, amount) WITHOUT ROWID",
            "(id INTEGER PRIMARY KEY, name UNIQUE, amount)",
        ],
    )
    def test_a_replaced_row_is_one_write_of_the_net_change(self, lite, definition):
        watch_things(lite, definition, '{ value = "new.amount - old.amount" }')
        commit(lite.stranger(), "INSERT INTO things (name, amount) VALUES ('a', 100)")
        for verb, amount in (("INSERT OR REPLACE", 112), ("replace", 12)):
            with lite.action(SET, name="a", value=12):
                commit(lite.db, f"{verb} INTO things (name, amount) VALUES ('a', {amount})")
        assert rules(lite) == [None, "change_mismatch"]
        assert lite.db.execute("PRAGMA recursive_triggers").fetchone() == (0,)

    def test_replacing_another_targets_row_writes_to_it(self, lite):
        replace = "REPLACE INTO payments (account, cents, request) VALUES (?, 12, 'k') RETURNING id"
        for number, account in enumerate(("globex", "acme"), 1):
            with lite.action(to=account, cents=12):
                assert lite.db.execute(replace, [account]).fetchall() == [(number,)]
                lite.db.commit()
        assert rules(lite) == [None, "target_mismatch"]

    def test_replacing_disturbs_no_query_that_is_being_read(self, lite):
        query = "SELECT name FROM accounts UNION ALL SELECT account FROM cards"
        with lite.action():
            for (name,) in lite.db.execute(query):
                lite.db.execute("REPLACE INTO payments (account) VALUES (?)", [name])
        assert lite.db.execute("SELECT count(*) FROM payments").fetchone() == (5,)

    def test_replacing_fires_no_more_of_the_applications_triggers(self, lite):
        lite.admin.execute("CREATE TRIGGER t AFTER DELETE ON payments BEGIN DELETE FROM cards; END")
        with lite.action():
            commit(lite.db, *["REPLACE INTO payments VALUES (1, 'acme', 12, '', '')"] * 2)
        assert lite.admin.execute("SELECT count(*) FROM cards").fetchone() == (3,)


@pytest.mark.service
class TestPostgres:
    @pytest.mark.parametrize(
        ("column", "value"),
        [
            ("numeric(30, 2)", Decimal("12345678901234567890.50")),
            ("double precision", 0.1 + 0.2),
            ("bigint", 2**60 + 1),
            ("uuid", uuid.UUID(int=2**100)),
            ("char(8)", "acme"),
            ("date", date(2026, 3, 4)),
            ("timestamp", NOON.replace(tzinfo=None)),
            ("timestamptz", NOON),
            ("timestamptz", NOON.replace(microsecond=0)),
        ],
    )
    def test_a_value_is_spelled_as_the_tool_spells_it(self, pg, column, value):
        watch_things(pg, f"(name {column} PRIMARY KEY, value {column})")
        commit(pg.db, "SET timezone = 'Asia/Tokyo'")
        with pg.action(SET, name=value, value=value):
            pg.db.execute("INSERT INTO things VALUES (%s, %s)", [value, value])
            pg.db.commit()
        assert pg.verdicts() == [PASS]

    def test_a_table_that_others_inherit_from_is_refused(self, pg):
        """A write to a child's row fires no row trigger of the parent, and would be `none`."""
        pg.admin.execute("CREATE TABLE old_cards () INHERITS (cards)")
        for command in (pg.witness.drain, pg.witness.install):
            with pytest.raises(ConfigError, match=r"tables\.cards\.target .* inherit"):
                command()

    def test_a_partition_is_watched_when_a_statement_names_it(self, pg):
        watch_things(pg, "(name text, value int) PARTITION BY LIST (name)", "[]")
        pg.admin.execute("CREATE TABLE a PARTITION OF things FOR VALUES IN ('a')")
        pg.admin.execute("CREATE TABLE rest PARTITION OF things DEFAULT")
        pg.witness.install()
        steps = (("c", "DELETE FROM a WHERE false"), ("a", "TRUNCATE a"), ("a", "TRUNCATE things"))
        for name, statement in steps:
            commit(pg.stranger(), "TRUNCATE things", "INSERT INTO things VALUES ('a'), ('b')")
            with pg.action(Tool("clear", target="thing:{name}"), name=name):
                commit(pg.db, statement)
        assert rules(pg) == [None, None, "target_mismatch"]
        assert [effect["effect.kind"] for effect in pg.effects()] == ["none"] + ["write"] * 3

    def test_a_partition_whose_triggers_are_off_is_missed(self, pg):
        watch_things(pg, "(name text, value int) PARTITION BY LIST (name)")
        pg.admin.execute("CREATE TABLE rest PARTITION OF things DEFAULT")
        pg.witness.drain()
        pg.admin.execute("ALTER TABLE rest DISABLE TRIGGER evidence_update")
        with pytest.raises(ConfigError, match="triggers of 'things'"):
            pg.witness.drain()

    @pytest.mark.parametrize("autocommit", [True, False])
    def test_a_script_carries_the_token_to_its_end_and_no_further(self, pg, autocommit):
        db = pg.connect(autocommit=autocommit)
        scripts = {
            f"BEGIN; {ACME}; COMMIT": None,
            f"SET LOCAL lock_timeout = '5s'; {ACME}": None,
            f"EXPLAIN ANALYZE {ACME}": None,
            f"DO $$ BEGIN {CREDIT(1, 'nobody')}; END $$": "missing_effect",
            f"{ACME}; COMMIT; {ACME}": "duplicate_effect",
            f"COMMIT; {ACME}": None,
            f"{ACME}; COMMIT; BEGIN; {ACME}": None,
            f"{ACME}; COMMIT; BEGIN; SELECT 1 / 0": None,
        }
        for script in scripts:
            with pg.action():
                with suppress(psycopg.errors.DivisionByZero):
                    db.execute(script)
                (db.rollback if "; BEGIN" in script else db.commit)()
            for _ in range(2):
                setting = db.execute("SELECT current_setting('evidence.context')").fetchone()
                db.rollback()
                assert setting == ("",)
        assert rules(pg) == list(scripts.values())

    def test_a_pool_passes_no_token_on(self, pg):
        def pay(pool):
            with pool.connection() as connection:
                connection.execute(INSERT("acme", 12))

        check = ConnectionPool.check_connection
        with ConnectionPool(pg.agent_url, min_size=1, configure=carry_token, check=check) as pool:
            for _ in range(7):  # psycopg prepares a statement on its sixth use
                with pg.action():
                    pay(pool)
            pay(pool)
        assert rules(pg) == [None] * 7 + ["unattributed_effect"]

    def test_nor_does_an_async_pool(self, pg):
        async def configure(connection):
            carry_token(connection)

        async def pay(pool, cents):
            with pg.action(to="acme", cents=cents):
                async with pool.connection() as connection:
                    await connection.execute(INSERT("acme", cents))

        async def main():
            pool = AsyncConnectionPool(pg.agent_url, min_size=2, configure=configure, open=False)
            async with pool:
                await asyncio.gather(*(pay(pool, cents) for cents in range(6)))

        asyncio.run(main())
        assert pg.verdicts() == [PASS] * 6
