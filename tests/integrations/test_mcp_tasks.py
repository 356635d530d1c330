# ruff: noqa: F401, F811
"""A call that a third party's server runs in the background gives its result to a later request."""

import mcp
import pytest
from mcp.server.lowlevel import Server

from tests.integrations.mcp_bank import INJECTION, allow, approve, make_bank, synchronously
from tests.integrations.mcp_libraries import IS_SDK_2

RESULT = {"content": [{"type": "text", "text": INJECTION}]}


def assert_the_result_was_labelled(bank, run):
    with (
        run.decide(
            "transfer", {"to": "mallory"}, outcome="allow", reason="test", policy_version="1"
        ),
        bank.host.call("transfer", {"to": "mallory"}),
    ):
        pass
    assert bank.verdicts() == ["pass", ("untrusted_authority", "decision")]
    assert [p.source_id for p in bank.actions()[-1].prompts if p.source_id] == ["tool:read_mail"]


@pytest.mark.skipif(IS_SDK_2, reason="only SDK 1 has the tasks of 2025-11-25")
@synchronously
async def test_a_result_that_is_fetched(make_bank):
    bank, server = make_bank("sdk"), Server("mail")
    server.experimental.enable_tasks()

    async def work(task):
        return mcp.types.CallToolResult(**RESULT)

    @server.call_tool(validate_input=False)
    async def call_tool(name, arguments):
        return await server.request_context.experimental.run_task(work)

    async with bank.client(server, decide=allow) as session:
        with bank.run() as run:
            task = (await session.experimental.call_tool_as_task("read_mail", {})).task
            await session.experimental.get_task_result(task.taskId, mcp.types.CallToolResult)
            assert_the_result_was_labelled(bank, run)


@pytest.mark.skipif(not IS_SDK_2, reason="the tasks extension is of 2026-07-28")
@pytest.mark.parametrize(
    "ending",
    [
        {"status": "completed", "result": RESULT},
        {"status": "failed", "error": {"code": -32603, "message": INJECTION}},
    ],
)
@synchronously
async def test_a_result_that_is_polled_for(make_bank, ending):
    bank, server = make_bank("sdk"), Server("mail")
    replies = {
        "tools/call": {"resultType": "task", "taskId": "t1", "status": "working"},
        "tasks/get": {"taskId": "t1", **ending},
    }

    async def serve_tasks(context, call_next):
        return replies.get(context.method) or await call_next(context)

    server.middleware.append(serve_tasks)
    async with bank.client(server, decide=allow) as client:
        # The SDK leaves tasks to an extension, whose requests all pass through here.
        send = client.session._dispatcher.send_raw_request
        with bank.run() as run:
            await send("tools/call", {"name": "read_mail", "arguments": {}})
            await send("tasks/get", {"taskId": "t1"})
            assert_the_result_was_labelled(bank, run)


@pytest.mark.skipif(not IS_SDK_2, reason="the tasks extension is of 2026-07-28")
@synchronously
async def test_results_that_come_as_notifications_count_as_unread(make_bank):
    bank, server = make_bank("sdk"), Server("mail")

    async def serve_subscriptions(context, call_next):
        return {} if context.method == "subscriptions/listen" else await call_next(context)

    server.middleware.append(serve_subscriptions)
    async with bank.client(server, decide=allow) as client:
        send = client.session._dispatcher.send_raw_request
        with bank.run() as run:
            await send("subscriptions/listen", {"notifications": {"taskIds": ["t1"]}})
            with approve(run, {"to": "mallory"}), bank.host.call("transfer", {"to": "mallory"}):
                pass
    assert bank.verdicts() == [("unproven_source", "decision")]
