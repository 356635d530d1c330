"""Items that share a key are a group, which can be judged apart from all others."""

from collections import Counter
from collections.abc import Hashable, Iterable
from functools import lru_cache

from otel_evidence.contract.events import Event, parse_event, receipt_attributes, receipt_id
from otel_evidence.validate.graph import Graph
from otel_evidence.validate.intake import Item, Rejected, admit_carried
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.tool_spans import ToolSpan


class Group:
    """Gathers one group or many, in any order."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._signed = bool(policy.producers)
        self.rejected: set[Rejected] = set()
        self.tool_spans: set[ToolSpan] = set()
        self._events: dict[str, Event] = {}
        # How often each copy arrived, for the ids that arrived more than once.
        self._repeated: dict[str, Counter[Event]] = {}
        # Carried receipts are a large part of the evidence, so they are kept only while the
        # decision's own span is absent. Each is read when a graph first needs it.
        self._receipts: dict[tuple[str, str | None], set[str]] = {}
        self._carried: dict[str, Event | None] = {}

    def take(self, item: Item) -> None:
        if isinstance(item, Event):
            self._take_event(item)
        elif isinstance(item, Rejected):
            self.rejected.add(item)
        else:
            self.tool_spans.add(item)

    def graph(self, is_last: bool = False) -> Graph:
        """The last one takes the events over, so that they are not indexed twice."""
        carried: list[Event] = []
        for alike in self._receipts.values():
            carried += filter(None, map(self._admit_carried, alike))
        graph = Graph(self._events, self._repeated, carried, self._signed)
        if is_last:
            self._events.clear()
        return graph

    def _take_event(self, event: Event) -> None:
        if event.receipt is not None:
            self._take_receipt(event.receipt)
            event = event._replace(receipt=None)
        event_id = event.event_id
        if event_id not in self._events:
            self._events[event_id] = event
        elif event_id not in self._repeated:
            self._repeated[event_id] = Counter([self._events[event_id], event])
        else:
            self._repeated[event_id][event] += 1
        if self._receipts:
            self._receipts.pop((event_id, event.component if self._signed else None), None)

    def _take_receipt(self, receipt: str) -> None:
        event_id, component = receipt_id(receipt)
        if event_id in self._events:
            copies = self._repeated.get(event_id) or (self._events[event_id],)
            if not self._signed or component in [copy.component for copy in copies]:
                return
        key = event_id, component if self._signed else None
        self._receipts.setdefault(key, set()).add(receipt)

    def _admit_carried(self, receipt: str) -> Event | None:
        if receipt not in self._carried:
            self._carried[receipt] = admit_carried(receipt, self._policy)
        return self._carried[receipt]


def group_of(items: Iterable[Item], policy: Policy) -> Group:
    group = Group(policy)
    for item in items:
        group.take(item)
    return group


def keys_of(item: Item) -> list[Hashable]:
    keys: list[Hashable] = [item.action_id] if item.action_id else []
    event = item.event if isinstance(item, Rejected) else item
    if event.call_id:
        keys.append(("call", event.trace_id, event.call_id))
    if isinstance(event, ToolSpan):
        keys.append(f"{event.trace_id}:{event.span_id}")
        keys.append(("span", event.trace_id, event.span_id, event.tool))
        if event.delegate not in ("", event.tool):
            keys.append(("span", event.trace_id, event.span_id, event.delegate))
        return keys
    keys.append(event.event_id or f"{event.trace_id}:{event.span_id}")
    if event.parent_id and event.stage != "decision":
        keys.append(event.parent_id)
    if event.receipt and (carried := carried_decision(event.receipt)):
        keys += filter(None, (carried.event_id, carried.action_id, idempotency_key(carried)))
        if carried.call_id not in (None, event.call_id):
            keys.append(("call", event.trace_id, carried.call_id))
    if event.idempotency_key:
        keys.append(idempotency_key(event))
    return keys


def carried_decision(receipt: str) -> Event | None:
    """Unverified: it only says what else to bring before the validator."""
    return _parse_recent(receipt) if len(receipt) <= 4096 else _parse_recent.__wrapped__(receipt)


@lru_cache(maxsize=256)
def _parse_recent(receipt: str) -> Event | None:
    return parse_event(receipt_attributes(receipt))


def idempotency_key(event: Event) -> Hashable | None:
    """What it shares with an event of another action whose write it could repeat."""
    return ("key", event.run_id, event.idempotency_key) if event.idempotency_key else None


def enclosing_span(item: Item) -> Hashable | None:
    """The key that the item's parent would have as a foreign span of the same tool.

    It joins only if there is such a span: most parents are an agent's, which all its calls share.
    """
    if isinstance(item, Rejected) or not item.parent_span_id:
        return None
    if isinstance(item, ToolSpan) and item.action_id:
        # Inside any tool's span, it may be another tool than the action's.
        return f"{item.trace_id}:{item.parent_span_id}"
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
    carried = filter(None, (carried_decision(e.receipt) for e in events if e.receipt))
    calls = {(event.action_id, event.call_id) for event in (*events, *carried) if event.call_id}
    return [
        ("call", event.trace_id, call_id)
        for action_id, call_id in calls
        for event in events
        if event.call_id != call_id and event.action_id in (action_id, None)
    ]
