# ruff: noqa: F401, F811
"""Calls that ask several questions, ask from a task, or get their answer twice."""

import mcp
import pytest
from mcp.server.lowlevel import Server

from otel_evidence import current_token
from otel_evidence.contract import ids
from tests.integrations.mcp_bank import ACME, allow, approve, bank, make_bank, synchronously
from tests.integrations.mcp_libraries import IS_SDK_2
from tests.integrations.test_mcp_elicitation import CONFIRMATIONS, DECLINE, YES, asking, decisions

pytestmark = pytest.mark.skipif(not IS_SDK_2, reason="SDK 1 has no rounds")

ACCEPT = {"action": "accept"}
PAID, DENIED = "pass", ("denied_action", "effect")


def form(field, kind="boolean", **more):
    schema = {"type": "object", "properties": {field: {"type": kind, **more}}}
    return {"method": "elicitation/create", "params": {"message": "?", "requestedSchema": schema}}


PAY, MEMO = form("confirm"), form("memo", "string")
LINK = {"mode": "url", "message": "Sign in", "url": "https://bank.example/login"}
LOGIN = {"method": "elicitation/create", "params": LINK}


def paying_after(bank, questions, confirmations=CONFIRMATIONS):
    """A server that asks each question in turn, and then pays whatever it was told."""
    if bank.library.name == "sdk":
        from mcp.server.mcpserver import Context
    else:
        from fastmcp import Context
    server = bank.library.server()

    @server.tool(name="wire")
    async def wire(to: str, cents: int, ctx: Context):
        turn = max(map(int, ctx.input_responses or [-1])) + 1
        if turn == len(questions):
            return bank.pay(to, cents)
        return mcp.types.InputRequiredResult(input_requests={str(turn): questions[turn]})

    return bank.library.integration.instrument_server(
        server, bank.recorder("bank"), confirmations=confirmations
    )


@pytest.mark.parametrize(
    ("field", "questions", "answers", "verdict"),
    [
        (None, [LOGIN, PAY], [ACCEPT, DECLINE], DENIED),
        (None, [LOGIN], [ACCEPT], ("denied_action", "tool")),
        (None, [LOGIN, PAY], [DECLINE, YES], PAID),
        ("confirm", [MEMO, PAY], [DECLINE, YES], PAID),
        ("confirm", [PAY, MEMO], [YES, DECLINE], PAID),
        ("confirm", [MEMO], [YES], ("denied_action", "tool")),
        ("confirm", [PAY, PAY], [YES, DECLINE], DENIED),
        ("confirm", [PAY], [ACCEPT | {"content": {}}], ("denied_action", "tool")),
        ("confirm", [form("confirm", default=True)], [ACCEPT | {"content": {}}], PAID),
    ],
)
@synchronously
async def test_only_the_confirmation_is_an_answer(bank, field, questions, answers, verdict):
    confirmations = {"wire": field}
    server = paying_after(bank, questions, confirmations)
    async with asking(bank, *answers, server=server, confirmations=confirmations) as client:
        with bank.run():
            await client.ask("wire", ACME)
    assert (bank.payments, bank.verdicts()) == ([("acme", 1200)], [verdict])


async def send_answer(client, answer):
    responses = {"0": mcp.types.ElicitResult(**answer)}
    await client.session.call_tool("wire", ACME, input_responses=responses)


@pytest.mark.parametrize("options", [{}, {"decide": allow}])
@pytest.mark.parametrize(("questions", "verdict"), [(1, ("receipt_reused", "tool")), (2, "pass")])
@synchronously
async def test_an_answer_that_is_sent_again_is_one_approval(bank, options, questions, verdict):
    async with asking(bank, YES, server=paying_after(bank, [PAY]), **options) as client:
        with bank.run():
            for _ in range(questions):
                await client.session.call_tool("wire", ACME, allow_input_required=True)
            await send_answer(client, YES)
            await send_answer(client, YES)
    assert bank.verdicts() == [verdict] * questions
    assert len(decisions(bank)) == 2 * questions


@synchronously
async def test_an_answer_that_is_sent_again_has_no_new_life(bank, monkeypatch):
    async with asking(bank, YES, server=paying_after(bank, [PAY, MEMO])) as client:
        with bank.run():
            ask = client.session.call_tool
            await ask("wire", ACME, allow_input_required=True)
            responses = {"0": mcp.types.ElicitResult(**YES)}
            await ask("wire", ACME, input_responses=responses, allow_input_required=True)
            monkeypatch.setattr(ids, "now", lambda now=ids.now: now() + 3_600_000_000)
            await ask("wire", ACME, input_responses=responses, allow_input_required=True)
            await ask("wire", ACME, input_responses={"1": mcp.types.ElicitResult(**DECLINE)})
    assert bank.verdicts() == [("receipt_expired", "tool")]


@synchronously
async def test_a_no_counts_though_its_question_was_not_seen(bank):
    async with asking(bank, YES, server=paying_after(bank, [PAY]), decide=allow) as client:
        with bank.run():
            await send_answer(client, DECLINE)
    assert bank.verdicts() == [DENIED]


@pytest.mark.parametrize("is_ours", [False, True])
@pytest.mark.parametrize(
    ("answers", "pays", "ending", "verdict"),
    [
        ({"memo": DECLINE, "pay": YES}, True, "working", "pass"),
        ({"pay": DECLINE}, False, "completed", "pass"),
        ({"pay": DECLINE}, True, "completed", DENIED),
        ({}, False, "cancelled", "pass"),
        ({}, True, "completed", ("denied_action", "tool")),
    ],
)
@synchronously
async def test_a_tasks_question_is_answered(make_bank, is_ours, answers, pays, ending, verdict):
    bank, server, tokens = make_bank("sdk"), Server("bank"), []
    polls = [{"status": "input_required", "inputRequests": {"memo": MEMO, "pay": PAY}}]

    async def serve_tasks(context, call_next):
        if context.method == "tools/call":
            tokens.append(current_token() or context.params["_meta"]["otel-evidence/context"])
            return {"resultType": "task", "taskId": "t1", "status": "working"}
        if context.method == "tasks/get":
            return {"taskId": "t1", **(polls.pop() if polls else {"status": ending})}
        return {} if context.method == "tasks/update" else await call_next(context)

    if is_ours:
        served = bank.recorder("bank")
        bank.library.integration.instrument_server(server, served, confirmations=CONFIRMATIONS)
    server.middleware.append(serve_tasks)
    async with bank.client(server, confirmations=CONFIRMATIONS) as client:
        send = client.session._dispatcher.send_raw_request
        with bank.run():
            await send("tools/call", {"name": "wire", "arguments": ACME})
            await send("tasks/get", {"taskId": "t1"})
            for key, answer in answers.items():
                await send("tasks/update", {"taskId": "t1", "inputResponses": {key: answer}})
            if pays:
                bank.pay("acme", 1200, tokens[-1])
            await send("tasks/get", {"taskId": "t1"})
    assert bank.verdicts() == [verdict]


@pytest.mark.parametrize(("answer", "outcome"), [(YES, "allow"), (DECLINE, "deny")])
@synchronously
async def test_a_real_task_is_answered(make_bank, answer, outcome):
    tasks = pytest.importorskip("fastmcp_tasks")
    from fastmcp import Context

    bank = make_bank("fastmcp")
    server, confirmations = bank.library.server(), {"read_mail": "confirm"}
    server.add_extension(tasks.TasksExtension())

    @server.tool(task=True)
    async def read_mail(ctx: Context):
        asked = mcp.types.InputRequiredResult(input_requests={"read": PAY})
        return "done" if ctx.input_responses else asked

    served = bank.recorder("bank")
    bank.library.integration.instrument_server(server, served, confirmations=confirmations)
    async with asking(bank, answer, server=server, confirmations=confirmations) as client:
        with bank.run():
            await client.ask("read_mail", {})
    assert (bank.verdicts(), decisions(bank)) == (["pass"], [("ask", None), (outcome, None)])
    assert len(bank.events("tool")) == 2
