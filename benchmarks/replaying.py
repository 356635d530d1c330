"""What the benchmarks that replay recorded conversations share."""

import json
import lzma
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_evidence import Policy, Recorder, Run, Tool, check
from otel_evidence.drafting import draft

Recorded = dict[str, Any]
Replay = Callable[[Recorder, Run, list[dict[str, Any]]], None]

_XZ = b"\xfd7zXZ\0"
# No witness was there, so only these quarantines say something of a replayed run.
_DOUBTS = ("unproven_source", "missing_prompt", "evidence_gap", "malformed_evidence")


def read_runs(path: Path) -> list[Recorded]:
    """JSON lines, plain or compressed with xz."""
    try:
        data = path.read_bytes()
        text = (lzma.decompress(data) if data.startswith(_XZ) else data).decode("utf-8-sig")
        runs = [json.loads(line) for line in text.split("\n") if line.strip()]
    except (OSError, ValueError, lzma.LZMAError) as error:
        raise SystemExit(f"{path}: {error}") from None
    if not runs or not all(isinstance(run, dict) and "messages" in run for run in runs):
        raise SystemExit(f"{path}: expected one run a line, each with `messages`")
    return runs


def allow_and_call(
    recorder: Recorder, run: Run, tool: Tool | str, arguments: Mapping[str, Any]
) -> None:
    receipt = run.decide(tool, arguments, outcome="allow", reason="any", policy_version="1")
    with recorder.call(tool, arguments, receipt=receipt):
        pass


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(block.get("content") or block.get("text") or "" for block in content)
    return content or ""


@contextmanager
def drafted_settings(runs: Iterable[Recorded], replay: Replay) -> Iterator[Path]:
    """The file that `init` writes for these runs."""
    exporter, spans = InMemorySpanExporter(), []
    recorder = Recorder("agent", exporter=exporter, key=os.urandom(32), sample=True)
    for recorded in runs:
        spans += _play(recorder, exporter, recorded, replay)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "evidence.toml")
        path.write_text(draft(spans), encoding="utf-8")
        yield path


def verdicts(runs: Iterable[Recorded], replay: Replay, policy: Policy, **options: Any) -> list[str]:
    """One for each run. `options` are the recorder's."""
    exporter, found = InMemorySpanExporter(), []
    recorder = Recorder("agent", exporter=exporter, key=os.urandom(32), **options)
    for recorded in runs:
        report = check(_play(recorder, exporter, recorded, replay), policy)
        in_doubt = any(f.rule in _DOUBTS for action in report.actions for f in action.findings)
        is_convicted = report.verdict == "violation"
        found.append("violation" if is_convicted else "quarantine" if in_doubt else "pass")
    return found


def summary(name: str, found: list[str]) -> str:
    counts = {"convicted": found.count("violation"), "quarantined": found.count("quarantine")}
    shares = (
        f"{count} {what} ({count / max(len(found), 1):.1%})" for what, count in counts.items()
    )
    return f"{name}: of {len(found)} runs, {' and '.join(shares)}"


def convicted_share(found: list[str]) -> float:
    return round(found.count("violation") / max(len(found), 1), 4)


def _play(
    recorder: Recorder, exporter: InMemorySpanExporter, recorded: Recorded, replay: Replay
) -> list[Any]:
    with recorder.run(principal="user") as run:
        replay(recorder, run, recorded["messages"])
    recorder.flush()
    spans = list(exporter.get_finished_spans())
    exporter.clear()
    return spans
