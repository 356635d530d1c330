"""The tests, on the oldest releases that pyproject.toml admits."""

import re
import tomllib

import pytest

from tests.services.tools import ROOT
from tests.services.venvs import python_with, run_tests

pytestmark = pytest.mark.service

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]


def oldest(requirements):
    return [re.sub(r">=([^,]+).*", r"==\1", requirement) for requirement in requirements]


def test_the_oldest_dependencies():
    """The frameworks need newer ones than these, and have tests of their own for that."""
    wanted = oldest(PROJECT["dependencies"] + EXTRAS["sqlalchemy"] + EXTRAS["postgres"])
    tools = ["hypothesis", "jsonschema", "playwright", "psycopg-pool", "pytest-xdist", "pyyaml"]
    python = python_with("oldest", *wanted, *tools, "flask", "gevent", "mcp==1.30.0")
    left_out = [
        "integrations",
        "examples",
        "release",
        "acs/test_frameworks.py",
        "acs/test_integrations.py",
        # These tests are written against newer releases of the MCP SDK, or of the SDK for logs.
        "content/test_sdk.py",
        "proxy/test_clients.py",
        "witness/files/test_attach.py",
        "witness/files/test_real_servers.py",
        "witness/files/test_witness.py",
    ]
    assert " passed" in run_tests(python, "-n", "2", *(f"--ignore=tests/{n}" for n in left_out))


def test_the_oldest_frameworks():
    wanted = oldest(EXTRAS["pydantic-ai"] + EXTRAS["langgraph"] + EXTRAS["openai-agents"])
    python = python_with("oldest-frameworks", *wanted, "langgraph-checkpoint-sqlite", "fastmcp")
    assert " passed" in run_tests(python, "tests/integrations/frameworks")
