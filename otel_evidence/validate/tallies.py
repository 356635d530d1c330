"""Tallies: whether all that each producer counted has arrived."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import NamedTuple

from otel_evidence.contract.events import Event
from otel_evidence.contract.tallies import counts_in, tally_id
from otel_evidence.validate.extent import Absences, Extent, Shortfall
from otel_evidence.validate.graph import Node, in_full_order
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.results import Action, Finding, finding
from otel_evidence.validate.seals import stage_of_producer

# A producer and one of its streams.
Stream = tuple[str | None, str | None]
# A producer, one of its streams, and the number of a tally in that.
Place = tuple[str, str, int]
_place_in_tallies = attrgetter("component", "tally_id", "run_id")


class Arrivals(NamedTuple):
    """Of some of the events that name one tally, how many each run has. "" stands for no run."""

    tally_id: str
    counts: Mapping[str, int]


Entry = tuple[Place, Event | Arrivals]


class Gap(NamedTuple):
    """Evidence that is known to be absent: from a run, or else from the tally with this id."""

    run_id: str | None
    tally_id: str
    finding: Finding
    shown_by: Event
    # For absent tallies, the time of the one before them.
    since: int | None = None


def places_in_tallies(nodes: Iterable[Node]) -> Counter[tuple[str | None, str | None, str | None]]:
    """By producer, tally id and run. An event counts once in each that an equal copy names."""
    nodes = list(nodes)
    arrived = Counter(map(_place_in_tallies, map(attrgetter("event"), nodes)))
    for node in filter(attrgetter("copies"), nodes):
        copies = node.copies.equal if node.copies else ()
        arrived.update(set(map(_place_in_tallies, copies)) - {_place_in_tallies(node.event)})
    return arrived


def count_arrivals(nodes: Iterable[Node]) -> Iterator[Entry]:
    by_tally: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for (component, counted_in, run_id), count in places_in_tallies(nodes).items():
        if component and counted_in:
            by_tally[component, counted_in][run_id or ""] = count
    for (component, counted_in), counts in by_tally.items():
        stream, _, number = counted_in.rpartition(":")
        if number.isdigit():
            yield (component, stream, int(number)), Arrivals(counted_in, counts)


def entry_of(tally: Event) -> Entry:
    return (tally.component or "", tally.tally_stream or "", tally.tally_number or 0), tally


def find_gaps(
    entries: Iterable[Entry], absences: Absences, extent: Extent, policy: Policy
) -> Iterator[Gap]:
    """The gaps in a whole input, whose tallies and arrivals come in the order of their places."""
    for _, of_stream in groupby(entries, key=lambda entry: entry[0][:2]):
        before: list[Event] = []
        in_hole: set[str] = set()
        for _, of_number in groupby(of_stream, key=itemgetter(0)):
            alike, arrivals = _sort_out(entry for _, entry in of_number)
            if not alike:
                in_hole.update(run_id for each in arrivals if before for run_id in each.counts)
                continue
            for tally in alike:
                yield from _gaps_in(tally, arrivals, not before, absences, extent, policy)
            if before:
                yield from _gaps_between(before, alike, in_hole, absences.present, extent, policy)
            before, in_hole = alike, set()


def _sort_out(entries: Iterable[Event | Arrivals]) -> tuple[list[Event], list[Arrivals]]:
    alike, arrivals = set(), []
    for entry in entries:
        if isinstance(entry, Arrivals):
            arrivals.append(entry)
        else:
            alike.add(entry)
    return sorted(alike, key=in_full_order) if len(alike) > 1 else list(alike), arrivals


def _gaps_in(
    tally: Event,
    arrivals: Iterable[Arrivals],
    is_first: bool,
    absences: Absences,
    extent: Extent,
    policy: Policy,
) -> Iterator[Gap]:
    gaps = list(losses(tally, policy))
    if (tally.tally_since or 0) >= extent.since:
        name, arrived = id_of(tally), Counter[str]()
        for each in arrivals:
            arrived.update(each.counts if each.tally_id == name else {})
        # Input starts somewhere, and what came before this tally may lie before that.
        is_inside = not is_first or (tally.tally_number or 0) <= 1
        short = short_counts(tally, arrived.__getitem__, policy)
        gaps[:0] = (gap for gap in short if is_inside or (gap.run_id or "") in absences.present)
    return (gap for gap in gaps if not _is_explained(gap, absences, extent))


def _gaps_between(
    before: list[Event],
    after: list[Event],
    in_hole: set[str],
    runs: Container[str],
    extent: Extent,
    policy: Policy,
) -> Iterator[Gap]:
    following = (before[0].tally_number or 0) + 1
    if after[0].tally_number == following or not _is_inside(before, extent):
        return
    # Tallies outlive their runs, so only an event that names one shows it to be lost.
    if not any(in_hole) and extent.has_expired(before[0].time, is_privileged=True):
        extent.expired_tallies.add(tally_id(before[0].tally_stream, following))
        return
    for gap in hole(following, before, after, in_hole, policy):
        if not gap.run_id or (gap.run_id in runs and gap.run_id not in extent.left_out):
            yield gap


def short_counts(tally: Event, arrived: Callable[[str], int], policy: Policy) -> Iterator[Gap]:
    for run_id, count in counts_of(tally).items():
        if (found := arrived(run_id)) < count:
            message = (
                f"A tally of {tally.component} counts {count:,} events "
                f"{'of the run' if run_id else 'with no run'}, and {found:,} arrived."
            )
            gap = _finding(tally, "tally.runs", message, policy)
            yield Gap(
                run_id or None, id_of(tally), gap._replace(approved=count, observed=found), tally
            )


def losses(tally: Event, policy: Policy) -> Iterator[Gap]:
    """What the producer itself says that it lost, which no late event can take back."""
    for run_id in tally.tally_lost_runs or ():
        message = f"{tally.component} could not record all that happened in the run."
        gap = _finding(tally, "tally.lost.runs", message, policy)
        yield Gap(run_id, id_of(tally), gap._replace(provisional=False), tally)
    if causes := tally.tally_lost_causes:
        message = f"{tally.component} could not record all that happened: {', '.join(causes)}."
        gap = _finding(tally, "tally.lost.causes", message, policy)
        yield Gap(None, id_of(tally), gap._replace(observed=causes, provisional=False), tally)


def hole(
    number: int,
    before: Collection[Event],
    after: Collection[Event],
    named: Iterable[str],
    policy: Policy,
) -> Iterator[Gap]:
    """Takes its first number, the tallies on both sides, and the runs whose events name one in it.

    What was lost with a tally is unknown, so the runs that were under way are all in doubt.
    """
    first = next(iter(after))
    absent = tally_id(first.tally_stream, number)
    message = f"A tally of {first.component} is absent, and events may have been lost with it."
    gap = _finding(first, "tally.number", message, policy)._replace(observed=absent)
    since = min((tally.time or 0 for tally in before), default=None)
    yield Gap(None, absent, gap, first, since)
    listed = (run_id for tally in (*before, *after) for run_id in counts_of(tally))
    for run_id in sorted({*listed, *named} - {""}):
        yield Gap(run_id, absent, gap, first, since)


def distinct(gaps: Iterable[Gap]) -> list[Finding]:
    """Of the findings on one run, the first of each kind."""
    kinds: dict[tuple[str, str | None], Finding] = {}
    for gap in gaps:
        kinds.setdefault((gap.finding.stage, gap.finding.field), gap.finding)
    return list(kinds.values())


def name_of(gap: Gap) -> str:
    """A gap in no run counts against its tally, as if that were a run with no action."""
    return gap.run_id or gap.tally_id


def stream_of(gap: Gap) -> str:
    return gap.tally_id.rpartition(":")[0]


def shortfall_of(gap: Gap) -> Shortfall:
    tally, found = gap.shown_by, gap.finding
    times = [time for time in (gap.since, tally.tally_since, tally.time) if time is not None]
    identity = f"{tally.component} {gap.tally_id} {id_of(tally)} {found.field} {found.observed}"
    return Shortfall(min(times, default=0), max(times, default=sys.maxsize), identity)


def with_tallies(action: Action, gaps: Collection[Gap]) -> Action:
    """Gives an action that stands for these gaps the time and the place of their tallies."""
    shown = sorted({gap.shown_by for gap in gaps}, key=in_full_order)
    is_of_run = any(gap.run_id for gap in gaps)
    return action._replace(tallies=tuple(shown), run_id=action.run_id if is_of_run else None)


def noise_in(tallies: Iterable[Event]) -> tuple[tuple[str, str], ...]:
    listed = {(t.component or "", t.tally_watch_noise) for t in tallies if t.tally_watch_noise}
    return tuple(sorted(listed))


def id_of(tally: Event) -> str:
    return tally_id(tally.tally_stream, tally.tally_number)


def counts_of(tally: Event) -> dict[str, int]:
    return counts_in(tally.tally_runs or ())


def _finding(tally: Event, field: str, message: str, policy: Policy) -> Finding:
    gap = finding("evidence_gap", stage_of_producer(tally.component, policy), message, [tally])
    return gap._replace(field=field, provisional=True)


def _is_explained(gap: Gap, absences: Absences, extent: Extent) -> bool:
    run_id = gap.run_id or ""
    # What a producer says that it lost stands for as long as anything of the run does.
    if gap.finding.provisional or (run_id and run_id not in absences.present):
        return absences.explains(run_id, gap.shown_by)
    return run_id in extent.left_out


def _is_inside(before_hole: list[Event], extent: Extent) -> bool:
    """Whether the tallies after these should be in the input."""
    tally = before_hole[0]
    absent = tally_id(tally.tally_stream, (tally.tally_number or 0) + 1)
    return (tally.time or 0) >= extent.since and absent not in extent.left_out
