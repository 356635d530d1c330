"""Holds each producer's recent tallies with what has arrived for them, and posts gaps on runs.

The counts are kept apart from the events, so a run that is forgotten does not look like a loss.
A stream's *home* is a run with no id, by which the window times it, sizes it and evicts it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable

from otel_evidence.contract.events import Event
from otel_evidence.contract.ids import date_of
from otel_evidence.live.forgotten import Forgotten
from otel_evidence.live.holdings import Holdings
from otel_evidence.live.parts import Run, size_of
from otel_evidence.live.runs import RunFindings
from otel_evidence.live.settings import Limits, microseconds
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.tallies import Gap, hole, id_of, losses, short_counts

_COUNT_BYTES = 900
_RUN_BYTES = 260
_EVENT_BYTES = 60

# A producer, and one of its streams or tally ids.
_Key = tuple[str | None, str]


class _Stream:
    def __init__(self, key: _Key, home: Run, start: int, floor: int) -> None:
        self.key = key
        self.home = home
        self.counts: dict[int, _Count] = {}
        # The tallies from `start` up to `floor` have been dealt with, and are no longer held.
        self.start, self.floor = start, floor


class _Count:
    """One number of a stream."""

    def __init__(self, stream: _Stream, number: int, name: str, now: int) -> None:
        self.stream, self.number, self.name, self.first_seen = stream, number, name, now
        self.size = self.last_time = 0
        # Each with the time at which it arrived. There are several only after a crash.
        self.tallies: dict[Event, int] = {}
        # The ids of the events, by run. "" stands for no run.
        self.arrived: dict[str, set[str]] = defaultdict(set)
        # The names of the runs and the actions on which it has posted gaps.
        self.posted: set[str] = set()


class Streams:
    def __init__(
        self,
        held: Holdings,
        forgotten: Forgotten,
        findings: RunFindings,
        limits: Limits,
        policy: Policy,
        last_stored: Callable[[str | None, str], int] | None,
    ) -> None:
        self._last_stored = last_stored
        self._opened: list[_Stream] = []
        self._held, self._forgotten, self._findings = held, forgotten, findings
        self._limits, self._policy = limits, policy
        self._streams: dict[_Key, _Stream] = {}
        self._homes: dict[Run, _Stream] = {}
        self._counts: dict[_Key, _Count] = {}
        self._changed: dict[_Count, None] = {}

    def note_event(self, event: Event, name: str, now: int) -> None:
        count = self._counts.get((event.component, name)) or self._open(event.component, name, now)
        if count is None:
            return
        ids = count.arrived[event.run_id or ""]
        if event.event_id not in ids:
            self._held.charge(count.stream.home, _EVENT_BYTES if ids else _RUN_BYTES, count)
            ids.add(event.event_id)
            if event.time and event.time > count.last_time:
                count.last_time = event.time
            self._changed[count] = None

    def take_back(self, event: Event, name: str) -> None:
        if count := self._counts.get((event.component, name)):
            count.arrived.get(event.run_id or "", set()).discard(event.event_id)
            self._changed[count] = None

    def note_tally(self, tally: Event, now: int) -> None:
        name = id_of(tally)
        count = self._counts.get((tally.component, name)) or self._open(tally.component, name, now)
        if count is None:
            self._findings.post(tally, set(), losses(tally, self._policy), now)
        elif tally not in count.tallies:
            count.tallies[tally] = now
            self._held.charge(count.stream.home, size_of(tally), count)
            self._changed[count] = None

    def review(self, now: int, is_restoring: bool = False) -> list[Run]:
        """Posts what has changed, and returns the homes of the streams that have."""
        changed, self._changed = self._changed, {}
        for count in list(changed):
            # A hole is posted by the tally that follows it.
            if after := _neighbour(count, 1, min):
                changed[after] = None
            if count.number < count.stream.start and (before := _neighbour(count, -1, max)):
                changed[before] = None
        for count in changed:
            if count.tallies:
                since = max(count.tallies.values())
                count.posted = self._findings.post(count, count.posted, self._gaps(count), since)
        streams = dict.fromkeys([*self._opened, *(count.stream for count in changed)])
        self._opened.clear()
        for stream in streams:
            stream.home.active = max(stream.home.active, now)
            self._prune(stream, now, is_restoring)
        return [stream.home for stream in streams]

    def forget(self, home: Run, now: int) -> None:
        if stream := self._homes.pop(home, None):
            for number in sorted(stream.counts):
                self._drop(stream.counts[number], now)
            self._forgotten.bury_number(("stream", stream.key), stream.floor, home.active)
            # Of two values a tombstone keeps the larger, and here the lower number must stay.
            self._forgotten.bury_number(("start", stream.key), -stream.start, home.active)
            del self._streams[stream.key]

    def _open(self, component: str | None, name: str, now: int) -> _Count | None:
        stream_name, _, digits = name.rpartition(":")
        if not digits.isdigit():
            return None
        key, number = (component, stream_name), int(digits)
        if (stream := self._streams.get(key)) is None:
            stored = self._last_stored(*key) if self._last_stored else 0
            floor = max(stored, self._forgotten.number(("stream", key)))
            start = 0 if stored else -self._forgotten.number(("start", key))
            stream = self._streams[key] = _Stream(key, self._held.run(None, now), start, floor)
            self._homes[stream.home] = stream
            self._opened.append(stream)
        if max(stream.start, 1) <= number <= stream.floor or name != f"{stream_name}:{number}":
            return None
        count = stream.counts[number] = _Count(stream, number, name, now)
        self._counts[component, name] = count
        self._held.charge(stream.home, _COUNT_BYTES, count)
        return count

    def _gaps(self, count: _Count) -> list[Gap]:
        gaps: list[Gap] = []
        stream, before = count.stream, _neighbour(count, -1, max)
        last = max(before.number if before else 0, stream.floor * (count.number > stream.floor))
        arrived = _Arrivals(count, self._forgotten)

        def is_present(run_id: str) -> bool:
            return self._held.has_items_of(run_id) or bool(arrived.get(run_id))

        # A stream may have begun before this window did, or before its input.
        is_inside = last or count.number == 1
        for tally in count.tallies:
            gaps += losses(tally, self._policy)
            for gap in short_counts(tally, arrived.get, self._policy):
                if not (is_inside or is_present(gap.run_id or "")):
                    continue
                run = self._held.runs.get(gap.run_id or "")
                horizon = self._forgotten.horizon_of_counts(gap.run_id, run)
                if max(tally.tally_since or 0, date_of(gap.run_id or "") or 0) >= horizon:
                    gaps.append(gap)
                elif gap.run_id:
                    self._findings.doubt(gap.run_id, tally.time or 0)
        earlier = list(before.tallies) if before and before.number == last else []
        horizon = self._forgotten.horizon_of_counts(count.name, None)
        if 0 < last < count.number - 1 and all((t.time or 0) >= horizon for t in earlier):
            gaps += self._hole(count, last, count.number, earlier, is_present)
        if count.number < stream.start - 1:
            # It came so late that the tally which would have posted the hole after it is gone.
            after = _neighbour(count, 1, min)
            if after is None or after.number > stream.start:
                gaps += self._hole(count, count.number, stream.start, [], is_present)
        return gaps

    def _hole(
        self,
        shown_by: _Count,
        below: int,
        above: int,
        earlier: list[Event],
        is_present: Callable[[str], bool],
    ) -> list[Gap]:
        around = [each for n, each in shown_by.stream.counts.items() if below <= n <= above]
        present = {run_id for each in around for run_id in each.arrived}
        named = {run_id for each in around if not each.tallies for run_id in each.arrived}
        gaps = hole(below + 1, earlier, shown_by.tallies, named, self._policy)
        return [g for g in gaps if g.run_id is None or g.run_id in present or is_present(g.run_id)]

    def _prune(self, stream: _Stream, now: int, is_restoring: bool) -> None:
        """A number goes once it is settled and the next has come, or when it is too old."""
        wait, retain = microseconds(self._limits.wait), microseconds(self._limits.retain)
        counts, home = stream.counts, stream.home
        while counts and not is_restoring:
            oldest = counts[stream.floor + 1 if stream.floor + 1 in counts else min(counts)]
            following = counts.get(oldest.number + 1)
            is_settled = oldest.number == stream.floor + 1 and oldest.tallies and not oldest.posted
            life = wait if is_settled and following and following.tallies else retain
            if now < oldest.first_seen + life and home.size <= self._limits.run_bytes:
                break
            self._drop(oldest, now)
        # A restart must load these tallies again, well inside the edge of what it loads.
        first = next(iter(counts.values())).first_seen if counts else now
        home.holds_others_since = first - 2 * (wait + self._policy.skew)

    def _drop(self, count: _Count, now: int) -> None:
        stream = count.stream
        del stream.counts[count.number], self._counts[stream.key[0], count.name]
        self._changed.pop(count, None)
        self._held.charge(stream.home, -count.size)
        self._findings.leave(count, count.posted, now)
        if count.tallies:
            stream.start = min(stream.start, count.number) if stream.floor else count.number
            stream.floor = max(stream.floor, count.number)
            return
        arrived = _Arrivals(count, self._forgotten)
        for run_id, ids in count.arrived.items():
            key, time = (stream.key[0], count.name, run_id), count.last_time
            self._forgotten.bury_number(key, arrived.get(run_id), now, time)
            for event_id in ids:
                self._forgotten.bury_number((*key, event_id), 1, now, time)


class _Arrivals:
    """How many events of a run have arrived for a number, with those from before an eviction."""

    def __init__(self, count: _Count, forgotten: Forgotten) -> None:
        self._count, self._buried = count, forgotten.number

    def get(self, run_id: str) -> int:
        ids = self._count.arrived.get(run_id, ())
        key = self._count.stream.key[0], self._count.name, run_id
        earlier = self._buried(key)
        return (
            earlier + sum(not self._buried((*key, each)) for each in ids) if earlier else len(ids)
        )


def _neighbour(count: _Count, step: int, nearest: Callable[[Iterable[int]], int]) -> _Count | None:
    """The nearest number in that direction whose tally has arrived."""
    counts = count.stream.counts
    if (adjacent := counts.get(count.number + step)) and adjacent.tallies:
        return adjacent
    numbers = [n for n, each in counts.items() if (n - count.number) * step > 0 and each.tallies]
    return counts[nearest(numbers)] if numbers else None
