"""The run, the receipt and the call that the current thread or task is inside."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

from otel_evidence.contract.names import CALL_ID
from otel_evidence.record.core import core

if TYPE_CHECKING:
    from otel_evidence.record.call import CallCore
    from otel_evidence.record.receipt import Receipt
    from otel_evidence.record.run import Run


class Frame(NamedTuple):
    run: Run | None = None
    receipt: Receipt | None = None
    call: CallCore | None = None
    # Whether a decorated function's body is running, as opposed to a hook around it.
    in_body: bool = False
    owner: object = None
    outer: Frame | None = None

    def receipt_for(self, call_id: str | None) -> Receipt | None:
        """The run's receipt for this call, or else the enclosing one unless it is another's."""
        if not call_id:
            return self.receipt
        if self.run and (found := self.run.receipt(call_id)):
            return found
        is_anothers = self.receipt and core(self.receipt).event.get(CALL_ID, call_id) != call_id
        return None if is_anothers else self.receipt


_EMPTY = Frame()
_frame: ContextVar[Frame] = ContextVar("otel_evidence", default=_EMPTY)
current_frame = _frame.get


def enter(
    owner: object, run: Run | None, receipt: Receipt | None, call: CallCore | None, in_body: bool
) -> None:
    # Frames link to each other, because many tasks may be inside one run or receipt at once.
    _frame.set(Frame(run, receipt, call, in_body, owner, _frame.get()))


def leave(owner: object) -> None:
    """Does nothing in a context that `owner` never entered, as when a generator is collected."""
    frame: Frame | None = _frame.get()
    while frame is not None and frame.owner is not owner:
        frame = frame.outer
    if frame is not None:
        _frame.set(frame.outer or _EMPTY)


def current_run() -> Run | None:
    """The run that this code is inside, if any."""
    return _frame.get().run


def current_token() -> str | None:
    """The context token of the tool call that this code is inside, to hand to a witness."""
    call = _frame.get().call
    return call.token if call else None
