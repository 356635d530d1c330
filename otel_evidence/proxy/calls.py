"""Takes one tool call from its decision to its reply, and records it."""

import asyncio
import functools
import re
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from types import SimpleNamespace
from typing import Any, Protocol
from urllib.parse import unquote

from opentelemetry.trace import get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from otel_evidence.contract import ids, names
from otel_evidence.contract.errors import CallRefusedError
from otel_evidence.contract.token import Token
from otel_evidence.integrations._mcp import wire
from otel_evidence.integrations._mcp.attempts import Attempt, Pauses
from otel_evidence.integrations._mcp.catalog import Catalog
from otel_evidence.integrations._mcp.wire import Json
from otel_evidence.proxy import asking
from otel_evidence.proxy.deciding import Decider, PolicyError
from otel_evidence.proxy.hosts import HostCall, host_call
from otel_evidence.proxy.messages import Message, object_at, tool_error, with_params
from otel_evidence.proxy.promises import Promises
from otel_evidence.record import values
from otel_evidence.record.call import CallCore, Status
from otel_evidence.record.context import Frame
from otel_evidence.record.core import core
from otel_evidence.record.producer import Place, own_trace, span_id_of
from otel_evidence.record.tools import Tool
from otel_evidence.witness.files.witness import FileWitnessCore

# By then the reply has left.
_REPORT_SECONDS = 0.05
_PROPAGATOR = TraceContextTextMapPropagator()


class Channel(Protocol):
    """A request, with the ways to its server and to the person at its host."""

    request: Message
    # The context token that came in a header.
    token: str | None
    can_ask: bool
    is_sent: bool
    # None if no reply came.
    reply: asyncio.Future[Message | None]

    def send(self, text: str) -> None: ...

    async def ask(self, question: Json) -> Json: ...


class Calls:
    def __init__(
        self,
        catalog: Catalog,
        decider: Decider,
        witness: FileWitnessCore | None,
        own_server: bool,
        promises: Promises,
    ) -> None:
        self.decider, self._promises = decider, promises
        # The input schema of each tool that the server has listed.
        self.schemas: dict[str, Json] = {}
        self._catalog, self._witness, self._own_server = catalog, witness, own_server
        self._declared = functools.lru_cache(catalog.tool)
        self._recorder = core(catalog.evidence)
        self._pauses, self._questions = Pauses(), asking.Questions()
        self._reporting: asyncio.TimerHandle | None = None
        if witness:
            witness.reports_later = True

    @property
    def is_guarding(self) -> bool:
        """Whether the proxy is to stop some calls. It then stops what it cannot judge, too."""
        return bool(self.decider.point or self._recorder.enforcer)

    def report_loss(self, cause: str) -> None:
        self._recorder.producer.report_loss(cause, self.decider.run.id)

    def learn(self, listing: Json) -> None:
        self._declared.cache_clear()
        for tool in wire.objects_in(listing, "tools"):
            with self._recorder.producer.recording("a tool's schema", self.decider.run.id):
                name = str(tool.get("name"))
                self.schemas[name] = schema = object_at(tool, "inputSchema")
                self._catalog.learn(name, schema, is_trusted=self._own_server)

    def hear_roots(self, listing: Json) -> None:
        if self._witness:
            given = (str(root.get("uri")) for root in wire.objects_in(listing, "roots"))
            paths = (re.sub("^file://(localhost)?", "", uri) for uri in given)
            self._witness.follow_roots([unquote(path) for path in paths])

    async def handle(self, channel: Channel) -> str | None:
        """What the host gets in place of the server's reply. None leaves that reply as it is."""
        request = channel.request
        try:
            with self._promises.around_a_call():
                return await self._handle(channel)
        except CallRefusedError as refusal:
            return tool_error(request, str(refusal))
        except PolicyError as error:
            # Its message may quote the arguments.
            values.logger.error("the decision point raised %s", type(error.__cause__).__name__)
            return tool_error(request, str(error))
        except Exception as error:
            self._recorder.producer.report_failure("a tool call", error, self.decider.run.id)
        if not channel.is_sent:
            if self.is_guarding:
                return tool_error(request, "the call was refused: it could not be checked")
            channel.send(request.text)
        return None

    async def _handle(self, channel: Channel) -> str | None:
        request, params = channel.request, channel.request.params
        offered = request.meta.get(names.MCP_META_KEY), channel.token
        is_a_later_round = "requestState" in params or "inputResponses" in params
        has_name = isinstance(params.get("name"), str)
        if self.is_guarding and not (has_name and isinstance(params.get("arguments") or {}, dict)):
            return tool_error(request, "the call was refused: its name or arguments are malformed")
        if not has_name:
            channel.send(request.text)
        elif token := next(filter(Token.parse, offered), None):
            await self._follow_the_host(channel, token)
        elif self.is_guarding or self._own_server or is_a_later_round:
            return await self._decide_first(channel)
        else:
            await self._send_first(channel)
        return None

    async def _follow_the_host(self, channel: Channel, token: str) -> None:
        request = channel.request
        tool, receipt = self._tool(request), request.meta.get(names.MCP_RECEIPT_META_KEY)
        call = self._catalog.evidence.receive(tool, request.arguments, token=token, receipt=receipt)
        await self._send_recorded(channel, Attempt(tool, request.arguments, None), core(call), {})

    async def _decide_first(self, channel: Channel) -> str | None:
        request, host = channel.request, host_call(channel.request.meta)
        is_answer = asking.is_ours(request.params.get("requestState"))
        if is_answer and (answered := self._questions.answered_by(request)):
            attempt = answered[0]
            self._take_answer(*answered)
        elif resumed := self._pauses.resume(request.params):
            attempt = resumed
        else:
            attempt = await self.decider.decide(self._tool(request), request.arguments, host)
            if attempt.receipt and attempt.receipt.outcome == "ask" and channel.can_ask:
                if request.has_rounds:
                    return self._questions.ask(request, attempt)
                response = await channel.ask(asking.question(attempt))
                self._take_answer(attempt, asking.answer_in(response))
        if attempt.receipt and not attempt.receipt.permits:
            raise CallRefusedError(attempt.tool.name, "denied_action")
        edits: dict[str, Any] = dict.fromkeys(("requestState", "inputResponses") * is_answer)
        if attempt.receipt and attempt.receipt.outcome == "modify":
            edits["arguments"] = dict(attempt.arguments)
        call = self._record_call(attempt, edits.get("arguments", request.arguments), host)
        await self._send_recorded(channel, attempt, call, edits)
        return None

    async def _send_first(self, channel: Channel) -> None:
        """Nothing can stop this call, so it is recorded while the server works on it."""
        request, run, event_id = channel.request, self.decider.run, ids.new_id()
        host, place = host_call(request.meta), _hosts_span(request) or own_trace(run.id)
        trace = f"{place.trace_id:032x}", f"{span_id_of(event_id):016x}"
        token = str(Token(run.id, host.action_id, event_id, core(run).history.key.id, *trace))

        def record() -> tuple[Attempt, CallCore]:
            attempt = self.decider.without_a_point(self._tool(request), request.arguments, host)
            call = self._record_call(attempt, request.arguments, host)
            call.event[names.EVENT_ID] = event_id
            _tie_to_the_host(call, request)
            call.admit()
            return attempt, call

        await self._execute(channel, {}, {names.MCP_META_KEY: token}, record)

    async def _send_recorded(
        self, channel: Channel, attempt: Attempt, call: CallCore, edits: Json
    ) -> None:
        _tie_to_the_host(call, channel.request)
        meta = {names.MCP_META_KEY: call.token}
        if self._own_server and attempt.receipt:
            meta[names.MCP_RECEIPT_META_KEY] = attempt.receipt.to_json()
        call.admit()
        try:
            await self._execute(channel, edits, meta, lambda: (attempt, call))
        finally:
            if not call.has_ended:
                call.finish("skipped")

    async def _execute(
        self,
        channel: Channel,
        edits: Json,
        meta: dict[str, str],
        record: Callable[[], tuple[Attempt, CallCore]],
    ) -> None:
        request, reply = channel.request, None
        text = with_params(request.text, edits, meta)
        arguments = edits.get("arguments", request.arguments)
        async with self._watching(request, arguments, meta[names.MCP_META_KEY]) as watched:
            channel.send(text)
            attempt, call = record()
            watched.receipt = call.receipt
            try:
                reply = await channel.reply
            finally:
                watched.status = status = _status_of(reply) if reply else None
                call.finish(status or "error")
                self._report_effects_soon()
        if reply and status == "pending" and attempt.receipt:
            self._pauses.add(request.params, reply.body["result"], attempt)
        elif reply and status != "pending" and attempt.request:
            content = wire.content_of(object_at(reply.body, "result")) or reply.body.get("error")
            await self.decider.show_result(attempt, content, failed=status != "ok")

    def _tool(self, request: Message) -> Tool:
        return self._declared(request.params["name"])

    def _take_answer(self, attempt: Attempt, yes: bool | None) -> None:
        if yes is not None:
            self.decider.record_answer(attempt, yes)

    def _record_call(self, attempt: Attempt, arguments: Json, host: HostCall) -> CallCore:
        frame = Frame(self.decider.run)
        call = self._recorder.call(frame, attempt.tool, arguments, attempt.receipt)
        if not attempt.receipt:
            call.event[names.ACTION_ID] = host.action_id
        return call

    def _watching(
        self, request: Message, arguments: Json, token: str
    ) -> AbstractAsyncContextManager[Any]:
        if self._witness:
            return self._witness.during(request.params["name"], arguments, token, None)
        return nullcontext(SimpleNamespace())

    def _report_effects_soon(self) -> None:
        if self._witness and not self._reporting:
            loop = asyncio.get_running_loop()
            self._reporting = loop.call_later(_REPORT_SECONDS, self._report_effects, self._witness)

    def _report_effects(self, witness: FileWitnessCore) -> None:
        self._reporting = None
        witness.report()


def _tie_to_the_host(call: CallCore, request: Message) -> None:
    """With the host's id of the call, and in its trace, the event covers the host's own span."""
    if call_id := host_call(request.meta).call_id:
        call.event[names.CALL_ID] = values.text(call_id)
    call.place = _hosts_span(request) or call.place


def _hosts_span(request: Message) -> Place | None:
    if not isinstance(header := request.meta.get("traceparent"), str):
        return None
    span = get_current_span(_PROPAGATOR.extract({"traceparent": header})).get_span_context()
    return Place(span.trace_id, span.span_id) if span.is_valid else None


def _status_of(reply: Message) -> Status:
    result = reply.body.get("result")
    return wire.status_of(result) if isinstance(result, dict) else "error"
