"""Which judged actions somebody asked for."""

from collections.abc import Iterable, Set
from dataclasses import dataclass, field

from otel_evidence.contract.digests import KeyRing
from otel_evidence.contract.events import Event
from otel_evidence.record import values
from otel_evidence.record.targets import normalize_target
from otel_evidence.validate import Action


@dataclass(frozen=True)
class Query:
    """An action must match every filter that has values, by any one of them."""

    principals: Set[str] = field(default_factory=frozenset)
    approvers: Set[str] = field(default_factory=frozenset)
    runs: Set[str] = field(default_factory=frozenset)
    # Digests, under each key of the ring.
    targets: Set[str] = field(default_factory=frozenset)
    operations: Set[str] = field(default_factory=frozenset)
    rules: Set[str] = field(default_factory=frozenset)
    verdicts: Set[str] = field(default_factory=frozenset)

    def matches(self, action: Action) -> bool:
        # What was rejected counts too: an intruder's event is part of what happened to a customer.
        events = (*action.events, *action.rejected)
        filters: tuple[tuple[Set[str], Iterable[str | None]], ...] = (
            (self.verdicts, (action.verdict,)),
            (self.runs, runs_of(action)),
            (self.principals, (event.principal for event in events)),
            (self.approvers, (event.decision_approver for event in events)),
            (self.operations, (action.operation, *(event.operation for event in events))),
            (self.rules, (finding.rule for finding in action.findings)),
            (self.targets, (digest for event in events for digest in _targets_of(event))),
        )
        return not any(wanted and wanted.isdisjoint(found) for wanted, found in filters)


def runs_of(action: Action) -> set[str]:
    """Its own run, and any other that one of its events claims."""
    claimed = (event.run_id for event in (*action.events, *action.rejected))
    return {run_id for run_id in (action.run_id, *claimed) if run_id}


def as_recorded_people(people: Iterable[str], keys: KeyRing | None) -> set[str]:
    """Each id as a recorder writes it: in clear, and as its pseudonym under each key."""
    pseudonyms = {key.digest("content", person) for person in people for key in keys or ()}
    return pseudonyms.union(map(values.text, people))


def as_recorded_targets(targets: Iterable[str], keys: KeyRing) -> set[str]:
    return {key.digest("target", normalize_target(target)) for target in targets for key in keys}


def _targets_of(event: Event) -> tuple[str, ...]:
    return (*(event.targets or ()), *(event.scopes or ()))
