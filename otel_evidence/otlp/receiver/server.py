"""Starts and stops the receiver's two ports."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Self

from otel_evidence.contract.errors import ConfigError
from otel_evidence.contract.span import Span
from otel_evidence.otlp.limits import MAX_RECORD_BYTES
from otel_evidence.otlp.receiver.http_app import Page
from otel_evidence.otlp.receiver.http_server import HttpServer
from otel_evidence.otlp.receiver.intake import Intake, Tls

if TYPE_CHECKING:
    from otel_evidence.otlp.receiver.grpc_server import GrpcServer

_LOOPBACK_OF_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Receiver:
    """Calls `on_spans` once for each request that holds spans, from several threads.

    Port 0 takes a free port, and None turns that protocol off. `pages` answer GET on the HTTP
    port, and need no token. `on_refused` hears why spans are lost, before their sender does.
    """

    def __init__(
        self,
        on_spans: Callable[[list[Span]], object],
        *,
        host: str = "127.0.0.1",
        http_port: int | None = 0,
        grpc_port: int | None = 0,
        tls: Tls | None = None,
        token: str | None = None,
        max_request_bytes: int = MAX_RECORD_BYTES,
        pages: Mapping[str, Page] | None = None,
        on_refused: Callable[[str], object] | None = None,
    ) -> None:
        self._intake = Intake(on_spans, on_refused, token, max_request_bytes)
        self._host = host.strip("[]")
        self._local_host = _LOOPBACK_OF_WILDCARD.get(self._host, self._host)
        self._http_port = http_port
        self._grpc_port = grpc_port
        self._tls = tls
        self._pages = pages or {}
        self._http: HttpServer | None = None
        self._grpc: GrpcServer | None = None

    @property
    def http_url(self) -> str:
        return self._url(self._http_port)

    @property
    def grpc_url(self) -> str:
        return self._url(self._grpc_port)

    @property
    def damage(self) -> list[str]:
        """Why spans were lost, or may have been. A push-back by the callback is not among them."""
        return self._intake.damage

    @property
    def refused(self) -> int:
        return self._intake.refused

    def start(self) -> Self:
        context = self._tls.context() if self._tls else None
        port = None
        try:
            if (port := self._grpc_port) is not None:
                from otel_evidence.otlp.receiver.grpc_server import GrpcServer

                self._grpc = GrpcServer(_address(self._host, port), self._intake, self._tls)
                self._grpc_port = self._grpc.port
            if (port := self._http_port) is not None:
                relay = (self._local_host, self._grpc.port) if self._grpc else None
                self._http = HttpServer(
                    (self._host, port), self._intake, self._pages, context, relay
                )
                self._http_port = self._http.port
        except (OSError, OverflowError) as error:
            self.stop()
            cause = getattr(error, "strerror", error)
            raise ConfigError(f"cannot listen on {_address(self._host, port)}: {cause}") from None
        return self

    def stop(self, seconds: float = 10) -> None:
        """Gives the requests that are under way this long to finish."""
        http, grpc, self._http, self._grpc = self._http, self._grpc, None, None
        if http:
            http.stop_listening()
        if grpc:
            grpc.stop(seconds)
        self._intake.close(seconds)
        if http:
            http.hang_up()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _url(self, port: int | None) -> str:
        if not port:
            raise RuntimeError("the receiver does not listen on that protocol")
        return f"{'https' if self._tls else 'http'}://{_address(self._local_host, port)}"


def _address(host: str, port: int | None) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
