"""What people type in their first hour. Each message names the way out."""

import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from otel_evidence.cli import serve
from otel_evidence.sources.time_range import stamp
from tests.cli.commands import saved
from tests.sources.fake_backends import jaeger_api, serving
from tests.validate import evidence

CLEAN = evidence.to_spans(evidence.chain())
UNWITNESSED = [span for span in CLEAN if span.attributes["evidence.stage"] != "effect"]
RANGE = ["--since", "2026-09-21T14:00Z", "--until", "2026-09-21T15:00Z"]
MAPPING = 'component = "bank"\n[tables.payments]\ntarget = "account:{account}"\n'


def run(*arguments):
    command = [sys.executable, "-m", "otel_evidence", "run", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("python agent.py", "sh -c"),
        ("TOKEN=s3cret", "`env`"),
        ("agent.py", "interpreter"),
        ("./agent.py", "interpreter"),
    ],
)
def test_a_command_that_only_a_shell_would_understand(cli, command, advice):
    Path("agent.py").touch()
    done = run("--", command)
    assert done.returncode == 2 and advice in done.stderr and "s3cret" not in done.stderr


def test_a_command_that_sent_no_action_is_told_why_that_may_be():
    assert "gated pytest test" in run("true").stdout
    assert "gated pytest test" not in run("false").stdout  # its failure is the likelier cause


def test_an_option_after_the_command_is_the_commands_own():
    assert "--policy went to the command" in run("true", "--policy", "policy.toml").stdout
    assert "went to the command" not in run("--", "true", "--policy").stdout


def test_a_url_or_a_policy_in_place_of_a_file(cli):
    ran = cli("check", "https://ann:s3cret@jaeger.invalid")
    assert ran.status == 2 and "--jaeger" in ran.err and "s3cret" not in ran.err
    Path("policy.toml").write_text("[levels]\n")
    ran = cli("check", saved(*CLEAN), "policy.toml")
    assert ran.status == 2 and "--policy" in ran.err


@pytest.mark.parametrize("reply", [(404, b"page not found", {}), b"<!doctype html>"])
def test_another_port_or_page_of_jaeger(cli, reply):
    with serving(lambda _: reply) as (url, _):
        ran = cli("check", "--jaeger", f"{url}/search")
    assert ran.status == 2 and "16686" in ran.err and "/search or /trace" in ran.err


def test_a_range_with_no_action_is_named(cli):
    with serving(jaeger_api([])) as (url, _):
        assert "--since 1h" in cli("check", "--jaeger", url).out


def test_a_service_may_leave_the_witness_out(cli):
    def warnings(spans, *options):
        with serving(jaeger_api(spans)) as (url, _):
            ran = cli("check", "--jaeger", url, *RANGE, "--format", "json", *options)
        assert ran.json["actions"]
        return " ".join(ran.json["warnings"])

    assert "--service" in warnings(UNWITNESSED, "--service", CLEAN[0].service)
    assert not warnings(CLEAN, "--service", CLEAN[0].service)
    assert "witness" not in warnings(UNWITNESSED)


def test_a_fresh_quarantine_keeps_its_own_advice(cli):
    until = stamp(UNWITNESSED[-1].start_ns + 10**9)
    with serving(jaeger_api(UNWITNESSED)) as (url, _):
        ran = cli("check", "--jaeger", url, *RANGE[:3], until, "--margin", "1s")
    text = " ".join(ran.out.split())
    assert "RANGE'S EDGE" in text and "under way" in text and "a witness watches" in text


def test_a_witness_with_its_arguments_swapped_or_a_sqlalchemy_url(cli):
    Path("witness.toml").write_text(MAPPING)
    with closing(sqlite3.connect("bank.db")) as database:
        database.execute("CREATE TABLE payments (account)")
    assert "mapping comes first" in cli("witness", "install", "bank.db", "witness.toml").err
    assert "its path" in cli("witness", "install", "witness.toml", "sqlite:///bank.db").err


@pytest.mark.parametrize(
    ("verdicts", "is_own"),
    [("http://localhost:4319/", True), ("http://127.0.0.1:4318", False), ("http://b:4319", False)],
)
def test_serve_refuses_to_send_its_verdicts_to_itself(cli, monkeypatch, verdicts, is_own):
    monkeypatch.setattr(serve, "_serve", lambda settings: None)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", verdicts)
    ran = cli("serve", "--store", "evidence.db", "--verdicts", verdicts)
    assert (ran.status, "own address" in ran.err) == (2 * is_own, is_own)
    started = []
    monkeypatch.setattr(serve, "_serve", started.append)
    cli("serve", "--store", "evidence.db")  # the variable was meant for the agent
    assert [f"http://{e.host}" for e in started[0].verdicts] == ([] if is_own else [verdicts] * 3)


@pytest.mark.parametrize(("error", "words"), [(MemoryError, "out of memory"), (KeyError, "itself")])
def test_a_failure_of_our_own_is_never_taken_for_a_violation(cli, monkeypatch, error, words):
    def fail(*_):
        raise error

    monkeypatch.setattr("otel_evidence.sources.layouts.Scan.spans", fail)
    ran = cli("check", __file__)
    assert ran.status == 2 and words in ran.err


def test_a_range_that_ends_now_is_reported_without_its_margin(cli):
    with serving(jaeger_api([])) as (url, _):
        before = time.time_ns() // 1000
        report = cli("check", "--jaeger", url, "--margin", "1h", "--format", "json").json
    assert before <= report["checked"]["until"] <= time.time_ns() // 1000


def test_a_hint_names_the_kind_of_input_that_was_given(cli):
    with serving(jaeger_api(UNWITNESSED)) as (url, _):
        assert "explain ACTION --jaeger URL --since" in cli("check", "--jaeger", url, *RANGE).out
    assert "explain ACTION FILE..." in cli("check", saved(*UNWITNESSED)).out


@pytest.mark.parametrize(("spans", "closed"), [(CLEAN, ">&-"), (UNWITNESSED, ">&- 2>&-")])
def test_a_closed_stream_changes_no_verdict(cli, spans, closed):
    command = [sys.executable, "-m", "otel_evidence", "check", saved(*spans)]
    done = subprocess.run(["sh", "-c", f'"$@" {closed}', "sh", *command], capture_output=True)
    assert (done.returncode, done.stderr) == (cli(*command[3:]).status, b"")
