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
    """A Guardian's answer about a call. If it `proceeds`, run the tool inside a `with` on it.

    Attributes:
        request: The `ToolRequest` that was asked about.
        receipt: The recorded decision, or `None` if the call goes on undecided.
        arguments: The arguments to run with, which the Guardian may have modified.
        proceeds: Whether the call may run.
    """

    request: ToolRequest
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
    """Asks an ACS Guardian before each step, and records what it answered.

    Pass it to an integration as `decide`, or call its methods yourself. A method that sends any
    step but a tool call raises `StepRefusedError` if the Guardian withholds that step. Any of them
    raises it if the session cannot start. A `with` closes the client.

    A run's steps are sent one at a time. The first step of each `run.delegate()` sends
    `subagentStart` and opens a session of its own, which sub-agents that run side by side at one
    depth share. Each failure to get a verdict is logged, put on the step's span, and counted in
    `sessionEnd`.

    Every value is sent with a provenance label, and a prompt's `provenance_id` is its event id. An
    argument is `agent_generated`, and derives from the instruction and from the prompts that gave
    its value. Free text that no prompt holds derives from all that are untrusted.

    Args:
        url: The Guardian's HTTP address.
        agent_id: The agent's name. A client with the same URL and name continues a saved run's
            session.
        key: A `SharedSecret` or `MlDsaKeys`.
        on_decision_failure: `deny` or `proceed`, for a step that meets a timeout, no connection, an
            internal error or a reply that is not JSON-RPC. A handshake that says `deny` overrides
            `proceed`. Everything else is always denied: a bad signature, a replayed reply, an
            unreadable verdict, an ACS error code, a JSON-RPC refusal (-32700, -32600, -32602), HTTP
            4xx, a reply over 16 MiB, and arguments with no JSON form.
        on_handshake_failure: `refuse` or `proceed`, for the same failures in the handshake. With
            `proceed`, each step tries the handshake again.
        timeout: Seconds for the handshake, and the most that the Guardian may set for a step.
        wire_log: A file to append each exchange to. It holds content in the clear.
        tracer_provider: Gets the `acs-trace` spans, which hold no content and so no
            `acs.reasoning`. The default is the global one.
        http_client: An `httpx.Client` of your own, for certificates and proxies.

    Raises:
        ConfigError: An option has the wrong form, or the wire log cannot be written.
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
        """Starts the session of `run` now, and ends it with the `with` block.

        It sends the handshake, `sessionStart` and `sessionEnd`. Without it, a session starts at the
        run's first step.
        """
        self._sessions.start(run)
        try:
            yield
        except BaseException as error:
            self.end_session(run, end_reason(error))
            raise
        self.end_session(run)

    def end_session(self, run: Run, reason: EndReason = "completed") -> None:
        """Sends `sessionEnd` for `run`.

        Args:
            reason: `completed`, `cancelled`, `error`, `timeout` or `abandoned`.

        Raises:
            ConfigError: The reason is none of those.
        """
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
        """Records a prompt in `run`, as it is passed, and puts it to the Guardian.

        Args:
            content, source: As for `Run.prompt`.
            origin: It chooses the hook. `user_input` is `userMessage`. `system`, `a2a_inbound` and
                `agent_generated` are `agentTrigger`. The rest are `knowledgeRetrieval`.
            query: What was searched for, in a retrieval.

        Returns:
            The content that the model may see.
        """
        prompt = run.prompt(content, origin=origin, source=source)
        return self._enter(run, prompt, content, origin, query, may_modify=True)

    def recall(
        self, run: Run, content: object, label: str | None, *, source: str | None = None
    ) -> Any:
        """Records a read from memory in `run`, and sends `memoryContextRetrieval`.

        Args:
            content, label, source: As for `Run.recall`.

        Returns:
            The content that the model may see.
        """
        build = functools.partial(payloads.entering, payloads.MEMORY_READ, run)
        prompt = run.recall(content, label, source=source)
        return self._screen(run, payloads.MEMORY_READ, content, lambda: build(prompt, content, ""))

    def remember(self, run: Run, content: object, *, store: str | None = None) -> tuple[Any, str]:
        """Sends `memoryStore`, for `content` that `run` would write to the memory named `store`.

        Returns:
            The content to store, and its label from `Run.remember`.
        """
        build = functools.partial(payloads.memory_write, run, content, store)
        allowed = self._screen(run, payloads.MEMORY_WRITE, content, build)
        return allowed, run.remember(allowed)

    def respond(self, run: Run, content: object) -> Any:
        """Sends the `content` of the answer in `run` as `agentResponse`.

        Returns:
            The answer as the user may see it.
        """
        build = functools.partial(payloads.agent_response, run, content)
        return self._screen(run, payloads.AGENT_RESPONSE, content, build)

    def authorize(
        self, run: Run, tool: ToolReference, arguments: Arguments, *, call_id: str | None = None
    ) -> Authorization:
        """Sends `toolCallRequest`, and records the verdict as a decision in `run`.

        The decision has the fields `custom.acs.session_id`, `custom.acs.request_id` and
        `custom.acs.chain_hash`. A modification that does not apply in full is a denial with the
        reason `modify_unsupported`, and so is a redaction inside an argument that is not plain
        JSON.

        Bytes (as base64), integers from 2^53 up and NaN are sent as text, and a `SecretStr` as its
        mask. A tool's `ignore` arguments, and defaults that the call leaves out, are not sent. An
        argument named `command` is also sent as `raw_command`, where the reference policy looks for
        a shell's destinations.

        Args:
            tool, arguments: As for `Run.decide`.
            call_id: To ask again after `ask` or `defer`, pass the same id.

        Returns:
            An `Authorization`.
        """
        declared = core(run).recorder.declaration(tool)
        request = ToolRequest(run, declared, arguments, call_id or ids.new_id())
        ruling = deciding.record(request, self.decide(request))
        return Authorization(request, ruling.receipt, ruling.arguments, ruling.proceeds)

    def report(self, authorization: Authorization, result: object, *, failed: bool = False) -> Any:
        """Records the result of an executed call, and sends `toolCallResult`.

        The Go reference Guardian refuses a body over its `max_body_bytes`, 1 MiB as shipped, so a
        larger result is withheld from the model after its tool has run.

        Args:
            authorization: What `authorize` returned.
            result: What the tool gave back.
            failed: Whether the call ended in an error.

        Returns:
            The result as the model may see it.
        """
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
        """Closes its connection. It ends no session."""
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
