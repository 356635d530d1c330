"""A database's witness sees every write that it claims to, or reports that it cannot."""

import json
import sqlite3
import threading
from contextlib import nullcontext, suppress

import psycopg
import pytest

from otel_evidence import ConfigError, Tool, check
from otel_evidence.witness import carry_token
from otel_evidence.witness.postgres.statements import heads
from tests.services.postgres import new_database, pgbouncer
from tests.witness.harness import (
    CREDIT,
    INSERT,
    LOOK,
    TOUCH,
    Postgres,
    commit,
    rules,
    watch_things,
)

ACME = CREDIT(12, "acme")
SET = Tool("set", target="thing:{name}", change=["value"])
NAMED = Tool("named", target="thing:{name}")


def fail(bank, tool=TOUCH, **arguments):
    with suppress(TimeoutError), bank.action(tool, **arguments):
        raise TimeoutError


def losses(scene):
    return [
        tally["tally.lost.causes"]
        for tally in scene.events("tally")
        if "tally.lost.causes" in tally
    ]


class TestNoRow:
    @pytest.mark.parametrize(
        ("statement", "value", "rule"),
        [
            ("UPDATE things SET value = {} WHERE name = 'a'", 1, None),
            ("UPDATE things SET value = {0} WHERE name = 'a' AND value <> {0}", 1, None),
            ("INSERT INTO things VALUES ('a', {}) ON CONFLICT DO NOTHING", 1, None),
            ("UPDATE things SET value = {} WHERE name = 'A'", 2, "missing_effect"),
            ("UPDATE things SET value = value WHERE name = 'a'", 2, "missing_effect"),
            ("INSERT INTO things VALUES ('a', {}) ON CONFLICT DO NOTHING", 2, "missing_effect"),
            ("DELETE FROM things WHERE value = {}", 2, "missing_effect"),
        ],
    )
    def test_it_passes_only_if_the_row_holds_the_approved_value(self, bank, statement, value, rule):
        watch_things(bank, "(name text PRIMARY KEY, value integer)")
        commit(bank.stranger(), "INSERT INTO things VALUES ('a', 1)")
        with bank.action(SET, name="a", value=value):
            commit(bank.db, statement.format(value))
        assert rules(bank) == [rule]

    def test_with_no_declared_change_only_an_absent_row_shows_a_deletion(self, bank):
        watch_things(bank, "(name integer PRIMARY KEY, value integer)")
        commit(bank.stranger(), "INSERT INTO things VALUES (1, 1)")
        for verb in ("DELETE FROM things", "UPDATE things SET value = 2"):
            for name in (2, 1):
                with bank.action(NAMED, name=name):
                    commit(bank.db, f"{verb} WHERE name = 2")
        assert rules(bank) == [None] + ["missing_effect"] * 3


class TestRows:
    @pytest.mark.parametrize("key", ["", "id INTEGER PRIMARY KEY,"])
    def test_a_deleted_row_is_not_hidden_by_a_new_one(self, bank, key):
        watch_things(
            bank, f"({'' if isinstance(bank, Postgres) else key} name text, value integer)"
        )
        insert = "INSERT INTO things (name, value) VALUES ('a', {})".format
        commit(bank.stranger(), insert(7))
        with bank.action(SET, name="a", value=12):
            commit(bank.db, "DELETE FROM things", insert(12))
        assert rules(bank) == ["change_mismatch"]

    def test_nor_is_one_of_two_rows_that_no_key_tells_apart(self, bank):
        watch_things(bank, "(name text, value integer)")
        commit(bank.stranger(), "INSERT INTO things VALUES ('a', 1), ('a', 2)")
        with bank.action(SET, name="a", value=3):
            commit(bank.db, "UPDATE things SET value = value + 1")
        assert rules(bank) == ["change_mismatch"]

    def test_text_that_looks_like_a_list_is_one_target(self, bank):
        with bank.action():
            commit(bank.db, INSERT('["acme"]', 12))
        assert rules(bank) == ["target_mismatch"]

    def test_a_json_column_that_holds_a_list_is_a_target_for_each(self, bank):
        watch_things(bank, "(name json, value integer)")
        with bank.action(SET, name=["a", "b"], value=1):
            commit(bank.db, """INSERT INTO things VALUES ('["a", "b"]', 1)""")
        assert (rules(bank), len(bank.effects())) == ([None], 2)

    @pytest.mark.parametrize(
        ("column", "given", "stored", "other"),
        [
            ("double precision", 100 / 3, 100 / 3, 33.33333333333333),
            ("double precision", 1766687853.123456, 1766687853.123456, 1766687853.123457),
            ("text", 'a"\\\n\té', 'a"\\\n\té', 'a"\\n\té'),
            ("bytea", b"\xab\x00", b"\xab\x00", b"\xab"),
            ("text", {"a": [1]}, json.dumps({"a": [1]}), json.dumps({"a": [2]})),
        ],
    )
    def test_a_value_keeps_all_that_it_says(self, bank, column, given, stored, other):
        watch_things(bank, f"(name text, value {column})")
        insert = f"INSERT INTO things VALUES ('a', {'%s' if isinstance(bank, Postgres) else '?'})"
        for value in (stored, other):
            with bank.action(SET, name="a", value=given):
                bank.db.execute(insert, [value])
                bank.db.commit()
        assert rules(bank) == [None, "change_mismatch"]

    def test_a_wide_table_is_read_whole(self, bank):
        terms = {f"c{number}": number for number in range(300)}
        watch_things(bank, f"(name text, {' integer, '.join(terms)} integer)", list(terms))
        for last in (299, 0):
            with bank.action(
                Tool("wide", target="thing:{name}", change=[*terms]), name="a", **terms
            ):
                commit(bank.db, f"INSERT INTO things VALUES {('a', *range(299), last)}")
        assert rules(bank) == [None, "change_mismatch"]


class TestWatch:
    def test_a_failure_passes_only_where_and_when_it_was_watched(self, bank):
        fail(bank)
        fail(bank, Tool("ship", target="parcel:{id}"), id=7)
        assert rules(bank) == [None, "outcome_unknown"]

    def test_nothing_from_before_the_installation_was_watched(self, bank):
        bank.witness.remove()
        fail(bank)
        bank.witness.install()
        assert rules(bank) == ["outcome_unknown"]

    def test_a_trigger_that_has_gone_is_a_loss_even_once_it_is_back(self, bank):
        trigger = (
            "evidence_update ON accounts"
            if isinstance(bank, Postgres)
            else "evidence_update_accounts"
        )
        bank.admin.execute(f"DROP TRIGGER {trigger}")
        fail(bank)
        bank.witness.install()
        bank.witness.drain()
        fail(bank)
        assert rules(bank) == ["evidence_gap", "outcome_unknown", None]

    @pytest.mark.parametrize("start", ["drain", "run"])
    @pytest.mark.parametrize("harm", ["trigger", "table", "everything", None])
    def test_a_witness_that_starts_blind_says_so_in_the_evidence(self, bank, harm, start):
        is_postgres = isinstance(bank, Postgres)
        with bank.action():
            commit(bank.db, ACME)
        if harm == "trigger":
            name = "evidence_update ON accounts" if is_postgres else "evidence_update_accounts"
            bank.admin.execute(f"DROP TRIGGER {name}")
        elif harm == "table":
            bank.admin.execute("ALTER TABLE payments RENAME TO old_payments")
        elif harm:
            bank.witness.remove(discard=True)
        (stop := threading.Event()).set()
        with pytest.raises(ConfigError) if harm else nullcontext():
            bank.witness.drain() if start == "drain" else bank.witness.run(stop)
        found = {action.rule for action in check(bank.spans()).actions}
        assert ("evidence_gap" in found) == bool(harm)
        if harm == "trigger":
            bank.witness.install()
            assert None in rules(bank)

    def test_installing_again_is_no_loss(self, bank):
        fail(bank)
        bank.witness.install()
        assert rules(bank) == [None]
        bank.watch(bank.mapping.replace('["cents"]', '["memo"]'), bank.source).install()
        assert rules(bank) == [None]

    def test_a_write_after_its_column_has_gone_succeeds_and_does_not_pass(self, bank):
        bank.witness.drain()
        bank.admin.execute("ALTER TABLE payments DROP COLUMN cents")
        with bank.action():
            commit(bank.db, "INSERT INTO payments (account) VALUES ('acme')")
        with pytest.raises(ConfigError, match="lacks: 'cents'"):
            bank.witness.drain()
        assert (bank.witness.unmapped, bool(losses(bank))) == (1, True)


class TestSqlite:
    @pytest.mark.parametrize(
        ("definition", "statement"),
        [
            ("UNIQUE", "INSERT OR REPLACE INTO things VALUES ('a', '{}')"),
            ("UNIQUE", "UPDATE OR REPLACE things SET value = '{}' WHERE name = 'a'"),
            ("UNIQUE ON CONFLICT REPLACE", "INSERT INTO things VALUES ('a', '{}')"),
            ("UNIQUE COLLATE NOCASE", "REPLACE INTO things VALUES ('a', upper('{}'))"),
            ("UNIQUE NOT NULL DEFAULT 'x'", "REPLACE INTO things VALUES ('a', nullif('{}', 'x'))"),
        ],
    )
    def test_the_row_that_replace_deletes_is_seen(self, lite, definition, statement):
        watch_things(lite, f"(name, value {definition})")
        lite.admin.execute("CREATE TRIGGER own AFTER DELETE ON things BEGIN SELECT 1; END")
        commit(lite.stranger(), "INSERT INTO things VALUES ('a', 'own'), ('b', 'x')")
        for value in "yx":
            with lite.action(NAMED, name="a"):
                lite.db.executescript(statement.format(value))
        assert rules(lite) == [None, "target_mismatch"]

    def test_a_unique_index_that_is_newer_than_the_triggers_is_a_loss(self, lite):
        lite.admin.execute("CREATE INDEX plain ON accounts (balance)")
        lite.witness.drain()
        lite.admin.execute("CREATE UNIQUE INDEX one ON payments (lower(memo))")
        with pytest.raises(ConfigError, match="triggers of 'payments'"):
            lite.witness.drain()
        assert losses(lite)

    def test_so_is_a_trigger_that_was_replaced(self, lite):
        lite.witness.drain()
        lite.admin.executescript("""DROP TRIGGER evidence_delete_cards;
          CREATE TRIGGER evidence_delete_cards AFTER DELETE ON cards BEGIN SELECT 1; END""")
        with pytest.raises(ConfigError, match="triggers of 'cards'"):
            lite.witness.drain()
        assert losses(lite)
        lite.witness.install()

    @pytest.mark.parametrize(
        ("when", "stop", "is_loss"),
        [
            ("AFTER", "IGNORE", True),
            ("AFTER", "FAIL, 'no'", True),
            ("AFTER", "ABORT, 'no'", False),
            ("BEFORE", "IGNORE", False),
        ],
    )
    def test_a_newer_trigger_that_can_skip_ours_is_a_loss_until_the_next_installation(
        self, lite, when, stop, is_loss
    ):
        watch_things(lite, "(name, value)")
        body = f"BEGIN SELECT RAISE({stop}); END"
        lite.admin.execute(f"CREATE TRIGGER own {when} INSERT ON things {body}")
        lite.witness.install()
        with lite.action(LOOK), suppress(sqlite3.IntegrityError):
            lite.db.executescript("INSERT INTO things VALUES ('a', 1)")
        assert rules(lite) == (["evidence_gap", "target_mismatch"] if is_loss else [None])

    def test_one_that_is_put_back_by_hand_is_watched_only_from_then_on(self, lite):
        name = "evidence_delete_cards"
        ((sql,),) = lite.admin.execute("SELECT sql FROM sqlite_master WHERE name = ?", [name])
        lite.witness.drain()
        lite.admin.execute(f"DROP TRIGGER {name}")
        with pytest.raises(ConfigError):
            lite.witness.drain()
        fail(lite)
        lite.admin.execute(sql)
        lite.witness.drain()
        fail(lite)
        assert rules(lite)[-2:] == ["outcome_unknown", None]

    def test_a_pragma_that_drops_temporary_triggers_loses_no_token(self, lite):
        lite.db.execute("PRAGMA temp_store = MEMORY")
        with lite.action():
            commit(lite.db, ACME)
        assert rules(lite) == [None]

    def test_in_the_middle_of_a_script_it_is_a_loss(self, lite):
        with lite.action(LOOK):
            lite.db.executescript(f"PRAGMA temp_store = MEMORY; {ACME}")
        assert rules(lite) == ["evidence_gap"]

    def test_a_database_that_was_restored_skips_no_record(self, lite):
        backup = lite.keep(sqlite3.connect(":memory:"))
        lite.admin.backup(backup)
        for _ in range(2):
            with lite.action():
                commit(lite.db, ACME)
            lite.witness.drain()
            backup.backup(lite.admin)
        assert rules(lite) == [None, None]


@pytest.mark.service
class TestPostgres:
    def test_a_trigger_that_was_off_for_a_while_is_one_loss(self, pg):
        pg.admin.execute("ALTER TABLE accounts DISABLE TRIGGER USER")
        fail(pg)
        pg.admin.execute("ALTER TABLE accounts ENABLE TRIGGER USER")
        pg.witness.drain()
        fail(pg)
        assert rules(pg) == ["evidence_gap", "outcome_unknown", None]

    def test_one_that_the_tools_role_replaced_is_missed(self, pg):
        pg.witness.drain()
        function = "suppress_redundant_updates_trigger()"
        trigger = f"evidence_delete BEFORE UPDATE ON cards FOR EACH ROW EXECUTE FUNCTION {function}"
        commit(pg.db, f"CREATE OR REPLACE TRIGGER {trigger}")
        with pytest.raises(ConfigError, match="triggers of 'cards'"):
            pg.witness.drain()
        assert losses(pg)

    def test_a_session_that_acts_as_a_replica_is_still_seen(self, pg):
        carry_token(pg.admin).execute("SET session_replication_role = replica")
        pg.admin.execute(INSERT("acme", 12))
        with pg.action(LOOK):
            pg.admin.execute(ACME)
        assert rules(pg) == ["unapproved_write"]

    def test_a_truncation_that_the_trigger_cannot_read_whole_does_not_pass(self, pg):
        pg.witness.remove()
        database = pg.source.rpartition("/")[2]
        pg.admin.execute(f"""GRANT CREATE ON DATABASE {database} TO application;
          CREATE TABLE things (name text); ALTER TABLE things OWNER TO application""")
        mapping = 'component = "db"\n[tables.things]\ntarget = "thing:{name}"'
        pg.watch(mapping, pg.source.replace("postgres@", "application@")).install()
        hide = """ALTER TABLE things ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
          CREATE POLICY own ON things USING (name = 'a')"""
        for level, change in (
            ("READ COMMITTED", ""),
            ("REPEATABLE READ", ""),
            ("READ COMMITTED", hide),
        ):
            pg.admin.execute(f"INSERT INTO things VALUES ('a'); {change}")
            with pg.action(NAMED, name="a"):
                commit(pg.db, f"SET TRANSACTION ISOLATION LEVEL {level}", "TRUNCATE things")
        assert [verdict == "pass" for verdict, _, _ in pg.verdicts()] == [True, False, False]

    def test_a_row_that_moves_to_another_partition_is_one_write(self, pg):
        watch_things(
            pg, "(name text, value int, PRIMARY KEY (name, value)) PARTITION BY LIST (value)"
        )
        pg.admin.execute("""CREATE TABLE one PARTITION OF things FOR VALUES IN (1);
          CREATE TABLE rest PARTITION OF things DEFAULT; INSERT INTO things VALUES ('a', 1)""")
        swap = "WITH d AS (DELETE FROM things RETURNING *) INSERT INTO things SELECT name, 1 FROM d"
        for value, statement in ((2, "UPDATE things SET value = 2"), (1, swap)):
            with pg.action(SET, name="a", value=value):
                commit(pg.db, statement)
        assert rules(pg) == [None, "change_mismatch"]

    def test_truncating_a_partition_that_is_newer_than_the_triggers_is_a_loss(self, pg):
        watch_things(pg, "(name text, value int) PARTITION BY LIST (name)")
        pg.admin.execute("CREATE TABLE newer PARTITION OF things DEFAULT")
        assert rules(pg) == []
        with pg.action(LOOK):
            commit(pg.db, "TRUNCATE newer")
        assert rules(pg) == ["evidence_gap", None]

    def test_a_virtual_column_has_its_value(self, tmp_path, scene, postgres_18_server):
        pg = scene.keep(Postgres(tmp_path, new_database(postgres_18_server)))
        watch_things(pg, "(name text, dollars int, value int GENERATED ALWAYS AS (dollars * 100))")
        for dollars in (12, 13):
            with pg.action(SET, name="a", value=1200):
                commit(pg.db, f"INSERT INTO things VALUES ('a', {dollars})")
        assert rules(pg) == [None, "change_mismatch"]

    @pytest.mark.parametrize(
        ("autocommit", "script", "rule"),
        [
            (False, "SELECT $a$it's$a$; COMMIT; {}", "unapproved_write"),
            (False, r"SELECT E'\''; /* /* ' */ */ END; {}", "unapproved_write"),
            (
                True,
                "CREATE TABLE t AS WITH w AS ({} RETURNING 1) SELECT FROM w",
                "unapproved_write",
            ),
            (False, "SAVEPOINT s; ROLLBACK TO s; {}", "unapproved_write"),
            (False, "ROLLBACK; {}", "evidence_gap"),
            (True, "RESET ALL; {}", "evidence_gap"),
        ],
    )
    def test_no_script_slips_a_write_past_it(self, pg, autocommit, script, rule):
        db = pg.keep(carry_token(psycopg.connect(pg.source, autocommit=autocommit)))
        with pg.action(LOOK):
            commit(db, "SELECT 1", script.format(ACME))
        assert rules(pg) == [rule]

    def test_behind_a_pooler_a_script_that_commits_is_a_loss_and_leaves_nothing(self, pg):
        with pgbouncer(pg.source) as url:
            db = pg.keep(carry_token(psycopg.connect(url, autocommit=True)))
            for script in (f"SELECT 1; {ACME}", f"{ACME}; COMMIT; BEGIN; SELECT 1 / 0"):
                with pg.action(), suppress(psycopg.errors.DivisionByZero):
                    db.execute(script)
            db.rollback()
            assert db.execute("SELECT current_setting('evidence.context')").fetchone() == ("",)
        assert pg.verdicts()[0][0] == "pass"
        assert "evidence_gap" in {finding.rule for finding in pg.actions()[1].findings}


@pytest.mark.parametrize(
    ("text", "first_words"),
    [
        ("DO $$ BEGIN x; COMMIT; END $$;", ["do"]),
        ("SELECT a[1], 'x;' \"y;\", $1; -- ;\n(values (1))", ["select", "values"]),
        ("/* " + "long " * 99 + "*/ DELETE FROM t", ["delete"]),
        ("SELECT a$b$; END", ["select", "end"]),
    ],
)
def test_the_statements_of_a_postgres_script(text, first_words):
    assert [head[0] for head in heads(text)] == first_words
