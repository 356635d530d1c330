"""How far a `with` reaches, where context variables alone get it wrong.

A generator has no context of its own. What it enters leaks to its consumer, is lost when another
thread runs its next step, and is never left if another task closes it. So a block that a generator
opened is tied to that generator, and is found on the call stack.
"""

import asyncio
import inspect
import sys
import threading
from collections.abc import Container
from types import FrameType
from weakref import WeakSet

_GENERATORS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
# These enter a block for their caller.
_HELPERS = frozenset({"__enter__", "__aenter__", "enter_context", "enter_async_context"})


class Block:
    """One `with` on a run, a receipt or a call. Every context that inherits it shares this."""

    __slots__ = ("_barred", "generator", "has_ended", "owner")

    def __init__(self, owner: object, generator: FrameType | None = None) -> None:
        self.owner = owner
        self.generator = generator
        self.has_ended = False
        self._barred: WeakSet[object] | None = None

    def is_hidden(self, running: Container[FrameType]) -> bool:
        """`running` are the generators on the call stack."""
        if self.has_ended or not self._barred:
            return self.has_ended
        return self.generator not in running and _worker() in self._barred

    def bar_this_worker(self) -> None:
        """This task or thread is inside the block only while it runs the block's generator."""
        if self._barred is None:
            self._barred = WeakSet()
        self._barred.add(_worker())

    def end(self) -> None:
        """In every context. A task that was just made inside the block still starts inside it."""
        self.generator = None
        if task := _current_task():
            self.bar_this_worker()
            task.get_loop().call_soon(self.end_now)
        else:
            self.end_now()

    def end_now(self) -> None:
        self.generator, self.has_ended = None, True


def entering_generator() -> FrameType | None:
    """For `__enter__`: the generator whose `with` this is, directly or through a helper."""
    code: FrameType | None = sys._getframe(2)  # noqa: SLF001
    while code:
        is_generator, caller = code.f_code.co_flags & _GENERATORS, code.f_back
        is_context_manager = is_generator and caller and caller.f_code.co_name in _HELPERS
        if not (is_context_manager or code.f_code.co_name in _HELPERS):
            return code if is_generator else None
        code = caller
    return None


def on_the_stack(generators: Container[FrameType]) -> list[FrameType]:
    """Those that are running this code, the innermost first."""
    code: FrameType | None = sys._getframe(1)  # noqa: SLF001
    found = []
    while code:
        if code in generators:
            found.append(code)
        code = code.f_back
    return found


def _current_task() -> asyncio.Task[object] | None:
    loop = asyncio._get_running_loop()  # noqa: SLF001
    return asyncio.current_task(loop) if loop else None


def _worker() -> object:
    # Async SQLAlchemy works in a greenlet, whose stack does not show the generator that awaits it.
    if (greenlet := sys.modules.get("greenlet")) and greenlet.getcurrent().parent is not None:
        return greenlet.getcurrent()
    return _current_task() or threading.current_thread()
