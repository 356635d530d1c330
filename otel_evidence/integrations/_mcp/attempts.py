"""The client's tool calls that outlast a request: those that pause, and background tasks."""

import contextvars
import json
from collections import deque
from dataclasses import dataclass, field, replace

from otel_evidence.contract import ids
from otel_evidence.integrations._mcp.wire import Json
from otel_evidence.record import context
from otel_evidence.record.call import CallCore
from otel_evidence.record.deciding import ToolRequest
from otel_evidence.record.receipt import Receipt
from otel_evidence.record.tools import Arguments, Tool

MAX_REMEMBERED = 1024


@dataclass
class Attempt:
    """One tool call, over all of its rounds."""

    tool: Tool
    arguments: Arguments
    receipt: Receipt | None
    request: ToolRequest | None = None  # if our decision point was asked
    is_decided_here: bool = False
    began: int = field(default_factory=ids.now)
    # What the server has asked, by key.
    questions: dict[str, Json] = field(default_factory=dict)


@dataclass(eq=False)
class Flight:
    """A round that awaits its result, or a task that awaits an answer from the user."""

    attempt: Attempt
    call: CallCore
    context: contextvars.Context


class Pauses:
    def __init__(self) -> None:
        self._waiting: deque[tuple[str, Attempt]] = deque(maxlen=MAX_REMEMBERED)
        self._answered: deque[tuple[str, Attempt]] = deque(maxlen=MAX_REMEMBERED)

    def add(self, params: Json, result: Json, attempt: Attempt) -> None:
        self._waiting.appendleft((_continuation(params, result), attempt))

    def resume(self, params: Json) -> Attempt | None:
        """The latest that fits, since an earlier one like it may have been abandoned."""
        if "requestState" not in params and "inputResponses" not in params:
            return None
        wanted = _continuation(params, params)
        for position, (continuation, attempt) in enumerate(self._waiting):
            if continuation == wanted:
                del self._waiting[position]
                return attempt
        return next((replace(each) for known, each in self._answered if known == wanted), None)

    def keep_answered(self, params: Json, attempt: Attempt) -> None:
        """An answer that is sent again is the same approval."""
        # The request would keep its whole run in memory.
        self._answered.appendleft((_continuation(params, params), replace(attempt, request=None)))


def _continuation(params: Json, with_state: Json) -> str:
    """What the next round of a call repeats."""
    frame = context.current_frame()
    within = (frame.run and frame.run.id, frame.receipt and frame.receipt.action_id)
    enclosing = frame.call and frame.call.action_id
    repeated = (params["name"], params.get("arguments"), with_state.get("requestState"))
    return json.dumps([*within, enclosing, *repeated], sort_keys=True, default=repr)
