"""Finds the records in a file's bytes: JSON text, length-prefixed frames, or bare protobuf."""

import codecs
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import orjson

from otel_evidence.contract.span import Span
from otel_evidence.otlp import limits
from otel_evidence.otlp.bad_records import BadRecordError, TooLargeError, summarise
from otel_evidence.otlp.json_records import PARSE_AT_ONCE, JsonRecords, Skipped
from otel_evidence.otlp.streams import Stream, codec_of, decompress, join_up_to
from otel_evidence.sources.documents import (
    Dialect,
    is_console_span,
    is_other_output,
    loss_admitted_by,
    spans_of_document,
)
from otel_evidence.sources.reading import Sharing

HEAD_BYTES = 64 * 1024

_RESOURCE_SPANS_TAG = b"\x0a"
_MAX_COMPRESSION_LAYERS = 3
# The zeros that a crash leaves, and protobuf whose first resource is empty.
_NOT_WIDE_TEXT = (bytes(4), b"\x0a\x00\x0a")
_BINARY = re.compile(rb"[\x00-\x06\x0e-\x1a]").search
_OPENS_JSON = re.compile(rb'\s*(\[\s*)?\{\s*"[ -~]*?"\s*:').match


# No JSON value has these inside it, and after damage reading resumes there.
_BETWEEN_RECORDS = (b"}\n{", b"}\r\n{")
_MAX_BLOCK_BYTES = 8 * limits.MIB


class Block(NamedTuple):
    """What a scan must know of a part of its file that another process has read."""

    lines: int
    records: int
    spans: int
    is_console: bool


class Scan:
    """One pass over one file. Reading goes on after a fault wherever it can."""

    def __init__(
        self,
        file: Stream,
        dialects: Sequence[Dialect] = (),
        on_expanded: Callable[[bytes], object] = len,
        sharing: Sharing | None = None,
    ) -> None:
        self._sharing = sharing
        self._on_expanded = on_expanded
        self._file = file
        self._dialects = dialects
        self._expanded = 0
        self._is_console = False
        # Each message, and whether it is about text that cannot have been a span.
        self._faults: dict[str, bool] = {}
        self._fault_count = 0
        self.records = 0
        # Those that went to other processes, and that `spans` does not give.
        self.shared_spans = 0
        self.skipped_prose = False

    @property
    def damage(self) -> list[str]:
        # The console exporter shares its stream with whatever else the program prints.
        return [
            text for text, is_prose in self._faults.items() if not (is_prose and self._is_console)
        ]

    def spans(self) -> Iterator[Span]:
        streams = [self._file]
        while len(streams) <= _MAX_COMPRESSION_LAYERS and (codec := codec_of(streams[-1].head(4))):
            streams.append(Stream(self._expand(streams[-1].chunks(), codec)))
        try:
            for batch in self._batches(streams[-1]):
                self.records += 1
                yield from batch
        except BadRecordError as error:
            self._faults[str(error)] = False
        self._faults |= {stream.failure: False for stream in streams if stream.failure}
        self.skipped_prose &= self._is_console

    def _batches(self, stream: Stream) -> Iterator[list[Span]]:
        head = stream.head(HEAD_BYTES)
        if _is_framed(head):
            return self._frames(stream)
        encoding = json.detect_encoding(head)
        if not encoding.startswith("utf-8") and not head.startswith(_NOT_WIDE_TEXT):
            return self._json(stream, encoding)
        if _BINARY(head) and not _OPENS_JSON(head.removeprefix(codecs.BOM_UTF8)):
            if head.startswith(_RESOURCE_SPANS_TAG):
                return self._bare_protobuf(stream)
            if b'\n{"' not in head:
                raise BadRecordError("binary data in no known trace format")
        return self._blocks(stream, self._sharing) if self._sharing else self._json(stream)

    def as_block(self, text: bytes) -> tuple[list[Span], Block] | None:
        """None if anything in it is amiss, since only the scan of the whole file can word that."""
        try:
            batches = self._lines(text) or list(self._json(Stream([text])))
        except BadRecordError:
            return None
        if self._fault_count or self.skipped_prose:
            return None
        spans = [span for batch in batches for span in batch]
        return spans, Block(text.count(b"\n"), len(batches), len(spans), self._is_console)

    def _lines(self, text: bytes) -> list[list[Span]] | None:
        """The quick way for the usual block, in which each line is a request of OTLP/JSON."""
        batches, faults = [], list[str]()
        for line in io.BytesIO(text) if len(text) <= PARSE_AT_ONCE else ():
            try:
                record = orjson.loads(line)
            except orjson.JSONDecodeError:
                return None
            if type(record) is not dict or record.keys() != {"resourceSpans"}:
                return None
            batches.append(spans := spans_of_document(record, faults))
            if faults or loss_admitted_by(record, spans):
                return None
        return batches

    def _blocks(self, stream: Stream, sharing: Sharing) -> Iterator[list[Span]]:
        line = 1
        for text, block in sharing.share(_whole_records(stream, sharing.block_bytes)):
            if block is None:
                yield from self._json(Stream([text]), first_line=line)
                line += text.count(b"\n")
            else:
                line += block.lines
                self.records += block.records
                self.shared_spans += block.spans
                self._is_console |= block.is_console
        yield from self._json(stream, first_line=line)

    def _json(
        self, stream: Stream, encoding: str = "utf-8", place: str = "", first_line: int = 1
    ) -> Iterator[list[Span]]:
        for line, record in JsonRecords(stream, encoding, first_line):
            if type(record) is Skipped:
                self._skip(f"{place}line {line}: {record.cause}", record.is_prose)
                continue
            faults: list[str] = []
            try:
                spans = spans_of_document(record, faults, self._dialects)
            except BadRecordError as error:
                self._skip(f"{place}line {line}: {error}", is_other_output(record))
                continue
            if loss := loss_admitted_by(record, spans):
                self._skip(f"{place}line {line}: {loss}")
            self._is_console = self._is_console or is_console_span(record)
            yield spans
            if faults:
                self._skip(f"{place}line {line}: {summarise(faults)}")

    def _frames(self, stream: Stream) -> Iterator[list[Span]]:
        """The Collector's file exporter: four bytes of length, then a message."""
        while prefix := stream.head(4):
            place = f"the record at byte {stream.position}: "
            message = _take(stream, 4, int.from_bytes(prefix), place)[4:]
            try:
                if codec := codec_of(message):
                    message = join_up_to(self._expand([message], codec), limits.MAX_RECORD_BYTES)
            except BadRecordError as error:
                self._skip(f"{place}{error}")
                self._check_expansion()
                continue
            if not message:  # The exporter writes no such record, but a crash leaves zeros.
                self._skip(f"{place}empty")
            elif message.startswith(b"{"):
                yield from self._json(Stream([message]), "utf-8", place)
            else:
                yield from self._protobuf(message, place)

    def _bare_protobuf(self, stream: Stream) -> Iterator[list[Span]]:
        """One request, or several in a row. Each of its resources is a request by itself."""
        while head := stream.head(11):
            place = f"the record at byte {stream.position}: "
            if not head.startswith(_RESOURCE_SPANS_TAG):
                raise BadRecordError(f"{place}not OTLP protobuf, so the rest was not read")
            length, width = _varint(head[1:])
            yield from self._protobuf(_take(stream, 1 + width, length, place), place)

    def _protobuf(self, message: bytes, place: str) -> Iterator[list[Span]]:
        from otel_evidence.otlp.otlp_proto import spans_of_logs_message, spans_of_message
        from otel_evidence.otlp.proto_items import holds_logs

        faults: list[str] = []
        is_logs = holds_logs(message)
        try:
            spans = (spans_of_logs_message if is_logs else spans_of_message)(message, faults)
        except BadRecordError as error:
            self._skip(f"{place}{error}")
            return
        yield spans
        if faults:
            self._skip(f"{place}{summarise(faults)}")
        elif not (spans or is_logs):
            # Protobuf ignores unknown fields, so a foreign message may well decode.
            self._skip(f"{place}protobuf with no spans, so perhaps not OTLP traces")

    def _expand(self, chunks: Iterable[bytes], codec: str) -> Iterator[bytes]:
        for chunk in decompress(chunks, codec):
            self._expanded += len(chunk)
            self._check_expansion()
            self._on_expanded(chunk)
            yield chunk

    def _check_expansion(self) -> None:
        if self._expanded > limits.EXPANSION_ALLOWANCE + limits.MAX_EXPANSION * self._file.position:
            raise BadRecordError(
                f"expands past the limit of {limits.MAX_EXPANSION} times its size; "
                "if it is genuine, decompress it first"
            )

    def _skip(self, message: str, is_prose: bool = False) -> None:
        self.skipped_prose |= is_prose
        if is_prose and self._is_console:
            return
        self._faults[message] = is_prose and self._faults.get(message, True)
        self._fault_count += 1
        if self._fault_count >= limits.MAX_DAMAGED_RECORDS:
            raise BadRecordError(
                f"{self._fault_count:,} records are damaged, so the rest was not read"
            )


def read_block(text: bytes, dialects: Sequence[Dialect]) -> tuple[list[Span], Block] | None:
    """For a worker. A dialect remembers what it has read, so its records are left to the parent."""

    def refuse(record: dict[str, Any]) -> None:
        if any(dialect(record) is not None for dialect in dialects):
            raise BadRecordError("a record of a dialect")

    return Scan(Stream(()), [refuse]).as_block(text)


def _whole_records(stream: Stream, size: int) -> Iterator[bytes]:
    """Stops at a record that is too long for a block, and leaves the rest in the stream."""
    wanted = size
    while wanted <= _MAX_BLOCK_BYTES and (head := stream.head(wanted)):
        ends = (at + len(gap) - 1 for gap in _BETWEEN_RECORDS if (at := head.rfind(gap)) >= 0)
        if end := len(head) if len(head) < wanted else next(ends, 0):
            yield stream.read(end)
        wanted = size if end else 2 * wanted


def _is_framed(head: bytes) -> bool:
    # No text, and no protobuf message, opens with a byte this low.
    message = head[4:8]
    opens_message = message[:1] in (_RESOURCE_SPANS_TAG, b"{") or codec_of(message) is not None
    return len(head) >= 4 and head[0] < 0x09 and opens_message


def _take(stream: Stream, prefix: int, length: int, place: str) -> bytes:
    if length > limits.MAX_RECORD_BYTES:
        raise BadRecordError(f"{place}{TooLargeError()}, so the rest was not read")
    data = stream.read(prefix + length)
    if len(data) < prefix + length:
        raise BadRecordError(f"{place}cut short (truncated)")
    return data


def _varint(data: bytes) -> tuple[int, int]:
    """The value and its width. One that does not end is wider than the data."""
    value = 0
    for index, byte in enumerate(data):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, index + 1
    return value, len(data) + 1
