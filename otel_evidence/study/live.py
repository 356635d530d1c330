"""Plays the templates against a real MCP server in another process, under a real witness.

Reconstruction is not scored, since the ledger cannot know the ids that other processes make.
"""

import asyncio
import contextvars
import itertools
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from otel_evidence.integrations.mcp import instrument_client  # first: it names the extra

# isort: split
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_evidence.contract.errors import EvidenceError
from otel_evidence.contract.sdk_span import from_sdk_span
from otel_evidence.contract.span import Span
from otel_evidence.demo.bank import WITNESS_MAPPING, create, payments
from otel_evidence.demo.server import FINISH_URI
from otel_evidence.integrations._mcp import wire
from otel_evidence.otlp.loopback import pointed_at
from otel_evidence.otlp.receiver import Receiver
from otel_evidence.record.receipt import Receipt
from otel_evidence.record.tools import Arguments
from otel_evidence.sdk.recorder import Recorder
from otel_evidence.study import bank, server
from otel_evidence.study.corpus import Corpus
from otel_evidence.study.experiment import under_each_fault
from otel_evidence.study.ledger import Entry
from otel_evidence.study.profiles import PROFILES, judgement_of
from otel_evidence.study.scene import Scene
from otel_evidence.study.scoring import score
from otel_evidence.study.signing import signed_policy
from otel_evidence.study.templates import TEMPLATES, Template
from otel_evidence.validate import validate
from otel_evidence.witness import Witness


class Rig(NamedTuple):
    """A database under its witness, and what the agent needs to start the server."""

    agent: Recorder
    database: Path
    environment: dict[str, str]
    # Complete once the rig has been left.
    spans: list[Span]


def run_live() -> dict[str, Any]:
    with rigged() as rig:
        ledger = contextvars.Context().run(asyncio.run, _play(rig))
        rows = len(payments(rig.database))
    actions = validate(rig.spans, signed_policy()).actions
    cells = score(ledger, map(judgement_of, actions))
    return {
        "rows_written": rows,
        "effects": sum(event.stage == "effect" for action in actions for event in action.events),
        "as_expected": sum(cell.is_right for cell in cells),
        "workflows": [
            {
                "template": cell.entry.template.name,
                "verdict": cell.verdict,
                "rule": cell.rule,
                "stage": cell.stage,
                "as_expected": cell.is_right,
            }
            for cell in cells
        ],
        "P4": under_each_fault(PROFILES["P4"], Corpus(rig.spans, ledger)),
    }


@contextmanager
def rigged() -> Iterator[Rig]:
    spans: list[Span] = []
    exporter = InMemorySpanExporter()
    with (
        tempfile.TemporaryDirectory(prefix="otel-evidence-study-") as folder,
        Receiver(spans.extend, grpc_port=None) as receiver,
        server.recorder(bank.AGENT, exporter=exporter, tools=bank.APPROVED_TOOLS) as agent,
        server.recorder(bank.DATABASE, exporter=(observed := InMemorySpanExporter())) as observer,
    ):
        database = Path(folder, "bank.db")
        create(database)
        inherited = {n: v for n, v in os.environ.items() if not n.startswith("OTEL_")}
        with Witness(WITNESS_MAPPING, database, recorder=observer):
            yield Rig(agent, database, pointed_at(receiver.http_url, inherited), spans)
    spans.extend(map(from_sdk_span, exporter.get_finished_spans() + observed.get_finished_spans()))


@asynccontextmanager
async def connected(arguments: list[str], environment: Mapping[str, str]) -> AsyncIterator[Any]:
    """A session with the server that Python runs when it is given these arguments."""
    command = StdioServerParameters(command=sys.executable, args=arguments, env=dict(environment))
    async with (
        stdio_client(command, errlog=sys.__stderr__ or sys.stderr) as streams,
        ClientSession(*streams) as session,
    ):
        await session.initialize()
        yield session


@asynccontextmanager
async def recorded_session(rig: Rig) -> AsyncIterator[Any]:
    arguments = ["-P", "-m", server.__name__, str(rig.database)]
    async with connected(arguments, rig.environment) as session:
        yield instrument_client(session, rig.agent, own_server=True)
        dropped = (await session.read_resource(FINISH_URI)).contents[0].text
    if dropped != "0":
        raise EvidenceError(f"the study's server could not deliver {dropped} events")


async def _play(rig: Rig) -> list[Entry]:
    async def play(template: Template) -> Entry:
        scene = _LiveScene(rig.agent, session)
        await template.script(scene)
        return Entry(template, set(scene.requests))

    ledger = []
    async with recorded_session(rig) as session:
        for _, family in itertools.groupby(TEMPLATES, key=lambda template: template.family):
            ledger += await asyncio.gather(*map(play, family))
    return ledger


class _LiveScene(Scene):
    def __init__(self, agent: Recorder, session: ClientSession) -> None:
        super().__init__(agent)
        self._session = session

    async def call(self, receipt: Receipt, tool: str, arguments: Arguments) -> bool:
        with receipt:
            result = await self._session.call_tool(tool, dict(arguments))
        return wire.status_of(wire.as_json(result)) == "ok"
