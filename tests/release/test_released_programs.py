"""The examples of release 1.0.0, and the programs in its docs, run unchanged on this tree."""

import subprocess
import sys

import pytest

from tests.release.pages import blocks_of
from tests.release.running import assert_python_runs
from tests.services.tools import ROOT, require_tool

pytestmark = pytest.mark.service

RELEASE = "34026bd"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The release's files, without its package."""
    require_tool("git")
    folder = tmp_path_factory.mktemp("released")
    command = ["git", "archive", RELEASE, "--", ".", ":!otel_evidence"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this clone does not have the commit {RELEASE}")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder


def test_the_programs_in_its_docs(released, tmp_path):
    pages = [page for page in released.glob("docs/*.md") if blocks_of(page, "python")]
    assert pages
    for page in pages:
        (tmp_path / page.stem).mkdir()
        assert_python_runs(page, tmp_path / page.stem)


def test_its_examples_get_the_verdicts_that_its_own_tests_expect(released):
    command = [sys.executable, "-m", "pytest", "-m", "not service", "tests/examples"]
    done = subprocess.run(command, cwd=released, capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stdout + done.stderr
