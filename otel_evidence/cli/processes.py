"""Runs a command as a shell would, and waits for what it leaves running."""

import contextlib
import ctypes
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from otel_evidence.contract.errors import ConfigError

_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")]
_FROM_KEYBOARD = ("SIGINT", "SIGQUIT")
_PR_SET_CHILD_SUBREAPER = 36
_POLL_SECONDS = 0.02
# Where orphans cannot be watched, they get this long.
_BLIND_WAIT_SECONDS = 1.0


class Ending(NamedTuple):
    # As a shell gives it: 128 plus the number of a signal that cut the command short.
    status: int
    left_running: bool


def run_to_end(
    arguments: Sequence[str],
    environment: Mapping[str, str],
    stdout: int | None,
    wait: float,
    on_end: Callable[[], None],
) -> Ending:
    """`wait` is how long processes may outlive the command before we stop waiting for them.

    `on_end` stops any other children of ours, which would be taken for such processes.
    """
    adopts_orphans = _adopt_orphans()
    received: list[int] = []
    process: subprocess.Popen[bytes] | None = None

    def pass_on(number: int, frame: object) -> None:
        received.append(number)
        if process and process.returncode is None and not _terminal_delivers(number):
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, number)

    with _handling_signals(pass_on):
        try:
            # Descriptors that we inherited, such as make's job server, are the command's too.
            process = subprocess.Popen(arguments, env=environment, stdout=stdout, close_fds=False)
        except OSError as error:
            raise _cannot_be_run(arguments[0], error) from None
        if received:  # it came while the command was starting
            process.send_signal(received[0])
        code = _reap_until_end(process) if adopts_orphans else process.wait()
        on_end()
        deadline = time.monotonic() + (wait if adopts_orphans else min(wait, _BLIND_WAIT_SECONDS))
        signals_so_far = len(received)
        while not adopts_orphans or _has_children():
            if time.monotonic() >= deadline or len(received) > signals_so_far:
                break
            time.sleep(_POLL_SECONDS)
    if received and not code:  # a command that was stopped did not do all its work
        code = -received[0]
    return Ending(128 - code if code < 0 else code, adopts_orphans and _has_children())


def _cannot_be_run(program: str, error: OSError) -> ConfigError:
    if variable := re.match(r"\w+=", program):  # its value may be a secret
        return ConfigError(f"{variable[0]}...: is no program; to set a variable, put `env` first")
    advice = ""
    if os.path.isfile(program):  # noqa: PTH113 (never raises)
        advice = "; for a script, put its interpreter first, as in: run -- python agent.py"
    elif " " in program:
        advice = "; leave out the quotes around the command, or put `sh -c` before them"
    return ConfigError(f"{program}: cannot be run: {error.strerror}{advice}")


@contextlib.contextmanager
def _handling_signals(handler: Callable[[int, object], None]) -> Iterator[None]:
    # One that is ignored, as under `nohup`, stays so for the command too.
    wanted = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, handler) for number in wanted}
    try:
        yield
    finally:
        for number, action in previous.items():
            signal.signal(number, action)


def _terminal_delivers(number: int) -> bool:
    """A key press reaches the whole foreground group, and a second Ctrl-C would cut a flush."""
    if signal.Signals(number).name not in _FROM_KEYBOARD:
        return False
    if sys.platform == "win32":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _adopt_orphans() -> bool:
    """Makes every descendant whose parent ends a child of ours, so that we can wait for it."""
    if sys.platform != "linux":
        return False
    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


def _reap_until_end(process: "subprocess.Popen[bytes]") -> int:
    while process.returncode is None:
        pid, status = os.wait()
        if pid == process.pid:
            process.returncode = os.waitstatus_to_exitcode(status)
    return process.returncode


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True
