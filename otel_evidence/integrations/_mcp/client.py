"""The client's side of a request: decide, record, pass the context on, and label what returns."""

import contextvars
import json
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from otel_evidence.contract import ids, names
from otel_evidence.contract.errors import CallRefusedError, ConfigError
from otel_evidence.integrations._mcp import approvals, spans, wire
from otel_evidence.integrations._mcp.catalog import Catalog
from otel_evidence.integrations._mcp.wire import Json
from otel_evidence.integrations._options import Decide
from otel_evidence.record import context, deciding, values
from otel_evidence.record.call import CallCore
from otel_evidence.record.core import core
from otel_evidence.record.deciding import ToolRequest
from otel_evidence.record.receipt import Receipt
from otel_evidence.record.run import Origin
from otel_evidence.record.tools import Arguments, Tool

Send = Callable[[Json], Awaitable[Json]]

MAX_PAUSED_CALLS = 1024


@dataclass
class Attempt:
    """One tool call, over all of its rounds."""

    tool: Tool
    arguments: Arguments
    receipt: Receipt | None
    request: ToolRequest | None = None  # if our decision point was asked
    began: int = field(default_factory=ids.now)


@dataclass(eq=False)
class Flight:
    """A round that awaits its result, during which a server may ask the user."""

    attempt: Attempt
    call: CallCore
    context: contextvars.Context
    has_landed: bool = False


class ClientHook:
    def __init__(self, catalog: Catalog, decide: Decide | None, own_server: bool) -> None:
        self._catalog = catalog
        self._point = None if decide is None else deciding.as_point(decide)
        self._own_server = own_server
        self._paused: deque[tuple[str, Attempt]] = deque(maxlen=MAX_PAUSED_CALLS)
        self._tasks: deque[tuple[str, Tool]] = deque(maxlen=MAX_PAUSED_CALLS)

    async def call_tool(self, params: Json, send: Send, flights: set[Flight]) -> Json:
        tool = self._catalog.tool(params["name"])
        with spans.tool_span(params["name"], tool.name):
            resumed = self._resume(params)
            attempt = resumed or await self._begin(tool, params.get("arguments") or {})
            call = core(
                self._catalog.evidence.call(tool, attempt.arguments, receipt=attempt.receipt)
            )
            spans.name_action(call.event)
            if self._catalog.is_confirmed_by_user(tool):
                # A call decided only now is not the one that the user was asked about.
                if resumed or attempt.receipt is context.current_frame().receipt:
                    self._take_answer(attempt, call, wire.responses_of(params))
                approvals.admit_to_ask(call)
            return await self._send(attempt, call, params, send, flights)

    def learn_schemas(self, result: Json) -> None:
        """Takes the result of `tools/list`."""
        with values.never_raising("the defaults of a server's tools"):
            for tool in result["tools"]:
                schema = tool.get("inputSchema")
                self._catalog.learn(tool["name"], schema, is_trusted=self._own_server)

    def elicited(self, params: Json, response: object, flights: set[Flight]) -> None:
        """A server asked during one of `flights`, as protocols before 2026-07-28 have it."""
        token = wire.meta_of(params).get(names.MCP_META_KEY)
        asking = [flight for flight in flights if token in (None, flight.call.token)]
        if len(asking) == 1:
            flight = asking[0]
            if not flight.has_landed:
                flight.context.run(self._take_answer, flight.attempt, flight.call, [response])
        elif any(self._catalog.is_confirmed_by_user(flight.attempt.tool) for flight in asking):
            values.logger.warning("left out an answer: the server did not say which call asked")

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
        will_ask = self._catalog.is_confirmed_by_user(tool)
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
        return Attempt(tool, ruling.arguments, ruling.receipt, request)

    async def _send(
        self, attempt: Attempt, call: CallCore, params: Json, send: Send, flights: set[Flight]
    ) -> Json:
        is_sent = False
        try:
            with call:
                flight = Flight(attempt, call, contextvars.copy_context())
                flights.add(flight)
                is_sent = True
                try:
                    result = await send(self._outgoing(params, attempt, call))
                finally:
                    flight.has_landed = True
                    flights.discard(flight)
                call.status = call.status or wire.status_of(result)
        except Exception as error:
            if is_sent:  # an error's message reaches the model too
                await self._returned(attempt, call, str(error), failed=True)
            raise
        if task_id := wire.task_id_of(result):
            self._tasks.appendleft((task_id, attempt.tool))
        if wire.awaits_input(result):
            self._paused.appendleft((_continuation(params, result), attempt))
        else:
            await self._returned(attempt, call, wire.content_of(result), call.status != "ok")
        return result

    def _outgoing(self, params: Json, attempt: Attempt, call: CallCore) -> Json:
        if attempt.request and (attempt.arguments or "arguments" in params):  # maybe modified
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

    def _take_answer(self, attempt: Attempt, call: CallCore, responses: list[object]) -> None:
        with values.never_raising("a user's answer"):
            if (yes := self._catalog.answer(attempt.tool, responses)) is not None:
                approvals.record_answer(call, attempt.began, yes)
                attempt.receipt = call.receipt

    def _resume(self, params: Json) -> Attempt | None:
        """The latest that fits, since an earlier one like it may have been abandoned."""
        if "requestState" in params or "inputResponses" in params:
            wanted = _continuation(params, params)
            for position, (continuation, attempt) in enumerate(self._paused):
                if continuation == wanted:
                    del self._paused[position]
                    return attempt
        return None


def _is_hook(call: CallCore) -> bool:
    """A framework's hook has a call id. It has decided, and it labels the result."""
    return names.CALL_ID in call.event


def _is_about(receipt: Receipt, tool: Tool) -> bool:
    return core(receipt).event.get(names.OPERATION) == tool.name


def _continuation(params: Json, with_state: Json) -> str:
    """What the next round of a call repeats."""
    frame = context.current_frame()
    within = (frame.run and frame.run.id, frame.receipt and frame.receipt.action_id)
    enclosing = frame.call and frame.call.action_id
    repeated = (params["name"], params.get("arguments"), with_state.get("requestState"))
    return json.dumps([*within, enclosing, *repeated], sort_keys=True, default=repr)
