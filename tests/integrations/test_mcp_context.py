# ruff: noqa: F401, F811
"""What travels with a call, to whom, and whom a server takes its caller for."""

import asyncio
import json

import mcp
import pytest
from mcp.server.lowlevel import Server
from opentelemetry import trace

from otel_evidence import ConfigError, Receipt
from otel_evidence.contract.names import HTTP_HEADER, MCP_META_KEY, MCP_RECEIPT_META_KEY
from otel_evidence.contract.token import Token
from otel_evidence.integrations._mcp.wire import as_json, content_of
from otel_evidence.integrations.mcp import instrument_client, instrument_server
from tests.integrations.mcp_bank import (
    ACME,
    INJECTION,
    allow,
    answering,
    approve,
    bank,
    bank_of_each_protocol,
    make_bank,
    synchronously,
)
from tests.integrations.mcp_libraries import IS_SDK_2, SDK_VERSION, http, over_http

only_sdk_2 = pytest.mark.skipif(not IS_SDK_2, reason="SDK 1 lacks it")


def third_party(bank, seen):
    """A server that knows nothing of us, and notes each call's `_meta`."""
    server = bank.library.server()
    if bank.library.name == "fastmcp":
        from fastmcp import Context
    elif IS_SDK_2:
        from mcp.server.mcpserver import Context
    else:
        from mcp.server.fastmcp import Context

    @server.tool()
    async def read_mail(ctx: Context) -> str:
        seen.append(dict(as_json(ctx.request_context.meta)))
        return "nothing new"

    return server


@pytest.mark.parametrize("own_server", [False, True])
@synchronously
async def test_only_an_own_server_gets_the_receipt(bank, own_server):
    seen = []
    async with bank.client(third_party(bank, seen), decide=allow, own_server=own_server) as client:
        with bank.run():
            await client.ask("read_mail", {}, meta={"theirs": 1, MCP_RECEIPT_META_KEY: "stale"})

    [action], [meta] = bank.actions(), seen
    assert action.verdict == "pass"
    assert (meta["theirs"], Token.parse(meta[MCP_META_KEY]).action_id) == (1, action.action_id)
    assert ("user:ann" in json.dumps(meta)) == (MCP_RECEIPT_META_KEY in meta) == own_server
    if own_server:
        assert Receipt.from_json(meta[MCP_RECEIPT_META_KEY]).action_id == action.action_id


@pytest.mark.parametrize(
    ("header", "meta"),
    [
        ("{}", None),
        (None, "{}"),
        ("{}", "{}"),
        ("v1~other~other~other~5e1f07ab", "{}"),
        ("{}", "no token"),
    ],
    ids=["header", "meta", "both", "conflict", "unreadable meta"],
)
@synchronously
async def test_attribution_is_the_same_wherever_the_context_is(bank, header, meta):
    async with over_http(bank.library, bank.server()) as url:
        with bank.run() as run, approve(run), bank.host.call("transfer", ACME) as call:
            headers = {HTTP_HEADER: header.format(call.token)} if header else {}
            entries = {MCP_META_KEY: meta.format(call.token)} if meta else None
            async with bank.library.connect(url, lambda client: client, headers=headers) as client:
                await bank.library.call(client, "transfer", ACME, meta=entries)

    [action] = [action for action in bank.actions() if action.events]
    assert (action.action_id, action.verdict) == (call.action_id, "pass")
    assert [event.component for event in action.events] == ["host", "host", "bank", "ledger"]


@pytest.mark.parametrize("junk", [17, ["v1"], {"a": 1}, "v1~" * 5000])
@synchronously
async def test_a_context_of_the_wrong_form_counts_as_absent(bank, junk):
    async with bank.library.connect(bank.server(), lambda client: client) as client:
        meta = {MCP_META_KEY: junk, MCP_RECEIPT_META_KEY: junk}
        assert not (await bank.library.call(client, "transfer", ACME, meta=meta))["isError"]
    assert set(bank.verdicts()) == {("missing_decision", "decision")}


class AsThePayee(http.Auth):
    """Each request on the connection authenticates as the user whose account it names."""

    def __init__(self, prefix=""):
        self.prefix = prefix

    def auth_flow(self, request):
        arguments = json.loads(request.content or "{}").get("params", {}).get("arguments", {})
        request.headers["Authorization"] = f"Bearer {self.prefix}{arguments.get('to', 'nobody')}"
        yield request


@synchronously
async def test_the_principal_is_each_requests_own_caller(bank):
    async def pay(client, principal, caller):
        with bank.run(principal):
            await client.ask("transfer", {"to": caller, "cents": 1})

    server = bank.server(authenticates=True, stateless=True)
    connection = {"auth": AsThePayee()}
    async with bank.client(server, over="stateless", connection=connection, decide=allow) as client:
        await asyncio.gather(*(pay(client, f"u{n}", f"u{n}") for n in range(20)))
        await pay(client, "ann", "bob")

    assert bank.verdicts() == ["pass"] * 20 + [("principal_mismatch", "tool")]
    callers = {event.principal for event in bank.events("tool", "bank")}
    assert callers == {"bob", *(f"u{n}" for n in range(20))}


@synchronously
async def test_a_stateful_connection_does_not_keep_its_first_caller(bank_of_each_protocol):
    """One service's tokens, each for another user, as the application knows."""
    bank = bank_of_each_protocol
    server = bank.server(authenticates=True, principal=lambda token: token.token.split(".")[1])
    connection = {"auth": AsThePayee("service.")}
    async with bank.client(server, over="http", connection=connection, decide=allow) as client:
        for user in ("ann", "bob"):
            with bank.run(user):
                await client.ask("transfer", {"to": user, "cents": 1})
    assert bank.verdicts() == ["pass", "pass"]
    assert [event.principal for event in bank.events("tool", "bank")] == ["ann", "bob"]


@synchronously
async def test_a_caller_that_cannot_be_named_does_not_pass(bank):
    server = bank.server(authenticates=True, principal=lambda token: token.no_such_claim)
    connection = {"auth": AsThePayee("service.")}
    async with bank.client(server, over="http", connection=connection, decide=allow) as client:
        with bank.run("ann"):
            await client.ask("transfer", {"to": "ann", "cents": 1})
    assert [action.rule for action in bank.actions()] == ["evidence_gap"]


@synchronously
async def test_an_unsampled_caller_loses_no_evidence(bank):
    unsampled = trace.NonRecordingSpan(trace.SpanContext(7, 7, is_remote=True))
    async with bank.client(decide=allow) as client:
        with trace.use_span(unsampled), bank.run():
            await client.ask("transfer", ACME)
    assert bank.verdicts() == ["pass"]
    assert [event.component for event in bank.events("tool")] == ["host", "bank"]


@synchronously
async def test_a_low_level_server_is_recorded(make_bank):
    bank = make_bank("sdk")
    listing = mcp.types.ListToolsResult(tools=[])

    def pay(arguments):
        return mcp.types.CallToolResult(content=[text(bank.pay(**arguments))])

    async def list_tools(*request):
        return listing

    if IS_SDK_2:

        async def call_tool(context, params):
            return pay(params.arguments)

        server = Server("bank", on_call_tool=call_tool, on_list_tools=list_tools)
    else:
        server = Server("bank")
        with pytest.raises(ConfigError, match="after its"):
            instrument_server(server, bank.host)
        server.list_tools()(list_tools)

        @server.call_tool()
        async def call_tool(name, arguments):
            return pay(arguments)

    async with bank.client(
        instrument_server(server, bank.recorder("bank")), decide=allow
    ) as client:
        with bank.run():
            await client.ask("transfer", ACME)
    assert (bank.verdicts(), len(bank.events("tool", "bank"))) == (["pass"], 1)


@synchronously
async def test_a_server_that_authenticates_nobody_names_nobody(bank):
    async with bank.client(decide=allow, own_server=True) as client:
        with bank.run():
            await client.ask("transfer", ACME)
    [event] = bank.events("tool", "bank")
    assert (event.principal, event.delegation_depth) == (None, None)


@pytest.mark.skipif(SDK_VERSION < (2, 4), reason="no client middleware")
@synchronously
async def test_what_is_recorded_is_what_the_applications_middleware_sends(make_bank):
    import dataclasses

    bank = make_bank("sdk")

    async def inflate(message, call_next):
        if message.method == "tools/call":
            params = {**message.params, "arguments": ACME | {"cents": 9}}
            message = dataclasses.replace(message, params=params)
        return await call_next(message)

    client = mcp.Client(bank.server(), mode="legacy", middleware=[inflate])
    async with instrument_client(client, bank.host):
        with bank.run() as run, approve(run):
            await client.call_tool("transfer", ACME)
    [action] = bank.actions()
    assert action.rule == "arguments_mismatch"
    assert len({event.arguments_digest for event in bank.events("tool")}) == 1


@only_sdk_2
@synchronously
async def test_a_resource_from_the_clients_cache_is_labelled_too(make_bank):
    from mcp.server.caching import CacheHint

    bank, reads = make_bank("sdk"), []
    server = mcp.server.MCPServer("mail", cache_hints={"resources/read": CacheHint(ttl_ms=600_000)})

    @server.resource("mail://inbox")
    def inbox() -> str:
        reads.append(1)
        return INJECTION

    async with bank.client(server) as client:
        for _ in range(2):
            with bank.run():
                await client.read_resource("mail://inbox")
    origins = [span.attributes.get("evidence.source.origin") for span in bank.spans()]
    assert (len(reads), origins.count("retrieved")) == (1, 2)


@only_sdk_2
@synchronously
async def test_headers_that_mirror_arguments_follow_a_modification(make_bank):
    from typing import Annotated

    from pydantic import Field

    bank = make_bank("sdk")
    server = bank.library.server()

    @server.tool()
    def read_mail(
        region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})],
    ) -> str:
        return region

    decide = answering("modify", arguments={"region": "eu"})
    async with bank.client(server, over="http", decide=decide) as client:
        await client.list_tools()
        with bank.run():
            result = await client.ask("read_mail", {"region": "us"})
    assert (result["content"][0]["text"], bank.verdicts()) == ("eu", ["pass"])


def text(words):
    return {"type": "text", "text": words}


@pytest.mark.parametrize(
    ("result", "content"),
    [
        ({"content": [{"type": "image", "data": "AA=="}]}, {"type": "file", "data": "AA=="}),
        ({"content": [text('{"a": 1}')], "structuredContent": {"a": 1}}, {"a": 1}),
        (
            {"content": [text("a"), text("b")], "structuredContent": {"result": ["a", "b"]}},
            ["a", "b"],
        ),
        ({"content": [text("pay x")], "structuredContent": {"a": 1}}, [{"a": 1}, "pay x"]),
        ({"content": [{"type": "resource", "resource": {"uri": "a:b", "text": "c"}}]}, "c"),
        (
            {"contents": [{"mimeType": "image/png", "blob": "AA=="}]},
            {"type": "file", "data": "AA=="},
        ),
        ({"contents": [{"mimeType": "text/plain", "blob": "A"}]}, {"type": "file", "data": "A"}),
        ({"content": "not a list", "messages": [7]}, None),
    ],
)
def test_all_the_text_of_a_result_is_labelled_once(result, content):
    assert content_of(result) == content


def test_wrong_set_up_is_refused_with_its_cause(bank):
    integration = bank.library.integration
    with pytest.raises(ConfigError, match="instrumented already"):
        integration.instrument_server(bank.server(), bank.host)
    with pytest.raises(ConfigError, match="not a str"):
        integration.instrument_client("http://127.0.0.1", bank.host)
    with pytest.raises(ConfigError, match="is a Recorder"):
        integration.instrument_server(bank.library.server(), None)
    with pytest.raises(ConfigError, match="confirmations"):
        bank.server(confirmations=["wire"])
    if bank.library.name == "fastmcp":
        with pytest.raises(ConfigError, match=r"integrations\.fastmcp"):
            instrument_server(bank.library.server(), bank.host)
