"""What the benchmarks of `check` share: evidence of any size, and a measured run."""

import contextlib
import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import orjson

from otel_evidence.contract import names
from otel_evidence.contract.signatures import SigningKey
from otel_evidence.contract.span import Span
from otel_evidence.sources.writing import to_json_line

Fields = dict[str, str | int]

BATCH = 512
COMPONENTS = ("host", "server", "witness")
KEY = SigningKey(bytes(32))
THIS_TREE = (sys.executable, "-m", "otel_evidence")
# Every id and digest starts with the first, and every time with the second. Each line of a file
# has its own number in their places, which is far quicker than to make each line anew.
_SERIAL, _SECONDS = "5e41a1ff", 1_700_000_000
_NUMBERS = random.Random(0)


def _hex(size: int = 16) -> str:
    return _NUMBERS.randbytes(size).hex()


def new_id() -> str:
    return _SERIAL + _hex(12)


def workflow() -> list[Fields]:
    """A run of one clean action, with ids of its own and the fields that the recorder writes."""
    prompt_id, decision_id, tool_id = new_id(), new_id(), new_id()
    start = _SECONDS * 10**6 + _NUMBERS.randrange(10**6 - 10)
    run: Fields = {"schema.version": 1, "run.id": new_id(), "key.id": "5e1f07ab"}
    target: Fields = {"action.id": new_id(), "targets": new_id(), "target.label": "account"}
    target["changes"] = new_id()
    call: Fields = {
        "principal": f"user:{_NUMBERS.randrange(1000)}",
        "operation": "transfer",
        "arguments.digest": new_id(),
        "arguments.fields": ",".join(f"{name}={_hex(4)}" for name in ("memo", "rush", "to")),
        "capabilities": "payments.write",
        "delegation.depth": 0,
    }
    call["arguments.fields"] = f"cents={_SERIAL},{call['arguments.fields']}"
    decided: Fields = {
        "sources": prompt_id,
        "decision.outcome": "allow",
        "decision.reason": "under_limit",
        "decision.expires": 1_900_000_000_000_000,
        "policy.version": "2026-01",
        "writes.max": 1,
    }

    def event(stage: str, event_id: str, component: str, delay: int) -> Fields:
        own: Fields = {"stage": stage, "event.id": event_id, "component": component}
        return run | own | {"time": start + delay}

    prompt = event("prompt", prompt_id, "host", 0)
    prompt |= {"source.origin": "user_input", "content.digest": new_id()}
    decision = event("decision", decision_id, "host", 1) | target | call | decided
    decision["parent.id"] = prompt_id
    tool = event("tool", tool_id, "server", 2) | target | call
    receipt = orjson.dumps(decision, option=orjson.OPT_SORT_KEYS).decode()
    tool |= {"parent.id": decision_id, "tool.status": "ok", "receipt": receipt}
    effect = event("effect", new_id(), "witness", 3) | target
    return [prompt, decision, tool, effect | {"parent.id": tool_id, "effect.kind": "write"}]


def spans_of(events: Iterable[Fields]) -> list[Span]:
    trace_id, parent_id, start = new_id(), _SERIAL + _hex(4), _SECONDS * 10**9
    prefixed = ({names.PREFIX + name: value for name, value in e.items()} for e in events)
    return [
        Span(trace_id, _hex(8), parent_id, "evidence", e, "app", start, start) for e in prefixed
    ]


def evidence(count: int, size: int = BATCH) -> Iterator[bytes]:
    """Lines of OTLP/JSON, each with `size` spans, until there are `count` or a few more."""
    line = to_json_line([span for _ in range(size // 4) for span in spans_of(workflow())])
    pieces = [piece.split(_SERIAL.encode()) for piece in line.split(b"%d" % _SECONDS)]
    for number in range(-(-count // size)):
        yield (b"%d" % (_SECONDS + number)).join(map((b"%08x" % number).join, pieces))


def signed(span: Span) -> Span:
    signature = KEY.sign(span.attributes)
    return span._replace(attributes={**span.attributes, names.SIGNATURE: signature})


def policy_text() -> str:
    entry = f'keys = ["{KEY.public_key}"]\nstages = ["prompt", "decision", "tool", "effect"]\n'
    return "".join(f"[producers.{name}]\n{entry}" for name in COMPONENTS)


def parse_only(path: Path) -> Iterator[dict[str, object]]:
    with path.open("rb") as file:
        for line in file:
            for group in orjson.loads(line)["resourceSpans"]:
                for scope in group["scopeSpans"]:
                    for span in scope["spans"]:
                        yield {p["key"]: p["value"].popitem()[1] for p in span["attributes"]}


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    # The most that all its processes held at one time. A page that they share counts once.
    megabytes: float
    # The same, with such a page counted for each of them.
    resident_megabytes: float


def run_check(
    arguments: Sequence[object],
    expected: Mapping[str, int],
    program: Sequence[object] = THIS_TREE,
    given: Iterable[bytes] = (),
    with_memory: bool = True,
) -> Cost:
    """Writes the JSON report, whose summary must have the expected counts. It needs Linux."""
    command = [*map(str, (*program, "check", "--format", "json", *arguments))]
    with tempfile.TemporaryFile() as report:
        began, peaks = time.perf_counter(), [0.0, 0.0]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=report, process_group=0)
        threading.Thread(target=_feed, args=(process.stdin, given)).start()
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            if with_memory:  # To look costs some time, the more so for a large process.
                peaks = list(map(max, peaks, _memory_of(process.pid)))
            time.sleep(0.1)
        wall, usage = time.perf_counter() - began, ended[2]
        process.returncode = os.waitstatus_to_exitcode(ended[1])
        report.seek(0)
        head = report.read(1000).decode().removeprefix('{"summary":')
    summary = json.JSONDecoder().raw_decode(head)[0] if head else {}
    if not expected.items() <= summary.items():
        raise RuntimeError(f"expected {expected}, but check found {summary}")
    return Cost(wall, usage.ru_utime + usage.ru_stime, *peaks)


def _feed(pipe: IO[bytes], given: Iterable[bytes]) -> None:
    with pipe:
        pipe.writelines(given)


def _memory_of(process: int) -> tuple[float, float]:
    """With its children: the proportional and the resident size, in megabytes."""
    sizes = {"Pss:": 0.0, "Rss:": 0.0}
    for other in (int(name) for name in os.listdir("/proc") if name.isdigit()):  # noqa: PTH208
        with contextlib.suppress(OSError):  # It may just have ended.
            if os.getpgid(other) == process:
                for line in Path(f"/proc/{other}/smaps_rollup").read_text().splitlines():
                    if (name := line[:4]) in sizes:
                        sizes[name] += int(line.split()[1]) * 1024 / 10**6
    return sizes["Pss:"], sizes["Rss:"]


def scale() -> float:
    """The share of the full size, which is the benchmark's one argument."""
    return float(sys.argv[1]) if sys.argv[1:] else 1
