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
    """Makes a `Recorder` whose evidence, with the application's tool spans, is judged in process.

    Call it after the application's tracer and logger providers are set. All of a provider's
    processors then get digests in place of content, unless they read a span before it ends. What
    was digested has `evidence.digested`, the id of the key.

    Args:
        component, exporter: As for `Recorder`.
        digest_content: Replace content on the application's spans and log records with digests.
        digest_attributes: Further attributes to digest. `*` stands for any characters.
        keep_attributes: Attributes to leave readable, though they count as content.
        logger_provider: The provider whose log records are digested. The default is the global one.
        tool_events: Turn each tool span that has a call id and arguments into a tool event. It is
            for tools that no hook or decorator records. It sees only sampled spans, and gives a
            witness no token.
        policy, stages, on_verdict: As for `ValidatingExporter`. The default policy is that of
            `settings`.
        recorder_options: Any other option of `Recorder`.

    Returns:
        The `Recorder`.

    Raises:
        ConfigError: As for `Recorder` and `ValidatingExporter`. Also if `tool_events` has no tracer
            provider, or if attributes are named without `digest_content`.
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
        pipeline.on_failure = recorder.digester.note_failure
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
