"""Server-sent events, kept as the bytes that came."""

import re
from codecs import BOM_UTF8
from collections.abc import AsyncIterator
from typing import NamedTuple

CONTENT_TYPE = "text/event-stream"
_BLANK_LINE = re.compile(rb"\r\n\r\n|\n\r\n|\n\n|\r\r")


class Event(NamedTuple):
    raw: bytes

    @property
    def data(self) -> bytes:
        return b"\n".join(self._values(b"data"))

    @property
    def id(self) -> bytes | None:
        return next(reversed(self._values(b"id")), None)

    def with_data(self, data: bytes) -> bytes:
        kept = [line for line in self.raw.splitlines() if line and not line.startswith(b"data:")]
        return b"\n".join([*kept, *(b"data: " + line for line in data.splitlines()), b"\n"])

    def _values(self, field: bytes) -> list[bytes]:
        lines = (line.partition(b":") for line in self.raw.removeprefix(BOM_UTF8).splitlines())
        return [value.removeprefix(b" ") for name, _, value in lines if name == field]


def event_of(message: bytes) -> bytes:
    return Event(b"event: message").with_data(message)


async def events_in(chunks: AsyncIterator[bytes]) -> AsyncIterator[Event]:
    """An event that the stream breaks off in is dropped, as any client drops it."""
    held = bytearray()
    async for chunk in chunks:
        start = max(len(held) - 3, 0)
        held += chunk
        while blank := _BLANK_LINE.search(held, start):
            event, start = Event(bytes(held[: blank.end()])), 0
            del held[: blank.end()]
            yield event
