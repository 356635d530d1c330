"""What counts against whole runs: gaps in tallies and seals, and rejected prompts and seals."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from typing import Any, NamedTuple

from otel_evidence.contract.events import Event
from otel_evidence.spill.index import Blocks, Index, by_hash, index_of
from otel_evidence.spill.piles import BY_HASH, Pile, Piles, Written
from otel_evidence.spill.scratch import Scratch, Stretch
from otel_evidence.spill.sealing import Sighting, left_to_enter, unmatched
from otel_evidence.spill.stored import Stored
from otel_evidence.spill.workers import in_parallel
from otel_evidence.validate import tallies
from otel_evidence.validate.extent import Absences, Extent, Listing, Shortfall, listings_in
from otel_evidence.validate.intake import Rejected
from otel_evidence.validate.results import Finding
from otel_evidence.validate.tallies import Gap
from otel_evidence.validate.validator import by_run, findings_on_runs

_NO_TALLY = Event("tally")


class _StoredGap(NamedTuple):
    """One tally can show a gap in each of many runs, so it is stored once, apart from them."""

    gap: Gap
    shown_by: Stretch
    shortfall: Shortfall


class Runs:
    def __init__(self, stored: Stored, seen: Piles[tuple[str, bool]], extent: Extent) -> None:
        self._stored, self._seen = stored, seen
        self._shown = Scratch()
        self.broken_streams: set[str | None] = set()
        self.findings = Index[str, list[Finding]]()
        self.rejected = Index[str, list[Rejected]]()
        self.shortfalls = Index[str, list[Shortfall]]()
        self._gaps = Index[str, list[_StoredGap]]()
        indexes: list[Index[str, Any]] = [self.findings, self.rejected, self.shortfalls, self._gaps]
        effort = stored.effort
        for written in in_parallel(self._match, stored.sightings.finish(effort), effort.cores):
            stored.of_runs.add(written)
        del stored.sightings
        stored.of_runs.extend(by_hash(self._find_gaps(extent)), effort)
        for blocks in in_parallel(self._judge, stored.of_runs.finish(effort), effort.cores):
            for index, own in zip(indexes, blocks, strict=True):
                index.add(own)

    def bare(self) -> Index[str, bool]:
        """The names that have findings and no action."""
        names = Piles[Any](BY_HASH)
        lone = (name for name in self.findings if not self._has_action.get(name))
        names.extend(by_hash((name, True) for name in lone), self._stored.effort)
        return index_of(names, self._stored.effort, any)

    def gaps_of(self, names: Iterable[str]) -> dict[str, list[Gap]]:
        load = cache(self._shown.load)
        return {
            name: [each.gap._replace(shown_by=load(*each.shown_by)) for each in self._gaps[name]]
            for name in names
            if name in self._gaps
        }

    def __contains__(self, run_id: object) -> bool:
        """Whether the run has any event."""
        return run_id in self._has_action

    # These two are needed only once something is amiss.
    @cached_property
    def _has_action(self) -> Mapping[str, bool]:
        return index_of(self._seen, self._stored.effort, any)

    @cached_property
    def _listed(self) -> Mapping[str, list[Listing]]:
        effort, listings = self._stored.effort, Piles[Any](BY_HASH)
        listings.extend(by_hash(listings_in(self._stored.tallies)), effort)
        return index_of(listings, effort, list)

    def _find_gaps(self, extent: Extent) -> Iterator[tuple[str, _StoredGap]]:
        stored, shown_by, stretch = self._stored, None, (0, 0)
        piles = stored.counted.finish(stored.effort)
        entries = (entry for pile in piles for entry in pile.in_order())
        absences = Absences(lambda run_id: self._listed.get(run_id, ()), self, extent)
        for gap in tallies.find_gaps(entries, absences, extent, stored.policy):
            if gap.shown_by is not shown_by:
                shown_by, stretch = gap.shown_by, self._shown.dump(gap.shown_by)
            self.broken_streams.add(tallies.stream_of(gap))
            slim = gap._replace(shown_by=_NO_TALLY)
            yield tallies.name_of(gap), _StoredGap(slim, stretch, tallies.shortfall_of(gap))

    def _match(self, pile: Pile[Sighting]) -> Written | None:
        return self._stored.of_runs.write(by_hash(unmatched(pile, self._stored.policy)))

    def _judge(self, pile: Pile[tuple[str, object]]) -> tuple[Blocks, ...]:
        records = [pair for _, pair in pile if not isinstance(pair[1], Event)]
        sealed = left_to_enter(pile)
        rejected = by_run({(name, each) for name, each in records if isinstance(each, Rejected)})
        stored = by_run((name, each) for name, each in records if isinstance(each, _StoredGap))
        gaps = {name: [each.gap for each in own] for name, own in stored.items()}
        return (
            self.findings.write(findings_on_runs(sealed, gaps, rejected, self._stored.policy)),
            self.rejected.write(rejected),
            self.shortfalls.write(
                {n: [each.shortfall for each in own] for n, own in stored.items()}
            ),
            self._gaps.write(stored),
        )
