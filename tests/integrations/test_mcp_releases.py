"""The MCP tests again, on the releases that cannot share an environment with the latest."""

import subprocess

import pytest

from tests.services.tools import ROOT
from tests.services.venvs import python_with, run_tests

pytestmark = pytest.mark.service

TESTS = sorted((ROOT / "tests" / "integrations").glob("test_*mcp*.py"))
DEMO = "tests/demo/test_demo.py::test_the_demo_finds_its_four_faults_and_sends_nothing"


def test_sdk_1_with_fastmcp_3():
    python = python_with("mcp-1", "mcp==1.30.0", "fastmcp==3.4.0")
    assert "test_fastmcp.py ." in run_tests(python, *TESTS, DEMO)


def test_sdk_2_before_it_had_client_middleware():
    python = python_with("mcp-2.0", "mcp==2.0.*")
    run_tests(python, *TESTS, DEMO)

    statement = "import otel_evidence.integrations.fastmcp"
    absent = subprocess.run([python, "-c", statement], capture_output=True, text=True)
    assert 'pip install "otel-evidence[fastmcp]"' in absent.stderr


def test_fastmcps_background_tasks():
    python = python_with("fastmcp-tasks", "fastmcp[tasks]==4.2.8")
    test = "tests/integrations/test_mcp_questions.py::test_a_real_task_is_answered"
    assert "2 passed" in run_tests(python, test)
