"""The queue that evidence has to itself.

Unlike the SDK's, it retries a batch that failed, makes a fast producer wait rather than lose
events, and tells the truth in `flush`. Whatever it drops all the same is counted and logged.
"""

import atexit
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import cast

from opentelemetry import metrics
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_evidence.otlp.exporter import exporter_from_environment, stop_tracing_this_thread
from otel_evidence.record.core import core
from otel_evidence.record.producer import Place, call_after_fork
from otel_evidence.record.recorder import BaseRecorder
from otel_evidence.record.values import Attributes, log_failure, logger
from otel_evidence.sdk.event_spans import EventSpans, event_span

CAPACITY = 32_768
BATCH_SIZE = 512
DELAY_SECONDS = 0.5
WAIT_FOR_ROOM_SECONDS = 1.0
GIVE_UP_SECONDS = 300.0
SHUTDOWN_SECONDS = 30.0
LAST_RETRIES_SECONDS = 1.0
_LOG_EVERY_SECONDS = 10.0

_Item = tuple[Attributes, Place, int]
_captures: list[Callable[[ReadableSpan], None]] = []
_open_pipelines: set["Pipeline"] = set()


@contextmanager
def capture(take: Callable[[ReadableSpan], None]) -> Iterator[None]:
    """Hands every recorder's spans to `take` at once, for a test that did not make the recorders.

    Meanwhile only exporters that were passed in get spans too. Open seals are closed at the end.
    """
    _captures.append(take)
    try:
        yield
    finally:
        for pipeline in list(_open_pipelines):
            pipeline.before_closing()
        _captures.remove(take)


class Pipeline:
    def __init__(self, exporter: SpanExporter | None, spans: EventSpans) -> None:
        self.spans = spans
        self._is_default = exporter is None
        self.exporter = exporter or exporter_from_environment()
        self.before_export: Callable[[], None] = lambda: None
        self.before_closing: Callable[[], None] = lambda: None
        self._is_disabled = self._is_default and (
            os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
        )
        self._closed = False
        self._reset()
        call_after_fork(self._reset)
        _open_pipelines.add(self)
        atexit.register(self.shutdown)

    def _reset(self) -> None:
        self.dropped = 0
        self._queue: deque[_Item] = deque()
        self._batches: deque[tuple[float, list[_Item]]] = deque()
        self._room = CAPACITY
        self._state = threading.Condition()
        self._wake = threading.Event()
        self._worker: threading.Thread | None = None
        self._rounds_begun = self._rounds_done = 0
        self._is_healthy = True
        self._may_be_killed = False
        self._dropped_at_flush = self._dropped_at_log = 0
        self._next_log = 0.0

    def put(self, event: Attributes, place: Place, end_time: int) -> None:
        if _captures:
            _captures[-1](event_span(self.spans.resource(), event, place, end_time))
            if self._is_default:
                return
        if self._worker is None and not self._start():
            return
        queued = len(self._queue)
        if self._closed:
            self._drop(1, "the recorder was shut down")
        elif queued >= self._room and not self._wait_for_room():
            self._drop(1, "the queue is full")
        else:
            self._queue.append((event, place, end_time))
            if queued == BATCH_SIZE:
                self._wake.set()
            if self._may_be_killed and self._is_healthy:
                self._await_round(WAIT_FOR_ROOM_SECONDS)

    def flush(self, timeout: float) -> bool:
        done = self._await_round(timeout)
        with self._state:
            lost, self._dropped_at_flush = self.dropped - self._dropped_at_flush, self.dropped
            return done and self._is_healthy and not lost

    def shutdown(self) -> None:
        if self._closed:
            return
        self.before_closing()
        self._closed = True
        _open_pipelines.discard(self)
        atexit.unregister(self.shutdown)
        if self._worker:
            self._wake.set()
            self._worker.join(SHUTDOWN_SECONDS)
        self._next_log = 0.0
        self._drop(len(self._queue) + CAPACITY - self._room, "the exporter had not taken them")
        if any(other.exporter is self.exporter for other in list(_open_pipelines)):
            return  # the last recorder that uses it shuts it down
        try:
            self.exporter.shutdown()
        except Exception as error:
            log_failure("the exporter's shutdown", error)

    def _await_round(self, timeout: float) -> bool:
        if self._closed or self._worker in (None, threading.current_thread()):
            return not self._queue
        with self._state:
            wanted = self._rounds_begun + 1
            self._wake.set()
            return self._state.wait_for(lambda: self._rounds_done >= wanted, timeout)

    def _start(self) -> bool:
        if self._is_disabled:
            self._drop(1, "OTEL_SDK_DISABLED is true")
            return False
        with self._state:
            if self._worker is None:
                worker = threading.Thread(target=self._work, name="otel-evidence", daemon=True)
                try:
                    worker.start()
                except RuntimeError:
                    self._drop(1, "the process can start no thread")
                    return False
                self._worker = worker
                self._prepare_for_multiprocessing()
        return True

    def _prepare_for_multiprocessing(self) -> None:
        """Its children leave by `os._exit`, which skips `atexit`, and a pool kills its workers."""
        util = sys.modules.get("multiprocessing.util")
        if util and (multiprocessing := sys.modules["multiprocessing"]).parent_process():
            util.Finalize(None, self.shutdown, exitpriority=0)
            self._may_be_killed = multiprocessing.current_process().daemon

    def _wait_for_room(self) -> bool:
        if not self._is_healthy or threading.current_thread() is self._worker:
            return False
        with self._state:
            self._wake.set()
            if self._state.wait_for(lambda: len(self._queue) < self._room, WAIT_FOR_ROOM_SECONDS):
                return True
            self._is_healthy = False  # so that a stuck exporter delays one call, not each
            return False

    def _work(self) -> None:
        stop_tracing_this_thread()
        is_last_round = False
        while not is_last_round:
            self._wake.wait(DELAY_SECONDS)
            with self._state:
                self._wake.clear()
                self._rounds_begun += 1
                is_last_round = self._closed
            self.before_export()
            is_healthy = self._export_last() if is_last_round else self._export_all()
            with self._state:
                self._is_healthy = is_healthy
                self._rounds_done += 1
                self._state.notify_all()

    def _export_last(self) -> bool:
        # Briefly, since an OTLP exporter has retried already and the process wants to leave.
        deadline = time.monotonic() + LAST_RETRIES_SECONDS
        while not (is_sent := self._export_all()) and time.monotonic() < deadline:
            time.sleep(LAST_RETRIES_SECONDS / 4)
        return is_sent

    def _export_all(self) -> bool:
        for start in range(0, queued := len(self._queue), BATCH_SIZE):
            size = min(BATCH_SIZE, queued - start)
            self._room -= size
            batch = [self._queue.popleft() for _ in range(size)]
            self._batches.append((time.monotonic() + GIVE_UP_SECONDS, batch))
        failures = 0
        # One failure may be a batch that is refused for good, and two look like an outage.
        for _ in range(len(self._batches)):
            deadline, batch = self._batches.popleft()
            if self._export(batch):
                self._make_room(len(batch))
                continue
            if time.monotonic() < deadline:
                self._batches.append((deadline, batch))
            else:
                self._drop(len(batch), f"the exporter failed for {GIVE_UP_SECONDS:.0f} seconds")
                self._make_room(len(batch))
            if (failures := failures + 1) == 2:
                break
        return not failures

    def _make_room(self, count: int) -> None:
        with self._state:
            self._room += count
            self._state.notify_all()

    def _export(self, batch: list[_Item]) -> bool:
        try:
            resource = self.spans.resource()
            result = self.exporter.export([event_span(resource, *item) for item in batch])
        except Exception as error:
            log_failure("a batch, which the exporter refused", error)
            return False
        return result is not SpanExportResult.FAILURE

    def _drop(self, count: int, cause: str) -> None:
        with self._state:
            self.dropped += count
            total, now = self.dropped, time.monotonic()
            is_logged = total > self._dropped_at_log and now >= self._next_log
            if is_logged:
                self._dropped_at_log, self._next_log = total, now + _LOG_EVERY_SECONDS
        if count:
            meter = metrics.get_meter("otel_evidence")
            meter.create_counter("evidence.events.dropped", "{event}").add(count)
        if is_logged:
            logger.error(
                "dropped %d evidence events so far%s", total, f": {cause}" if count else ""
            )


def pipeline_of(recorder: BaseRecorder) -> Pipeline:
    return cast(Pipeline, core(recorder).producer.sink)
