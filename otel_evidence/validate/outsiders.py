"""Reports the events that take no part: rejected ones, and copies that lost to another.

They add a finding to what they name, and change nothing else about how it is judged.
"""

from collections import defaultdict
from collections.abc import Iterable

from otel_evidence.contract.events import STAGES, Event
from otel_evidence.validate.chain import Chain
from otel_evidence.validate.completeness import describe_malformed
from otel_evidence.validate.graph import Graph, in_full_order
from otel_evidence.validate.intake import Rejected
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.results import Finding, finding, with_count
from otel_evidence.validate.seals import stage_of_producer

_MESSAGES = {
    "forged_evidence": "The {} has a signature that does not verify under its producer's keys.",
    "unsigned_evidence": "The {} is not signed, and the policy requires signatures.",
    "unauthorized_producer": "The {} comes from a producer that the policy does not list for it.",
    "conflicting_evidence": "The {} was displaced by a different event with the same id.",
}


def is_of_run(event: Event) -> bool:
    """Prompts and seals name no action, so they bear on their whole run."""
    return event.stage in ("prompt", "seal") and event.run_id is not None


def in_report_order(items: Iterable[Rejected]) -> list[Rejected]:
    return sorted(items, key=lambda item: (in_full_order(item.event), item.rule))


def findings_on_rejected(of_run: Iterable[Rejected], policy: Policy) -> list[Finding]:
    """Takes the rejected prompts and seals of one run."""
    alike: dict[tuple[str, str], list[Event]] = defaultdict(list)
    for event, rule in in_report_order(of_run):
        alike[rule, _stage(event, policy)].append(event)
    return [
        with_count(finding(rule, stage, _message(rule, events[0]), events[:1]), len(events))
        for (rule, stage), events in alike.items()
    ]


def outsiders_by_action(graph: Graph, rejected: Iterable[Rejected]) -> dict[str, list[Rejected]]:
    displaced = [
        Rejected(e, "conflicting_evidence") for e in graph.displaced if e.stage != "prompt"
    ]
    by_action: dict[str, list[Rejected]] = {}
    for item in in_report_order([*rejected, *displaced]):
        if not is_of_run(item.event):
            by_action.setdefault(_action_named(item.event, graph), []).append(item)
    return by_action


def check_outsiders(chain: Chain, outsiders: Iterable[Rejected]) -> None:
    for event, rule in outsiders:
        chain.flag(rule, _stage(event, chain.policy), _message(rule, event), (event,))


def _action_named(event: Event, graph: Graph) -> str:
    if event.action_id:
        return event.action_id
    parent = graph.find(event, event.parent_id or "", ("decision", "tool"))
    if parent and parent.action_id and event.stage != "decision":
        return parent.action_id
    return event.event_id or f"{event.trace_id}:{event.span_id}"


def _stage(event: Event, policy: Policy) -> str:
    return event.stage if event.stage in STAGES else stage_of_producer(event.component, policy)


def _message(rule: str, event: Event) -> str:
    if rule == "malformed_evidence":
        return describe_malformed(event)
    return _MESSAGES[rule].format(event.stage)
