"""Calls that became background tasks before their user was asked to confirm them.

A call's event names the decision that governs it, so it is held back until the user answers.
"""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from otel_evidence.integrations._mcp.attempts import MAX_REMEMBERED
from otel_evidence.integrations._mcp.wire import Json
from otel_evidence.record import activity, context
from otel_evidence.record.call import CallCore, Status

State = TypeVar("State")

_ENDINGS: dict[object, Status] = {"completed": "ok", "failed": "error", "cancelled": "error"}


class HeldCalls(Generic[State]):
    def __init__(self) -> None:
        self._held: OrderedDict[str, tuple[CallCore, State]] = OrderedDict()

    @contextmanager
    def running(self, call: CallCore) -> Iterator[None]:
        """Like `with call`, but the call stays unfinished if the block ends by holding it."""
        call.__enter__()
        try:
            yield
        except BaseException as error:
            call.__exit__(type(error))
            raise
        if self._held and next(reversed(self._held.values()))[0] is call:
            context.leave(call)
            activity.call_finished(call)
        else:
            call.__exit__(None)

    def hold(self, task_id: str, call: CallCore, state: State) -> None:
        self.release(task_id, "pending")
        self._held[task_id] = call, state
        if len(self._held) > MAX_REMEMBERED:
            self.release(next(iter(self._held)), "pending")

    def get(self, task_id: str) -> State | None:
        return self._held[task_id][1] if task_id in self._held else None

    def release(self, task_id: str, status: Status) -> None:
        if held := self._held.pop(task_id, None):
            held[0].finish(held[0].status or status)

    def release_if_ended(self, task_id: str, method: str, result: Json) -> None:
        """For a task that ends with no answer. One that is called off under `ask` has not run."""
        status = "ok" if method == "tasks/result" else _ENDINGS.get(str(result.get("status")))
        if status and task_id in self._held:
            receipt = self._held[task_id][0].receipt
            was_asking = result.get("status") == "cancelled" and not (receipt and receipt.permits)
            self.release(task_id, "pending" if was_asking else status)
