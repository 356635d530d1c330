"""Runs a range of seeds: python -m tests.simulation python|go FIRST END

With one seed it prints the scenario too. `make -C collector judge` builds the Go validator.
"""

import sys
import tempfile
import time
from pathlib import Path

from otel_evidence.contract import names
from tests.services.collector import FOLDER
from tests.simulation.properties import faults
from tests.simulation.scenarios import scenario
from tests.simulation.validators import go_validator, python_validator
from tests.simulation.workloads import SECOND, START


def describe(drawn, said):
    print([each.turns for each in drawn.workloads], drawn[2:6], drawn.policy[-30:].split("\n"))
    shown = names.STAGE, names.EVENT_ID, names.ACTION_ID, names.TALLY_ID, names.TALLY_STREAM
    shown += names.TALLY_NUMBER, names.TALLY_RUNS, names.DECISION_OUTCOME
    for now, spans, do in drawn.steps:
        print(f"{(now - START) // SECOND:>8} {do}")
        for span in spans:
            print(" " * 8, *(str(span.attributes.get(name, ""))[-8:] for name in shown))
    print(*said, sep="\n")


def main(language, first, end):
    seeds, started, failed = range(int(first), int(end)), time.process_time(), set()
    with tempfile.TemporaryDirectory() as folder:
        judge = FOLDER / "build" / "judge"
        with go_validator(judge) if language == "go" else python_validator(Path(folder)) as run:
            if len(seeds) == 1:
                describe(scenario(seeds[0]), run(scenario(seeds[0])))
            for seed, fault in faults(run, seeds):
                failed.add(seed)
                print(f"seed {seed}: {fault}", flush=True)
    seconds = time.process_time() - started
    print(f"{len(failed)} of {len(seeds):,} seeds fail, in {seconds:.0f} s of Python's CPU")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
