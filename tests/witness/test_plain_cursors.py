"""A `sqlite3.Cursor(connection)`, on a connection that is older than the outbox."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.witness.harness import CREDIT, LOOK, commit, rules

ACME = CREDIT(12, "acme")


def open_elsewhere(lite, autocommit):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lite.connect, autocommit).result()


@pytest.mark.parametrize("autocommit", [False, True])
def test_its_write_is_judged(lite, autocommit):
    lite.witness.remove()
    one, other = lite.connect(autocommit), lite.connect(autocommit)
    lite.connect().close()
    lite.witness.install()
    with lite.action(LOOK):
        sqlite3.Cursor(one).execute(ACME)
        one.commit()
    with lite.action():
        sqlite3.Cursor(other).execute(ACME)
        other.commit()
    assert rules(lite) == ["unapproved_write", None]


@pytest.mark.parametrize("then", ["commit", "close", "execute", "executescript"])
@pytest.mark.parametrize(("statement", "rule"), [(ACME, "evidence_gap"), ("SELECT 1", None)])
def test_on_another_threads_connection_its_write_is_a_gap(lite, then, statement, rule):
    lite.witness.remove()
    connection = open_elsewhere(lite, autocommit=then != "commit")
    lite.witness.install()
    with lite.action(LOOK):
        sqlite3.Cursor(connection).execute(statement)
        getattr(connection, then)(*["SELECT 1"] * then.startswith("execute"))
    assert rules(lite) == [rule]


def test_the_applications_earlier_writes_are_no_gap(lite):
    lite.witness.remove()
    connection = open_elsewhere(lite, autocommit=True)
    connection.executescript(ACME)
    connection.execute(f"{ACME} RETURNING 1").fetchall()
    lite.witness.install()
    with lite.action():
        commit(connection, ACME)
    assert rules(lite) == [None]
