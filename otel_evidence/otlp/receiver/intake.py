"""What HTTP and gRPC share: who may send, how much is held at once, and what was refused."""

import contextlib
import hmac
import logging
import ssl
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_evidence.contract.errors import ConfigError, EvidenceError
from otel_evidence.contract.span import Span
from otel_evidence.otlp.bad_records import summarise

# As many requests of the largest size as may be in memory together.
_LARGEST_AT_ONCE = 4
_MAX_DAMAGE = 100

# Counts bytes against the room that all requests share, and gives them back.
Hold = Callable[[bytes], bytes]

_log = logging.getLogger("otel_evidence.receiver")


class RetryLaterError(EvidenceError):
    """Raised by the callback to have the sender keep the request, and send it again."""

    def __init__(self, seconds: float = 1, overloaded: bool = True) -> None:
        super().__init__(
            "the receiver is overloaded" if overloaded else "the receiver is not ready"
        )
        self.seconds = seconds
        self.overloaded = overloaded


class Tls(NamedTuple):
    """PEM files. With `client_ca`, a sender must show a certificate that it signed."""

    cert: Path
    key: Path
    client_ca: Path | None = None

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        files = f"{self.cert} and {self.key}"
        try:
            context.load_cert_chain(self.cert, self.key, password=b"")
            if self.client_ca:
                files = str(self.client_ca)
                context.load_verify_locations(self.client_ca)
                context.verify_mode = ssl.CERT_REQUIRED
        except OSError as error:
            raise ConfigError(f"{files}: cannot be used for TLS: {error.strerror}") from None
        return context


class Intake:
    def __init__(
        self,
        on_spans: Callable[[list[Span]], object],
        on_refused: Callable[[str], object] | None,
        token: str | None,
        max_bytes: int,
    ) -> None:
        if token is not None and not token.strip():
            raise ConfigError("the receiver's token is empty")
        self.max_bytes = max_bytes
        self.damage: list[str] = []
        self.refused = 0
        self._on_spans = on_spans
        self._on_refused = on_refused
        self._token = token and token.strip().encode()
        self._changed = threading.Condition()
        self._under_way = 0
        self._held = 0
        self._closed = False

    def admits(self, authorization: str) -> bool:
        if not self._token:
            return True
        scheme, _, token = authorization.partition(" ")
        matches = hmac.compare_digest(token.strip().encode(errors="replace"), self._token)
        return matches and scheme.lower() == "bearer"

    @contextlib.contextmanager
    def request(self) -> Iterator[Hold]:
        """Lasts as long as one request."""
        mine = 0

        def hold(chunk: bytes) -> bytes:
            nonlocal mine
            with self._changed:
                if (
                    self._held + len(chunk) > _LARGEST_AT_ONCE * self.max_bytes
                    and self._held > mine
                ):
                    self._doubt("it was overloaded")
                    raise RetryLaterError
                self._held += len(chunk)
                mine += len(chunk)
            return chunk

        with self._changed:
            self._under_way += 1
        try:
            yield hold
        finally:
            with self._changed:
                self._under_way -= 1
                self._held -= mine
                self._changed.notify_all()

    def deliver(self, spans: list[Span], faults: list[str]) -> ExportTraceServiceResponse:
        """Hands the spans over. Those that could not be read make the success a partial one."""
        if self._closed:
            raise RetryLaterError(overloaded=False)
        try:
            if spans:
                self._on_spans(spans)
        except RetryLaterError:
            raise
        except Exception as error:
            # The exception's text may quote a span.
            _log.error("spans were not taken: the callback raised %s", type(error).__name__)
            self._doubt(f"taking them raised {type(error).__name__}")
            raise RetryLaterError(overloaded=False) from None
        response = ExportTraceServiceResponse()
        if faults:
            response.partial_success.rejected_spans = len(faults)
            response.partial_success.error_message = summarise(faults)
            self.refuse(summarise(faults))
        return response

    def refuse(self, cause: str) -> None:
        """Notes a request, or a part of one, that its sender will not try again."""
        with self._changed:
            self.refused += 1
            self._note(f"are lost: {cause}")
            if self._on_refused:
                self._on_refused(cause)

    def note_broken_connection(self) -> None:
        """`on_refused` is not told, since a sender that is still alive tries again."""
        with self._changed:
            self.refused += 1
            self._doubt("the connection broke in the middle of a request")

    def close(self, seconds: float) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: not self._under_way, seconds):
                self._doubt("a request was still under way when it stopped")
            self._closed = True

    def _doubt(self, cause: str) -> None:
        """Notes a request that was not taken. Nothing tells whether its sender tries again."""
        self._note(f"may be lost: {cause}")

    def _note(self, fate: str) -> None:
        message = f"spans that were sent to the receiver {fate}"
        with self._changed:
            if message not in self.damage and len(self.damage) < _MAX_DAMAGE:
                self.damage.append(message)
