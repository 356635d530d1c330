"""`init` watches a real database during its sample, and `run` starts the witness that it drafts."""

import sqlite3
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from otel_evidence.drafting.schemas import read_tables
from tests.cli.commands import cli  # noqa: F401
from tests.drafting import shop
from tests.services.postgres import postgres, postgres_server  # noqa: F401
from tests.services.tools import free_port

# ruff: noqa: F811
SHOP = [sys.executable, shop.__file__]
RUN = ["run", "--policy", "evidence.toml", "--format", "json"]


@pytest.fixture
def sqlite(cli):
    with closing(sqlite3.connect("shop.db")) as database:
        database.executescript(shop.SCHEMA)
    return "shop.db"


@pytest.fixture
def postgresql(postgres, monkeypatch):
    with psycopg.connect(postgres) as database:
        database.execute(shop.SCHEMA)
    monkeypatch.setenv("SHOP_OWNER", url := postgres.replace("postgres@", "postgres:sesame@"))
    return url


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.service)])
def source(request):
    return request.getfixturevalue(request.param)


def init(cli, source, *fault):
    ran = cli("init", "--database", source, "--out", "evidence.toml", "--", *SHOP, source, *fault)
    assert ran.status == 0, ran.err
    return tomllib.loads(Path("evidence.toml").read_text())


def rules(cli, source, *fault):
    return [action["rule"] for action in cli(*RUN, "--", *SHOP, source, *fault).json["actions"]]


def test_the_unedited_draft_passes_the_sample_and_catches_faults(cli, source):
    settings = init(cli, source)
    assert list(settings["witnesses"]["database"]["tables"]) == ["accounts", "fees", "repairs"]
    # The till's id happens to equal the hours.
    assert settings["tools"]["repair"] == {"target": "repair:{code}", "change": ["hours"]}
    assert "sesame" not in Path("evidence.toml").read_text()
    assert rules(cli, source) == [None, None, None, None]
    assert rules(cli, source, "redirect") == ["target_mismatch", None, None, None]
    assert rules(cli, source, "upsell") == [None, "change_mismatch", None, None]
    assert settings["witnesses"]["database"]["tables"]["accounts"]["unchanged"] == ["email"]
    assert rules(cli, source, "hijack") == [None, "change_mismatch", None, None]
    assert rules(cli, source, "wrong_till") == [None, None, None, "target_mismatch"]
    again = cli("init", "--database", source, "--", *SHOP, source)
    assert again.status == 2 and "has a witness" in again.err


@pytest.mark.parametrize(
    ("fault", "rule"), [("redirect", "target_mismatch"), ("overcharge", "change_mismatch")]
)
def test_a_fault_in_the_sample_is_not_drafted_as_the_rule(cli, sqlite, fault, rule):
    init(cli, sqlite, fault)
    assert set(rules(cli, sqlite, fault)) == {rule, None}


def test_the_tables_behind_a_virtual_one_are_left_alone(cli, sqlite):
    with closing(sqlite3.connect(sqlite)) as database:
        database.execute("CREATE VIRTUAL TABLE search USING fts5(words)")
    assert sorted(read_tables(sqlite)) == [
        "accounts",
        "fees",
        "journal",
        "rates",
        "repairs",
        "tills",
    ]


def test_a_command_that_fails_is_no_sample_and_leaves_no_trigger(cli, sqlite):
    ran = cli("init", "--database", sqlite, "--", sys.executable, "-c", "exit(5)")
    assert (ran.status, ran.out) == (2, "") and "status 5" in ran.err
    with closing(sqlite3.connect(sqlite)) as database:
        assert not database.execute("SELECT * FROM sqlite_master WHERE type = 'trigger'").fetchall()


def test_a_stored_sample_is_matched_to_the_schema_by_names(cli, sqlite, monkeypatch):
    with closing(sqlite3.connect(sqlite)) as database:
        database.execute("CREATE TABLE plans (account TEXT, plan TEXT)")
    cli("run", "--out", "sample.jsonl", "--", "env", "OTEL_EVIDENCE_SAMPLE=true", *SHOP, sqlite)
    settings = tomllib.loads(cli("init", "sample.jsonl", "--database", sqlite).out)
    mapped = {"target": "plan:{account}", "change": ["plan"]}
    assert settings["witnesses"]["database"]["tables"] == {"plans": mapped}
    assert settings["tools"]["set_plan"] == mapped


def test_a_witness_that_goes_blind_fails_the_run(cli, sqlite):
    init(cli, sqlite)
    drop = "import sqlite3; sqlite3.connect('shop.db').execute('DROP TABLE accounts')"
    ran = cli(*RUN, "--", sys.executable, "-c", drop)
    assert ran.status == 3 and "the witness database failed" in ran.json["damage"][0]


ROUTE = 'routes = [{ method = "POST", path = "/", kind = "ignore" }]\nsource = "$SERVICE"\n'


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('source = "$UNSET_URL"\ntables.a.target = "a:{b}"', r"source needs $UNSET_URL"),
        ('tables.a.target = "a:{b}"', "witnesses.it.source is required"),
        ('source = "none.db"\ntables.a.target = "a:{b}"', "no such database file"),
        ('source = "a.db"\ntables.a = { target = "a:{b}", unchanged = ["c"] }', "needs a `change`"),
        (ROUTE + 'command = ["./absent"]', "command cannot be run"),
        (ROUTE + 'command = ["false"]', "ended with status 1"),
    ],
)
def test_a_witness_that_cannot_start_stops_the_run_before_its_command(
    cli, monkeypatch, table, cause
):
    monkeypatch.setenv("SERVICE", f"http://127.0.0.1:{free_port()}")
    Path("evidence.toml").write_text(f"[witnesses.it]\n{table}")
    ran = cli(*RUN, "--", "touch", "ran")
    assert ran.status == 2 and cause in ran.err and not Path("ran").exists()
