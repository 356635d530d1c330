"""A declaration that names an argument which its tool lacks is refused before any call."""

import pytest
from pydantic import BaseModel

from otel_evidence import ConfigError, Tool
from tests.integrations.frameworks.bank import Ask
from tests.integrations.frameworks.drivers import FRAMEWORKS

pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("framework", FRAMEWORKS)]


class Payee(BaseModel):
    account: str


def declared(**options):
    return {"tools": [Tool("pay", **{"target": "account:{payees.account}"} | options)]}


async def pay_with(bank, framework):
    def pay(payees: list[Payee], cents: int) -> str:
        """Pays accounts."""
        return bank.write("acme", cents)

    bank.tools["pay"] = pay
    call = Ask("pay", {"payees": [{"account": "acme"}], "cents": 5})
    with bank.evidence.run(principal="user:17"):
        await framework(bank, [[call]], approve=[]).start("Pay acme.")


@pytest.mark.parametrize(
    "bank",
    [
        declared(controls=["memo#links"]),
        declared(change=["amount"]),
        declared(target="account:{payees.iban}"),
    ],
    indirect=True,
)
async def test_a_missing_argument_is_an_error(bank, framework):
    with pytest.raises(ConfigError, match=r"'pay' has no parameter .* it takes 'payees', 'cents'"):
        await pay_with(bank, framework)
    assert bank.payments() == []


@pytest.mark.parametrize("bank", [declared(change=["cents"], ignore=["context"])], indirect=True)
async def test_a_declaration_that_fits_passes(bank, framework):
    await pay_with(bank, framework)
    assert (bank.payments(), bank.faults()) == ([("acme", 5)], [])
