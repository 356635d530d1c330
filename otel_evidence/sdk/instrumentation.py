"""Sets up a recorder, the span processors and the validating exporter in one call."""

import os
from collections.abc import Callable, Collection
from typing import Any

from opentelemetry.sdk.trace.export import SpanExporter

from otel_evidence.contract.errors import ConfigError
from otel_evidence.record.core import core
from otel_evidence.record.values import never_raising
from otel_evidence.sdk.actions import mark_spans_of
from otel_evidence.sdk.content import Digester
from otel_evidence.sdk.pipeline import pipeline_of
from otel_evidence.sdk.recorder import Recorder
from otel_evidence.sdk.tool_events import record_tool_spans_of
from otel_evidence.sdk.validating import HOST_STAGES, ValidatingExporter
from otel_evidence.validate import Action, Policy


class _Instrumented(Recorder):
    digester: Digester | None = None

    def _before_work(self) -> None:
        super()._before_work()
        # The application may have set a provider since.
        if self.digester:
            with never_raising("digests of content"):
                self.digester.cover(pipeline_of(self).spans.application_provider())


def instrument(
    component: str,
    *,
    digest_content: bool = True,
    digest_attributes: Collection[str] = (),
    keep_attributes: Collection[str] = (),
    logger_provider: object = None,
    tool_events: bool = False,
    policy: Policy | str | os.PathLike[str] | None = None,
    stages: Collection[str] = HOST_STAGES,
    on_verdict: Callable[[Action], object] | None = None,
    exporter: SpanExporter | None = None,
    **recorder_options: Any,
) -> Recorder:
    """A `Recorder` whose evidence, with the application's tool spans, is judged in process.

    Call it after the application's providers are set. `digest_content` replaces content on their
    spans and log records with digests, and `tool_events` turns tool spans into tool events.
    `policy`, `stages` and `on_verdict` are those of `ValidatingExporter`.
    """
    if not digest_content and (digest_attributes or keep_attributes):
        raise ConfigError("digest_attributes and keep_attributes need digest_content")
    recorder = _Instrumented(component, exporter=exporter, **recorder_options)
    pipeline = pipeline_of(recorder)
    provider = pipeline.spans.application_provider()
    if provider is None and tool_events:
        raise ConfigError(
            "tool_events needs the application's TracerProvider: "
            "set it first, or pass it as tracer_provider"
        )
    if digest_content:
        key = core(recorder).producer.keys.current
        recorder.digester = Digester(key, digest_attributes, keep_attributes)
        recorder.digester.cover(provider, logger_provider)
    validating = pipeline.exporter = ValidatingExporter(
        pipeline.exporter, policy=policy or recorder.settings, stages=stages, on_verdict=on_verdict
    )
    core(validating).watch(pipeline)
    if provider:
        mark_spans_of(provider)
        provider.add_span_processor(validating.span_processor())
        if tool_events:
            record_tool_spans_of(provider, recorder)
    return recorder
