"""The reference MCP servers for files and for git, installed into the cache."""

import fcntl
import shutil
import subprocess
from pathlib import Path

from tests.services.tools import CACHE, require_tool
from tests.services.venvs import python_with

PACKAGE = Path(__file__).with_name("filesystem")


def filesystem_server():
    """The path of `mcp-server-filesystem`, which takes its folders as arguments."""
    return npm_installed(PACKAGE, "server-filesystem") / ".bin" / "mcp-server-filesystem"


def npm_installed(package, name):
    """The `node_modules` that the lock file in the folder `package` describes."""
    npm, folder = require_tool("npm"), CACHE / name
    wanted, stamp = (package / "package-lock.json").read_text(), folder / "built-from"
    CACHE.mkdir(exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (stamp.exists() and stamp.read_text() == wanted):
            shutil.copytree(package, folder, dirs_exist_ok=True)
            install = [npm, "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
            subprocess.run(install, cwd=folder, check=True, timeout=600)
            stamp.write_text(wanted)
    return folder / "node_modules"


def git_server():
    """The command that starts `mcp-server-git`."""
    require_tool("git")
    return [str(python_with("git-server", "mcp-server-git==2026.10.19")), "-m", "mcp_server_git"]
