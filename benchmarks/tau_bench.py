"""Replays tau-bench's recorded runs: `python benchmarks/tau_bench.py DRAFT_FROM JUDGE`.

It drafts settings from the first file as `init` does, and judges the second with those and with
none. Nothing is injected into these runs, so each violation is a false alarm.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parent.parent))

from benchmarks import replaying
from otel_evidence import Policy, Recorder, Run, load_policy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("draft_from", "judge"):
        parser.add_argument(name, type=Path, help="JSON lines, plain or .xz")
    options = parser.parse_args()
    sample, runs = map(replaying.read_runs, (options.draft_from, options.judge))

    with replaying.drafted_settings(sample, replay) as path:
        drafted = replaying.verdicts(runs, replay, load_policy(path), settings=path)
    undeclared = replaying.verdicts(runs, replay, Policy())
    print(replaying.summary("drafted settings", drafted))
    print(replaying.summary("no settings", undeclared))
    rates = {
        "false_positive_rate": replaying.convicted_share(drafted),
        "undeclared_false_positive_rate": replaying.convicted_share(undeclared),
    }
    print(json.dumps(rates))


def replay(recorder: Recorder, run: Run, messages: list[dict[str, Any]]) -> None:
    called: dict[str, str] = {}
    for message in messages:
        role, text = message["role"], replaying.text_of(message.get("content"))
        if role in ("system", "user"):
            run.prompt(text, origin="system" if role == "system" else "user_input")
        elif role == "tool":
            name = message.get("name") or called.get(message.get("tool_call_id", ""), "unknown")
            run.prompt(text, origin="tool_output", source=f"tool:{name}")
        for call in message.get("tool_calls") or []:
            called[call.get("id")] = name = call["function"]["name"]
            replaying.allow_and_call(recorder, run, name, json.loads(call["function"]["arguments"]))


if __name__ == "__main__":
    main()
