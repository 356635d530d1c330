"""What the benchmarks share: how to time two things side by side, and how to report a figure."""

import json
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
# `make bench` installs the programs of release 1.0.0 here.
RELEASE = ROOT / ".cache" / "release" / "bin"


class Result(NamedTuple):
    value: float
    target: float | None = None
    met: bool | None = None


def at_most(value: float, target: float) -> Result:
    return Result(value, target, value <= target)


def at_least(value: float, target: float) -> Result:
    return Result(value, target, value >= target)


def best_times(
    work: Mapping[str, Callable[[], object]],
    rounds: int = 5,
    clock: Callable[[], float] = time.process_time,
) -> dict[str, float]:
    """The fastest round of each, in seconds. They take turns, so that noise hits all alike."""
    best = dict.fromkeys(work, float("inf"))
    for _ in range(rounds):
        for name, run in work.items():
            start = clock()
            run()
            best[name] = min(best[name], clock() - start)
    return best


def report(results: Mapping[str, Result]) -> None:
    """Prints a table, and then the same as one line of JSON."""
    width = max(map(len, results))
    for name, (value, target, met) in results.items():
        verdict = "" if target is None else f"  target {target:g}, {'met' if met else 'MISSED'}"
        print(f"{name:<{width}}  {value:>12.3f}{verdict}")
    rounded = {name: r._replace(value=round(r.value, 3))._asdict() for name, r in results.items()}
    print(json.dumps(rounded))
