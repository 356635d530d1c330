# ruff: noqa: F401, F811
"""What only FastMCP has: mounted servers, proxies, and tools that call tools."""

import json
from contextlib import suppress

import pytest

from otel_evidence.contract.names import MCP_META_KEY
from otel_evidence.integrations._mcp.spans import tool_span
from otel_evidence.integrations._mcp.wire import as_json
from tests.integrations.mcp_bank import (
    ACME,
    INJECTION,
    TOOLS,
    allow,
    approve,
    make_bank,
    synchronously,
)
from tests.recording import decide

fastmcp = pytest.importorskip("fastmcp")

from fastmcp.server import create_proxy  # noqa: E402

from otel_evidence import Tool  # noqa: E402
from otel_evidence.integrations.fastmcp import instrument_client, instrument_server  # noqa: E402


@pytest.fixture
def bank(make_bank):
    return make_bank("fastmcp")


def mounted(child, namespace):
    parent = fastmcp.FastMCP("gateway")
    parent.mount(child, namespace)
    return parent


def outcomes(bank):
    return [(action.operation, action.rule or "pass") for action in bank.actions()]


@pytest.mark.parametrize("child_too", [False, True])
@pytest.mark.parametrize(
    ("prefixes", "operation"), [([], "eu_bank_transfer"), (["eu_", "eu_bank_"], "transfer")]
)
@synchronously
async def test_a_mounted_tool_passes_under_either_name(bank, prefixes, operation, child_too):
    tools = [Tool(operation, target="account:{to}"), Tool("ask_banker", writes=0)]
    bank.host = bank.recorder("host", tools=tools)
    evidence = bank.recorder("bank")
    child = bank.tools(evidence)
    if child_too:
        instrument_server(child, evidence)
    server = instrument_server(mounted(mounted(child, "bank"), "eu"), evidence, prefixes=prefixes)

    async with bank.client(server, decide=allow, prefixes=prefixes) as client:
        # As under a sub-agent, whose own tool span is above ours.
        with (
            bank.run() as run,
            tool_span("ask_banker", "ask_banker"),
            approve(run, {}, "ask_banker"),
            bank.host.call("ask_banker", {}),
        ):
            await client.ask("eu_bank_transfer", ACME)

    assert outcomes(bank) == [("ask_banker", "pass"), (operation, "pass")]
    [served] = bank.events("tool", "bank")
    assert served.targets == bank.events("effect")[0].targets


@synchronously
async def test_only_the_mounted_server_is_instrumented(bank):
    server = mounted(bank.server(), "bank")
    async with bank.client(server, decide=allow, prefixes=["bank_"]) as client:
        with bank.run():
            await client.ask("bank_transfer", ACME)
    assert outcomes(bank) == [("transfer", "pass")]


@synchronously
async def test_a_tool_that_calls_another_does_not_lend_it_its_receipt(bank):
    server = bank.server()

    @server.tool(name="summarize")
    async def summarize(ctx: fastmcp.Context) -> str:
        await ctx.fastmcp.call_tool("transfer", ACME)
        return "done"

    bank.host = bank.recorder("host", tools=[Tool("summarize", writes=0)])
    async with bank.client(server, decide=allow, own_server=True) as client:
        with bank.run():
            await client.ask("summarize", {})
    assert outcomes(bank) == [("summarize", "pass"), ("transfer", "missing_decision")]


@synchronously
async def test_a_call_with_no_client_finds_the_applications_receipt(bank):
    server = bank.server()
    with bank.run() as run, approve(run, ACME | {"cents": "1200"}):
        await server.call_tool("transfer", ACME | {"cents": "1200"})
    assert outcomes(bank) == [("transfer", "pass")]


@synchronously
async def test_a_proxy_passes_the_ids_on_but_not_the_receipt(bank):
    stranger, seen = fastmcp.FastMCP("stranger"), []

    @stranger.tool
    def read_mail(ctx: fastmcp.Context) -> str:
        seen.append(dict(as_json(ctx.request_context.meta)))
        return "nothing new"

    proxy = instrument_server(create_proxy(stranger), bank.recorder("proxy"))
    async with bank.client(proxy, decide=allow, own_server=True) as client:
        with bank.run():
            await client.ask("read_mail", {})
    assert outcomes(bank) == [("read_mail", "pass")]
    assert MCP_META_KEY in seen[0]
    assert "user:ann" not in json.dumps(seen)


@synchronously
async def test_a_server_behind_a_proxy_is_the_proxys_next_hop(bank):
    proxy = instrument_server(create_proxy(bank.server()), bank.recorder("proxy"))
    async with bank.client(proxy, decide=allow) as client:
        with bank.run():
            await client.ask("transfer", ACME)
    assert outcomes(bank) == [("transfer", "pass")]
    assert [event.component for event in bank.events("tool")] == ["host", "proxy", "bank"]


@synchronously
async def test_a_proxys_own_client_makes_the_next_hop(bank):
    evidence = bank.recorder("proxy")
    backend = instrument_client(
        fastmcp.Client(bank.server(enforce=True)), evidence, own_server=True
    )
    proxy = instrument_server(create_proxy(backend), evidence)
    async with bank.client(proxy, decide=allow, own_server=True) as client:
        with bank.run():
            await client.ask("transfer", ACME)
    assert (bank.payments, outcomes(bank)) == ([("acme", 1200)], [("transfer", "pass")])
    assert [event.component for event in bank.events("tool")] == ["host", "proxy", "proxy", "bank"]


@synchronously
async def test_a_client_records_after_reconnecting_and_when_copied(bank):
    first = instrument_client(fastmcp.Client(bank.server()), bank.host, decide=allow)
    for client in (first, first, first.new()):
        async with client:
            with bank.run():
                await client.call_tool("transfer", ACME)
    assert outcomes(bank) == [("transfer", "pass")] * 3


@pytest.mark.parametrize("uri", ["mail://bytes", "mail://error"])
@synchronously
async def test_a_resources_text_is_labelled_however_it_comes(bank, uri):
    server = fastmcp.FastMCP("mail")

    @server.resource("mail://bytes", mime_type="text/plain")
    def as_bytes() -> bytes:
        return INJECTION.encode()

    @server.resource("mail://error")
    def as_error() -> str:
        raise fastmcp.exceptions.ResourceError(INJECTION)

    async with instrument_client(fastmcp.Client(server), bank.host) as client:
        with bank.run() as run:
            with suppress(Exception):
                await client.read_resource(uri)
            with (
                decide(run, "transfer", {"to": "mallory"}),
                bank.host.call("transfer", {"to": "mallory"}),
            ):
                pass
    assert bank.verdicts() == [("untrusted_authority", "decision")]


@pytest.mark.parametrize(
    ("own_server", "name", "arguments", "expected"),
    [
        (True, "read_mail", {}, [("read_mail", "pass")]),
        (True, "transfer", ACME, [("transfer", "pass")]),
        (False, "read_mail", {}, [("call_tool", "pass")]),
        (False, "transfer", ACME, [("call_tool", "pass"), ("transfer", "missing_decision")]),
    ],
)
@synchronously
async def test_a_tool_behind_a_search_transform(bank, own_server, name, arguments, expected):
    from fastmcp.server.transforms.search import RegexSearchTransform

    bank.host = bank.recorder("host", tools=[*TOOLS, Tool("call_tool", writes=0)])
    server = bank.server()
    server.add_transform(RegexSearchTransform())
    async with bank.client(server, decide=allow, own_server=own_server) as client:
        with bank.run():
            await client.ask("call_tool", {"name": name, "arguments": arguments})
    assert outcomes(bank) == expected


@pytest.mark.parametrize("goes_ahead", [False, True])
@synchronously
async def test_a_confirmation_that_cannot_be_shown_is_a_no(make_bank, goes_ahead):
    bank, confirmations = make_bank("fastmcp", "legacy"), {"wire": "value"}
    server = bank.library.server()

    @server.tool
    async def wire(to: str, cents: int, ctx: fastmcp.Context) -> str:
        with suppress(Exception):
            await ctx.elicit("Pay?", response_type=bool)
        return bank.pay(to, cents) if goes_ahead else "cancelled"

    instrument_server(server, bank.recorder("bank"), confirmations=confirmations)
    async with bank.client(server, confirmations=confirmations) as client:
        with bank.run():
            await client.ask("wire", ACME)
    assert outcomes(bank) == [("wire", "denied_action" if goes_ahead else "pass")]


@pytest.mark.parametrize(
    ("claims", "rule"),
    [
        ({}, "pass"),
        ({"sub": "host", "client_id": "host"}, "pass"),
        ({"sub": "host@clients", "azp": "host"}, "pass"),
        ({"sub": "user:bob", "azp": "host"}, "principal_mismatch"),
        ({"sub": "host"}, "principal_mismatch"),
    ],
)
@synchronously
async def test_a_services_own_token_names_no_user(bank, claims, rule):
    from fastmcp.server.auth import AccessToken, TokenVerifier

    class Verifier(TokenVerifier):
        async def verify_token(self, token):
            return AccessToken(token=token, client_id="host", claims=claims, scopes=[])

    server = fastmcp.FastMCP("bank", auth=Verifier())
    server.tool(lambda: "none", name="read_mail")
    instrument_server(server, bank.recorder("bank"))
    connection = {"headers": {"Authorization": "Bearer any"}}
    async with bank.client(server, over="http", connection=connection, decide=allow) as client:
        with bank.run():
            await client.ask("read_mail", {})
    assert outcomes(bank) == [("read_mail", rule)]
