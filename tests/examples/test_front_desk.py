"""The first hour: `init` drafts the example's settings, and `run` starts its two witnesses."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from tests.examples.running import run_judged
from tests.services.tools import ROOT, free_port, is_listening, wait_for

AGENT = [sys.executable, "agent.py"]


@pytest.fixture
def desk(tmp_path):
    shutil.copytree(ROOT / "examples" / "front_desk", tmp_path, dirs_exist_ok=True)
    with closing(sqlite3.connect(tmp_path / "hotel.db")) as hotel:
        hotel.executescript((tmp_path / "schema.sql").read_text())
    port = free_port()
    variables = {
        "TEXTS_PORT": str(port),
        "TEXTS_URL": f"http://127.0.0.1:{port}",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    return {"cwd": tmp_path, "env": os.environ | variables}


def test_its_settings_are_the_draft_with_one_edit(desk):
    settings, port = desk["cwd"] / "evidence.toml", desk["env"]["TEXTS_PORT"]
    kept = tomllib.loads(settings.read_text())
    del kept["witnesses"]["service"]["command"]
    settings.unlink()
    init = [sys.executable, "-m", "otel_evidence", "init", "--database", "hotel.db", "--", *AGENT]
    with subprocess.Popen(["uvicorn", "texts:app", "--port", port], **desk) as service:
        try:
            wait_for(lambda: is_listening(int(port)), "the service")
            done = subprocess.run(init, capture_output=True, text=True, timeout=300, **desk)
        finally:
            service.kill()
    assert tomllib.loads(done.stdout) == kept, done.stderr


def test_one_command_passes_honest_work_and_names_each_fault(desk):
    options = ["--policy", "evidence.toml"]
    honest = run_judged(*AGENT, options=options, **desk)
    assert (honest.status, honest.report["summary"]["pass"]) == (0, 6), honest
    faulty = run_judged(*AGENT, "--overpay", "--twice", "--gullible", options=options, **desk)
    found = {
        (a["operation"], f["rule"])
        for a in faulty.report["actions"]
        for f in a["findings"]
        if f["level"] == "violation"
    }
    assert faulty.status == 1
    assert found == {
        ("cancel_booking", "change_mismatch"),
        ("send_text", "duplicate_effect"),
        ("send_text", "untrusted_authority"),
    }
    assert not is_listening(int(desk["env"]["TEXTS_PORT"]))
