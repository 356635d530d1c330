"""Tells a file witness when each call begins, and how it ends."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from otel_evidence.contract.errors import ConfigError
from otel_evidence.integrations._mcp import wire
from otel_evidence.integrations._mcp.attempts import Attempt
from otel_evidence.integrations._mcp.wire import Json, Send
from otel_evidence.record.call import CallCore
from otel_evidence.record.core import core
from otel_evidence.record.recorder import BaseRecorder
from otel_evidence.witness import FileWitness

# JSON-RPC's own codes, and 0 from older servers. A client makes up others, as for a timeout.
_ANSWERED = (-32700, -32600, -32601, -32602, -32603, 0)


class Watching:
    def __init__(self, witness: FileWitness | None, evidence: BaseRecorder) -> None:
        if not isinstance(witness, FileWitness | None):
            raise ConfigError('`witness` is a FileWitness, such as FileWitness("git", FOLDER)')
        self._witness = core(witness) if witness else None
        if self._witness:
            self._witness.attach(evidence)

    @asynccontextmanager
    async def around(self, attempt: Attempt, call: CallCore, send: Send) -> AsyncIterator[Send]:
        """Gives the function to send with. The call must begin and end inside the block."""
        if not self._witness:
            yield send
            return

        async def watched_send(params: Json) -> Json:
            watched.status = None
            try:
                result = await send(params)
            except Exception as error:
                if getattr(getattr(error, "error", error), "code", None) in _ANSWERED:
                    watched.status = "error"
                raise
            watched.status = None if wire.task_id_of(result) else wire.status_of(result)
            return result

        had_its_turn, name = False, attempt.tool.name
        try:
            during = self._witness.during(name, attempt.arguments, call.token, call.receipt)
            async with during as watched:
                had_its_turn, watched.status = True, "skipped"
                yield watched_send
        finally:
            if not had_its_turn:
                call.finish("skipped")
