"""What `check` costs on nothing but evidence: `python -m benchmarks.check [SCALE]`.

It compares the wall time with that of release 1.0.0, and takes the memory on one and on ten million
spans. A scale of 0.05 makes those sizes a twentieth. The disk needs about 15 GB at full size.
"""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from benchmarks.checking import (
    BATCH,
    THIS_TREE,
    Fields,
    evidence,
    new_id,
    policy_text,
    run_check,
    scale,
    signed,
    spans_of,
    workflow,
)
from benchmarks.harness import RELEASE, Result, at_most, best_times, report
from otel_evidence.contract.span import Span
from otel_evidence.sources.writing import to_json_line
from otel_evidence.validate import validate

SPANS = 1_000_000
MOST_MEGABYTES = 300


def measure(share: float) -> dict[str, Result]:
    lines = round(SPANS * share / BATCH)
    with tempfile.TemporaryDirectory() as folder:
        path, policy = Path(folder, "evidence.jsonl"), Path(folder, "policy.toml")
        policy.write_text(policy_text())
        _write(path, evidence(lines * BATCH))
        results = _beside_the_release("unsigned", [path], lines, 0.7)
        _write(path, _signed_evidence(lines))
        results |= _beside_the_release("signed", [path, "--policy", policy], lines, 0.6)
    return results | _memory_and_growth(lines) | _growth()


def _write(path: Path, lines: Iterator[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(lines)


def _signed_evidence(lines: int) -> Iterator[bytes]:
    for _ in range(lines):
        yield to_json_line(signed(span) for _ in range(BATCH // 4) for span in spans_of(workflow()))


def _beside_the_release(
    name: str, arguments: Sequence[object], lines: int, target: float
) -> dict[str, Result]:
    before, now = (
        run_check(arguments, {"pass": lines * BATCH // 4}, program, with_memory=False)
        for program in ([RELEASE / "otel-evidence"], THIS_TREE)
    )
    return {
        f"check_{name}_wall_over_release": at_most(now.wall_seconds / before.wall_seconds, target),
        f"check_{name}_cpu_over_release": Result(now.cpu_seconds / before.cpu_seconds),
        f"check_{name}_spans_per_second": Result(lines * BATCH / now.wall_seconds),
    }


def _memory_and_growth(lines: int) -> dict[str, Result]:
    """The spans come through a pipe, since ten million would be a file of 17 GB."""
    results, seconds = {}, []
    for name, count in (("1_million", lines * BATCH), ("10_million", 10 * lines * BATCH)):
        cost = run_check(["-"], {"pass": count // 4}, given=evidence(count))
        seconds.append(cost.cpu_seconds / count)
        results[f"check_{name}_peak_mb"] = at_most(cost.megabytes, MOST_MEGABYTES)
        results[f"check_{name}_sum_of_resident_mb"] = Result(cost.resident_megabytes)
        results[f"check_{name}_wall_seconds"] = Result(cost.wall_seconds)
    return results | {
        "check_cpu_per_span_10_over_1_million": at_most(seconds[1] / seconds[0], 1.25)
    }


def _many_effects(count: int) -> list[Span]:
    """One action that writes many targets, each of them approved by name."""
    prompt, decision, tool, effect = workflow()
    effects = [effect | {"event.id": new_id(), "targets": new_id()} for _ in range(count)]
    decision["targets"] = tool["targets"] = ",".join(str(each["targets"]) for each in effects)
    return spans_of([prompt, decision, tool, *effects])


def _deep_lineage(depth: int, actions: int = 1) -> list[Span]:
    """Memories, each made from the two before it, and actions that rest on the last."""
    prompt, decision, *_ = workflow()
    shared = {name: decision[name] for name in ("run.id", "principal")}
    events = [prompt]
    for _ in range(depth):
        lineage = ",".join(str(earlier["event.id"]) for earlier in events[-2:])
        memory: Fields = {"event.id": new_id(), "memory.owner": shared["principal"]}
        memory |= {"source.origin": "agent_generated", "source.derived_from": lineage}
        events.append(prompt | memory)
    last = events[-1]["event.id"]
    for _ in range(actions):
        _, decision, *rest = workflow()
        events += (e | shared for e in (decision | {"parent.id": last, "sources": last}, *rest))
    return spans_of(events)


def _growth() -> dict[str, Result]:
    """The time for each span at full size, over that at a tenth. Linear is 1, quadratic is 10."""
    shapes: dict[str, tuple[Callable[[int], list[Span]], int]] = {
        "50000_effects": (_many_effects, 50_000),
        "lineage_5000_deep": (_deep_lineage, 5_000),
        "5000_actions_on_that_lineage": (lambda size: _deep_lineage(size, size), 5_000),
    }
    results = {}
    for name, (make, size) in shapes.items():
        # Ten small ones with different ids, so that neither side is the better served by caches.
        full, tenths = make(size), [make(size // 10) for _ in range(10)]
        work = {"full": partial(_judge_each, [full]), "tenths": partial(_judge_each, tenths)}
        times = best_times(work, rounds=3)
        results[f"growth_{name}"] = at_most(times["full"] / times["tenths"], 2)
    return results


def _judge_each(samples: list[list[Span]]) -> None:
    for spans in samples:
        if validate(spans).verdict != "pass":
            raise RuntimeError("the evidence did not pass")


if __name__ == "__main__":
    report(measure(scale()))
