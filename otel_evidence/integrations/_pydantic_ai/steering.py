"""What the application enqueues on a running agent, outside any tool, is the user's word.

The framework keeps no note of who enqueued a message, so `AgentRun.enqueue` is wrapped.
"""

import functools
from typing import Any
from weakref import finalize

from pydantic_ai import AgentRun
from pydantic_ai.messages import TextContent, UserPromptPart

from otel_evidence.record import context

# By the framework's id for the run, for as long as the run exists.
_said: dict[str | None, list[str]] = {}


def is_steering(run_id: str | None, text: str) -> bool:
    return text in _said.get(run_id, ())


def _noting(enqueue: Any) -> Any:
    @functools.wraps(enqueue)
    def noting(run: AgentRun[Any, Any], *content: Any, **options: Any) -> Any:
        if context.current_frame().call is None:
            if run.run_id not in _said:
                finalize(run, _said.pop, run.run_id, None)
            items = (each.content if isinstance(each, UserPromptPart) else each for each in content)
            texts = (each.content if isinstance(each, TextContent) else each for each in items)
            _said.setdefault(run.run_id, []).extend(t for t in texts if isinstance(t, str))
        return enqueue(run, *content, **options)

    return noting


AgentRun.enqueue = _noting(AgentRun.enqueue)  # type: ignore[method-assign]
