"""ASGI middleware that reports what a service was asked, and what it answered."""

import os
from collections.abc import Awaitable, Callable, MutableMapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from otel_evidence.config.section import read_section
from otel_evidence.contract.errors import EvidenceError
from otel_evidence.contract.ids import new_id
from otel_evidence.contract.names import HTTP_HEADER
from otel_evidence.contract.token import MAX_TOKEN_LENGTH
from otel_evidence.record.values import logger
from otel_evidence.sdk.recorder import Recorder
from otel_evidence.witness.effects import MAPPING_ERRORS, Effect, UnmappableError, cause_of
from otel_evidence.witness.http import routes
from otel_evidence.witness.http.messages import Body, Fields, form_fields, header_fields
from otel_evidence.witness.http.outbox import RequestOutbox
from otel_evidence.witness.relay import Relay
from otel_evidence.witness.source import SourceError

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Message, Receive, Send], Awaitable[None]]


class WitnessMiddleware:
    """Wraps an ASGI application. `outbox` is a file of its own, where effects wait for delivery."""

    def __init__(
        self,
        app: App,
        mapping: str | os.PathLike[str],
        *,
        outbox: str | os.PathLike[str],
        recorder: Recorder | None = None,
    ) -> None:
        document = read_section(mapping)
        self._app = app
        self._routes = routes.read_routes(document)
        self._outbox = RequestOutbox(Path(outbox))
        self._relay = Relay(self._outbox, document.require("component", str), recorder)
        self._is_started = False
        # A bad set-up shows now, and nothing stays open across a server's fork.
        try:
            self._relay.prepare()
        finally:
            self._relay.close()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if not self._is_started:
            _logging_errors(self._start)
        if scope["type"] == "lifespan":
            await self._app(scope, receive, self._closing_at_shutdown(send))
        elif scope["type"] == "http" and (exchange := self._exchange(scope)):
            await exchange.watch(self._app, receive, send)
        else:
            await self._app(scope, receive, send)

    def close(self) -> None:
        """Delivers what is left. The application's shutdown does this, if it has a lifespan."""
        self._is_started = False
        self._relay.stop()

    def _start(self) -> None:
        self._relay.start()
        self._is_started = True

    def _closing_at_shutdown(self, send: Send) -> Send:
        async def send_on(message: Message) -> None:
            if message["type"].startswith("lifespan.shutdown"):
                _logging_errors(self.close)
            await send(message)

        return send_on

    def _exchange(self, scope: Message) -> "_Exchange | None":
        headers = header_fields(scope["headers"])
        sent = headers.get(HTTP_HEADER.lower())
        token = str(sent)[: MAX_TOKEN_LENGTH + 1] if sent else None
        found = routes.matches(
            self._routes, scope["method"], scope["path"], scope.get("root_path", "")
        )
        may_write = token is not None and scope["method"] not in routes.SAFE_METHODS
        if may_write or any(route.case.reports(token) for route, _ in found):
            return _Exchange(self._outbox, scope, headers, token, found)
        return None


class _Exchange:
    def __init__(
        self,
        outbox: RequestOutbox,
        scope: Message,
        headers: Fields,
        token: str | None,
        found: list[routes.Match],
    ) -> None:
        self._outbox = outbox
        self._scope = scope
        self._method = scope["method"]
        self._headers = headers
        self._found = found
        self._seen = Effect(new_id(), datetime.now(UTC), token)
        self._body = Body("body", any(route.reads("body") for route, _ in found))
        self._response = Body("response", any(route.reads("response") for route, _ in found))
        self._status: int | None = None
        self._response_headers: Fields = {}
        self._is_finished = False

    async def watch(self, app: App, receive: Receive, send: Send) -> None:
        async def receive_on() -> Message:
            message = await receive()
            if message["type"] == "http.request":
                self._body.add(message.get("body", b""), message.get("more_body", False))
            return message

        async def send_on(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._status = message["status"]
                message["headers"] = list(message.get("headers", ()))
                self._response_headers = header_fields(message["headers"])
            elif message["type"] == "http.response.body":
                self._response.add(message.get("body", b""), message.get("more_body", False))
                if not message.get("more_body"):
                    self._finish()  # before the client hears of it
            await send(message)

        if self._method not in routes.SAFE_METHODS:
            _logging_errors(lambda: self._outbox.begin(self._seen))
        try:
            await app(self._scope, receive_on, send_on)
        except Exception:
            self._status = self._status or 500
            raise
        finally:
            self._finish()

    def _finish(self) -> None:
        if self._is_finished:
            return
        self._is_finished = True
        try:
            self._outbox.finish(self._seen, self._effects())
        except SourceError as error:
            logger.error("%s", error)
        except MAPPING_ERRORS as error:
            event_id = self._seen.event_id
            logger.error(
                "cannot map a request, reported as event %s: %s", event_id, cause_of(error)
            )
            _logging_errors(lambda: self._outbox.finish(self._seen, [self._seen]))

    def _effects(self) -> list[Effect]:
        is_safe = self._method in routes.SAFE_METHODS
        if self._status is None:
            if is_safe:
                return []
            raise UnmappableError("it was abandoned without an answer, and may have written")
        values = {
            "query": form_fields(self._scope.get("query_string", b"")),
            "header": self._headers,
            "body": self._body.value(self._headers),
            "state": self._scope.get("state", {}),
            "status": self._status,
            "response": self._response.value(self._response_headers),
            "response_header": self._response_headers,
        }
        effects = routes.effects_of(self._found, self._seen, values)
        may_have_written = not is_safe and routes.may_have_written(self._status)
        if effects is None and self._seen.token and may_have_written:
            advice = 'add one, with kind = "ignore" if it never writes'
            raise UnmappableError(f"no route applies to it and its status {self._status}; {advice}")
        return effects or []


def _logging_errors(work: Callable[[], None]) -> None:
    """A full disk or an absent collector must not take the service down."""
    try:
        work()
    except EvidenceError as error:
        logger.error("%s", error)
