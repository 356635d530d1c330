"""ASGI middleware that reports what a service was asked, and what it answered."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from pathlib import Path

from otel_evidence.config.settings import without_place, witness_section
from otel_evidence.contract import ids
from otel_evidence.contract.errors import EvidenceError
from otel_evidence.record.values import log_failure, logger
from otel_evidence.sdk.recorder import Recorder
from otel_evidence.witness.http import routes
from otel_evidence.witness.http.exchange import Exchange, Message
from otel_evidence.witness.http.outbox import OutboxBusyError, RequestOutbox
from otel_evidence.witness.http.worker import Worker
from otel_evidence.witness.relay import Relay
from otel_evidence.witness.source import Loss, Source

# The longest that a request waits for its entry to be stored.
STORE_SECONDS = 0.25

Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Message, Receive, Send], Awaitable[None]]


class WitnessMiddleware:
    """An ASGI middleware that reports what a service was asked and what it answered.

    It never fails a request.

    Under asyncio a request waits for the outbox twice, each time for at most a quarter of a second.
    While the outbox is locked or full, requests do not wait, and up to 10,000 effects are sent from
    memory. Any more are reported as lost. A request whose worker dies is reported as `unknown` ten
    seconds later. The workers take turns to deliver, by a file `OUTBOX-turn`.

    A route's `method` may be a list. In its `path`, `{name}` is one segment and `{name:path}` any
    number, and the ASGI `root_path` may be left out. In `when`, letter case does not count, and
    only `""` matches a field that is absent or empty. If a field has several values, as in a batch,
    one that matches is enough for `write` and `unknown`. For any other kind all must match. A
    request whose route needs a body that cannot be read is `malformed_evidence`.

    Args:
        app: The ASGI application.
        mapping: The TOML file of its routes, or a file of settings.
        outbox: A SQLite file that it creates, where effects wait for delivery. A server's workers
            may share it.
        name, recorder: As for `Witness`.

    Raises:
        ConfigError: The mapping or a key cannot be used.
        EvidenceError: The outbox cannot be opened.
    """

    def __init__(
        self,
        app: App,
        mapping: str | os.PathLike[str],
        *,
        outbox: str | os.PathLike[str],
        name: str | None = None,
        recorder: Recorder | None = None,
    ) -> None:
        document = without_place(witness_section(mapping, name, "routes"))
        self._app = app
        self._routes = routes.read_routes(document)
        self._component = document.require("component", str)
        self._path = Path(outbox).absolute()
        self._recorder = recorder
        # By process, since threads do not survive a fork.
        self._workers: dict[int, Worker] = {}
        self._has_missed_one = False
        self._since = ids.now()
        # A bad set-up shows now, and nothing stays open across a server's fork.
        relay = self._relay_for(RequestOutbox(self._path, (), self._since))
        try:
            relay.prepare()
        except OutboxBusyError as error:
            logger.error("%s", error)
        finally:
            relay.close()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        worker = exchange = None
        try:
            worker = self._worker()
            exchange = Exchange(self._routes, scope) if scope["type"] == "http" else None
        except Exception as error:
            log_failure("a request", error)
            self._has_missed_one, self._since = True, ids.now()
        if worker and self._has_missed_one:
            self._has_missed_one = False
            worker.report(Loss("request_unwatched"))
        if scope["type"] == "lifespan":
            await self._app(scope, receive, self._closing_at_shutdown(send))
        elif worker and exchange and exchange.matters:
            await self._watch(worker, exchange, scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def close(self) -> None:
        """Delivers what is left. The application's shutdown does this, if it has a lifespan."""
        if worker := self._workers.pop(os.getpid(), None):
            worker.close()

    def _relay_for(self, source: Source) -> Relay:
        return Relay(source, self._component, self._recorder)

    def _worker(self) -> Worker:
        if (process := os.getpid()) not in self._workers:
            kinds = {kind for route in self._routes for kind in route.case.watched_kinds}
            outbox = RequestOutbox(self._path, kinds, self._since)
            self._workers[process] = Worker(outbox, self._relay_for)
        return self._workers[process]

    async def _watch(
        self, worker: Worker, exchange: Exchange, scope: Message, receive: Receive, send: Send
    ) -> None:
        request, is_finished = exchange.seen.event_id, False

        async def receive_on() -> Message:
            exchange.take(message := await receive())
            return message

        async def send_on(message: Message) -> None:
            nonlocal is_finished
            exchange.take(message)
            is_last = message["type"] == "http.response.body" and not message.get("more_body")
            if is_last and not is_finished:  # Stored before the client hears of it.
                is_finished = True
                await _briefly(worker, worker.finish(request, exchange.entry()))
            await send(message)

        try:
            if exchange.may_write:
                began = round(exchange.seen.time.timestamp() * 1e6)
                await _briefly(worker, worker.begin(request, began, exchange.entry()))
            await self._app(scope, receive_on, send_on)
        finally:
            if not is_finished:
                is_finished = True
                worker.finish(request, exchange.entry())

    def _closing_at_shutdown(self, send: Send) -> Send:
        async def send_on(message: Message) -> None:
            if message["type"].startswith("lifespan.shutdown"):
                try:
                    if _is_asyncio():
                        await asyncio.to_thread(self.close)
                    else:
                        self.close()
                except EvidenceError as error:
                    logger.error("%s", error)
            await send(message)

        return send_on


async def _briefly(worker: Worker, stored: "Future[None]") -> None:
    if _is_asyncio() and not worker.is_slower_than(STORE_SECONDS):
        await asyncio.wait([asyncio.wrap_future(stored)], timeout=STORE_SECONDS)


def _is_asyncio() -> bool:
    """An ASGI server may run on Trio."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
