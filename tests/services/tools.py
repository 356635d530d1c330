"""What every real service needs: its tools, a cache for its build, and a port."""

import os
import shutil
import socket
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CACHE = ROOT / ".cache"


def require_tool(name, *also_in):
    """The tool's path. A missing one fails in CI, and skips elsewhere."""
    search = os.pathsep.join([os.environ.get("PATH", ""), *map(str, also_in)])
    if found := shutil.which(name, path=search):
        return found
    stop = pytest.fail if os.environ.get("CI") else pytest.skip
    return stop(f"{name} is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what, seconds=120):
    """The first true result of `condition`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"gave up waiting for {what}")
        time.sleep(0.1)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def has_bytes(folder, text):
    """Whether any file has the text. One may be replaced by a compaction while they are read."""
    try:
        files = (path for path in folder.rglob("*") if not path.is_dir())
        return any(text.encode() in path.read_bytes() for path in files)
    except FileNotFoundError:
        return has_bytes(folder, text)
