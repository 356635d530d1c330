"""What witnesses say in their tallies that they watched."""

import sys
from collections import OrderedDict
from collections.abc import Container

from otel_evidence.contract.events import Event
from otel_evidence.validate.policy import Policy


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
