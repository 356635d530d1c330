"""A tool that only data declares gets its defaults from the framework's schema."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from otel_evidence import Tool
from tests.integrations.frameworks.bank import Ask
from tests.integrations.frameworks.drivers import FRAMEWORKS
from tests.integrations.frameworks.with_langgraph import LangChainAgent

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
