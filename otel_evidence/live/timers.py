"""When each case and run is next looked at."""

import heapq
import itertools
from typing import Generic, TypeVar

from otel_evidence.live.settings import NEVER


class Timed:
    __slots__ = ("due",)

    def __init__(self) -> None:
        self.due = NEVER


_T = TypeVar("_T", bound=Timed)


class Timers(Generic[_T]):
    """An entry whose time is no longer its owner's `due` is stale, and is skipped or swept."""

    def __init__(self) -> None:
        self._heap: list[tuple[int, int, _T]] = []
        self._order = itertools.count()
        self._stale = 0

    def no_later_than(self, owner: _T, time: int) -> None:
        if time < owner.due:
            self.cancel(owner)
            owner.due = time
            heapq.heappush(self._heap, (time, next(self._order), owner))

    def cancel(self, owner: _T) -> None:
        if owner.due == NEVER:
            return
        owner.due = NEVER
        self._stale += 1
        if self._stale * 2 > len(self._heap):
            self._heap = [entry for entry in self._heap if entry[0] == entry[2].due]
            heapq.heapify(self._heap)
            self._stale = 0

    def pop_due(self, now: int) -> _T | None:
        while self._heap and self._heap[0][0] <= now:
            time, _, owner = heapq.heappop(self._heap)
            if time == owner.due:
                owner.due = NEVER
                return owner
            self._stale -= 1
        return None
