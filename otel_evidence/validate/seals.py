"""Seals: whether all that a producer emitted for a run has arrived."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from otel_evidence.contract.events import STAGES, Event
from otel_evidence.validate.chain import finding, with_count
from otel_evidence.validate.graph import Graph, in_full_order, in_order
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.results import Finding

_Key = tuple[str | None, str | None]


def check_seals(graph: Graph, seals: Collection[Event], policy: Policy) -> dict[str, list[Finding]]:
    """The findings of each run that has any. A seal that nobody asked for can still show a gap."""
    sealing = {name: p.seals for name, p in sorted(policy.producers.items()) if p.seals}
    if not (sealing or seals):
        return {}
    events_of = _by_run_and_producer(node.event for node in graph)
    seals_of = _by_run_and_producer(seals)
    found: dict[str, list[Finding]] = defaultdict(list)
    checked = {(run_id, name) for run_id, name in seals_of if run_id and name}
    for run_id in {run_id for run_id, _ in (*events_of, *seals_of) if run_id}:
        for name, when in sealing.items():
            if when == "always" or (run_id, name) in events_of:
                checked.add((run_id, name))
    for key in sorted(checked):
        run_id, name = key
        stage = stage_of_producer(name, policy)
        for each in _check(name, stage, events_of.get(key, []), seals_of.get(key, [])):
            if name in sealing or each.rule == "evidence_gap":
                found[run_id].append(each._replace(components=(name,), provisional=True))
    return found


def stage_of_producer(component: str | None, policy: Policy) -> str:
    """Its last, so that a rule which knows what is missing decides before one which does not."""
    producer = policy.producers.get(component or "")
    return max(producer.stages if producer else STAGES, key=STAGES.index)


def _by_run_and_producer(events: Iterable[Event]) -> dict[_Key, list[Event]]:
    grouped: dict[_Key, list[Event]] = {}
    for event in events:
        grouped.setdefault((event.run_id, event.component), []).append(event)
    return grouped


def _check(name: str, stage: str, events: list[Event], seals: list[Event]) -> Iterator[Finding]:
    event_ids = {event.event_id for event in events}
    seal_ids = {seal.event_id for seal in seals}
    listed = {event_id: seal for seal in seals for event_id in seal.seal_events or ()}
    followed = {seal.seal_previous: seal for seal in seals if seal.seal_previous}

    if absent := (listed.keys() - event_ids) | (followed.keys() - seal_ids):
        first = min(absent)
        naming = (s for s in seals if first == s.seal_previous or first in (s.seal_events or ()))
        message = f"A seal of {name} names an event or a seal that is absent or not authentic."
        gap = finding("evidence_gap", stage, message, [min(naming, key=in_full_order)])
        yield with_count(gap._replace(observed=first), len(absent))

    if unlisted := [event for event in events if event.event_id not in listed]:
        message = f"An event of {name} is in none of its seals."
        unsealed = finding("missing_seal", stage, message, [min(unlisted, key=in_order)])
        yield with_count(unsealed, len(unlisted))
    elif tails := [s for s in seals if s.seal_state == "open" and s.event_id not in followed]:
        message = f"The last seal of {name} is open: the run is paused, or its end was cut off."
        yield finding("missing_seal", stage, message, [min(tails, key=in_full_order)])
    elif not seals:
        yield finding("missing_seal", stage, f"The run has no seal of {name}.", [])
