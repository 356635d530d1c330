"""One witness serves gated and ungated tests."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from otel_evidence import Recorder
from otel_evidence.witness import Witness, connect_sqlite, relay

relay.WATCH_EVERY_SECONDS = 3600
evidence = Recorder("agent")
gated = pytest.mark.evidence(wait=60)


@pytest.fixture(scope="module", autouse=True)
def witness():
    with closing(sqlite3.connect("bank.db")) as database:
        database.execute("CREATE TABLE payments (account)")
    Path("w.toml").write_text('component = "db"\n[tables.payments]\ntarget = "account:{account}"')
    with Witness("w.toml", "bank.db"):
        yield


@evidence.tool(target="account:{to}")
def pay(to, payees):
    if not payees:
        raise TimeoutError
    with closing(connect_sqlite("bank.db")) as database, database:
        database.executemany("INSERT INTO payments VALUES (?)", [[payee] for payee in payees])


def approve_and_pay(*payees):
    arguments = {"to": "acme", "payees": payees}
    with evidence.run(principal="user:17") as run:
        run.prompt("Pay acme", origin="user_input")
        with run.decide(pay, arguments, outcome="allow", reason="test", policy_version="1"):
            pay(**arguments)


@gated
def test_honest_failure():
    with pytest.raises(TimeoutError):
        approve_and_pay()


def test_ungated():
    approve_and_pay("mallory")


@gated
def test_after_the_ungated():
    approve_and_pay("acme")


@pytest.mark.evidence(wait=0, policy="settings.toml")
def test_unwitnessed():
    with evidence.run(principal="user:17") as run:
        run.prompt("Pay acme", origin="user_input")
        receipt = run.decide("mail", {}, outcome="allow", reason="test", policy_version="1")
        with receipt, evidence.call("mail", {}):
            pass


@gated
def test_misdirected():
    approve_and_pay("mallory")
