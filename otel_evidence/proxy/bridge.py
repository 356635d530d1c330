"""Stands in on standard input and output for a server that speaks streamable HTTP."""

import asyncio
import signal
from collections.abc import Coroutine, Mapping, Sequence
from contextlib import suppress

import httpx

from otel_evidence.proxy import events, headers, messages
from otel_evidence.proxy.calls import Calls
from otel_evidence.proxy.messages import Message, key_of, object_at, packed
from otel_evidence.proxy.pipes import Reader, Writer
from otel_evidence.proxy.session import Session
from otel_evidence.proxy.upstream import new_client
from otel_evidence.record.values import logger

_RECONNECT_SECONDS = 1.0
_RECONNECTS = 3
# How long replies are awaited once the host has closed its end.
_LAST_REPLIES_SECONDS = 1.5


class _Bridge:
    token: str | None = None

    def __init__(self, session: Session, client: httpx.AsyncClient, url: str, host: Writer) -> None:
        self._session, self._client, self._url, self._host = session, client, url, host
        # The session's id and its protocol, before 2026-07-28.
        self._agreed: dict[str, str] = {}
        # The requests that have no reply yet, by their keys.
        self._unanswered: dict[str, tuple[Message, asyncio.Task[None]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        # The latest message that the server must have taken before it gets the next.
        self._barrier: asyncio.Task[None] | None = None
        self._listening: asyncio.Task[None] | None = None

    def to_host(self, raw: bytes) -> None:
        # JSON has line breaks only between its values.
        self._host.write_line(raw.replace(b"\r", b"").replace(b"\n", b""))

    def to_server(self, raw: bytes, is_whole: bool) -> None:
        sent = packet.messages if (packet := messages.read(raw)) else []
        if not raw.strip() or (len(sent) == 1 and self._cancels(sent[0])):
            return
        task = self._start(self._post(raw, sent, self._barrier))
        requests = [message for message in sent if message.is_request]
        self._unanswered |= {request.key: (request, task) for request in requests}
        if not requests or requests[0].method == "initialize":
            self._barrier = task

    async def close(self) -> None:
        if posts := self._tasks - {self._listening}:
            await asyncio.wait(posts, timeout=_LAST_REPLIES_SECONDS)
        for task in self._tasks:
            task.cancel()
        if headers.SESSION in self._agreed:
            with suppress(httpx.HTTPError):
                await self._client.delete(self._url, headers=self._agreed, timeout=1)

    def _start(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def _cancels(self, message: Message) -> bool:
        """From 2026-07-28 on, a request over HTTP is cancelled by hanging up, and by no message."""
        if message.method != "notifications/cancelled":
            return False
        request, task = self._unanswered.pop(key_of(message.params.get("requestId")), (None, None))
        if request and task and request.has_rounds:
            task.cancel()
        return not self._agreed

    async def _post(
        self, raw: bytes, sent: list[Message], after: asyncio.Task[None] | None
    ) -> None:
        if after and not after.done():
            await asyncio.wait([after])
        given = self._agreed | {"content-type": "application/json"}
        if len(sent) == 1 and sent[0].has_rounds:
            given |= headers.routing(sent[0])
            given |= headers.parameters(sent[0], self._session.calls.schemas)
        cause, last_id = await self._fetch("POST", given, raw)
        keys = [message.key for message in sent if message.is_request]
        failures = 0
        while last_id and failures < _RECONNECTS and self._unanswered.keys() & keys:
            await asyncio.sleep(_RECONNECT_SECONDS)
            cause, later_id = await self._resume(last_id, keys)
            failures, last_id = 0 if later_id else failures + 1, later_id or last_id
        for key in keys:
            if key in self._unanswered:
                request_id = self._unanswered[key][0].body["id"]
                cause = cause or "the server sent no reply"
                failure = messages.failure(request_id, messages.INTERNAL_ERROR, cause)
                await self._deliver(packed([failure]))
        if any(message.method == "notifications/initialized" for message in sent):
            self._listening = self._start(self._listen())

    async def _listen(self) -> None:
        """Takes what the server says outside any request, if it offers a stream for that."""
        last_id, failures = None, 0
        while failures < _RECONNECTS:
            cause, later_id = await self._resume(last_id, [])
            failures, last_id = failures + 1 if cause else 0, later_id or last_id
            await asyncio.sleep(_RECONNECT_SECONDS)

    async def _resume(self, last_id: str | None, awaited: list[str]) -> tuple[str, str | None]:
        resuming = {"last-event-id": last_id} if last_id else {}
        return await self._fetch("GET", self._agreed | resuming, None, awaited)

    async def _fetch(
        self, method: str, given: Mapping[str, str], body: bytes | None, awaited: Sequence[str] = ()
    ) -> tuple[str, str | None]:
        """Returns what went wrong, if anything, and the id of the last event."""
        last_id = None
        try:
            async with self._client.stream(method, self._url, headers=given, content=body) as reply:
                if reply.is_success and headers.SESSION in reply.headers:
                    self._agreed[headers.SESSION] = reply.headers[headers.SESSION]
                if events.CONTENT_TYPE in reply.headers.get("content-type", ""):
                    async for event in events.events_in(reply.aiter_bytes()):
                        last_id = event.id.decode(errors="replace") if event.id else last_id
                        await self._deliver(event.data)
                        if awaited and not self._unanswered.keys() & awaited:
                            break
                elif body:
                    await self._deliver(await reply.aread(), is_error=not reply.is_success)
                cause = "" if reply.is_success else f"the server answered {reply.status_code}"
        except httpx.HTTPError as error:
            cause = f"the connection to the server failed ({type(error).__name__})"
        if cause and body:
            logger.warning("%s", cause)
        return cause, last_id

    async def _deliver(self, raw: bytes, is_error: bool = False) -> None:
        """The body of an HTTP error is passed on only if it answers a request."""
        packet, is_answer = messages.read(raw), False
        for message in packet.messages if packet else ():
            if message.is_response and (found := self._unanswered.pop(message.key, None)):
                is_answer = True
                version = object_at(message.body, "result").get("protocolVersion")
                if found[0].method == "initialize" and version:
                    self._agreed[headers.PROTOCOL] = str(version)
        if raw.strip() and (is_answer or not is_error):
            self.to_host(await self._session.from_server(raw))
            await self._host.drain()


async def serve(calls: Calls, url: str, given: Mapping[str, str], host: tuple[int, int]) -> int:
    session, output, requests = Session(calls), Writer(host[1]), Reader(host[0])
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, requests.end_when_empty)
    async with new_client(
        {"accept": f"application/json, {events.CONTENT_TYPE}", **given}
    ) as client:
        bridge = _Bridge(session, client, url, output)
        async for line in requests.lines():
            await session.from_host(line, bridge)
        await session.host_has_left()
        await bridge.close()
        await session.close()
    await output.close()
    return 0
