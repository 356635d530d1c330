"""Classes and lifetimes in the store, and what `check` makes of a run that is absent."""

import dataclasses
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from otel_evidence.cli.inputs import Inputs
from otel_evidence.cli.judging import judge
from otel_evidence.otlp.receiver import RetryLaterError
from otel_evidence.serve import index, layout, otlp_out
from otel_evidence.serve.store import Store
from otel_evidence.validate import Policy
from tests.live.traffic import run_of
from tests.protobuf import spans_of_request
from tests.serve.days import LIFETIMES, SIGNING, counted, rules_of, set_clock, sql
from tests.serve.test_store import DAY, SAMPLE, start  # noqa: F401
from tests.validate.evidence import at, chain, edit, tally, to_spans

KINDS = ("routine", "privileged", "violation")


@pytest.fixture
def service(start):  # noqa: F811
    """Runs 1 to 6, two of each class, signed and tallied."""
    service = start(policy=dataclasses.replace(SIGNING, retention=LIFETIMES))
    for number in range(1, 7):
        service.take(number * 100, counted(number, KINDS[(number - 1) % 3]))
        service.take(number * 100 + 40)
    return service


@pytest.fixture
def unsigned(start):  # noqa: F811
    return start


def test_each_class_has_its_lifetime_and_what_is_left_keeps_its_verdicts(service, monkeypatch):
    before = rules_of(service.check())
    assert Counter(before.values()) == {None: 4, "target_mismatch": 2}
    for days, left, expired in ((2, "2356", "14"), (11, "36", ""), (40, "36", ""), (101, "", "")):
        for turn in range(3):
            service.take(days * DAY + turn)
        set_clock(monkeypatch, days * DAY + 9)
        outcome = service.check()
        assert rules_of(outcome) == {f"a{n}-0": before[f"a{n}-0"] for n in left}
        assert outcome.history.expired_runs == [f"r{n}" for n in expired]
        assert outcome.history.verdict_policies == [service.policy.identity]
    assert sql(service.path, "SELECT count(*) FROM verdicts") == [(0,)]


def test_a_stream_that_goes_on_after_its_tallies_expired_has_no_hole(service, monkeypatch):
    service.take(11 * DAY)
    service.restart(11 * DAY + 1)
    service.take(12 * DAY, counted(7, "privileged", 12 * DAY))
    service.take(12 * DAY + 40)
    set_clock(monkeypatch, 12 * DAY + 50)
    assert service.verdicts()[-1] == ("a7-0", "pass", 1)
    assert "evidence_gap" not in [rule for _, rule, _ in service.verdicts()]
    assert set(rules_of(service.check())) == {"a3-0", "a6-0", "a7-0"}


@pytest.mark.parametrize("lifetimes", [LIFETIMES, {}], ids=["stated", "default"])
@pytest.mark.parametrize("run", ["r1", "r2", "r6"])
def test_a_signed_run_that_is_deleted_by_hand_is_named(service, monkeypatch, run, lifetimes):
    set_clock(monkeypatch, 1000)
    sql(
        service.path,
        f"DELETE FROM spans WHERE run IN (SELECT id FROM runs WHERE name = '{run}')",
        f"DELETE FROM runs WHERE name = '{run}'",
        f"DELETE FROM verdicts WHERE run = '{run}'",
        f"INSERT INTO deleted_runs (name) VALUES ('{run}')",
        f"REPLACE INTO marks VALUES ('{layout.DELETED_BEFORE}', {at(999)})",
        f"REPLACE INTO marks VALUES ('{layout.PRIVILEGED_DELETED_BEFORE}', {at(999)})",
    )
    service.policy = dataclasses.replace(SIGNING, retention=lifetimes)
    assert rules_of(service.check())[run] == "evidence_gap"
    sql(service.path, f"INSERT INTO erased_runs VALUES ('{run}', 1)")
    assert f"Erased, and not missing: 1 run ({run})." in service.check().scope


def test_a_privileged_run_does_not_expire_with_the_routine_ones(service, monkeypatch):
    service.take(2 * DAY)
    set_clock(monkeypatch, 2 * DAY)
    sql(service.path, "DELETE FROM spans WHERE run IN (SELECT id FROM runs WHERE name = 'r2')")
    assert rules_of(service.check())["r2"] == "evidence_gap"


def test_with_no_setting_age_deletes_no_violation_nor_the_watch_that_it_needs(unsigned):
    service = unsigned()
    failed = chain(t={"tool_status": "error", "target_kinds": "account", "tool_ended": at(3)})[:3]
    watch = {"tally_watch_kinds": "account", "tally_watch_since": at(0), "tally_watch_until": at(9)}
    wrong = [edit(span.attributes, run_id="run") for span in run_of(1, "target_mismatch")]
    service.take(1, to_spans([*failed, *wrong, tally("w:1", **watch)]))
    service.take(50)
    before = rules_of(service.check())
    assert before == {"a": None, "a1-0": "target_mismatch"}
    for turn in range(3):
        service.take(900 * DAY + turn)
    assert rules_of(service.check()) == before


def test_a_full_store_gives_violations_up_last_and_says_so(unsigned, caplog):
    service = unsigned(store_bytes=256 << 10)
    service.take(0, run_of(0, "target_mismatch"))
    for number in range(1, 130):
        service.take(number * 70, run_of(number))
    with pytest.raises(RetryLaterError):
        for number in range(1000, 1500):
            service.take(9900, run_of(number))
    assert service.store.deleted_among(["r0", "r1"]) == ["r1"]
    assert not caplog.messages
    for number in range(150, 280):
        service.take(number * 70, run_of(number, "target_mismatch"))
    assert service.store.deleted_among(["r0"])
    assert "full of violations" in caplog.messages[0]
    assert any("runs with a violation" in warning for warning in service.check().warnings)


def test_a_stored_violation_does_not_pass_once_its_evidence_is_gone(unsigned):
    service = unsigned()
    service.take(1, run_of(1, "target_mismatch") + run_of(2))
    service.take(40)
    sql(service.path, "DELETE FROM spans WHERE run IN (SELECT id FROM runs WHERE name = 'r1')")
    outcome = service.check()
    assert (outcome.exit_status, rules_of(outcome)["a1-0"]) == (3, "target_mismatch")


def test_a_verdict_has_the_tenant_of_its_evidence(unsigned):
    service = unsigned()
    service.take(1, [span._replace(tenant="acme") for span in run_of(1)] + run_of(2))
    service.take(40)
    entries = [entry for _, entry in service.store.verdicts_after(0, 9)]
    sent = TracesData.FromString(otlp_out.as_spans(entries, {"service.name": "serve"}))
    tenants = {s.attributes["evidence.run.id"]: s.tenant for s in spans_of_request(sent)}
    assert tenants == {"r1": "acme", "r2": ""}


def contents(path):
    return [
        sql(path, f"SELECT {columns} ORDER BY id")
        for columns in ("id, received, body FROM spans", "id, run, time, body FROM verdicts")
    ]


KILLED_AT = """
import os, sqlite3, sys
from pathlib import Path
from otel_evidence.serve.store import Store

def connect(*arguments, real=sqlite3.connect, **options):
    database = real(*arguments, **options)
    database.set_trace_callback(see)
    return database

def see(statement, seen=[]):
    seen.append(statement)
    if sys.argv[2] in statement and "BEGIN IMMEDIATE" in seen:
        os.kill(os.getpid(), 9)

sqlite3.connect = connect
Store(Path(sys.argv[1]))
"""


def test_format_1_is_migrated_whole_however_often_that_is_killed(tmp_path):
    path = shutil.copy(SAMPLE, tmp_path / "evidence.db")
    before = contents(path), rules_of(judge(Inputs(files=[path]), Policy()))
    for statement in ("ALTER TABLE verdicts", "INTO words", "SET lasting", "COMMIT"):
        assert subprocess.run([sys.executable, "-c", KILLED_AT, path, statement]).returncode == -9
        assert sql(path, "PRAGMA user_version") == [(1,)]
    Store(path).close()
    assert sql(path, "PRAGMA user_version") == [(2,)]
    assert (contents(path), rules_of(judge(Inputs(files=[path]), Policy()))) == before
    assert sorted(sql(path, "SELECT class FROM runs")) == [(1,), (1,), (2,)]
    assert sql(path, "SELECT count(*) FROM words") == sql(path, "SELECT count(*) FROM spans")


def test_a_store_of_format_2_keeps_opening(unsigned, tmp_path):
    shutil.copy(SAMPLE.with_name("format-2.db"), tmp_path / "evidence.db")
    service = unsigned()
    outcome = service.check()
    assert rules_of(outcome) == {"a1-0": None, "a2-0": None, "a3-0": "target_mismatch"}
    assert outcome.history.erased_runs == ["r4"]
    with closing(sqlite3.connect(service.path)) as database:
        assert index.runs_with(database, [index.hashed(index.PRINCIPAL, "user2")]) == {"r2"}
    for turn in range(3):
        service.take(2 * DAY + turn)
    assert rules_of(service.check()) == {"a3-0": "target_mismatch"}
