"""Strikes out each event that a seal lists, so that the ledger of a long run stays small."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from otel_evidence.contract.events import Event
from otel_evidence.spill.piles import Pile
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.seals import SealLedger, requires_seals


class Mention(NamedTuple):
    """An event, as a seal of its run and its producer would list it."""

    run_id: str
    component: str
    event_id: str


# The event itself, or None where a seal lists it.
Sighting = tuple[tuple[str, str, str], Event | None]


def sightings_in(events: Iterable[Event]) -> Iterator[Sighting]:
    for event in events:
        if run_id := event.run_id:
            component = event.component or ""
            if event.stage == "seal":
                yield from (((run_id, component, each), None) for each in event.seal_events or ())
            else:
                yield (run_id, component, event.event_id), event


def unmatched(pile: Pile[Sighting], policy: Policy) -> Iterator[tuple[str, Event | Mention]]:
    """By run, what is listed and absent, and the events that are in no seal and have to be."""
    sightings, requires = pile.values(), SealLedger(policy).requires
    listed = {name for name, event in sightings if event is None}
    # Any event shows that its run exists, and so may lack a producer's seal altogether.
    others = {}
    for name, event in sightings:
        if event and name not in listed:
            if requires(name[1]):
                yield name[0], event
            else:
                others[name[0]] = event
    yield from others.items() if requires_seals(policy) else ()
    absent = listed - {name for name, event in sightings if event}
    yield from ((name[0], Mention(*name)) for name in absent)


def left_to_enter(pile: Pile[tuple[str, object]]) -> Iterator[Event]:
    """The unmatched events, and the seals with only the absent events in their lists."""
    absent = {each for _, (_, each) in pile if isinstance(each, Mention)}
    for _, (run_id, each) in pile:
        if isinstance(each, Event) and each.seal_events:
            own = run_id, each.component or ""
            yield each._replace(
                seal_events=tuple(e for e in each.seal_events if (*own, e) in absent)
            )
        elif isinstance(each, Event):
            yield each
