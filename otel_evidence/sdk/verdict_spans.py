"""A live verdict as a span in its action's trace (semconv/verdict.yaml)."""

import secrets

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext, Status, StatusCode

from otel_evidence.contract import names
from otel_evidence.live import LiveVerdict
from otel_evidence.sdk.event_spans import SAMPLED, SCOPE

SPAN_NAME = "evidence verdict"
# One producer's huge tool name must not get a whole batch of verdicts refused.
_MAX_TEXT = 512


def verdict_attributes(verdict: LiveVerdict) -> dict[str, str | int]:
    action = verdict.action
    rule = action.rule
    attributes: dict[str, str | int | None] = {
        names.ACTION_ID: action.action_id,
        names.RUN_ID: action.run_id,
        names.OPERATION: action.operation,
        names.VERDICT_RESULT: action.verdict,
        names.VERDICT_RULE: rule,
        names.VERDICT_STAGE: rule and action.stage,
        names.VERDICT_MESSAGE: rule and action.findings[0].message,
        names.VERDICT_REVISION: verdict.revision,
    }
    return {
        name: value[:_MAX_TEXT] if isinstance(value, str) else value
        for name, value in attributes.items()
        if value
    }


def verdict_span(verdict: LiveVerdict, resource: Resource, time_ns: int) -> ReadableSpan:
    action = verdict.action
    trace_id = int(action.trace_id or secrets.token_hex(16), 16)
    parent_id = int(action.span_id or "0", 16)
    is_violation = action.verdict == "violation"
    return ReadableSpan(
        name=SPAN_NAME,
        context=SpanContext(trace_id, secrets.randbits(64) or 1, False, SAMPLED),
        parent=SpanContext(trace_id, parent_id, False, SAMPLED) if parent_id else None,
        resource=resource,
        attributes=verdict_attributes(verdict),
        status=Status(StatusCode.ERROR, action.rule) if is_violation else Status(),
        start_time=time_ns,
        end_time=time_ns,
        instrumentation_scope=SCOPE,
    )
