"""Calls a function before the process ends, also where Python runs no `atexit` function.

uvicorn ends by raising SIGTERM again once it has stopped, and the children of Celery and of
`multiprocessing` by `os._exit`. So the three calls that end a process in these ways are wrapped.
So are the two that replace it with another program. SIGTERM and SIGHUP get a handler only where
they have none, and the process still dies of them.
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
# SIGINT raises an exception, and SIGQUIT has to stop a process even where no handler can run.
_HANDLED = [s for s in _FATAL if s.name in ("SIGTERM", "SIGHUP")]


class ProcessEnd:
    """`finish` is told whether the end is abrupt. It may be called again, and must be bounded.

    `flush` takes its place before an `exec`, which may fail and leave the process running.
    """

    def __init__(self, finish: Callable[[bool], None], flush: Callable[[], None]) -> None:
        self._finish, self._flush = finish, flush
        self._is_wrapped = False

    def watch(self) -> None:
        """Call it again wherever a server may have reset the signals, as after a fork."""
        if not self._is_wrapped:
            self._is_wrapped = True
            self.go_first()
            _precede(os, "_exit", lambda *_, **__: self._finish(True))
            _precede(os, "kill", self._before_signal)
            _precede(signal, "raise_signal", lambda each: self._before_signal(os.getpid(), each))
            for name in ("execv", "execve"):  # The other forms of `exec` call these.
                _precede(os, name, lambda *_, **__: self._flush())
            multiprocessing.util.register_after_fork(self, ProcessEnd._leave_signals_to_a_pool)
        if threading.current_thread() is threading.main_thread() and not is_pool_worker():
            for number in filter(_is_fatal, _HANDLED):
                signal.signal(number, self._on_signal)

    def go_first(self) -> None:
        """Has `finish` run before the `atexit` functions that are registered so far."""
        atexit.register(self._finish, False)

    def _before_signal(self, pid: int, number: int) -> None:
        if pid == os.getpid() and _is_fatal(number):
            self._finish(True)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        # A handler that replaced this one may call it, where it would have found nothing to call.
        if signal.getsignal(number) != self._on_signal:
            return
        signal.signal(number, signal.SIG_DFL)
        if "gevent" in _thread.start_new_thread.__module__:
            # gevent runs handlers in its event loop, where nothing can wait.
            _thread.start_new_thread(os.kill, (os.getpid(), number))
        else:
            signal.raise_signal(number)

    def _leave_signals_to_a_pool(self) -> None:
        """A handler can miss a signal that comes just before a wait, and the pool would hang."""
        for number in _HANDLED:
            if is_pool_worker() and signal.getsignal(number) == self._on_signal:
                signal.signal(number, signal.SIG_DFL)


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


def _precede(module: ModuleType, name: str, first: Callable[..., None]) -> None:
    original = getattr(module, name)

    @functools.wraps(original, assigned=("__name__", "__qualname__", "__doc__"))
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        with suppress(BaseException):  # Nothing may prevent the call.
            first(*arguments, **keywords)
        return original(*arguments, **keywords)

    wrapper.__module__ = module.__name__
    setattr(module, name, wrapper)


def _is_fatal(number: int) -> bool:
    # The first process of a container dies of no signal that it does not handle.
    return number in _FATAL and signal.getsignal(number) == signal.SIG_DFL and os.getpid() != 1
