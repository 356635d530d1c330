"""What lies outside a validator's input, and whether that explains what a tally misses."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_evidence.contract.events import Event
from otel_evidence.contract.tallies import tally_id
from otel_evidence.validate.results import Action


class Shortfall(NamedTuple):
    """Evidence that tallies show to be missing, and the times between which it was made."""

    since: int
    until: int
    # It tells this one from others, and changes when more goes missing in the same place.
    identity: str

    def overlaps(self, since: int | None, until: int | None) -> bool:
        return (since or 0) <= self.until and (until is None or self.since <= until)


# By run, or by tally for what is of no run.
Shortfalls = Mapping[str, Sequence[Shortfall]]


def shortfalls_of(action: Action, shortfalls: Shortfalls) -> Sequence[Shortfall]:
    return shortfalls.get(action.run_id or action.action_id, ())


@dataclass
class Extent:
    """What a reader knows to lie outside its input, which therefore is no loss."""

    # Events that are dated before this were not looked for.
    since: int = 0
    # What an excerpt left out: runs, "" for no run, and the first tally of each stretch of them.
    left_out: set[str] = field(default_factory=set)
    # By class, the time before which a run has outlived its lifetime.
    expired_before: dict[str, int] = field(default_factory=dict)
    # The input is a store of this class and the higher ones.
    lowest_class: str = "routine"
    erased: set[str] = field(default_factory=set)
    # The runs that went on after a store had deleted their earlier part.
    cut_runs: set[str] = field(default_factory=set)
    # The validator adds the runs that tallies list, and that are absent for these two reasons.
    expired: set[str] = field(default_factory=set)
    of_lower_class: set[str] = field(default_factory=set)
    # It also adds the first tally of each stretch of them that has expired.
    expired_tallies: set[str] = field(default_factory=set)
    # And it adds what is absent for no such reason.
    shortfalls: Shortfalls = field(default_factory=dict)

    def has_expired(self, time: int | None, is_privileged: bool) -> bool:
        before = self.expired_before.get("privileged" if is_privileged else "routine", 0)
        return time is not None and time < before

    def vouches_for(self, tally: Event) -> bool:
        """Whether the tallies on both sides of it would have been missed."""
        is_inside = (tally.tally_since or self.since) >= self.since
        return is_inside and not self.has_expired(tally.time, is_privileged=True)


def runless_part_of(counted_in: str) -> str:
    """The name under which an erasure lists the events with no run that a tally counts."""
    return f"(events with no run in tally {counted_in})"


# The earliest time at which a run can have ended, by one tally, and whether it is privileged.
Listing = tuple[int, bool]


def listings_in(tallies: Iterable[Event]) -> Iterator[tuple[str, Listing]]:
    for tally in tallies:
        routine, privileged = (_earliest(tally), False), (_earliest(tally), True)
        for entry in (*(tally.tally_runs or ()), *(tally.tally_lost_runs or ())):
            yield entry.partition("=")[0], privileged if entry.endswith("!") else routine


class Absences:
    """Finds the runs that an extent explains the absence of."""

    def __init__(
        self, listed: Callable[[str], Sequence[Listing]], present: Container[str], extent: Extent
    ) -> None:
        self._listed, self._extent = listed, extent
        # The runs that have events, and "" if some event has no run.
        self.present = present

    def explains(self, run_id: str, tally: Event) -> bool:
        """Whether the run may lack the events that this tally counts. "" stands for no run."""
        extent = self._extent
        if run_id in extent.left_out:
            return True
        if not run_id:
            # Such an event goes with the run that it turns out to belong to, which is not listed.
            name = runless_part_of(tally_id(tally.tally_stream, tally.tally_number))
            is_elsewhere = name in extent.erased or extent.lowest_class != "routine"
            return is_elsewhere or extent.has_expired(_earliest(tally), is_privileged=False)
        if run_id in self.present:
            return run_id in extent.cut_runs and extent.has_expired(_earliest(tally), False)
        if run_id in extent.erased:
            return True
        times, marks = zip(*self._listed(run_id) or [(_earliest(tally), False)], strict=True)
        is_privileged = any(marks)
        if extent.has_expired(max(times), is_privileged):
            extent.expired.add(run_id)
            return True
        if extent.lowest_class == "violation" or (
            extent.lowest_class == "privileged" and not is_privileged
        ):
            extent.of_lower_class.add(run_id)
            return True
        return False


def _earliest(tally: Event) -> int:
    return tally.tally_since or tally.time or 0
