"""Steps 2 to 5: from a set of events to actions, each event with its governing decision."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from otel_evidence.contract.canonical import canonical_json
from otel_evidence.contract.events import CUSTOM, STAGES, Event
from otel_evidence.contract.forms import spell

_PARENT_STAGES = {"tool": ("decision", "tool"), "effect": ("tool",)}


class Copies(NamedTuple):
    """What is known of an event whose id arrived more than once."""

    # Its equal copies, once for each way in which they arrived.
    equal: tuple[Event, ...]
    redelivered: bool
    # An event with the same id that says something else.
    rival: Event | None


class Node:
    __slots__ = ("action_id", "decision", "event", "parent")
    copies: Copies | None = None

    def __init__(self, event: Event) -> None:
        self.event = event
        # Set only where the edge holds.
        self.parent: Node | None = None
        # The decision that the edges lead to.
        self.decision: Event | None = None
        self.action_id: str | None = None


class _RepeatedNode(Node):
    """Apart, so that the many events that arrive once pay nothing for `copies`."""

    def __init__(self, event: Event, copies: Copies) -> None:
        super().__init__(event)
        self.copies = copies


class Graph:
    """With `signed`, an id is its producer's own: another's use of it displaces nothing."""

    def __init__(
        self,
        events: Mapping[str, Event],
        repeated: Mapping[str, Mapping[Event, int]],
        carried: Collection[Event],
        signed: bool,
    ) -> None:
        self.signed = signed
        self._nodes = {event_id: Node(event) for event_id, event in events.items()}
        # All the events of each id that several producers use.
        self._shared: dict[str, list[Node]] = {}
        # Copies that lost to another, and take no part.
        self.displaced: list[Event] = []
        for copies in repeated.values():
            self._place(self._deduplicate(copies))
        if carried:
            self._add_carried(carried)
        self.prompts: list[Node] = []
        self.actions: dict[str, list[Node]] = defaultdict(list)
        self._attribute()

    def __iter__(self) -> Iterator[Node]:
        if not self._shared:
            return iter(self._nodes.values())
        return itertools.chain(self._nodes.values(), *(each[1:] for each in self._shared.values()))

    def __contains__(self, event_id: str) -> bool:
        return event_id in self._nodes

    def _with_id(self, event_id: str) -> list[Node]:
        if event_id in self._shared:
            return self._shared[event_id]
        return [self._nodes[event_id]] if event_id in self._nodes else []

    def find(self, referrer: Event, event_id: str, stages: tuple[str, ...]) -> Node | None:
        """The event of one of these stages, and of no other run, that a reference means."""
        if event_id in self._shared:
            return self._find_shared(referrer, event_id, stages)
        node = self._nodes.get(event_id)
        if node is None or (event := node.event).stage not in stages:
            return None
        return node if event.run_id == referrer.run_id or in_one_run(referrer, event) else None

    def _find_shared(self, referrer: Event, event_id: str, stages: tuple[str, ...]) -> Node | None:
        fitting = [n for n in self._shared[event_id] if n.event.stage in stages]
        fitting = [n for n in fitting if n.event is not referrer and in_one_run(referrer, n.event)]
        fitting = [n for n in fitting if n.event.stage == "decision"] or fitting
        if len(fitting) > 1:
            fitting = [n for n in fitting if n.event.component == referrer.component]
        return fitting[0] if fitting else None

    def _deduplicate(self, copies: Mapping[Event, int]) -> list[Node]:
        equal: dict[tuple[object, ...], list[Event]] = defaultdict(list)
        for event in copies:
            equal[event.statement()].append(event)
        versions = [sorted(group, key=_arrival) for group in equal.values()]
        if len(versions) > 1:
            versions.sort(key=lambda group: _canonical(group[0]))
        delivered = (group for group in versions if not group[0].carried)
        redelivered = any(sum(copies[event] for event in group) > 1 for group in delivered)
        standing: dict[str | None, Node] = {}
        for position, group in enumerate(versions):
            event = group[0]
            producer = event.component if self.signed else None
            if producer in standing:
                self.displaced.append(event)
                continue
            rival = versions[0 if position else 1][0] if len(versions) > 1 else None
            standing[producer] = _RepeatedNode(event, Copies(tuple(group), redelivered, rival))
        return list(standing.values())

    def _place(self, nodes: list[Node]) -> None:
        event_id = nodes[0].event.event_id
        self._nodes[event_id] = nodes[0]
        if len(nodes) > 1:
            self._shared[event_id] = nodes

    def _add_carried(self, decisions: Iterable[Event]) -> None:
        by_id: dict[str, dict[Event, int]] = defaultdict(dict)
        for decision in decisions:
            by_id[decision.event_id][decision] = 1
        for event_id, copies in by_id.items():
            nodes = self._with_id(event_id) + self._deduplicate(copies)
            if len(nodes) > 1:
                for position, node in enumerate(nodes):
                    rival = nodes[0 if position else 1].event
                    known = node.copies or Copies((node.event,), False, None)
                    nodes[position] = _RepeatedNode(node.event, known._replace(rival=rival))
            self._place(nodes)

    def _attribute(self) -> None:
        linked, hops = [], []
        for node in self:
            event = node.event
            stage = event.stage
            if stage == "prompt":
                self.prompts.append(node)
                continue
            linked.append(node)
            if stage != "decision" and event.parent_id and not event.logged:
                parent = self.find(event, event.parent_id, _PARENT_STAGES[stage])
                node.parent = None if parent and parent.event.logged else parent
                if node.parent and node.parent.event.stage == stage:
                    hops.append(node)
        if hops:
            _break_cycles(hops)
        for node in linked:
            if node.action_id is None:
                _inherit(node)
            if node.action_id is not None:
                self.actions[node.action_id].append(node)


def in_order(event: Event) -> tuple[int, int, str, str]:
    """By stage, then earliest first. An event with no usable time counts as the earliest."""
    time = -1 if event.time is None else event.time
    return _STAGE_ORDER[event.stage], time, event.event_id, event.component or ""


def sort_nodes(nodes: list[Node]) -> None:
    """By `in_order`. Most actions have one event of each stage, and arrive in that order."""
    last = -1
    for node in nodes:
        position = _STAGE_ORDER[node.event.stage]
        if position <= last:
            nodes.sort(key=lambda node: in_order(node.event))
            return
        last = position


def in_full_order(event: Event) -> tuple[object, ...]:
    """For events that take no part, and so may share an id or lack one."""
    return in_order(event), _canonical(event), _arrival(event)


_STAGE_ORDER = {stage: position for position, stage in enumerate((*STAGES, "seal", "tally"))}


def in_one_run(first: Event, second: Event) -> bool:
    """As far as they say: an event may have no run id."""
    return first.run_id == second.run_id or first.run_id is None or second.run_id is None


def _canonical(event: Event) -> tuple[bytes, str]:
    fields = {name: spell(value) for name, value in event.fields().items()}
    fields.pop("tally.id", None)
    unusable = (CUSTOM + name for name, value in event.custom if value is None)
    return canonical_json(fields), ",".join(sorted([*event.malformed, *unusable]))


def _arrival(event: Event) -> tuple[str, ...]:
    return event.trace_id, event.span_id, event.parent_span_id, event.tally_id or ""


def _break_cycles(hops: Iterable[Node]) -> None:
    reached_from: dict[Node, Node] = {}
    for start in hops:
        node: Node | None = start
        while node is not None and node not in reached_from:
            reached_from[node] = start
            node = node.parent
        if node is not None and reached_from[node] is start:
            while node is not None:
                node.parent, node = None, node.parent


def _inherit(node: Node) -> None:
    """Gives the node, and those above it that lack them, an action and a decision."""
    below = []
    while node.action_id is None and node.parent is not None:
        below.append(node)
        node = node.parent
    if node.action_id is None:
        event = node.event
        node.action_id = event.action_id
        if event.action_id is None and (
            event.malformed or event.effect_kind in ("write", "unknown")
        ):
            node.action_id = event.event_id
        if event.stage == "decision":
            node.decision = event
    for child in below:
        child.action_id, child.decision = node.action_id, node.decision
