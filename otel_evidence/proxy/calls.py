"""Takes one tool call from its decision to its reply, and records it."""

from contextlib import AbstractAsyncContextManager, nullcontext
from copy import deepcopy
from types import SimpleNamespace
from typing import Any, Protocol

from opentelemetry.trace import get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from otel_evidence.contract import names
from otel_evidence.contract.errors import CallRefusedError
from otel_evidence.contract.token import Token
from otel_evidence.integrations._mcp import wire
from otel_evidence.integrations._mcp.attempts import Attempt, Pauses
from otel_evidence.integrations._mcp.catalog import Catalog
from otel_evidence.integrations._mcp.wire import Json
from otel_evidence.proxy import asking
from otel_evidence.proxy.deciding import Decider
from otel_evidence.proxy.hosts import host_call
from otel_evidence.proxy.messages import Message, object_at, tool_error, with_params
from otel_evidence.record import values
from otel_evidence.record.call import CallCore, Status
from otel_evidence.record.context import Frame
from otel_evidence.record.core import core
from otel_evidence.record.producer import Place
from otel_evidence.witness import FileWitness

_PROPAGATOR = TraceContextTextMapPropagator()


class Channel(Protocol):
    """A request, with the ways to its server and to the person at its host."""

    request: Message
    # The context token that came in a header.
    token: str | None
    can_ask: bool
    is_sent: bool

    async def send(self, text: str) -> Message | None:
        """Returns the reply, or None if none came."""

    async def ask(self, question: Json) -> Json: ...


class Calls:
    def __init__(
        self, catalog: Catalog, decider: Decider, witness: FileWitness | None, own_server: bool
    ) -> None:
        self.decider = decider
        # The input schema of each tool that the server has listed.
        self.schemas: dict[str, Json] = {}
        self._catalog, self._witness, self._own_server = catalog, witness, own_server
        self._recorder = core(catalog.evidence)
        self._pauses, self._questions = Pauses(), asking.Questions()

    @property
    def is_guarding(self) -> bool:
        """Whether the proxy is to stop some calls. It then stops what it cannot judge, too."""
        return bool(self.decider.point or self._recorder.enforcer)

    def report_loss(self, cause: str) -> None:
        self._recorder.producer.report_loss(cause, self.decider.run.id)

    def learn(self, listing: Json) -> None:
        for tool in wire.objects_in(listing, "tools"):
            with self._recorder.producer.recording("a tool's schema", self.decider.run.id):
                name = str(tool.get("name"))
                self.schemas[name] = schema = object_at(tool, "inputSchema")
                self._catalog.learn(name, schema, is_trusted=self._own_server)

    async def handle(self, channel: Channel) -> str | None:
        """What the host gets in place of the server's reply. None leaves that reply as it is."""
        request = channel.request
        try:
            return await self._handle(channel)
        except CallRefusedError as refusal:
            return tool_error(request, str(refusal))
        except _PolicyError as error:
            # Its message may quote the arguments.
            values.logger.error("the decision point raised %s", type(error.__cause__).__name__)
            return tool_error(request, str(error))
        except Exception as error:
            self._recorder.producer.report_failure("a tool call", error, self.decider.run.id)
        if not channel.is_sent:
            if self.is_guarding:
                return tool_error(request, "the call was refused: it could not be checked")
            await channel.send(request.text)
        return None

    async def _handle(self, channel: Channel) -> str | None:
        request, params = channel.request, channel.request.params
        tool, arguments = self._catalog.tool(params["name"]), object_at(params, "arguments")
        offered = request.meta.get(names.MCP_META_KEY), channel.token
        if token := next(filter(Token.parse, offered), None):
            receipt = request.meta.get(names.MCP_RECEIPT_META_KEY)
            call = self._catalog.evidence.receive(tool, arguments, token=token, receipt=receipt)
            await self._execute(channel, Attempt(tool, arguments, None), core(call), {})
            return None
        edits: dict[str, object] = {}
        if asking.is_ours(params.get("requestState")):
            edits = {"requestState": None, "inputResponses": None}
        attempt, is_new = await self._decided(request, is_answer=bool(edits))
        if is_new and attempt.receipt and attempt.receipt.outcome == "ask" and channel.can_ask:
            if request.has_rounds:
                return self._questions.ask(request, attempt)
            self._take_answer(
                attempt, asking.answer_in(await channel.ask(asking.question(attempt)))
            )
        if attempt.receipt and not attempt.receipt.permits:
            raise CallRefusedError(tool.name, "denied_action")
        if attempt.receipt and attempt.receipt.outcome == "modify":
            edits["arguments"] = arguments = dict(attempt.arguments)
        await self._execute(channel, attempt, self._record_call(attempt, arguments), edits)
        return None

    async def _decided(self, request: Message, is_answer: bool) -> tuple[Attempt, bool]:
        """The call's attempt, and whether it begins with this request."""
        if is_answer and (answered := self._questions.answered_by(request)):
            self._take_answer(*answered)
            return answered[0], False
        if resumed := self._pauses.resume(request.params):
            return resumed, False
        tool = self._catalog.tool(request.params["name"])
        arguments = object_at(request.params, "arguments")
        if not self.decider.point:
            return await self.decider.decide(tool, arguments, host_call(request.meta)), True
        try:
            # If the policy changes its copy in place, the call no longer matches its receipt.
            return await self.decider.decide(
                tool, deepcopy(arguments), host_call(request.meta)
            ), True
        except Exception as error:
            raise _PolicyError("the call was refused: the decision point failed") from error

    def _take_answer(self, attempt: Attempt, yes: bool | None) -> None:
        if yes is not None:
            self.decider.record_answer(attempt, yes)

    def _record_call(self, attempt: Attempt, arguments: Json) -> CallCore:
        return self._recorder.call(
            Frame(self.decider.run), attempt.tool, arguments, attempt.receipt
        )

    async def _execute(
        self, channel: Channel, attempt: Attempt, call: CallCore, edits: Json
    ) -> None:
        request = channel.request
        _place_in_the_hosts_trace(call, request)
        meta = {names.MCP_META_KEY: (token := call.token)}
        if self._own_server and attempt.receipt:
            meta[names.MCP_RECEIPT_META_KEY] = attempt.receipt.to_json()
        text = with_params(request.text, edits, meta)
        arguments = edits.get("arguments", object_at(request.params, "arguments"))
        call.admit()
        try:
            async with self._watching(attempt.tool.name, arguments, token, call) as watched:
                reply = await channel.send(text)
                watched.status = status = _status_of(reply) if reply else None
                call.finish(status or ("error" if channel.is_sent else "skipped"))
        finally:
            if not call.has_ended:
                call.finish("error" if channel.is_sent else "skipped")
        if reply and status == "pending" and attempt.receipt:
            self._pauses.add(request.params, reply.body["result"], attempt)
        elif reply and status != "pending" and attempt.request:
            await self._show_result(attempt, reply, failed=status != "ok")

    def _watching(
        self, name: str, arguments: Json, token: str, call: CallCore
    ) -> AbstractAsyncContextManager[Any]:
        if self._witness:
            return self._witness.during(name, arguments, token, call.receipt)
        return nullcontext(SimpleNamespace())

    async def _show_result(self, attempt: Attempt, reply: Message, failed: bool) -> None:
        content = wire.content_of(object_at(reply.body, "result")) or reply.body.get("error")
        try:
            await self.decider.show_result(attempt, content, failed)
        except Exception as error:
            raise _PolicyError(
                "the call ran, and the decision point withheld its result"
            ) from error


class _PolicyError(Exception):
    """A decision point raised, which stops the step that it was told of."""


def _place_in_the_hosts_trace(call: CallCore, request: Message) -> None:
    """With the host's id of the call, the event then covers the host's own span of it."""
    if host := host_call(request.meta):
        call.event[names.CALL_ID] = values.text(host.call_id)
        if names.PARENT_ID not in call.event:
            call.event[names.ACTION_ID] = host.action_id
    if isinstance(header := request.meta.get("traceparent"), str):
        parent = get_current_span(_PROPAGATOR.extract({"traceparent": header})).get_span_context()
        if parent.is_valid:
            call.place = Place(parent.trace_id, parent.span_id)


def _status_of(reply: Message) -> Status:
    result = reply.body.get("result")
    return wire.status_of(result) if isinstance(result, dict) else "error"
