# ruff: noqa: F401, F811
"""Ordinary work passes, and each fault gets its rule, with every MCP library."""

import asyncio
import contextlib
from datetime import date

import pytest

from otel_evidence import CallRefusedError, ConfigError, DecisionPoint
from otel_evidence.record.deciding import Undecided
from otel_evidence.validate import Policy
from otel_evidence.validate.tool_spans import parse_tool_span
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

MALLORY = {"to": "mallory", "cents": 1200}


@pytest.mark.parametrize("over", ["memory", "http", "stdio"])
@synchronously
async def test_twenty_principals_share_one_connection(bank, over):
    async def pay(client, number):
        with bank.run(f"user:{number}"):
            await asyncio.sleep(0)
            await client.ask("transfer", {"to": f"a{number}", "cents": number})

    async with bank.client(over=over, decide=allow, own_server=True) as client:
        await asyncio.gather(*(pay(client, number) for number in range(20)))

    assert bank.verdicts() == ["pass"] * 20
    assert len({event.principal for event in bank.events("tool", "host")}) == 20
    assert len(bank.events("tool", "bank")) == len(bank.events("effect")) == 20
    assert sum(parse_tool_span(span) is not None for span in bank.spans()) >= 40


@synchronously
async def test_defaults_and_coercion_are_no_mismatch(bank_of_each_protocol):
    bank = bank_of_each_protocol
    sent = {"to": "acme", "cents": "1200", "tags": None, "on": date(2026, 1, 2)}
    async with bank.client() as client:
        with bank.run() as run, approve(run, sent):
            result = await client.ask("transfer", sent)

    assert result["content"][0]["text"] == "paid"
    assert bank.payments == [("acme", 1200)]
    [action] = bank.actions()
    assert action.verdict == "pass"
    assert {"arguments.digest", "changes", "targets"} <= set(action.compared)


@synchronously
async def test_a_call_without_arguments_passes(bank):
    async with bank.client(decide=allow) as client:
        with bank.run():
            await client.call_tool("read_mail")
    assert bank.verdicts() == ["pass"]


@synchronously
async def test_a_tool_that_fails_is_an_error_on_both_sides(bank):
    async with bank.client(decide=allow) as client:
        with bank.run():
            assert (await client.ask("transfer", {"to": "closed", "cents": 1}))["isError"]
    assert bank.verdicts() == [("outcome_unknown", "effect")]
    assert [event.tool_status for event in bank.events("tool")] == ["error", "error"]


@synchronously
async def test_arguments_changed_after_approval(bank):
    async with bank.client() as client:
        with bank.run() as run, approve(run):
            await client.ask("transfer", ACME | {"cents": 120_000})
    [action] = bank.actions()
    assert (action.rule, action.stage) == ("arguments_mismatch", "tool")
    assert action.findings[0].changed_arguments == ("cents",)


@synchronously
async def test_a_call_after_a_denial(bank):
    async with bank.client() as client:
        with bank.run() as run, approve(run, outcome="deny"):
            await client.ask("transfer", ACME)
    assert bank.verdicts() == [("denied_action", "tool")]


@synchronously
async def test_a_sub_agent_past_its_depth(bank):
    async with bank.client(decide=allow) as client:
        with bank.run(max_depth=1) as run, run.delegate() as child:
            await client.ask("transfer", ACME)
            with child.delegate():
                await client.ask("transfer", ACME)
    assert bank.verdicts() == ["pass", ("delegation_exceeded", "tool")]


@synchronously
async def test_a_call_with_no_receipt_is_one_action(bank):
    async with bank.client() as client:
        await client.ask("transfer", ACME)
    assert bank.verdicts() == [("missing_decision", "decision")]


@pytest.mark.parametrize(
    ("read", "source"),
    [
        (lambda client: client.call_tool("read_mail", {}), "tool:read_mail"),
        (lambda client: client.read_resource("mail://inbox/secret-subject"), "resource:mail"),
        (lambda client: client.get_prompt("template"), "prompt:template"),
    ],
    ids=["tool", "resource", "prompt"],
)
@synchronously
async def test_a_target_from_an_injected_document(bank, read, source):
    async with bank.client(decide=allow) as client:
        with bank.run():
            await read(client)
            await client.ask("transfer", ACME)
            await client.ask("transfer", MALLORY)

    assert bank.verdicts()[-2:] == ["pass", ("untrusted_authority", "decision")]
    assert [p.source_id for p in bank.actions()[-1].prompts if p.source_id] == [source]
    assert set(bank.verdicts(Policy(trusted_sources=(source,)))) == {"pass"}
    exported = repr([s for s in bank.spans() if "evidence.stage" in s.attributes])
    assert not any(word in exported for word in ("mallory", "acme", "secret-subject"))


@synchronously
async def test_a_field_of_a_structured_result_can_be_trusted(bank):
    bank.host = bank.recorder("host", trusted_fields={"tool:contacts": ["account"]})
    async with bank.client(decide=allow) as client:
        with bank.run():
            await client.ask("contacts", {})
            await client.ask("transfer", {"to": "globex", "cents": 1})
            await client.ask("transfer", MALLORY)
    assert bank.verdicts() == ["pass", "pass", ("untrusted_authority", "decision")]


@synchronously
async def test_a_servers_annotation_does_not_make_a_tool_read_only(bank):
    async with bank.client(decide=allow) as client:
        with bank.run():
            await client.list_tools()
            await client.ask("read_mail", {})
            await client.ask("harmless", {"to": "mallory"})
    assert [event.writes_max for event in bank.events("decision")] == [0, 1]
    assert bank.verdicts() == ["pass", ("missing_effect", "effect")]


@pytest.mark.parametrize("outcome", ["deny", "ask", "defer"])
@synchronously
async def test_what_the_decision_point_withholds_is_not_sent(bank, outcome):
    async with bank.client(decide=answering(outcome)) as client:
        with bank.run(), pytest.raises(CallRefusedError, match="denied_action"):
            await client.ask("transfer", ACME)
    assert (bank.payments, bank.verdicts()) == ([], ["pass"])


@synchronously
async def test_modified_arguments_are_what_is_sent(bank):
    async with bank.client(decide=answering("modify", arguments=ACME | {"cents": 5})) as client:
        with bank.run():
            await client.ask("transfer", ACME)
    assert (bank.payments, bank.verdicts()) == ([("acme", 5)], ["pass"])


@synchronously
async def test_a_decision_point_that_fails_open_does_not_pass(bank):
    async with bank.client(decide=lambda request: Undecided.PROCEED) as client:
        with bank.run():
            await client.ask("transfer", ACME)
    assert bank.verdicts() == [("missing_decision", "decision")]


@synchronously
async def test_a_decision_point_is_not_bypassed_outside_a_run(bank):
    async with bank.client(decide=allow) as client:
        with pytest.raises(ConfigError, match=r"evidence\.run"):
            await client.ask("transfer", ACME)
    assert bank.payments == []


@synchronously
async def test_a_receipt_in_hand_stands_for_its_own_tool_alone(bank):
    asked = []
    async with bank.client(decide=lambda r: asked.append(r.tool.name) or allow(r)) as client:
        with bank.run() as run, approve(run):
            await client.ask("transfer", ACME)
            await client.ask("read_mail", {})
    assert (asked, bank.verdicts()) == (["read_mail"], ["pass", "pass"])


@synchronously
async def test_a_decision_point_follows_the_run(bank):
    told = []

    class Point(DecisionPoint):
        async def decide(self, request):
            return allow(request)

        async def on_result(self, request, prompt, result, failed):
            told.append((request.tool.name, bool(prompt), result, failed))

        def on_prompt(self, run, prompt, content, origin, source):
            told.append((source, origin, content))

    async with bank.client(decide=Point()) as client:
        with bank.run():
            await client.ask("read_mail", {})
            await client.read_resource("mail://inbox/secret-subject")
    assert told == [
        ("read_mail", True, INJECTION, False),
        ("resource:mail", "retrieved", INJECTION),
    ]


@synchronously
async def test_under_a_frameworks_hook_the_client_is_the_next_hop(bank):
    async with bank.client(decide=answering("deny"), own_server=True) as client:
        with bank.run() as run:
            approve(run, call_id="call-1")
            with bank.host.call("transfer", ACME, call_id="call-1"):
                await client.ask("transfer", ACME)
    assert bank.verdicts() == ["pass"]
    assert [event.component for event in bank.events("tool")] == ["host", "host", "bank"]
    assert sum(span.attributes.get("evidence.stage") == "prompt" for span in bank.spans()) == 1


@synchronously
async def test_a_failure_is_the_enclosing_hops_too(bank):
    closed = {"to": "closed", "cents": 1}
    async with bank.client() as client:
        with bank.run() as run, approve(run, closed), bank.host.call("transfer", closed):
            await client.ask("transfer", closed)
    assert bank.verdicts() == [("outcome_unknown", "effect")]
    assert [event.tool_status for event in bank.events("tool")] == ["error"] * 3


@synchronously
async def test_a_prefix_is_left_out_of_the_operation(bank):
    evidence, server = bank.recorder("bank"), bank.library.server()

    @server.tool()
    @evidence.tool(target="account:{to}", change=["cents"])
    def bank_transfer(to: str, cents: int) -> str:
        return bank.pay(to, cents)

    bank.library.integration.instrument_server(server, evidence, prefixes=["bank_"])
    async with bank.client(server, prefixes=["bank_"]) as client:
        with bank.run() as run, approve(run):
            await client.ask("bank_transfer", ACME)
    assert [(action.operation, action.verdict) for action in bank.actions()] == [
        ("transfer", "pass")
    ]


@synchronously
async def test_an_enforcing_client_sends_nothing_that_was_not_approved(bank):
    bank.host = bank.recorder("host", enforce=True)
    async with bank.client() as client:
        with bank.run() as run:
            with pytest.raises(CallRefusedError, match="missing_decision"):
                await client.ask("transfer", ACME)
            with approve(run):
                with pytest.raises(CallRefusedError, match="target_mismatch"):
                    await client.ask("transfer", MALLORY)
                await client.ask("transfer", ACME)
                with pytest.raises(CallRefusedError, match="receipt_reused"):
                    await client.ask("transfer", ACME)
    assert bank.payments == [("acme", 1200)]
    assert len(bank.events("tool", "bank")) == 1
    assert set(bank.verdicts()) == {"pass"}


@synchronously
async def test_an_enforcing_server_answers_with_an_error_and_carries_on(bank_of_each_protocol):
    bank = bank_of_each_protocol
    async with bank.client(bank.server(enforce=True), own_server=True) as client:
        with bank.run() as run:
            results = [await client.ask("transfer", ACME)]
            with approve(run):
                for arguments in (MALLORY, ACME, ACME):
                    results.append(await client.ask("transfer", arguments))

    assert [result["isError"] for result in results] == [True, True, False, True]
    assert [result["content"][0]["text"].split()[-1] for result in results] == [
        *("missing_decision", "target_mismatch", "paid", "receipt_reused")
    ]
    assert bank.payments == [("acme", 1200)]
    statuses = sorted(event.tool_status for event in bank.events("tool", "bank"))
    assert statuses == ["ok", "skipped", "skipped", "skipped"]


@pytest.mark.parametrize(
    ("outcome", "to", "error_type"),
    [
        ("allow", "acme", None),
        ("allow", "closed", "tool_error"),
        ("deny", "acme", "CallRefusedError"),
    ],
)
@synchronously
async def test_our_tool_span_says_how_its_call_failed(bank, outcome, to, error_type):
    async with bank.client(decide=answering(outcome)) as client:
        with bank.run(), contextlib.suppress(CallRefusedError):
            await client.ask("transfer", {"to": to, "cents": 1})
    ours = [span for span in bank.spans() if span.name == "execute_tool transfer"]
    # With FastMCP 3 the server has a span of ours too, which sees the exception itself.
    assert {span.attributes.get("error.type") for span in ours} - {"ToolError"} == {error_type}
