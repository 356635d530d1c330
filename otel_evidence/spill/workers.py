"""Runs one function on many tasks, in copies of this process.

A copy has all that this process had when it was made, so only tasks and results are sent. The
pools of the standard library would outlive a parent that is killed, and keep its files open.
"""

import contextlib
import gc
import os
import pickle
import select
import signal
import socket
import sys
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, NoReturn, TypeVar

from otel_evidence.contract.errors import EvidenceError

Task = TypeVar("Task")
Result = TypeVar("Result")

_DIED = "a worker process ended early, perhaps for lack of memory, so there is no verdict"


class _Connection:
    """One end of a pair of sockets. A task can be megabytes, which this copies only once."""

    def __init__(self, end: socket.socket) -> None:
        self._end = end
        self.fileno, self.close = end.fileno, end.close
        end.setblocking(True)

    def send(self, value: object) -> None:
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        self._end.sendall(len(data).to_bytes(8))
        self._end.sendall(data)

    def recv(self) -> Any:
        return pickle.loads(self._read(int.from_bytes(self._read(8))))

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := self._end.recv(size - len(data), socket.MSG_WAITALL)):
                raise EOFError
            data += more
        return data


class Workers(Generic[Task, Result]):
    """With one core, it runs each task in this process."""

    def __init__(self, function: Callable[[Task], Result], cores: int) -> None:
        self._function = function
        self._cores = cores
        self._processes: dict[_Connection, int] = {}
        self._idle: list[_Connection] = []
        self._busy: dict[_Connection, int] = {}
        self._done: dict[int, Result] = {}
        self._tickets = 0

    def submit(self, task: Task) -> int:
        """Waits for a free worker, and returns the ticket for the task's result."""
        self._tickets += 1
        if self._cores <= 1:
            self._done[self._tickets] = self._function(task)
            return self._tickets
        if not self._processes:
            self._start()
        while not self._idle:
            self._receive()
        worker = self._idle.pop()
        try:
            worker.send(task)
        except OSError:
            raise EvidenceError(_DIED) from None
        self._busy[worker] = self._tickets
        return self._tickets

    def result(self, ticket: int) -> Result:
        while ticket not in self._done:
            self._receive()
        return self._done.pop(ticket)

    def map(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Result]]:
        """In order, and only a few tasks ahead of the reader."""
        waiting: deque[tuple[Task, int]] = deque()
        for task in tasks:
            waiting.append((task, self.submit(task)))
            while waiting and (waiting[0][1] in self._done or len(waiting) > 2 * self._cores):
                first, ticket = waiting.popleft()
                yield first, self.result(ticket)
        for task, ticket in waiting:
            yield task, self.result(ticket)

    def close(self) -> None:
        while self._processes:
            connection, process = self._processes.popitem()
            # Whoever started this program may have told the system to clear ended children away.
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.kill(process, signal.SIGKILL)
                os.waitpid(process, 0)
            connection.close()

    def _start(self) -> None:
        # Python would swallow a Ctrl-C during a fork. Workers never hear one: the parent ends them.
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            for _ in range(self._cores):
                ours, theirs = map(_Connection, socket.socketpair())
                if not (process := os.fork()):
                    self._serve(theirs, inherited=[ours, *self._processes])
                theirs.close()
                self._processes[ours] = process
                self._idle.append(ours)
        except OSError as error:
            raise EvidenceError(f"a worker process cannot start: {error.strerror}") from None
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    def _receive(self) -> None:
        busy = select.poll()
        for worker in self._busy:
            busy.register(worker, select.POLLIN)
        ready = dict(busy.poll())
        for worker in [each for each in self._busy if each.fileno() in ready]:
            try:
                result, error = worker.recv()
            except (EOFError, OSError):
                raise EvidenceError(_DIED) from None
            if error:
                raise error
            self._done[self._busy.pop(worker)] = result
            self._idle.append(worker)

    def _serve(self, parent: _Connection, inherited: Iterable[_Connection]) -> NoReturn:
        """It ends when the parent does, and never returns to the parent's work or its buffers."""
        try:
            for connection in inherited:
                connection.close()
            # A search for cycles would copy the parent's pages, and is quickest between tasks.
            gc.disable()
            gc.freeze()
            while True:
                parent.send(self._attempt(parent.recv()))
                gc.collect()
        finally:
            os._exit(1)

    def _attempt(self, task: Task) -> tuple[Result | None, BaseException | None]:
        try:
            return self._function(task), None
        except (EvidenceError, MemoryError) as error:
            return None, error
        except Exception:
            return None, RuntimeError("".join(traceback.format_exception(sys.exception())))


def in_parallel(
    function: Callable[[Task], Result], tasks: Sequence[Task], cores: int
) -> Iterator[Result]:
    """In order. The workers have the tasks already, so those may be anything."""
    workers = Workers[int, Result](lambda place: function(tasks[place]), min(cores, len(tasks)))
    with contextlib.closing(workers):
        for _, result in workers.map(range(len(tasks))):
            yield result
