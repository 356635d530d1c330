"""One action as the rules see it, and the findings that they make on it."""

from collections.abc import Callable, Container, Sequence

from otel_evidence.contract.events import EXECUTED, PERMITTING, Event, Value
from otel_evidence.validate.graph import Node, in_one_run, sort_nodes
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.results import Finding, origins, with_count

# Whether a witness, apart from these components, watched a kind of target from one time to another.
Watched = Callable[[str, int, int, Container[str | None]], bool]
# The event that shows a fault, what is said of it, and the value that it has.
_Sighting = tuple[Event | None, str, Value | None]


def has_approver(decision: Event) -> bool:
    """One of the wrong form could be a person, so it does not convict."""
    return bool(decision.decision_approver) or "decision.approver" in decision.malformed


class Receipt:
    """A permitting decision that governs an executed tool or a write."""

    __slots__ = ("compared", "decision", "tools")

    def __init__(self, decision: Event) -> None:
        self.decision = decision
        # The executed tools that it governs.
        self.tools: list[Node] = []
        self.compared: set[str] = set()


class Chain:
    """Every list is in order of time."""

    def __init__(self, action_id: str, nodes: list[Node], policy: Policy, watched: Watched) -> None:
        sort_nodes(nodes)
        self.action_id = action_id
        self.nodes = nodes
        self.policy = policy
        self.watched = watched
        self.decisions: list[Event] = []
        # Decisions and tools from an agent's log, which are in none of the other lists.
        self.logged: list[Event] = []
        self.tools: list[Node] = []
        self.executed: list[Node] = []
        self.effects: list[Node] = []
        self.writes: list[Node] = []
        # The executed tools and the effects whose governing decision permits, each with that.
        self.permitted: list[tuple[Node, Event]] = []
        # By the identity of the decision.
        self.receipts: dict[int, Receipt] = {}
        self.compared: set[str] = set()
        self._found: dict[tuple[str, str, str | None], tuple[Finding, list[_Sighting]]] = {}
        for node in nodes:
            self._sort_in(node)
        # The latest decision that may speak for the action: any caller can make up a receipt.
        self.latest_trusted: Event | None = None
        for decision in self.decisions:
            if policy.producers or not decision.carried:
                self.latest_trusted = decision
        self.operation = self.latest_trusted.operation if self.latest_trusted else None
        if not self.operation:
            self.operation = self.tools[-1].event.operation if self.tools else None
        if not self.operation and self.logged:
            self.operation = self.logged[0].operation

    def _sort_in(self, node: Node) -> None:
        event = node.event
        if event.logged:
            self.logged.append(event)
        elif event.stage == "decision":
            self.decisions.append(event)
        elif event.stage == "tool":
            self.tools.append(node)
            if event.tool_status in EXECUTED:
                self.executed.append(node)
                if (decision := node.decision) and decision.decision_outcome in PERMITTING:
                    self.permitted.append((node, decision))
                    self._receipt_of(decision).tools.append(node)
        else:
            self.effects.append(node)
            if event.effect_kind == "write":
                self.writes.append(node)
            if (decision := self.governing(node)) and decision.decision_outcome in PERMITTING:
                self.permitted.append((node, decision))
                if event.effect_kind == "write":
                    self._receipt_of(decision)

    def _receipt_of(self, decision: Event) -> Receipt:
        receipt = self.receipts.get(id(decision))
        if receipt is None:
            receipt = self.receipts[id(decision)] = Receipt(decision)
        return receipt

    def governing(self, node: Node) -> Event | None:
        """Where this is not `node.decision` it is presumed, and a finding on it is provisional."""
        if node.parent is None and node.event.stage == "effect" and len(self.decisions) == 1:
            only = self.decisions[0]
            fits = only.decision_outcome in PERMITTING and in_one_run(node.event, only)
            return only if fits else None
        return node.decision

    def is_privileged(self, decision: Event) -> bool:
        return bool(decision.writes_max) or self.policy.is_privileged(decision.capabilities)

    def flag(
        self,
        rule: str,
        stage: str,
        message: str,
        events: Sequence[Event],
        *,
        field: str | None = None,
        approved: Value | None = None,
        observed: Value | None = None,
        changed_arguments: tuple[str, ...] = (),
        details: tuple[tuple[str, str], ...] = (),
        provisional: bool = False,
    ) -> None:
        """Of findings alike the first is kept, a certain one before a provisional one."""
        kept, sightings = self._found.get((rule, stage, field), (None, []))
        if kept is None or (kept.provisional and not provisional):
            level = self.policy.level(rule, self.operation)
            event_ids, components, trace_ids = origins(events)
            kept = Finding(
                rule,
                level,
                stage,
                message,
                event_ids,
                field,
                approved,
                observed,
                changed_arguments,
                components,
                trace_ids,
                provisional,
                details=details,
            )
        sightings.append((events[-1] if events else None, message, observed))
        self._found[rule, stage, field] = kept, sightings

    def findings(self) -> list[Finding]:
        if not self._found:
            return []
        return [with_count(kept, self._faults(seen)) for kept, seen in self._found.values()]

    def _faults(self, sightings: list[_Sighting]) -> int:
        """What a tool shows, and a later hop of its call shows too, is one fault."""
        if len(sightings) == 1 or len(self.tools) < 2:
            return len(sightings)
        tools = {id(node.event): node for node in self.tools}
        passed_on: set[tuple[int, str, Value | None]] = set()
        for event, message, observed in sightings:
            node = tools.get(id(event))
            while node and (node := node.parent):
                if (earlier := (id(node.event), message, observed)) in passed_on:
                    break
                passed_on.add(earlier)
        return sum((id(event), *rest) not in passed_on for event, *rest in sightings)
