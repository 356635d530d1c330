"""Files and backends: expired runs, stores of one class, and the verdicts beside the evidence."""

import dataclasses

import pytest

from otel_evidence.cli.inputs import Inputs
from otel_evidence.cli.judging import judge
from otel_evidence.contract.span import Span
from otel_evidence.sources.writing import to_json_line
from otel_evidence.validate import Policy
from tests.live.traffic import run_of
from tests.serve.days import LIFETIMES, SIGNING, counted, rules_of, set_clock

DAY = 86400


@pytest.fixture
def check(tmp_path):
    def check(spans, policy):
        (tmp_path / "spans.jsonl").write_bytes(to_json_line(spans))
        return judge(Inputs(files=[tmp_path / "spans.jsonl"]), policy)

    return check


@pytest.mark.parametrize(
    ("mark", "lifetimes", "days", "missing", "expired"),
    [
        (None, LIFETIMES, 0.5, ["r1", "r2"], []),
        (None, LIFETIMES, 2, ["r2"], ["r1"]),
        (None, LIFETIMES, 11, [], ["r1", "r2"]),
        (None, {}, 999, ["r1", "r2"], []),
        ("routine", LIFETIMES, 0.5, ["r1", "r2"], []),
        ("privileged", LIFETIMES, 0.5, ["r2"], []),
        ("violation", LIFETIMES, 0.5, [], []),
        ("violation", {}, 0.5, ["r1", "r2"], []),
    ],
)
def test_an_absent_run_is_missing_until_its_lifetime_ends(
    check, monkeypatch, mark, lifetimes, days, missing, expired
):
    set_clock(monkeypatch, days * DAY)
    spans = [counted(1, "routine")[-1], counted(2, "privileged")[-1], *counted(3, "violation")]
    marks = {"otel_evidence.class": mark} if mark else {}
    spans = [span._replace(attributes={**span.attributes, **marks}) for span in spans]
    outcome = check(spans, dataclasses.replace(SIGNING, retention=lifetimes))
    assert rules_of(outcome) == {"a3-0": "target_mismatch"} | dict.fromkeys(missing, "evidence_gap")
    assert outcome.history.expired_runs == expired


def verdict(result, revision=1, stages="prompt,decision,tool,effect"):
    fields = {"result": result, "rule": "target_mismatch", "revision": revision, "stages": stages}
    attributes = {f"evidence.verdict.{name}": value for name, value in fields.items()}
    attributes |= {"evidence.action.id": "a1-0", "evidence.verdict.policy": "0123456789ab"}
    return Span("1" * 32, f"{revision:016x}", "", "evidence verdict", attributes)


@pytest.mark.parametrize(
    ("verdicts", "status"),
    [
        ([verdict("pass")], 0),
        ([verdict("violation")], 3),
        ([verdict("pass", 2), verdict("violation")], 0),
        ([verdict("violation"), verdict("pass", 2, "tool")], 3),
        ([verdict("pass"), verdict("violation", 2)], 3),
    ],
)
def test_a_stored_violation_stands_until_it_is_corrected(check, verdicts, status):
    outcome = check(run_of(1) + verdicts, Policy())
    assert outcome.exit_status == status
    assert "name the policy 0123456789ab" in outcome.scope[-1]


def test_a_policy_that_makes_a_note_of_the_fault_passes_it_and_says_so(check):
    spans = [*run_of(1, "target_mismatch"), verdict("violation")]
    outcome = check(spans, Policy(levels={"target_mismatch": "note", "missing_effect": "note"}))
    assert outcome.exit_status == 0
    assert "stored verdict of violation" in outcome.warnings[0]
