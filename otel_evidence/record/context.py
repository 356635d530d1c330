"""The run, the receipt and the call that the current thread or task is inside."""

from __future__ import annotations

from collections.abc import Container, Iterator
from contextvars import ContextVar
from types import FrameType
from typing import TYPE_CHECKING, NamedTuple

from otel_evidence.contract.names import CALL_ID
from otel_evidence.record.blocks import Block, on_the_stack
from otel_evidence.record.core import core

if TYPE_CHECKING:
    from otel_evidence.record.call import CallCore
    from otel_evidence.record.receipt import Receipt
    from otel_evidence.record.run import Run


class Remark:
    """Owns a block that says something of the work inside it, and changes no run or receipt."""


class Frame(NamedTuple):
    run: Run | None = None
    receipt: Receipt | None = None
    call: CallCore | None = None
    # Whether a decorated function's body is running, as opposed to a hook around it.
    in_body: bool = False
    block: Block | None = None
    outer: Frame | None = None
    # What this context held before. It differs from `outer` where a generator's consumer is in a
    # block of its own.
    before: Frame | None = None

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
# For each generator that is inside a `with`, the frames that it entered, the innermost last.
_entered_by: dict[FrameType, list[Frame]] = {}


def current_frame() -> Frame:
    frame = _frame.get()
    if not (_entered_by and (running := on_the_stack(_entered_by))):
        return _visible(frame, ())
    own = _entered_by[running[0]][-1]
    if own.block and not _is_directly_inside(frame, own.block):
        # The generator goes on in another context. Tasks that it starts from now on inherit this.
        own.block.bar_this_worker()
        _frame.set(frame := own._replace(before=_visible(frame, ())))
    return _visible(frame, running)


def is_in_a_generator() -> bool:
    """Whether a generator that is inside a `with` is running this code."""
    return bool(_entered_by and on_the_stack(_entered_by))


def remarks() -> Iterator[Remark]:
    """Those whose blocks this code is inside, the innermost first."""
    frame: Frame | None = current_frame()
    running = on_the_stack(_entered_by) if _entered_by else ()
    while frame and frame.block:
        if isinstance(frame.block.owner, Remark) and not frame.block.is_hidden(running):
            yield frame.block.owner
        frame = frame.outer


def adopt(frame: Frame) -> None:
    """For work that began under `frame`, and goes on in a context that has no run."""
    if current_frame().run is None:
        _frame.set(frame)


def enter(
    owner: object,
    outer: Frame,
    run: Run | None,
    receipt: Receipt | None,
    call: CallCore | None,
    in_body: bool,
    generator: FrameType | None = None,
) -> Block:
    # Frames link to each other, because many tasks may be inside one run or receipt at once.
    block = Block(owner, generator)
    before = _frame.get()
    while before.block and before.block.has_ended:
        before = before.before or _EMPTY
    _frame.set(frame := Frame(run, receipt, call, in_body, block, outer, before))
    if generator:
        _entered_by.setdefault(generator, []).append(frame)
        if owner is not run:  # A fixture that yields inside a run means to lend it.
            block.bar_this_worker()
    return block


def leave(owner: object) -> Block | None:
    """The block that was left, or None in a context that `owner` never entered."""
    frame: Frame | None = _frame.get()
    if _entered_by or not (frame and frame.block and frame.block.owner is owner):
        frame = _owned_by(owner, current_frame()) or _owned_by(owner, frame)
    if not (frame and (block := frame.block)):
        return None
    if not block.generator or _frame.get().block is block:
        _frame.set(frame.before or _EMPTY)
    if block.generator:
        end(block)
    return block


def end(block: Block) -> None:
    """Ends it in the contexts that inherited it too."""
    if generator := block.generator:
        _entered_by[generator] = [f for f in _entered_by[generator] if f.block is not block]
        if not _entered_by[generator]:
            del _entered_by[generator]
    block.end()


def _owned_by(owner: object, frame: Frame | None) -> Frame | None:
    while frame and frame.block and frame.block.owner is not owner:
        frame = frame.outer
    return frame if frame and frame.block else None


def _is_directly_inside(frame: Frame, block: Block) -> bool:
    """With no other generator's block between them."""
    while frame.block and not frame.block.generator and frame.outer:
        frame = frame.outer
    return frame.block is block


def _visible(frame: Frame, running: Container[FrameType]) -> Frame:
    while (block := frame.block) and block.is_hidden(running):
        frame = frame.before or _EMPTY
    if block is None:
        return frame
    if isinstance(block.owner, Remark):
        outer = _visible(frame.outer or _EMPTY, running)
        return outer._replace(block=block, outer=frame.outer, before=frame.before)
    if block.owner is frame.run and (frame.receipt or frame.call):
        # A run only passes these on, for as long as they last.
        outer = _visible(frame.outer or _EMPTY, running)
        return frame._replace(receipt=outer.receipt, call=outer.call, in_body=outer.in_body)
    return frame


def current_run() -> Run | None:
    """Returns the `Run` that this code is inside, or `None`."""
    return current_frame().run


def current_run_id() -> str | None:
    return run.id if (run := current_run()) else None


def current_token() -> str | None:
    """Returns the context token of the tool call that this code is inside, or `None`."""
    call = current_frame().call
    return call.token if call else None
