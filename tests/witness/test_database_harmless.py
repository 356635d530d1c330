"""A database's witness does not fail, block or alter the application."""

import sqlite3
import threading

import psycopg
import pytest

from otel_evidence import ConfigError
from otel_evidence.witness import connect_sqlite, using_token
from otel_evidence.witness.database import outbox
from tests.services.tools import wait_for
from tests.witness.harness import CREDIT, INSERT, TOKEN, commit, rules, waiting

ACME = CREDIT(12, "acme")


def test_columns_can_be_added_renamed_and_dropped(bank):
    for change in ("ADD COLUMN extra text", "DROP COLUMN note", "RENAME COLUMN extra TO remark"):
        bank.admin.execute(f"ALTER TABLE accounts {change}")
        with bank.action():
            commit(bank.db, ACME)
    assert rules(bank) == [None] * 3


def test_installing_what_is_there_waits_for_no_lock(bank):
    with bank.action():
        bank.db.execute(ACME)
        bank.witness.install()
        bank.db.commit()
    assert rules(bank) == [None]


class TestSqlite:
    @pytest.mark.parametrize("journal", ["WAL", "DELETE"])
    def test_a_transaction_can_write_after_it_has_read(self, lite, journal):
        lite.admin.execute(f"PRAGMA journal_mode = {journal}")
        for _ in range(3):
            with lite.action():
                lite.db.execute("BEGIN")
                lite.db.execute("SELECT * FROM accounts").fetchall()
                lite.witness.drain()
                commit(lite.db, ACME)
        assert rules(lite) == [None] * 3

    def test_the_applications_writes_clear_what_has_been_delivered(self, lite):
        def has_cleared_the_first():
            with using_token(TOKEN):
                commit(lite.db, ACME)
            return not lite.admin.execute("SELECT 1 FROM evidence_outbox WHERE id = 1").fetchall()

        lite.admin.execute("PRAGMA journal_mode = WAL")
        assert not has_cleared_the_first()
        assert lite.witness.drain() == 1
        wait_for(has_cleared_the_first, "the deletion")
        written = lite.admin.execute("SELECT balance FROM accounts WHERE name = 'acme'").fetchone()
        assert len(lite.effects()) == (written[0] - 100) / 12

    def test_so_does_a_drain_that_has_the_database_to_itself(self, lite):
        with using_token(TOKEN):
            commit(lite.db, ACME)
        lite.witness.drain()
        commit(lite.stranger(), ACME, "REPLACE INTO accounts VALUES ('globex', 0, '')")
        assert lite.admin.execute("SELECT count(*) FROM evidence_outbox").fetchone() == (0,)

    def test_a_pass_that_was_cut_short_goes_on_where_it_was(self, lite, monkeypatch):
        monkeypatch.setattr(outbox, "BATCH_SIZE", 2)
        with using_token(TOKEN):
            commit(lite.db, *[INSERT("acme", 12)] * 5)
        source = lite.witness._source
        batches = source.batches(is_finished=False)
        first, second = next(batches), next(batches)
        with using_token(TOKEN):
            commit(lite.db, ACME)
        rest = [effect for batch in source.batches(is_finished=False) for effect in batch]
        assert rest[:2] == second
        assert len({effect.event_id for effect in (*first, *rest)}) == 6 == 2 + len(rest)
        assert waiting(lite) == 0

    @pytest.mark.parametrize("how", ["execute", "executescript"])
    def test_an_open_connection_can_migrate_once_the_witness_is_removed(self, lite, how):
        lite.witness.remove()
        getattr(lite.db, how)("ALTER TABLE payments DROP COLUMN memo")
        lite.witness.install()
        with lite.action():
            commit(lite.db, ACME)
        assert rules(lite) == [None]

    def test_the_applications_own_classes_and_settings_work(self, lite):
        class Own(sqlite3.Connection):
            def cursor(self, factory=sqlite3.Cursor):
                return super().cursor(factory)

        db = lite.keep(connect_sqlite(lite.source, factory=Own))
        db.text_factory, db.row_factory = bytes, lambda cursor, row: {"row": row}
        db.execute("PRAGMA trusted_schema = OFF")
        with lite.action():
            for cents in (5, 7):
                db.cursor(sqlite3.Cursor).execute(CREDIT(cents, "acme"))
            commit(db, "INSERT OR IGNORE INTO accounts VALUES ('acme', 0, '')")
        assert (isinstance(db, Own), db.total_changes, rules(lite)) == (True, 2, [None])


@pytest.mark.service
class TestPostgres:
    def test_the_last_value_of_a_sequence_stays_the_applications(self, pg):
        with pg.action():
            pg.db.execute(INSERT("acme", 12))
            assert pg.db.execute("SELECT lastval()").fetchone() == (1,)

    def test_an_installation_that_must_wait_holds_nobody_up(self, pg):
        slow, other = pg.stranger(), pg.stranger()
        slow.execute("SELECT * FROM accounts")
        witness = pg.watch(pg.mapping.replace('["cents"]', '["memo"]'), pg.source)
        (thread := threading.Thread(target=witness.install)).start()
        try:
            is_waiting = "SELECT FROM pg_locks WHERE NOT granted"
            wait_for(lambda: pg.admin.execute(is_waiting).fetchall(), "the installation")
            commit(other, "SET lock_timeout = '5s'", ACME)
        finally:
            slow.rollback()
            thread.join()
        assert witness.drain() == 0

    def test_a_publication_that_would_take_in_the_outbox_is_refused(self, pg, caplog):
        pg.admin.execute("CREATE PUBLICATION everything FOR ALL TABLES")
        with pg.action():
            commit(pg.db, ACME)
        assert rules(pg) == [None]
        assert "publication 'everything'" in caplog.text
        pg.witness.remove()
        with pytest.raises(ConfigError, match="publication 'everything'"):
            pg.witness.install()

    def test_serializable_transactions_do_not_meet_in_the_triggers(self, pg):
        connections = [pg.connect() for _ in range(2)]
        insert = (
            "INSERT INTO payments (account, request) VALUES ('acme', %s) ON CONFLICT DO NOTHING"
        )
        with using_token(TOKEN):
            for connection in connections:
                connection.isolation_level = psycopg.IsolationLevel.SERIALIZABLE
            for request, connection in enumerate(connections * 2):
                connection.execute(insert, [str(request)])
            for connection in connections:
                connection.commit()
        assert len(pg.effects()) == 4
