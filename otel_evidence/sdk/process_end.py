"""Calls a function before the process ends, also where Python runs no `atexit` function.

uvicorn ends by raising SIGTERM again once it has stopped, and the children of Celery and of
`multiprocessing` by `os._exit`. So the three calls that end a process in these ways are wrapped.
SIGTERM gets a handler only where it has none, and the process still dies of it.
"""

import _thread
import atexit
import functools
import multiprocessing.util
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType, ModuleType
from typing import Any

_FATAL = [s for s in signal.Signals if s.name in ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT")]


class ProcessEnd:
    """`finish` is told whether the end is abrupt. It may be called again, and must be bounded."""

    def __init__(self, finish: Callable[[bool], None]) -> None:
        self._finish = finish
        self._is_wrapped = False

    def watch(self) -> None:
        """Call it again wherever a server may have reset the signals, as after a fork."""
        if not self._is_wrapped:
            self._is_wrapped = True
            self.go_first()
            self._wrap(os, "_exit", lambda *_, **__: True)
            self._wrap(os, "kill", lambda pid, number: pid == os.getpid() and _is_fatal(number))
            self._wrap(signal, "raise_signal", _is_fatal)
            multiprocessing.util.register_after_fork(self, ProcessEnd._leave_sigterm_to_a_pool)
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and _is_fatal(signal.SIGTERM) and not is_pool_worker():
            signal.signal(signal.SIGTERM, self._on_sigterm)

    def go_first(self) -> None:
        """Has `finish` run before the `atexit` functions that are registered so far."""
        atexit.register(self._finish, False)

    def _wrap(self, module: ModuleType, name: str, ends_process: Callable[..., bool]) -> None:
        original = getattr(module, name)

        @functools.wraps(original, assigned=("__name__", "__qualname__", "__doc__"))
        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            with suppress(BaseException):  # Nothing may prevent the call.
                if ends_process(*arguments, **keywords):
                    self._finish(True)
            return original(*arguments, **keywords)

        wrapper.__module__ = module.__name__
        setattr(module, name, wrapper)

    def _on_sigterm(self, number: int, frame: FrameType | None) -> None:
        # A handler that replaced this one may call it, where it would have found nothing to call.
        if signal.getsignal(number) != self._on_sigterm:
            return
        signal.signal(number, signal.SIG_DFL)
        if "gevent" in _thread.start_new_thread.__module__:
            # gevent runs handlers in its event loop, where nothing can wait.
            _thread.start_new_thread(os.kill, (os.getpid(), number))
        else:
            signal.raise_signal(number)

    def _leave_sigterm_to_a_pool(self) -> None:
        """A handler can miss a signal that comes just before a wait, and the pool would hang."""
        if is_pool_worker() and signal.getsignal(signal.SIGTERM) == self._on_sigterm:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def signals_held() -> Iterator[None]:
    """Signals to stop wait until the block ends. A thread that is started in it never takes one."""
    if sys.platform == "win32":
        yield
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _FATAL)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def is_pool_worker() -> bool:
    """Whether `multiprocessing` will kill this process when its pool or its parent ends."""
    return bool(multiprocessing.parent_process() and multiprocessing.current_process().daemon)


def _is_fatal(number: int) -> bool:
    # The first process of a container dies of no signal that it does not handle.
    return number in _FATAL and signal.getsignal(number) == signal.SIG_DFL and os.getpid() != 1
