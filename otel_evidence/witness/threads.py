"""Makes work that a call hands to another thread send that call's token.

Python gives a new thread, and a pool's job, an empty context. Only the token and the web request
are handed on here, so the application's own context variables behave as before.
"""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from otel_evidence.record.activity import Request, current_request, working_for
from otel_evidence.witness.tokens import NOBODY, Sender, is_side_thread, known_sender, sending_as


def as_sender(
    sender: Sender | None, work: Callable[..., Any], *, outlives_call: bool = True
) -> Callable[..., Any]:
    """`work`, made to send a token wherever and whenever it runs."""
    if sender is None:
        return work

    @functools.wraps(work)
    def carrying(*arguments: Any, **options: Any) -> Any:
        with sending_as(sender, outlives_call=outlives_call):
            return work(*arguments, **options)

    return carrying


def _in_request(request: Request | None, work: Any, *, is_side: bool) -> Any:
    if request is None:
        return work

    @functools.wraps(work)
    def carrying(*arguments: Any, **options: Any) -> Any:
        reset = is_side_thread.set(is_side)
        try:
            with working_for(request):
                return work(*arguments, **options)
        finally:
            is_side_thread.reset(reset)

    return carrying


@functools.cache
def follow_threads() -> None:
    start = threading.Thread.start
    submit: Callable[..., Future[Any]] = ThreadPoolExecutor.submit

    @functools.wraps(start)
    def start_carrying(thread: Any) -> None:
        # A thread that outlives its call may have gone on to serve others.
        if (sender := known_sender()) and sender.call:
            thread.run = as_sender(sender, thread.run, outlives_call=False)
        if request := current_request():
            thread.run = _in_request(request, thread.run, is_side=True)
        start(thread)

    @functools.wraps(submit)
    def submit_carrying(pool: Any, job: Any, /, *arguments: Any, **options: Any) -> Future[Any]:
        job = as_sender(known_sender(), job)
        job = _in_request(current_request(), job, is_side=is_side_thread.get())
        # A worker that the pool starts now will run other jobs too.
        with sending_as(NOBODY), working_for(None):
            return submit(pool, job, *arguments, **options)

    threading.Thread.start = start_carrying  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_carrying  # type: ignore[method-assign]
