"""Reports the events that take no part: rejected ones, and copies that lost to another.

They add a finding to what they name, and change nothing else about how it is judged.
"""

from collections import defaultdict
from collections.abc import Iterable

from otel_evidence.contract.events import STAGES, Event
from otel_evidence.validate.chain import Chain, finding, with_count
from otel_evidence.validate.completeness import describe_malformed
from otel_evidence.validate.graph import Graph, in_full_order
from otel_evidence.validate.intake import Rejected
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.results import Finding
from otel_evidence.validate.seals import stage_of_producer

_MESSAGES = {
    "forged_evidence": "The {} has a signature that does not verify under its producer's keys.",
    "unsigned_evidence": "The {} is not signed, and the policy requires signatures.",
    "unauthorized_producer": "The {} comes from a producer that the policy does not list for it.",
    "conflicting_evidence": "The {} was displaced by a different event with the same id.",
}


class Outsiders:
    def __init__(self, graph: Graph, rejected: Iterable[Rejected], policy: Policy) -> None:
        self._graph = graph
        self._policy = policy
        self.of_action: dict[str, list[Rejected]] = defaultdict(list)
        # Prompts and seals name no action, so they count against their whole run.
        self._of_run: dict[str, list[Event]] = defaultdict(list)
        alike: dict[tuple[str, str, str], list[Event]] = defaultdict(list)
        displaced = [Rejected(e, "conflicting_evidence") for e in graph.displaced]
        outsiders = [*rejected, *(item for item in displaced if item.event.stage != "prompt")]
        for item in sorted(outsiders, key=lambda item: (in_full_order(item.event), item.rule)):
            event = item.event
            if event.stage in ("prompt", "seal") and event.run_id:
                self._of_run[event.run_id].append(event)
                alike[event.run_id, item.rule, self._stage(event)].append(event)
            else:
                self.of_action[self._action_named(event)].append(item)
        self.findings_of_run: dict[str, list[Finding]] = defaultdict(list)
        for (run_id, rule, stage), events in alike.items():
            first = finding(rule, stage, _message(rule, events[0]), events[:1])
            self.findings_of_run[run_id].append(with_count(first, len(events)))

    def report_on(self, chain: Chain, stands_for_run: bool) -> tuple[Event, ...]:
        """Flags the outsiders that name the action, and returns them with those of its run."""
        outsiders = self.of_action.get(chain.action_id, ())
        for event, rule in outsiders:
            chain.flag(rule, self._stage(event), _message(rule, event), (event,))
        of_run = self._of_run.get(chain.action_id, ()) if stands_for_run else ()
        return (*(item.event for item in outsiders), *of_run)

    def _action_named(self, event: Event) -> str:
        if event.action_id:
            return event.action_id
        parent = self._graph.find(event, event.parent_id or "", ("decision", "tool"))
        if parent and parent.action_id and event.stage != "decision":
            return parent.action_id
        return event.event_id or f"{event.trace_id}:{event.span_id}"

    def _stage(self, event: Event) -> str:
        is_event = event.stage in STAGES
        return event.stage if is_event else stage_of_producer(event.component, self._policy)


def _message(rule: str, event: Event) -> str:
    if rule == "malformed_evidence":
        return describe_malformed(event)
    return _MESSAGES[rule].format(event.stage)
