"""Excuses a tool for having no witness, as long as the whole input shows no effect of it.

A live validator never has the whole input, so `Policy.level` leaves such an excuse out.
"""

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace

from otel_evidence.validate.policy import Policy
from otel_evidence.validate.results import Action

_RULE = "missing_effect"


def with_every_excuse(policy: Policy) -> Policy:
    """What is judged under this policy must then go through `without_outgrown_excuses`."""
    if not _has_excuses(policy):
        return policy
    lasting = [entry._replace(until_witnessed=False) for entry in policy.operations]
    return replace(policy, operations=lasting)


def witnessed_in(actions: Iterable[Action], policy: Policy) -> set[str | None]:
    """The operations that have outgrown an excuse, if they had one."""
    if not _has_excuses(policy):
        return set()
    return {a.operation for a in actions if any(event.stage == "effect" for event in a.events)}


def without_outgrown_excuses(
    actions: Iterable[Action], witnessed: Container[str | None], policy: Policy
) -> Iterator[Action]:
    for action in actions:
        if action.findings and action.operation in witnessed:
            level = policy.level(_RULE, action.operation)
            found = (f._replace(level=level) if f.rule == _RULE else f for f in action.findings)
            yield action.with_findings(found)
        else:
            yield action


def _has_excuses(policy: Policy) -> bool:
    return any(entry.needs_whole_input(_RULE) for entry in policy.operations)
