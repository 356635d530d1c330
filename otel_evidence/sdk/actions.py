"""Ties the application's own spans to the action that they are inside."""

import weakref

from opentelemetry.context import Context
from opentelemetry.sdk.trace import Span, SpanProcessor, TracerProvider

from otel_evidence.contract import names
from otel_evidence.record import context
from otel_evidence.record.core import core

# Not the principal: ordinary spans are kept and shared more freely than evidence.
_BINDING_FIELDS = (
    *(names.RUN_ID, names.ACTION_ID, names.OPERATION),
    *(names.KEY_ID, names.ARGUMENTS_DIGEST, names.TARGETS),
)
_marked: weakref.WeakSet[TracerProvider] = weakref.WeakSet()


class ActionProcessor(SpanProcessor):
    """Adds the action's binding fields to each span that starts inside a call or a receipt."""

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        frame = context.current_frame()
        # A span under a decision that withholds must stay uncovered, if it is a tool's.
        permitting = frame.receipt if frame.receipt and frame.receipt.permits else None
        if action := core(permitting) if permitting else frame.call:
            event = action.event
            span.set_attributes({name: event[name] for name in _BINDING_FIELDS if name in event})

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True


def mark_spans_of(provider: TracerProvider) -> None:
    if provider not in _marked:
        _marked.add(provider)
        provider.add_span_processor(ActionProcessor())
