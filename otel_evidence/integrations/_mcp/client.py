"""The client's side of a request: decide, record, pass the context on, and label what returns."""

import contextvars
from collections import deque
from functools import partial

from otel_evidence.contract import ids, names
from otel_evidence.contract.errors import CallRefusedError, ConfigError
from otel_evidence.integrations._mcp import approvals, listings, searching, spans, wire
from otel_evidence.integrations._mcp.attempts import MAX_REMEMBERED, Attempt, Flight, Pauses
from otel_evidence.integrations._mcp.catalog import Catalog
from otel_evidence.integrations._mcp.questions import (
    Reply,
    marking_others,
    questions_in,
    replies_in,
)
from otel_evidence.integrations._mcp.tasks import HeldCalls
from otel_evidence.integrations._mcp.watching import Watching
from otel_evidence.integrations._mcp.wire import Json, Send
from otel_evidence.integrations._options import Decide
from otel_evidence.record import context, deciding, values
from otel_evidence.record.call import CallCore
from otel_evidence.record.core import core
from otel_evidence.record.deciding import ToolRequest
from otel_evidence.record.receipt import Receipt
from otel_evidence.record.run import Origin
from otel_evidence.record.tools import Arguments, Tool
from otel_evidence.witness import FileWitness


class ClientHook:
    def __init__(
        self,
        catalog: Catalog,
        decide: Decide | None,
        own_server: bool,
        witness: FileWitness | None = None,
    ) -> None:
        self._catalog = catalog
        self._point = None if decide is None else deciding.as_point(decide)
        self._own_server = own_server
        self._watching = Watching(witness, catalog.evidence)
        self._pauses = Pauses()
        self._tasks: deque[tuple[str, Tool]] = deque(maxlen=MAX_REMEMBERED)
        self._held: HeldCalls[Flight] = HeldCalls()

    async def call_tool(self, params: Json, send: Send, flights: set[Flight]) -> Json:
        listed = params["name"]
        if self._own_server and (inner := searching.behind(params)) and not _is_under_way(params):
            params, send = inner, partial(searching.send_through, send)
        tool = self._catalog.tool(params["name"])
        with spans.tool_span(listed, tool.name):
            resumed = self._pauses.resume(params)
            attempt = resumed or await self._begin(tool, params.get("arguments") or {})
            call = core(
                self._catalog.evidence.call(tool, attempt.arguments, receipt=attempt.receipt)
            )
            spans.name_action(call.event)
            if confirmation := self._catalog.confirmation(tool):
                # A call decided only now is not the one that the user said yes to.
                was_asked = bool(resumed) or attempt.receipt is context.current_frame().receipt
                self._take_answer(attempt, call, replies_in(params, attempt.questions), was_asked)
                if "inputResponses" in params:
                    self._pauses.keep_answered(params, attempt)
                approvals.admit_to_ask(call)
                params = marking_others(params, confirmation, attempt.questions)
            return await self._send(attempt, call, params, send, flights)

    async def follow_task(self, method: str, params: Json, send: Send) -> Json:
        task_id = wire.task_id_of(params)
        flight = self._held.get(task_id)
        if flight and (confirmation := self._catalog.confirmation(flight.attempt.tool)):
            asked = flight.attempt.questions
            if self._take_answer(flight.attempt, flight.call, replies_in(params, asked)):
                self._held.release(task_id, "ok")
            params = marking_others(params, confirmation, asked)
        result = await send(params)
        _note_questions(flight.attempt if flight else None, result)
        self._held.release_if_ended(task_id, method, result)
        return result

    def describe(self, result: Json) -> None:
        listings.describe(self._catalog, result)
        self._catalog.learn_listing(result, is_trusted=self._own_server)

    def elicited(self, params: Json, response: object, flights: set[Flight]) -> None:
        """A server asked during one of `flights`, as protocols before 2026-07-28 have it."""
        token, task_id = wire.meta_of(params).get(names.MCP_META_KEY), wire.related_task(params)
        held = self._held.get(task_id)
        asking = [held] if held else [each for each in flights if token in (None, each.call.token)]
        replies: list[Reply] = [(params, response)]
        for flight in asking:
            confirmation = self._catalog.confirmation(flight.attempt.tool)
            if not confirmation or (yes := confirmation.answer(replies)) is None:
                continue
            if len(asking) == 1 and not flight.call.has_ended:
                flight.context.run(self._take_answer, flight.attempt, flight.call, replies)
                self._held.release(task_id, "ok")
            elif len(asking) > 1:
                values.logger.warning("left out an answer: the server did not say which call asked")
                if not yes:
                    run_id = str(flight.call.event[names.RUN_ID])
                    flight.call.producer.report_loss("unplaced_answer", run_id)

    async def label(self, result: Json, origin: Origin, source: str) -> None:
        """Records a resource or a prompt of the server's as entering the current run."""
        run, content = context.current_run(), wire.content_of(result)
        if run and content is not None:
            prompt = run.prompt(content, origin=origin, source=source)
            if self._point:
                await deciding.resolved(self._point.on_prompt(run, prompt, content, origin, source))

    async def label_task(self, task_id: object, result: Json) -> None:
        """A call that ran as a background task gives its result to a later request."""
        name = next((tool.name for known, tool in self._tasks if known == task_id), "unnamed")
        await self.label(result, "tool_output", f"tool:{name}")

    async def _begin(self, tool: Tool, arguments: Arguments) -> Attempt:
        frame = context.current_frame()
        if frame.receipt and (not self._point or _is_about(frame.receipt, tool)):
            return Attempt(tool, arguments, frame.receipt)
        outer = frame.call if frame.call and frame.call.run is frame.run else None
        if outer and outer.is_for(tool) and (outer.receipt or _is_hook(outer) or not self._point):
            return Attempt(tool, arguments, outer.receipt)  # we are its next hop
        will_ask = self._catalog.confirmation(tool) is not None
        if not self._point:
            asked = approvals.ask(frame.run, tool, arguments) if frame.run and will_ask else None
            return Attempt(tool, arguments, asked)
        if not frame.run:
            raise ConfigError(
                f"call {tool.name!r} inside `with evidence.run(...)`, to decide on it"
            )
        request = ToolRequest(frame.run, tool, arguments, ids.new_id())
        ruling = deciding.record(request, await deciding.resolved(self._point.decide(request)))
        if ruling.receipt:
            spans.name_action(core(ruling.receipt).event)
            if not (ruling.proceeds or (will_ask and ruling.receipt.outcome == "ask")):
                raise CallRefusedError(tool.name, "denied_action")
        return Attempt(tool, ruling.arguments, ruling.receipt, request, is_decided_here=True)

    async def _send(
        self, attempt: Attempt, call: CallCore, params: Json, send: Send, flights: set[Flight]
    ) -> Json:
        is_sent = False
        try:
            async with self._watching.around(attempt, call, send) as watched_send:
                with self._held.running(call):
                    flight = Flight(attempt, call, contextvars.copy_context())
                    flights.add(flight)
                    is_sent = True
                    try:
                        result = await watched_send(self._outgoing(params, attempt, call))
                    finally:
                        flights.discard(flight)
                    task_id = wire.task_id_of(result)
                    will_ask = self._catalog.confirmation(attempt.tool)
                    if task_id and will_ask and approvals.is_unanswered(call):
                        self._held.hold(task_id, call, flight)
                    else:
                        call.status = call.status or wire.status_of(result)
        except Exception as error:
            if is_sent:  # an error's message reaches the model too
                await self._returned(attempt, call, str(error), failed=True)
            raise
        _note_questions(attempt, result)
        if task_id:
            self._tasks.appendleft((task_id, attempt.tool))
        if wire.awaits_input(result):
            self._pauses.add(params, result, attempt)
        else:
            failed = call.status not in (None, "ok")
            await self._returned(attempt, call, wire.content_of(result), failed)
        return result

    def _outgoing(self, params: Json, attempt: Attempt, call: CallCore) -> Json:
        # The decision point may have modified them.
        if attempt.is_decided_here and (attempt.arguments or "arguments" in params):
            params = {**params, "arguments": dict(attempt.arguments)}
        receipt = call.receipt.to_json() if call.receipt and self._own_server else None
        entries = {names.MCP_META_KEY: call.token, names.MCP_RECEIPT_META_KEY: receipt}
        if "traceparent" not in wire.meta_of(params):
            entries |= spans.trace_context()
        return wire.with_meta(params, entries)

    async def _returned(
        self, attempt: Attempt, call: CallCore, content: object, failed: bool
    ) -> None:
        frame, prompt = context.current_frame(), None
        if outer := frame.call if call.is_hop else None:
            # The caller may take a result with `isError` for a success, or may try again.
            if outer.status != "skipped":
                outer.status = "error" if failed else None
            if _is_hook(outer):
                return
        if frame.run and content is not None:
            source = f"tool:{attempt.tool.name}"
            prompt = frame.run.prompt(content, origin="tool_output", source=source)
        if self._point and attempt.request:
            await deciding.resolved(self._point.on_result(attempt.request, prompt, content, failed))

    def _take_answer(
        self, attempt: Attempt, call: CallCore, replies: list[Reply], was_asked: bool = True
    ) -> bool:
        """Whether the replies answer the call's confirmation."""
        confirmation = self._catalog.confirmation(attempt.tool)
        yes = confirmation.answer(replies) if confirmation else None
        if yes is False or (yes and was_asked):
            with call.producer.recording("a user's answer", call.event[names.RUN_ID]):
                approvals.record_answer(call, attempt.began, yes)
                attempt.receipt = call.receipt
        return yes is not None


def _note_questions(attempt: Attempt | None, result: Json) -> None:
    questions = questions_in(result)
    for question in questions.values():
        listings.label_sampling(question)
    if attempt:
        attempt.questions = attempt.questions | questions


def _is_under_way(params: Json) -> bool:
    """Whether the application or a framework has decided on a call of this name."""
    frame, tool = context.current_frame(), Tool(params["name"])
    is_decided = frame.receipt and _is_about(frame.receipt, tool)
    return bool(is_decided or (frame.call and frame.call.is_for(tool)))


def _is_hook(call: CallCore) -> bool:
    """A framework's hook has a call id. It has decided, and it labels the result."""
    return names.CALL_ID in call.event


def _is_about(receipt: Receipt, tool: Tool) -> bool:
    return core(receipt).event.get(names.OPERATION) == tool.name
