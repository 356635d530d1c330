"""Byte streams that can be looked into, and their decompression."""

import io
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import zstandard

from otel_evidence.otlp.bad_records import BadRecordError, TooLargeError
from otel_evidence.otlp.limits import MIB

GZIP_MAGIC = b"\x1f\x8b\x08"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

# Neither library bounds its output by itself, so each is fed what can expand to 16 MiB at most.
_CODECS: dict[str, tuple[Callable[[], Any], int]] = {
    "gzip": (lambda: zlib.decompressobj(16 + zlib.MAX_WBITS), 16 * 1024),
    "deflate": (zlib.decompressobj, 16 * 1024),
    "zstd": (lambda: zstandard.ZstdDecompressor(max_window_size=128 * MIB).decompressobj(), 512),
}
CODEC_NAMES = frozenset(_CODECS)


class Stream(io.BufferedIOBase):
    """Reads from chunks. If they fail, it ends there and keeps the cause in `failure`."""

    name = ""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self._buffer = bytearray()
        self.position = 0
        self.failure: str | None = None

    def readable(self) -> bool:
        return True

    def head(self, size: int) -> bytes:
        """The next bytes, left unread."""
        try:
            while len(self._buffer) < size and (chunk := next(self._chunks, None)) is not None:
                self._buffer += chunk
        except BadRecordError as error:
            self.failure = str(error)
        except OSError as error:
            self.failure = error.strerror or "cannot be read"
        return bytes(memoryview(self._buffer)[:size])

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            raise ValueError("a stream is read in pieces")
        data = self.head(size)
        del self._buffer[:size]
        self.position += len(data)
        return data

    def read1(self, size: int = -1) -> bytes:
        return self.read(size)

    def chunks(self) -> Iterator[bytes]:
        return iter(lambda: self.read(64 * 1024), b"")


def codec_of(head: bytes) -> str | None:
    # pzstd opens with a skippable frame.
    is_skippable = head[1:4] == b"\x2a\x4d\x18" and head[0] >> 4 == 5
    if head.startswith(ZSTD_MAGIC) or is_skippable:
        return "zstd"
    return "gzip" if head.startswith(GZIP_MAGIC) else None


def decompress(chunks: Iterable[bytes], codec: str) -> Iterator[bytes]:
    """Reads any number of frames in a row, and fails if the last is not whole."""
    new_decoder, step = _CODECS[codec]
    decoder = None
    for chunk in chunks:
        for start in range(0, len(chunk), step):
            data = chunk[start : start + step]
            while data:
                decoder = decoder or new_decoder()
                try:
                    yield decoder.decompress(data)
                except (zlib.error, zstandard.ZstdError):
                    raise BadRecordError(f"the {codec} data is corrupt") from None
                data, decoder = (decoder.unused_data, None) if decoder.eof else (b"", decoder)
    if decoder is not None:
        raise BadRecordError(f"the {codec} data is cut short (truncated)")


def join_up_to(chunks: Iterable[bytes], limit: int) -> bytes:
    kept, size = [], 0
    for chunk in chunks:
        size += len(chunk)
        if size > limit:
            raise TooLargeError(limit)
        kept.append(chunk)
    return b"".join(kept)
