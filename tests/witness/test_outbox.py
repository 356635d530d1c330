"""Installing, delivering and removing: nothing is lost, and nothing is counted twice."""

import json
import re
import sqlite3
import threading
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from otel_evidence import ConfigError, EvidenceError, Recorder, Tool
from otel_evidence.contract.digests import DigestKey
from otel_evidence.witness import Witness, carry_token, connect_sqlite, using_token
from otel_evidence.witness.database import outbox
from tests.recording import KEY
from tests.services.tools import wait_for
from tests.witness.harness import CREDIT, INSERT, PASS, TOKEN, Flaky, commit, rules, waiting

SAMPLES = Path(__file__).with_name("samples")
READERS_RIGHTS = """GRANT USAGE ON SCHEMA otel_evidence TO application;
GRANT SELECT, DELETE ON otel_evidence.outbox TO application;
GRANT SELECT, UPDATE ON otel_evidence.state TO application"""
SAMPLE_IDS = {
    "sqlite-1.sql": ["f5542eb0ca6edcceabb33041912080a0", "c627d676a4f4f4593c963484e6236fda"],
    "postgres-1.sql": ["9945075790e3e5541eba3566f6343ba5", "7507f691c585391d8c332d12d176e765"],
    "sqlite-2.sql": ["9b83b1e07cc2c22001ffe8155de986b0", "15f991192b22a64a489597dbe44aeb40"],
    "postgres-2.sql": ["37fd372854bb5e8f63608f1ace1354c7", "df5f8a959aa09b6ebd387b4fd9a437ee"],
}
ACME = CREDIT(12, "acme")


def test_it_holds_only_mapped_columns_and_is_emptied(bank):
    with bank.action():
        commit(bank.db, ACME)
    held = str(bank.admin.execute(f"SELECT * FROM {bank.outbox}").fetchall())
    assert "acme" in held
    assert "secret" not in held
    assert (bank.witness.drain(), bank.witness.drain(), waiting(bank)) == (1, 0, 0)


def test_an_endpoint_that_is_down_loses_nothing(bank):
    endpoint = Flaky(bank.exporter)
    with Recorder("witness", key=KEY, exporter=endpoint) as recorder:
        witness = bank.watch(bank.mapping, bank.source, recorder)
        with bank.action():
            commit(bank.db, ACME)
        with pytest.raises(EvidenceError, match="which are kept"):
            witness.drain(timeout=0)
        assert waiting(bank) == 1
        endpoint.is_up = True
        assert bank.verdicts() == [PASS]
        assert len({effect["event.id"] for effect in bank.effects()}) == 1
        assert waiting(bank) == 0


def test_event_ids_never_come_again(bank):
    for _ in range(3):
        for _ in range(2):
            with using_token(TOKEN):
                commit(bank.db, ACME)
            bank.witness.drain()
        bank.witness.remove()
        bank.witness.install()
    assert len({effect["event.id"] for effect in bank.effects()}) == 6


def test_a_batchs_edge_splits_no_row(bank, monkeypatch):
    monkeypatch.setattr(outbox, "BATCH_SIZE", 2)
    rows = ", ".join(f"('a{number}', 0, '')" for number in range(5))
    with bank.action(Tool("bulk", scope="table:accounts")):
        updates = ["UPDATE accounts SET balance = balance + 1"] * 3
        commit(bank.db, f"INSERT INTO accounts VALUES {rows}", *updates)
    assert bank.verdicts() == [PASS]
    assert (len(bank.effects()), waiting(bank)) == (7, 0)


def test_a_row_that_cannot_be_mapped_is_reported_and_blocks_no_other(bank, caplog):
    for statement in ("INSERT INTO payments (cents) VALUES (31337)", ACME):
        with bank.action():
            commit(bank.db, statement)
    assert bank.verdicts() == [("quarantine", "malformed_evidence", "effect"), PASS]
    assert "cannot map a row of 'payments'" in caplog.text
    assert "no value for the target (account)" in caplog.text
    assert (bank.witness.unmapped, waiting(bank)) == (1, 0)


def test_a_name_never_becomes_sql(bank):
    table, column = """x"; DROP TABLE cards; --' $watch$ %s {0} ?""", """a'"); -- $watch$ %"""
    quoted = ['"' + name.replace('"', '""') + '"' for name in (table, column)]
    bank.admin.execute("CREATE TABLE {} ({} text)".format(*quoted))
    escaped = [name.replace('"', '\\"') for name in (table, column)]
    mapping = 'component = "db"\n[tables."{}"]\ntarget = "account:{{{}}}"'.format(*escaped)
    bank.watch(mapping, bank.source).install()
    for statement in ("DELETE FROM {}", "INSERT INTO {} VALUES ('acme')"):
        with bank.action(Tool("add", target="account:{to}")):
            commit(bank.db, statement.format(quoted[0]))
    assert bank.verdicts() == [PASS, PASS]
    assert bank.admin.execute("SELECT count(*) FROM cards").fetchall() == [(3,)]


def test_the_printed_sql_installs_and_removes_it(bank):
    run = getattr(bank.admin, "executescript", bank.admin.execute)
    run(bank.witness.sql(remove=True))
    script = bank.witness.sql()
    with pytest.raises(ConfigError, match="no witness is installed"):
        bank.witness.drain()
    run(script)
    with bank.action():
        commit(bank.db, ACME)
    assert rules(bank) == ["evidence_gap", None]


def test_undelivered_records_survive_installation_and_stop_removal(bank):
    with bank.action():
        commit(bank.db, ACME)
    bank.witness.install()
    with pytest.raises(ConfigError, match="undelivered"):
        bank.witness.remove()
    assert waiting(bank) == 1
    bank.witness.remove(discard=True)
    commit(bank.db, ACME)


def test_triggers_that_are_gone_or_outdated_are_refused(bank):
    with pytest.raises(ConfigError, match="triggers of 'payments'"):
        bank.watch(bank.mapping.replace('["cents"]', '["memo"]'), bank.source).drain()
    bank.admin.execute("DROP TABLE cards")
    bank.admin.execute("CREATE TABLE cards (id integer, account text)")
    with pytest.raises(ConfigError, match="triggers of 'cards'"):
        bank.watch(bank.mapping, bank.source).drain()


def test_a_later_format_is_left_alone(bank):
    bank.admin.execute(f"UPDATE {bank.outbox.replace('outbox', 'state')} SET format = 3")
    for command in (bank.witness.drain, bank.witness.install, bank.witness.remove):
        with pytest.raises(ConfigError, match="has format 3"):
            command()


def test_in_a_block_it_reports_while_the_program_runs(bank):
    with bank.witness:
        with bank.action():
            commit(bank.db, ACME)
        wait_for(lambda: bank.events("effect"), "the effect")
        with bank.action():
            commit(bank.db, ACME)
    assert len({effect["event.id"] for effect in bank.events("effect")}) == 2


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ('component = "database"', "", "component"),
        ("[tables.cards]", "[table.cards]", "table"),
        ("[tables.cards]", "[tables.nothing]", "tables.nothing.target"),
        ('target = "card:{id}"', "", "tables.cards.target"),
        ("card:{id}", "card:{id", "tables.cards.target"),
        ("card:{id}", "card:{number}", "tables.cards.target"),
        ("old.balance", "old.balanse", "tables.accounts.change"),
        ("old.balance", "old.balance * 100", "tables.accounts.change.cents"),
        ('["cents"]', "[1]", "tables.payments.change"),
        ('["cents"]', "{ cents = 1 }", "tables.payments.change.cents"),
        ("agent_only = true", 'agent_only = "yes"', "tables.payments.agent_only"),
        ("agent_only = true", "agentonly = true", "tables.payments.agentonly"),
        ("agent_only = true", 'principal = "account"', "tables.payments.principal"),
    ],
)
def test_a_bad_mapping_is_refused_by_its_key(bank, old, new, key):
    with pytest.raises(ConfigError, match=re.escape(f"witness.toml: {key} ")):
        bank.watch(bank.mapping.replace(old, new), bank.source).install()


def test_a_file_that_is_no_database_is_named(lite):
    for path in (lite.folder / "absent.db", lite.file("not a database, " * 9, "text.db")):
        with pytest.raises(EvidenceError, match=path.name):
            lite.watch(lite.mapping, path).install()
    assert not (lite.folder / "absent.db").exists()


@pytest.mark.parametrize(
    "source",
    [
        "postgresql://user:a@hunter2@127.0.0.1:1/db",
        "postgresql://user:a/hunter2@127.0.0.1:1/db",
        "postgresql://user:1/hunter2@127.0.0.1:1/db",
        "postgresql://user:hunter2/?sslmode=@127.0.0.1:1/db",
        "mysql://user:hunter2@127.0.0.1:1/db",
    ],
)
def test_a_url_that_would_be_misread_is_refused_without_its_password(lite, source):
    with pytest.raises(ConfigError, match="URL") as refusal:
        lite.watch(lite.mapping, source)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("url", ["postgresql://u:hunter2@h/db", "sslmode=require password=hunter2"])
def test_so_is_one_in_the_place_of_a_file(scene, url):
    log = scene.file('component = "log"\n[log]')
    for arguments in ((Path(url), log), (log, url)):
        with pytest.raises(ConfigError, match="looks like a URL") as refusal:
            Witness(*arguments)
        assert "hunter2" not in str(refusal.value)


def stored_sqlite(scene, sample):
    path = scene.folder / "stored.db"
    scene.keep(sqlite3.connect(path)).executescript((SAMPLES / sample).read_text())
    scene.watch((SAMPLES / "outbox.toml").read_text(), path)
    return scene.keep(connect_sqlite(path))


@pytest.mark.parametrize("sample", ["sqlite-1.sql", "sqlite-2.sql"])
def test_a_stored_sqlite_outbox_still_opens(scene, sample):
    assert_opens(scene, sample, stored_sqlite(scene, sample))


def test_so_does_its_progress(scene):
    db = stored_sqlite(scene, "sqlite-2.sql")
    saved = (SAMPLES / "sqlite-progress-1.txt").read_text()
    scene.file(saved, "stored.db-witness")
    with using_token(TOKEN):
        commit(db, ACME)
    (effect,) = scene.effects()
    assert effect["tally.id"] == f"{json.loads(saved.splitlines()[1])['stream']}:3"


@pytest.mark.parametrize("saved", ["{", '{"format": 2, "marks": []}', '{"format": 1, "marks": 1}'])
def test_progress_that_cannot_be_read_is_named(lite, saved):
    lite.file(saved, "bank.db-witness")
    with using_token(TOKEN):
        commit(lite.db, ACME)
    with pytest.raises(ConfigError, match=r"bank\.db-witness: is damaged"):
        lite.witness.drain()


def test_a_connection_writes_beside_triggers_of_format_1(scene):
    db = stored_sqlite(scene, "sqlite-1.sql")
    with scene.action():
        commit(db, ACME)
    with scene.action(Tool("close", target="account:{to}"), to="nobody"):
        commit(db, "DELETE FROM accounts WHERE name = 'nobody'")
    assert scene.verdicts()[-2:] == [PASS, PASS]


def assert_opens(scene, sample, connection):
    """Its records are delivered under the ids that they always had, and it goes on working."""
    key, effects = DigestKey(KEY), scene.effects()
    with scene.action():
        commit(connection, ACME)
    assert scene.verdicts()[-1] == PASS
    assert any("tally.watch.kinds" in tally for tally in scene.events("tally"))
    assert [effect["event.id"] for effect in effects] == SAMPLE_IDS[sample]
    assert [effect["effect.kind"] for effect in effects] == ["write", "none"]
    assert {effect["targets"] for effect in effects} == {key.digest("target", "account:acme")}
    assert effects[0]["changes"] == key.digest("change", {"cents": 12})


@pytest.mark.service
class TestPostgres:
    @pytest.mark.parametrize("sample", ["postgres-1.sql", "postgres-2.sql"])
    def test_a_stored_outbox_still_opens(self, scene, postgres, sample):
        admin = scene.keep(psycopg.connect(postgres, autocommit=True))
        admin.execute((SAMPLES / sample).read_text())
        scene.watch((SAMPLES / "outbox.toml").read_text(), postgres)
        assert_opens(scene, sample, carry_token(admin))

    def test_a_role_that_cannot_upgrade_one_reads_it_and_claims_no_watch(self, scene, postgres):
        admin = scene.keep(psycopg.connect(postgres, autocommit=True))
        admin.execute((SAMPLES / "postgres-1.sql").read_text())
        admin.execute(READERS_RIGHTS)
        url = postgres.replace("postgres@", "application@")
        scene.watch((SAMPLES / "outbox.toml").read_text(), url)
        assert [effect["event.id"] for effect in scene.effects()] == SAMPLE_IDS["postgres-1.sql"]
        assert not any("tally.watch.kinds" in tally for tally in scene.events("tally"))

    def test_a_transaction_that_commits_late_is_neither_skipped_nor_deleted(self, pg, monkeypatch):
        slow = pg.connect()
        for connection in (pg.db, slow, pg.db):
            with pg.action():
                connection.execute(INSERT("acme", 12))
                pg.db.commit()
        export = pg.exporter.export

        def commit_meanwhile(spans):
            if spans[0].attributes["evidence.stage"] == "effect":
                slow.commit()
            return export(spans)

        monkeypatch.setattr(pg.exporter, "export", commit_meanwhile)
        assert (pg.witness.drain(), waiting(pg)) == (2, 1)
        assert pg.verdicts() == [PASS] * 3

    @pytest.mark.parametrize(
        "statement",
        [
            "SELECT * FROM otel_evidence.outbox",
            "DELETE FROM otel_evidence.outbox",
            "UPDATE otel_evidence.outbox SET token = NULL",
            "INSERT INTO otel_evidence.outbox DEFAULT VALUES",
            "UPDATE otel_evidence.state SET seals = NULL",
            "ALTER TABLE accounts DISABLE TRIGGER USER",
            "SET session_replication_role = replica",
        ],
    )
    def test_the_tools_role_cannot_edit_it(self, pg, statement):
        for connection in (pg.db, pg.stranger()):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                connection.execute(statement)

    @pytest.mark.parametrize(
        "grant",
        ["ALTER TABLE cards OWNER TO agent", "GRANT DELETE ON otel_evidence.outbox TO agent"],
    )
    def test_an_agents_role_that_could_is_refused(self, pg, grant):
        pg.admin.execute(grant)
        with pytest.raises(ConfigError, match="agent_roles names 'agent'"):
            pg.witness.drain()

    def test_it_runs_under_a_role_with_few_rights(self, pg):
        pg.admin.execute(READERS_RIGHTS)
        pg.witness.install()
        signer = pg.recorder("witness", signing_key=KEY)
        pg.watch(pg.mapping, pg.source.replace("postgres@", "application@"), signer)
        with pg.action():
            commit(pg.db, ACME)
        assert pg.verdicts() == [PASS]

    def test_a_write_with_no_token_is_reported_for_the_agents_role(self, pg):
        commit(pg.db, ACME)
        pg.admin.execute(f"{ACME}; SET ROLE agent; {ACME}; RESET ROLE")
        assert [rule for _, rule, _ in pg.verdicts()] == ["unattributed_effect"] * 2

    def test_a_truncation_deletes_each_row(self, pg):
        with pg.action():
            commit(pg.db, "TRUNCATE cards")
        assert pg.verdicts() == [("violation", "target_mismatch", "effect")]
        assert len(pg.effects()) == 3

    def test_a_partitioned_table_in_a_schema_with_json(self, pg):
        pg.admin.execute("""CREATE SCHEMA books;
          CREATE TABLE books.entries (year int, details json) PARTITION BY LIST (year);
          CREATE TABLE books.all_years PARTITION OF books.entries DEFAULT""")
        mapping = """component = "db"
        [tables."books.entries"]
        target = "account:{details.to}"
        change = { cents = "details.cents" }"""
        pg.watch(mapping, pg.source).install()
        for table in ("entries", "all_years"):
            with pg.action():
                row = """(1, '{"to": "acme", "cents": 12}')"""
                update = f"UPDATE books.{table} SET year = 2 WHERE year = 1"
                commit(pg.db, f"INSERT INTO books.{table} VALUES {row}", update)
        assert pg.verdicts() == [PASS, PASS]

    def test_it_connects_again(self, pg):
        stop = threading.Event()
        witness = pg.watch(pg.mapping, f"{pg.source}?application_name=witness")
        thread = threading.Thread(target=witness.run, args=[stop])
        thread.start()
        try:
            for count in (1, 2):
                with pg.action():
                    commit(pg.db, ACME)
                wait_for(lambda: waiting(pg) == 0, "the delivery")
                if count == 1:
                    pg.admin.execute(
                        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                        "WHERE application_name = 'witness' AND datname = current_database()"
                    )
        finally:
            stop.set()
            thread.join()
        assert pg.verdicts() == [PASS, PASS]

    def test_no_error_quotes_the_password(self, pg):
        with_password = pg.source.replace("postgres@", "postgres:hunter2@")
        as_string = "password=hunter2 " + make_conninfo(f"{pg.source}_absent")
        for url in (f"{with_password}_absent", as_string, with_password.replace("r2", "r2%zz")):
            with pytest.raises(EvidenceError) as refusal:
                Witness(pg.file(pg.mapping), url).install()
            assert "hunter2" not in str(refusal.value)
