"""The one way that an application plugs its policy into any integration."""

import asyncio
import contextvars
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from enum import Enum
from typing import NamedTuple, TypeVar, get_args

from otel_evidence.contract.errors import ConfigError
from otel_evidence.contract.events import PERMITTING
from otel_evidence.record.receipt import Receipt
from otel_evidence.record.run import DEFAULT_LIFETIME_SECONDS, Origin, Outcome, Prompt, Run
from otel_evidence.record.tools import Arguments, Tool
from otel_evidence.record.values import Fields

Value = TypeVar("Value")


@dataclass(frozen=True)
class ToolRequest:
    """A call that an agent wants to make, as a decision point is shown it.

    Args:
        run: The run, which has the principal and the depth.
        tool: The tool's declaration.
        arguments: The arguments that the model chose.
        call_id: The framework's id for the call, if it has one.
    """

    run: Run
    tool: Tool
    arguments: Arguments = field(repr=False)
    call_id: str | None = None


@dataclass(frozen=True)
class Decision:
    """What a decision point answers.

    Where no decision point answers, the framework integrations record these reasons:

    - `allow`: `no_approval_needed`, `approved`, `always_approved` after the person's
      `always_approve`, or `partial_output` for part of a stream, which permits no write.
    - `ask`: `approval_required`.
    - `modify`: `edited`.
    - `deny`: `rejected`, or if the framework does not run the call, `always_rejected`,
      `invalid_arguments`, `guardrail`, `skipped_by_hook` or `cannot_modify`.
    - `defer`: `paused`, for a call that has started and waits, as for a sub-agent's approval.

    Args:
        outcome: `allow`, `modify`, `deny`, `ask` or `defer`.
        reason, policy_version, approver, expires_in, fields: As for `Run.decide`.
        arguments: With `modify`, the arguments that the call runs with.

    Raises:
        ConfigError: The outcome is unknown, the reason or the version is empty, or only one of
            `modify` and `arguments` is given.
    """

    outcome: Outcome
    _: KW_ONLY
    reason: str
    policy_version: str
    arguments: Arguments | None = field(default=None, repr=False)
    approver: str | None = None
    expires_in: float | timedelta = DEFAULT_LIFETIME_SECONDS
    fields: Fields | None = None

    def __post_init__(self) -> None:
        if self.outcome not in get_args(Outcome):
            raise ConfigError(f"a decision's outcome is one of {', '.join(get_args(Outcome))}")
        if not (self.reason and self.policy_version):
            raise ConfigError("a decision needs a reason and a policy version")
        if (self.outcome == "modify") != (self.arguments is not None):
            raise ConfigError("a decision has `arguments` if, and only if, it is `modify`")


class Undecided(Enum):
    """The answer of a point that fails open: the call runs with no receipt, and does not pass."""

    PROCEED = "proceed"


Answer = Decision | Undecided
DecisionFunction = Callable[[ToolRequest], Answer | Awaitable[Answer]]


class DecisionPoint:
    """Subclass it for a policy that also follows the run, and pass it to an integration's `decide`.

    Any method may be `async`. An exception from a method stops the step that it was told of.
    """

    def decide(self, request: ToolRequest) -> Answer | Awaitable[Answer]:
        """Returns the `Decision` about `request`, a `ToolRequest`. A subclass must define it.

        It is asked again when a paused call is resumed, or an MCP client sends a call again. Any
        other return value stops the call.
        """
        raise NotImplementedError

    def on_prompt(
        self, run: Run, prompt: Prompt, content: object, origin: Origin, source: str | None
    ) -> Awaitable[None] | None:
        """Hears that something entered the run. A tool's result goes to `on_result` instead.

        Args:
            run: The run.
            prompt: The recorded `Prompt`.
            content, origin, source: As for `Run.prompt`.
        """
        return None

    def on_result(
        self, request: ToolRequest, prompt: Prompt | None, result: object, failed: bool
    ) -> Awaitable[None] | None:
        """Hears that a call was executed, before the model sees its result.

        Args:
            request: The call.
            prompt: The `Prompt` that records the result, or `None`.
            result: What the tool gave back.
            failed: Whether the call ended in an error.
        """
        return None

    def on_delegate(self, run: Run, agent: str) -> Awaitable[None] | None:
        """Hears that the sub-agent named `agent` starts. `run` is the run as that agent has it."""
        return None


class Ruling(NamedTuple):
    """A recorded answer, and the arguments to run with."""

    receipt: Receipt | None
    arguments: Arguments

    @property
    def proceeds(self) -> bool:
        return self.receipt is None or self.receipt.outcome in PERMITTING


def as_point(decide: DecisionPoint | DecisionFunction) -> DecisionPoint:
    if isinstance(decide, DecisionPoint):
        return decide
    if not callable(decide):
        raise ConfigError("`decide` is a function of a ToolRequest, or a DecisionPoint")
    return _FunctionPoint(decide)


def record(request: ToolRequest, answer: Answer) -> Ruling:
    if answer is Undecided.PROCEED:
        return Ruling(None, request.arguments)
    if not isinstance(answer, Decision):
        raise ConfigError(f"the decision point returned {type(answer).__name__}, not a Decision")
    arguments = request.arguments if answer.arguments is None else answer.arguments
    receipt = request.run.decide(
        request.tool,
        arguments,
        outcome=answer.outcome,
        reason=answer.reason,
        policy_version=answer.policy_version,
        approver=answer.approver,
        expires_in=answer.expires_in,
        call_id=request.call_id,
        fields=answer.fields,
    )
    return Ruling(receipt, arguments)


async def resolved(value: Value | Awaitable[Value]) -> Value:
    """What a point's method returned, for asynchronous code."""
    return await value if inspect.isawaitable(value) else value


def waited(value: Value | Awaitable[Value]) -> Value:
    """What a point's method returned, for synchronous code."""
    if not inspect.isawaitable(value):
        return value
    context = contextvars.copy_context()
    # In a thread, because this one may be inside an event loop already.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: context.run(asyncio.run, resolved(value))).result()


class _FunctionPoint(DecisionPoint):
    def __init__(self, function: DecisionFunction) -> None:
        self._function = function

    def decide(self, request: ToolRequest) -> Answer | Awaitable[Answer]:
        return self._function(request)
