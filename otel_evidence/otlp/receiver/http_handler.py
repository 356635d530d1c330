"""OTLP/HTTP: one connection's requests."""

import contextlib
import math
import time
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

import orjson
from google.protobuf.empty_pb2 import Empty
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from google.rpc import code_pb2, status_pb2

from otel_evidence.contract.span import Span
from otel_evidence.otlp.bad_records import BadRecordError, TooLargeError
from otel_evidence.otlp.limits import MAX_REQUEST_ITEMS, MAX_REQUEST_SPANS
from otel_evidence.otlp.otlp_json import RESOURCE_KEYS
from otel_evidence.otlp.otlp_proto import spans_of_message
from otel_evidence.otlp.receiver.http_body import body_chunks
from otel_evidence.otlp.receiver.intake import Intake, RetryLaterError
from otel_evidence.otlp.streams import CODEC_NAMES, Stream, decompress, join_up_to
from otel_evidence.sources.documents import spans_of_document
from otel_evidence.sources.json_records import JsonRecords, Skipped

# Gives the status, the content type and the body of a page.
Page = Callable[[], tuple[int, str, bytes]]

_PROTOBUF = "application/x-protobuf"
_JSON = "application/json"
_TRACES = "/v1/traces"
_DISCARDED = ("/v1/logs", "/v1/metrics", "/v1development/profiles")
_LINGER_SECONDS = 5
_RPC_CODES = {
    HTTPStatus.UNAUTHORIZED: code_pb2.UNAUTHENTICATED,
    HTTPStatus.NOT_FOUND: code_pb2.NOT_FOUND,
    HTTPStatus.METHOD_NOT_ALLOWED: code_pb2.UNIMPLEMENTED,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: code_pb2.RESOURCE_EXHAUSTED,
    HTTPStatus.TOO_MANY_REQUESTS: code_pb2.RESOURCE_EXHAUSTED,
    HTTPStatus.SERVICE_UNAVAILABLE: code_pb2.UNAVAILABLE,
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    # Longer than the 90 seconds after which the Collector drops an idle connection itself.
    timeout = 120

    def __init__(self, intake: Intake, pages: Mapping[str, Page], *arguments: Any) -> None:
        self._intake = intake
        self._pages = pages
        self._body_unread = False
        super().__init__(*arguments)

    def version_string(self) -> str:
        return "otel-evidence"

    def log_message(self, *_: Any, **__: Any) -> None:
        """A line for each request would flood the terminal of `run`."""

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        has_length = self.headers.get("Content-Length", "0") != "0"
        self._body_unread = has_length or "Transfer-Encoding" in self.headers
        if page := self._pages.get(path):
            self._reply(*page())
        elif path == _TRACES or path in _DISCARDED:
            self._fail(HTTPStatus.METHOD_NOT_ALLOWED, "OTLP takes POST", {"Allow": "POST"})
        else:
            self._fail(HTTPStatus.NOT_FOUND, "no such page")

    do_HEAD = do_GET  # noqa: N815 (http.server's name)

    def do_POST(self) -> None:
        self._body_unread = True
        # An endpoint that ends in a slash makes some exporters send two.
        path = "/" + self.path.partition("?")[0].strip("/")
        codec = self.headers.get("Content-Encoding", "").strip().lower()
        if not self._intake.admits(self.headers.get("Authorization", "")):
            challenge = {"WWW-Authenticate": "Bearer"}
            self._fail(HTTPStatus.UNAUTHORIZED, "a valid bearer token is needed", challenge)
        elif path in _DISCARDED:
            self._discard()
        elif path != _TRACES:
            self._refuse(HTTPStatus.NOT_FOUND, f"it was not posted to {_TRACES}")
        elif self.headers.get_content_type() not in (_PROTOBUF, _JSON):
            cause = f"Content-Type is neither {_PROTOBUF} nor {_JSON}"
            self._refuse(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, cause)
        elif codec not in ("", "identity", *CODEC_NAMES):
            cause = "Content-Encoding is not gzip, deflate or zstd"
            self._refuse(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, cause)
        else:
            self._export(codec)

    def _export(self, codec: str) -> None:
        limit = self._intake.max_bytes
        with self._intake.request() as hold:
            try:
                chunks = body_chunks(self.headers, self.rfile, limit)
                if codec in CODEC_NAMES:
                    chunks = decompress(chunks, codec)
                body = join_up_to(map(hold, chunks), limit)
                self._body_unread = False
                faults: list[str] = []
                spans = (_json_spans if self._is_json else spans_of_message)(body, faults)
                response = self._intake.deliver(spans, faults)
            except TooLargeError as error:
                self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, str(error))
            except BadRecordError as error:
                self._refuse(HTTPStatus.BAD_REQUEST, str(error))
            except RetryLaterError as error:
                busy, down = HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE
                wait = {"Retry-After": str(math.ceil(error.seconds))}
                self._fail(busy if error.overloaded else down, str(error), wait)
            except OSError:
                self._intake.note_broken_connection()
                raise
            else:
                self._answer(HTTPStatus.OK, response)

    def _discard(self) -> None:
        with contextlib.suppress(BadRecordError):
            for _ in body_chunks(self.headers, self.rfile, self._intake.max_bytes):
                pass
            self._body_unread = False
        self._answer(HTTPStatus.OK, Empty())

    @property
    def _is_json(self) -> bool:
        return self.headers.get_content_type() == _JSON

    def _refuse(self, status: HTTPStatus, cause: str) -> None:
        self._intake.refuse(cause)
        self._fail(status, cause)

    def _fail(self, status: HTTPStatus, cause: str, headers: dict[str, str] | None = None) -> None:
        code = _RPC_CODES.get(status, code_pb2.INVALID_ARGUMENT)
        self._answer(status, status_pb2.Status(code=code, message=cause), headers)

    def _answer(self, status: int, message: Message, headers: dict[str, str] | None = None) -> None:
        if self.headers.get_content_type() == _PROTOBUF:
            self._reply(status, _PROTOBUF, message.SerializeToString(), headers)
        else:
            self._reply(status, _JSON, orjson.dumps(MessageToDict(message)), headers)

    def _reply(
        self, status: int, content_type: str, body: bytes, headers: dict[str, str] | None = None
    ) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        if self._body_unread:
            self.send_header("Connection", "close")
        self.end_headers()
        if body and self.command != "HEAD":
            self.wfile.write(body)

    def finish(self) -> None:
        # Closing on a sender that is still writing resets it before it can read the answer.
        deadline = time.monotonic() + _LINGER_SECONDS
        with contextlib.suppress(OSError):
            self.connection.settimeout(_LINGER_SECONDS)
            while self._body_unread and time.monotonic() < deadline:
                self._body_unread = bool(self.connection.recv(256 * 1024))
        super().finish()


def _json_spans(body: bytes, faults: list[str]) -> list[Span]:
    # An attribute is two objects, and any other item is one.
    if body.count(b"{") > 2 * MAX_REQUEST_ITEMS:
        raise TooLargeError(2 * MAX_REQUEST_ITEMS, "opening braces")
    spans: list[Span] = []
    for _, record in JsonRecords(Stream([body])):
        if type(record) is Skipped:
            raise BadRecordError(record.cause)
        if type(record) is dict:  # The specification has unknown fields ignored.
            record = {key: record[key] for key in RESOURCE_KEYS if key in record}
        spans += spans_of_document(record, faults)
        if len(spans) + len(faults) > MAX_REQUEST_SPANS:
            raise TooLargeError(MAX_REQUEST_SPANS, "spans")
    return spans
