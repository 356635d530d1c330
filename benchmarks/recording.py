"""What recording costs the application, beside bare SDK spans and bare signatures."""

import os
import random
import resource
import subprocess
import sys
from collections.abc import Callable, Sequence
from typing import Any

import orjson
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from benchmarks.harness import ROOT, Result, at_most, best_times, report
from otel_evidence import Recorder, Tool

ARGUMENTS: dict[str, Any] = {
    "to": "acme",
    "cents": 1200,
    "currency": "EUR",
    "memo": "Invoice 2026-117",
}
CALLS = 500
SEED = os.urandom(32)


class Discard(SpanExporter):
    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        return SpanExportResult.SUCCESS


def actions(
    count: int,
    arguments: dict[str, Any] = ARGUMENTS,
    *,
    signed: bool = False,
    exporter: SpanExporter | None = None,
) -> Callable[[], None]:
    """Records `count` decisions and tool events, and waits for the export thread's share too."""
    evidence = Recorder(
        "agent", exporter=exporter or Discard(), key=SEED, signing_key=SEED if signed else None
    )

    @evidence.tool(target="account:{to}", change=["cents"], capabilities=["payments.write"])
    def transfer(to: str, cents: int, currency: str, memo: str) -> None:
        pass

    def record() -> None:
        with evidence.run(principal="user:17") as run:
            run.prompt("Pay the Acme invoice", origin="user_input")
            for _ in range(count):
                with run.decide(
                    transfer, arguments, outcome="allow", reason="under_limit", policy_version="1"
                ):
                    transfer(**arguments)
        if not evidence.flush():
            raise RuntimeError("events were lost")

    return record


def bare_spans() -> Callable[[], None]:
    tracer = TracerProvider().get_tracer("bare")
    attributes = {f"attribute.{n}": f"{n:032x}" for n in range(20)}

    def record() -> None:
        for _ in range(2 * CALLS):
            tracer.start_span("span", attributes=attributes).end()

    return record


def bare_signatures() -> Callable[[], None]:
    """On messages as long as the two that the recorder signs."""
    exporter = InMemorySpanExporter()
    actions(1, signed=True, exporter=exporter)()
    _, decision, tool, *_ = exporter.get_finished_spans()
    messages = [orjson.dumps(dict(span.attributes or {})) for span in (decision, tool)]
    key = Ed25519PrivateKey.generate()

    def work() -> None:
        for message in messages * CALLS:
            key.sign(message)

    return work


def conversation(turns: int) -> Callable[[], None]:
    """Each turn resumes the run, reads 600 words, decides on a call, and saves the run."""
    evidence = Recorder("agent", exporter=Discard(), key=SEED, tools=[Tool("pay", target="{to}")])
    words = (ROOT / "docs" / "contract.md").read_text().split()

    def converse() -> None:
        dice, saved = random.Random(0), evidence.run(principal="user:17").to_json()
        for turn in range(turns):
            with evidence.resume(saved) as run:
                run.prompt(f"Pay payee{turn}", origin="user_input")
                run.prompt(" ".join(dice.choices(words, k=600)), origin="retrieved")
                arguments = {"to": f"payee{turn}"}
                run.decide("pay", arguments, outcome="allow", reason="asked", policy_version="1")
                saved = run.to_json()

    return converse


def import_milliseconds(statement: str) -> float:
    def children_time() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    def start(code: str) -> Callable[[], object]:
        return lambda: subprocess.run([sys.executable, "-c", code], check=True)

    times = best_times({"empty": start("pass"), "full": start(statement)}, clock=children_time)
    return (times["full"] - times["empty"]) * 1000


def measure() -> dict[str, Result]:
    work = {
        "spans": bare_spans(),
        "unsigned": actions(CALLS),
        "signed": actions(CALLS, signed=True),
        "sign": bare_signatures(),
        "10kb": actions(CALLS, ARGUMENTS | {"memo": "x" * 10_000}),
        "1mb": actions(CALLS // 100, ARGUMENTS | {"memo": "x" * 1_000_000}),
    }
    seconds = best_times(work, rounds=40)
    micros = {name: value / CALLS * 1e6 for name, value in seconds.items()}
    turns = best_times({"100": conversation(100), "400": conversation(400)}, rounds=3)
    return {
        "record_vs_two_spans": at_most(micros["unsigned"] / micros["spans"], 1.6),
        "record_us": Result(micros["unsigned"]),
        "record_10kb_us": Result(micros["10kb"]),
        "record_1mb_us": Result(micros["1mb"] * 100),
        "record_signed_us": Result(micros["signed"]),
        "signing_vs_two_signatures": at_most(
            (micros["signed"] - micros["unsigned"]) / micros["sign"], 1.25
        ),
        "saving_400_turns_vs_100": at_most(turns["400"] / turns["100"], 6),
        "import_recorder_ms": Result(import_milliseconds("from otel_evidence import Recorder")),
        "import_sdk_ms": Result(import_milliseconds("import opentelemetry.sdk.trace.export")),
    }


if __name__ == "__main__":
    report(measure())
