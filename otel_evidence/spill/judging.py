"""The steps of `Validator.report`, for items that are on disk."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from otel_evidence.spill.around import Around
from otel_evidence.spill.overflowing import Overflowing
from otel_evidence.spill.piles import BY_HASH, Pile, Piles, Written, edges_among
from otel_evidence.spill.runs import Runs
from otel_evidence.spill.stored import Position, Stored
from otel_evidence.spill.survey import Survey, with_tool_spans
from otel_evidence.spill.workers import in_parallel
from otel_evidence.validate.batches import Batched, changed
from otel_evidence.validate.excuses import with_every_excuse, without_outgrown_excuses, witnessed_in
from otel_evidence.validate.extent import Extent
from otel_evidence.validate.groups import group_of
from otel_evidence.validate.intake import Item
from otel_evidence.validate.judgement import judge_group, judge_runs, position_of
from otel_evidence.validate.lineage import Ancestries
from otel_evidence.validate.outsiders import outsiders_by_action
from otel_evidence.validate.results import Action, Report
from otel_evidence.validate.validator import report_of, show_tallies, watches_in

_Task = TypeVar("_Task")


def judge_stored(stored: Stored, spans: int, saw_a_signature: bool, extent: Extent) -> Report:
    survey = Survey(stored)
    runs = Runs(stored, survey.runs, extent)
    extent.shortfalls = runs.shortfalls
    if stored.has_tool_spans:
        stored.grouping = with_tool_spans(stored, survey.facts)
    actions = _Judging(stored, survey, runs).actions()
    return report_of(
        actions, spans, saw_a_signature, stored.tallies, runs.broken_streams, extent, stored.policy
    )


class _Done(NamedTuple):
    written: Written | None
    witnessed: set[str | None]
    # The runs with no action whose ids turned out to be those of actions.
    bare_runs: list[str]


class _Judging:
    def __init__(self, stored: Stored, survey: Survey, runs: Runs) -> None:
        self._stored, self._survey, self._runs = stored, survey, runs
        self._effort, self._policy = stored.effort, with_every_excuse(stored.policy)
        self._watches = watches_in(stored.tallies, stored.policy)
        self._bare = runs.bare()
        # Each worker has its own, and so walks no lineage twice.
        self._ancestries: Ancestries = Overflowing(self._effort.ancestors)
        self._witnessed: set[str | None] = set()
        parts = stored.grouping.size // self._effort.bucket_items
        self._ordered = Piles[Action](edges_among(stored.sample, parts))
        # Users' own rules see whole runs. Each action comes with whether it is in doubt.
        self._by_run = Piles[tuple[Action, bool]](BY_HASH)

    def actions(self) -> Sequence[Action]:
        effort, policy, witnessed = self._effort, self._stored.policy, self._witnessed
        taken = set(self._run(lambda bucket: self._judge(bucket()), self._stored.grouping.buckets))
        del self._stored.grouping
        alone = Piles[str](BY_HASH)
        alone.extend(((hash(name), name) for name in self._bare if name not in taken), effort)
        self._run(lambda pile: self._judge([], pile.values()), alone.finish(effort))
        # Users' code stays in this process, where its connections and threads are.
        for pile in self._by_run.finish(effort):
            pairs = pile.values()
            in_doubt = {action.action_id for action, is_in_doubt in pairs if is_in_doubt}
            actions = judge_runs([action for action, _ in pairs], in_doubt, self._policy)
            self._ordered.extend(_placed(actions), effort)
        batches = [partial(_in_order, pile) for pile in self._ordered.finish(effort)]
        ordered = Batched(batches, partial(in_parallel, cores=effort.cores))
        return changed(ordered, lambda batch: without_outgrown_excuses(batch, witnessed, policy))

    def _run(self, judge: Callable[[_Task], _Done], tasks: Sequence[_Task]) -> list[str]:
        bare_runs = []
        for done in in_parallel(judge, tasks, self._effort.cores):
            (self._by_run if self._policy.rules else self._ordered).add(done.written)
            self._witnessed |= done.witnessed
            bare_runs += done.bare_runs
        return bare_runs

    def _judge(self, items: list[Item], alone: Sequence[str] = ()) -> _Done:
        policy, runs = self._policy, self._runs
        group = group_of(items, policy)
        graph, named = group.graph(is_last=True), []
        if self._bare:
            names = {*graph.actions, *outsiders_by_action(graph, group.rejected)}
            named = [name for name in names if name in self._bare]
        bare_runs = {name: runs.rejected.get(name, ()) for name in (*named, *alone)}
        held = Around(graph, self._survey, runs.findings, self._watches, self._ancestries, policy)
        actions, in_doubt = judge_group(
            graph, group.rejected, group.tool_spans, bare_runs, held, policy
        )
        show_tallies(actions, runs.gaps_of(a.action_id for a in actions if not a.events))
        if policy.rules:
            records = ((hash(a.run_id), (a, a.action_id in in_doubt)) for a in actions)
            written = self._by_run.write(records)
        else:
            written = self._ordered.write(_placed(actions))
        return _Done(written, witnessed_in(actions, self._stored.policy), named)


def _placed(actions: Iterable[Action]) -> Iterator[tuple[Position, Action]]:
    return ((position_of(action), action) for action in actions)


def _in_order(pile: Pile[Action]) -> list[Action]:
    return [action for _, action in pile.in_order()]
