"""A `write_file` on the reference filesystem server: direct, by the proxy, and by verimcp.

The host is the official SDK's client. A figure is the median time that it waits for a call, as a
ratio to the direct call. The ways take turns, so that noise hits all alike.
"""

import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

from mcp import Client, StdioServerParameters

from benchmarks.harness import ROOT, Result, at_least, at_most, report

VERIMCP = ROOT / ".cache" / "peers" / "bin" / "verimcp"
OURS = [sys.executable, "-m", "otel_evidence"]
ROUNDS, CALLS = 20, 50
CROWD = 50_000
TEXT = "A line of a note, which is about one kilobyte long.\n" * 20


def installed_server() -> str:
    program = "from tests.services.mcp_servers import *; print(filesystem_server())"
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True)
    return printed.splitlines()[-1]


def commands(home: Path, server: str) -> dict[str, list[str]]:
    """Each way has the folder of its name."""

    def direct(name: str) -> list[str]:
        (home / name).mkdir()
        return [server, str(home / name)]

    def proxied(name: str) -> list[str]:
        flags = ["--preset", "filesystem", "--watch", str(home / name), "--trust-host"]
        return [*OURS, "proxy", *flags, "--out", str(home / f"{name}.jsonl"), "--", *direct(name)]

    return {
        "direct": direct("direct"),
        "proxy": proxied("proxy"),
        "verimcp": [str(VERIMCP), "--root", str(home / "verimcp"), "--", *direct("verimcp")],
        "crowded_direct": direct("crowded_direct"),
        "crowded_proxy": proxied("crowded_proxy"),
    }


async def median_waits(home: Path, ways: dict[str, list[str]]) -> dict[str, float]:
    waits: dict[str, list[float]] = {name: [] for name in ways}
    async with AsyncExitStack() as stack:
        clients = {}
        for name, (program, *arguments) in ways.items():
            environment = {"XDG_STATE_HOME": str(home)}
            server = StdioServerParameters(command=program, args=arguments, env=environment)
            clients[name] = await stack.enter_async_context(Client(server, mode="legacy"))
        for turn in range(ROUNDS):
            for name, client in clients.items():
                for number in range(CALLS):
                    note = {"path": f"{home}/{name}/{number}.txt", "content": f"{TEXT}{turn}"}
                    began = time.perf_counter()
                    result = await client.call_tool("write_file", note)
                    waits[name].append(time.perf_counter() - began)
                    if result.is_error:
                        raise RuntimeError(f"{name}: {result.content}")
    return {name: statistics.median(each) for name, each in waits.items()}


def share_that_passes(evidence: Path) -> float:
    checked = subprocess.run([*OURS, "check", evidence, "--format", "json"], capture_output=True)
    passes: int = json.loads(checked.stdout)["summary"]["pass"]
    return passes / (ROUNDS * CALLS)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder).resolve()
        ways = commands(home, installed_server())
        for name in ("crowded_direct", "crowded_proxy"):
            for number in range(CROWD):
                (home / name / f"old-{number}.txt").write_text(str(number))
        waits = asyncio.run(median_waits(home, ways))
        passing = min(share_that_passes(each) for each in home.glob("*.jsonl"))
    crowded = waits["crowded_proxy"] / waits["crowded_direct"]
    report(
        {
            "write_file_direct_ms": Result(waits["direct"] * 1000),
            "write_file_proxy_ratio": at_most(waits["proxy"] / waits["direct"], 1.5),
            "write_file_verimcp_ratio": Result(waits["verimcp"] / waits["direct"]),
            "write_file_proxy_ratio_in_50000_files": at_most(crowded, 2),
            "proxied_writes_that_pass": at_least(passing, 1),
        }
    )


if __name__ == "__main__":
    main()
