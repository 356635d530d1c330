"""Step 1: decides from one span alone whether it takes part in reconstruction."""

from collections.abc import Iterable, Mapping
from itertools import islice, repeat
from typing import Any, NamedTuple

from otel_evidence.contract import names
from otel_evidence.contract.canonical import UnencodableError
from otel_evidence.contract.event_batches import parse_events
from otel_evidence.contract.events import STAGES, Event, normalize, parse_event, receipt_attributes
from otel_evidence.contract.signatures import Signature
from otel_evidence.contract.span import Span
from otel_evidence.validate.policy import Policy, Producer
from otel_evidence.validate.tool_spans import ToolSpan, parse_tool_span

_SPANS_AT_A_TIME = 1024


class Rejected(NamedTuple):
    """An event, a seal or a tally that takes no part, and the rule that reports it."""

    event: Event
    rule: str

    @property
    def run_id(self) -> str | None:
        return self.event.run_id

    @property
    def action_id(self) -> str | None:
        return self.event.action_id

    @property
    def trace_id(self) -> str:
        return self.event.trace_id

    @property
    def span_id(self) -> str:
        return self.event.span_id

    @property
    def time(self) -> int | None:
        return self.event.time


Item = Event | Rejected | ToolSpan


def admit(span: Span, policy: Policy) -> Item | None:
    """What the span adds to the evidence, if anything."""
    event = parse_event(span.attributes, span.trace_id, span.span_id, span.parent_span_id)
    return _admit(span, event, policy)


def admit_all(spans: Iterable[Span], policy: Policy) -> list[Item]:
    """What the spans add, in their order. It is quicker than `admit` for each."""
    items: list[Item | None] = []
    waiting = iter(spans)
    while batch := list(islice(waiting, _SPANS_AT_A_TIME)):
        items += map(_admit, batch, parse_events(batch), repeat(policy))
    return list(filter(None, items))


def _admit(span: Span, event: Event | None, policy: Policy) -> Item | None:
    attributes = span.attributes
    if names.CANARY in attributes and is_canary(span):
        return None
    if names.STAGE not in attributes:
        return parse_tool_span(span)
    if event is None:
        return None
    if policy.producers and (rule := _why_not_authentic(event, attributes, policy)):
        return Rejected(event, rule)
    if event.malformed or event.schema_version != 1:
        if event.stage in ("prompt", "seal"):
            return None
        if event.schema_version != 1 or not event.event_id or event.stage == "tally":
            return Rejected(event, "malformed_evidence")
    return event


def is_canary(span: Span) -> bool:
    """The mark is the span's own id, which nothing that a caller or a tool supplies can be."""
    return bool(span.attributes.get(names.CANARY) == span.span_id != "")


def admit_carried(receipt: str, policy: Policy) -> Event | None:
    """The decision in a carried receipt. Where producers are listed, only an authentic one."""
    attributes = receipt_attributes(receipt)
    event = parse_event(attributes)
    if event is None or event.stage != "decision" or event.malformed or event.schema_version != 1:
        return None
    if policy.producers and _why_not_authentic(event, attributes, policy):
        return None
    return event._replace(carried=True)


def _why_not_authentic(event: Event, attributes: Mapping[str, Any], policy: Policy) -> str | None:
    if names.SIGNATURE not in attributes:
        return "unsigned_evidence"
    producer = policy.producers.get(event.component or "")
    if producer is None:
        return "unauthorized_producer"
    if not _is_signed_by(producer, attributes):
        return "forged_evidence"
    if event.stage in STAGES and event.stage not in producer.stages:
        return "unauthorized_producer"
    return None


def _is_signed_by(producer: Producer, attributes: Mapping[str, Any]) -> bool:
    text = attributes[names.SIGNATURE]
    signature = Signature.parse(text) if isinstance(text, str) else None
    if signature is None:
        return False
    keys = (key for key in producer.keys if key.name == signature.key_name)
    try:
        return any(key.verifies(signature, normalize(attributes)) for key in keys)
    except UnencodableError:
        return False
