"""The docs' code runs, their commands exist, and their links lead somewhere."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer
import yaml

from otel_evidence.cli.app import build_app
from otel_evidence.otlp.loopback import pointed_at
from otel_evidence.otlp.receiver import Receiver
from tests.recording import KEY
from tests.release.pages import PAGES, blocks_of, name_of, prose_of
from tests.services.tools import ROOT

TUTORIALS = [ROOT / "README.md", ROOT / "docs" / "getting-started.md"]


def pages_with(*languages):
    pages = [page for page in PAGES if blocks_of(page, *languages)]
    return pytest.mark.parametrize("page", pages, ids=name_of)


@pytest.fixture
def run_in_folder(tmp_path):
    with Receiver(lambda spans: None) as receiver:
        environment = pointed_at(receiver.http_url, os.environ) | {
            "OTEL_EVIDENCE_KEY": KEY.hex(),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        }
        yield lambda *command: subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600
        )


def save_files(page, folder):
    for block in blocks_of(page, "python", "toml"):
        if block.file_name:
            (folder / block.file_name).write_text(block.code, encoding="utf-8")


@pages_with("python")
def test_its_python_runs(page, tmp_path, run_in_folder):
    save_files(page, tmp_path)
    program = "\n".join(b.code for b in blocks_of(page, "python") if not b.file_name)
    (tmp_path / "page.py").write_text(program, encoding="utf-8")
    done = run_in_folder(sys.executable, "page.py")
    assert done.returncode == 0, done.stderr
    assert "could not" not in done.stderr


@pytest.mark.parametrize("page", TUTORIALS, ids=name_of)
def test_its_terminal_sessions_print_what_it_shows(page, tmp_path, run_in_folder):
    """In a `console` block `...` stands for any text, and white space is not compared."""
    sessions = "".join(block.code for block in blocks_of(page, "console"))
    assert sessions
    save_files(page, tmp_path)
    for step in re.split(r"(?m)^\$ ", sessions)[1:]:
        command, _, shown = step.partition("\n")
        done = run_in_folder("sh", "-c", f"exec 2>&1; {command}")
        pattern = ".*".join(re.escape("".join(part.split())) for part in shown.split("..."))
        assert re.fullmatch(pattern, "".join(done.stdout.split())), f"$ {command}\n{done.stdout}"


@pages_with("toml", "yaml", "json")
def test_its_data_parses(page):
    parsers = {"toml": tomllib.loads, "yaml": yaml.safe_load, "json": json.loads}
    for block in blocks_of(page, *parsers):
        assert parsers[block.language](block.code)


@pages_with("sh", "console")
def test_its_commands_and_flags_exist(page):
    program = typer.main.get_command(build_app())
    targets = re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text())
    script = "".join(block.code for block in blocks_of(page, "sh", "console")).replace("\\\n", " ")
    for target in re.findall(r"(?m)^(?:\$ )?make ([a-z][\w-]*)", script):
        assert target in targets
    for line in re.findall(r"(?m)(?:^|\$ |\| )otel-evidence (.*)", script):
        command, words = program, shlex.split(re.split(r" -- | \| |;", line)[0], comments=True)
        while hasattr(command, "commands") and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        flags = {flag for option in command.params for flag in option.opts + option.secondary_opts}
        used = {word.partition("=")[0] for word in words if word.startswith("--")}
        assert used <= flags | {"--help"}, line


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_its_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^) ]+)\)", re.sub("`[^`]*`", "", prose_of(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [p.name for p in (ROOT / "docs").glob("*.md") if f"(docs/{p.name})" not in readme] == []
