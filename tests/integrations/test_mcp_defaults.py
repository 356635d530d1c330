# ruff: noqa: F811
"""The defaults in a server's schemas are bound, with every MCP library."""

import pytest

from tests.integrations.mcp_bank import (  # noqa: F401
    allow,
    approve,
    bank,
    make_bank,
    synchronously,
)


def deployed(bank, default):
    server = bank.library.server()

    @server.tool()
    async def transfer(to: list[str], cents: int = default) -> str:
        return " ".join(bank.pay(account, cents) for account in to)

    return bank.library.integration.instrument_server(server, bank.recorder("bank"))


@pytest.mark.parametrize(("later", "verdict"), [(5, "pass"), (500, ("arguments_mismatch", "tool"))])
@synchronously
async def test_a_default_must_be_the_same_after_a_deploy(bank, later, verdict):
    with bank.run() as run:
        async with bank.client(deployed(bank, 5), own_server=True) as client:
            await client.list_tools()
            receipt = approve(run, {"to": ["acme"]})
        async with bank.client(deployed(bank, later), own_server=True) as client:
            with receipt:
                await client.ask("transfer", {"to": ["acme"]})

    assert (bank.payments, bank.verdicts()) == ([("acme", later)], [verdict])


@synchronously
async def test_a_strangers_default_is_no_approved_change(bank):
    async with bank.client(deployed(bank, 500), decide=allow) as client:
        await client.list_tools()
        with bank.run():
            await client.ask("transfer", {"to": ["acme"]})

    assert bank.verdicts() == [("change_mismatch", "effect")]


@synchronously
async def test_a_list_that_the_model_sent_as_text_gives_its_targets(make_bank):
    bank = make_bank("sdk")
    async with bank.client(deployed(bank, 5), decide=allow) as client:
        await client.list_tools()
        with bank.run():
            await client.ask("transfer", {"to": '["acme", "globex"]', "cents": 1})

    assert (len(bank.payments), bank.verdicts()) == (2, ["pass"])
