import gc
import os
from pathlib import Path

import pytest

from tests.recording import Evidence

# Frameworks upload traces or look for updates unless told not to. Subprocesses inherit this.
os.environ.update(
    LANGSMITH_TRACING="false",
    FASTMCP_CHECK_FOR_UPDATES="off",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
    OPENAI_AGENTS_DISABLE_TRACING="1",
)

pytest_plugins = ["pytester"]


def pytest_collection_finish():
    """Every framework has been imported by now, and searching them for garbage is slow."""
    gc.freeze()


@pytest.fixture
def outside_samples():
    """The folder of samples that other projects made. It is not part of this repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the outside samples are absent")
    return folder


@pytest.fixture
def kept():
    """Makes recorders whose events stay in memory."""
    evidence = Evidence()
    yield evidence
    evidence.close()
