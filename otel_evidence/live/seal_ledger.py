"""What `check_seals` works out from a whole run, kept up to date one event at a time."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator

from otel_evidence.contract.events import Event
from otel_evidence.validate.chain import finding
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.results import Finding
from otel_evidence.validate.seals import stage_of_producer

_LEDGER_BYTES = 1000
_ENTRY_BYTES = 220

# A producer, whether it is a seal, and its id.
_Entry = tuple[str, bool, str]


class SealLedger:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._without_seal = {n for n, p in policy.producers.items() if p.seals == "always"}
        self._matched: set[_Entry] = set()
        # Events that no seal lists, and open seals that none follows.
        self._unsealed: set[_Entry] = set()
        # By producer: what a seal names and has not arrived, each with the time since when.
        self._absent: dict[str, OrderedDict[_Entry, int]] = {}

    @property
    def size(self) -> int:
        entries = len(self._matched) + len(self._unsealed) + sum(map(len, self._absent.values()))
        return _LEDGER_BYTES + entries * _ENTRY_BYTES

    @property
    def is_complete(self) -> bool:
        return not (self._without_seal or self._unsealed or self._absent)

    @property
    def gaps(self) -> dict[str, int]:
        """Since when each producer has had one."""
        return {name: next(iter(absent.values())) for name, absent in self._absent.items()}

    def knows(self, event_id: str, component: str | None) -> bool:
        entry = component or "", False, event_id
        return entry in self._matched or entry in self._unsealed

    def add(self, event: Event, now: int) -> None:
        name = event.component or ""
        if not self._policy.producers[name].seals:
            return
        self._arrived((name, event.stage == "seal", event.event_id), event.seal_state == "closed")
        if event.stage == "seal":
            self._without_seal.discard(name)
            for event_id in event.seal_events or ():
                self._named((name, False, event_id), now)
            if event.seal_previous:
                self._named((name, True, event.seal_previous), now)

    def forget(self, event: Event) -> None:
        self._matched.discard((event.component or "", False, event.event_id))

    def vouches_for(self, events: Iterable[Event]) -> bool:
        """Whether these are sealed, and nothing is known to be absent. The run may go on."""
        entries = ((event.component or "", False, event.event_id) for event in events)
        return not (self._without_seal or self._absent) and self._unsealed.isdisjoint(entries)

    def findings(self, absent_before: int, has_ended: bool) -> Iterator[Finding]:
        for name in sorted(name for name, since in self.gaps.items() if since <= absent_before):
            message = f"A seal of {name} names an event or a seal that is absent or not authentic."
            yield self._finding("evidence_gap", name, message)
        if has_ended:
            for name in sorted(self._without_seal.union(entry[0] for entry in self._unsealed)):
                message = f"The seals of {name} do not cover the run to its end."
                yield self._finding("missing_seal", name, message)

    def _arrived(self, entry: _Entry, needs_no_successor: bool) -> None:
        absent = self._absent.get(entry[0])
        if absent and absent.pop(entry, None) is not None:
            needs_no_successor = True
            if not absent:
                del self._absent[entry[0]]
        if needs_no_successor:
            self._matched.add(entry)
        elif entry not in self._matched:
            self._unsealed.add(entry)

    def _named(self, entry: _Entry, now: int) -> None:
        if entry in self._unsealed:
            self._unsealed.remove(entry)
            self._matched.add(entry)
        elif entry not in self._matched:
            self._absent.setdefault(entry[0], OrderedDict()).setdefault(entry, now)

    def _finding(self, rule: str, name: str, message: str) -> Finding:
        found = finding(rule, stage_of_producer(name, self._policy), message, ())
        return found._replace(components=(name,), provisional=True)
