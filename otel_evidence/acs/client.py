"""The Observed Agent: asks a Guardian before each step, and records what it answered."""

from __future__ import annotations

import functools
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Self, cast, get_args

from opentelemetry.trace import TracerProvider

from otel_evidence.acs import payloads, protocol
from otel_evidence.acs.keys import EnvelopeKey
from otel_evidence.acs.modifications import modified_arguments, modified_content
from otel_evidence.acs.payloads import Hook
from otel_evidence.acs.protocol import Json, StepRefusedError, Verdict
from otel_evidence.acs.sessions import Sessions, Settings
from otel_evidence.acs.transport import Transport
from otel_evidence.contract import ids, names
from otel_evidence.contract.errors import ConfigError
from otel_evidence.record import deciding, values
from otel_evidence.record.core import core
from otel_evidence.record.deciding import Answer, Decision, DecisionPoint, ToolRequest, Undecided
from otel_evidence.record.receipt import Receipt
from otel_evidence.record.run import (
    DEFAULT_LIFETIME_SECONDS,
    Origin,
    Outcome,
    Prompt,
    Run,
    ToolReference,
)
from otel_evidence.record.tools import Arguments

if TYPE_CHECKING:
    import httpx

EndReason = Literal["completed", "cancelled", "error", "timeout", "abandoned"]


@dataclass(frozen=True)
class Authorization:
    """If it `proceeds`, run the tool with `arguments` inside `with authorization:`."""

    request: ToolRequest
    # None where the call goes on undecided.
    receipt: Receipt | None
    arguments: Arguments = field(repr=False)
    proceeds: bool

    def __enter__(self) -> Self:
        if self.receipt:
            self.receipt.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        if self.receipt:
            self.receipt.__exit__(*exception)


class GuardianClient(DecisionPoint):
    """Pass it to an integration as `decide`, or call it by hand. See docs/acs.md.

    A step that is not a tool call raises `StepRefusedError` where the Guardian withholds it.
    """

    def __init__(
        self,
        url: str,
        *,
        agent_id: str,
        key: EnvelopeKey,
        on_decision_failure: Literal["deny", "proceed"] = "deny",
        on_handshake_failure: Literal["refuse", "proceed"] = "refuse",
        timeout: float = 30.0,
        wire_log: str | os.PathLike[str] | None = None,
        tracer_provider: TracerProvider | None = None,
        http_client: httpx.Client | None = None,
    ) -> None:
        if on_decision_failure not in ("deny", "proceed"):
            raise ConfigError("`on_decision_failure` is 'deny' or 'proceed'")
        if on_handshake_failure not in ("refuse", "proceed"):
            raise ConfigError("`on_handshake_failure` is 'refuse' or 'proceed'")
        if not (isinstance(agent_id, str) and agent_id and 0 < timeout <= 86_400):
            raise ConfigError("a client needs an `agent_id`, and a `timeout` of at most a day")
        self._transport = Transport(url, key, http_client, wire_log)
        name = hashlib.sha256(ascii((url, agent_id)).encode()).hexdigest()[:8]
        postures = (on_decision_failure, on_handshake_failure)
        settings = Settings(values.text(agent_id), *postures, timeout, tracer_provider, name)
        self._sessions = Sessions(self._transport, settings)

    @contextmanager
    def session(self, run: Run) -> Iterator[None]:
        """Starts the run's session now, not at its first step, and ends it with the block."""
        self._sessions.start(run)
        try:
            yield
        except BaseException as error:
            self.end_session(run, end_reason(error))
            raise
        self.end_session(run)

    def end_session(self, run: Run, reason: EndReason = "completed") -> None:
        if reason not in get_args(EndReason):
            raise ConfigError(f"a session's end is one of {', '.join(get_args(EndReason))}")
        self._sessions.end(run, reason)

    def prompt(
        self,
        run: Run,
        content: object,
        *,
        origin: Origin,
        source: str | None = None,
        query: str = "",
    ) -> Any:
        """`run.prompt`, put to the Guardian. Returns the content that the model may see."""
        prompt = run.prompt(content, origin=origin, source=source)
        return self._enter(run, prompt, content, origin, query, may_modify=True)

    def recall(
        self, run: Run, content: object, label: str | None, *, source: str | None = None
    ) -> Any:
        """`run.recall`, put to the Guardian. Returns the content that the model may see."""
        build = functools.partial(payloads.entering, payloads.MEMORY_READ, run)
        prompt = run.recall(content, label, source=source)
        return self._screen(run, payloads.MEMORY_READ, content, lambda: build(prompt, content, ""))

    def remember(self, run: Run, content: object, *, store: str | None = None) -> tuple[Any, str]:
        """`run.remember`, put to the Guardian. Returns the content to store, and its label."""
        build = functools.partial(payloads.memory_write, run, content, store)
        allowed = self._screen(run, payloads.MEMORY_WRITE, content, build)
        return allowed, run.remember(allowed)

    def respond(self, run: Run, content: object) -> Any:
        """Returns the agent's response as the user may see it."""
        build = functools.partial(payloads.agent_response, run, content)
        return self._screen(run, payloads.AGENT_RESPONSE, content, build)

    def authorize(
        self, run: Run, tool: ToolReference, arguments: Arguments, *, call_id: str | None = None
    ) -> Authorization:
        """Asks about a call, and records the verdict. To ask again, pass the same `call_id`."""
        declared = core(run).recorder.declaration(tool)
        request = ToolRequest(run, declared, arguments, call_id or ids.new_id())
        ruling = deciding.record(request, self.decide(request))
        return Authorization(request, ruling.receipt, ruling.arguments, ruling.proceeds)

    def report(self, authorization: Authorization, result: object, *, failed: bool = False) -> Any:
        """Records an executed call's result, and returns it as the model may see it."""
        request = authorization.request
        prompt = request.run.prompt(
            result, origin="tool_output", source=f"tool:{request.tool.name}"
        )
        return self._report(request, prompt, result, failed, may_modify=True)

    def decide(self, request: ToolRequest) -> Answer:
        build = functools.cache(lambda: payloads.tool_request(request))
        reply = self._sessions.ask(request.run, protocol.TOOL_REQUEST, build)
        self._sessions.note(request.run, _call(request), f"{reply.session_id} {reply.request_id}")
        if not (reply.verdict or reply.refusal):
            return Undecided.PROCEED
        verdict, arguments = reply.verdict or Verdict("deny", (reply.refusal,)), None
        if verdict.outcome == "modify":
            if changed := modified_arguments(build(), verdict.modifications, request.arguments):
                arguments = {**request.arguments, **changed}
            else:
                verdict = verdict._replace(outcome="deny", reason_codes=("modify_unsupported",))
        return Decision(
            cast(Outcome, verdict.outcome),
            reason=verdict.reason,
            policy_version=verdict.policy_version,
            arguments=arguments,
            expires_in=_lifetime(verdict),
            fields=verdict.fields(reply.session_id, reply.request_id),
        )

    def on_prompt(
        self, run: Run, prompt: Prompt, content: object, origin: Origin, source: str | None
    ) -> None:
        self._enter(run, prompt, content, origin, "", may_modify=False)

    def on_result(
        self, request: ToolRequest, prompt: Prompt | None, result: object, failed: bool
    ) -> None:
        self._report(request, prompt, result, failed, may_modify=False)

    def on_delegate(self, run: Run, agent: str) -> None:
        if run.depth:
            self._sessions.delegate(run, agent)

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _enter(
        self, run: Run, prompt: Prompt, content: object, origin: str, query: str, may_modify: bool
    ) -> Any:
        hook = payloads.hook_for(run, prompt, origin)
        build = functools.partial(payloads.entering, hook, run, prompt, content, query)
        return self._screen(run, hook, content, build, may_modify)

    def _report(
        self,
        request: ToolRequest,
        prompt: Prompt | None,
        result: object,
        failed: bool,
        may_modify: bool,
    ) -> Any:
        within, _, request_id = self._sessions.noted(request.run, _call(request)).partition(" ")
        build = functools.partial(payloads.tool_result, request, prompt, result, failed, request_id)
        return self._screen(request.run, payloads.TOOL_RESULT, result, build, may_modify, within)

    def _screen(
        self,
        run: Run,
        hook: Hook,
        content: object,
        build: Callable[[], Json],
        may_modify: bool = True,
        within: str = "",
    ) -> Any:
        """An integration cannot replace content, so there a `modify` stops the step."""
        build = functools.cache(build)
        reply = self._sessions.ask(run, hook.method, build, within)
        if may_modify and reply.verdict and reply.verdict.outcome == "modify":
            modified = modified_content(build(), reply.verdict.modifications, hook.path)
            if modified:
                return modified[0]
        if reply.objection == "modify_unsupported":  # the span says only `modify`
            values.logger.warning("%s is refused: modify_unsupported", hook.method)
        if reply.objection:
            raise StepRefusedError(hook.method, reply.objection)
        return content


def end_reason(error: BaseException) -> EndReason:
    return "error" if isinstance(error, Exception) else "cancelled"


def _call(request: ToolRequest) -> str:
    return f"call:{request.run.depth}:{request.tool.name}:{request.call_id}"


def _lifetime(verdict: Verdict) -> float:
    """As long as the Guardian's own receipt says, by its own clock."""
    receipt = verdict.receipt or {}
    expires, time = (
        receipt.get(name.removeprefix(names.PREFIX))
        for name in (names.DECISION_EXPIRES, names.TIME)
    )
    if type(expires) is int and type(time) is int and max(abs(time), abs(expires)) < 2**53:
        return (expires - time) / 1e6
    return DEFAULT_LIFETIME_SECONDS
