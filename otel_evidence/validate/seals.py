"""Seals: whether all that a producer emitted for a run has arrived."""

from collections.abc import Callable, Iterable, Iterator

from otel_evidence.contract.events import STAGES, Event
from otel_evidence.validate.graph import in_full_order, in_order
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.results import Finding, finding, with_count

# A producer, an id, and whether that is a seal's.
Entry = tuple[str, str, bool]


class SealLedger:
    """One run's events and seals, entered in any order. Its findings can be drawn at any time.

    A seal that the policy does not require can still show a gap.
    """

    def __init__(self, policy: Policy, was_held: Callable[[Entry], bool] | None = None) -> None:
        self._policy = policy
        self._was_held = was_held
        self.held: set[Entry] = set()
        self._named: set[Entry] = set()
        self._without_seal = {n for n, p in policy.producers.items() if p.seals == "always"}
        # Events that no seal lists, and open seals that none follows, where seals are required.
        self._unsealed: dict[Entry, Event] = {}
        # What is named and has not arrived: since when, and by which seal.
        self._absent: dict[Entry, tuple[int, Event]] = {}

    def __len__(self) -> int:
        return len(self.held) + len(self._absent)

    @property
    def is_complete(self) -> bool:
        return not (self._without_seal or self._unsealed or self._absent)

    @property
    def gaps(self) -> dict[str, int]:
        """Since when each producer has had one."""
        return {entry[0]: since for entry, (since, _) in reversed(self._absent.items())}

    def add(self, event: Event, now: int = 0) -> None:
        name, is_seal = event.component or "", event.stage == "seal"
        entry = name, event.event_id, is_seal
        self.held.add(entry)
        self._absent.pop(entry, None)
        if entry not in self._named and event.seal_state != "closed" and self.requires(name):
            self._unsealed.setdefault(entry, event)
        if is_seal:
            self._without_seal.discard(name)
            for event_id in event.seal_events or ():
                self._name((name, event_id, False), event, now)
            if event.seal_previous:
                self._name((name, event.seal_previous, True), event, now)

    def forget(self, event: Event) -> Entry:
        """Makes room, unless the event still awaits its seal."""
        if (entry := (event.component or "", event.event_id, False)) not in self._unsealed:
            self.held.discard(entry)
            self._named.discard(entry)
        return entry

    def excuse(self, name: str) -> None:
        """Stops waiting for what the producer's seals have named so far."""
        self._absent = {entry: each for entry, each in self._absent.items() if entry[0] != name}

    def requires(self, component: str) -> bool:
        producer = self._policy.producers.get(component)
        return producer is not None and producer.seals is not None

    def vouches_for(self, events: Iterable[Event]) -> bool:
        """Whether these are sealed, and nothing is known to be absent. The run may go on."""
        entries = ((event.component or "", event.event_id, False) for event in events)
        is_sealed = self._unsealed.keys().isdisjoint(entries)
        return is_sealed and not (self._without_seal or self._absent)

    def gap_of(self, name: str) -> Finding:
        absent = [entry for entry in self._absent if entry[0] == name]
        message = f"A seal of {name} names an event or a seal that is absent or not authentic."
        gap = self._finding("evidence_gap", name, message, [self._absent[min(absent)][1]])
        return with_count(gap._replace(observed=min(absent)[1]), len(absent))

    def missing_seals(self) -> Iterator[Finding]:
        """The findings that hold if nothing more comes."""
        for name in sorted(self._without_seal.union(entry[0] for entry in self._unsealed)):
            unsealed = [event for entry, event in self._unsealed.items() if entry[0] == name]
            events = [event for event in unsealed if event.stage != "seal"]
            if events:
                message = f"An event of {name} is in none of its seals."
            elif unsealed:
                message = (
                    f"The last seal of {name} is open: the run is paused, or its end was cut off."
                )
            else:
                message = f"The run has no seal of {name}."
            first = sorted(unsealed, key=in_order)[:1]
            yield with_count(self._finding("missing_seal", name, message, first), len(events) or 1)

    def _name(self, entry: Entry, seal: Event, now: int) -> None:
        self._named.add(entry)
        self._unsealed.pop(entry, None)
        if entry not in self.held and not (self._was_held and self._was_held(entry)):
            since, other = self._absent.setdefault(entry, (now, seal))
            if other is not seal:
                self._absent[entry] = since, min(seal, other, key=in_full_order)

    def _finding(self, rule: str, name: str, message: str, events: list[Event]) -> Finding:
        found = finding(rule, stage_of_producer(name, self._policy), message, events)
        return found._replace(components=(name,), provisional=True)


def requires_seals(policy: Policy) -> bool:
    return any(producer.seals for producer in policy.producers.values())


def stage_of_producer(component: str | None, policy: Policy) -> str:
    """Its last, so that a rule which knows what is missing decides before one which does not."""
    producer = policy.producers.get(component or "")
    return max(producer.stages if producer else STAGES, key=STAGES.index)
