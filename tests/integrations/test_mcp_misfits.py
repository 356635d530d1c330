# ruff: noqa: F401, F811
"""Declarations are checked against what a server lists, and against a decorated function."""

from contextlib import suppress

import pytest

from otel_evidence import ConfigError, Tool
from otel_evidence.record.parameters import may_have
from tests.integrations.mcp_bank import ACME, allow, bank, make_bank, synchronously

STALE = [Tool("transfer", target="account:{to}", change=["amount"])]


@synchronously
async def test_a_listing_raises_and_a_later_call_neither_passes_nor_is_convicted(bank):
    bank.host = bank.recorder("host", tools=STALE)
    async with bank.client(decide=allow) as client:
        with pytest.raises(ConfigError, match="'transfer' has no parameter 'amount'"):
            await client.list_tools()
        with bank.run(), suppress(ConfigError):
            await client.ask("transfer", ACME)
    assert {action.verdict for action in bank.actions()} == {"quarantine"}


@synchronously
async def test_a_call_that_came_before_the_listing_does_not_pass(bank):
    bank.host = bank.recorder("host", tools=[Tool("read_mail", writes=0, controls=["folder"])])
    async with bank.client(decide=allow) as client:
        with bank.run(), pytest.raises(ConfigError):
            await client.ask("read_mail", {})
            await client.list_tools()
    assert {action.verdict for action in bank.actions()} == {"quarantine"}


@synchronously
async def test_a_servers_stale_declaration_convicts_no_honest_call(bank, caplog):
    server = bank.library.server()

    @server.tool()
    def transfer(to: str, cents: int) -> str:
        return bank.pay(to, cents)

    bank.library.integration.instrument_server(server, bank.recorder("bank", tools=STALE))
    async with bank.client(server, decide=allow) as client:
        with bank.run():
            try:
                told = await client.ask("transfer", ACME)
            except Exception as error:  # Some releases list the tools around a call.
                told = error
    assert {action.verdict for action in bank.actions()} == {"quarantine"}
    assert "has no parameter 'amount'" in f"{caplog.text} {told}"


def test_a_bare_decorator_checks_the_declaration_that_it_takes(bank):
    def transfer(to, cents): ...

    with pytest.raises(ConfigError, match=r"no parameter 'amount'.* it takes 'to', 'cents'"):
        bank.recorder("bank", tools=STALE).tool(transfer)


@pytest.mark.parametrize(
    ("schema", "path", "may"),
    [
        ({"type": "object"}, "a", True),
        ({"properties": {}}, "a", False),
        ({"properties": {}, "additionalProperties": {}}, "a", True),
        ({"properties": {"a.b": {}}}, "a.b", True),
        ({"properties": {"a": {"type": "string"}}}, "a.b", True),
        ({"properties": {"a": {"$ref": "#"}}}, "a.a.b", False),
        ({"oneOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}]}, "b", True),
        ({"$ref": "#", "anyOf": 3, "items": [], "properties": 7}, "a", False),
    ],
)
def test_only_a_schema_that_lists_its_members_can_lack_one(schema, path, may):
    assert may_have(schema, path) == may
