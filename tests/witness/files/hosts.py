"""A host whose MCP client has a file witness, and a server that can be made to misbehave."""

import subprocess
from collections.abc import Callable
from contextlib import asynccontextmanager
from typing import NamedTuple

from mcp import Client, types
from mcp.server.lowlevel import Server

from otel_evidence import Decision, Policy, check
from otel_evidence.integrations.mcp import instrument_client
from otel_evidence.witness import FileWitness
from tests.recording import Evidence


def allow(request):
    return Decision("allow", reason="test", policy_version="1")


class Host:
    def __init__(self, preset, folders, **options):
        self.evidence = Evidence()
        self.recorder = self.evidence.recorder(**options.pop("recorder", {}))
        self.witness = FileWitness(preset, folders, **options)

    @asynccontextmanager
    async def connected(self, client, instrument=instrument_client):
        async with instrument(client, self.recorder, decide=allow, witness=self.witness):
            self.client = client
            try:
                yield self
            finally:
                self.evidence.close()

    async def call(self, tool, client=None, **arguments):
        """Each call is a run of its own, so that no result taints the next."""
        with self.recorder.run(principal="user:1") as run:
            run.prompt("Do it", origin="user_input")
            return await (client or self.client).call_tool(tool, arguments)

    async def succeed(self, tool, client=None, **arguments):
        result = await self.call(tool, client, **arguments)
        assert not result.is_error, result.content

    async def fail(self, tool, **arguments):
        assert (await self.call(tool, **arguments)).is_error

    def actions(self, policy=None):
        return check(self.evidence.spans(), policy or Policy()).actions

    def faults(self):
        """The operation and the deciding rule of each action that does not pass."""
        return [(action.operation, action.rule) for action in self.actions() if action.rule]

    def effects(self):
        return [
            (each["effect.kind"], each["effect.ref"]) for each in self.evidence.events("effect")
        ]


def serving(handle):
    """A client of a server whose every tool is `handle`, which says whether it failed."""

    async def call_tool(context, params):
        failed = await handle(params.name, params.arguments)
        return types.CallToolResult(content=[], is_error=bool(failed))

    async def list_tools(context, params):
        return types.ListToolsResult(tools=[])

    return Client(Server("files", on_call_tool=call_tool, on_list_tools=list_tools))


class Fault(NamedTuple):
    arguments: dict | None = None
    also: Callable | None = None
    reply: str | None = None


def misbehaving(real, folder, fault):
    """Passes each call on to a real server, in `folder`, with the fault."""

    async def handle(tool, arguments):
        arguments = arguments | (fault.arguments or {})
        for name in arguments.keys() & {"path", "source", "destination"}:
            arguments[name] = str(folder / arguments[name])
        result = await real.call_tool(tool, arguments)
        assert fault.reply or not result.is_error, result.content
        if fault.also:
            fault.also(folder)
        return fault.reply == "error"

    return serving(handle)


def git(folder, *arguments):
    identity = ["-c", "user.name=Tester", "-c", "user.email=tester@example.com"]
    command = ["git", "-C", folder, *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()
