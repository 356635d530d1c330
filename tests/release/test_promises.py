"""What was released keeps working, and what it stored keeps opening.

Never edit or remove a stored sample: a new format gets samples of its own. Remove a pinned line
only together with an upgrade step in the changelog.
"""

import json
import subprocess
import sys

import pytest

import otel_evidence
from otel_evidence import Receipt, load_policy
from tests.recording import KEY, decide
from tests.release.surface import FOLDER, SURFACES, pinned

STORED = FOLDER / "stored"
TALLIED = STORED / "tallied"
PAY = {"to": "acme", "cents": 1200}


@pytest.mark.parametrize("file_name", SURFACES)
def test_nothing_pinned_is_gone_and_nothing_is_public_by_accident(file_name):
    current = set(SURFACES[file_name]())
    assert sorted(pinned(file_name) - current) == []
    assert sorted(current - pinned(file_name)) == [], "run `python -m tests.release.surface`"


def test_every_lazy_name_is_listed():
    assert sorted(otel_evidence._MODULES) == sorted(otel_evidence.__all__)


def test_the_recorder_loads_no_heavy_code():
    program = "import sys; from otel_evidence import *; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    packages = {name.partition(".")[0] for name in loaded.split()}
    assert "orjson" in packages
    assert not packages & {"typer", "click", "grpc", "sqlite3", "psycopg", "mcp", "httpx", "jinja2"}


def check(folder, *arguments):
    command = [sys.executable, "-m", "otel_evidence", "check", *arguments, "--format", "json"]
    return json.loads(subprocess.run(command, cwd=folder, capture_output=True).stdout)


def without_additions(current, stored):
    """`current`, less the keys that `stored` lacks and the messages, which are for people."""
    if isinstance(stored, dict) and isinstance(current, dict):
        return {
            key: stored[key] if key == "message" else without_additions(value, stored[key])
            for key, value in current.items()
            if key in stored
        }
    if isinstance(stored, list) and isinstance(current, list) and len(stored) == len(current):
        return list(map(without_additions, current, stored))
    return current


@pytest.mark.parametrize(
    ("evidence", "policy", "report"),
    [("demo.jsonl", None, "demo.json"), ("signed.jsonl", "policy.toml", "signed.json")],
)
def test_stored_evidence_gives_its_stored_report(evidence, policy, report):
    printed = check(STORED, evidence, *(["--policy", policy] if policy else []))
    stored = json.loads((STORED / report).read_text())
    assert without_additions(printed, stored) == stored


def test_stored_tallies_and_pairs_give_their_stored_report():
    stored = json.loads((TALLIED / "report.json").read_text())
    printed = check(TALLIED, "evidence.jsonl", "--policy", "evidence.toml")
    assert without_additions(printed, stored) == stored


def test_a_stored_excerpt_is_whole_and_a_stored_ack_still_covers_it():
    printed = check(TALLIED, "excerpt.jsonl", "--policy", "evidence.toml", "--acks", "acks.toml")
    assert [action["rule"] for action in printed["actions"]] == ["change_mismatch"]
    assert (printed["signatures"], printed["gate"]) == ("verified", "pass")


@pytest.mark.parametrize(("cents", "rule"), [(9000, None), (9001, "arguments_mismatch")])
def test_a_stored_receipt_with_pairs_still_binds_its_call(kept, cents, rule):
    recorder = kept.recorder(key=KEY, settings=TALLIED / "evidence.toml")
    receipt = Receipt.from_json((TALLIED / "receipt.json").read_text())
    with recorder.call("move", {"to": "acme", "cents": cents, "request": "r1"}, receipt=receipt):
        pass
    (action,) = otel_evidence.check(kept.spans()).actions
    convicting = [finding.rule for finding in action.findings if finding.level == "violation"]
    assert next(iter(convicting), None) == rule


def test_a_stored_policy_opens_whole():
    policy = load_policy(STORED / "policy.toml")
    assert (policy.clock_skew_seconds, list(policy.trusted_sources)) == (10, ["crm:*"])
    assert (policy.level("missing_effect"), policy.level("missing_effect", "refund")) == (
        "note",
        "quarantine",
    )
    assert (list(policy.producers), list(policy.bindings)) == (["agent"], ["tenant_mismatch"])


def test_a_stored_run_of_format_2_still_works(kept):
    recorder = kept.recorder(key=KEY, tools=STORED / "tools.toml")
    with recorder.resume((STORED / "run-2.json").read_text()) as run:
        for to in ("friend0", "stranger0"):
            with (
                decide(run, "transfer", PAY | {"to": to}),
                recorder.call("transfer", PAY | {"to": to}),
            ):
                pass
    assert kept.rules() == [None, "untrusted_authority"]


def test_a_stored_run_receipt_and_memory_label_still_work(kept):
    recorder = kept.recorder(key=KEY, tools=STORED / "tools.toml")
    receipt = Receipt.from_json((STORED / "receipt.json").read_text())
    with recorder.resume((STORED / "run.json").read_text()) as run:
        assert run.receipt("call_1").to_json() == receipt.to_json()
        with recorder.call("transfer", PAY, receipt=receipt):
            pass
        run.recall("Pay initech", (STORED / "memory-label.json").read_text())
        for to in ("globex", "initech", "mallory"):
            with (
                decide(run, "transfer", PAY | {"to": to}),
                recorder.call("transfer", PAY | {"to": to}),
            ):
                pass
    assert kept.rules() == [None, None, None, "untrusted_authority"]
    assert kept.events("prompt")[1]["source.origin"] == "user_input"
