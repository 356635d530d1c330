"""A write belongs to the call that made it, whenever and wherever it is sent."""

import asyncio
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import pytest
from sqlalchemy import Column, ForeignKey, Table, create_engine, event, select, text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship
from sqlalchemy.pool import AsyncAdaptedQueuePool

from otel_evidence import ConfigError
from otel_evidence.witness import carry_token, connect_sqlite, using_token
from tests.witness.harness import CREDIT, INSERT, LOOK, MAPPING, commit, rules

ACME = CREDIT(12, "acme")
GLOBEX = CREDIT(12, "globex")


class Base(DeclarativeBase):
    pass


class Card(Base):
    __tablename__ = "cards"
    id: Mapped[int] = mapped_column(primary_key=True)
    account: Mapped[str] = mapped_column(ForeignKey("accounts.name"))


class Payment(Base):
    __tablename__ = "payments"
    id: Mapped[int] = mapped_column(primary_key=True)
    account: Mapped[str]
    cents: Mapped[int]


HOLDERS = Table(
    "holders",
    Base.metadata,
    Column("account", ForeignKey("accounts.name")),
    Column("card", ForeignKey("cards.id")),
)


class Account(Base):
    __tablename__ = "accounts"
    name: Mapped[str] = mapped_column(primary_key=True)
    balance: Mapped[int]
    cards: Mapped[list[Card]] = relationship(cascade="all, delete-orphan")
    shared_cards: Mapped[list[Card]] = relationship(secondary=HOLDERS)


@pytest.fixture(params=["lite", pytest.param("pg", marks=pytest.mark.service)])
def bank(request):
    """The application and the agent share a role, so that only a token tells them apart."""
    bank = request.getfixturevalue(request.param)
    bank.mapping = MAPPING.format(top="")
    bank.watch(bank.mapping, bank.source).install()
    return bank


@pytest.fixture
def session(bank):
    bank.admin.execute("CREATE TABLE holders (account text, card integer)")
    engine = carry_token(create_engine(bank.url))
    with Session(engine) as session:
        yield session
    engine.dispose()


def in_thread(work, *arguments):
    thread = threading.Thread(target=work, args=arguments)
    thread.start()
    thread.join()


class Worker:
    """A thread that was there before any call, and takes statements from a queue."""

    def __init__(self, connection):
        self._jobs = queue.Queue()
        threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def write(self, statement):
        self._jobs.put(statement)
        self._jobs.join()

    def close(self):
        self._jobs.put(None)

    def _serve(self, connection):
        for statement in iter(self._jobs.get, None):
            commit(connection, statement)
            self._jobs.task_done()


class TestThreads:
    def test_a_pools_job_and_a_new_thread_write_for_their_call(self, bank):
        async def by_loop():
            await asyncio.get_running_loop().run_in_executor(None, commit, bank.db, ACME)

        with ThreadPoolExecutor(1) as pool:
            for way in (
                lambda: pool.submit(commit, bank.db, ACME).result(),
                lambda: pool.submit(commit, bank.db, ACME).result(),
                lambda: in_thread(commit, bank.db, ACME),
                lambda: asyncio.run(by_loop()),
            ):
                with bank.action():
                    way()
            pool.submit(commit, bank.db, GLOBEX).result()
            with bank.action():
                commit(bank.db, ACME)
                pool.submit(commit, bank.db, GLOBEX).result()
        assert rules(bank) == [None] * 4 + ["target_mismatch"]

    def test_a_job_that_runs_after_its_call_is_still_its(self, bank):
        may_go = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            with bank.action(LOOK):
                pool.submit(lambda: may_go.wait() and commit(bank.db, ACME))
            may_go.set()
        assert rules(bank) == ["unapproved_write"]

    def test_a_thread_that_outlives_its_call_writes_for_nobody_known(self, bank):
        with bank.action(LOOK):
            worker = bank.keep(Worker(bank.db))
        worker.write(ACME)
        assert rules(bank) == [None, "unattributed_effect"]

    def test_a_workers_write_alarms_only_while_a_call_may_be_behind_it(self, bank):
        worker, stranger = bank.keep(Worker(bank.db)), bank.keep(Worker(bank.stranger()))
        worker.write(ACME)
        with bank.action(LOOK):
            stranger.write(ACME)
        worker.write(ACME)
        assert rules(bank) == [None]
        with bank.action(LOOK):
            worker.write(ACME)
        assert sorted(rules(bank), key=bool) == [None, None, "unattributed_effect"]

    def test_code_can_say_that_it_works_for_no_call(self, bank):
        def request():
            with using_token(None):
                commit(bank.db, GLOBEX)

        with bank.action(LOOK):
            in_thread(request)
        assert rules(bank) == [None]

    def test_the_applications_context_variables_stay_behind(self, lite):
        variable, seen = ContextVar("variable", default="unset"), []
        variable.set("set")
        with lite.action(LOOK), ThreadPoolExecutor(1) as pool:
            pool.submit(lambda fn: seen.append((fn, variable.get())), fn="own").result()
        assert seen == [("own", "unset")]

    def test_threads_that_share_a_sqlite_connection_do_not_deadlock(self, lite):
        connection = lite.connect(autocommit=True)

        def pay(_):
            with lite.action():
                connection.execute(INSERT("acme", 12))
                list(connection.execute("SELECT * FROM payments"))

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(pay, range(100)))
        assert rules(lite) == [None] * 100


class TestLateFlush:
    def test_each_object_goes_under_the_call_that_changed_it(self, bank, session):
        accounts = session.scalars(select(Account).order_by(Account.name)).all()
        for account, cents in zip(accounts, (5, 7), strict=True):
            with bank.action(to=account.name, cents=cents):
                account.balance += cents
            with bank.action(to=account.name, cents=cents):
                session.add(Payment(account=account.name, cents=cents))
        session.add(Account(name="the application's own", balance=0))
        session.commit()
        assert rules(bank) == [None] * 4
        assert session.connection_callable is None

    @pytest.mark.parametrize(
        "change",
        [
            lambda session, account: setattr(account, "balance", 0),
            lambda session, account: session.delete(account),
            lambda session, account: session.add(Payment(account="acme", cents=1)),
            lambda session, account: account.cards.pop(),
            lambda session, account: account.cards.append(Card(id=9)),
            lambda session, account: account.shared_cards.append(account.cards[0]),
        ],
    )
    def test_a_read_only_tool_that_changes_an_object_does_not_pass(self, bank, session, change):
        holders = '[tables.holders]\ntarget = "account:{account}"'
        bank.watch(bank.mapping + holders, bank.source).install()
        account = session.get(Account, "acme")
        assert (len(account.cards), account.shared_cards) == (2, [])
        with bank.action(LOOK):
            change(session, account)
        session.commit()
        assert [verdict for verdict, _, _ in bank.verdicts()] == ["violation"]

    def test_a_flush_is_not_the_work_of_the_call_whose_query_caused_it(self, bank, session):
        acme, globex = session.scalars(select(Account).order_by(Account.name))
        globex.balance = 0
        with bank.action():
            acme.balance += 12
        with bank.action(LOOK):
            session.scalars(select(Account)).all()
        session.commit()
        assert rules(bank) == [None, None]

    def test_one_statement_for_two_calls_is_neithers(self, bank, session):
        account = session.get(Account, "acme")
        for _ in range(2):
            with bank.action(LOOK):
                account.balance += 12
        session.commit()
        assert rules(bank) == [None, None, "unattributed_effect"]

    def test_a_change_that_was_rolled_back_is_forgotten(self, bank, session):
        account = session.get(Account, "acme")
        with bank.action(LOOK):
            account.balance = 0
        session.rollback()
        account.balance = 1
        session.commit()
        assert rules(bank) == [None]

    def test_a_listener_can_use_the_connection_that_it_is_handed(self, bank, session):
        def count(mapper, connection, payment):
            with Session(connection) as inner:
                counts.append(inner.scalar(text("SELECT count(*) FROM accounts")))

        counts = []
        event.listen(Payment, "after_insert", count)
        try:
            for cents in (1, 2):
                with bank.action(to="acme", cents=cents):
                    session.add(Payment(account="acme", cents=cents))
            session.commit()
        finally:
            event.remove(Payment, "after_insert", count)
        assert (counts, rules(bank)) == ([2, 2], [None, None])


@pytest.mark.parametrize("isolation", [None, "AUTOCOMMIT"])
@pytest.mark.parametrize(
    ("fixture", "driver"),
    [
        ("lite", "aiosqlite"),
        pytest.param("pg", "asyncpg", marks=pytest.mark.service),
        pytest.param("pg", "psycopg", marks=pytest.mark.service),
    ],
)
def test_async_sqlalchemy(request, fixture, driver, isolation):
    pytest.importorskip(driver)
    bank = request.getfixturevalue(fixture)
    dialect, _, rest = bank.url.replace("+psycopg", "").partition(":")

    async def pay(engine, cents):
        async with AsyncSession(engine) as session:
            with bank.action(to="acme", cents=cents):
                await session.execute(text(INSERT("acme", cents)))
            with bank.action(to="globex", cents=cents):
                session.add(Payment(account="globex", cents=cents))
            await session.commit()

    async def main():
        options = {"pool_size": 2, "max_overflow": 0, "isolation_level": isolation}
        options["poolclass"] = AsyncAdaptedQueuePool
        engine = create_async_engine(f"{dialect}+{driver}:{rest}", **options)
        await (await engine.connect()).close()
        carry_token(engine)
        await asyncio.gather(*(pay(engine, cents) for cents in range(4)))
        async with AsyncSession(engine) as session:
            with bank.action(LOOK):
                (await session.get(Account, "acme")).balance = 0
            await session.commit()
            await session.execute(text(INSERT("acme", 1)))
            await session.commit()
        await engine.dispose()

    asyncio.run(main())
    assert rules(bank) == [None] * 8 + ["unapproved_write", "unattributed_effect"]


def test_an_engine_whose_creator_opens_plain_connections_is_refused(lite):
    engine = carry_token(create_engine(lite.url, creator=lite.stranger))
    with pytest.raises(ConfigError, match="connect_sqlite"):
        engine.connect()
    engine = carry_token(create_engine(lite.url, creator=lambda: connect_sqlite(lite.source)))
    with lite.action(), engine.begin() as connection:
        connection.execute(text(ACME))
    engine.dispose()
    assert rules(lite) == [None]
