"""The first pass over the groups, which notes what the judge of another group may ask."""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator
from typing import Any

from otel_evidence.contract.events import Event, receipt_id
from otel_evidence.spill.grouping import Chunk, Grouping, Links
from otel_evidence.spill.index import Index, by_hash, index_of
from otel_evidence.spill.piles import BY_HASH, Piles, Written
from otel_evidence.spill.scratch import pickled
from otel_evidence.spill.sealing import sightings_in
from otel_evidence.spill.stored import Stored
from otel_evidence.spill.workers import in_parallel
from otel_evidence.validate.coverage import Coverage, calls_of
from otel_evidence.validate.graph import Graph
from otel_evidence.validate.groups import (
    attempt_key,
    carried_decision,
    enclosing_span,
    group_of,
    keys_of,
)
from otel_evidence.validate.intake import Item
from otel_evidence.validate.seals import requires_seals
from otel_evidence.validate.tallies import count_arrivals
from otel_evidence.validate.tool_spans import ToolSpan
from otel_evidence.validate.validator import WholeInput, runs_with_actions


class Survey:
    def __init__(self, stored: Stored) -> None:
        self._stored = stored
        self._has_tallies = bool(stored.counted)
        self._checks_seals = bool(stored.sightings) or requires_seals(stored.policy)
        self._judges_runs = self._has_tallies or self._checks_seals or bool(stored.of_runs)
        prompts, facts = Piles[Any](BY_HASH), Piles[Any](BY_HASH)
        # Of each run that has events, whether it has an action. "" stands for no run.
        self.runs = Piles[tuple[str, bool]](BY_HASH)
        self._piles: list[Piles[Any]] = [
            prompts,
            facts,
            self.runs,
            stored.counted,
            stored.sightings,
        ]
        for layers in stored.grouping.gather(self._look_at):
            for piles, written in zip(self._piles, layers, strict=False):
                piles.add(written)
        del self._piles
        # By the id of each prompt, all the events that have or carry that id, pickled.
        self.prompts: Index[str, bytes] = index_of(prompts, stored.effort, lambda own: own[0])
        # Those of `Coverage.facts` that hold: for a call, that several actions have it.
        self.facts: Index[Hashable, bool] = index_of(facts, stored.effort, _holds)

    def _look_at(self, items: list[Item]) -> list[Written | None]:
        records: list[Iterable[tuple[Any, Any]]] = [by_hash(_prompts_in(items))]
        if self._judges_runs or self._stored.has_tool_spans:
            group = group_of(items, self._stored.policy)
            records += self._records_of(group.graph(is_last=True), group.tool_spans)
        return [piles.write(each) for piles, each in zip(self._piles, records, strict=False)]

    def _records_of(self, graph: Graph, spans: set[ToolSpan]) -> Iterator[Iterable[Any]]:
        if self._stored.has_tool_spans:
            alone = WholeInput(graph, {}, (), self._stored.policy)
            yield by_hash(Coverage(graph, spans, alone, all_traces=True).facts())
        else:
            yield ()
        if self._judges_runs:
            with_actions, runs = runs_with_actions(graph), {node.event.run_id for node in graph}
            yield by_hash((run_id or "", run_id in with_actions) for run_id in runs)
            yield count_arrivals(graph) if self._has_tallies else ()
            sealed = (node.event for node in graph) if self._checks_seals else ()
            yield by_hash(sightings_in(sealed))


def _holds(action_ids: list[str]) -> bool | None:
    return not action_ids[0] or len(set(action_ids)) > 1 or None


def _prompts_in(items: Iterable[Item]) -> Iterator[tuple[str, bytes]]:
    events = [item for item in items if isinstance(item, Event)]
    alike: dict[str, list[Event]] = {e.event_id: [] for e in events if e.stage == "prompt"}
    for event in events:
        if event.event_id in alike:
            alike[event.event_id].append(event)
        if event.receipt and (carried := receipt_id(event.receipt)[0]) in alike:
            alike[carried].append(event)
    return ((event_id, pickled(copies)) for event_id, copies in alike.items())


def with_tool_spans(stored: Stored, facts: Container[Hashable]) -> Grouping:
    """Groups again, so that each foreign tool span is beside all that could cover it.

    That takes a second round, since it depends on whole actions, and on which call ids are reused.
    """
    first, second = stored.grouping, Grouping(stored.effort)

    def keys(item: Item) -> list[Hashable]:
        if not (isinstance(item, ToolSpan) and item.call_id):
            return keys_of(item)
        is_reused = any(("call", *call) in facts for call in calls_of(item))
        return keys_of(item) if is_reused else [*keys_of(item), attempt_key(item)]

    def write(number: int) -> Chunk:
        items = first.buckets[number]()
        links = Links(items, keys)
        links.sought.update(_sought_by(items, links.firsts))
        return second.write(number, items, links)

    for chunk in in_parallel(write, range(len(first.buckets)), stored.effort.cores):
        second.add(chunk)
    for _ in second.gather(len):
        pass
    return second


def _sought_by(items: list[Item], firsts: list[int]) -> Iterator[tuple[Hashable, int]]:
    """An action's call id covers a span in the trace of any of its events."""
    traces: dict[int, set[str]] = defaultdict(set)
    calls: dict[int, set[str]] = defaultdict(set)
    for item, first in zip(items, firsts, strict=True):
        if above := enclosing_span(item):
            yield above, first
        if isinstance(item, ToolSpan):
            yield ("span", item.trace_id, item.parent_span_id, item.tool), first
        elif isinstance(item, Event):
            traces[first].add(item.trace_id)
            for event in (item, item.receipt and carried_decision(item.receipt)):
                if event and event.call_id:
                    calls[first].add(event.call_id)
    for first, call_ids in calls.items():
        yield from ((("call", t, call_id), first) for t in traces[first] for call_id in call_ids)
