"""Records who decided on a call that came with no context. It never invents an approval."""

import asyncio
import contextvars
import functools
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import replace
from typing import Any, TypeVar

from otel_evidence.acs import AsyncGuardianClient, GuardianClient
from otel_evidence.contract import ids, proxied
from otel_evidence.integrations._answers import repeat
from otel_evidence.integrations._mcp import approvals
from otel_evidence.integrations._mcp.attempts import Attempt
from otel_evidence.integrations._options import Decide
from otel_evidence.proxy.hosts import HostCall
from otel_evidence.record import deciding
from otel_evidence.record.core import core
from otel_evidence.record.deciding import Answer, Decision, Ruling, ToolRequest
from otel_evidence.record.run import Run
from otel_evidence.record.tools import Arguments, Tool

Value = TypeVar("Value")

_UNSEEN = {proxied.PROMPT_FIELD: proxied.UNSEEN}
_AS_REQUESTED = Decision(
    "allow", reason=proxied.HOST_REQUEST, policy_version="trust-host", fields=_UNSEEN
)


class PolicyError(Exception):
    """A decision point raised, which stops the step that it was told of."""


class Decider:
    def __init__(self, run: Run, decide: Decide | None, trusts_host: bool) -> None:
        self.run = run
        self.point = None if decide is None else deciding.as_point(decide)
        self._trusts_host = trusts_host
        self._has_prompt = False
        # Messages go on passing while a policy blocks, and it is still asked one thing at a time.
        self._thread = ThreadPoolExecutor(1, "otel-evidence-decide")

    async def decide(self, tool: Tool, arguments: Arguments, host: HostCall) -> Attempt:
        if not self.point:
            return self.without_a_point(tool, arguments, host)
        self._stand_in_for_the_prompt()
        # If the policy changes its copy in place, the call no longer matches its receipt.
        request = ToolRequest(self.run, tool, deepcopy(arguments), host.call_id or ids.new_id())
        try:
            answer: Answer = await self._consult(self.point.decide, request)
            if isinstance(answer, Decision):
                answer = replace(answer, fields={**(answer.fields or {}), **_UNSEEN})
            ruling = self._record(request, answer, host)
        except Exception as error:
            raise PolicyError("the call was refused: the decision point failed") from error
        return Attempt(tool, ruling.arguments, ruling.receipt, request)

    def without_a_point(self, tool: Tool, arguments: Arguments, host: HostCall) -> Attempt:
        if not self._trusts_host:
            return Attempt(tool, arguments, None)
        self._stand_in_for_the_prompt()
        request = ToolRequest(self.run, tool, arguments, host.call_id)
        return Attempt(tool, arguments, self._record(request, _AS_REQUESTED, host).receipt)

    def record_answer(self, attempt: Attempt, yes: bool) -> None:
        if asked := attempt.receipt:
            reason = approvals.APPROVED if yes else approvals.REJECTED
            attempt.receipt = repeat(self.run, asked, "allow" if yes else "deny", reason=reason)

    async def show_result(self, attempt: Attempt, content: object, failed: bool) -> None:
        try:
            if self.point and attempt.request:
                await self._consult(self.point.on_result, attempt.request, None, content, failed)
        except Exception as error:
            raise PolicyError("the call ran, and the decision point withheld its result") from error

    async def close(self) -> None:
        if isinstance(self.point, GuardianClient | AsyncGuardianClient) and self._has_prompt:
            await self._consult(self.point.end_session, self.run)

    def _record(self, request: ToolRequest, answer: Answer, host: HostCall) -> Ruling:
        given, call_id = core(self.run).given_actions, request.call_id or ""
        given[call_id] = host.action_id
        try:
            return deciding.record(request, answer)
        finally:
            del given[call_id]

    def _stand_in_for_the_prompt(self) -> None:
        """It is the run's only prompt. Without the user's words, any target could look planted."""
        if not self._has_prompt:
            self._has_prompt = True
            self.run.prompt("", origin="system", source="proxy:prompt-not-seen")

    async def _consult(
        self, method: Callable[..., Value | Awaitable[Value]], *arguments: Any
    ) -> Value:
        with self.run:
            work = functools.partial(contextvars.copy_context().run, method, *arguments)
            return await deciding.resolved(await asyncio.wrap_future(self._thread.submit(work)))
