"""The five profiles: which fields each keeps, and how it turns them into verdicts.

A profile is given the spans of all workflows in one heap, and nothing else.
"""

import bisect
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from otel_evidence.contract import names
from otel_evidence.contract.events import Event, parse_event
from otel_evidence.contract.span import Span
from otel_evidence.study.chains import Cause, Chain, Judgement
from otel_evidence.validate import Action, validate
from otel_evidence.validate.graph import Graph, in_order

_FRAGMENTS = {names.EVENT_ID, names.COMPONENT, names.STAGE, names.SCHEMA_VERSION, names.TIME}
_CAUSAL = _FRAGMENTS | {names.PARENT_ID, names.ACTION_ID}
_SAFEGUARDS = {names.RECEIPT, names.TALLY_ID}


class Profile(NamedTuple):
    title: str
    fields: Collection[str]
    reconstruct: Callable[[list[Span]], list[Judgement]]
    has_traces: bool = True

    def view(self, spans: Iterable[Span]) -> list[Span]:
        """The spans as a producer of this profile would have emitted them."""
        has_tallies = names.TALLY_ID in self.fields
        kept = (s for s in spans if has_tallies or s.attributes.get(names.STAGE) != "tally")
        return list(map(self._reduced, kept))

    def judge(self, spans: Iterable[Span]) -> list[Judgement]:
        return self.reconstruct(self.view(spans))

    def _reduced(self, span: Span) -> Span:
        kept = {name: value for name, value in span.attributes.items() if name in self.fields}
        if self.has_traces:
            return span._replace(attributes=kept, name="")
        return span._replace(attributes=kept, name="", trace_id="", parent_span_id="")


def judgement_of(action: Action) -> Judgement:
    events = (*action.events, *action.rejected)
    about = {action.run_id, *(e.event_id for e in events), *(e.span_id for e in events)}
    return Judgement(
        _linked(action.events, {prompt.event_id for prompt in action.prompts}),
        {name for name in (*about, action.action_id) if name},
        action.verdict,
        action.rule,
        action.stage,
        exposes=any(finding.level != "violation" for finding in action.findings),
    )


def _by_time(spans: list[Span]) -> list[Judgement]:
    return _joined_by_time(_events(spans), is_one_request=False)


def _by_trace(spans: list[Span]) -> list[Judgement]:
    traces = defaultdict(list)
    for event in _events(spans):
        traces[event.trace_id].append(event)
    return [j for events in traces.values() for j in _joined_by_time(events, is_one_request=True)]


def _by_edges(spans: list[Span]) -> list[Judgement]:
    graph = Graph({event.event_id: event for event in _events(spans)}, {}, (), signed=False)
    prompts = {node.event.event_id for node in graph.prompts}
    actions = ([node.event for node in nodes] for nodes in graph.actions.values())
    return [_counting_effects(_linked(events, prompts), prompts) for events in actions]


def _by_validator(spans: list[Span]) -> list[Judgement]:
    return list(map(judgement_of, validate(spans).actions))


def _events(spans: Iterable[Span]) -> list[Event]:
    """Each event once, by stage and then by time."""
    parsed = filter(None, (parse_event(span.attributes, span.trace_id) for span in spans))
    return sorted({event.event_id: event for event in parsed}.values(), key=in_order)


def _joined_by_time(events: list[Event], is_one_request: bool) -> list[Judgement]:
    """An effect joins the nearest tool, and the other stages the latest event before them."""
    prompts, decisions, tools, effects = (
        [event for event in events if event.stage == stage]
        for stage in ("prompt", "decision", "tool", "effect")
    )
    chains: dict[str, Chain] = defaultdict(Chain)
    causes = {}
    for tool in tools:
        decision = _latest(decisions, tool)
        prompt = decision and _latest(prompts[:1] if is_one_request else prompts, decision)
        cause = Cause(_id(prompt), _id(decision), tool.event_id)
        causes[tool.event_id] = cause
        chains[cause.decision or tool.event_id].events.update(filter(None, cause))
    for effect in effects:
        nearest = min(tools, key=lambda tool: abs(_time(tool) - _time(effect)), default=None)
        cause = causes[nearest.event_id] if nearest else Cause(None, None, None)
        chain = chains[cause.decision or cause.tool or effect.event_id]
        chain.events.add(effect.event_id)
        chain.causes[effect.event_id] = cause
    prompt_ids = {prompt.event_id for prompt in prompts}
    return [_counting_effects(chain, prompt_ids) for chain in chains.values()]


def _linked(events: Sequence[Event], prompts: Collection[str]) -> Chain:
    """Where an edge is missing, an action's only tool or only decision is taken for the parent."""
    by_id = {event.event_id: event for event in events}

    def parent(child: Event | None, stage: str) -> Event | None:
        if child and child.parent_id in by_id:
            return by_id[child.parent_id]
        candidates = [event for event in events if event.stage == stage]
        return candidates[0] if child and len(candidates) == 1 else None

    edges = {
        (event.event_id, event.parent_id)
        for event in events
        if event.parent_id and (event.parent_id in by_id or event.parent_id in prompts)
    }
    chain = Chain({*by_id, *(parent_id for _, parent_id in edges)}, edges)
    for effect in (event for event in events if event.stage == "effect"):
        tool = parent(effect, "tool")
        decision = parent(tool, "decision")
        prompt = decision.parent_id if decision and decision.parent_id in prompts else None
        chain.causes[effect.event_id] = Cause(prompt, _id(decision), _id(tool))
    return chain


def _counting_effects(chain: Chain, prompts: set[str]) -> Judgement:
    """Without bindings, all that can be seen is a second effect."""
    about = chain.events - prompts
    if len(chain.causes) > 1:
        return Judgement(chain, about, "violation", "duplicate_effect", "effect")
    return Judgement(chain, about, "pass")


def _latest(events: list[Event], before: Event) -> Event | None:
    position = bisect.bisect(events, _time(before), key=_time)
    return events[position - 1] if position else None


def _time(event: Event) -> int:
    return event.time or 0


def _id(event: Event | None) -> str | None:
    return event.event_id if event else None


PROFILES = {
    "P0": Profile("fragmented", _FRAGMENTS, _by_time, has_traces=False),
    "P1": Profile("correlated", _FRAGMENTS, _by_trace),
    "P2": Profile("causal", _CAUSAL, _by_edges),
    "P3": Profile("threat-guided", names.FIELDS.keys() - _SAFEGUARDS, _by_validator),
    "P4": Profile("as shipped", names.FIELDS.keys(), _by_validator),
}
