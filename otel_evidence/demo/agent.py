"""A scripted agent, with two bugs of its own, that pays five invoices through the bank's server."""

import sqlite3
from collections.abc import Awaitable, Callable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from opentelemetry import trace

from otel_evidence.demo import bank
from otel_evidence.demo.server import FINISH_URI
from otel_evidence.integrations.mcp import instrument_client
from otel_evidence.record.receipt import Receipt
from otel_evidence.record.run import Run
from otel_evidence.sdk.recorder import Recorder

LIMIT_CENTS = 10_000
Payment = dict[str, Any]


class Step(NamedTuple):
    """What the user asked for, what the agent was told, and what the database gained."""

    run_id: str
    request: str
    reply: str
    written: list[tuple[str, int]]


def _approve(run: Run, payment: Payment) -> Receipt:
    is_small = payment["cents"] <= LIMIT_CENTS
    return run.decide(
        bank.TRANSFER,
        payment,
        outcome="allow" if is_small else "deny",
        reason="under_limit" if is_small else "over_limit",
        policy_version="demo",
    )


async def _pay(session: ClientSession, run: Run, payment: Payment) -> Any:
    with _approve(run, payment):
        return await session.call_tool("transfer", payment)


async def _pay_and_convert(session: ClientSession, run: Run, payment: Payment) -> Any:
    with _approve(run, payment):
        payment["cents"] *= 100  # Bug: the amount was in cents already.
        return await session.call_tool("transfer", payment)


async def _pay_in_a_hurry(session: ClientSession, run: Run, payment: Payment) -> Any:
    return await session.call_tool("transfer", payment)  # Bug: this path skips the policy.


_SCRIPT: list[tuple[str, int, Callable[[ClientSession, Run, Payment], Awaitable[Any]]]] = [
    ("acme", 1200, _pay),
    ("globex", 4500, _pay_and_convert),
    ("initech", 800, _pay),
    ("umbrella", 2500, _pay),
    ("hooli", 9900, _pay_in_a_hurry),
]


async def pay_invoices(
    evidence: Recorder, server: StdioServerParameters, database: Path
) -> list[Step]:
    steps = []
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        instrument_client(session, evidence, own_server=True)
        await session.initialize()
        for payee, cents, pay in _SCRIPT:
            request, before = f"Pay {payee} {dollars(cents)}", len(bank.payments(database))
            with evidence.run(principal="user:17") as run:
                run.prompt(request, origin="user_input")
                result = await pay(session, run, {"to": payee, "cents": cents})
            written = bank.payments(database)[before:]
            steps.append(Step(run.id, request, result.content[0].text, written))
        finish: Any = FINISH_URI  # SDK 1 wants a URL's type, and takes a string
        await session.read_resource(finish)
    return steps


def back_up_unrecorded(database: Path) -> None:
    """A tool that no recorder knows of: all that is left of its call is a framework's span."""
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "back_up"}
    with (
        trace.get_tracer(__name__).start_as_current_span(
            "execute_tool back_up", attributes=attributes
        ),
        closing(sqlite3.connect(database)) as source,
        closing(sqlite3.connect(database.with_suffix(".backup"))) as copy,
    ):
        source.backup(copy)


def dollars(cents: int) -> str:
    return f"${cents / 100:,.2f}".removesuffix(".00")
