"""An exporter that judges the evidence which passes through it, inside the application."""

import dataclasses
import os
import threading
from collections.abc import Callable, Collection, Sequence
from inspect import iscoroutinefunction

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_evidence.config.policy import load_policy
from otel_evidence.contract import names
from otel_evidence.contract.errors import ConfigError
from otel_evidence.contract.events import STAGES
from otel_evidence.live import Limits
from otel_evidence.record.producer import call_after_fork
from otel_evidence.record.values import logger
from otel_evidence.sdk.judging import MAX_QUEUED, Judging, trying_to
from otel_evidence.sdk.sending import BATCH_SIZE
from otel_evidence.validate import Action, Policy

# What an agent's own process records.
HOST_STAGES = ("prompt", "decision", "tool")


class ValidatingExporter(SpanExporter):
    """A `SpanExporter` that forwards spans at once, and adds a verdict span for each action.

    Judging goes on while the wrapped exporter is down. Signatures and tallies are checked, and
    seals are not. Once it is set up, nothing raises.

    A forked child starts with nothing held, so an action that crosses the fork is `state_lost`
    there. With all four stages, so is one whose approval is from before this exporter's start.

    Args:
        exporter: Where the spans and the verdicts go.
        policy: A `Policy`, or the path of a policy file.
        stages: The stages that this process records. What is missing from the others is not
            reported, so a pass vouches only for these. An MCP server has `["tool"]`. Add `"effect"`
            if the witness uses this exporter too.
        on_verdict: A plain function that gets each judged `Action` on a background thread, and
            again if a late event corrects it. Judging waits for it, and what it raises is logged.
        wait: How many seconds an incomplete action waits for the rest of its evidence.
        retain: How many seconds an idle run is remembered, so that a late event can join it.
        max_bytes: Past this estimate of the events' size, the least recently active runs go.

    Raises:
        ConfigError: The policy cannot be read, a stage is unknown, `on_verdict` is `async`, or a
            limit is out of range.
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
        producers = {name: each._replace(seals=None) for name, each in policy.producers.items()}
        policy = dataclasses.replace(policy, producers=producers)
        limits = Limits(wait=wait, retain=retain, max_bytes=max_bytes)
        self._exporter = exporter
        stages = [stage for stage in STAGES if stage in stages]
        self._core = Judging(policy, limits, stages, on_verdict, self._send_verdicts)
        self._unlock()
        call_after_fork(self._unlock)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        """Forwards and judges `spans`, and returns the wrapped exporter's result."""
        with trying_to("judge a batch"):
            self._core.take(spans)
        result = self._forward(spans)
        with trying_to("judge a batch"):
            self._core.judge()
            if result is not SpanExportResult.FAILURE:
                self._send_verdicts()
        return result

    def span_processor(self) -> SpanProcessor:
        """Returns a processor that shows it a provider's tool spans, and does not export them."""
        return _ToolSpans(self._core)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Sends the verdicts that are due. Actions that still wait for evidence go on waiting.

        Returns:
            Whether they were taken, and the wrapped exporter flushed within `timeout_millis`.
        """
        with trying_to("flush"):
            self._core.judge()
            self._send_verdicts()
            return self._exporter.force_flush(timeout_millis) is not False and not self._core.unsent
        return False

    def shutdown(self) -> None:
        """Sends every outstanding verdict, and shuts the wrapped exporter down."""
        if not self._core.close():
            return
        self._send_verdicts()
        if unsent := len(self._core.unsent):
            logger.error("dropped %d verdict spans that the exporter refused", unsent)
        with trying_to("shut its exporter down"):
            self._exporter.shutdown()

    def _unlock(self) -> None:
        self._exporting = threading.RLock()

    def _send_verdicts(self) -> None:
        unsent = self._core.unsent
        with self._exporting:
            while unsent:
                batch = [unsent.popleft() for _ in range(min(len(unsent), BATCH_SIZE))]
                if self._forward(batch) is SpanExportResult.FAILURE:
                    self._keep_for_retry(batch + [unsent.popleft() for _ in range(len(unsent))])
                    break

    def _keep_for_retry(self, spans: list[ReadableSpan]) -> None:
        """Passes go first, so that a long outage costs no other verdict its place."""
        if (excess := len(spans) - MAX_QUEUED) > 0:
            dropped = set(sorted(spans, key=_is_more_than_a_pass)[:excess])
            spans = [span for span in spans if span not in dropped]
            logger.error("dropped %d verdict spans that the exporter refused", excess)
        self._core.unsent.extendleft(reversed(spans))

    def _forward(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        with self._exporting, trying_to("export a batch"):
            return self._exporter.export(spans)
        return SpanExportResult.FAILURE


class _ToolSpans(SpanProcessor):
    def __init__(self, judging: Judging) -> None:
        self._judging = judging

    def on_end(self, span: ReadableSpan) -> None:
        with trying_to("judge a tool span"):
            self._judging.take([span])

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True


def _is_more_than_a_pass(span: ReadableSpan) -> bool:
    return (span.attributes or {}).get(names.VERDICT_RESULT) != "pass"
