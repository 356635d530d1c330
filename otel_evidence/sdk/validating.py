"""An exporter that judges the evidence which passes through it, inside the application."""

import dataclasses
import os
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from inspect import iscoroutinefunction

from opentelemetry import metrics
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_evidence.config.policy import load_policy
from otel_evidence.contract import ids, names
from otel_evidence.contract.errors import ConfigError
from otel_evidence.contract.events import STAGES
from otel_evidence.contract.sdk_span import from_sdk_span
from otel_evidence.live import Limits, LiveVerdict, Window
from otel_evidence.live.clock import SteadyClock
from otel_evidence.otlp.exporter import stop_tracing_this_thread
from otel_evidence.record.producer import call_after_fork
from otel_evidence.record.values import logger
from otel_evidence.sdk.verdict_spans import VerdictSpan
from otel_evidence.validate import Action, Policy, matters

TICK_SECONDS = 0.25
MAX_QUEUED = 4096
BATCH_SIZE = 512
# What an agent's own process records.
HOST_STAGES = ("prompt", "decision", "tool")


class ValidatingExporter(SpanExporter):
    """Forwards spans to `exporter` at once, and adds a verdict span for each action.

    `stages` are those that this process records: what is missing from others is not reported.
    `on_verdict` gets each judged action, from a background thread, and again if a late event
    corrects it. Setting it up raises `ConfigError`; nothing else raises. See docs/live.md.
    """

    def __init__(
        self,
        exporter: SpanExporter,
        *,
        policy: Policy | str | os.PathLike[str] | None = None,
        stages: Collection[str] = HOST_STAGES,
        on_verdict: Callable[[Action], object] | None = None,
        wait: float = Limits.wait,
        retain: float = Limits.retain,
        max_bytes: int = Limits.max_bytes,
    ) -> None:
        if not stages or not set(stages) <= set(STAGES):
            raise ConfigError(f"stages: must be a list of some of {', '.join(STAGES)}")
        if on_verdict is not None and (not callable(on_verdict) or iscoroutinefunction(on_verdict)):
            raise ConfigError("on_verdict: must be a plain function, since a thread calls it")
        if not isinstance(policy, Policy):
            policy = Policy() if policy is None else load_policy(policy)
        # Seals prove that a pipeline lost nothing. Here there is none, and their chains may begin
        # in other processes.
        producers = {name: each._replace(seals=None) for name, each in policy.producers.items()}
        self._policy = dataclasses.replace(policy, producers=producers)
        self._limits = Limits(wait=wait, retain=retain, max_bytes=max_bytes)
        self._stages = frozenset(stages)
        self._exporter = exporter
        self._on_verdict = on_verdict
        self._resource = Resource.get_empty()
        self._is_closed = False
        self._reset(horizon=None)
        call_after_fork(self._start_afresh)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = self._forward(spans)
        with _never_raising("judge a batch"):
            self._enqueue(spans)
            self._work()
        return result

    def span_processor(self) -> SpanProcessor:
        """Shows this exporter the tool spans of a tracer provider, without exporting them."""
        return _ToolSpans(self._observe)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Sends the verdicts that are due. It does not cut short the wait for the others."""
        with _never_raising("flush"):
            self._work()
            return self._exporter.force_flush(timeout_millis) is not False and not self._unsent
        return False

    def shutdown(self) -> None:
        """Sends every outstanding verdict, and shuts the wrapped exporter down."""
        with self._judging:
            if self._is_closed:
                return
            self._is_closed = True
        self._stopped.set()
        with _never_raising("send the last verdicts"):
            self._work(is_last=True)
        if self._unsent:
            logger.error("dropped %d verdict spans that the exporter refused", len(self._unsent))
        with _never_raising("shut its exporter down"):
            self._exporter.shutdown()

    def _reset(self, horizon: int | None) -> None:
        self._window = Window(self._policy, self._limits, horizon=horizon, stages=self._stages)
        self._clock = SteadyClock()
        self._queued: deque[ReadableSpan] = deque()
        self._unsent: deque[ReadableSpan] = deque()
        # Reentrant, since a callback may flush or shut down.
        self._judging = threading.RLock()
        self._exporting = threading.RLock()
        self._stopped = threading.Event()
        self._ticker: threading.Thread | None = None

    def _start_afresh(self) -> None:
        """The parent sends the verdicts on what it holds. A forked child knows nothing of that."""
        self._reset(horizon=ids.now())

    def _observe(self, span: ReadableSpan) -> None:
        with _never_raising("judge a tool span"):
            self._enqueue([span])
            if len(self._queued) >= MAX_QUEUED:
                self._judge()

    def _enqueue(self, spans: Sequence[ReadableSpan]) -> None:
        wanted = [span for span in spans if matters(span.attributes or {})]
        if wanted and not self._is_closed:
            self._resource = wanted[-1].resource
            self._queued.extend(wanted)
            if self._ticker is None:
                self._start_ticker()

    def _start_ticker(self) -> None:
        with self._judging:
            if self._ticker is None:
                self._ticker = threading.Thread(
                    target=self._tick, name="otel-evidence-verdicts", daemon=True
                )
                # An exiting process starts no thread, and `shutdown` does the rest.
                with suppress(RuntimeError):
                    self._ticker.start()

    def _tick(self) -> None:
        stop_tracing_this_thread()
        while not self._stopped.wait(min(TICK_SECONDS, self._limits.wait)):
            with _never_raising("send verdicts"):
                self._work()

    def _work(self, is_last: bool = False) -> None:
        self._judge(is_last)
        with self._exporting:
            while self._unsent:
                count = min(len(self._unsent), BATCH_SIZE)
                batch = [self._unsent.popleft() for _ in range(count)]
                if self._forward(batch) is SpanExportResult.FAILURE:
                    self._keep_for_retry(batch)
                    break

    def _judge(self, is_last: bool = False) -> None:
        with self._judging:
            window, now = self._window, self._clock.now()
            spans = [from_sdk_span(self._queued.popleft()) for _ in range(len(self._queued))]
            evictions = window.evictions
            verdicts = window.add(
                (s for s in spans if s.attributes.get(names.STAGE) != "seal"), now
            )
            verdicts += window.close(now) if is_last else window.advance(now)
            self._unsent.extend(
                VerdictSpan.of(v, now, self._stages).as_sdk_span(self._resource) for v in verdicts
            )
            self._report(verdicts, window.evictions - evictions)

    def _report(self, verdicts: list[LiveVerdict], evictions: int) -> None:
        if evictions:
            meter = metrics.get_meter("otel_evidence")
            meter.create_counter("evidence.evictions", "{action}").add(evictions)
        if self._on_verdict:
            for verdict in verdicts:
                with _never_raising("finish the call to on_verdict"):
                    self._on_verdict(verdict.action)

    def _keep_for_retry(self, batch: list[ReadableSpan]) -> None:
        self._unsent.extendleft(reversed(batch))
        if (excess := len(self._unsent) - MAX_QUEUED) > 0:
            for _ in range(excess):
                self._unsent.popleft()
            logger.error("dropped %d verdict spans that the exporter refused", excess)

    def _forward(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        with self._exporting, _never_raising("export a batch"):
            return self._exporter.export(spans)
        return SpanExportResult.FAILURE


class _ToolSpans(SpanProcessor):
    def __init__(self, observe: Callable[[ReadableSpan], None]) -> None:
        self._observe = observe

    def on_end(self, span: ReadableSpan) -> None:
        self._observe(span)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True


@contextmanager
def _never_raising(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Only the type: an exception's message may quote content.
        logger.error("the validating exporter could not %s (%s)", what, type(error).__name__)
