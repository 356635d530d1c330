"""One host's conversation with the server, on any transport. Only tool calls are held up."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from otel_evidence.integrations._mcp.wire import Json
from otel_evidence.proxy import asking, messages
from otel_evidence.proxy.calls import Calls
from otel_evidence.proxy.messages import Message, compose, key_of, object_at, packed

# A server may finish a cancelled call. What it writes in this time is still that call's.
CANCELLED_SECONDS = 2.0


class Link(Protocol):
    """The two ends of the transport that a message came by."""

    token: str | None

    def to_server(self, raw: bytes, is_whole: bool) -> None:
        """`is_whole` is false for a part of a batch whose other calls are held up or refused."""

    def to_host(self, raw: bytes) -> None:
        """Takes the proxy's own messages."""


class Flight:
    """A tool call, from its arrival until the host may have its reply."""

    def __init__(
        self, session: "Session", link: Link, request: Message, send: Callable[[str], None]
    ):
        self.request, self.link, self.token = request, link, link.token
        capabilities = object_at(request.meta, messages.CAPABILITIES_KEY)
        offered = capabilities if request.has_rounds else session.capabilities
        self.can_ask = request.is_request and asking.can_ask(offered)
        self.is_sent = False
        self.reply: asyncio.Future[Message | None] = asyncio.Future()
        # What the host gets in place of the reply. Waiting for `task` takes one more turn.
        self.answer: asyncio.Future[str | None] = asyncio.Future()
        self.question: tuple[str, asyncio.Future[Json]] | None = None
        self._send = send
        self.task = asyncio.create_task(self._run(session.calls))

    def send(self, text: str) -> None:
        self.is_sent = True
        self._send(text)
        if not self.request.is_request:
            self.abandon(CANCELLED_SECONDS)

    async def ask(self, question: Json) -> Json:
        name, answer = self.question = asking.new_name(), asyncio.Future()
        self.link.to_host(packed([compose(id=name, **question)]))
        try:
            return await answer
        except asyncio.CancelledError:
            withdrawn = compose(method="notifications/cancelled", params={"requestId": name})
            self.link.to_host(packed([withdrawn]))
            raise

    def abandon(self, seconds: float) -> None:
        """A call that is not yet sent never will be. For one that is, a reply may still come."""
        if self.is_sent:
            asyncio.get_running_loop().call_later(seconds, self._give_up)
        else:
            self.task.cancel()

    def _give_up(self) -> None:
        if not self.reply.done():
            self.reply.set_result(None)

    async def _run(self, calls: Calls) -> None:
        answer = None
        try:
            answer = await calls.handle(self)
        finally:
            if not self.answer.done():
                self.answer.set_result(answer)
        if answer and not self.is_sent and self.request.is_request:
            self.link.to_host(packed([answer]))


class Session:
    def __init__(self, calls: Calls) -> None:
        self.calls = calls
        self.capabilities: Json = {}
        self._flights: dict[str, list[Flight]] = {}
        self._listings: set[str] = set()

    async def from_host(self, raw: bytes, link: Link) -> list[Flight]:
        """Returns once all that need not wait has been sent, so that messages keep their order."""
        if (packet := messages.read(raw)) is None:
            self.pass_unread(raw, link, messages.may_hold_a_call(raw))
            return []
        outbox = _Outbox(link, packet.is_batch)
        flights = []
        for place, message in enumerate(packet.messages):
            if message.method == "tools/call":
                flights.append(self._begin(message, link, outbox.sender(place)))
            elif self._note(message):
                outbox.sender(place)(message.text)
        if not flights and len(outbox.texts) == len(packet.messages):
            link.to_server(raw, True)
        else:
            outbox.expect(len(packet.messages))
            await asyncio.sleep(0)
            outbox.flush()
        return flights

    def pass_unread(self, raw: bytes, link: Link, may_hold_a_call: bool) -> None:
        if may_hold_a_call and self.calls.is_guarding:
            cause = "the request could not be read, so it was not sent"
            link.to_host(packed([messages.failure(None, messages.PARSE_ERROR, cause)]))
            return
        if may_hold_a_call:
            self.calls.report_loss("unreadable_request")
        link.to_server(raw, True)

    async def from_server(self, raw: bytes) -> bytes:
        """What the host gets, once the witness has looked at what each answered call did."""
        if not (self._flights or self._listings) or (packet := messages.read(raw)) is None:
            return raw
        texts = [await self._answer(message) or message.text for message in packet.messages]
        is_same = texts == [message.text for message in packet.messages]
        return raw if is_same else packed(texts, packet.is_batch)

    async def host_has_left(self) -> None:
        """Waits until each call has been sent or refused. Nobody is left to answer a question."""
        while waiting := [flight for flight in self._all() if not flight.is_sent]:
            for flight in waiting:
                if flight.question and not flight.question[1].done():
                    flight.question[1].set_result({})
            await asyncio.wait([flight.task for flight in waiting], timeout=0.05)

    async def close(self) -> None:
        """Ends the calls that the server has not answered."""
        for flight in (flights := self._all()):
            flight.abandon(0)
        if flights:
            await asyncio.wait([flight.task for flight in flights])

    def _all(self) -> list[Flight]:
        return [flight for flights in self._flights.values() for flight in flights]

    def _begin(self, request: Message, link: Link, send: Callable[[str], None]) -> Flight:
        flight, key = Flight(self, link, request, send), request.key
        self._flights.setdefault(key, []).append(flight)

        def forget(_: object) -> None:
            self._flights[key].remove(flight)
            if not self._flights[key]:
                del self._flights[key]

        flight.task.add_done_callback(forget)
        return flight

    def _note(self, message: Message) -> bool:
        """Whether the host's message is for the server."""
        if message.method == "initialize":
            self.capabilities = object_at(message.params, "capabilities")
        elif message.method == "tools/list":
            self._listings.add(message.key)
        elif message.method == "notifications/cancelled":
            for flight in self._flights.get(key_of(message.params.get("requestId")), ()):
                flight.abandon(CANCELLED_SECONDS)
        elif message.is_response and asking.is_ours(name := message.body.get("id")):
            for asked, answer in filter(None, (flight.question for flight in self._all())):
                if asked == name and not answer.done():
                    answer.set_result(object_at(message.body, "result"))
            return False
        elif "roots" in (result := object_at(message.body, "result")):
            self.calls.hear_roots(result)
        return True

    async def _answer(self, message: Message) -> str | None:
        if not message.is_response:
            return None
        if (key := message.key) in self._listings:
            self._listings.remove(key)
            self.calls.learn(object_at(message.body, "result"))
        for flight in self._flights.get(key, ()):
            if flight.is_sent and flight.request.is_request and not flight.reply.done():
                flight.reply.set_result(message)
                return await flight.answer
        return None


class _Outbox:
    """Keeps a batch together, but for those of its calls that have to wait."""

    def __init__(self, link: Link, is_batch: bool) -> None:
        self.texts: dict[int, str] = {}
        self._link, self._is_batch = link, is_batch
        self._expected = 0
        self._is_flushed = False

    def sender(self, place: int) -> Callable[[str], None]:
        def send(text: str) -> None:
            self.texts[place] = text
            if self._is_flushed or len(self.texts) == self._expected:
                self.flush()

        return send

    def expect(self, messages: int) -> None:
        self._expected = messages

    def flush(self) -> None:
        texts = [self.texts.pop(place) for place in sorted(self.texts)]
        self._is_flushed = True
        if texts:
            self._link.to_server(packed(texts, self._is_batch), len(texts) == self._expected)
