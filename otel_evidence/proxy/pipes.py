"""Lines over file descriptors. Unlike asyncio's streams, these also take files and /dev/null."""

import asyncio
import os
import selectors
from collections.abc import AsyncIterator
from contextlib import suppress

_CHUNK_BYTES = 1 << 16


def new_loop() -> asyncio.AbstractEventLoop:
    # epoll refuses ordinary files.
    return asyncio.SelectorEventLoop(selectors.PollSelector())


def take_standard_streams() -> tuple[int, int]:
    """Moves them aside, so that what a user's policy prints or reads cannot touch the protocol."""
    taken = os.dup(0), os.dup(1)
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    os.dup2(2, 1)
    return taken


class Reader:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._chunk: asyncio.Future[bytes] | None = None
        self._is_ending = self._is_listening = False

    async def lines(self) -> AsyncIterator[bytes]:
        """Each with its newline, but for a last one that has none. A line has no limit."""
        begun: list[bytes] = []
        while chunk := await self._read():
            *ends, rest = chunk.split(b"\n")
            for end in ends:
                line, begun = b"".join([*begun, end, b"\n"]), []
                yield line
            if rest:
                begun.append(rest)
        if begun:
            yield b"".join(begun)

    def end_when_empty(self) -> None:
        """Ends the lines once all that has been written so far is read."""
        os.set_blocking(self._descriptor, False)
        self._is_ending = True
        self._take_chunk()

    async def _read(self) -> bytes:
        loop = asyncio.get_running_loop()
        self._chunk = loop.create_future()
        if self._is_ending:
            self._take_chunk()
        elif not self._is_listening:
            self._is_listening = True
            loop.add_reader(self._descriptor, self._take_chunk)
        return await self._chunk

    def _take_chunk(self) -> None:
        """It listens for as long as each chunk finds somebody waiting for it."""
        if self._chunk is None or self._chunk.done():
            self._is_listening = False
            asyncio.get_running_loop().remove_reader(self._descriptor)
            return
        try:
            self._chunk.set_result(os.read(self._descriptor, _CHUNK_BYTES))
        except OSError as error:
            if self._is_ending or not isinstance(error, BlockingIOError):
                self._chunk.set_result(b"")


class Writer:
    """It never blocks. Once the other end is closed, what is written is dropped."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._was_blocking = os.get_blocking(descriptor)
        os.set_blocking(descriptor, False)
        self._waiting = bytearray()
        self._is_open = True
        self._drained = asyncio.Event()
        self._drained.set()

    def write(self, data: bytes) -> None:
        if self._is_open:
            self._waiting += data
            if self._drained.is_set():
                self._write()

    def write_line(self, line: bytes) -> None:
        self.write(line if line.endswith(b"\n") else line + b"\n")

    async def drain(self) -> None:
        await self._drained.wait()

    async def close(self) -> None:
        await self.drain()
        if self._is_open:
            self._is_open = False
            with suppress(OSError):
                os.set_blocking(self._descriptor, self._was_blocking)
            os.close(self._descriptor)

    def _write(self) -> None:
        try:
            del self._waiting[: os.write(self._descriptor, self._waiting)]
        except BlockingIOError:
            pass
        except OSError:
            self._waiting.clear()
        if self._waiting and self._drained.is_set():
            self._drained.clear()
            asyncio.get_running_loop().add_writer(self._descriptor, self._write)
        elif not self._waiting and not self._drained.is_set():
            self._drained.set()
            asyncio.get_running_loop().remove_writer(self._descriptor)
