"""The HTTP port. It passes a gRPC connection on, so that one endpoint serves every exporter."""

import asyncio
import contextlib
import functools
import logging
import socket
import ssl
import threading
from collections.abc import Mapping
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from otel_evidence.otlp.receiver.http_app import IDLE_SECONDS, Page, answer
from otel_evidence.otlp.receiver.intake import Intake

_MAX_CONNECTIONS = 1000
_MAX_HEAD_BYTES = 1024 * 1024
_HTTP2_PREFACE = b"PRI "

_log = logging.getLogger("otel_evidence.receiver")


class HttpServer:
    def __init__(
        self,
        address: tuple[str, int],
        intake: Intake,
        pages: Mapping[str, Page],
        tls: ssl.SSLContext | None,
        grpc_address: tuple[str, int] | None,
    ) -> None:
        family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        listener = socket.create_server(address, family=family, dualstack_ipv6=address[0] == "::")
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port: int = listener.getsockname()[1]
        protocol: Any = functools.partial(_Connection, None if tls else grpc_address)
        config = uvicorn.Config(
            functools.partial(answer, intake, pages),
            http=protocol,
            ws="none",
            lifespan="off",
            interface="asgi3",
            workers=1,
            log_config=None,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=IDLE_SECONDS,
            limit_concurrency=_MAX_CONNECTIONS,
        )
        config.load()
        config.ssl = tls
        self._server = uvicorn.Server(config)
        serving = self._server.serve([listener])
        self._thread = threading.Thread(
            target=asyncio.run, args=(serving,), name="otlp-http", daemon=True
        )
        self._thread.start()

    def stop_listening(self) -> None:
        self._server.should_exit = True

    def hang_up(self) -> None:
        self._server.force_exit = True
        self._thread.join(1)


class _Connection(HttpToolsProtocol):
    def __init__(self, grpc_address: tuple[str, int] | None, **arguments: Any) -> None:
        super().__init__(**arguments)
        # A line for each request would flood the log of a test that runs a uvicorn of its own.
        self.logger, self.access_log = _log, False
        self._grpc_address = grpc_address
        # The parser would keep headers of any size. This is None during a body.
        self._head_bytes: int | None = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._silence = self.loop.call_later(IDLE_SECONDS, transport.close)

    def on_headers_complete(self) -> None:
        self._silence.cancel()
        self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        if (self._head_bytes or 0) > _MAX_HEAD_BYTES:
            self.transport.close()
        elif self.cycle is not None or not data.startswith(_HTTP2_PREFACE):
            super().data_received(data)
        elif self._grpc_address:
            self._silence.cancel()
            self.connections.discard(self)
            self.transport.pause_reading()
            self._relaying = self.loop.create_task(_relay(self.transport, data, self._grpc_address))
        else:
            _log.warning("a sender speaks gRPC to a port that takes only OTLP/HTTP")
            self.transport.close()


async def _relay(sender: asyncio.Transport, first: bytes, address: tuple[str, int]) -> None:
    loop = asyncio.get_running_loop()
    with contextlib.closing(sender), contextlib.suppress(OSError):
        server, answers = await loop.create_connection(lambda: _Pipe(sender), *address)
        with contextlib.closing(server):
            server.write(first)
            sender.set_protocol(_Pipe(server))
            sender.resume_reading()
            await answers.ended.wait()


class _Pipe(asyncio.Protocol):
    """Writes what one connection receives to another, and no faster than that takes it."""

    def __init__(self, other: asyncio.Transport) -> None:
        self._other = other
        self.ended = asyncio.Event()

    def data_received(self, data: bytes) -> None:
        self._other.write(data)

    def pause_writing(self) -> None:
        self._other.pause_reading()

    def resume_writing(self) -> None:
        self._other.resume_reading()

    def connection_lost(self, error: Exception | None) -> None:
        self._other.close()
        self.ended.set()
