"""Turns a framework's tool spans into tool events, where no hook records the calls."""

import json
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider
from opentelemetry.trace import StatusCode

from otel_evidence.contract import names
from otel_evidence.contract.dialects import TracedCall, read_call
from otel_evidence.record import context
from otel_evidence.record.call import Status
from otel_evidence.record.core import core
from otel_evidence.record.producer import Place
from otel_evidence.record.recorder import BaseRecorder
from otel_evidence.sdk.processors import front_of

MAX_OPEN_SPANS = 100_000
_RECENT_CALLS = 1024


class ToolEventProcessor(SpanProcessor):
    """Takes spans that have a call id and arguments, and finds each one's receipt by that id.

    It must see a span before its content is digested.
    """

    def __init__(self, recorder: BaseRecorder) -> None:
        self._recorder = core(recorder)
        # A span may end in another context than the one that it started in.
        self._frames: dict[int, context.Frame] = {}
        # By trace, tool and call id: when the last recorded span ended.
        self._ends: OrderedDict[tuple[int, str, str], int] = OrderedDict()

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        frame = context.current_frame()
        if frame.outer and len(self._frames) < MAX_OPEN_SPANS:
            self._frames[span.get_span_context().span_id] = frame

    def on_end(self, span: ReadableSpan) -> None:
        if span.context:
            frame = self._frames.pop(span.context.span_id, None) or context.Frame()
            producer = (core(frame.run) if frame.run else self._recorder).producer
            with producer.recording("a tool span as a tool event", frame.run and frame.run.id):
                self._record(span, frame, Place(span.context.trace_id, span.context.span_id))

    def _record(self, span: ReadableSpan, frame: context.Frame, place: Place) -> None:
        traced = read_call(span.attributes or {}, span.name)
        arguments = _arguments(traced.arguments) if traced and traced.call_id else None
        if not traced or arguments is None or not (status := _status(span, traced)):
            return
        recorder = core(frame.run).recorder if frame.run else self._recorder
        tool = recorder.declaration(traced.tool)
        start, end = (span.start_time or 0) // 1000, (span.end_time or 0) // 1000
        receipt = frame.receipt_for(traced.call_id)
        is_inside_hook = frame.call is not None and frame.call.is_for(tool) and not frame.in_body
        if is_inside_hook or (receipt and core(receipt).last_hooked >= start):
            return
        # Two instrumentations may each make a span for the one call.
        key = place.trace_id, traced.tool, traced.call_id
        if start < self._ends.get(key, 0):
            return
        self._ends[key] = end
        if len(self._ends) > _RECENT_CALLS:
            self._ends.popitem(last=False)
        call = recorder.call(frame, tool, arguments, receipt, traced.call_id)
        call.event[names.TIME], call.place = start, place
        call.finish(status, end)


def record_tool_spans_of(provider: TracerProvider, recorder: BaseRecorder) -> None:
    front_of(provider).readers.append(ToolEventProcessor(recorder))


def _arguments(value: object) -> Mapping[str, Any] | None:
    try:
        parsed = json.loads(value) if isinstance(value, str) else value
    except ValueError:  # cut by a length limit
        return None
    if isinstance(parsed, Mapping) and "input_str" in parsed:
        parsed = parsed.get("inputs")  # OpenLLMetry records all that LangChain tells it.
    return parsed if isinstance(parsed, Mapping) else None


def _status(span: ReadableSpan, traced: TracedCall) -> Status | None:
    if traced.outcome == "pause":
        return "pending"
    if traced.outcome == "error" or span.status.status_code is StatusCode.ERROR:
        return "error"
    # OpenInference ends the span of a call that pauses as if all went well, but with no result.
    return "ok" if traced.outcome or "gen_ai.tool.call.id" in (span.attributes or {}) else None
