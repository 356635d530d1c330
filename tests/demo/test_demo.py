import json
import os
import re
import subprocess
import sys

import pytest

from otel_evidence.otlp.loopback import pointed_at
from otel_evidence.otlp.receiver import Receiver
from otel_evidence.sources.files import read_file
from otel_evidence.sources.reading import Reading
from otel_evidence.validate import validate
from tests.services.tools import ROOT

FOUND = [
    (None, None),
    ("arguments_mismatch", "tool"),
    ("target_mismatch", "effect"),
    ("duplicate_effect", "effect"),
    ("missing_decision", "decision"),
]


def demo(folder, *arguments, env=None, command=(sys.executable, "-m", "otel_evidence")):
    return subprocess.run(
        [*command, "demo", *arguments],
        cwd=folder,
        env=env,
        capture_output=True,
        text=True,
        timeout=300,
    )


def found(spans):
    return [(action.rule, action.stage) for action in validate(spans).actions]


def test_the_demo_finds_its_four_faults_and_sends_nothing(tmp_path):
    received = []
    with Receiver(received.extend, grpc_port=None) as receiver:
        # Neither a user's key nor a user's endpoint is the demo's to use.
        env = pointed_at(receiver.http_url, os.environ) | {"OTEL_EVIDENCE_KEY_FILE": "absent"}
        done = demo(tmp_path, "--out", "evidence.jsonl", env=env)

    assert (done.returncode, done.stderr, received) == (0, "", [])
    assert [path.name for path in tmp_path.iterdir()] == ["evidence.jsonl"]
    lines = (tmp_path / "evidence.jsonl").read_text().splitlines()
    assert all("resourceSpans" in json.loads(line) for line in lines)
    spans = list(read_file(tmp_path / "evidence.jsonl", Reading()))
    assert found(spans) == FOUND
    assert {span.service for span in spans} == {"billing-agent", "bank-server", "bank-database"}
    assert "1 pass, 1 quarantine, 3 violation" in done.stdout
    rows = [re.split(" {2,}", line.strip()) for line in done.stdout.splitlines() if "$" in line]
    assert [row[1:] for row in rows] == [
        ["paid", "acme $12", "pass"],
        ["paid", "globex $4,500", "violation: arguments_mismatch"],
        ["paid", "initech-offshore $8", "violation: target_mismatch"],
        ["paid", "umbrella $25, umbrella $25", "violation: duplicate_effect"],
        ["paid", "hooli $99", "quarantine: missing_decision"],
    ]


def test_over_otlp_there_is_also_a_call_with_no_evidence(tmp_path):
    received = []
    with Receiver(received.extend, grpc_port=None) as receiver:
        done = demo(tmp_path, "--otlp", env=pointed_at(receiver.http_url, os.environ))

    assert done.returncode == 0, done.stderr
    assert found(received) == [*FOUND, ("missing_decision", "decision")]
    unrecorded = validate(received).actions[-1]
    assert (unrecorded.operation, unrecorded.events) == ("back_up", ())


def test_a_failed_export_is_an_error(tmp_path):
    with Receiver(print, grpc_port=None, token="only this") as receiver:
        done = demo(tmp_path, "--otlp", env=pointed_at(receiver.http_url, os.environ))
    assert done.returncode == 2
    assert "OTEL_EXPORTER_OTLP_ENDPOINT" in done.stderr


@pytest.mark.service
def test_from_a_wheel_the_demo_names_its_extra_and_needs_no_other(tmp_path):
    def run(*command):
        subprocess.run([sys.executable, "-m", *command], check=True, capture_output=True)

    run("build", "--wheel", "--outdir", tmp_path, ROOT)
    run("venv", "--without-pip", tmp_path / "venv")
    [wheel], programs = tmp_path.glob("*.whl"), tmp_path / "venv" / "bin"
    install = ("pip", "--python", programs / "python", "install", "--no-compile")

    run(*install, wheel)
    done = demo(tmp_path, command=[programs / "otel-evidence"])
    assert done.returncode == 2
    assert 'pip install "otel-evidence[mcp]"' in done.stderr

    run(*install, f"{wheel}[mcp]")
    done = demo(tmp_path, command=[programs / "otel-evidence"])
    assert (done.returncode, done.stderr) == (0, "")
    assert "1 pass, 1 quarantine, 3 violation" in done.stdout
