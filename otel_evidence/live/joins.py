"""Which items must be judged together: those that share a key."""

from collections.abc import Hashable, Iterable
from functools import lru_cache

from otel_evidence.contract.events import Event, parse_event, receipt_attributes
from otel_evidence.validate.intake import Item, Rejected
from otel_evidence.validate.tool_spans import ToolSpan


def keys_of(item: Item) -> list[Hashable]:
    keys: list[Hashable] = [item.action_id] if item.action_id else []
    event = item.event if isinstance(item, Rejected) else item
    if event.call_id:
        keys.append(("call", event.trace_id, event.call_id))
    if isinstance(event, ToolSpan):
        keys.append(("span", event.trace_id, event.span_id, event.tool))
        if event.delegate not in ("", event.tool):
            keys.append(("span", event.trace_id, event.span_id, event.delegate))
        return keys
    keys.append(event.event_id or f"{event.trace_id}:{event.span_id}")
    if event.parent_id and event.stage != "decision":
        keys.append(event.parent_id)
    if event.receipt and (carried := carried_decision(event.receipt)):
        keys += filter(None, (carried.event_id, carried.action_id))
        if carried.call_id not in (None, event.call_id):
            keys.append(("call", event.trace_id, carried.call_id))
    if event.idempotency_key:
        keys += write_keys(event)
    return keys


def carried_decision(receipt: str) -> Event | None:
    """Unverified: it only says what else to bring before the validator."""
    return _parse_recent(receipt) if len(receipt) <= 4096 else _parse_recent.__wrapped__(receipt)


@lru_cache(maxsize=256)
def _parse_recent(receipt: str) -> Event | None:
    return parse_event(receipt_attributes(receipt))


def write_keys(event: Event) -> list[Hashable]:
    """What a write shares with one of another action that it would repeat."""
    if event.effect_kind != "write" or not event.idempotency_key:
        return []
    return [("write", event.run_id, event.idempotency_key, t) for t in event.targets or ()]


def enclosing_span(item: Item) -> Hashable | None:
    """The key that the item's parent would have as a foreign span of the same tool.

    It joins only if there is such a span: most parents are an agent's, which all its calls share.
    """
    if isinstance(item, Rejected) or not item.parent_span_id:
        return None
    if isinstance(item, ToolSpan):
        return "span", item.trace_id, item.parent_span_id, item.tool
    return ("span", item.trace_id, item.parent_span_id, item.operation) if item.operation else None


def attempt_key(item: Item) -> Hashable | None:
    """What the spans of a call share when it pauses, and resumes in another trace."""
    if isinstance(item, Rejected) or not item.call_id:
        return None
    return "attempt", item.tool if isinstance(item, ToolSpan) else item.operation, item.call_id


def call_keys(items: Iterable[Item]) -> list[Hashable]:
    """An action's call id covers a foreign span in the trace of any of its events."""
    events = [item for item in items if isinstance(item, Event)]
    calls = {(event.action_id, event.call_id) for event in events if event.call_id}
    return [
        ("call", event.trace_id, call_id)
        for action_id, call_id in calls
        for event in events
        if not event.call_id and event.action_id in (action_id, None)
    ]
