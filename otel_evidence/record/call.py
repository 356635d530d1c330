"""One hop of a tool call. Its bindings are taken before it runs, and emitted when it ends."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Literal, Self

from otel_evidence.contract import ids, names
from otel_evidence.contract.errors import CallRefusedError
from otel_evidence.contract.events import EXECUTED
from otel_evidence.contract.token import Token
from otel_evidence.record import activity, context, values
from otel_evidence.record.blocks import entering_generator
from otel_evidence.record.core import core
from otel_evidence.record.enforcement import Enforcer
from otel_evidence.record.producer import Place, Producer, application_span, own_trace, span_id_of
from otel_evidence.record.receipt import Receipt
from otel_evidence.record.tools import Arguments, Tool
from otel_evidence.record.values import Attributes

if TYPE_CHECKING:
    from otel_evidence.record.run import Run

Status = Literal["ok", "error", "pending", "skipped"]


class Call:
    """One call to a tool, to use in a `with` around the tool's work.

    Raises:
        CallRefusedError: On entering, if the recorder enforces and the receipt does not permit the
            call. The call is then recorded as `skipped`.
    """

    def __init__(self, call: CallCore) -> None:
        self._core = call

    @property
    def action_id(self) -> str:
        """The id of the action that the call belongs to."""
        return self._core.action_id

    @property
    def token(self) -> str:
        """The context token, for the next hop or for a witness."""
        return self._core.token

    @property
    def receipt(self) -> Receipt | None:
        """The receipt that the call runs under, or `None`."""
        return self._core.receipt

    @property
    def status(self) -> Status | None:
        """Set it to `ok`, `error`, `pending` or `skipped`, to say how the call ended.

        If it is left as `None`, the call ends `ok`, or `error` if an exception leaves the block.
        """
        return self._core.status

    @status.setter
    def status(self, status: Status | None) -> None:
        self._core.status = status

    def __enter__(self) -> Self:
        self._core.admit()
        self._core.activate(entering_generator())
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        self._core.__exit__(kind)


class CallCore:
    def __init__(
        self,
        producer: Producer,
        enforcer: Enforcer | None,
        receipt: Receipt | None,
        run: Run | None,
    ) -> None:
        self.producer = producer
        self.enforcer = enforcer
        self.run = run
        self.event = producer.new_event("tool")
        self.pseudonyms = producer.binder.pseudonymize
        self.is_hop = False
        self.is_body = False
        # Whether a decorated function is running as this call, or has, or can no longer.
        self.has_body = False
        # What the tool's function is called, where a server lists it under a prefix.
        self.other_names: tuple[str, ...] = ()
        self._bound: tuple[Tool, Arguments] | None = None
        # Its targets as text, which no event holds.
        self.targets: Sequence[str] = ()
        self.receipt = receipt
        self.status: Status | None = None
        # In a sample run, it hears the method, URL and body of each request that the call sends.
        self.on_request: Callable[[str, str, object], None] | None = None

    @property
    def action_id(self) -> str:
        return str(self.event[names.ACTION_ID])

    @property
    def token(self) -> str:
        held = (names.RUN_ID, names.ACTION_ID, names.EVENT_ID, names.KEY_ID)
        run_id, action_id, event_id, key_id = (str(self.event[name]) for name in held)
        place = f"{self.place.trace_id:032x}", f"{span_id_of(event_id):016x}"
        return str(Token(run_id, action_id, event_id, key_id, *place, self.pseudonyms))

    def __enter__(self) -> Self:
        self.admit()
        self.activate()
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        context.leave(self)
        self.finish(self.status or ("ok" if kind in (None, GeneratorExit) else "error"))

    @property
    def has_ended(self) -> bool:
        return names.TOOL_STATUS in self.event

    def is_for(self, tool: Tool) -> bool:
        return self.event.get(names.OPERATION) == tool.name or tool.name in self.other_names

    def follow(self, parent: Attributes, trace_id: int) -> None:
        """Joins the action of a decision or of an earlier hop in this process."""
        event = self.event
        for name in (names.RUN_ID, names.ACTION_ID, names.KEY_ID):
            event[name] = parent[name]
        parent_id = event[names.PARENT_ID] = parent[names.EVENT_ID]
        self.place = application_span() or (
            Place(trace_id, span_id_of(parent_id)) if trace_id else own_trace(event[names.RUN_ID])
        )

    def follow_token(self, token: Token) -> None:
        join_token(self.event, token)
        self.pseudonyms |= token.pseudonyms
        self.place = application_span() or place_of(token)

    def stand_alone(self, run_id: str | None) -> None:
        self.event[names.RUN_ID] = run_id = run_id or ids.dated_id(ids.now())
        self.event[names.ACTION_ID] = ids.dated_id(ids.now())
        self.place = application_span() or own_trace(run_id)

    def bind(self, tool: Tool, arguments: Arguments, principal: object) -> None:
        event, binder = self.event, self.producer.binder
        named_key = event.get(names.KEY_ID)
        key = self.producer.keys.get(str(named_key or ""))
        event[names.KEY_ID] = key.id
        if principal is not None:
            binder.bind_principal(event, key, principal, named_key, self.pseudonyms)
        self._bound = tool, arguments
        self.targets = binder.bind_hop(
            event, key, tool, arguments, core(self.receipt) if self.receipt else None
        )
        self.carry_receipt()

    def carry_receipt(self) -> None:
        if (
            self.receipt
            and len((text := self.receipt.to_json()).encode()) <= values.MAX_VALUE_BYTES
        ):
            self.event[names.RECEIPT] = text

    def admit(self) -> None:
        if self.receipt:
            core(self.receipt).last_hooked = ids.now()
        if self.enforcer and (
            rule := self.enforcer.refusal(self.receipt, self.event, is_hop=self.is_hop)
        ):
            self.finish("skipped")
            raise CallRefusedError(str(self.event.get(names.OPERATION)), rule)
        activity.call_started(self)
        self.producer.on_call(self.event)

    def activate(self, generator: FrameType | None = None) -> None:
        # The receipt stays outside, so that a tool called from this one does not inherit it.
        context.enter(self, context.current_frame(), self.run, None, self, self.is_body, generator)

    def finish(self, status: Status, end_time: int = 0) -> None:
        self.has_body = True
        activity.call_finished(self)
        try:
            self.event[names.TOOL_STATUS] = values.text(status)
            if self.receipt and status == "ok":
                core(self.receipt).is_spent = True
            elif self.receipt and self.enforcer:
                self.enforcer.release(self.receipt, self.event, is_hop=self.is_hop)
            end_time = end_time or ids.now()
            if self._bound and (status == "error" or self._had_nothing_to_do(status)):
                self.producer.binder.bind_watch(self.event, *self._bound, self.targets, end_time)
            self.producer.emit(self.event, self.place, end_time)
            if names.ARGUMENTS_DIGEST not in self.event and status in EXECUTED:
                self._report_unbound()
        except Exception as error:
            self.producer.report_failure("a tool event", error, self.event.get(names.RUN_ID))

    def _had_nothing_to_do(self, status: Status) -> bool:
        if status != "ok" or self.targets or not self._bound:
            return False
        tool, arguments = self._bound
        is_bound = names.ARGUMENTS_DIGEST in self.event
        return is_bound and tool.writes > 0 and core(tool).is_empty_batch(arguments)

    def _report_unbound(self) -> None:
        """Another hop or try may verify the receipt, and so hide that this one could not."""
        is_verifiable = not self.receipt or names.ARGUMENTS_DIGEST in core(self.receipt).event
        if is_verifiable and names.PARENT_ID in self.event:
            self.producer.report_loss("recording_failed", str(self.event[names.RUN_ID]))


def join_token(event: Attributes, token: Token) -> None:
    event[names.RUN_ID] = token.run_id
    event[names.ACTION_ID] = token.action_id
    event[names.PARENT_ID] = token.parent_id
    event[names.KEY_ID] = token.key_id


def place_of(token: Token) -> Place:
    if token.trace_id.strip("0"):
        return Place(int(token.trace_id, 16), int(token.span_id, 16))
    return own_trace(token.run_id)
