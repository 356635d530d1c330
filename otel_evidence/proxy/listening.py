"""Stands in over HTTP for a server that speaks streamable HTTP. Paths and headers stay as sent."""

import asyncio
import signal
import socket
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakSet

import httpx
import uvicorn

from otel_evidence.contract.errors import ConfigError
from otel_evidence.otlp.loopback import is_loopback
from otel_evidence.proxy import headers
from otel_evidence.proxy.calls import Calls
from otel_evidence.proxy.exchange import Exchange, Send
from otel_evidence.proxy.session import Session
from otel_evidence.proxy.upstream import new_client
from otel_evidence.record.values import logger

Receive = Callable[[], Awaitable[Mapping[str, Any]]]

# A session that is forgotten still works, but its user can no longer be asked.
_MAX_SESSIONS = 10_000
_SHUTDOWN_SECONDS = 2


class _App:
    def __init__(self, calls: Calls, url: str, given: Mapping[str, str], is_local: bool) -> None:
        self.client = new_client(given)
        self.sessions: WeakSet[Session] = WeakSet()
        self._calls, self._url, self._is_local = calls, httpx.URL(url), is_local
        self._named: OrderedDict[str, Session] = OrderedDict()

    async def __call__(self, scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
        given = httpx.Headers(scope["headers"])
        # The server no longer sees the name that a web page may have pointed at this machine.
        if self._is_local and not is_loopback(urlsplit(f"//{given.get('host', '')}").hostname):
            await send({"type": "http.response.start", "status": 421})
            await send({"type": "http.response.body", "body": b"this proxy serves localhost only"})
            return
        if (body := await _body(receive)) is None:
            return
        query = scope["query_string"] or self._url.query
        url = self._url.copy_with(raw_path=scope["raw_path"] + (b"?" + query if query else b""))
        request = httpx.Request(scope["method"], url, headers=given, content=body)
        session = self._session(given.get(headers.SESSION))
        exchange = Exchange(session, self.client, request, send)
        exchange.on_response = lambda reply: self._remember(
            reply.headers.get(headers.SESSION), session
        )
        work, hung_up = asyncio.create_task(exchange.run()), asyncio.ensure_future(receive())
        try:
            await asyncio.wait([work, hung_up], return_when=asyncio.FIRST_COMPLETED)
        finally:
            work.cancel()
            hung_up.cancel()
        with suppress(asyncio.CancelledError):
            await work

    def _session(self, name: str | None) -> Session:
        session = self._named.get(name or "") or Session(self._calls)
        self.sessions.add(session)
        self._remember(name, session)
        return session

    def _remember(self, name: str | None, session: Session) -> None:
        if name:
            self._named[name] = session
            self._named.move_to_end(name)
            if len(self._named) > _MAX_SESSIONS:
                self._named.popitem(last=False)


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn's own would raise the signal again, before the last calls are recorded."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self.handle_exit, number, None)
        yield


async def serve(calls: Calls, url: str, given: Mapping[str, str], address: str) -> int:
    host, _, port = address.rpartition(":")
    host = host.strip("[]") or "127.0.0.1"
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, int(port)), family=family)
    except (ValueError, OverflowError):
        raise ConfigError("--listen takes PORT or HOST:PORT") from None
    except OSError as error:
        raise ConfigError(f"cannot listen on {address}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    app = _App(calls, url, given, is_loopback(host))
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    own = httpx.URL(
        scheme="http", host=host, port=listener.getsockname()[1], path=httpx.URL(url).path
    )
    logger.info("listening on %s", own)
    async with app.client:
        await _Server(config).serve([listener])
        for session in list(app.sessions):
            await session.close()
    return 0


async def _body(receive: Receive) -> bytes | None:
    """None if the host hung up before it had sent all."""
    parts = []
    while (message := await receive())["type"] == "http.request":
        parts.append(message.get("body", b""))
        if not message.get("more_body"):
            return b"".join(parts)
    return None
