"""Tallies: whether all that each producer counted has arrived, and what witnesses watched."""

import sys
from bisect import bisect_left
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from operator import attrgetter
from typing import NamedTuple

from otel_evidence.contract.events import Event
from otel_evidence.contract.tallies import counts_in, tally_id
from otel_evidence.validate.extent import Absences, Extent, Shortfall
from otel_evidence.validate.graph import Node, in_full_order
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.results import Action, Finding, Period, finding
from otel_evidence.validate.seals import stage_of_producer

# A producer and one of its streams.
Stream = tuple[str | None, str | None]
# How many events have arrived, by producer, tally id and run.
Arrived = Mapping[tuple[str | None, str | None, str | None], int]
_place_in_tallies = attrgetter("component", "tally_id", "run_id")


class Gap(NamedTuple):
    """Evidence that is known to be absent: from a run, or else from the tally with this id."""

    run_id: str | None
    tally_id: str
    finding: Finding
    shown_by: Event
    # For absent tallies, the time of the one before them.
    since: int | None = None


def count_arrivals(nodes: Iterable[Node]) -> Arrived:
    """An event counts once in each tally that one of its equal copies names."""
    nodes = list(nodes)
    arrived = Counter(map(_place_in_tallies, map(attrgetter("event"), nodes)))
    for node in filter(attrgetter("copies"), nodes):
        copies = node.copies.equal if node.copies else ()
        arrived.update(set(map(_place_in_tallies, copies)) - {_place_in_tallies(node.event)})
    return arrived


def find_gaps(
    tallies: Collection[Event], arrived: Arrived, extent: Extent, policy: Policy
) -> Iterator[Gap]:
    """The gaps in a whole input."""
    streams: dict[Stream, dict[int, list[Event]]] = defaultdict(lambda: defaultdict(list))
    for tally in tallies:
        streams[tally.component, tally.tally_stream][tally.tally_number or 0].append(tally)
    runs = {run_id or "" for _, _, run_id in arrived}
    absences = Absences(tallies, runs, extent)
    named: dict[Stream, list[tuple[int, str]]] | None = None
    for stream in sorted(streams):
        numbered, before = streams[stream], None
        for number, alike in sorted(numbered.items()):
            if len(alike) > 1:
                alike.sort(key=in_full_order)
            for tally in alike:
                gaps = list(losses(tally, policy))
                if (tally.tally_since or 0) >= extent.since:
                    # Input starts somewhere, and what came before this tally may lie before that.
                    is_inside = before is not None or number <= 1
                    short = short_counts(tally, _counter(tally, arrived), policy)
                    gaps[:0] = (gap for gap in short if is_inside or (gap.run_id or "") in runs)
                yield from (gap for gap in gaps if not _is_explained(gap, runs, absences, extent))
            if before is not None and number > before + 1 and _is_inside(numbered[before], extent):
                named = named or _runs_by_number(arrived)
                start, end = (bisect_left(named[stream], (n,)) for n in (before + 1, number))
                in_hole = [run_id for _, run_id in named[stream][start:end]]
                sides = numbered[before], alike
                # Tallies outlive their runs, so only an event that names one shows it to be lost.
                if not any(in_hole) and extent.has_expired(sides[0][0].time, is_privileged=True):
                    extent.expired_tallies.add(tally_id(stream[1], before + 1))
                    before = number
                    continue
                for gap in hole(before + 1, *sides, in_hole, policy):
                    if not gap.run_id or (gap.run_id in runs and gap.run_id not in extent.left_out):
                        yield gap
            before = number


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


def complete_periods(tallies: Iterable[Event], gaps: Iterable[Gap]) -> tuple[Period, ...]:
    """For each producer, the times of its streams that have no gap, joined where they overlap."""
    broken = {gap.tally_id.rpartition(":")[0] for gap in gaps}
    streams: dict[Stream, Period] = {}
    for tally in tallies:
        if tally.tally_stream not in broken and tally.component and (time := tally.time):
            stream = tally.component, tally.tally_stream
            since = min(tally.tally_since or time, time)
            known = streams.get(stream, Period(tally.component, since, time))
            streams[stream] = known._replace(
                since=min(since, known.since), until=max(time, known.until)
            )
    periods: list[Period] = []
    for period in sorted(streams.values()):
        last = periods[-1] if periods else None
        if last and last.component == period.component and period.since <= last.until:
            periods[-1] = last._replace(until=max(last.until, period.until))
        else:
            periods.append(period)
    return tuple(periods)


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


def _is_explained(gap: Gap, runs: Container[str], absences: Absences, extent: Extent) -> bool:
    run_id = gap.run_id or ""
    # What a producer says that it lost stands for as long as anything of the run does.
    if gap.finding.provisional or (run_id and run_id not in runs):
        return absences.explains(run_id, gap.shown_by)
    return run_id in extent.left_out


def _is_inside(before_hole: list[Event], extent: Extent) -> bool:
    """Whether the tallies after these should be in the input."""
    tally = before_hole[0]
    absent = tally_id(tally.tally_stream, (tally.tally_number or 0) + 1)
    return (tally.time or 0) >= extent.since and absent not in extent.left_out


def _counter(tally: Event, arrived: Arrived) -> Callable[[str], int]:
    component, name = tally.component, id_of(tally)
    return lambda run_id: arrived.get((component, name, run_id or None), 0)


def _runs_by_number(arrived: Arrived) -> dict[Stream, list[tuple[int, str]]]:
    """For each stream, in order, the numbers that events name, with those events' runs."""
    named: dict[Stream, list[tuple[int, str]]] = defaultdict(list)
    for component, counted_in, run_id in arrived:
        stream, _, number = (counted_in or "").rpartition(":")
        if number.isdigit():
            named[component, stream].append((int(number), run_id or ""))
    for numbers in named.values():
        numbers.sort()
    return named


class Watches:
    """When each witness watched each kind of target. It keeps one entry for each unbroken watch."""

    def __init__(self, policy: Policy, limit: int = sys.maxsize) -> None:
        self._policy = policy
        self._limit = limit
        # By kind, witness and beginning, until when. The least recently reported comes first.
        self._times: dict[str, dict[tuple[str | None, int], int]] = {}
        self._order: OrderedDict[tuple[str, str | None, int], None] = OrderedDict()

    def add(self, tally: Event) -> None:
        since, until = tally.tally_watch_since, tally.tally_watch_until
        producer = self._policy.producers.get(tally.component or "")
        if since is None or until is None or (producer and "effect" not in producer.stages):
            return
        for kind in tally.tally_watch_kinds or ():
            times = self._times.setdefault(kind, {})
            times[tally.component, since] = max(until, times.get((tally.component, since), 0))
            self._order[kind, tally.component, since] = None
            self._order.move_to_end((kind, tally.component, since))
        while len(self._order) > self._limit:
            (kind, witness, began), _ = self._order.popitem(last=False)
            del self._times[kind][witness, began]
            if not self._times[kind]:
                del self._times[kind]

    def watched(self, kind: str, start: int, end: int, apart_from: Container[str | None]) -> bool:
        """Whether a witness other than the tools' own components watched for all of that time."""
        return any(
            since <= start and end <= until and witness not in apart_from
            for (witness, since), until in self._times.get(kind, {}).items()
        )
