"""One HTTP request of a host's, passed to the server, and its response on the way back."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing
from typing import Any

import httpx

from otel_evidence.contract import names
from otel_evidence.proxy import events, headers, messages
from otel_evidence.proxy.messages import packed
from otel_evidence.proxy.session import CANCELLED_SECONDS, Flight, Session

Send = Callable[[Mapping[str, Any]], Awaitable[None]]

# A host may fetch the reply later, from a stream that has given it the id of an event.
_RESUMABLE_SECONDS = 300.0
_OF_ONE_HOP = (
    *("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect"),
    *("proxy-authorization", "proxy-authenticate", "host", "content-length"),
)
_OWN_STREAM = [(b"content-type", events.CONTENT_TYPE.encode()), (b"cache-control", b"no-cache")]


class Exchange:
    """The response is the server's own, unless the proxy has to speak first.

    It is then a stream of events, which holds the server's messages too.
    """

    def __init__(
        self, session: Session, client: httpx.AsyncClient, request: httpx.Request, send: Send
    ) -> None:
        self.token: str | None = request.headers.get(names.HTTP_HEADER)
        # Hears the server's status and headers before the host does.
        self.on_response: Callable[[httpx.Response], None] = lambda response: None
        self._session, self._client, self._request, self._send = session, client, request, send
        self._flights: list[Flight] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._has_begun = self._is_resumable = False

    async def run(self) -> None:
        body = self._request.content
        try:
            if body and self._request.headers.get("content-encoding", "identity") != "identity":
                self._session.pass_unread(body, self, may_hold_a_call=True)
            else:
                self._flights = await self._session.from_host(body, self)
            while busy := self._tasks | {f.task for f in self._flights if _is_held(f)}:
                # A call that is held up may yet be sent, which starts another task.
                await asyncio.wait(busy, timeout=None if busy == self._tasks else 0.05)
            await self._begin(202, [])
            await self._send({"type": "http.response.body"})
        finally:
            for task in self._tasks:
                task.cancel()
            for flight in self._flights:
                flight.abandon(_RESUMABLE_SECONDS if self._is_resumable else CANCELLED_SECONDS)

    def to_server(self, raw: bytes, is_whole: bool) -> None:
        self._start(self._forward(raw, is_whole))

    def to_host(self, raw: bytes) -> None:
        self._start(self._say(raw))

    def _start(self, work: Awaitable[None]) -> None:
        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._tasks.discard)

    async def _forward(self, raw: bytes, is_whole: bool) -> None:
        request = self._client.build_request(
            self._request.method, self._request.url, headers=self._headers_for(raw), content=raw
        )
        is_mirrored = False
        try:
            async with aclosing(await self._client.send(request, stream=True)) as response:
                self.on_response(response)
                if is_mirrored := is_whole and not self._has_begun:
                    await self._begin(response.status_code, self._headers_of(response))
                await self._pass_body(raw, response, is_mirrored)
        except httpx.HTTPError as error:
            if is_whole and not self._has_begun:
                await self._begin(502, [(b"content-type", b"text/plain")])
                await self._write(_failed(error).encode())
            elif not is_mirrored:
                await self._fail(raw, _failed(error))

    async def _pass_body(self, raw: bytes, response: httpx.Response, is_mirrored: bool) -> None:
        if events.CONTENT_TYPE in response.headers.get("content-type", ""):
            async for event in events.events_in(response.aiter_bytes()):
                self._is_resumable |= bool(event.id) and headers.SESSION in self._request.headers
                data = await self._session.from_server(sent := event.data)
                await self._write(event.raw if data is sent else event.with_data(data))
        elif is_mirrored:
            await self._write(await self._session.from_server(await response.aread()))
        elif not response.is_success:
            await self._fail(raw, f"the server answered {response.status_code}")
        elif body := await response.aread():
            await self._say(await self._session.from_server(body))

    async def _fail(self, raw: bytes, cause: str) -> None:
        for message in packet.messages if (packet := messages.read(raw)) else ():
            if message.is_request:
                failure = messages.failure(message.body["id"], messages.INTERNAL_ERROR, cause)
                await self._say(await self._session.from_server(packed([failure])))

    async def _say(self, message: bytes) -> None:
        await self._begin(200, _OWN_STREAM)
        await self._write(events.event_of(message))

    async def _begin(self, status: int, given: list[tuple[bytes, bytes]]) -> None:
        if not self._has_begun:
            self._has_begun = True
            await self._send({"type": "http.response.start", "status": status, "headers": given})

    async def _write(self, data: bytes) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": True})

    def _headers_for(self, raw: bytes) -> httpx.Headers:
        given = _without(self._request.headers, "accept-encoding")
        repeats_arguments = any(name.startswith(headers.PARAMETER) for name in given)
        if repeats_arguments and self._session.calls.decider.point and (sent := messages.read(raw)):
            # A decision point may have modified them.
            for message in sent.messages:
                given.update(headers.parameters(message, self._session.calls.schemas))
        return given

    def _headers_of(self, response: httpx.Response) -> list[tuple[bytes, bytes]]:
        given = _without(response.headers, "content-encoding")
        # A redirect within the server must not take the host around the proxy.
        if response.has_redirect_location:
            target = response.url.join(given["location"])
            if (target.scheme, target.netloc) == (response.url.scheme, response.url.netloc):
                given["location"] = target.raw_path.decode()
        return given.raw


def _is_held(flight: Flight) -> bool:
    return not (flight.is_sent or flight.task.done())


def _without(given: httpx.Headers, name: str) -> httpx.Headers:
    dropped = (*_OF_ONE_HOP, name)
    return httpx.Headers([pair for pair in given.raw if pair[0].lower().decode() not in dropped])


def _failed(error: httpx.HTTPError) -> str:
    return f"the connection to the server failed ({type(error).__name__})"
