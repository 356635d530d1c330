"""An asyncpg connection carries the token, and behaves as before."""

import asyncio

import pytest

from otel_evidence import ConfigError
from otel_evidence.witness import carry_token
from tests.services.postgres import pgbouncer
from tests.witness.harness import CREDIT, INSERT, LOOK, rules

asyncpg = pytest.importorskip("asyncpg")
pytestmark = pytest.mark.service

ACME = CREDIT(12, "acme")
BY_PARAMETER = CREDIT("$1", "acme")


def run(pg, work):
    async def main():
        connection = carry_token(carry_token(await asyncpg.connect(pg.agent_url)))
        try:
            await work(connection)
        finally:
            await connection.close()

    asyncio.run(main())


@pytest.mark.parametrize("in_transaction", [True, False])
def test_every_way_of_writing_carries_it(pg, in_transaction):
    pg.admin.execute(f"CREATE PROCEDURE pay() LANGUAGE sql AS $$ {INSERT('acme', 12)} $$")

    async def work(db):
        prepared = await db.prepare(BY_PARAMETER)

        async def by_cursor():
            async with db.transaction():
                return [row async for row in db.cursor(f"{ACME} RETURNING 1")]

        async def by_prepared_cursor():
            async with db.transaction():
                await (await (await db.prepare(f"{ACME} RETURNING 1")).cursor()).fetch(1)

        ways = [
            lambda: db.execute(ACME),
            lambda: db.execute(f"SELECT 1; {ACME}"),
            lambda: db.execute("CALL pay()"),
            lambda: db.fetchval(query=f"{ACME} RETURNING 1"),
            lambda: db.executemany(BY_PARAMETER, [(5,), (7,)]),
            lambda: db.copy_records_to_table(
                "payments", records=[("acme", 12)], columns=["account", "cents"]
            ),
            lambda: prepared.fetch(12),
            by_cursor,
            by_prepared_cursor,
        ]
        if in_transaction:
            await db.transaction().start()
        for way in ways:
            with pg.action():
                await way()
            await db.execute("COMMIT AND CHAIN" if in_transaction else "SELECT 1")
        await db.execute(INSERT("acme", 12))
        await db.execute("COMMIT")

    run(pg, work)
    assert rules(pg) == [None] * 9 + ["unattributed_effect"]


def test_errors_timeouts_and_migrations_leave_it_usable(pg):
    select = "SELECT * FROM accounts WHERE name = $1"

    async def work(db):
        with pg.action():
            with pytest.raises(asyncpg.UniqueViolationError):
                await db.execute("INSERT INTO accounts VALUES ('acme')")
            with pytest.raises(TimeoutError):
                await db.execute("SELECT pg_sleep(60)", timeout=0.05)
            with pytest.raises(asyncpg.DivisionByZeroError):
                async with db.transaction():
                    await db.execute("SELECT 1 / 0")
            assert not db.is_in_transaction()
            assert len(await db.fetchrow(select, "acme")) == 3
            pg.admin.execute("ALTER TABLE accounts ADD frozen boolean")
            assert len(await db.fetchrow(select, "acme")) == 4
            assert await db.execute(ACME) == "UPDATE 1"

    run(pg, work)
    assert rules(pg) == [None]


@pytest.mark.parametrize("is_pooled", [True, False])
def test_a_pool_passes_no_token_on(pg, is_pooled):
    async def init(connection):
        carry_token(connection)

    async def pay(pool, cents):
        with pg.action(to="acme", cents=cents):
            await pool.execute(INSERT("acme", "$1"), cents)

    async def main(url):
        options = {"min_size": 2, "max_size": 2, "statement_cache_size": 0}
        async with asyncpg.create_pool(url, init=init, **options) as pool:
            with pytest.raises(ConfigError, match="init"):
                carry_token(pool)
            await asyncio.gather(*(pay(pool, cents) for cents in range(6)))
            with pg.action(LOOK):
                await pool.fetch("SELECT 1")
            await pool.execute(INSERT("acme", 12))

    with pgbouncer(pg.agent_url) as pooled:
        asyncio.run(main(pooled if is_pooled else pg.agent_url))
    assert rules(pg) == [None] * 7 + ["unattributed_effect"]
