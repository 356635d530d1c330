"""The HTTP port. It passes a gRPC connection on, so that one endpoint serves every exporter."""

import contextlib
import functools
import logging
import selectors
import socket
import socketserver
import ssl
import sys
import threading
from collections.abc import Mapping
from typing import Any

from otel_evidence.otlp.receiver.http_handler import Handler, Page
from otel_evidence.otlp.receiver.intake import Intake

_MAX_CONNECTIONS = 1000
_HTTP2_PREFACE = b"PRI "

_log = logging.getLogger("otel_evidence.receiver")


class HttpServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    # On Windows this option would let two servers share a port.
    allow_reuse_address = sys.platform != "win32"
    request_queue_size = 256

    def __init__(
        self,
        address: tuple[str, int],
        intake: Intake,
        pages: Mapping[str, Page],
        tls: ssl.SSLContext | None,
        grpc_address: tuple[str, int] | None,
    ) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        super().__init__(address, functools.partial(Handler, intake, pages))
        self.port: int = self.server_address[1]
        self._tls = tls
        self._grpc_address = grpc_address
        self._has_seen_grpc = False
        self._connections: set[socket.socket] = set()
        threading.Thread(
            target=self.serve_forever, args=(0.05,), name="otlp-http", daemon=True
        ).start()

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, address = self.socket.accept()
        connection.settimeout(Handler.timeout)
        if self._tls:
            # The handshake waits for the connection's own thread.
            connection = self._tls.wrap_socket(
                connection, server_side=True, do_handshake_on_connect=False
            )
        self._connections.add(connection)
        return connection, address

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return len(self._connections) <= _MAX_CONNECTIONS

    def finish_request(self, request: Any, client_address: Any) -> None:
        if self._tls or not _opens_http2(request):
            super().finish_request(request, client_address)
        elif self._grpc_address:
            with socket.create_connection(self._grpc_address) as grpc_connection:
                _relay(request, grpc_connection)
        elif not self._has_seen_grpc:
            self._has_seen_grpc = True
            _log.warning("a sender speaks gRPC to port %d, which takes only OTLP/HTTP", self.port)

    def close_request(self, request: Any) -> None:
        self._connections.discard(request)
        request.close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        error = sys.exception()
        if not isinstance(error, OSError):  # A sender may hang up whenever it likes.
            _log.error("a request failed with %s", type(error).__name__)

    def stop_listening(self) -> None:
        self.shutdown()
        self.server_close()

    def hang_up(self) -> None:
        for connection in list(self._connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


def _opens_http2(connection: socket.socket) -> bool:
    return connection.recv(len(_HTTP2_PREFACE), socket.MSG_PEEK) == _HTTP2_PREFACE


def _relay(one: socket.socket, other: socket.socket) -> None:
    with selectors.DefaultSelector() as selector:
        for source, destination in ((one, other), (other, one)):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            selector.register(source, selectors.EVENT_READ, (source, destination))
        while True:
            for key, _ in selector.select():
                source, destination = key.data
                if not (data := source.recv(256 * 1024)):
                    return
                destination.sendall(data)
