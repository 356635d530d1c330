"""The client for asyncio.

Steps run on threads of its own. So one client serves any number of event loops, and a step that
is cancelled still ends, is audited, and leaves its session whole.
"""

import asyncio
import contextvars
import functools
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from otel_evidence.acs.client import GuardianClient, end_reason
from otel_evidence.acs.keys import EnvelopeKey
from otel_evidence.record.deciding import DecisionPoint
from otel_evidence.record.run import Run

MAX_STEPS_AT_ONCE = 64

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def _awaitable(
    method: Callable[Concatenate[GuardianClient, Parameters], Result],
) -> Callable[Concatenate["AsyncGuardianClient", Parameters], Coroutine[Any, Any, Result]]:
    @functools.wraps(method)
    async def step(
        self: "AsyncGuardianClient", /, *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> Result:
        return await self._in_thread(lambda: method(self._client, *args, **kwargs))

    return step


class AsyncGuardianClient(DecisionPoint):
    """A `GuardianClient` whose methods are awaited. Use it and `session` in an `async with`.

    It sends up to 64 steps at once, on threads of its own.

    Args:
        url, agent_id, key, options: As for `GuardianClient`, whose errors it raises.
    """

    def __init__(self, url: str, *, agent_id: str, key: EnvelopeKey, **options: Any) -> None:
        self._client = GuardianClient(url, agent_id=agent_id, key=key, **options)
        self._threads = ThreadPoolExecutor(MAX_STEPS_AT_ONCE, "otel-evidence-acs")

    end_session = _awaitable(GuardianClient.end_session)
    prompt = _awaitable(GuardianClient.prompt)
    recall = _awaitable(GuardianClient.recall)
    remember = _awaitable(GuardianClient.remember)
    respond = _awaitable(GuardianClient.respond)
    authorize = _awaitable(GuardianClient.authorize)
    report = _awaitable(GuardianClient.report)
    decide = _awaitable(GuardianClient.decide)
    on_prompt = _awaitable(GuardianClient.on_prompt)
    on_result = _awaitable(GuardianClient.on_result)
    on_delegate = _awaitable(GuardianClient.on_delegate)

    @asynccontextmanager
    async def session(self, run: Run) -> AsyncIterator[None]:
        """Starts the session of `run` now, and ends it with the `async with` block."""
        await self._in_thread(lambda: self._client._sessions.start(run))  # noqa: SLF001
        try:
            yield
        except BaseException as error:
            await self.end_session(run, end_reason(error))
            raise
        await self.end_session(run)

    async def close(self) -> None:
        """Waits for the steps that are under way, and closes its connection."""
        await asyncio.to_thread(self._threads.shutdown)
        self._client.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _in_thread(self, work: Callable[[], Result]) -> Result:
        context = contextvars.copy_context()
        return await asyncio.wrap_future(self._threads.submit(context.run, work))
