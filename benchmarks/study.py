"""What evidence costs in bytes, CPU time and latency, and how long the study takes."""

import asyncio
import contextlib
import gc
import os
import random
import statistics
import subprocess
import sys
import time
from functools import partial
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from benchmarks.harness import Result, at_most, best_times, report
from otel_evidence import Recorder
from otel_evidence.demo.bank import create
from otel_evidence.study import bank, live
from otel_evidence.study.corpus import record_corpus
from otel_evidence.study.cost import BATCH, wire_bytes
from otel_evidence.study.profiles import PROFILES
from otel_evidence.study.signing import signed_policy
from otel_evidence.validate import validate

CALLS = 150
_WHY: dict[str, Any] = {"reason": "under_limit", "policy_version": "2026-01"}
_UNRECORDED_SERVER = """
import sqlite3, sys
from otel_evidence.demo.server import bank_server
bank_server(sqlite3.connect(sys.argv[1])).run()
"""


def four_event_workflows(signed: bool = False, traced: bool = False) -> list[list[ReadableSpan]]:
    """By producer, what real recorders emit for payments that each differ in all that they can."""
    exporters = [InMemorySpanExporter() for _ in range(3)]
    key, chance = os.urandom(32), random.Random()
    agent, tools, database = (
        Recorder(
            name,
            exporter=exporter,
            key=key,
            signing_key=os.urandom(32) if signed else None,
            tools=bank.APPROVED_TOOLS,
        )
        for name, exporter in zip(
            ("billing-agent", "bank-tools", "bank-db"), exporters, strict=True
        )
    )
    tracer = TracerProvider(shutdown_on_exit=False).get_tracer(__name__)
    with agent, tools, database:
        for _ in range(BATCH):
            to, cents = f"payee-{chance.getrandbits(40)}", chance.randrange(1, 10**6)
            arguments = {"to": to, "cents": cents}
            with (
                tracer.start_as_current_span("request") if traced else contextlib.nullcontext(),
                agent.run(principal=f"user:{chance.randrange(10**4)}") as run,
            ):
                run.prompt(f"Pay {to} {cents} cents", origin="user_input")
                receipt = run.decide("transfer", arguments, outcome="allow", **_WHY)
                with tools.call("transfer", arguments, receipt=receipt) as call:
                    database.effect(call.token, f"account:{to}", change={"cents": cents})
    return [list(exporter.get_finished_spans()) for exporter in exporters]


def workflow_bytes() -> dict[str, float]:
    """With zstd, in batches of 512 spans."""

    def mixed(producers: list[list[ReadableSpan]]) -> float:
        spans = sorted((s for own in producers for s in own), key=lambda s: s.end_time or 0)
        return wire_bytes(spans)["zstd"] / BATCH

    def apart(producers: list[list[ReadableSpan]]) -> float:
        return sum(wire_bytes(own)["zstd"] for own in producers) / BATCH

    unsigned, signed = four_event_workflows(), four_event_workflows(signed=True)
    return {
        "unsigned_mixed": mixed(unsigned),
        "unsigned_per_producer": apart(unsigned),
        "unsigned_mixed_in_a_trace": mixed(four_event_workflows(traced=True)),
        "signed_mixed": mixed(signed),
        "signed_per_producer": apart(signed),
    }


def judging_ratios() -> dict[str, float]:
    """The CPU time of reaching verdicts on the corpus, over that of P2."""
    spans, signed = record_corpus().spans, record_corpus(signed=True).spans
    work = {name: partial(p.reconstruct, p.view(spans)) for name, p in PROFILES.items()}
    gc.freeze()  # or else a round pays for searching the imported libraries for cycles
    best = best_times({**work, "P4_signed": partial(validate, signed, signed_policy())}, rounds=25)
    return {name: seconds / best["P2"] for name, seconds in best.items()}


async def latency_ratio(rig: live.Rig) -> float:
    """The median payment over MCP into SQLite with signed evidence, over that with none."""
    plain_database = rig.database.with_name("plain.db")
    create(plain_database)
    bare, recorded = [], []
    async with (
        live.connected(["-c", _UNRECORDED_SERVER, str(plain_database)], rig.environment) as plain,
        live.recorded_session(rig) as session,
    ):
        for cents in range(1, CALLS + 1):
            arguments = {"to": "acme", "cents": cents}
            start = time.perf_counter()
            await plain.call_tool("transfer", arguments)
            middle = time.perf_counter()
            with rig.agent.run(principal="user:17") as run:
                run.prompt("Pay acme", origin="user_input")
                with run.decide("transfer", arguments, outcome="allow", **_WHY):
                    await session.call_tool("transfer", arguments)
            bare.append(middle - start)
            recorded.append(time.perf_counter() - middle)
    return statistics.median(recorded) / statistics.median(bare)


def study_seconds(*options: str) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-m", "otel_evidence", "study", *options]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def measure() -> dict[str, Result]:
    sizes = workflow_bytes()
    with live.rigged() as rig:
        latency = asyncio.run(latency_ratio(rig))
    return {
        "workflow_bytes_unsigned_mixed": at_most(sizes.pop("unsigned_mixed"), 540),
        **{f"workflow_bytes_{name}": Result(size) for name, size in sizes.items()},
        **{f"judging_cpu_{name}_over_P2": Result(r) for name, r in judging_ratios().items()},
        "signed_call_latency_over_unrecorded": Result(latency),
        "study_seconds": at_most(study_seconds(), 10),
        "study_harder_seconds": Result(study_seconds("--harder")),
    }


if __name__ == "__main__":
    report(measure())
