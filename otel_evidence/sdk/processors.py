"""Gets ahead of a provider's processors, through the private members of the SDK that allow it.

No SDK release has a public way to take an attribute off a span, or to get ahead of the processor
that exports.
"""

import weakref
from collections.abc import Callable
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider

from otel_evidence.contract.errors import ConfigError


class Front:
    """Stands before all of a provider's processors, whenever they are added."""

    def __init__(self, every: Any) -> None:
        # These see each span as it is, and the provider's processors see what `rewrite` gives.
        self.readers: list[SpanProcessor] = []
        self.rewrite: Callable[[ReadableSpan], ReadableSpan] = lambda span: span
        self._on_start, self._on_end = every.on_start, every.on_end
        every.on_start, every.on_end = self._start, self._end

    def _start(self, span: Span, parent_context: Context | None = None) -> None:
        for reader in self.readers:
            reader.on_start(span, parent_context)
        self._on_start(span, parent_context=parent_context)

    def _end(self, span: ReadableSpan) -> None:
        for reader in self.readers:
            reader.on_end(span)
        self._on_end(self.rewrite(span))


# The provider keeps its front alive, and a reader may keep the provider.
_fronts: weakref.WeakKeyDictionary[TracerProvider, weakref.ref[Front]] = weakref.WeakKeyDictionary()


def front_of(provider: TracerProvider) -> Front:
    if provider in _fronts and (front := _fronts[provider]()):
        return front
    every = getattr(provider, "_active_span_processor", None)
    if not (hasattr(every, "on_start") and hasattr(every, "on_end")):
        raise ConfigError(
            "this TracerProvider has no `_active_span_processor`, which digests of content and "
            "tool events need; upgrade otel-evidence, or install an earlier opentelemetry-sdk"
        )
    front = Front(every)
    _fronts[provider] = weakref.ref(front)
    return front


def edit_logs_of(provider: object, edit: Callable[[Any], None]) -> None:
    """Has each record edited before the provider's processors see it."""
    every: Any = getattr(provider, "_multi_log_record_processor", None)
    if not hasattr(every, "on_emit"):
        raise ConfigError(
            "this LoggerProvider has no `_multi_log_record_processor`, which digests of content "
            "need; upgrade otel-evidence, or install an earlier opentelemetry-sdk"
        )
    on_emit = every.on_emit

    def emit(record: Any) -> None:
        edit(record)
        on_emit(record)

    every.on_emit = emit
