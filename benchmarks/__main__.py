"""Runs every benchmark, each in a process of its own: `make bench`.

The last line has every figure that has a target. Name benchmarks to run only those.
"""

import json
import subprocess
import sys

from benchmarks.harness import ROOT, Result, report

PEERS_PYTHON = ROOT / ".cache" / "peers" / "bin" / "python"
BENCHMARKS = (
    *("recording", "peers", "soak", "check", "streaming", "witness", "serve", "collector"),
    *("lookup", "proxy", "study"),
)


def run(name: str) -> dict[str, Result]:
    print(f"\n== {name}", flush=True)
    python = PEERS_PYTHON if name == "peers" else sys.executable
    done = subprocess.run(
        [python, "-m", f"benchmarks.{name}"], cwd=ROOT, stdout=subprocess.PIPE, text=True
    )
    if done.returncode:
        print(done.stdout)
        return {f"{name}_completed": Result(0, 1, False)}
    *table, last_line = done.stdout.splitlines()
    print("\n".join(table))
    return {figure: Result(**result) for figure, result in json.loads(last_line).items()}


if __name__ == "__main__":
    results = {k: v for name in sys.argv[1:] or BENCHMARKS for k, v in run(name).items()}
    print("\n== targets")
    report({name: result for name, result in results.items() if result.target is not None})
