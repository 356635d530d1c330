"""Turns a framework's `execute_tool` spans into tool events, where no hook records the calls."""

import json
from collections.abc import Mapping
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider
from opentelemetry.trace import StatusCode

from otel_evidence.contract import names
from otel_evidence.record import context
from otel_evidence.record.call import Status
from otel_evidence.record.core import core
from otel_evidence.record.producer import Place
from otel_evidence.record.recorder import BaseRecorder, RecorderCore
from otel_evidence.record.values import never_raising

MAX_OPEN_SPANS = 100_000
# Frameworks pause a call for approval by raising these.
_PAUSES = ("GraphInterrupt", "ApprovalRequired", "CallDeferred")


class ToolEventProcessor(SpanProcessor):
    """Takes spans that have a call id and arguments, and finds each one's receipt by that id.

    It must see a span before its content is digested.
    """

    def __init__(self, recorder: BaseRecorder) -> None:
        self._recorder = core(recorder)
        # A span may end in another context than the one that it started in.
        self._frames: dict[int, context.Frame] = {}

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        frame = context.current_frame()
        if frame.outer and len(self._frames) < MAX_OPEN_SPANS:
            self._frames[span.get_span_context().span_id] = frame

    def on_end(self, span: ReadableSpan) -> None:
        if span.context:
            frame = self._frames.pop(span.context.span_id, None) or context.Frame()
            recorder = core(frame.run).recorder if frame.run else self._recorder
            with never_raising("a tool span as a tool event"):
                _record(recorder, span, frame, Place(span.context.trace_id, span.context.span_id))


def record_tool_spans_of(provider: TracerProvider, recorder: BaseRecorder) -> None:
    processor = ToolEventProcessor(recorder)
    # Ahead of all processors, as `digest_content_of` is, and so ahead of it if called after it.
    every: Any = provider._active_span_processor  # noqa: SLF001
    on_start, on_end = every.on_start, every.on_end

    def start(span: Span, parent_context: Context | None = None) -> None:
        processor.on_start(span, parent_context)
        on_start(span, parent_context=parent_context)

    def end(span: ReadableSpan) -> None:
        processor.on_end(span)
        on_end(span)

    every.on_start, every.on_end = start, end


def _record(recorder: RecorderCore, span: ReadableSpan, frame: context.Frame, place: Place) -> None:
    attributes = span.attributes or {}
    if attributes.get("gen_ai.operation.name") != "execute_tool":
        return
    name, call_id = attributes.get("gen_ai.tool.name"), attributes.get("gen_ai.tool.call.id")
    arguments = _arguments(attributes.get("gen_ai.tool.call.arguments"))
    if not (name and call_id) or arguments is None:
        return
    tool, start = recorder.declaration(str(name)), (span.start_time or 0) // 1000
    receipt = frame.receipt_for(str(call_id))
    is_inside_hook = frame.call is not None and frame.call.is_for(tool) and not frame.in_body
    if is_inside_hook or (receipt and core(receipt).last_hooked >= start):
        return
    call = recorder.call(frame, tool, arguments, receipt, str(call_id))
    call.event[names.TIME], call.place = start, place
    call.finish(_status(span), (span.end_time or 0) // 1000)


def _arguments(value: object) -> Mapping[str, Any] | None:
    try:
        parsed = json.loads(value) if isinstance(value, str) else value
    except ValueError:  # cut by a length limit
        return None
    return parsed if isinstance(parsed, Mapping) else None


def _status(span: ReadableSpan) -> Status:
    error_type = str((span.attributes or {}).get("error.type", ""))
    if error_type.endswith(_PAUSES):
        return "pending"
    return "error" if error_type or span.status.status_code is StatusCode.ERROR else "ok"
