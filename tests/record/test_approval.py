from decimal import Decimal

import pytest

from otel_evidence import CallRefusedError, ConfigError, Tool
from tests.recording import decide

SKIPPED = "approval_skipped"
LIMIT = {"amount": {"above": 100}}


def refund(recorder, run, approval, arguments, **options):
    tool = Tool("refund", approval=approval)
    with decide(run, tool, arguments, **options), recorder.call(tool, arguments):
        pass


@pytest.mark.parametrize("amount", [100, 99.99, "100.00", Decimal(5), [60, 70], -1])
def test_an_amount_within_the_limit_needs_nobody(kept, recorder, run, amount):
    refund(recorder, run, LIMIT, {"amount": amount})
    assert kept.rules() == [None]


@pytest.mark.parametrize(
    "amount", [100.01, "250", "1e3", [1, 101], None, "1,000", "NaN", True, {"eur": 1}, []]
)
def test_an_amount_above_it_or_not_comparable_needs_a_person(kept, recorder, run, amount):
    refund(recorder, run, LIMIT, {"amount": amount})
    refund(recorder, run, LIMIT, {"amount": amount}, approver="staff:7")
    assert kept.rules() == [SKIPPED, None]
    assert {event["approval.required"] for event in kept.events("decision")} == {"amount"}


@pytest.mark.parametrize(
    ("approval", "arguments", "rule"),
    [
        (True, {}, SKIPPED),
        (LIMIT, {}, SKIPPED),
        ({"order.total": {"below": 0}}, {"order": {"total": -5}}, SKIPPED),
        ({"order.total": {"below": 0}}, {"order": {"total": 0}}, None),
        ({"stage": {"one_of": ["prod"]}}, {"stage": " PROD"}, SKIPPED),
        ({"stage": {"one_of": ["prod"]}}, {"stage": "test"}, None),
        ({"force": {"one_of": [True]}}, {"force": 1}, SKIPPED),
        ({"currency": {"not_one_of": ["EUR"]}}, {"currency": "USD"}, SKIPPED),
        ({"currency": {"not_one_of": ["EUR"]}}, {"currency": "EUR"}, None),
    ],
)
def test_each_test_of_a_value(kept, recorder, run, approval, arguments, rule):
    refund(recorder, run, approval, arguments)
    assert kept.rules() == [rule]


def test_an_enforcing_recorder_refuses_the_call(kept, tmp_path):
    (path := tmp_path / "tools.toml").write_text("[tools.pay]\napproval.amount.above = 100\n")
    recorder, paid = kept.recorder(settings=path, enforce=True), []

    @recorder.tool
    def pay(amount=5):
        paid.append(amount)

    with recorder.run(principal="user:17") as run:
        run.prompt("Pay", origin="user_input")
        with pytest.raises(CallRefusedError) as refusal, decide(run, pay, {"amount": 123.45}):
            pay(123.45)
        with decide(run, pay, {"amount": 123.45}, approver="staff:7"):
            pay(123.45)
        with decide(run, pay, {}):
            pay()
    assert (refusal.value.rule, paid) == (SKIPPED, [123.45, 5])
    assert "123.45" not in str(kept.events("decision") + kept.events("tool"))


@pytest.mark.parametrize(
    "approval",
    [
        "amount > 1",
        {"amount": 1},
        {"a": {"over": 1}},
        {"a": {"above": "x"}},
        {"a": {"one_of": "x"}},
    ],
)
def test_a_wrong_declaration_is_an_error(approval):
    with pytest.raises(ConfigError, match="approval"):
        Tool("refund", approval=approval)
