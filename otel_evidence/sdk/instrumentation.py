"""Sets up a recorder, the span processors and the validating exporter in one call."""

import os
from collections.abc import Callable, Collection
from typing import Any

from opentelemetry.sdk.trace.export import SpanExporter

from otel_evidence.contract.errors import ConfigError
from otel_evidence.record.core import core
from otel_evidence.sdk.actions import mark_spans_of
from otel_evidence.sdk.content import digest_content_of
from otel_evidence.sdk.pipeline import pipeline_of
from otel_evidence.sdk.recorder import Recorder
from otel_evidence.sdk.tool_events import record_tool_spans_of
from otel_evidence.sdk.validating import HOST_STAGES, ValidatingExporter
from otel_evidence.validate import Action, Policy


def instrument(
    component: str,
    *,
    digest_content: bool = False,
    tool_events: bool = False,
    policy: Policy | str | os.PathLike[str] | None = None,
    stages: Collection[str] = HOST_STAGES,
    on_verdict: Callable[[Action], object] | None = None,
    exporter: SpanExporter | None = None,
    **recorder_options: Any,
) -> Recorder:
    """A `Recorder` whose evidence, with the application's tool spans, is judged in process.

    Call it after the application's tracer provider is set. `digest_content` replaces content on
    that provider's spans with digests, and `tool_events` turns its tool spans into tool
    events. `policy`, `stages` and `on_verdict` are those of `ValidatingExporter`.
    """
    recorder = Recorder(component, exporter=exporter, **recorder_options)
    pipeline = pipeline_of(recorder)
    provider = pipeline.spans.application_provider()
    if provider is None and (digest_content or tool_events):
        raise ConfigError(
            "digest_content and tool_events need the application's TracerProvider: "
            "set it first, or pass it as tracer_provider"
        )
    validating = pipeline.exporter = ValidatingExporter(
        pipeline.exporter, policy=policy, stages=stages, on_verdict=on_verdict
    )
    core(validating).watch(pipeline)
    if provider:
        mark_spans_of(provider)
        provider.add_span_processor(validating.span_processor())
        if digest_content:
            digest_content_of(provider, core(recorder).producer.keys.current)
        if tool_events:
            record_tool_spans_of(provider, recorder)
    return recorder
