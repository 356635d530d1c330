"""The times in which a producer's tallies show that nothing of it is missing."""

from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator, Sequence

from otel_evidence.contract.events import Event
from otel_evidence.validate.results import Period


def complete_periods(tallies: Iterable[Event], broken: Container[str | None]) -> tuple[Period, ...]:
    """Several processes can share a producer's name, and one does not vouch for another's gap."""
    streams: dict[tuple[str, str | None], Period] = {}
    for tally in tallies:
        if tally.component and (time := tally.time):
            stream = tally.component, tally.tally_stream
            since = min(tally.tally_since or time, time)
            known = streams.get(stream, Period(tally.component, since, time))
            streams[stream] = known._replace(
                since=min(since, known.since), until=max(time, known.until)
            )
    whole = _joined(period for (_, name), period in streams.items() if name not in broken)
    gaps = _joined(period for (_, name), period in streams.items() if name in broken)
    return tuple(part for period in whole for part in _without(period, gaps))


def _joined(periods: Iterable[Period]) -> list[Period]:
    joined: list[Period] = []
    for period in sorted(periods):
        last = joined[-1] if joined else None
        if last and last.component == period.component and period.since <= last.until:
            joined[-1] = last._replace(until=max(last.until, period.until))
        else:
            joined.append(period)
    return joined


def _without(period: Period, gaps: Sequence[Period]) -> Iterator[Period]:
    """The gaps are in order, and do not overlap."""
    component, since, until = period
    first = bisect_right(gaps, (component, since - 1), key=lambda gap: (gap.component, gap.until))
    end = bisect_right(gaps, (component, until), key=lambda gap: (gap.component, gap.since))
    for gap in gaps[first:end]:
        if since < gap.since:
            yield Period(component, since, gap.since - 1)
        since = gap.until + 1
    if since <= until:
        yield Period(component, since, until)
