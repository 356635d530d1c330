"""Runs a server as a child, and stands in for it on standard input and output."""

import asyncio
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress

from otel_evidence.contract.errors import ConfigError
from otel_evidence.proxy.calls import Calls
from otel_evidence.proxy.pipes import Reader, Writer
from otel_evidence.proxy.session import Session

_PASSED_ON = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")


class _Pipes:
    token: str | None = None

    def __init__(self, host: Writer, server: Writer) -> None:
        self.host, self.server = host, server

    def to_server(self, raw: bytes, is_whole: bool) -> None:
        self.server.write_line(raw)

    def to_host(self, raw: bytes) -> None:
        self.host.write_line(raw)


async def serve(
    calls: Calls, command: Sequence[str], environment: Mapping[str, str], host: tuple[int, int]
) -> int:
    """Returns the server's exit status, which is negative if a signal ended it."""
    (its_input, to_server), (from_server, its_output) = os.pipe(), os.pipe()
    try:
        server = await asyncio.create_subprocess_exec(
            *command, stdin=its_input, stdout=its_output, env=environment
        )
    except OSError as error:
        raise ConfigError(f"{command[0]}: cannot be started: {error.strerror}") from None
    for name in _PASSED_ON:
        number = signal.Signals[name]
        asyncio.get_running_loop().add_signal_handler(number, _pass_on, server, number)
    os.close(its_input)
    os.close(its_output)
    session, pipes = Session(calls), _Pipes(Writer(host[1]), Writer(to_server))
    requests = asyncio.create_task(_pass_requests(Reader(host[0]), session, pipes))
    replies = asyncio.create_task(_pass_replies(output := Reader(from_server), session, pipes))
    status = await server.wait()
    requests.cancel()
    # A process that the server left behind may hold its output open for good.
    output.end_when_empty()
    await replies
    await session.close()
    return status


def _pass_on(server: asyncio.subprocess.Process, number: int) -> None:
    if server.returncode is None:
        # Not `send_signal`, which may collect the exit status before asyncio does.
        with suppress(ProcessLookupError):
            os.kill(server.pid, number)


async def _pass_requests(host: Reader, session: Session, pipes: _Pipes) -> None:
    async for line in host.lines():
        await session.from_host(line, pipes)
        await pipes.server.drain()
    await session.host_has_left()
    await pipes.server.close()


async def _pass_replies(server: Reader, session: Session, pipes: _Pipes) -> None:
    async for line in server.lines():
        reply = await session.from_server(line)
        (pipes.host.write if reply is line else pipes.host.write_line)(reply)
        await pipes.host.drain()
    await pipes.host.close()
