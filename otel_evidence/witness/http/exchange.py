"""One request and its response, and the effects that they amount to."""

from collections.abc import MutableMapping
from datetime import UTC, datetime
from typing import Any

from otel_evidence.contract.ids import new_id
from otel_evidence.contract.names import HTTP_HEADER
from otel_evidence.contract.token import MAX_TOKEN_LENGTH
from otel_evidence.record.values import logger
from otel_evidence.witness.effects import Effect, UnmappableError, Values, cause_of
from otel_evidence.witness.http import routes
from otel_evidence.witness.http.messages import Body, Fields, form_fields, header_fields
from otel_evidence.witness.http.outbox import dumped

Message = MutableMapping[str, Any]


class Exchange:
    def __init__(self, all_routes: list[routes.Route], scope: Message) -> None:
        self._scope = scope
        self._headers = header_fields(scope["headers"])
        sent = self._headers.get(HTTP_HEADER.lower())
        token = str(sent)[: MAX_TOKEN_LENGTH + 1] if sent else None
        self.seen = Effect(new_id(), datetime.now(UTC), token)
        self._found = found = routes.matches(
            all_routes, scope["method"], scope["path"], scope.get("root_path", "")
        )
        # Such a request is reported even if it fits no route.
        self._is_suspect = token is not None and scope["method"] not in routes.SAFE_METHODS
        cases = [route.case for route, _ in found if route.case.reports(token)]
        self.matters = self._is_suspect or bool(cases)
        self.may_write = self._is_suspect or any(case.may_write for case in cases)
        self._body = Body("body", any(route.reads("body") for route, _ in found))
        self._response = Body("response", any(route.reads("response") for route, _ in found))
        self._status: int | None = None
        self._response_headers: Fields = {}

    def take(self, message: Message) -> None:
        """Notes a message that passes either way."""
        if message["type"] == "http.response.start":
            self._status = message["status"]
            message["headers"] = list(message.get("headers", ()))
            self._response_headers = header_fields(message["headers"])
        elif message["type"] in ("http.request", "http.response.body"):
            body = self._body if message["type"] == "http.request" else self._response
            body.add(message.get("body", b""), message.get("more_body", False))

    def entry(self) -> str:
        """What to report if this is all that is ever known, as text for the outbox."""
        try:
            return dumped(self._effects())
        except Exception as error:  # No request may fail for the witness's sake.
            event_id, cause = self.seen.event_id, cause_of(error)
            logger.error("cannot map a request, reported as event %s: %s", event_id, cause)
            return dumped([self.seen])

    def _effects(self) -> list[Effect]:
        status, values = self._status, self._values()
        if status and (effects := routes.effects_of(self._found, self.seen, values)) is not None:
            return effects
        if status is None or status >= 500:
            unknown = routes.unknown_effects(self._found, self.seen, values)
            return [self.seen] * self._is_suspect if unknown is None else unknown
        if self._is_suspect and routes.may_have_written(status):
            advice = 'add one, with kind = "ignore" if it never writes'
            raise UnmappableError(f"no route applies to it and its status {status}; {advice}")
        return []

    def _values(self) -> Values:
        return {
            "query": form_fields(self._scope.get("query_string", b"")),
            "header": self._headers,
            "body": self._body.value(self._headers),
            "state": self._scope.get("state", {}),
            "status": self._status,
            "response": self._response.value(self._response_headers),
            "response_header": self._response_headers,
        }
