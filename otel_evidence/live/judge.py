"""Judges one case as `check` would judge it among all that is held."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import filterfalse

from otel_evidence.contract.events import STAGES, Event
from otel_evidence.live.ancestry import Ancestry
from otel_evidence.live.holdings import Holdings
from otel_evidence.live.joins import carried_decision
from otel_evidence.live.partial_view import as_seen_from
from otel_evidence.live.parts import Case, Run
from otel_evidence.validate.intake import Item
from otel_evidence.validate.judgement import could_be_excused
from otel_evidence.validate.own_rules import apply_rule
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.results import Action, Finding
from otel_evidence.validate.tool_spans import ToolSpan
from otel_evidence.validate.validator import Validator


class Judge:
    def __init__(self, held: Holdings, policy: Policy, stages: Collection[str]) -> None:
        self._held = held
        self._policy = policy
        self._stages = None if set(stages) >= set(STAGES) else stages
        self._ancestry = Ancestry(held.prompts, policy)
        # Seals and users' rules are about a whole run, so they are applied afterwards.
        self._case_policy = dataclasses.replace(
            policy,
            producers={name: p._replace(seals=None) for name, p in policy.producers.items()},
            rules=dict.fromkeys(policy.rules, _NO_RULE),
        )

    def look_at(self, case: Case) -> tuple[Action, ...]:
        """The case's actions, without what follows from the rest of their run."""
        if case.actions is None:
            case.actions = self._judge(case)
            case.looked_at = len(case.items)
            case.run.breaches = None
        return case.actions

    def actions_of(self, case: Case) -> list[Action]:
        run = case.run
        if case is run.own_case:
            stand_in = Action(run.id or "", run_id=run.id, rejected=_events_of(run))
            is_needed = run.findings and not run.has_actions
            return [self._with(stand_in, run.findings, ())] if is_needed else []
        actions = list(self.look_at(case))
        if self._policy.producers or self._policy.rules:
            breaches = self.breaches(run)
            actions = [
                self._with(a, self._findings_of_runs(a), breaches.get(a.action_id, ()))
                for a in actions
            ]
        return [as_seen_from(a, self._stages) for a in actions] if self._stages else actions

    def findings_on_rejected(self, run: Run) -> tuple[Finding, ...]:
        return self._report(run.rejected)[0].findings if run.rejected else ()

    def breaches(self, run: Run) -> dict[str, list[Finding]]:
        if not self._policy.rules:
            return {}
        if run.breaches is None:
            actions = [action for case in run.cases() for action in self.look_at(case)]
            actions = [action for action in actions if action.run_id == run.id]
            actions.sort(key=lambda action: (action.first_time or 0, action.action_id))
            run.breaches = defaultdict(list)
            for name in sorted(self._policy.rules) if actions else ():
                for action_id, found in apply_rule(name, tuple(actions), self._policy):
                    run.breaches[action_id].append(found)
        return run.breaches

    def _judge(self, case: Case) -> tuple[Action, ...]:
        named = _prompts_named(case.items, self._held.prompts)
        context, absent = self._ancestry.gather(named, case.run)
        for prompt_id in absent:
            self._held.awaits(case, prompt_id)
        context += _other_operations(case)
        actions = self._report([*case.items, *filterfalse(case.items.__contains__, context)])
        for event in context:
            if event.stage != "prompt":
                return _own_actions(case, actions)
        return actions

    def _report(self, items: Iterable[Item]) -> tuple[Action, ...]:
        validator = Validator(self._case_policy)
        for item in items:
            validator.take(item)
        return validator.report().actions

    def _findings_of_runs(self, action: Action) -> list[Finding]:
        runs = (self._held.runs.get(i) for i in {event.run_id for event in action.events} if i)
        return [found for run in runs if run for found in run.findings]

    def _with(self, action: Action, of_run: Iterable[Finding], own: Iterable[Finding]) -> Action:
        added = [f._replace(level=self._policy.level(f.rule, action.operation)) for f in of_run]
        findings = [*action.findings, *added, *own]
        if any(found.rule in ("evidence_gap", "missing_seal") for found in added):
            certain = [found for found in findings if not could_be_excused(found)]
            if any(found.level != "note" for found in certain):
                findings = certain
        return action.with_findings(findings)


class _NoRule:
    """Keeps a rule's name known to the policy's levels."""

    def check(self, actions: object) -> tuple[()]:
        return ()


_NO_RULE = _NoRule()


def _own_actions(case: Case, actions: tuple[Action, ...]) -> tuple[Action, ...]:
    """Without those that only its context makes up."""
    own = {item.event_id for item in case.items if isinstance(item, Event)}
    return tuple(
        action
        for action in actions
        if action.tool_spans or action.rejected or any(e.event_id in own for e in action.events)
    )


def _events_of(run: Run) -> tuple[Event, ...]:
    return tuple(item.event for item in run.rejected)


def _prompts_named(items: Iterable[Item], held: Collection[str]) -> set[str]:
    named: set[str] = set()
    for item in items:
        if not isinstance(item, Event):
            continue
        if item.sources:
            named.update(item.sources)
        if item.stage == "decision" and item.parent_id:
            named.add(item.parent_id)
        if item.receipt and (carried := carried_decision(item.receipt)):
            named.update(carried.sources or (), filter(None, [carried.parent_id]))
        if item.event_id in held:
            named.add(item.event_id)
    return named


def _other_operations(case: Case) -> list[Event]:
    """A tool that the run knows under its full name is not another's name with a prefix."""
    tools = {item.tool for item in case.items if isinstance(item, ToolSpan) and item.action_id}
    if not tools:
        return []
    tools.difference_update(item.operation for item in case.items if isinstance(item, Event))
    return [
        Event("decision", f" {tool}", run_id=case.run.id, action_id=" ", operation=tool)
        for tool in tools.intersection(case.run.operations)
    ]
