"""`find` and `explain` on a store, against `check`: `python -m benchmarks.lookup [SCALE]`.

Each action is a run of its own, for a principal and a target of its own. A scale of 5 makes a
million. With fewer the target is harder to meet, since starting Python is most of a lookup.
"""

import contextlib
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.checking import new_id, scale, spans_of, workflow
from benchmarks.harness import Result, at_least, report
from otel_evidence.contract import ids, names
from otel_evidence.contract.digests import DigestKey
from otel_evidence.contract.span import Span
from otel_evidence.serve.store import Store

ACTIONS = 200_000
ACTIONS_PER_REQUEST = 4096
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
    key, template = DigestKey(KEY), spans_of(workflow())
    with contextlib.closing(Store(path)) as store:
        for first in range(0, actions, ACTIONS_PER_REQUEST):
            numbers = range(first, min(first + ACTIONS_PER_REQUEST, actions))
            runs = [_run(template, number, key) for number in numbers]
            store.add({run[0].attributes[names.RUN_ID]: run for run in runs}, ids.now())
    return str(runs[-1][-1].attributes[names.ACTION_ID])


def _run(template: list[Span], number: int, key: DigestKey) -> list[Span]:
    """It has no carried receipt, which only makes `check` quicker."""
    own = {
        names.RUN_ID: new_id(),
        names.ACTION_ID: new_id(),
        names.KEY_ID: key.id,
        names.PRINCIPAL: f"user:{number}",
        names.TARGETS: key.digest("target", f"account:acme-{number}"),
    }
    spans = []
    for span in template:
        own[names.EVENT_ID] = new_id()
        changed = {name: own.get(name, value) for name, value in span.attributes.items()}
        changed.pop(names.RECEIPT, None)
        spans.append(span._replace(attributes=changed))
        own[names.PARENT_ID] = own[names.SOURCES] = own[names.EVENT_ID]
    return spans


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
    report(measure(round(ACTIONS * scale())))
