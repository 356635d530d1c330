"""Runs `check` as a user does, and makes the evidence to give it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from otel_evidence.cli import main
from otel_evidence.config.policy import load_policy
from otel_evidence.sources.files import read_file
from otel_evidence.sources.reading import Reading
from otel_evidence.validate import validate

COMMAND = [sys.executable, "-m", "otel_evidence"]
_CONFORMANCE = Path(__file__).parents[1] / "conformance"


def check(capsys, *arguments):
    """The exit status, and the JSON report without its list of inputs, or else the error."""
    with pytest.raises(SystemExit) as stopped:
        main(["check", "--format", "json", *map(str, arguments)])
    output = capsys.readouterr()
    if not output.out:
        return stopped.value.code, output.err
    report = json.loads(output.out)
    del report["checked"]
    return stopped.value.code, report


def demo_evidence(folder):
    path = folder / "demo.jsonl"
    subprocess.run([*COMMAND, "demo", "--out", path], check=True, capture_output=True)
    return path


def conformance_cases():
    for path in sorted(_CONFORMANCE.glob("*/evidence.jsonl")):
        policy = path.with_name("policy.toml")
        spans = list(read_file(path, Reading()))
        yield path.parent.name, spans, load_policy(policy) if policy.exists() else None


def verdicts(spans, policy=None):
    return {
        action.action_id: [
            (finding.level, finding.rule, finding.stage) for finding in action.findings
        ]
        for action in validate(spans, policy).actions
    }
