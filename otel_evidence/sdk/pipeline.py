"""Takes one recorder's events to its exporter, for as long as the process lives.

Unlike the SDK's batch processor, it retries what failed and tells the truth in `flush`. Whatever
it drops all the same is logged, and shows in the tallies.
"""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import cast

from opentelemetry import metrics
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter

from otel_evidence.contract import names
from otel_evidence.otlp.environment import is_sdk_disabled
from otel_evidence.otlp.exporter import exporter_from_environment, not_traced
from otel_evidence.record.core import core
from otel_evidence.record.producer import Place, Producer
from otel_evidence.record.recorder import BaseRecorder
from otel_evidence.record.values import Attributes, log_failure, logger
from otel_evidence.sdk import books, lifetime
from otel_evidence.sdk.backlog import Backlog, is_tally
from otel_evidence.sdk.event_spans import EventSpans, event_span
from otel_evidence.sdk.leases import Lease
from otel_evidence.sdk.process_end import is_pool_worker
from otel_evidence.sdk.sending import Item, Sending, Sent

# What is not sent by then may be lost with no tally, so a slow endpoint is worth the wait.
BRIEF_FLUSH_SECONDS = 8.0
_LOG_EVERY_SECONDS = 10.0

_captures: list[Callable[[ReadableSpan], None]] = []


@contextmanager
def capture(take: Callable[[ReadableSpan], None]) -> Iterator[None]:
    """Hands every recorder's spans to `take` at once, for a test that did not make the recorders.

    Meanwhile only exporters that were passed in get spans too. What `take` gets is whole: its
    tallies count nothing from before, and its seals are closed at the end.
    """
    for pipeline in lifetime.open_pipelines():
        books.begin_new_stream(pipeline.producer)
    _captures.append(take)
    try:
        yield
    finally:
        for pipeline in lifetime.open_pipelines():
            books.begin_new_stream(pipeline.producer)
        _captures.remove(take)


def is_captured() -> bool:
    return bool(_captures)


class _InProcess:
    """What a forked child must not share with its parent."""

    def __init__(self, pipeline: "Pipeline") -> None:
        self.backlog = Backlog(pipeline)
        self.is_pool_worker = is_pool_worker()
        self.dropped = self.dropped_at_flush = self.dropped_at_log = 0
        self.next_log = 0.0
        self.lock = threading.RLock()
        # The runs of the calls that have begun and not ended, by the ids of their events.
        self.running: dict[object, str] = {}


class Pipeline:
    producer: Producer

    def __init__(self, exporter: SpanExporter | None, spans: EventSpans) -> None:
        self.spans = spans
        self._is_default = exporter is None
        self._is_disabled = self._is_default and is_sdk_disabled()
        self._exporter = self._given = Lease(exporter or exporter_from_environment())
        # Sees each event as it is recorded, whatever becomes of its export.
        self.watch: Callable[[Attributes, Place, int], None] | None = None
        # Gets the trace of each tool that fails.
        self.on_failure: Callable[[int], None] | None = None
        self._made_in = os.getpid()
        self._processes: dict[int, _InProcess] = {}
        self._is_abandoned = self._is_closing = self._is_closed = False

    def serve(self, producer: Producer, recorder: object) -> None:
        """Takes the producer's events. Once `recorder` is garbage, the pipeline closes itself."""
        self.producer = producer
        producer.on_call = self._note_call
        self._when_abandoned = weakref.finalize(recorder, self._abandon)
        self._when_abandoned.atexit = False
        self._is_closed = lifetime.has_ended()
        lifetime.add(self)

    @property
    def exporter(self) -> SpanExporter:
        return self._exporter

    @exporter.setter
    def exporter(self, wrapper: SpanExporter) -> None:
        self._exporter = Lease(wrapper)
        if self.spans.application_provider():  # The wrapper goes on getting the provider's spans.
            self._when_abandoned.detach()

    @property
    def dropped(self) -> int:
        return here.dropped if (here := self._processes.get(os.getpid())) else 0

    @property
    def is_used_here(self) -> bool:
        return os.getpid() == self._made_in or os.getpid() in self._processes

    def put(self, event: Attributes, place: Place, end_time: int) -> None:
        if self.watch:
            self.watch(event, place, end_time)
        if self.on_failure and event.get(names.TOOL_STATUS) == "error":
            self.on_failure(place.trace_id)
        item = event, place, end_time
        here = self._processes.get(os.getpid()) or self._begin_here()
        if _captures and self._capture(item):
            pass
        elif self._is_disabled:
            self.note_dropped(not is_tally(item), 0, "OTEL_SDK_DISABLED is true")
        elif self._is_closed:
            self._send_late(item, here)
        else:
            here.backlog.put(item, is_last=self._is_closing)
            if here.is_pool_worker and not is_tally(item):
                self.flush_briefly()
        here.running.pop(event[names.EVENT_ID], None)

    def send(self, items: Sequence[Item]) -> Sent:
        """Exports now and past the queue, for a witness, which keeps what was not delivered."""
        if _captures:
            items = [item for item in items if not self._capture(item)]
        if self._is_disabled:
            return Sent(unsent=list(items), cause="OTEL_SDK_DISABLED is true")
        with not_traced():
            return Sending(self._exporter, self.spans, is_exact=True).send(items)

    def flush(self, timeout: float) -> bool:
        books.send_pending(self.producer)
        if (here := self._processes.get(os.getpid())) is None:
            return True
        is_done = here.backlog.flush(timeout)
        with here.lock:
            lost, here.dropped_at_flush = here.dropped - here.dropped_at_flush, here.dropped
        return is_done and not lost

    def flush_briefly(self, seconds: float = BRIEF_FLUSH_SECONDS) -> None:
        """For a process that may be killed. It does not wait for an endpoint that is failing."""
        if (here := self._processes.get(os.getpid())) and here.backlog.is_healthy:
            self.producer.send_tally()
            if not here.backlog.is_empty and not here.backlog.flush(seconds):
                here.backlog.is_healthy = False

    def shutdown(self) -> None:
        lifetime.close([self], lifetime.SHUTDOWN_SECONDS)

    def begin_closing(self) -> None:
        """Queues the last tally."""
        if self._is_closing:
            return
        self._is_closing = True
        here = self._processes.get(os.getpid())
        for run_id in list(here.running.values()) if here else ():
            self.producer.report_loss("call_unfinished", run_id)
        books.close(self.producer)
        self._is_closed = True
        if here := self._processes.get(os.getpid()):
            here.backlog.close()

    def finish_closing(self, seconds: float) -> None:
        if here := self._processes.get(os.getpid()):
            here.backlog.join(seconds)
        try:
            self._exporter.shutdown()
        except Exception as error:
            log_failure("the exporter's shutdown", error)

    def count_what_is_left(self) -> None:
        if here := self._processes.get(os.getpid()):
            here.next_log = 0.0
            self.note_dropped(here.backlog.count_events(), 0, "the exporter had not taken them")

    @property
    def is_exporting_thread(self) -> bool:
        return (here := self._processes.get(os.getpid())) is not None and here.backlog.is_worker

    def before_round(self) -> None:
        books.send_what_is_due(self.producer)
        here = self._processes[os.getpid()]
        if self._is_abandoned and here.backlog.is_healthy and not here.running:
            if not self._is_default:
                self._given.leave_open()
            self.shutdown()

    def export(self, items: list[Item]) -> Sent:
        with not_traced():
            return Sending(self._exporter, self.spans, is_exact=False).send(items)

    def note_dropped(self, events: int, tallies: int, cause: str) -> None:
        if tallies:  # The next tally has to say what these would have shown.
            self.producer.report_loss("tally_dropped")
        here = self._processes.get(os.getpid()) or self._begin_here()
        with here.lock:
            here.dropped += events
            total, now = here.dropped, time.monotonic()
            is_logged = total > here.dropped_at_log and now >= here.next_log
            if is_logged:
                here.dropped_at_log, here.next_log = total, now + _LOG_EVERY_SECONDS
        if events:
            meter = metrics.get_meter("otel_evidence")
            meter.create_counter("evidence.events.dropped", "{event}").add(int(events))
        if is_logged:
            because = f": {cause}" if events else ""
            logger.error("dropped %d evidence events so far%s", total, because)

    def _begin_here(self) -> _InProcess:
        here = self._processes.setdefault(os.getpid(), _InProcess(self))
        if not self._is_closing:
            lifetime.add(self)
        return here

    def _capture(self, item: Item) -> bool:
        """Whether the item needs no export."""
        _captures[-1](event_span(self.spans.resource(), *item))
        return self._is_default

    def _note_call(self, event: Attributes) -> None:
        here = self._processes.get(os.getpid()) or self._begin_here()
        run_id = here.running[event[names.EVENT_ID]] = str(event[names.RUN_ID])
        if lifetime.is_ending_in_another_thread():  # The process will not wait for this call.
            self.producer.report_loss("call_unfinished", run_id)
            self.producer.send_tally()

    def _send_late(self, item: Item, here: _InProcess) -> None:
        """The thread has ended, so the caller exports, until that fails once."""
        if here.backlog.is_healthy:
            sent = self.export([item])
            if sent.delivered:
                books.close(self.producer)
                return
            here.backlog.is_healthy = False
        self.note_dropped(not is_tally(item), 0, "the recorder was shut down")

    def _abandon(self) -> None:
        # The garbage collector calls this from any code, so it takes no lock.
        self._is_abandoned = True
        here = self._processes.get(os.getpid())
        if not (here and (here.backlog.is_started or here.running)):
            lifetime.remove(self)


def pipeline_of(recorder: BaseRecorder) -> Pipeline:
    return cast(Pipeline, core(recorder).producer.sink)
