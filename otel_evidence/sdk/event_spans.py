"""Makes spans of events, without a tracer: no sampler and no limit of the application's applies."""

from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace import TracerProvider as SdkProvider
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import (
    SpanContext,
    Status,
    StatusCode,
    TraceFlags,
    TracerProvider,
    TraceState,
    get_tracer_provider,
)

from otel_evidence.contract import names
from otel_evidence.contract.content import Origin, holds_content
from otel_evidence.otlp.environment import resource_attributes
from otel_evidence.record.producer import Place, span_id_of
from otel_evidence.record.values import Attributes

SCOPE = InstrumentationScope("otel_evidence")
SAMPLED = TraceFlags(TraceFlags.SAMPLED)
_NO_STATE = TraceState()
_UNSET, _ERROR = Status(), Status(StatusCode.ERROR)


class EventSpans:
    def __init__(self, component: str, provider: TracerProvider | None) -> None:
        self._provider = provider
        named = {SERVICE_NAME: component} | resource_attributes()
        # Now, because detecting a resource needs threads, which an exiting process cannot start.
        self._own_resource = Resource.create(named)
        # The resource that was last found, and the same without content.
        self._last_resource = Resource.get_empty(), Resource.get_empty()

    def application_provider(self) -> SdkProvider | None:
        """Looked up each time, since an application may set it after making its recorder."""
        found = self._provider or get_tracer_provider()
        return found if isinstance(found, SdkProvider) else None

    def resource(self) -> Resource:
        provider = self.application_provider()
        given = provider.resource if provider else self._own_resource
        if given is not (last := self._last_resource)[0]:
            pairs = given.attributes.items()
            kept = {key: value for key, value in pairs if not holds_content(key, Origin.ORDINARY)}
            self._last_resource = last = given, Resource(kept, given.schema_url)
        return last[1]


def own_span_id(event: Attributes) -> int:
    if event[names.STAGE] == "effect":
        # An effect that is reported again is in a later tally, which needs a copy of its own.
        # Some backends keep only one span of each id.
        return span_id_of(f"{event[names.EVENT_ID]}:{event.get(names.TALLY_ID)}")
    return span_id_of(event[names.EVENT_ID])


def event_span(resource: Resource, event: Attributes, place: Place, end_time: int) -> ReadableSpan:
    trace_id, parent_id = place
    span_id = own_span_id(event)
    stage, operation = event[names.STAGE], event.get(names.OPERATION)
    start_time = max(int(event[names.TIME]), 0)
    return ReadableSpan(
        name=f"evidence {stage} {operation}" if operation else f"evidence {stage}",
        context=SpanContext(trace_id, span_id, False, SAMPLED, _NO_STATE),
        parent=SpanContext(trace_id, parent_id, False, SAMPLED, _NO_STATE) if parent_id else None,
        resource=resource,
        attributes=event,
        status=_ERROR if event.get(names.TOOL_STATUS) == "error" else _UNSET,
        start_time=start_time * 1000,
        end_time=max(end_time, start_time) * 1000,
        instrumentation_scope=SCOPE,
    )
