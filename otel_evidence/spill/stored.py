"""The items of an input on disk, apart by what they bear on: a group, a run, or a stream."""

from collections.abc import Iterable
from typing import NamedTuple

from otel_evidence.contract.events import Event, receipt_id
from otel_evidence.spill.grouping import Chunk, Grouping, Links
from otel_evidence.spill.index import by_hash
from otel_evidence.spill.piles import BY_HASH, Effort, Piles, Written
from otel_evidence.spill.scratch import Shelf
from otel_evidence.spill.sealing import Sighting, sightings_in
from otel_evidence.validate.groups import keys_of
from otel_evidence.validate.intake import Item, Rejected
from otel_evidence.validate.outsiders import is_of_run
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.tallies import Arrivals, entry_of
from otel_evidence.validate.tool_spans import ToolSpan

_SAMPLES_PER_CHUNK = 4
_MOST_SAMPLES = 20_000
# Where an action stands in a report.
Position = tuple[int, str]


class StoredChunk(NamedTuple):
    grouped: Chunk
    tallies: list[Event]
    counted: Written | None
    of_runs: Written | None
    sightings: Written | None
    has_tool_spans: bool
    sample: list[Position]


class Stored:
    """Workers `write` chunks, and the parent must `add` each."""

    def __init__(self, policy: Policy, effort: Effort) -> None:
        self.policy, self.effort = policy, effort
        self.grouping = Grouping(effort)
        self.tallies = Shelf[Event]()
        # The tallies again, and later the arrivals that name them, by their places.
        self.counted = Piles[Event | Arrivals](())
        # What counts for or against whole runs, by their names. Later steps add to it.
        self.of_runs = Piles[tuple[str, object]](BY_HASH)
        self.sightings = Piles[Sighting](BY_HASH)
        self.has_tool_spans = False
        # Roughly where actions will stand, by which to cut the report into even parts.
        self.sample: list[Position] = []
        self._sampled_one_in = 1

    def write(self, number: int, items: Iterable[Item]) -> StoredChunk:
        grouped: list[Item] = []
        tallies: list[Event] = []
        of_runs: list[Event | Rejected] = []
        for item in items:
            if isinstance(item, Event) and item.stage in ("tally", "seal"):
                (tallies if item.stage == "tally" else of_runs).append(item)
            elif isinstance(item, Rejected) and is_of_run(item.event):
                of_runs.append(item)
            else:
                grouped.append(item)
        _drop_known_receipts(grouped)
        sample = grouped[number % 4 :: len(grouped) // _SAMPLES_PER_CHUNK | 1]
        return StoredChunk(
            self.grouping.write(number, grouped, Links(grouped, keys_of)),
            tallies,
            self.counted.write(map(entry_of, tallies)),
            self.of_runs.write(by_hash((item.run_id, item) for item in of_runs if item.run_id)),
            self.sightings.write(by_hash(sightings_in(e for e in of_runs if isinstance(e, Event)))),
            ToolSpan in set(map(type, grouped)),
            [(item.time or 0, item.action_id or "") for item in sample],
        )

    def add(self, chunk: StoredChunk) -> None:
        self.grouping.add(chunk.grouped)
        self.tallies.extend(chunk.tallies)
        self.counted.add(chunk.counted)
        self.of_runs.add(chunk.of_runs)
        self.sightings.add(chunk.sightings)
        self.has_tool_spans |= chunk.has_tool_spans
        if chunk.grouped.number % self._sampled_one_in == 0:
            self.sample += chunk.sample
        if len(self.sample) > _MOST_SAMPLES:
            del self.sample[::2]
            self._sampled_one_in *= 2


def _drop_known_receipts(items: list[Item]) -> None:
    """A carried receipt is large, and says nothing once the decision itself is there."""
    events = [(place, item) for place, item in enumerate(items) if isinstance(item, Event)]
    known = {(event.event_id, event.component) for _, event in events if event.stage == "decision"}
    for place, event in events:
        if event.receipt and receipt_id(event.receipt) in known:
            items[place] = event._replace(receipt=None)
