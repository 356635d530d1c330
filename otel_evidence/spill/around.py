"""Answers the judge's questions about what lies outside a bucket, from indexes on disk."""

import pickle
from collections.abc import Mapping, Sequence
from functools import cache

from otel_evidence.contract.events import Event
from otel_evidence.spill.survey import Survey
from otel_evidence.validate.graph import Graph, Node
from otel_evidence.validate.groups import group_of
from otel_evidence.validate.lineage import Ancestries
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.results import Finding
from otel_evidence.validate.watches import Watches


class Around:
    """Implements `Held`. A bucket that has an event id has every event with that id."""

    def __init__(
        self,
        graph: Graph,
        survey: Survey,
        findings: Mapping[str, Sequence[Finding]],
        watches: Watches,
        ancestries: Ancestries,
        policy: Policy,
    ) -> None:
        self._graph, self._survey, self._policy = graph, survey, policy
        # The judge tells the prompts that actions name apart by their identity.
        self._named: dict[str, Graph] = {}
        self._findings = findings
        self._findings_on = cache(lambda run_id: findings.get(run_id, ()))
        self.watched = watches.watched
        self.ancestries = ancestries

    def prompt(self, referrer: Event, event_id: str) -> Node | None:
        if event_id in self._graph:
            return self._graph.find(referrer, event_id, ("prompt",))
        graph = self._named.get(event_id) or graph_of(event_id, self._survey, self._policy)
        if referrer.stage != "prompt":
            self._named[event_id] = graph
        return find_prompt(referrer, event_id, graph)

    def findings_on(self, run_id: str) -> Sequence[Finding]:
        return self._findings_on(run_id) if self._findings else ()

    def has_operation(self, run_id: str | None, operation: str) -> bool:
        return ("operation", run_id, operation) in self._survey.facts

    def is_tool_span(self, trace_id: str, span_id: str) -> bool:
        return ("tool span", trace_id, span_id) in self._survey.facts

    def is_call_reused(self, call_id: str, operation: str) -> bool:
        return ("call", call_id, operation) in self._survey.facts


def graph_of(prompt_id: str, survey: Survey, policy: Policy) -> Graph:
    stored = survey.prompts.get(prompt_id)
    return group_of(pickle.loads(stored) if stored else (), policy).graph(is_last=True)


def find_prompt(referrer: Event, event_id: str, graph: Graph) -> Node | None:
    if referrer.event_id == event_id:  # The graph must know the referrer for one of its own.
        referrer = next((node.event for node in graph if node.event == referrer), referrer)
    return graph.find(referrer, event_id, ("prompt",))
