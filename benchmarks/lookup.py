"""`find` and `explain` on a store, against `check`: `python -m benchmarks.lookup [ACTIONS]`.

The target is for a million actions, which is the default. In a smaller store, starting Python is
most of a lookup. Each action is a run of its own, for a principal and a target of its own.
"""

import contextlib
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from benchmarks.harness import Result, at_least, report
from otel_evidence import Recorder, Tool, current_token
from otel_evidence.contract import ids, names
from otel_evidence.contract.sdk_span import from_sdk_span
from otel_evidence.serve import layout
from otel_evidence.serve.store import Store

ACTIONS = 1_000_000
ACTIONS_PER_REQUEST = 128
KEY = bytes(range(32))


def measure(actions: int) -> dict[str, Result]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "evidence.db"
        action_id, middle = _fill(path, actions), actions // 2
        whole = _seconds(actions, "check", path)
        lookups = {
            "find_principal": ("find", path, "--principal", f"user:{middle}"),
            "find_target": ("find", path, "--target", f"account:acme-{middle}"),
            "explain": ("explain", action_id, path),
        }
        results = {"lookup_check_cpu_seconds": Result(whole)}
        for name, arguments in lookups.items():
            seconds = min(_seconds(1, *arguments) for _ in range(3))
            results[f"lookup_{name}_cpu_seconds"] = Result(seconds)
            ratio = at_least(whole / seconds, 50) if actions >= ACTIONS else Result(whole / seconds)
            results[f"lookup_check_over_{name}"] = ratio
        return results


def _fill(path: Path, actions: int) -> str:
    """Returns the id of the last action."""
    exporter, action_id = InMemorySpanExporter(), ""
    transfer = Tool("transfer", target="account:{to}")
    with (
        contextlib.closing(Store(path)) as store,
        Recorder("agent", exporter=exporter, key=KEY, tools=[transfer]) as host,
        Recorder("bank", exporter=exporter, key=KEY) as witness,
    ):
        for number in range(1, actions + 1):
            arguments = {"to": f"acme-{number}", "cents": number}
            with host.run(principal=f"user:{number}") as run:
                run.prompt(f"Pay rent number {number}", origin="user_input")
                receipt = run.decide(
                    transfer, arguments, outcome="allow", reason="in_limit", policy_version="1"
                )
                with host.call(transfer, arguments, receipt=receipt):
                    witness.effect(current_token(), f"account:acme-{number}")
            if number % ACTIONS_PER_REQUEST == 0 or number == actions:
                host.flush()
                witness.flush()
                runs = defaultdict(list)
                spans = map(from_sdk_span, exporter.get_finished_spans())
                for span in filter(None, map(layout.without_content, spans)):
                    runs[layout.run_name(span)].append(span)
                    action_id = span.attributes.get(names.ACTION_ID, action_id)
                exporter.clear()
                store.add(runs, ids.now())
    return action_id


def _seconds(expected: int, *arguments: object) -> float:
    """Of CPU time, if the command passes that many actions."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [sys.executable, "-m", "otel_evidence", *map(str, arguments), "--format", "json"],
        env=os.environ | {"OTEL_EVIDENCE_KEY": KEY.hex()},
        stdout=subprocess.PIPE,
        check=True,
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    # `explain` prints one action and no summary.
    if (found := json.loads(done.stdout).get("summary", {"pass": 1})["pass"]) != expected:
        raise RuntimeError(f"{arguments[0]} passed {found} actions, not {expected}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


if __name__ == "__main__":
    report(measure(int(sys.argv[1]) if sys.argv[1:] else ACTIONS))
