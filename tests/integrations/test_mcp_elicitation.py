# ruff: noqa: F401, F811
"""Elicitation, by rounds and by a request in the middle of a call."""

import asyncio
import contextlib
import itertools

import mcp
import pytest

from otel_evidence import CallRefusedError
from otel_evidence.integrations import answered_by
from tests.integrations.mcp_bank import (
    ACME,
    allow,
    answering,
    approve,
    make_bank,
    synchronously,
)
from tests.integrations.mcp_bank import bank_of_each_protocol as bank
from tests.integrations.mcp_libraries import IS_SDK_2, KINDS

YES = {"action": "accept", "content": {"confirm": True}}
UNTICKED = {"action": "accept", "content": {"confirm": False}}
DECLINE = {"action": "decline"}
CONFIRMATIONS = {"wire": "confirm"}


def asking(bank, *answers, server=None, enforce=False, confirmations=CONFIRMATIONS, **options):
    waiting = itertools.cycle(answers)

    async def answer():
        return next(waiting)

    server = server or bank.server(confirmations=confirmations, enforce=enforce)
    return bank.client(
        server, connection={"answer": answer}, confirmations=confirmations, **options
    )


def decisions(bank):
    return [(e.decision_outcome, e.decision_approver) for e in bank.events("decision")]


@synchronously
async def test_rounds_are_one_action_with_one_decision(bank):
    async with asking(bank, YES, confirmations=None, decide=allow) as client:
        with bank.run():
            await client.ask("wire", ACME)
    assert (bank.verdicts(), decisions(bank)) == (["pass"], [("allow", None)])
    statuses = sorted(event.tool_status for event in bank.events("tool", "bank"))
    assert statuses == (["ok", "pending"] if bank.library.mode == "auto" else ["ok"])


@synchronously
async def test_an_answer_is_no_approval_unless_the_application_says_so(bank):
    async with asking(bank, YES, confirmations=None) as client:
        with bank.run() as run, approve(run, tool="wire", outcome="ask"):
            await client.ask("wire", ACME)
    assert bank.verdicts() == [("denied_action", "tool")]


@pytest.mark.parametrize("over", ["memory", "http"])
@synchronously
async def test_a_yes_is_the_users_approval(bank, over):
    async with asking(bank, YES, over=over) as client:
        with bank.run(), answered_by("user:ann"):
            await client.ask("wire", ACME)
    assert (bank.payments, bank.verdicts()) == ([("acme", 1200)], ["pass"])
    assert decisions(bank) == [("ask", None), ("allow", "user:ann")]


@pytest.mark.parametrize("no", [DECLINE, {"action": "cancel"}, UNTICKED])
@synchronously
async def test_a_no_that_is_obeyed_passes(bank, no):
    async with asking(bank, no, decide=allow) as client:
        with bank.run():
            assert (await client.ask("wire", ACME))["content"][0]["text"] == "cancelled"
    assert (bank.verdicts(), decisions(bank)) == (["pass"], [("allow", None), ("deny", None)])


@synchronously
async def test_a_write_after_a_no_is_a_violation(bank):
    bank.pays_despite_a_no = True
    async with asking(bank, DECLINE, decide=allow) as client:
        with bank.run():
            await client.ask("wire", ACME)
    assert bank.verdicts() == [("denied_action", "effect")]


@synchronously
async def test_a_tool_that_runs_without_asking_is_a_violation(bank):
    async with asking(bank, YES, confirmations={"transfer": None}) as client:
        with bank.run():
            await client.ask("transfer", ACME)
    assert bank.verdicts() == [("denied_action", "tool")]


@pytest.mark.parametrize(
    ("outcome", "cents", "rule"),
    [
        ("allow", 9, "arguments_mismatch"),
        ("ask", 9, "denied_action"),
        ("deny", 1200, "denied_action"),
    ],
)
@synchronously
async def test_a_yes_covers_no_change_and_no_denial(bank, outcome, cents, rule):
    async with asking(bank, YES) as client:
        with bank.run() as run, approve(run, tool="wire", outcome=outcome):
            await client.ask("wire", ACME | {"cents": cents})
    assert bank.verdicts() == [(rule, "tool")]


@pytest.mark.parametrize("call_id", [None, "call-1"])
@synchronously
async def test_a_user_who_is_asked_again_may_answer_otherwise(bank, call_id):
    async with asking(bank, DECLINE, YES) as client:
        with bank.run() as run, approve(run, tool="wire", outcome="ask", call_id=call_id):
            await client.ask("wire", ACME)
            await client.ask("wire", ACME)
    assert (bank.payments, bank.verdicts()) == ([("acme", 1200)], ["pass"])


@synchronously
async def test_a_yes_revives_no_expired_receipt(bank):
    async with asking(bank, YES) as client:
        with bank.run() as run, approve(run, tool="wire", expires_in=-60):
            await client.ask("wire", ACME)
    assert bank.verdicts() == [("receipt_expired", "tool")]


@pytest.mark.parametrize("call_id", [None, "call-1"])
@synchronously
async def test_a_yes_buries_no_later_denial(bank, call_id):
    async with asking(bank, DECLINE, YES) as client:
        with bank.run() as run, approve(run, tool="wire", outcome="ask", call_id=call_id) as asked:
            approve(run, tool="wire", outcome="deny", call_id=call_id, follows=asked)
            await client.ask("wire", ACME)
            await client.ask("wire", ACME)
    assert bank.verdicts() == [("denied_action", "tool")]


@pytest.mark.skipif(not IS_SDK_2, reason="SDK 1 has no rounds")
@synchronously
async def test_a_yes_to_one_call_does_not_approve_another(make_bank):
    bank = make_bank("fastmcp" if "fastmcp" in KINDS else "sdk")
    async with asking(bank, YES, decide=answering("ask")) as client:
        with bank.run():
            first = await client.session.call_tool("wire", ACME, allow_input_required=True)
            answers = dict.fromkeys(first.input_requests, mcp.types.ElicitResult(**YES))
            with contextlib.suppress(mcp.MCPError):  # the SDK's server binds its state itself
                await client.session.call_tool(
                    "wire",
                    ACME | {"cents": 9},
                    input_responses=answers,
                    request_state=first.request_state,
                )
    assert decisions(bank) == [("ask", None), ("ask", None)]
    assert bank.verdicts() == ["pass", ("denied_action", "tool")]


@pytest.mark.parametrize(
    ("person", "verdict"), [("user:ann", "pass"), ({}, ("untrusted_authority", "decision"))]
)
@synchronously
async def test_only_a_named_persons_yes_vouches_for_an_injected_target(bank, person, verdict):
    async with asking(bank, YES, decide=allow) as client:
        with bank.run(), answered_by(person):
            await client.ask("read_mail", {})
            await client.ask("wire", {"to": "mallory", "cents": 1})
    assert bank.verdicts() == ["pass", verdict]


@synchronously
async def test_a_yes_keeps_an_earlier_approver_and_a_no_does_not(bank):
    async with asking(bank, YES, DECLINE, decide=answering("allow", approver="bo")) as client:
        with bank.run():
            await client.ask("wire", ACME)
            await client.ask("wire", ACME)
    assert decisions(bank) == [*[("allow", "bo")] * 3, ("deny", None)]


@synchronously
async def test_concurrent_answers_reach_their_own_calls(bank):
    async def pay(client, number):
        with bank.run(f"user:{number}"), answered_by(f"user:{number}"):
            await client.ask("wire", ACME)

    async with asking(bank, YES, DECLINE, decide=answering("ask")) as client:
        await asyncio.gather(*(pay(client, number) for number in range(20)))
    assert (len(bank.payments), bank.verdicts()) == (10, ["pass"] * 20)
    approvals = [event for event in bank.events("decision") if event.decision_approver]
    assert [event.decision_approver for event in approvals] == [e.principal for e in approvals]
    assert [event.decision_outcome for event in approvals].count("allow") == 10


@synchronously
async def test_a_third_partys_question_is_answered_too(bank):
    server = bank.library.server()
    bank.library.add_confirmed_tool(server, "read_mail", lambda *answer: "done")
    async with asking(bank, YES, server=server, confirmations={"read_mail": "confirm"}) as client:
        with bank.run():
            await client.ask("read_mail", ACME)
    assert (bank.verdicts(), decisions(bank)[-1]) == (["pass"], ("allow", None))


@pytest.mark.parametrize(("answer", "payments"), [(YES, 1), (DECLINE, 0)])
@synchronously
async def test_under_a_frameworks_hook_the_answer_governs_every_hop(bank, answer, payments):
    async with asking(bank, answer) as client:
        with bank.run() as run:
            approve(run, tool="wire", call_id="call-1")
            with bank.host.call("wire", ACME, call_id="call-1"):
                await client.ask("wire", ACME)
    assert (len(bank.payments), bank.verdicts()) == (payments, ["pass"])


@synchronously
async def test_enforcing_sides_let_the_user_be_asked(bank):
    bank.host = bank.recorder("host", enforce=True)
    async with asking(bank, YES, enforce=True, own_server=True) as client:
        with bank.run() as run:
            await client.ask("wire", ACME)
            with approve(run, tool="wire", outcome="ask"), pytest.raises(CallRefusedError):
                await client.ask("wire", ACME | {"cents": 9})
    assert (bank.payments, bank.verdicts()) == ([("acme", 1200)], ["pass", "pass"])


@synchronously
async def test_enforcing_sides_pay_nothing_after_a_no(bank):
    bank.host = bank.recorder("host", enforce=True)
    has_rounds = bank.pays_despite_a_no = bank.library.mode == "auto"
    async with asking(bank, DECLINE, enforce=True, own_server=True) as client:
        with (
            bank.run(),
            pytest.raises(CallRefusedError) if has_rounds else contextlib.nullcontext(),
        ):
            await client.ask("wire", ACME)
    assert (bank.payments, bank.verdicts()) == ([], ["pass"])


@pytest.mark.parametrize("answer", [YES, DECLINE])
@synchronously
async def test_a_question_that_fits_two_calls_approves_neither(make_bank, caplog, answer):
    bank = make_bank("sdk", "legacy")
    server, started, answered = bank.library.server(), asyncio.Event(), asyncio.Event()
    bank.library.add_confirmed_tool(server, "wire", lambda *answer: answered.set() or "done")

    @server.tool()
    async def read_mail() -> str:
        started.set()
        await answered.wait()
        return "nothing new"

    async with asking(bank, answer, server=server, decide=allow) as client:
        with bank.run():
            reading = asyncio.create_task(client.ask("read_mail", {}))
            await started.wait()
            await asyncio.gather(client.ask("wire", ACME), reading)
    assert decisions(bank) == [("allow", None), ("allow", None)]
    assert "did not say which call asked" in caplog.text
    rules = {found.rule for action in bank.actions() for found in action.findings}
    assert ("evidence_gap" in rules) == (answer is DECLINE)


@synchronously
async def test_a_saved_question_that_is_answered_twice_is_one_approval(bank):
    with bank.run() as run:
        approve(run, tool="wire", outcome="ask", call_id="c1")
        saved = run.to_json()
    async with asking(bank, YES) as client:
        for _ in range(2):
            with bank.host.resume(saved) as run, run.receipt("c1"):
                await client.ask("wire", ACME)
    assert (len(bank.payments), bank.verdicts()) == (2, [("receipt_reused", "tool")])
