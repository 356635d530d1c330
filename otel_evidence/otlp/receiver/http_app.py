"""OTLP/HTTP, as an ASGI application."""

import asyncio
import math
from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import Any, NamedTuple

import orjson
from google.protobuf.empty_pb2 import Empty
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from google.rpc import code_pb2, status_pb2
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

from otel_evidence.otlp.bad_records import BadRecordError, TooLargeError
from otel_evidence.otlp.json_records import spans_of_json_request
from otel_evidence.otlp.otlp_proto import spans_of_logs_message, spans_of_message
from otel_evidence.otlp.receiver.intake import Hold, Intake, RetryLaterError
from otel_evidence.otlp.streams import CODEC_NAMES, decompress, join_up_to

# Gives the status, the content type and the body of a page.
Page = Callable[[], tuple[int, str, bytes]]

# Longer than the 90 seconds after which the Collector drops an idle connection itself.
IDLE_SECONDS = 120
_PROTOBUF = "application/x-protobuf"
_JSON = "application/json"
_TRACES, _LOGS = "/v1/traces", "/v1/logs"
_DECODERS = {
    _TRACES: {_PROTOBUF: spans_of_message, _JSON: spans_of_json_request},
    _LOGS: {_PROTOBUF: spans_of_logs_message, _JSON: spans_of_json_request},
}
_DISCARDED = ("/v1/metrics", "/v1development/profiles")
_RPC_CODES = {
    HTTPStatus.UNAUTHORIZED: code_pb2.UNAUTHENTICATED,
    HTTPStatus.NOT_FOUND: code_pb2.NOT_FOUND,
    HTTPStatus.METHOD_NOT_ALLOWED: code_pb2.UNIMPLEMENTED,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: code_pb2.RESOURCE_EXHAUSTED,
    HTTPStatus.TOO_MANY_REQUESTS: code_pb2.RESOURCE_EXHAUSTED,
    HTTPStatus.SERVICE_UNAVAILABLE: code_pb2.UNAVAILABLE,
}


class _Reply(NamedTuple):
    status: int
    content_type: str
    body: bytes
    headers: tuple[tuple[str, str], ...] = ()


async def answer(
    intake: Intake, pages: Mapping[str, Page], scope: Any, receive: Any, send: Any
) -> None:
    with intake.request() as hold:
        reply = await _Request(intake, hold, scope, receive).answer(pages)
        length = ("content-length", str(len(reply.body)))
        pairs = (("content-type", reply.content_type), length, *reply.headers)
        headers = [(name.encode(), value.encode()) for name, value in pairs]
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        await send({"type": "http.response.body", "body": reply.body})


class _Request:
    def __init__(self, intake: Intake, hold: Hold, scope: Any, receive: Any) -> None:
        self._intake = intake
        self._hold = hold
        self._receive = receive
        self._is_post = scope["method"] == "POST"
        # An endpoint that ends in a slash makes some exporters send two.
        self._path = "/" + scope["path"].strip("/")
        headers = {name: value.decode("latin-1") for name, value in scope["headers"]}
        self._authorization = headers.get(b"authorization", "")
        self._type = headers.get(b"content-type", "").partition(";")[0].strip().lower()
        self._codec = headers.get(b"content-encoding", "").lower()

    async def answer(self, pages: Mapping[str, Page]) -> _Reply:
        if page := pages.get(self._path):
            return _Reply(*await asyncio.to_thread(page))
        if not self._is_post:
            if self._path in (*_DECODERS, *_DISCARDED):
                allowed = ("allow", "POST")
                return self._fail(HTTPStatus.METHOD_NOT_ALLOWED, "OTLP takes POST", allowed)
            return self._fail(HTTPStatus.NOT_FOUND, "no such page")
        if not self._intake.admits(self._authorization):
            challenge = ("www-authenticate", "Bearer")
            return self._fail(HTTPStatus.UNAUTHORIZED, "a valid bearer token is needed", challenge)
        if self._path in _DISCARDED:
            return self._encode(HTTPStatus.OK, Empty())
        try:
            return await asyncio.to_thread(self._export, await self._read_body())
        except TooLargeError as error:
            return self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, str(error))
        except BadRecordError as error:
            return self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        except RetryLaterError as error:
            busy, down = HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE
            wait = ("retry-after", str(math.ceil(error.seconds)))
            return self._fail(busy if error.overloaded else down, str(error), wait)
        except (ConnectionError, TimeoutError):
            self._intake.note_broken_connection()
            return self._fail(HTTPStatus.SERVICE_UNAVAILABLE, "the body did not arrive whole")

    async def _read_body(self) -> bytes:
        chunks, size = [], 0
        while True:
            async with asyncio.timeout(IDLE_SECONDS):
                message = await self._receive()
            if message["type"] == "http.disconnect":
                raise ConnectionError
            if (size := size + len(message["body"])) > self._intake.max_bytes:
                raise TooLargeError(self._intake.max_bytes)
            chunks.append(self._hold(message["body"]))
            if not message["more_body"]:
                return b"".join(chunks)

    def _export(self, body: bytes) -> _Reply:
        is_read, is_otlp = self._path in _DECODERS, self._type in (_PROTOBUF, _JSON)
        # A health check or a scanner may post here too, and no span is lost with that.
        refuse = self._refuse if body and (is_read or is_otlp) else self._fail
        if not is_read:
            return refuse(HTTPStatus.NOT_FOUND, f"it was not posted to {_TRACES}")
        if not is_otlp:
            cause = f"Content-Type is neither {_PROTOBUF} nor {_JSON}"
            return refuse(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, cause)
        if self._codec in CODEC_NAMES:
            chunks = map(self._hold, decompress([body], self._codec))
            body = join_up_to(chunks, self._intake.max_bytes)
        elif self._codec not in ("", "identity"):
            cause = "Content-Encoding is not gzip, deflate or zstd"
            return refuse(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, cause)
        faults: list[str] = []
        spans = _DECODERS[self._path][self._type](body, faults)
        response: Message = self._intake.deliver(spans, faults)
        if self._path == _LOGS:  # The two responses have the same bytes, and other names in JSON.
            response = ExportLogsServiceResponse.FromString(response.SerializeToString())
        return self._encode(HTTPStatus.OK, response)

    def _refuse(self, status: HTTPStatus, cause: str) -> _Reply:
        self._intake.refuse(cause)
        return self._fail(status, cause)

    def _fail(self, status: HTTPStatus, cause: str, *headers: tuple[str, str]) -> _Reply:
        code = _RPC_CODES.get(status, code_pb2.INVALID_ARGUMENT)
        return self._encode(status, status_pb2.Status(code=code, message=cause), *headers)

    def _encode(self, status: HTTPStatus, message: Message, *headers: tuple[str, str]) -> _Reply:
        if self._type == _PROTOBUF:
            return _Reply(status.value, _PROTOBUF, message.SerializeToString(), headers)
        return _Reply(status.value, _JSON, orjson.dumps(MessageToDict(message)), headers)
