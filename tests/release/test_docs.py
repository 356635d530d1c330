"""The docs' code runs, their commands exist, and their links lead somewhere."""

import json
import re
import shlex
import tomllib

import pytest
import typer
import yaml

from otel_evidence.cli.app import build_app
from tests.release.pages import PAGES, blocks_of, name_of, prose_of
from tests.release.running import assert_python_runs, run_in, save_files
from tests.services.tools import ROOT

TUTORIALS = [ROOT / "README.md", ROOT / "docs" / "getting-started.md"]


def pages_with(*languages):
    pages = [page for page in PAGES if blocks_of(page, *languages)]
    return pytest.mark.parametrize("page", pages, ids=name_of)


@pages_with("python")
def test_its_python_runs(page, tmp_path):
    assert_python_runs(page, tmp_path)


@pytest.mark.parametrize("page", TUTORIALS, ids=name_of)
def test_its_terminal_sessions_print_what_it_shows(page, tmp_path):
    """In a `console` block `...` stands for any text, and white space is not compared."""
    sessions = "".join(block.code for block in blocks_of(page, "console"))
    assert sessions
    save_files(page, tmp_path)
    for step in re.split(r"(?m)^\$ ", sessions)[1:]:
        command, _, shown = step.partition("\n")
        done = run_in(tmp_path, "sh", "-c", f"exec 2>&1; {command}")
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
