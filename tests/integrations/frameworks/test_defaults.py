"""A tool that only data declares gets its defaults from the framework's schema."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

from otel_evidence import Tool
from tests.integrations.frameworks.bank import Ask
from tests.integrations.frameworks.drivers import FRAMEWORKS
from tests.integrations.frameworks.with_langgraph import LangChainAgent
from tests.recording import decide

pytestmark = pytest.mark.anyio
PAY = Tool("pay", target="account:{to}", change=["cents"])


def deploy(bank, framework, default, **options):
    def pay(to: str, cents: int = default) -> str:
        """Pays an account."""
        return bank.write(to, cents)

    bank.tools["pay"] = pay
    return framework(bank, [[Ask("pay", {"to": "acme"})]], approve=["pay"], **options)


@pytest.mark.parametrize("bank", [{"tools": [PAY]}], indirect=True)
@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize(("later", "faults"), [(5, []), (500, [("arguments_mismatch", "tool")])])
async def test_a_default_must_be_the_same_after_a_deploy(bank, framework, later, faults):
    options = {"checkpointer": InMemorySaver()} if issubclass(framework, LangChainAgent) else {}
    with bank.evidence.run(principal="user:17") as run:
        before = deploy(bank, framework, 5, **options)
        paused = await before.start("Pay acme.")
    with bank.evidence.resume(run.to_json()):
        await deploy(bank, framework, later, **options).resume(paused.state, {"c1": True})
    assert (bank.payments(), bank.faults()) == ([("acme", later)], faults)


PAY_ALL = Tool("pay_all", target="account:{payments.to}", change={"cents": "payments.cents"})


class Payment(BaseModel):
    to: str
    cents: int = 100


@pytest.mark.parametrize("bank", [{"tools": [PAY_ALL]}], indirect=True)
@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize(("extra", "faults"), [(0, []), (1, [("change_mismatch", "effect")])])
async def test_an_item_of_a_batch_has_its_defaults_too(bank, framework, extra, faults):
    def pay_all(payments: list[Payment]) -> str:
        """Pays several accounts."""
        bank.write(payments[0].to, payments[0].cents + extra)
        return bank.write(payments[1].to, payments[1].cents)

    bank.tools["pay_all"] = pay_all
    payments = [{"to": "acme"}, {"to": "globex", "cents": 2}]
    with bank.evidence.run(principal="user:17"):
        await framework(bank, [[Ask("pay_all", {"payments": payments})]]).start("Pay them.")
    assert (bank.payments(), bank.faults()) == ([("acme", 100 + extra), ("globex", 2)], faults)


@pytest.mark.parametrize(
    ("kind", "faults"), [("account", []), ("card", [("outcome_unknown", "effect")])]
)
def test_a_call_that_fails_for_want_of_its_target_needs_a_witness_of_that_kind(bank, kind, faults):
    tool = Tool("pay", target=kind + ":{to}", change=["cents"])
    with bank.evidence.run(principal="user:17") as run:
        run.prompt("Pay acme.", origin="user_input")
        with (
            decide(run, tool, {"cents": 5}),
            pytest.raises(TypeError),
            bank.evidence.call(tool, {"cents": 5}),
        ):
            bank.write(cents=5)
    assert bank.faults() == faults


@pytest.mark.parametrize(
    ("arguments", "writes", "faults"),
    [
        ({"payments": []}, False, []),
        ({"payments": []}, True, [("unverifiable_binding", "effect")]),
        ({"payments": [{"cents": 1}]}, False, [("missing_effect", "effect")]),
    ],
)
def test_an_empty_batch_passes_if_a_witness_saw_no_write(bank, arguments, writes, faults):
    tool = Tool("pay_all", target="account:{payments.to}")
    with bank.evidence.run(principal="user:17") as run:
        run.prompt("Pay what is due.", origin="user_input")
        with decide(run, tool, arguments), bank.evidence.call(tool, arguments):
            if writes:
                bank.write("everyone", 1)
    assert bank.faults() == faults
