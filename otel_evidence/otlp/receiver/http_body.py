"""The body of an HTTP/1.1 request, as chunks."""

import re
from collections.abc import Iterator
from email.message import Message
from io import BufferedIOBase

from otel_evidence.otlp.bad_records import BadRecordError, TooLargeError

_MAX_LINE = 4096
_MAX_TRAILERS = 100


def body_chunks(headers: Message, connection: BufferedIOBase, limit: int) -> Iterator[bytes]:
    lengths = headers.get_all("Content-Length", [])
    if transfer := headers.get("Transfer-Encoding"):
        if lengths or transfer.strip().lower() != "chunked":
            raise BadRecordError("the body's framing is not valid")
        return _chunked(connection, limit)
    if len(lengths) > 1 or (lengths and not re.fullmatch(r"[0-9]{1,20}\s*", lengths[0])):
        raise BadRecordError("Content-Length is not valid")
    length = int(lengths[0]) if lengths else 0
    if length > limit:
        raise TooLargeError(limit)
    return _exactly(connection, length)


def _chunked(connection: BufferedIOBase, limit: int) -> Iterator[bytes]:
    total = 0
    while size := _chunk_size(connection.readline(_MAX_LINE)):
        if (total := total + size) > limit:
            raise TooLargeError(limit)
        yield from _exactly(connection, size)
        if connection.readline(2) != b"\r\n":
            raise BadRecordError("a chunk of the body is cut short or not valid")
    if not any(not connection.readline(_MAX_LINE).strip() for _ in range(_MAX_TRAILERS)):
        raise BadRecordError("the body has too many trailers")


def _chunk_size(line: bytes) -> int:
    if found := re.fullmatch(rb"([0-9a-fA-F]{1,16})\s*(;.*)?\r\n", line):
        return int(found[1], 16)
    raise BadRecordError("a chunk of the body is cut short or not valid")


def _exactly(connection: BufferedIOBase, size: int) -> Iterator[bytes]:
    while size:
        if not (chunk := connection.read(min(size, 256 * 1024))):
            raise ConnectionError("the body is cut short")
        size -= len(chunk)
        yield chunk
