"""A window inside an application, on a thread of its own. It never waits for an exporter."""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress

from opentelemetry import metrics
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext, Status, StatusCode

from otel_evidence.contract import ids, names
from otel_evidence.contract.events import STAGES
from otel_evidence.contract.sdk_span import from_sdk_span
from otel_evidence.live import Limits, LiveVerdict, Window
from otel_evidence.live.clock import SteadyClock
from otel_evidence.live.verdict_span import SPAN_NAME, VerdictSpan
from otel_evidence.otlp.exporter import not_traced
from otel_evidence.record.producer import Place, call_after_fork
from otel_evidence.record.values import Attributes, logger
from otel_evidence.sdk.event_spans import SAMPLED, SCOPE, event_span
from otel_evidence.sdk.pipeline import Pipeline
from otel_evidence.sdk.process_end import signals_held
from otel_evidence.validate import Action, Policy, matters

TICK_SECONDS = 0.25
MAX_QUEUED = 4096


class Judging:
    """`send` exports what is in `unsent`. Another thread calls it, so that it may take its time."""

    def __init__(
        self,
        policy: Policy,
        limits: Limits,
        stages: Collection[str],
        on_verdict: Callable[[Action], object] | None,
        send: Callable[[], None],
    ) -> None:
        self._policy, self._limits, self._stages = policy, limits, stages
        self._on_verdict, self._send = on_verdict, send
        self._resource = Resource.get_empty()
        self._is_closed = False
        self._reset(horizon=None)
        call_after_fork(self._start_afresh)

    def _reset(self, horizon: int | None) -> None:
        self._window = Window(self._policy, self._limits, horizon=horizon, stages=self._stages)
        self._clock = SteadyClock()
        self._queued: deque[ReadableSpan] = deque()
        self._taken_early: OrderedDict[object, bool] = OrderedDict()
        self.unsent: deque[ReadableSpan] = deque()
        # Reentrant, since a callback may flush or shut down.
        self._lock = threading.RLock()
        self._stopped = threading.Event()
        self._has_threads = False

    def watch(self, pipeline: Pipeline) -> None:
        """Takes a recorder's events as they are recorded, ahead of a queue that may be stuck."""
        spans = pipeline.spans
        if len(self._stages) == len(STAGES) and not self._has_threads:
            # Its passes claim to be whole, and a run may have begun in an earlier process.
            self._reset(horizon=ids.now())

        def take(event: Attributes, place: Place, end_time: int) -> None:
            if len(self._queued) < MAX_QUEUED:
                self._taken_early[event[names.EVENT_ID]] = True
                if len(self._taken_early) > MAX_QUEUED:
                    self._taken_early.popitem(last=False)
                self._resource = spans.resource()
                self._enqueue([event_span(self._resource, event, place, end_time)])

        pipeline.watch = take

    def take(self, spans: Iterable[ReadableSpan]) -> None:
        wanted = []
        for span in spans:
            attributes = span.attributes or {}
            is_new = not self._taken_early.pop(str(attributes.get(names.EVENT_ID)), False)
            if is_new and matters(attributes):
                wanted.append(span)
                self._resource = span.resource
        self._enqueue(wanted)
        if len(self._queued) >= 2 * MAX_QUEUED:
            self.judge()

    def judge(self, is_last: bool = False) -> None:
        with self._lock:
            window, now, evictions = self._window, self._clock.now(), self._window.evictions
            spans = [self._queued.popleft() for _ in range(len(self._queued))]
            try:
                # Seals may chain through other processes. Tallies show what this one has lost.
                taken = (s for s in spans if (s.attributes or {}).get(names.STAGE) != "seal")
                verdicts = window.add(map(from_sdk_span, taken), now)
                verdicts += window.close(now) if is_last else window.advance(now)
            except Exception:
                # It may lack some of those spans, so nothing that it holds may pass.
                self._window = Window(self._policy, self._limits, horizon=now, stages=self._stages)
                self._report(window.evict_all(now), now, 0)
                raise
            self._report(verdicts, now, window.evictions - evictions)

    def close(self) -> bool:
        """Gives every outstanding verdict. False if it was closed already."""
        with self._lock:
            if self._is_closed:
                return False
            self._is_closed = True
        self._stopped.set()
        with trying_to("give the last verdicts"):
            self.judge(is_last=True)
        return True

    def _start_afresh(self) -> None:
        """The parent sends the verdicts on what it holds. A forked child knows nothing of that."""
        self._reset(horizon=ids.now())

    def _enqueue(self, spans: list[ReadableSpan]) -> None:
        if not spans or self._is_closed:
            return
        self._queued.extend(spans)
        if not self._has_threads:
            self._start_threads()

    def _start_threads(self) -> None:
        # An exiting process starts no thread, and `close` does the rest.
        with self._lock, suppress(RuntimeError), signals_held():
            for work in () if self._has_threads else (self.judge, self._send):
                self._has_threads, name = True, "otel-evidence-verdicts"
                threading.Thread(target=self._repeat, args=[work], name=name, daemon=True).start()

    def _repeat(self, work: Callable[[], None]) -> None:
        while not self._stopped.wait(min(TICK_SECONDS, self._limits.wait)):
            with trying_to("give or send verdicts"), not_traced():
                work()

    def _report(self, verdicts: list[LiveVerdict], now: int, evictions: int) -> None:
        spans = [VerdictSpan.of(verdict, now, self._policy, self._stages) for verdict in verdicts]
        self.unsent.extend([_as_sdk_span(span, self._resource) for span in spans])
        if evictions:
            meter = metrics.get_meter("otel_evidence")
            meter.create_counter("evidence.evictions", "{action}").add(evictions)
        if self._on_verdict:
            for verdict in verdicts:
                with trying_to("finish the call to on_verdict"):
                    self._on_verdict(verdict.action)


@contextmanager
def trying_to(what: str) -> Iterator[None]:
    """Logs a failure, which must not reach the application."""
    try:
        yield
    except Exception as error:
        # Only the type: an exception's message may quote content.
        logger.error("the validating exporter could not %s (%s)", what, type(error).__name__)


def _as_sdk_span(verdict: VerdictSpan, resource: Resource) -> ReadableSpan:
    trace_id, parent_id = int(verdict.trace_id, 16), int(verdict.parent_span_id or "0", 16)
    is_violation = verdict.result == "violation"
    return ReadableSpan(
        name=SPAN_NAME,
        context=SpanContext(trace_id, int(verdict.span_id, 16), False, SAMPLED),
        parent=SpanContext(trace_id, parent_id, False, SAMPLED) if parent_id else None,
        resource=resource,
        attributes=verdict.attributes,
        status=Status(StatusCode.ERROR, verdict.rule) if is_violation else Status(),
        start_time=verdict.start * 1000,
        end_time=verdict.start * 1000,
        instrumentation_scope=SCOPE,
    )
