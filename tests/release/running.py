"""Runs what a page shows, in a folder of its own, with a key and a backend that takes all."""

import os
import subprocess
import sys
from pathlib import Path

from otel_evidence.otlp.loopback import pointed_at
from otel_evidence.otlp.receiver import Receiver
from tests.recording import KEY
from tests.release.pages import blocks_of


def run_in(folder, *command):
    with Receiver(lambda spans: None) as receiver:
        environment = pointed_at(receiver.http_url, os.environ) | {
            "OTEL_EVIDENCE_KEY": KEY.hex(),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        }
        return subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600
        )


def save_files(page, folder):
    for block in blocks_of(page, "python", "toml"):
        if block.file_name:
            (folder / block.file_name).write_text(block.code, encoding="utf-8")


def assert_python_runs(page, folder):
    save_files(page, folder)
    program = "\n".join(b.code for b in blocks_of(page, "python") if not b.file_name)
    (folder / "page.py").write_text(program, encoding="utf-8")
    done = run_in(folder, sys.executable, "page.py")
    assert done.returncode == 0, done.stderr
    assert "could not" not in done.stderr
